"""Every pair in a certificate encloses the exact figure."""

import math
from fractions import Fraction

import numpy as np
import pytest

from tests.support import exact
from tests.support.problems import as_case, certify, draw, every_kind, outputs_of, simple
from verify.numerics.arrays import host


def ulp(value):
    nearest = float(abs(value))
    return Fraction(math.ulp(nearest if nearest <= abs(value) else math.nextafter(nearest, 0)))


def holds_root(bounds, square):
    return exact.holds([None if end is None else Fraction(end) ** 2 for end in bounds], square)


def check(problem, record, output, truth, reference):
    error = abs(exact.fractions(output) - truth)
    allowance = exact.fractions(host(reference.allowance)) / 2**reference.balls.scale
    x, rows = exact.fractions(problem.input), record.audit.rows
    rounded = exact.fractions(truth.astype(float))
    assert holds_root(record.frobenius, exact.squares(error) / exact.squares(x))
    if truth.any():
        assert holds_root(record.relative, exact.squares(error) / exact.squares(truth))
    assert exact.holds(record.max_abs, error.max())
    assert exact.holds(record.max_ulp, (error / np.frompyfunc(ulp, 1, 1)(truth)).max())
    assert record.violations <= (error > allowance).sum() <= record.violations + record.undecided
    assert record.correctly_rounded <= (output == rounded).mean()
    assert holds_root(record.audit.frobenius, exact.squares(error[rows]) / exact.squares(x[rows]))
    assert exact.holds(record.audit.max_abs, error[rows].max())
    assert abs(rounded - truth)[rows].max() <= record.audit.floor.max_abs
    return (error / allowance).max()


@every_kind
def test_figures_hold_for_right_and_wrong_outputs(backend, family, scale):
    problem, random = draw(family, scale, seed=5), np.random.default_rng(0)
    plan = as_case(problem).plan()
    truths = exact.truths(problem)
    references = [reference for truth in plan.truths(backend) for reference in truth.references]
    right = outputs_of(problem, "fma", backend)
    for noise in (0, 1e-14, 1e-3):
        outputs = [y * (1 + noise * random.normal(size=y.shape)) for y in right]
        records = certify(problem, backend, outputs).outputs
        for record, *rest in zip(records, outputs, truths, references, strict=True):
            ratio = check(problem, record, *rest)
            assert exact.holds(record.error_over_allowance, ratio)
            assert record.verdict != "pass" or ratio <= 1
            assert record.verdict != "pass" or record.max_abs[0] <= record.max_abs_allowance
            if not noise:
                # Amplified underflow spoils these, and no pass is given to so few right digits.
                is_blind = "subnormal" in scale and "rounding could explain" in record.reason
                assert record.verdict == ("undecided" if is_blind else "pass")


def test_figures_are_tight(backend):
    random = np.random.default_rng(2)
    problem = simple(
        random.normal(size=(9, 9)) / 3, random.normal(size=(9, 4)), "1/3", "1/5", "1/7"
    )
    (output,) = outputs_of(problem, "fma", backend)
    (record,) = certify(problem, backend, [output]).outputs
    pairs = (record.frobenius, record.relative, record.max_abs, record.max_ulp)
    for low, high in (*pairs, record.error_over_allowance, record.audit.frobenius):
        assert 0 < high - low < 1e-12 * low
    assert record.correctly_rounded == (output == exact.truth(problem, 0)[0].astype(float)).mean()


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("offset", "share"), [("0.49", 1), ("0.51", 0), ("-0.24", 1), ("-0.26", 0), ("0.5", 0)]
)
def test_the_gap_below_a_power_of_two_is_the_smaller(backend, sign, offset, share):
    problem = simple([[0]], [sign], 1 + Fraction(offset) / 2**52)
    assert certify(problem, backend, [[sign]]).outputs[0].correctly_rounded == share


@pytest.mark.parametrize("wild", [1e200, -1.7e308])
def test_a_wild_output_is_measured_without_overflow(backend, wild):
    (record,) = certify(simple(np.eye(2), [1, 2], 1, 1), backend, [[2, wild]]).outputs
    assert (record.verdict, record.violations, record.worst.row) == ("fail", 1, 1)
    assert exact.holds(record.max_abs, abs(Fraction(wild) - 4))
    assert record.max_abs[0] > 0.999 * abs(wild)
