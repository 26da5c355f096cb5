"""The enclosure, the audit and the allowance of series, against exact rationals and dense Arb."""

import itertools
import random
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse

from tests.support import exact, series
from tests.support.problems import SCALES, as_case, certify, csr, outputs_of, scalars
from verify.errors import DefectError
from verify.io.entries import Entries
from verify.numerics.arrays import host
from verify.numerics.formats import FORMATS, Arithmetic
from verify.operations.filter.graphs import transformed
from verify.operations.filter.problem import Filter
from verify.operations.filter.series.truth.audit import require_solved

DUST = Fraction(1, 10**200)
functions = pytest.mark.parametrize(
    ("family", "name"), list(itertools.product(series.KINDS, ["exp", "resolvent"]))
)


def each_part(problem, backend):
    for theta, found in zip(problem.thetas, as_case(problem).plan().truths(backend), strict=True):
        audits = found.audit(np.arange(problem.rows), np.arange(problem.channels), 10**7)
        yield from zip(found.references, audits, series.truth(problem, theta.value), strict=True)


def require_enclosed(problem, backend, dust=0):
    for reference, audit, truth in each_part(problem, backend):
        centres, radii = exact.centres_and_radii(reference.balls)
        assert (abs(centres - truth) <= radii + dust).all()
        allowed = exact.fractions(host(reference.allowance)) / 2**reference.balls.scale
        assert (radii <= allowed / 2**30).all()
        for spans, row in zip(audit.bounds, truth, strict=True):
            assert all(a - dust <= y <= b + dust for (a, b), y in zip(spans, row, strict=True))


@pytest.mark.parametrize(("family", "scale"), list(itertools.product(series.KINDS, SCALES))[::3])
def test_a_chebyshev_series_is_enclosed_tightly(backend, family, scale):
    require_enclosed(series.draw_chebyshev(family, scale), backend)


@functions
def test_a_function_is_enclosed_tightly(backend, family, name):
    require_enclosed(series.draw_function(family, name), backend, DUST)


@functions
def test_the_planned_tail_bounds_what_a_kernel_drops(cpu, family, name):
    problem = series.draw_function(family, name, seed=1)
    outputs = iter(outputs_of(problem, "compensated", cpu))
    plan, size = as_case(problem).plan().record, exact.squares(exact.fractions(problem.input))
    for theta in problem.thetas:
        for totals, truth in zip(
            (plan, plan.derivative), series.truth(problem, theta.value), strict=False
        ):
            error = exact.squares(exact.fractions(next(outputs)) - truth)
            assert error <= Fraction(totals.total) ** 2 * size
            assert totals.truncation <= problem.truncation * (1 + 2.0**-50)
    assert certify(problem, cpu).verdict == "pass"


@pytest.mark.parametrize("seed", range(60))
def test_no_correct_chebyshev_kernel_fails(cpu, seed):
    pick = random.Random(seed).choice
    storage, accumulate = (pick(list(FORMATS.values())) for _ in range(2))
    top = storage.top_exponent
    scale = pick(["plain", "plain", (0, -top - 3, 0), (0, 0, -top), (-min(top, 400) // 8, 0, 0)])
    arithmetic = Arithmetic(storage, accumulate, pick([False, True]))
    problem = series.draw_chebyshev(pick(series.KINDS), scale, seed, arithmetic)
    plan = as_case(problem).plan()
    references = [r for truth in plan.truths(cpu) for r in truth.references]
    truths = series.truths(problem)
    for way, outputs in series.results(problem, plan.record.degree):
        for y, truth, reference in zip(outputs, truths, references, strict=True):
            errors = abs(exact.fractions(y) - truth)
            assert (errors * 2**reference.balls.scale <= reference.allowance).all(), way
            assert exact.squares(errors) <= Fraction(reference.norm_allowance) ** 2, way


@pytest.mark.parametrize("degree", [3, 40])
def test_a_small_error_fails(cpu, degree):
    random = np.random.default_rng(degree)
    a = random.normal(size=(6, 6)) / 8
    problem = series.decaying(csr(a + a.T), random.normal(size=(6, 2)), degree, -1, 1)
    (y,) = outputs_of(problem, "fma", cpu)
    assert certify(problem, cpu, [y]).verdict == "pass"
    y[2, 1] += 1e-12
    assert certify(problem, cpu, [y]).verdict == "fail"


def test_a_low_degree_is_decided_far_from_a_spike_with_no_help_from_arb(backend):
    path = scipy.sparse.diags_array([np.ones(2999)] * 2, offsets=[-1, 1])
    x = np.zeros((3000, 1))
    x[0], x[1500] = 1, 1e-60
    problem = series.decaying(Entries.of(path).square(), x, 5, -2, 2)
    found = certify(problem, backend)
    assert (found.verdict, found.outputs[0].refined_rows) == ("pass", 0)
    (y,) = outputs_of(problem, "fma", backend)
    y[1501] *= 1 + 1e-12
    assert certify(problem, backend, [y]).verdict == "fail"


def test_a_map_that_subtracts_the_lower_end_and_then_one_passes(cpu):
    a, x = np.array([[0, 1e-3], [1e-3, 0]]), np.array([[1], [0.3]])
    problem = series.chebyshev(Filter(csr(a), x, (scalars(0, 1),)), -1, 1)
    assert certify(problem, cpu, [(a @ x + x) - x]).verdict == "pass"
    assert certify(problem, cpu, [a @ x + 1e-13]).verdict == "fail"


def test_entries_that_are_zero_at_this_theta_widen_no_ball(backend):
    problem = Filter(
        csr(np.eye(2) / 2), np.eye(2, 1), (scalars(1, 1),), direction=csr(np.eye(2, k=-1))
    )
    found = certify(series.chebyshev(problem, -1, 1), backend)
    assert found.verdict == "pass" and not any(output.refined_rows for output in found.outputs)


@pytest.mark.parametrize(("storage", "warns"), [("float16", True), ("float32", False)])
def test_a_coarse_allowance_is_warned_of(storage, warns):
    problem = series.decaying(csr(np.ones((2, 2)) / 2), np.ones((2, 1)), 8, 0, 2)
    problem = replace(problem, arithmetic=Arithmetic(FORMATS[storage], FORMATS["float32"], False))
    assert ("a wrong result may be only suspect" in as_case(problem).plan().record.warning) == warns


def _with_hubs(random, size=1500):
    """Three rows have nearly 1,000 entries."""
    w = scipy.sparse.random_array((size, size), density=2 / size, rng=random).tolil()
    for hub in range(3):
        w[hub, random.choice(size, 980, replace=False)] = random.random(980)
    return Entries.of(w + w.T).square()


@pytest.mark.parametrize(
    "kind", ["normalized-laplacian", "laplacian", "normalized-adjacency", "dense"]
)
def test_degree_200_keeps_80_bits_and_an_allowance_of_1e_10(backend, kind):
    random = np.random.default_rng(0)
    if kind == "dense":
        a = csr(series.gaussian(1000, 0.98))
    else:
        a = transformed(_with_hubs(random), kind, lambda _: None)
    assert 980 <= np.diff(a.indptr).max() <= 1000
    ends = {"normalized-laplacian": (0, 2), "laplacian": (0, 2 * a.diagonal().max())}
    x, signs = random.normal(size=(a.shape[0], 2)), random.choice([-1, 1], 201)
    problem = series.decaying(a, x, 200, *ends.get(kind, (-1, 1)), signs)
    plan = as_case(problem).plan()
    high, _, radius, _ = next(plan.truths(backend)).references[0].balls
    top = float(abs(high).max())
    assert np.linalg.norm(host(radius) / top) <= 2.0**-80 * np.linalg.norm(host(high) / top)
    assert plan.record.degree == 200 and plan.record.total <= 1e-10 and not plan.record.warning


@pytest.mark.parametrize("part", [0, 1])
def test_the_resolvents_equation_catches_a_wrong_enclosure(cpu, part):
    a, e, x = np.random.default_rng(3).normal(size=(3, 5, 5)) / 9
    problem = series.of_function(a, x, "resolvent", "17/20", direction=csr(e))
    parts = [r.balls for r in next(as_case(problem).plan().truths(cpu)).references]
    given = (problem, Fraction(17, 20), problem.thetas[0], parts, np.arange(5))
    require_solved(*given)
    parts[part].low[3, 2] += parts[part].high[3, 2] * 2.0**-85
    with pytest.raises(DefectError, match="equation"):
        require_solved(*given)


def test_stages_multiply_as_chebyshev_polynomials():
    problem = Filter(csr([[0.5]]), np.ones((1, 1)), (scalars(0, 1), scalars(0, 0, 1)))
    found = exact.coefficients(series.chebyshev(problem, -1, 1).polynomial, 1)
    assert [c.item() for c in found] == [0, Fraction(1, 2), 0, Fraction(1, 2)]
