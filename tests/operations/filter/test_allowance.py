from fractions import Fraction

import numpy as np
import pytest

from tests.support import exact, foreign
from tests.support.problems import as_case, certify, draw, every_kind, simple
from verify import pipeline
from verify.operations.filter.kernels.profiles import PROFILES


@every_kind
def test_no_correct_kernel_exceeds_an_allowance_or_the_planned_total(cpu, family, scale):
    for seed in range(2, 4):
        problem = draw(family, scale, seed)
        plan = as_case(problem).plan()
        truths = [part for theta in problem.thetas for part in exact.truth(problem, theta.value)]
        references = [reference for truth in plan.truths(cpu) for reference in truth.references]
        limits = [exact.fractions(r.allowance) / 2**r.balls.scale for r in references]
        totals = [plan.record, plan.record.derivative][: problem.parts] * len(problem.thetas)
        size = exact.squares(exact.fractions(problem.input))

        ours = [(name, pipeline.run_kernel(plan, name, cpu).outputs) for name in PROFILES]
        for name, outputs in [*ours, *foreign.results(problem, plan.decision.degree)]:
            for part, output in enumerate(outputs):
                error = exact.fractions(output) - truths[part]
                squares = exact.squares(error)
                assert (abs(error) <= limits[part]).all(), name
                assert squares <= Fraction(references[part].norm_allowance) ** 2, name
                assert squares <= Fraction(totals[part].total) ** 2 * size, name


@pytest.mark.parametrize("length", [30, 300])
def test_a_sum_that_rounds_down_at_every_step_nearly_attains_it(cpu, length):
    a, x = np.zeros((length, length)), np.full(length, 2.0**-53)
    a[-1], x[0] = 1, 1
    certificate = certify(simple(a, x, 0, 1, order="horner"), cpu)
    assert certificate.verdict == "pass"
    assert certificate.outputs[0].error_over_allowance[0] > (length - 1) / (length + 8)


def test_horner_order_is_the_tighter(cpu):
    def allowance(order):
        (truth,) = as_case(simple([[0.5]], [1], *["1/3"] * 20, order=order)).plan().truths(cpu)
        reference = truth.references[0]
        return np.ldexp(reference.allowance, -reference.balls.scale).item()

    assert 2.0**-53 < allowance("horner") < allowance("horner-or-powers") / 3 < 10 * 2.0**-53
