"""The enclosure, the allowance and the audit, against exact rationals."""

from fractions import Fraction

import numpy as np
import pytest

from tests.support.scans import ORDERS, drawn, exact_sums, in_sums, scan, serial
from verify.backends.cpu import Cpu
from verify.checking.judge.outputs import Judge
from verify.checking.protocol.problem import Result
from verify.errors import DefectError
from verify.numerics.formats import FORMATS
from verify.operations.scan.families import FAMILIES
from verify.operations.scan.truth import ScanTruth


def wild(storage, shape=(4, 90)):
    """Over most of the type's exponents."""
    kind, random = FORMATS[storage], np.random.default_rng(3)
    exponents = random.integers(-kind.top_exponent - kind.precision, kind.top_exponent - 9, shape)
    return kind.store(kind.round(np.ldexp(random.uniform(-1, 1, shape), exponents)))


def balls_hold(balls, x):
    """Gives the widest radius over the running sum of sizes."""
    widest = 0
    for index, row in enumerate(x):
        planes = (map(Fraction, plane[index]) for plane in balls[:3])
        each = zip(exact_sums(row), exact_sums(abs(row)), *planes, strict=True)
        for total, mass, high, low, radius in each:
            assert abs(total - high - low) <= radius
            widest = max(widest, radius / (mass or 1))
    return widest


@pytest.mark.parametrize("storage", FORMATS)
def test_the_enclosure_holds_the_exact_sums_tightly(storage):
    problem = scan(wild(storage))
    truth = ScanTruth(problem, Cpu())
    widest = balls_hold(truth.references[0].balls, problem.input)
    assert widest == 0 if storage == "float16" else 0 < widest < 2**-96
    assert balls_hold(truth.refine(np.arange(4), 10**6)[0], problem.input) <= 2**-105
    assert truth.refine(np.arange(4), 100) is None


def test_a_term_that_binary64_would_absorb_is_kept():
    balls = (
        ScanTruth(scan(np.array([2.0**60, 1, -(2.0**60)]), "bfloat16"), Cpu()).references[0].balls
    )
    assert (balls.high[0, 2], balls.low[0, 2], balls.radius[0, 2]) == (1, 0, 0)


@pytest.mark.parametrize("storage", FORMATS)
@pytest.mark.parametrize("depth", [6, 20, "any"])
def test_the_allowance_is_its_formula_rounded_up(storage, depth):
    problem = scan(wild(storage, (2, 60)), depth=depth)
    kind, sums = problem.storage, problem.arithmetic.accumulate
    allowance = ScanTruth(problem, Cpu()).references[0].allowance
    for row, found in zip(problem.input, allowance, strict=True):
        for j, (total, mass) in enumerate(zip(exact_sums(row), exact_sums(abs(row)), strict=True)):
            due = ((1 + Fraction(sums.unit)) ** (j if depth == "any" else min(j, depth)) - 1) * mass
            if kind is not sums:
                power = Fraction(kind.tiny)
                while 2 * power <= abs(total) + due:
                    power *= 2
                due += power * Fraction(kind.unit)
            assert due <= found[j] <= due * (1 + Fraction(1, 10**11)) + Fraction(2, 2**1074)


def test_a_serial_sum_can_use_all_of_its_allowance():
    x = np.array([[1] + [2.0**-24] * 200], np.float32)
    allowance = ScanTruth(scan(x, depth="any"), Cpu()).references[0].allowance[0, -1]
    assert 0.9999 < (exact_sums(x[0])[-1] - Fraction(float(serial(x)[0, -1]))) / allowance <= 1


ARITHMETICS = [
    ("float16", "float32"),
    ("bfloat16", "float32"),
    ("float32", "float32"),
    ("float16", "float16"),
    ("bfloat16", "float64"),
    ("float64", "float32"),
]


@pytest.mark.parametrize(("storage", "sums"), ARITHMETICS)
@pytest.mark.parametrize("family", FAMILIES)
def test_every_order_of_the_sums_passes_unless_it_overflows(family, storage, sums):
    x = drawn(family, (3, 1500), sums if storage == "float64" else storage)
    if storage == "float64":
        x = x * (1 - np.float64(2) ** -30)
    problem = scan(x, accumulate=sums)
    judge, truth = Judge(problem, None, 10**7), ScanTruth(problem, Cpu())
    for order in ORDERS:
        y = in_sums(order, x, FORMATS[sums].dtype).astype(np.float64)
        (finding,) = judge.settle(truth, [Result(y, problem.storage)])
        verdict, reason, _ = finding.ruling
        if not np.isfinite(y).all():
            assert verdict == "undecided" and "may round to infinity" in reason
        elif (sums, family) == ("float16", "cancelling") and verdict != "pass":
            assert verdict == "undecided" and "a quarter of the truth" in reason
        else:
            assert verdict == "pass", (order, reason)


def test_the_audit_holds_the_exact_sums():
    problem, rows, columns = scan(wild("float64")), np.array([0, 3]), np.array([0, 7, 89])
    (found,) = ScanTruth(problem, Cpu()).audit(rows, columns, 10**6)
    assert found.mpmath_rows == 2 and found.proved_bits > 370
    for row, spans in zip(rows, found.bounds, strict=True):
        sums = exact_sums(problem.input[row])
        assert all(low <= sums[j] <= high for j, (low, high) in zip(columns, spans, strict=True))


def test_the_audit_finds_a_wrong_enclosure():
    problem = scan(drawn("drifting", (2, 300), "float32"))
    judge, truth = Judge(problem, None, 10**7), ScanTruth(problem, Cpu())
    findings = judge.settle(truth, [Result(np.cumsum(problem.input, axis=1))])
    (reference,) = truth.references
    low = reference.balls.low + 1e-40 * (np.arange(300) == 299)
    truth.references[0] = reference._replace(balls=reference.balls._replace(low=low))
    with pytest.raises(DefectError, match="disjoint at row 0, column 299"):
        judge.audit(truth, findings, None)
