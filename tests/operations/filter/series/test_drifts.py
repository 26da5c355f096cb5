"""How far Chebyshev's recurrence carries a rounding error: the bound, and what attains it."""

import functools
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from tests.support import exact, series
from tests.support.problems import as_case, certify, csr
from verify.numerics.formats import FORMATS, Arithmetic
from verify.numerics.outward import upward
from verify.operations.filter.series.plan.rounding import _drifts


def decided(a, degree, low=-1, high=1):
    return as_case(series.decaying(csr(a), np.ones((len(a), 1)), degree, low, high)).plan().decision


def second_kind(s, degree):
    found = [np.eye(len(s), dtype=object), 2 * s]
    while len(found) <= degree:
        found.append(2 * s @ found[-1] - found[-2])
    return found


@pytest.mark.parametrize(("norm", "skew"), [(0.3, 0), (0.9, 0), (0.99, 0), (0.6, 0.1), (0.9, 0.02)])
def test_one_number_bounds_the_second_kind_inside_the_interval(norm, skew):
    a = series.gaussian(4, norm) + skew * (np.eye(4, k=1) - np.eye(4, k=-1))
    a = np.round((2 * a + np.eye(4)) * 2**10) / 2**10
    with upward():
        level = decided(a, 24, -1, 3).growth.second_kind(24)
    polynomials = second_kind((exact.fractions(a) - np.eye(4, dtype=object)) / 2, 24)
    assert level.is_finite() and all(exact.norm_is_at_most(u, level) for u in polynomials)
    assert skew or not all(exact.norm_is_at_most(u, Fraction(level) * 2 / 3) for u in polynomials)


@pytest.mark.parametrize("ends", [(-1, 1), (-1, 2), (-2, 1), ("-1/2", 2)])
def test_no_number_bounds_the_second_kind_at_either_end(ends):
    with upward():
        assert decided(np.diag([-1.0, 1]), 24, *ends).growth.second_kind(24).is_infinite()


@pytest.mark.parametrize("value", [0.25, -0.875, 0.984375, 1.0])
def test_the_worst_errors_come_near_the_bound_and_stay_within_it(value):
    """Each step errs as far as it may, in the direction that moves the last one most."""
    degree, s = 40, Fraction(value)
    arithmetic = Arithmetic(FORMATS["float32"], FORMATS["float32"], False)
    problem = series.decaying(csr([[value]]), np.ones((1, 1)), degree, -1, 1)
    decision = as_case(replace(problem, arithmetic=arithmetic)).plan().decision
    with upward():
        bounds = _drifts(decision.growth, decision.step, decision.growth.bounds(degree))[0]
    g, envelope = Fraction(decision.step.g), Fraction(decision.step.envelope[0])
    carried = second_kind(np.array([[s]]), degree)
    true, computed = [s, Fraction(1)], [s, Fraction(1)]  # T_(-1) = T_1.
    for k in range(1, degree + 1):
        error = g * (2 * envelope * abs(computed[-1]) + abs(computed[-2]) if k > 1 else envelope)
        error *= np.sign(carried[degree - k].item())
        moved = 2 * s * computed[-1] - computed[-2] + error
        computed.append(Fraction(round(moved * 2**200), 2**200))
        true.append(2 * s * true[-1] - true[-2])
        assert abs(computed[-1] - true[-1]) <= bounds[k]
    assert abs(computed[-1] - true[-1]) > Fraction(bounds[-1]) / 3


@pytest.mark.long
def test_a_correct_kernel_that_errs_by_more_than_1e_10_is_within_its_allowance(cpu):
    """Summed in descending order, a row rises to 8.5, loses 744 tiny terms whole, and falls to 1.

    The blocks are orthogonal, and the tiny entries have a norm below 2^-40. So the interval holds
    the spectrum, and the input lies at its end.
    """
    block = functools.reduce(np.kron, [np.ones((4, 4)) / 2 - np.eye(4)] * 4)
    band = np.add.outer(np.arange(256), np.arange(256)) % 256 < 248
    a = np.kron(np.eye(4), block) - 63 * 2.0**-56 * np.kron(1 - np.eye(4), band)
    assert (a == a.T).all() and (np.count_nonzero(a, axis=1) == 1000).all()
    end, order = 1 + 2.0**-40, np.argsort(-a, axis=1, kind="stable")
    entries = np.take_along_axis(a, order, axis=1)

    def times(y):
        return np.cumsum(entries * y[order], axis=1)[:, -1] / end

    x = np.ones(len(a))
    older, state, total = x, times(x), x
    for k in range(1, 201):
        total = total + state / (k + 1) ** 2
        older, state = state, 2 * times(state) - older
    found = certify(series.decaying(csr(a), x[:, None], 200, -end, end), cpu, [total[:, None]])
    (output,) = found.outputs
    assert output.violations == 0 and output.frobenius[0] > 1.24e-10
    # No trial run sums in so contrived an order, so the error is far past the expected one.
    assert found.verdict == "suspect" and "no bound rules it out" in found.reason
    assert found.plan.total < 3 * output.frobenius[0]
