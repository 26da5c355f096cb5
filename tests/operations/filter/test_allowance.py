from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from tests.support import exact, foreign
from tests.support.patterns import patterned
from tests.support.problems import (
    OPERATORS,
    as_case,
    certify,
    csr,
    draw,
    every_kind,
    outputs_of,
    simple,
    thetas,
)
from verify.numerics.arrays import host
from verify.numerics.formats import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, Arithmetic
from verify.operations.filter.kernels.profiles import PROFILES
from verify.operations.filter.truth import references, trials

ARITHMETICS = [
    Arithmetic(storage, accumulate, flush)
    for storage, accumulate in [
        (FLOAT64, FLOAT64),
        (FLOAT64, FLOAT32),
        (FLOAT32, FLOAT32),
        (FLOAT32, FLOAT64),
        (FLOAT16, FLOAT32),
        (FLOAT16, FLOAT16),
        (BFLOAT16, FLOAT32),
        (BFLOAT16, FLOAT16),
    ]
    for flush in (False, True)
]


def checked_kernels(problem, cpu):
    """Holds each against the allowances and the planned total, and counts them."""
    plan = as_case(problem).plan()
    truths = exact.truths(problem)
    references = [reference for truth in plan.truths(cpu) for reference in truth.references]
    limits = [exact.fractions(r.allowance) / 2**r.balls.scale for r in references]
    totals = [plan.record, plan.record.derivative][: problem.parts] * len(problem.thetas)
    size = exact.squares(exact.fractions(problem.input))

    ours = [(name, outputs_of(problem, name, cpu)) for name in PROFILES]
    ours = [(name, outputs) for name, outputs in ours if np.isfinite(outputs).all()]
    theirs = list(foreign.results(problem, plan.decision.degree))
    assert any(name.startswith("_horner") for name, _ in theirs) or references[-1].overflow
    for name, outputs in [*ours, *theirs]:
        for part, output in enumerate(outputs):
            error = exact.fractions(output) - truths[part]
            squares = exact.squares(error)
            assert (abs(error) <= limits[part]).all(), name
            assert squares <= Fraction(references[part].norm_allowance) ** 2, name
            assert squares <= Fraction(totals[part].total) ** 2 * size, name
    return len(theirs)


@every_kind
def test_no_correct_kernel_exceeds_an_allowance_or_the_planned_total(cpu, family, scale):
    assert all(checked_kernels(draw(family, scale, seed), cpu) for seed in (2, 3))


@pytest.mark.parametrize("arithmetic", ARITHMETICS, ids=Arithmetic.describe)
@pytest.mark.parametrize("low", ["nothing", "operator", "input", "coefficients", "products"])
@pytest.mark.long
def test_nor_in_any_declared_arithmetic(cpu, arithmetic, low):
    """Scaled to straddle the least normal number of the narrower format."""
    edge, count = 1 - min(kind.top_exponent for kind in arithmetic.formats), 0
    scale = {
        "input": (0, edge, 0),
        "coefficients": (0, 0, edge + 3),
        "products": (0, edge // 2, edge // 2),
    }
    for family in sorted(OPERATORS.keys() - {"badly-scaled", "hub"})[len(low) % 2 :: 2]:
        problem = draw(family, scale.get(low, (0, 0, 0)), arithmetic.describe(), arithmetic)
        if low == "operator":
            a, e = (
                None if m is None else csr(np.ldexp(m.toarray(), edge))
                for m in (problem.operator, problem.direction)
            )
            problem = replace(problem, operator=a, direction=e)
        count += checked_kernels(problem, cpu)
    assert count >= 6


@pytest.mark.parametrize(
    "problem",
    [
        simple([[0]], [1e-300], 0, 1, direction=csr([[1e10]]), thetas=thetas("1e-10")),
        simple([[0]], [1e300], 0, 1, direction=csr([[1]]), thetas=thetas("1e-320")),
        simple([[0]], [1e300], 0, 1, direction=csr([[1e-200]]), thetas=thetas("1e-120")),
    ],
)
def test_underflow_around_theta_is_allowed_for(cpu, problem):
    assert checked_kernels(problem, cpu) >= 6


def test_a_coefficient_below_every_subnormal_may_be_held_exactly(cpu):
    """Its product rounds up to the least subnormal, where the state then sticks."""
    a, x = np.diag([2.0**20, *[0.51] * 12], 1), np.zeros(14)
    x[-1] = 4
    output = np.zeros(14)
    output[0] = 2.0**-1054
    problem = simple(a, x, *[0] * 13, Fraction(2, 5 * 2**1074), order="horner")
    found = certify(problem, cpu, [output])
    assert (found.verdict, found.outputs[0].violations) == ("suspect", 0)


@pytest.mark.parametrize("kind", [FLOAT64, FLOAT32, FLOAT16])
def test_a_sum_that_rounds_down_at_every_step_nearly_attains_it(cpu, kind):
    a, x = np.zeros((300, 300)), np.full(300, kind.unit)
    a[-1], x[0] = 1, 1
    problem = simple(a, x, 0, 1, order="horner", arithmetic=Arithmetic(kind, kind))
    certificate = certify(problem, cpu, [np.eye(300)[-1]])
    assert certificate.verdict == ("undecided" if kind is FLOAT16 else "pass")  # It is 13% off.
    assert 1 >= certificate.outputs[0].error_over_allowance[0] > (0.78 if kind is FLOAT16 else 0.97)


def test_horner_order_is_the_tighter(cpu):
    def allowance(order):
        problem = simple([[0.5]], [1], *["1/3"] * 20, order=order)
        return certify(problem, cpu).outputs[0].worst.allowance

    assert 2.0**-53 < allowance("horner") < allowance("horner-or-powers") / 3 < 10 * 2.0**-53


def test_flushing_passes_only_if_it_is_declared(cpu):
    def verdict(flush):
        arithmetic = Arithmetic(FLOAT32, FLOAT32, flush)
        return certify(
            simple(np.eye(2), [1, 2.0**-130], 1, arithmetic=arithmetic), cpu, [[1, 0]]
        ).verdict

    assert (verdict(False), verdict(True)) == ("fail", "pass")


@pytest.mark.gpu
@pytest.mark.parametrize(
    "arithmetic", [Arithmetic(), Arithmetic(FLOAT16, FLOAT32), Arithmetic(BFLOAT16, FLOAT32, True)]
)
@pytest.mark.parametrize("layout", [("hubs", 3, True, False), ("random", 4, False, True)])
def test_the_limits_have_the_same_bits_on_a_gpu(cpu, gpu, monkeypatch, layout, arithmetic):
    monkeypatch.setattr(references, "WORTH_A_LAUNCH", 0)
    monkeypatch.setattr(trials, "_sums_integers", lambda *_: True)  # So no noise is added.
    problem = replace(patterned(*layout, degree=5), arithmetic=arithmetic)
    found = []
    for backend in (cpu, gpu):
        own = replace(problem, values=backend.upload(problem.input))
        truth = next(as_case(own).plan().truths(backend))
        model, reference = truth.trials()[-1], truth.references[-1]
        planes = reference.allowance, model.deviation(None), *map(model.run, (0, 1, 5))
        assert all(isinstance(plane, backend.xp.ndarray) for plane in planes)
        found.append(list(map(host, planes)))
    np.testing.assert_allclose(found[0].pop(1), found[1].pop(1), rtol=1e-9)
    np.testing.assert_array_equal(*found)
