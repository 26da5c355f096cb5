"""The audit of a whole graph in many digits holds the truth tightly, and notices defects."""

from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse

import verify
from tests.support.exact import fractions
from verify.errors import DefectError
from verify.numerics.arrays import host
from verify.operations.filter.series.truth import references
from verify.operations.filter.truth import audit, digit_sums, digits, enclosure, whole
from verify.operations.filter.truth.recurrence import Recurrence

RULES = [Recurrence(), Recurrence(Fraction(1, 3), Fraction(5, 7), Fraction(-2, 9), 0.5)]


def drawn(random, shape, spread):
    return np.ldexp(random.normal(size=shape), random.integers(-spread, spread + 1, shape))


def problem_of(seed, spread, has_direction, size=12):
    random = np.random.default_rng(seed)
    a, e = (drawn(random, (size, size), spread) * (random.random((size, size)) < 0.3) for _ in "ae")
    a[1], x = 0, drawn(random, (size, 3), spread) * [1, 1, 0]
    keys = {"direction": e, "theta": "1/3"} if has_direction else {}
    return verify.Filter(a, x, [1] * 7, **keys)._case.problem


def ends(balls):
    centres, radii, exponents = digits.as_integers(host(balls))
    units = np.frompyfunc(lambda n: Fraction(2) ** n, 1, 1)(exponents)
    return centres * units, radii * units


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("has_direction", [False, True])
@pytest.mark.parametrize(("spread", "count"), [(0, 10), (60, 4), (150, 17)])
def test_every_ball_holds_its_exact_state_tightly(backend, rule, has_direction, spread, count):
    problem = problem_of(spread, spread, has_direction)
    theta, rows = problem.thetas[0], np.arange(problem.rows)
    a = fractions(problem.operator.toarray())
    e = fractions(problem.direction.toarray()) if has_direction else 0 * a
    eye, zeros = np.eye(len(a), dtype=int), 0 * a

    def system(a, e, shift):
        return np.block([[a + shift * eye, zeros], [e, a + shift * eye]])

    signed = system(a + theta.value * e, e, -rule.centre)
    sizes = system(abs(a) + abs(theta.value * e), abs(e), abs(rule.centre))
    x = np.concatenate([fractions(problem.input), 0 * fractions(problem.input)])
    older, state, smaller, size = x, x, abs(x), abs(x)
    for k, balls in enumerate(whole.run(problem, theta, rule, rows, backend, count).balls):
        if k:
            older, state = state, signed @ state - whole.back(rule, k) * older
            smaller, size = size, sizes @ size + abs(whole.back(rule, k)) * smaller
        centre, radius = (own.reshape(-1, 3) for own in ends(balls))
        assert (abs(centre - state[: len(centre)]) <= radius).all()
        assert (radius <= size[: len(centre)] * Fraction(2) ** (42 - 28 * count)).all()


def test_floats_become_digits_exactly(backend):
    x = np.array([0, 5e-324, -3e-310, 2.0**28, 2.0**28 - 2.0**-25, -1 / 3, 1.79e308])
    centre, radius = ends(digits.of_floats(backend.upload(x)))
    assert (centre == fractions(x)).all() and not radius.any()


def test_a_long_row_of_the_largest_digits_does_not_overflow(backend):
    size, most = 70_000, 2.0**28 - 2.0**-25
    a = scipy.sparse.csr_array((np.full(size, most), (np.zeros(size), range(size))), (size, size))
    problem = verify.Filter(a, np.full(size, most), [0, 1])._case.problem
    found = whole.run(problem, problem.thetas[0], Recurrence(), np.array([0]), backend, 10)
    centre, radius = ends(found.balls[1])
    assert abs(centre.item() - size * Fraction(most) ** 2) <= radius.item() < Fraction(2) ** -150


@pytest.mark.gpu
def test_a_gpu_has_the_bits_of_the_cpu(cpu, gpu):
    problem = problem_of(0, 30, True, 900)
    given = problem, problem.thetas[0], RULES[1], np.arange(problem.rows)
    np.testing.assert_array_equal(
        whole.run(*given, cpu, 10).balls, whole.run(*given, gpu, 10).balls
    )


def small_world(**keys):
    a = scipy.sparse.random_array((3000, 3000), density=8 / 3000, rng=0, format="csr") / 4
    return verify.Filter(a + a.T, np.random.default_rng(0).normal(size=(3000, 2)), **keys)


@pytest.mark.parametrize(
    "keys",
    [
        {"coefficients": [0.3**k for k in range(20)]},
        {"coefficients": [np.array([[1, 2], [3, 4]]) / 7**k for k in range(20)]},
        {
            "coefficients": [1] * 40,
            "basis": "chebyshev",
            "interval": [-1, 1],
            "transform": "normalized-adjacency",
        },
        {"function": "exp", "t": -1},
    ],
)
def test_a_small_world_is_audited_to_200_bits(backend, keys):
    certificate = verify.check(small_world(**keys), "fma", backend=backend.name, budget=1)
    found = certificate.outputs[0].audit
    assert certificate.verdict == "pass" and found.proved_bits >= 200 and found.whole_graph.rows


def test_a_defect_in_the_run_is_refuted_by_arb(monkeypatch):
    def spoiled(*given):
        found = run(*given)
        found.balls[5, ..., -3] += 1
        return found

    run = whole.run
    monkeypatch.setattr(whole, "run", spoiled)
    with pytest.raises(DefectError, match="Arb refutes step 5"):
        verify.check(small_world(coefficients=[0.3**k for k in range(20)]), "fma", budget=1)


def test_past_the_budget_cones_are_cut(monkeypatch):
    monkeypatch.setattr(digit_sums, "MOST_DIGITS", audit._DIGITS - 1)
    problem = small_world(coefficients=[0.3**k for k in range(20)])
    found = verify.check(problem, "fma", budget=1).outputs[0].audit
    assert not (found.whole_graph or found.cone.complete) and found.proved_bits < 50


@pytest.mark.long
@pytest.mark.parametrize("case", ["random-64k-q4", "pagerank-rmat-64k"])
def test_a_defect_in_the_enclosure_is_caught(backend, monkeypatch, case):
    """It is so small that the verdict would not change."""

    def spoiled(*given, **keys):
        def enclose():
            balls = run()
            balls[1] += balls[0] * 2.0**-70
            return balls

        run = prepare(*given, **keys)
        return enclose

    prepare = enclosure.prepare_balls
    monkeypatch.setattr(enclosure, "prepare_balls", spoiled)
    monkeypatch.setattr(references, "require_solved", lambda *_: None)  # It would notice first.
    with pytest.raises(DefectError, match="disjoint"):
        verify.check(verify.load(case), "fma", backend=backend.name)
