from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse
from scipy.linalg import hadamard

from tests.support import exact
from tests.support.problems import as_case, certify, csr, draw, every_kind, scalars, simple, thetas
from verify.io.entries import assemble
from verify.numerics.formats import Arithmetic
from verify.numerics.outward import upward
from verify.operations.filter.plan.coefficients import coefficient_norms, spectral_norms
from verify.operations.filter.plan.growth import bound_powers
from verify.operations.filter.polynomial import Polynomial, compose
from verify.operations.filter.problem import Filter
from verify.operations.filter.ring import ring


def across_the_range(problem):
    ends = [theta.value for theta in problem.thetas]
    return {min(ends), (2 * min(ends) + max(ends)) / 3, max(ends)}


def degrees(problem):
    return {(b.name, b.balanced): b.degree for b in as_case(problem).plan().record.bounds}


@every_kind
def test_no_bound_on_a_power_or_its_derivative_is_exceeded(family, scale):
    problem = draw(family, scale)
    growths = [choice.growth for choice in as_case(problem).plan().decision.choices]
    least = np.minimum.reduce([growth.powers for growth in growths])
    assert len(growths) == 8
    for theta in across_the_range(problem):
        b, e = exact.matrices(problem, theta)
        power, slope = exact.fractions(np.eye(problem.rows)), b * 0
        for k in range(min(least.shape[1], 4 if family == "hub" else 7)):
            assert exact.norm_is_at_most(power, least[0, k])
            assert exact.norm_is_at_most(slope, least[1, k])
            power, slope = b @ power, b @ slope + e @ power


@every_kind
def test_each_bound_holds_its_tail_within_the_budget(family, scale):
    problem = draw(family, scale, seed=1)
    size = exact.squares(exact.fractions(problem.input))
    choices = as_case(problem).plan().decision.choices
    for degree in {choice.degree for choice in choices}:
        for theta in across_the_range(problem):
            for part, dropped in enumerate(exact.tail(problem, theta, degree)):
                bounds = [Fraction(c.tail[part]) for c in choices if c.degree == degree]
                assert exact.squares(dropped) <= min(bounds) ** 2 * size
                assert max(bounds) <= problem.truncation


@pytest.mark.parametrize("width", [1, 2, 5, 12])
@pytest.mark.parametrize("exponent", [-1070, 0, 1000])
def test_a_coefficient_norm_holds_and_is_tight(width, exponent):
    matrices = np.ldexp(np.random.default_rng(width).normal(size=(3, width, width)), exponent)
    with upward():
        bounds = spectral_norms(matrices)
    for matrix, bound in zip(exact.fractions(matrices), bounds, strict=True):
        assert exact.norm_is_at_most(matrix, bound)
        assert not exact.norm_is_at_most(matrix, bound * Decimal("0.999999"))


def test_a_coefficient_below_binary64_keeps_its_norm():
    with upward():
        norms = coefficient_norms(scalars(1, "1e-400"), Arithmetic())
    assert 1 <= norms.signed[1] / Decimal("1e-400") < Decimal("1.000001")
    assert norms.encoding[0] == 0


def test_the_ring_needs_no_more_than_the_published_degrees():
    a, x, polynomial, _ = ring(10_000, 4, False)
    problem = Filter(a, x, (polynomial,), Fraction("1e-16"))
    found = degrees(problem)
    assert as_case(problem).plan().record.kappa == 8
    assert found["power", False] == 15
    assert found["crouzeix", True] == 16
    assert (
        found["crouzeix", False] <= found["crouzeix-palencia", False] < found["norm", False] <= 39
    )


def test_the_constant_2_is_attained_by_a_jordan_block():
    choices = as_case(simple([[0, 2], [0, 0]], [1, 1], 1, 1)).plan().decision.choices
    (growth,) = (c.growth for c in choices if c.growth.name == "crouzeix" and not c.growth.balanced)
    assert 2 <= growth.powers[0, 1] < Decimal("2.000001")


def test_a_nilpotent_operator_drops_its_vanishing_terms_for_nothing():
    assert degrees(simple(np.diag([5, 5, 5], 1), np.ones(4), *[1] * 10))["power", False] == 3


def test_the_derivative_has_a_budget_of_its_own():
    """1 + z^100 at 0.9 drops 2.7e-5 of the value, and 3.0e-3 of the derivative."""

    def degree(budget, **more):
        problem = simple([[0.9]], [1], 1, *[0] * 99, 1, truncation=Fraction(budget), **more)
        return as_case(problem).plan().decision.degree

    assert degree("1e-4") == 0
    assert degree("2.9e-3", direction=csr([[1]])) == 100
    assert degree("3.0e-3", direction=csr([[1]])) == 0


def test_the_inside_of_the_theta_range_is_covered():
    """A + theta E is nilpotent at both ends, and has the eigenvalue 1 in the middle."""
    a, e = [[0, 1], [1, 0]], [[0, 1], [-1, 0]]
    more = {"direction": csr(e), "thetas": thetas("-1", "1"), "truncation": Fraction(1, 2)}
    assert min(degrees(simple(a, [1, 1], 1, 0, 0, 0, 1, **more)).values()) == 4


def test_signs_make_the_norm_allowance_the_tighter_one(cpu):
    x = np.random.default_rng(0).normal(size=(16, 1))
    problem = simple(hadamard(16) / 4, x, *(Fraction(9, 10) ** k for k in range(31)))
    (truth,) = as_case(problem).plan().truths(cpu)
    reference, size = truth.references[0], np.linalg.norm(x)
    assert np.linalg.norm(np.ldexp(reference.allowance, -reference.balls.scale)) > 1000 * size
    assert float(reference.norm_allowance) < 1e-11 * size


@pytest.mark.parametrize("seed", range(12))
def test_the_norm_bound_sees_signs(seed):
    random = np.random.default_rng(seed)
    a = np.ldexp(random.normal(size=(9, 9)), [-1040, 0, 900][seed % 3])
    problem = simple(a, np.ones(9), 1, 1)
    bound = as_case(problem).plan().decision.choices[0].growth.powers[0, 1]
    assert exact.norm_is_at_most(exact.fractions(a), bound)
    assert not exact.norm_is_at_most(exact.fractions(a), bound / Decimal("1.06"))


def test_a_large_sparse_rotation_is_decided(cpu):
    blocks = scipy.sparse.kron(scipy.sparse.eye_array(2000), hadamard(4) / 2, format="coo")
    a, x = assemble(8000, *blocks.coords, blocks.data), np.random.default_rng(0).normal(size=8000)
    assert certify(Filter(a, x, (scalars(*[1] * 60),)), cpu).verdict == "pass"


def test_the_last_stage_stands_on_the_left():
    first, last = (
        [[Fraction(n) for n in row] for row in m] for m in ([[1, 2], [3, 4]], [[0, 1], [5, 0]])
    )
    product = compose([Polynomial.of([first]), Polynomial.of([last])])
    assert product.numerators[0].tolist() == [[3, 4], [5, 10]]


def test_bounds_found_at_once_are_those_found_in_turn(monkeypatch):
    def found():
        with upward():
            return [g.powers.tolist() for g in bound_powers(problem, 9).growths]

    problem = draw("badly-scaled")
    in_turn = found()
    monkeypatch.setattr("verify.operations.filter.plan.growth.THREADS", 8)
    monkeypatch.setattr("verify.operations.filter.plan.growth._CONCURRENT_ENTRIES", range(99))
    assert found() == in_turn
