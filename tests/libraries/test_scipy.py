"""SciPy's expm_multiply on trial, with its conventions."""

import numpy as np
import pytest
from scipy.sparse import csgraph
from scipy.sparse.linalg import expm_multiply

from tests.support.graphs import ACCEPT, W, X, heat, verdict
from verify import Filter, check

ROTATION = np.array([[0.0, 1.0], [-1.0, 0.0]])
EAST = np.array([1.0, 0.0])
TURNED = np.array([np.cos(50), -np.sin(50)])


def rotation(t=50, accept=ACCEPT):
    return Filter(ROTATION, EAST, function="exp", t=t, accept=accept)


def test_expm_multiply_takes_t_in_the_matrix():
    laplacian = csgraph.laplacian(W, normed=True)
    y = expm_multiply(-2 * laplacian, X)
    assert verdict(heat(W, -2), y) == "pass"
    assert verdict(heat(W, 2), y) == "fail"
    assert verdict(heat(W, -2, accept=None), y) == "pass"


def test_expm_multiply_as_a_function_is_handed_the_laplacian():
    assert verdict(heat(W, -2), lambda A, X: expm_multiply(-2 * A, X)) == "pass"
    assert verdict(heat(W, -2), lambda A, X: expm_multiply(-2 * W, X)) == "fail"


def test_expm_multiply_keeps_float32():
    a, x = csgraph.laplacian(W).astype(np.float32), X.astype(np.float32)
    y = expm_multiply(-0.125 * a, x)
    assert y.dtype == np.float32
    assert verdict(heat(W, "-1/8", "laplacian", x), y) == "fail"
    assert verdict(heat(W, "-1/8", "laplacian", x, {"relative": "1e-5"}), y) == "pass"


def test_a_range_of_times_includes_both_ends():
    results = expm_multiply(ROTATION, EAST, start=0, stop=50, num=3)
    assert [verdict(rotation(25), y) for y in results] == ["fail", "pass", "fail"]
    assert verdict(rotation(), results[-1]) == "pass"


def test_the_rotation_passes_when_it_is_right():
    np.testing.assert_allclose(TURNED, [0.965, 0.262], atol=5e-4)
    assert verdict(rotation(), TURNED) == "pass"
    assert verdict(rotation(), expm_multiply(50 * ROTATION, EAST)) == "pass"
    assert verdict(rotation(accept=None), expm_multiply(50 * ROTATION, EAST)) == "pass"


def test_a_late_start_fails_exactly_if_it_is_wrong():
    y = expm_multiply(ROTATION, EAST, start=50, stop=51, num=2)[0]
    is_right = np.linalg.norm(y - TURNED) <= 1e-12
    assert verdict(rotation(), y) == ("pass" if is_right else "fail")


def test_the_late_start_of_scipy_1_17_fails():
    y = np.array([-529413889822556.3, -193003111963430.75])
    assert verdict(rotation(), y) == "fail"
    unlimited = check(rotation(accept=None), y, backend="cpu")
    assert unlimited.verdict == "fail"
    assert unlimited.outputs[0].relative[0] == pytest.approx(np.linalg.norm(y - TURNED))
