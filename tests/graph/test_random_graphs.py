"""Correct kernels, in random legal orders and roundings, never fail."""

from collections import Counter

import numpy as np
import pytest

from tests.support.random_graphs import Maker, case_of, random_case, results_of, verdict_of
from verify.checking import pipeline
from verify.graph import formulas
from verify.graph.builder import Builder
from verify.graph.nodes import PRIMITIVES
from verify.graph.rounding import Declared
from verify.graph.symbols import Symbol, working
from verify.numerics.formats import FLOAT16, FLOAT32, FLOAT64


def test_the_graphs_use_every_primitive():
    used = {node.primitive for seed in range(400) for node in Maker(seed).graph().nodes}
    assert used == PRIMITIVES.keys()


@pytest.mark.parametrize("start", [0, 150, pytest.param(300, marks=pytest.mark.long)])
def test_a_correct_kernel_passes_unless_its_input_has_a_pole_or_a_tie(backend, start):
    count = 2000 if start == 300 and backend.name == "cpu" else 150
    verdicts = Counter(verdict_of(seed, backend) for seed in range(start, start + count))
    assert verdicts.keys() <= {"pass", "undecided"}
    assert verdicts["pass"] > 0.9 * count


def input_of(values, kind):
    builder = Builder()
    return Symbol(builder, builder.input("x", np.array(values), kind), working(kind))


def verdict(y, kind, result, backend, declared=Declared(), own=None):  # noqa: B008
    values = [np.array(result)]
    case = case_of(y.builder.finish([y.number]), [kind], [np.array(own or result)], declared)
    return pipeline.verdict(case, backend, results_of(case, values))


def test_a_function_of_what_may_overflow_may_be_nan(cpu):
    x = input_of([255.9, 1.0], FLOAT16)
    y = ((x * 16).to(FLOAT16) * 16).to(FLOAT16).function("cos")
    assert verdict(y, FLOAT32, [np.nan, np.cos(256)], cpu) == "undecided"
    assert verdict(y, FLOAT32, [0.5, np.nan], cpu) == "fail"


def test_an_error_whose_variance_underflows_is_not_suspect(cpu):
    y = input_of([[1e-310, 2e-310], [1.0, 0.5]], FLOAT64).sum(1)
    assert verdict(y, FLOAT64, [[0.0], [1.5]], cpu, Declared(flush=True)) == "pass"


def test_a_result_that_is_all_ties_shows_nothing(cpu):
    x = input_of([0.1, 0.7], FLOAT32)
    y = (x.function("tanh") < x.function("tanh") * 3 / 3).where(x, -x)
    assert verdict(y, FLOAT32, [0.03, 0.2], cpu) == "undecided"


def test_a_result_that_is_far_off_does_not_pass(cpu):
    verdicts = Counter()
    for seed in range(200):
        case, results = random_case(seed)
        y, kind = results.outputs[0]
        truth = next(case.plan().truths(cpu)).references[0].balls.high
        if np.isfinite(y).all() and np.abs(truth).min() > max(kind.tiny, 1e-9):
            results.outputs[0] = results.outputs[0]._replace(values=kind.round(truth * 1.5))
            verdicts[pipeline.verdict(case, cpu, results)] += 1
    assert verdicts["fail"] > 90
    assert verdicts["pass"] == 0


def test_a_quotient_by_a_computed_zero_may_have_either_sign(cpu):
    x = input_of([0.0, 2.0], FLOAT32)
    computed, given = 1 / x.maximum(0), 1 / x
    assert verdict(computed, FLOAT32, [np.inf, 0.5], cpu) == "pass"
    assert verdict(computed, FLOAT32, [-np.inf, 0.5], cpu, own=[np.inf, 0.5]) == "undecided"
    assert verdict(given, FLOAT32, [-np.inf, 0.5], cpu, own=[np.inf, 0.5]) == "fail"


def test_an_infinite_term_whose_place_is_in_doubt_may_land_anywhere(cpu):
    x = input_of([1.0, 1.0], FLOAT32)
    place = formulas.argmax(x.function("tanh"), 0)
    y = x.scatter_add(place, x.lifted([-np.inf]), 0)
    assert verdict(y, FLOAT32, [1.0, -np.inf], cpu, own=[-np.inf, 1.0]) == "undecided"


def test_a_choice_in_doubt_may_bring_in_an_infinity(cpu):
    x = input_of([1.0, 1.0], FLOAT32)
    near, masked = x.function("tanh"), x + x.lifted([0, -np.inf])
    for y in (masked.gather(formulas.argmax(near, 0), 0), (near < near * 3 / 3).where(-np.inf, x)):
        own = np.ones(y.shape).tolist()
        assert verdict(y, FLOAT32, np.full(y.shape, -np.inf), cpu, own=own) == "undecided"


def test_a_divisor_whose_square_underflows_may_round_to_zero(cpu):
    assert verdict_of(58823, cpu) == "undecided"
