"""An enclosure whose tail is in one word, or left out, still holds the truth."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from tests.support import exact
from tests.support.patterns import patterned
from tests.support.problems import OPERATORS, as_case, draw
from verify.backends.memory import GuardedMemory
from verify.numerics.arrays import host
from verify.numerics.outward import float_above, two_to, upward
from verify.operations.filter.plan.tiling import Pattern
from verify.operations.filter.truth.allowance import allowance
from verify.operations.filter.truth.cuts import Cuts, cuts_for
from verify.operations.filter.truth.enclosure import prepare_enclosure
from verify.operations.filter.truth.system import system


def enclosed(problem, backend, cuts, tiling=None):
    stacked, scales = system(problem, problem.thetas[0]), as_case(problem).plan().decision.scales[0]
    memory = GuardedMemory(backend)
    found = host(prepare_enclosure(problem, stacked, scales, memory, tiling, cuts)())
    assert memory.breaches() == []
    return found


def chosen(problem):
    decision, stacked = as_case(problem).plan().decision, system(problem, problem.thetas[0])
    magnitude = allowance(problem, decision, stacked, problem.input).magnitude
    return cuts_for(decision, problem.input, magnitude), magnitude


@pytest.mark.parametrize("scale", ["plain", "subnormal-products", "huge-operator"])
@pytest.mark.parametrize("family", OPERATORS)
def test_any_cuts_hold_the_exact_truth(family, scale, backend):
    decision = as_case(problem := draw(family, scale)).plan().decision
    due = np.concatenate(exact.truth(problem, problem.thetas[0].value))
    for degree in range(problem.polynomial.degree + 1):
        with upward():
            tail = max(decision.tails[:, degree]) * problem.input_norm.high * two_to(decision.scale)
        for fine in range(1, degree + 2):
            planes = enclosed(problem, backend, Cuts(degree, fine, float_above(tail)))
            high, low, radius = exact.fractions(planes) / 2**decision.scale
            assert (abs(high + low - due) <= radius).all(), (degree, fine)


LAYOUTS = [
    ("ring", 4, False),
    ("grid", 3, True),
    ("hubs", 4, False),
    ("hubs", 2, True),
    ("ring", 4, True),
]


@pytest.mark.parametrize("layout", LAYOUTS[:3], ids=str)
def test_the_chosen_cuts_save_steps_and_lose_no_more_than_two_words_do(layout, cpu):
    cuts, magnitude = chosen(problem := patterned(*layout, degree=160))
    assert cuts.fine < cuts.degree < 160
    (high, low, radius), whole = enclosed(problem, cpu, cuts), enclosed(problem, cpu, None)
    assert (abs((high - whole[0]) + (low - whole[1])) <= radius + whole[2]).all()
    assert (radius <= whole[2] + 2.0**-96 * magnitude).all()


def test_a_sparse_input_gets_no_cuts_that_would_hide_its_far_elements():
    problem = patterned("ring", degree=40)
    impulse = problem.input * (np.arange(problem.rows) == 0)[:, None]
    assert chosen(replace(problem, values=impulse, truncation=Fraction(1, 10**9)))[0][:2] == (
        40,
        41,
    )


@pytest.mark.gpu
@pytest.mark.parametrize("fine", [1, 7, 19])
@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_cuts_give_the_same_bits_on_every_schedule(layout, fine, cpu, gpu):
    problem, cuts = patterned(*layout), Cuts(19, fine, 1.0)
    tiling = as_case(problem).plan().job.schedule.tiling
    for own in {None, tiling}:
        assert enclosed(problem, gpu, cuts, own).tobytes() == enclosed(problem, cpu, cuts).tobytes()


def test_the_tiles_of_a_direction_hold_both_parts_with_their_cones():
    problem = patterned("ring", 4, True)
    tiling, stacked = (
        as_case(problem).plan().job.schedule.tiling,
        system(problem, problem.thetas[0]),
    )
    heads, shapes, _ = tiling.stacked(Pattern(*stacked[:2])).tables  # These check the cones.
    assert sorted(heads[shapes >> 8 == 0, 0]) == list(range(2 * problem.rows))
