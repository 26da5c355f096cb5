"""Rectangles, the growth of the basis' polynomials, and the choice among regions."""

import itertools
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse

import verify
from tests.support import exact, series
from tests.support.exact import is_semidefinite
from tests.support.problems import as_case, csr
from verify.io.entries import Entries
from verify.numerics.outward import upward
from verify.operations.filter.series.plan.definite import Skyline
from verify.operations.filter.series.plan.norm import StateNorm
from verify.operations.filter.series.plan.rectangle import NumericalRange


def weighted(matrix, norm):
    weights = exact.fractions(np.ones(len(matrix)) if norm.weights is None else norm.weights)
    return matrix * weights[:, None] / weights


def norm_is_at_most(matrix, norm, bound):
    if norm.order == "2":
        return exact.norm_is_at_most(weighted(matrix, norm), bound)
    return abs(matrix).sum(axis=0 if norm.order == "1" else 1).max() <= Fraction(bound)


@pytest.mark.parametrize(
    ("family", "name"), list(itertools.product(series.KINDS, ["exp", "resolvent"]))
)
def test_every_region_holds_the_range_and_bounds_the_polynomials(family, name):
    problem = series.draw_function(family, name, seed=2)
    for growth, _ in as_case(problem).plan().decision.tried:
        with upward():
            bounds = growth.bounds(5)
        b, e = exact.matrices(problem, problem.thetas[0].value)
        one, (centre, scale, _) = np.eye(len(b), dtype=object), growth.basis
        if region := growth.region:
            own = weighted(b, growth.norm)
            assert is_semidefinite((own + own.T) / 2 - region.low * one)
            assert is_semidefinite(region.high * one - (own + own.T) / 2)
            assert exact.norm_is_at_most((own - own.T) / 2, region.height)
        s, e = (b - centre * one) / scale, e / scale
        older, state = (one, 0 * one), (s, e)
        for k in range(1, 6):
            assert all(map(norm_is_at_most, state, [growth.norm] * 2, bounds[:, k]))
            moved = (s @ state[0], s @ state[1] + e @ state[0])
            pairs = zip(moved, older, strict=True)
            older, state = state, [2 * m - growth.basis.delta * o for m, o in pairs]


@pytest.mark.parametrize("seed", range(6))
def test_a_factorisation_proves_a_floor_just_below_the_least_eigenvalue_and_none_above(seed):
    random = np.random.default_rng(seed)
    a = random.uniform(-1, 1, (19, 19)) * (random.random((19, 19)) < 0.1 * (1 + seed))
    a, sign = a + a.T, (-1) ** seed
    least, skyline = np.linalg.eigvalsh(sign * a)[0], Skyline(csr(a))
    assert skyline.floor(sign, least + 1e-12) is None
    floors = [skyline.floor(sign, least + n * 2e-16) for n in (-5000, *range(-12, 13, 2))]
    best = max(floor for floor in floors if floor is not None)
    assert best > least - 1e-11
    assert is_semidefinite(sign * exact.fractions(a) - best * np.eye(19, dtype=object))


def test_signed_entries_need_the_factorisation():
    a = np.random.default_rng(0).normal(size=(200, 200)) / 40
    a, gain = a + a.T, Fraction(1, 1000)
    ends = np.linalg.eigvalsh(a)[[0, -1]]
    with upward():
        found = NumericalRange(csr(a), StateNorm())
        assert found.rectangle.high > 5 * ends[1]
        for sign in (1, -1):
            found.tighten(sign, gain, True)
    low, high, height = found.rectangle
    assert 0 <= ends[0] - low < gain and 0 <= high - ends[1] < gain and height < 1e-100


@pytest.mark.parametrize(("seen", "proved"), [(0.9, 0.901), (0.85, 0.926), (0.5, 1)])
def test_a_margin_is_proved_even_where_its_estimate_is_short(monkeypatch, seen, proved):
    monkeypatch.setattr(NumericalRange, "estimated", lambda _: (-Fraction(seen), Fraction(seen)))
    problem = series.decaying(csr(series.gaussian(60, 0.9)), np.ones((60, 1)), 30, -1, 1)
    low, high, _ = as_case(problem).plan().decision.growth.region
    assert 0.9 < max(-low, high) == pytest.approx(proved, abs=1e-3)


def plan_of(a, **keys):
    return verify.check(verify.Filter(a, np.ones(a.shape[0]), **keys), "fma", backend="cpu").plan


def star(size):
    """Every edge leads to node 0, so the walk's numerical range reaches sqrt(size) / 2."""
    return scipy.sparse.coo_array(
        (np.ones(size), (np.arange(size), np.zeros(size, int))), (size, size)
    )


def test_a_norm_takes_over_where_the_range_holds_the_pole():
    plan = plan_of(star(400), transform="random-walk", function="resolvent", alpha="0.85")
    reasons = {b.name: b.reason for b in plan.bounds if not b.balanced}
    assert reasons["ellipse"] == "it holds the pole" and not reasons["1-norm"]
    assert plan.degree <= 250


def test_stored_columns_may_sum_above_one():
    column = [Fraction(0.1)] * 10
    with upward():
        assert (
            1
            < sum(column)
            <= StateNorm.by_rows("1", 10).of_matrix(csr(np.full((10, 10), 0.1)))
            < 1 + 1e-14
        )


def test_balancing_undoes_a_bad_scaling():
    random = np.random.default_rng(1)
    a, d = random.normal(size=(30, 30)) / 6, 2.0 ** random.integers(-8, 8, 30)
    plain, scaled = (plan_of(m, function="exp", t=1) for m in (a, a * d / d[:, None]))
    assert scaled.balanced and scaled.degree <= plain.degree + 12


def test_a_rotation_gets_an_upright_segment_and_a_low_degree():
    plan = plan_of(np.array([[0.0, 1], [-1, 0]]), function="exp", t=50)
    assert (plan.bound, plan.bounds[0].delta) == ("ellipse", "-1") and 50 < plan.degree <= 95


def test_heat_plans_the_degree_of_its_bessel_coefficients():
    path = Entries.of(scipy.sparse.diags_array([np.ones(499)] * 2, offsets=[-1, 1])).square()
    plan = plan_of(path, transform="normalized-laplacian", function="exp", t=-10)
    tails = np.cumsum(2 * scipy.special.ive(np.arange(80, 0, -1), 10))[::-1]
    assert plan.degree == np.argmax(tails <= 1e-16) == 31


@pytest.mark.parametrize(
    ("a", "keys", "words"),
    [
        ([[0, 1], [1, 0]], {"function": "resolvent", "alpha": 2}, "pole 1/alpha = 0.5"),
        ([[0, 1], [1, 0]], {"function": "exp", "t": 1000}, "check its sign"),
        ([[0, 1], [-1, 0]], {"function": "exp", "t": 10**6}, "bring t nearer 0"),
        ([[0, 1], [1, 0]], {"function": "resolvent", "alpha": "0.99999999"}, "move the pole"),
    ],
)
def test_with_no_bound_the_error_says_what_to_change(a, keys, words):
    with pytest.raises(verify.InputError, match=words):
        plan_of(np.array(a, float), **keys)


def test_an_interval_that_misses_the_spectrum_is_named_and_the_truth_still_proved():
    keys = {"basis": "chebyshev", "coefficients": [1] * 41, "interval": [0, 2]}
    problem = verify.Filter(np.array([[2.0, 1], [1, 2]]), np.array([1.0, 0]), **keys)
    found = verify.check(problem, "fma", backend="cpu")
    assert "[0, 2] misses the spectrum, which an estimate puts at [1, 3]" in found.plan.warning
    assert found.verdict == "pass" and found.outputs[0].relative[1] < 1e-14
