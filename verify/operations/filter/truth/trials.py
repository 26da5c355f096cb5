"""Trial runs of a filter or a series: its recurrence, plainly, in the declared arithmetic.

Each is a way that the allowance covers, with every choice made for the worse: a sum is serial and
starts from the term that it is added to, and each product and each partial result is stored.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from verify.checking.protocol.truth import Deviations
from verify.numerics.arrays import (
    Floats,
    Indices,
    Objects,
    Sparse,
    finite_or_zero,
    generator_for,
    in_rows,
)
from verify.operations.filter.polynomial import zeros_like_product
from verify.operations.filter.problem import Filter, Theta
from verify.operations.filter.truth.deviations import deviations
from verify.operations.filter.truth.emulation import Emulation, scattered
from verify.operations.filter.truth.recurrence import Recurrence

_LONG_ROW = 64


class _Way(NamedTuple):
    stages: Sequence[Floats]
    is_forward: bool = False
    is_nested: bool = False  # As in Y = 0.9 A Y + 0.1 X, whose rounded factor meets every step.


def expected(
    problem: Filter, x: Floats, theta: Theta, planned: Floats, rule: Recurrence, tails: Objects
) -> list[Deviations]:
    """For each part, on the device that holds the input x.

    `planned` has the coefficients up to the planned degree, and `tails` bound the rest, over the
    input's norm. A kernel may go on to any degree, so an error of that norm is expected whatever
    its shape.
    """
    machine, wholes = Emulation(problem.arithmetic), [[planned]]
    if len(problem.stages) > 1:
        wholes.append([stage.words.high for stage in problem.stages])
    ways = [_Way(stages) for stages in wholes]
    if problem.order != "horner":
        ways += [_Way(stages, is_forward=True) for stages in wholes]
    is_exact, start = _sums_integers(problem, x), functools.cache(lambda: _padded(problem, x))
    if rule == Recurrence() and len(planned) > 2 and not is_exact:
        ways.append(_Way([planned], is_nested=True))

    @functools.lru_cache(1)
    def runs(number: int) -> list[Floats]:
        number, way = divmod(number, len(ways))
        with np.errstate(all="ignore"):
            # The input is scaled, so that even a tiny problem rounds differently in each run.
            factor = 1.0 if is_exact else 1 - scattered(number) / 2
            run = _Run(problem, theta, rule, machine, number, ways[way])
            found = run.result(machine.stored(machine.stored(start()) * factor)) / factor
            if not is_exact:  # Terms may cancel exactly in one order, and no other.
                noise = generator_for(x, number).standard_normal(found.shape, dtype=np.float32)
                found += noise * finite_or_zero(shape()) / 2
            return np.split(found, problem.parts)

    @functools.cache
    def shape() -> Floats:
        matrix, shift = problem.kept(("summed", rule), summed), float(rule.centre / rule.divisor)
        with np.errstate(all="ignore"):
            return deviations(
                problem, start(), matrix, planned, float(rule.delta), rule.first, shift
            )

    def summed() -> Sparse:
        (matrix := _matrix(problem, theta, rule, machine, 0)).sum_duplicates()
        return matrix

    def of(part: int) -> Deviations:
        granted = np.full(problem.channels, float(tails[part] * problem.input_norm.high))
        return Deviations(
            lambda _: np.split(shape(), problem.parts)[part],
            lambda number: runs(number)[part],
            unit=problem.arithmetic.unit,
            ways=len(ways),
            granted=granted if granted.any() else None,
        )

    return list(map(of, range(problem.parts)))


class _Run:
    """With a direction, a state holds the value above the derivative."""

    def __init__(
        self,
        problem: Filter,
        theta: Theta,
        rule: Recurrence,
        machine: Emulation,
        number: int,
        way: _Way,
    ) -> None:
        self._problem, self._rule, self._machine = problem, rule, machine
        self._order, self._way = number, way
        make = functools.partial(_matrix, problem, theta, rule, machine, number)
        self._matrix = make() if number else problem.kept(("first run", rule), make)

    def result(self, state: Floats) -> Floats:
        evaluate = self._forward if self._way.is_forward else self._backward
        for coefficients in self._way.stages:
            state = evaluate(state, self._machine.stored(coefficients))
        return state

    def _step(self, start: Floats, y: Floats, older: Floats, is_first: bool) -> Floats:
        machine, (_, _, delta, first, _) = self._machine, self._rule
        start = machine.plus_multiple(start, older, -float(delta)) if delta else start
        return machine.plus_product(start, self._matrix, y * first if is_first else y, self._order)

    def _plus_term(self, total: Floats, x: Floats, c: Floats) -> Floats:
        machine = self._machine
        if c.size == 1:
            return machine.plus_multiple(total, x, c[0, 0])
        return machine.plus_product(total.T, csr_array(c), x.T, self._order).T

    def _backward(self, x: Floats, coefficients: Floats) -> Floats:
        """Horner's rule, or Clenshaw's."""
        y = older = zeros = zeros_like_product(x, coefficients[0])
        for k in reversed(range(len(coefficients))):
            if self._way.is_nested and k % 4 == 1:  # That is u / 2 for each step.
                y = y * (1 + 2 * self._problem.storage.unit)
            older, y = y, self._step(self._plus_term(zeros, x, coefficients[k]), y, older, k == 0)
        return y

    def _forward(self, x: Floats, coefficients: Floats) -> Floats:
        total = zeros_like_product(x, coefficients[0])
        older = zeros = np.zeros_like(x)
        for k, c in enumerate(coefficients):
            if k:
                older, x = x, self._step(zeros, x, older, k == 1)
            total = self._plus_term(total, x, c)
        return total


def _padded(problem: Filter, x: Floats) -> Floats:
    return x if problem.parts == 1 else np.concatenate([x, np.zeros_like(x)])


def _sums_integers(problem: Filter, x: Floats) -> bool:
    """Long sums of integers are exact, but once scaled they would drift as no kernel's do."""

    def are_whole(values: Floats) -> bool:
        return bool((np.rint(values) == values).all())

    def has_such_sums() -> bool:
        return np.diff(problem.operator.indptr).max() > _LONG_ROW and are_whole(
            problem.operator.data
        )

    return problem.kept("long sums of integers", has_such_sums) and are_whole(x)


def _matrix(
    problem: Filter, theta: Theta, rule: Recurrence, machine: Emulation, number: int
) -> Sparse:
    """M, with the centre, A and theta E as entries of their own, so that they cancel in the sums.

    A kernel multiplies by the rounded reciprocal or divides, and may group the factors in other
    ways. Later runs stand for those, by rounding each part of M at another scale. A kernel may also
    map the interval to [0, 2] first, and then subtract the identity.
    """
    stored, size, divides = machine.stored, problem.rows, number % 2 == 1
    centre, divisor = stored(float(rule.centre)), stored(float(rule.divisor))
    is_from_end = rule.ends is not None and number % 4 == 3
    if divides and rule.ends:
        low, high = (stored(float(end)) for end in rule.ends)
        centre = low if is_from_end else stored(low / 2 + high / 2)
        divisor = stored(high / 4 - low / 4)
    is_regrouped = number > 1 and math.frexp(rule.divisor)[0] != 0.5  # A power of two is exact.

    def scaled(values: Floats, part: int) -> Floats:
        values = values / divisor if divides else values * stored(float(1 / rule.divisor))
        factor = 1 - scattered(2 * number + part) / 2 if is_regrouped else 1
        return stored(values * factor) / factor

    of_a, of_e, _ = problem.as_stored
    a = (of_a.matrix if of_a else problem.operator).tocoo()
    entries = a.data
    if problem.graph and problem.graph.transform != "laplacian":
        # A kernel may scale the weights by rounded powers of the degrees, which like rows share.
        lengths = np.diff(problem.operator.indptr)
        errors = problem.storage.unit * (2 * scattered(lengths + 7 * number) - 1)
        entries = entries + entries * (errors[a.row] + errors[a.col])
    blocks: list[tuple[Indices, Indices, Floats]] = [(a.row, a.col, scaled(stored(entries), 1))]
    diagonal = np.arange(size)
    if centre:
        blocks.append((diagonal, diagonal, scaled(np.full(size, -centre), 0)))
    if is_from_end:
        blocks.append((diagonal, diagonal, np.full(size, -2.0)))
    if problem.direction is not None:
        e = (of_e.matrix if of_e else problem.direction).tocoo()
        moved = stored(stored(float(theta.value)) * stored(e.data))
        blocks.append((e.row, e.col, scaled(moved, 1)))
        blocks += [(rows + size, columns + size, data) for rows, columns, data in blocks]
        blocks.append((e.row + size, e.col, scaled(stored(e.data), 1)))
    return in_rows(problem.parts * size, *map(np.concatenate, zip(*blocks, strict=True)))
