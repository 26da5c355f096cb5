from fractions import Fraction

import numpy as np
import pytest

from tests.support import exact
from tests.support.problems import as_case, certify, csr, draw, every_kind, simple
from verify.errors import DefectError
from verify.operations.filter.truth import audit, references
from verify.operations.filter.truth.cone import Window, search


def contains(found, truth):
    pairs = zip(found.bounds, truth, strict=True)
    return all(low <= t <= high for row in pairs for (low, high), t in zip(*row, strict=True))


def small_world(size=400):
    random = np.random.default_rng(0)
    a = np.zeros((size, size))
    a[np.arange(size).repeat(3), random.integers(size, size=3 * size)] = 0.25
    return simple(a, random.normal(size=size), *(Fraction(1, 3**k) for k in range(13)))


@every_kind
def test_arb_holds_the_truth(cpu, family, scale):
    problem = draw(family, scale, seed=4)
    rows = np.unique([0, problem.rows - 1])
    for theta, truth in zip(problem.thetas, as_case(problem).plan().truths(cpu), strict=True):
        parts = (
            exact.truth(problem, theta.value),
            truth.audit(rows, np.arange(problem.channels), 10**7),
            truth.refine(rows, 10**7),
        )
        for value, found, balls in zip(*parts, strict=True):
            assert contains(found, value[rows])
            assert found.cone.complete
            assert found.proved_bits > 370
            assert found.mpmath_rows == len(rows)
            centres, radii = exact.centres_and_radii(balls)
            assert (abs(centres - value[rows]) <= radii).all()
            assert (
                radii <= abs(value[rows]) / 2**104 + Fraction(1, 2**1072) / 2**balls.scale
            ).all()


def test_a_cone_cut_by_the_budget_still_holds_the_truth_and_says_how_deep_it_went(cpu, monkeypatch):
    monkeypatch.setattr("verify.operations.filter.truth.whole._DIGIT_COST", 1)
    (truth,) = as_case(small_world()).plan().truths(cpu)
    rows, columns = np.array([7]), np.array([0])
    (whole,), (cut,) = truth.audit(rows, columns, 10**7), truth.audit(rows, columns, 20_000)
    assert whole.cone.complete and not cut.cone.complete
    assert 0 < cut.cone.depth < 12
    assert 0 < cut.proved_bits < 30 < whole.proved_bits
    assert contains(cut, [[low for low, _ in whole.bounds[0]]])
    assert truth.refine(rows, 3000) is None


def test_the_cone_follows_the_direction_too():
    problem = simple(np.diag([1, 0, 0], 1), np.ones(4), 1, direction=csr(np.diag([0, 1, 0], 1)))
    levels = search(problem.pencil, np.array([0]))
    assert [next(levels).tolist() for _ in range(4)] == [[0], [1], [2], []]


@pytest.mark.parametrize(
    ("levels", "cause"),
    [([[0], [2], [3]], "beyond"), ([[0], [2], [1]], "beyond"), ([[0], [1], [0, 2]], "two levels")],
)
def test_a_false_cone_is_refused(levels, cause):
    pencil = simple(np.diag([1, 1, 1], 1), np.ones(4), 1).pencil
    with pytest.raises(DefectError, match=cause):
        Window.checked(pencil, [np.array(level) for level in levels])


def test_an_enclosure_that_misses_the_truth_is_a_defect(cpu, monkeypatch):
    prepare = references.prepare_enclosure

    def spoiled(*arguments):
        planes = prepare(*arguments)()
        planes[1, 3] += planes[0, 3] * 1e-27
        return lambda: planes

    monkeypatch.setattr(references, "prepare_enclosure", spoiled)
    with pytest.raises(DefectError, match="disjoint at row 3"):
        certify(small_world(), cpu)


@pytest.mark.parametrize(("library", "cause"), [("in_arb", "two windows"), ("in_mpmath", "mpmath")])
def test_evaluations_that_disagree_are_a_defect(cpu, monkeypatch, library, cause):
    evaluate = getattr(audit, library)

    def spoiled(*arguments):
        spans = evaluate(*arguments)
        spans[0, 0, 0] = tuple(end + Fraction(arguments[-2], 10**64) for end in spans[0, 0, 0])
        return spans

    monkeypatch.setattr(audit, library, spoiled)
    with pytest.raises(DefectError, match=cause):
        certify(small_world(40), cpu)
