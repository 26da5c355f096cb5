from fractions import Fraction

import numpy as np
import pytest

from tests.support import exact
from tests.support.problems import certify, simple
from verify.numerics.formats import BFLOAT16, FLOAT16, FLOAT32

RANDOM = np.random.default_rng(0)
PROBLEM = simple(RANDOM.normal(size=(9, 9)) / 3, RANDOM.normal(size=(9, 2)), "1/3", "1/5", "1/7")
(TRUTH,) = exact.truth(PROBLEM, 0)
NEAREST = TRUTH.astype(float)


@pytest.mark.parametrize("key", ["frobenius", "relative", "max_abs", "max_ulp"])
def test_a_limit_is_proved_on_either_side_of_the_true_figure(backend, key):
    y = NEAREST * (1 + 1e-7 * np.random.default_rng(1).normal(size=NEAREST.shape))
    error = abs(exact.fractions(y) - TRUTH).astype(float)
    figure = {
        "frobenius": np.linalg.norm(error) / np.linalg.norm(PROBLEM.input),
        "relative": np.linalg.norm(error) / np.linalg.norm(NEAREST),
        "max_abs": error.max(),
        "max_ulp": (error / np.spacing(abs(NEAREST))).max(),
    }[key]
    assert certify(PROBLEM, backend, [y]).verdict == "fail"
    within = certify(PROBLEM, backend, [y], {key: figure * (1 + 1e-11)})
    assert (within.verdict, within.criterion, within.outputs[0].violations) == ("pass", "accept", 0)
    others = dict.fromkeys(["frobenius", "relative", "max_abs", "max_ulp"], 1e30)
    assert certify(PROBLEM, backend, [y], others | {key: figure * (1 - 1e-11)}).verdict == "fail"
    y[3, 1] = np.nan
    assert certify(PROBLEM, backend, [y], {key: 1e30}).verdict == "fail"


def test_a_tie_is_half_an_ulp_and_zero_asks_for_the_exact_answer(backend):
    tie, whole = simple([[1]], [1], 1, 2.0**-53), simple([[3, 1], [0, 2]], [1, 5], 2, 3)
    assert certify(tie, backend, [[1.0]], {"max_ulp": "1/2"}).verdict == "pass"
    assert certify(tie, backend, [[1.0]], {"max_ulp": "0.4999"}).verdict == "fail"
    for key in ("frobenius", "relative", "max_abs", "max_ulp"):
        assert certify(whole, backend, [[26.0, 40.0]], {key: 0}).verdict == "pass"
        assert certify(whole, backend, [[26.0, np.nextafter(40, 0)]], {key: 0}).verdict == "fail"


def test_a_limit_that_no_precision_can_settle_is_undecided(backend):
    problem = simple([[3]], [1], 0, "1/3")
    assert certify(problem, backend, [[1.0]], {"max_abs": 0}).verdict == "undecided"


@pytest.mark.parametrize("kind", [FLOAT32, FLOAT16, BFLOAT16])
def test_a_declared_narrower_result_is_allowed_one_rounding_and_no_more(backend, kind):
    y = kind.store(NEAREST)
    (record,) = certify(PROBLEM, backend, [y], declared=kind).outputs
    assert (record.verdict, record.dtype, record.correctly_rounded) == ("pass", kind.name, 1)
    assert 0.4 < record.max_ulp[1] <= 0.5 < record.error_over_allowance[0] < 1
    assert record.audit.floor.max_abs == pytest.approx(record.max_abs[1], rel=1e-9)
    assert certify(PROBLEM, backend, [y], {"max_ulp": "1/2"}, kind).verdict == "pass"
    y.view(f"i{y.itemsize}")[4, 1] += 2
    assert certify(PROBLEM, backend, [y], declared=kind).outputs[0].violations == 1


def test_a_truth_beyond_the_result_type_is_explained(backend):
    problem = simple([[300]], [300], 0, 1)
    certificate = certify(problem, backend, [np.array([np.inf], "f2")], declared=FLOAT16)
    assert (certificate.verdict, "overflow" in certificate.reason) == ("undecided", True)
    assert certify(problem, backend, [np.array([65504], "f2")], declared=FLOAT16).verdict == "fail"


def test_the_limits_are_recorded_exactly(backend):
    recorded = certify(PROBLEM, backend, [NEAREST], {"relative": "1e-13"}).accept
    assert Fraction(recorded["relative"]) == Fraction(1, 10**13)
