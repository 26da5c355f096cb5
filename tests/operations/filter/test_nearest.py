"""The `correctly-rounded` profile against exact rationals."""

from fractions import Fraction

import numpy as np
import pytest

from tests.support import exact
from tests.support.patterns import patterned
from tests.support.problems import as_case, certify, draw, every_kind, outputs_of, simple
from verify.arrays import host
from verify.backends.memory import Memory
from verify.errors import CannotRunError
from verify.operations.filter.dispatch import by_steps
from verify.operations.filter.kernels import nearest
from verify.operations.filter.truth.system import system

NAME = "correctly-rounded"


def assert_nearest(problem, backend):
    truths = [part for theta in problem.thetas for part in exact.truth(problem, theta.value)]
    due = np.array(truths).astype(float) + 0.0
    assert np.array(outputs_of(problem, NAME, backend)).tobytes() == due.tobytes()


@every_kind
def test_every_element_is_the_nearest(backend, family, scale):
    assert_nearest(draw(family, scale), backend)


@pytest.mark.parametrize("step", [2.0**-52, 2.0**-1074])
def test_ties_go_to_even_and_what_is_nearly_one_does_not(backend, step):
    start = 1.0 if step > 1e-99 else 0.0
    x = [[start], [start + step], [step]]
    a = [[0, 0, 3], [0, 0, 3], [0, 0, 0]]
    for nudge in (0, Fraction(1, 3**400), -Fraction(1, 3**400)):
        assert_nearest(simple(a, x, 1, Fraction(1, 6) + nudge), backend)


def test_zeros_of_cancellation_are_exact(backend):
    problem = simple([[3, 0], [0.1, -0.1]], [[0.7], [0.7]], "1/7", "-1/21")
    assert outputs_of(problem, NAME, backend)[0][0, 0].tobytes() == bytes(8)
    assert_nearest(problem, backend)


def test_too_much_exact_work_is_refused(backend, monkeypatch):
    monkeypatch.setattr(nearest, "_BUDGET", 1)
    with pytest.raises(CannotRunError, match="too much work"):
        outputs_of(simple([[3]], [[0.7]], "1/7", "-1/21"), NAME, backend)


def test_the_judge_agrees_and_the_tail_is_not_dropped(backend):
    given = patterned("grid")
    problem = type(given)(given.operator, given.input, given.stages, Fraction(1, 10**6))
    (output,) = certify(problem, backend, NAME, budget=1).outputs
    assert (output.verdict, output.correctly_rounded) == ("pass", 1.0)


@pytest.mark.gpu
@every_kind
def test_the_fast_balls_hold_the_truth_tightly(gpu, family, scale):
    """A step in front, with the coefficient 0, keeps the last state from being rounded."""
    problem = draw(family, scale, 1)
    theta, steps = problem.thetas[0], problem.polynomial.degree + 1
    truth = np.concatenate(exact.truth(problem, theta.value))
    for fine in (1, 2, steps):
        program, underflow = nearest.program(problem, system(problem, theta), fine)
        program = program._replace(
            words=np.concatenate([0 * program.words[:1], program.words]),
            numbers=np.concatenate([program.numbers[:1], program.numbers]),
            fine=fine + 1,
        )
        kept = []
        memory = Memory(gpu)
        memory.output = lambda _, shape, kept=kept: kept.append(gpu.xp.empty(shape)) or kept[-1]
        by_steps(program, memory)(gpu.upload(problem.input), underflow, 0.0)
        high, radius, low = map(exact.fractions, host(kept[1 + steps % 2]))
        assert (abs(high + low - truth) <= radius).all()
        if scale == "plain" and fine == steps and family not in ("cancelling", "zero"):
            assert radius.max() <= abs(truth).max() / 2**88


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["ring", "grid", "hubs"])
@pytest.mark.parametrize("sloped", [False, True])
def test_the_fast_stage_leaves_nothing_on_plain_data(gpu, name, sloped):
    problem = patterned(name, 4, sloped)
    stage = nearest._fast_stage(as_case(problem).plan().job, Memory(gpu))
    assert not np.isnan(host(stage(gpu.upload(problem.input), 0))).any()
