"""The enclosure, the allowance and the audit, against Arb and exact rationals."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.rows import judged
from tests.support.softmaxes import drawn, softmax_case, true_spans
from verify.errors import DefectError
from verify.graph import two_word_tables
from verify.numerics.arrays import host
from verify.operations.softmax.truth import SoftmaxTruth

KINDS = [("mixed", "1e-5"), ("masked", None), ("spike", None)]


def truth_of(x, backend, epsilon=None, **arithmetic):
    return SoftmaxTruth(softmax_case(x, epsilon, **arithmetic).problem, backend)


def assert_encloses(balls, x, epsilon, tightness, floor=2.0**-950):
    for row, *planes in zip(x, *map(host, balls[:3]), strict=True):
        for (least, most), *ball in zip(true_spans(row, epsilon), *planes, strict=True):
            high, low, radius = map(Fraction, ball)
            assert high + low - radius <= most and least <= high + low + radius
            assert radius <= ball[0] * tightness + floor


numbers = st.floats(-20, 20) | st.floats(-1200, 1200) | st.floats(-1e140, 1e140)
epsilons = [None, "1e-5", "1e-100", "1e100", f"1/{7**700}".replace("1", str(3**1240), 1)]


@given(st.lists(numbers, min_size=1, max_size=9), st.sampled_from(epsilons))
def test_the_enclosure_holds_the_truth_tightly(cpu, row, epsilon):
    x = np.array([row])
    assert_encloses(truth_of(x, cpu, epsilon).references[0].balls, x, epsilon, 2.0**-79)


def test_extremes_and_masks(backend):
    x = np.array(
        [
            [1.7e308, -1.7e308, -np.inf, 1.7e308],
            [0, -700, -1000.1, -745],
            [5e-324, 0, 0, 0],
            [-1.7e308, -1.6e308, -1.7e308, -np.inf],
        ]
    )
    (reference,) = truth_of(x, backend).references
    assert_encloses(reference.balls, x, None, 2.0**-79, 2.0**-1072)
    assert host(reference.balls.radius)[0, 2] == 0 < host(reference.balls.radius)[0, 1]
    assert 2.0**-1021 < host(reference.allowance)[1, 2] < 2.0**-1020


@pytest.mark.gpu
@pytest.mark.parametrize(("family", "epsilon"), KINDS)
@pytest.mark.parametrize("shape", [(1, 1), (300, 7), (3, 70001)])
def test_a_gpu_agrees_as_nearly_as_a_full_replay_needs(cpu, gpu, family, epsilon, shape):
    x = drawn(family, shape, "float64")
    (a,), (b,) = (truth_of(x, backend, epsilon).references for backend in (cpu, gpu))
    assert np.array_equal(a.balls.high, host(b.balls.high))
    for mine, other in zip((*a.balls[1:3], a.allowance), (*b.balls[1:3], b.allowance), strict=True):
        assert np.allclose(mine, host(other), 2.0**-27, 5e-324)


@pytest.mark.parametrize(("family", "epsilon"), KINDS)
def test_arb_and_mpmath_hold_the_truth(cpu, family, epsilon):
    x, rows = drawn(family, (3, 200), "float64"), np.arange(3)
    truth = truth_of(x, cpu, epsilon)
    assert_encloses(truth.references[0].balls, x, epsilon, 2.0**-79)
    assert_encloses(truth.refine(rows, 10**6)[0], x, epsilon, 2.0**-104, 2.0**-1072)
    (found,) = truth.audit(rows, np.arange(200), 10**7)
    assert found.mpmath_rows == 3 and found.proved_bits > 350 and found.cone is None
    for (low, high), (least, most) in zip(found.bounds[2], true_spans(x[2], epsilon), strict=True):
        assert low <= most and least <= high
    assert truth.refine(rows, 100) is None


def test_a_wrong_enclosure_is_a_defect(monkeypatch):
    series = two_word_tables.table("expm1").copy()
    series[two_word_tables.TERMS :] = 0
    monkeypatch.setattr(two_word_tables, "table", lambda _: series)
    x = drawn("uniform", (1, 9))
    with pytest.raises(DefectError, match="disjoint"):
        judged(softmax_case(x), x)


@pytest.mark.parametrize(("depth", "rescales"), [(16, 0), (200, 0), (16, 16)])
def test_the_allowance_of_a_constant_row_counts_each_rounding(cpu, depth, rescales):
    (reference,) = truth_of(np.ones((1, 256), "f4"), cpu, depth=depth, rescales=rescales).references
    own = 8 + 5 + 9 * min(rescales, 1)
    for plane, units in (
        (reference.allowance, own + 8 + depth + 9 * rescales),
        (reference.unshared, own),
    ):
        assert units < plane[0, 0] / reference.balls.high[0, 0] * 2**24 < units * 1.0001


@pytest.mark.parametrize("sign", [1, -1])
def test_a_kernel_with_every_error_at_its_worst_uses_nearly_all_of_the_allowance(cpu, sign):
    """The first element's errors go one way, and those of the denominator the other."""
    x = -np.array([[9, 0, 1, 2, 5, 30]], "f4")
    (reference,) = truth_of(x, cpu, depth=5, rescales=0).references
    u = Fraction(sign, 2**24)
    ways = [u, *[-u] * 5]
    terms = [
        Fraction(np.exp(float(z) * float((1 - way) ** 3))) * (1 + 8 * way)
        for z, way in zip(x[0], ways, strict=True)
    ]
    result = terms[0] * (1 + u) ** 5 / (sum(terms) * (1 - u) ** 5)
    error = abs(result - true_spans(x[0])[0][0])
    assert 0.999 < error / Fraction(reference.allowance[0, 0]) <= 1
