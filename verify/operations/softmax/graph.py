"""A softmax as a graph, with the roundings that a kernel may make.

docs/error-analysis/softmax.md counts them.
"""

import math
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from verify.backends.fusion import fused
from verify.graph.nodes import Roundings
from verify.graph.values import Value, choose, or_zero, up
from verify.numerics.arrays import Floats
from verify.numerics.formats import FLOAT64
from verify.numerics.outward import ETA
from verify.operations.rowwise.graphs import RowGraph
from verify.operations.softmax.problem import Order, Softmax

_WORD = 1 << 52
_FARTHEST = 2.0**1022
# A lifted graph adds the first to each argument, and gives the second times the result.
_SHIFT, _LIFT = 100.0, 2.0**128


class Nodes(NamedTuple):
    result: int
    reciprocal: int  # Of the denominator, whose every error it carries.
    scale: int


@fused
def _largest(x: Floats) -> Any:
    return x.max()


def graph_of(problem: Softmax, x: Floats) -> RowGraph:
    """An element so far below the maximum that the difference overflows is moved up. That changes
    no result by as much as 2^-4000, which no ball and no audit resolves."""
    if _largest(x) > _FARTHEST * 2.0**-60:
        top = x.max(axis=1, keepdims=True)
        with np.errstate(over="ignore"):
            x = np.where(np.isfinite(x), np.maximum(x, top - _FARTHEST), x)
    return RowGraph(problem, x)


def needs_lifting(problem: Softmax, x: Floats) -> bool:
    """Whether results of float64 may be so small that the graph's own floor, 2^-960, would widen
    their allowance. With RMS, no argument is beyond twice the root of the width."""
    if problem.arithmetic.formats != (FLOAT64,):
        return False
    spread = 2 * math.sqrt(problem.width) if problem.epsilon else (x.max(1) - x.min(1)).max()
    return bool(spread > 500)


def lowered(y: Value) -> Value:
    """The result of a lifted graph. Each word may underflow, and so may each bound."""
    high, low, radius, reach, variance = (plane / _LIFT for plane in y.filled())
    lost = choose(y.high + or_zero(y.radius) > 0, 2 * ETA, 0.0)
    return Value(high, low, up(radius) + lost, up(reach) + 2 * ETA, variance / _LIFT)


def softmax(graph: RowGraph, problem: Softmax, order: Order, is_lifted: bool = False) -> Nodes:
    """Roundings that scale a whole sum of positive terms are counted where it is used."""
    sums, width, (depth, rescales) = problem.arithmetic.accumulate, problem.width, order
    underflow, again = problem.arithmetic.underflow(sums), min(rescales, 1)
    of_exp = 2 * float(problem.exp_ulps)
    exp_count = of_exp * (1 - sums.unit) / (1 - of_exp * sums.unit)

    x, scale = graph.loaded(), graph.constant(1)
    if problem.epsilon:
        scale = _scale(graph, problem, problem.epsilon, x, depth)
        x = graph.step("multiply", x, graph.constant(1), roundings=Roundings(5, 1.5))
    of_argument = Roundings(3, math.sqrt(3), 4 * underflow)
    if problem.epsilon:
        gap = graph.step("add", x, graph.minus_largest(x))
        argument = graph.step("multiply", gap, scale, roundings=of_argument)
    else:
        argument = graph.step("add", x, graph.minus_largest(x), roundings=of_argument)
    shifted, lift = (up(math.exp(_SHIFT)), _LIFT) if is_lifted else (1.0, 1.0)
    if is_lifted:
        argument = graph.step("add", argument, graph.constant(_SHIFT))
    # A term is lost once at most, when its own exp or that of a rescale gives zero.
    of_term = Roundings(exp_count, of_exp, 2 * sums.tiny * shifted)
    terms = graph.step("exp", argument, roundings=of_term)

    lost = Roundings(0, 0, (1 + rescales) * width * underflow * shifted)
    total = graph.step("sum", terms, roundings=lost)
    rises = min(rescales, width.bit_length())  # A running maximum of shuffled terms has as few.
    expected = math.sqrt(depth / 3 + rises * (1 + of_exp**2) + 1)
    of_total = Roundings(depth + rescales * (1 + exp_count), expected)
    reciprocal = graph.step("divide", graph.constant(lift), total, roundings=of_total)
    count = 5 + again * (1 + exp_count)
    of_quotient = Roundings(count, 3 + again * of_exp / 2, 2 * underflow * lift)
    result = graph.step("multiply", terms, reciprocal, roundings=of_quotient)
    return Nodes(graph.stored(result), reciprocal, scale)


def _scale(graph: RowGraph, problem: Softmax, epsilon: Fraction, x: int, depth: int) -> int:
    """The mean square has depth + 6 roundings, which the root halves. The root, its reciprocal and
    log2(e) have 8 more."""
    underflow = problem.arithmetic.underflow(problem.arithmetic.accumulate)
    squares = graph.step("sum", graph.step("multiply", x, x))
    mean = graph.step("divide", squares, graph.constant(problem.width))
    lost = Roundings(0, 0, (problem.width + 2) * underflow)
    root = graph.step("sqrt", graph.step("add", mean, _exactly(graph, epsilon), roundings=lost))
    of_scale = Roundings((depth + 6) / 2 + 8, math.sqrt(depth / 12 + 16))
    return graph.step("divide", graph.constant(1), root, roundings=of_scale)


def _exactly(graph: RowGraph, number: Fraction) -> int:
    """A rational of any length, from constants of binary64."""

    def significand(whole: int) -> int:
        """The integer over 2 to its length in bits, by Horner's rule."""
        whole <<= -whole.bit_length() % 52
        found, shift = graph.constant(whole % _WORD / _WORD), graph.constant(1 / _WORD)
        while whole := whole // _WORD:
            word = graph.constant(whole % _WORD / _WORD)
            found = graph.step("add", word, graph.step("multiply", found, shift))
        return found

    top, bottom = number.as_integer_ratio()
    power = graph.constant(2.0 ** (top.bit_length() - bottom.bit_length()))
    return graph.step(
        "multiply", graph.step("divide", significand(top), significand(bottom)), power
    )
