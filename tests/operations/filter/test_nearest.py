"""The `correctly-rounded` profile against exact rationals."""

import itertools
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

from tests.support import exact
from tests.support.patterns import SIZE, patterned
from tests.support.problems import (
    as_case,
    certify,
    csr,
    draw,
    every_kind,
    outputs_of,
    simple,
    thetas,
)
from verify.backends.memory import Memory
from verify.errors import CannotRunError
from verify.numerics.arrays import host
from verify.operations.filter.dispatch import by_steps
from verify.operations.filter.kernels import fast_nearest, nearest
from verify.operations.filter.truth.system import system

NAME = "correctly-rounded"


def assert_nearest(problem, backend):
    truths = exact.truths(problem)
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


@pytest.mark.parametrize("size", [1, 2.0**-900, 2.0**900])
def test_the_ties_and_zeros_of_a_stencil_need_no_exact_work(backend, size, monkeypatch):
    monkeypatch.setattr(nearest, "BUDGET", 1)
    shift, x = np.roll(np.eye(24), 1, 1), np.random.default_rng(0).normal(size=(24, 3)) * size
    x[:, 0] = x[0, 0]
    more = {"direction": csr(shift), "thetas": thetas("3/4", "0")}
    assert_nearest(simple(shift + shift.T - 2 * np.eye(24), x, 0, "1/4", "-1/2", **more), backend)


def test_zeros_of_cancellation_are_exact(backend):
    problem = simple([[3, 0], [0.1, -0.1]], [[0.7], [0.7]], "1/7", "-1/21")
    assert outputs_of(problem, NAME, backend)[0][0, 0].tobytes() == bytes(8)
    assert_nearest(problem, backend)


def test_too_much_exact_work_is_refused(backend, monkeypatch):
    monkeypatch.setattr(nearest, "BUDGET", 1)
    with pytest.raises(CannotRunError, match="too much work"):
        outputs_of(simple([[3]], [[0.7]], "1/7", "-1/21"), NAME, backend)


def test_the_judge_agrees_and_the_tail_is_not_dropped(backend):
    given = patterned("grid")
    problem = type(given)(given.operator, given.input, given.stages, Fraction(1, 10**6))
    (output,) = certify(problem, backend, NAME, budget=1).outputs
    assert (output.verdict, output.correctly_rounded) == ("pass", 1.0)


@pytest.mark.gpu
@every_kind
def test_the_fast_stages_hold_the_truth_tightly(gpu, family, scale, monkeypatch):
    """A step in front, with the coefficient 0, keeps the last state from being rounded."""
    problem = draw(family, scale, 1)
    theta, x = problem.thetas[0], problem.input
    truth, stacked = np.concatenate(exact.truth(problem, theta.value)), system(problem, theta)
    for margin, radii in itertools.product((2.0**-48, 2.0**-12, 1 << 50), (False, True)):
        monkeypatch.setattr(fast_nearest, "_MARGIN", Decimal(margin))
        design = fast_nearest.design(problem, stacked)
        program = fast_nearest.program(problem, stacked, design, radii)
        program = program._replace(
            words=np.concatenate([0 * program.words[:1], program.words]),
            numbers=np.concatenate([program.numbers[:1], program.numbers]),
            fine=design.fine + 1,
        )
        kept, memory = [], Memory(gpu)
        memory.output = lambda _, shape, kept=kept: kept.append(gpu.xp.empty(shape)) or kept[-1]
        by_steps(program, memory)(gpu.upload(x), 2 * design.terms * 2.0**-1074, 0.0)
        high, *own, low = map(exact.fractions, host(kept[1 + program.degree % 2]))
        if not (radii or np.isfinite(design.gain)):
            continue
        uniform = radii or Fraction(design.gain) * Fraction(abs(x).max()) + Fraction(
            design.underflow
        )
        radius = own[0] if radii else uniform
        assert (abs(high + low - truth) <= radius).all()
        if scale == "plain" and margin > 1 and family not in ("cancelling", "badly-scaled"):
            assert np.max(radius) <= abs(truth).max() / 2**80


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["ring", "grid", "hubs"])
@pytest.mark.parametrize("sloped", [False, True])
def test_the_fast_stages_leave_next_to_nothing(gpu, name, sloped):
    problem = patterned(name, 4, sloped)
    stages = fast_nearest.FastStages(as_case(problem).plan().job, problem.thetas[0], Memory(gpu))
    x = problem.input
    assert np.isnan(host(stages.uniformly(gpu.upload(x), abs(x).max()))[:SIZE]).mean() < 0.01
    assert np.isnan(host(stages.with_radii(gpu.upload(x)))).mean() < 0.01
    assert not host(stages.with_radii(gpu.upload(0 * x))).any()
