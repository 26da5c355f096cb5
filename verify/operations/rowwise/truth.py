"""The truth of an operation along rows, from its graph, a block of rows at a time."""

import bisect
import functools
from abc import abstractmethod
from collections.abc import Callable, Sequence
from fractions import Fraction

import numpy as np

from verify.backends.base import Backend
from verify.backends.cpu import Cpu
from verify.backends.fusion import fused
from verify.checking.certificate import Cone
from verify.checking.protocol.truth import AuditedRows, Balls, Deviations, Truth
from verify.graph import interpreter, one_word, two_words
from verify.graph.audit import Auditor
from verify.graph.nodes import Graph
from verify.graph.rounding import Declared, Doubts
from verify.graph.values import VAST, Plane, Value, or_zero, up
from verify.numerics.arrays import (
    Floats,
    Indices,
    block_size,
    host,
    in_c_order,
    long_block_size,
    number_beside,
    row_blocks,
    strided,
)
from verify.numerics.formats import FLOAT64
from verify.numerics.jit import over_blocks
from verify.numerics.outward import float_above
from verify.numerics.precise import BITS
from verify.numerics.words import split
from verify.operations.rowwise.problem import RowProblem

_LEAST_BLOCK = 1 << 17  # Elements. Each block has a graph built and run for it.
_LEAST_SQUARED = 1e-140  # The variance of a smaller number may underflow.


@fused
def allowance_of(y: Value) -> Floats:
    found: Floats = up(or_zero(y.reach) + or_zero(y.radius)) + np.zeros_like(y.high)
    return found


@fused
def planes_of(y: Value) -> tuple[Plane, ...]:
    """Its ball, its allowance and its deviation. Without a variance, the allowance is the shape."""
    high, low, radius, _, variance = y.filled()
    allowance, size = allowance_of(y), np.abs(high)
    has_variance = (variance < VAST) & ((size > _LEAST_SQUARED) | (variance > 0))
    deviation = np.where(has_variance, np.fmin(np.sqrt(variance), allowance), allowance)
    return high, low, radius, allowance, deviation


class RowTruth(Truth):
    _deviation: Floats

    def __init__(self, problem: RowProblem, backend: Backend, in_two_words: bool = True) -> None:
        self._words = two_words if in_two_words else one_word
        self._backend = backend = Cpu() if problem.values.size < backend.least_elements else backend
        self._x, self._arithmetic = backend.upload(problem.aligned_input), problem.arithmetic
        size = max(block_size(self._x), _LEAST_BLOCK)
        self._blocks = row_blocks(self._x, size if in_two_words else long_block_size(self._x))

    @abstractmethod
    def _graph(self, x: Floats) -> Graph:
        """Of these rows. Its one output is the result of a kernel in the passing order."""

    @abstractmethod
    def _explained(self, rows: slice, error: Floats) -> Floats:
        """The part of these rows' error that a correct kernel's drift explains. An estimate."""

    def _enclose(self, graph: Graph) -> list[Value]:
        return interpreter.enclose(graph, self._backend, words=self._words)

    def _by_blocks(
        self, find: Callable[[slice], Sequence[Plane]], widths: Sequence[int]
    ) -> list[Floats]:
        """Arrays of these widths, whose rows `find` gives. Pages of zeros are never touched."""
        if len(self._blocks) == 1:
            with np.errstate(all="ignore"):
                parts = zip(find(self._blocks[0]), widths, strict=True)
            return [self._whole(part, (len(self._x), width)) for part, width in parts]
        planes = [self._backend.xp.zeros((len(self._x), width)) for width in widths]

        def block(rows: slice) -> None:
            with np.errstate(all="ignore"):
                for plane, part in zip(planes, find(rows), strict=True):
                    if not isinstance(part, float):
                        plane[rows] = part

        over_blocks(block, self._blocks, self._x)
        return planes

    def _whole(self, part: Plane, shape: tuple[int, int]) -> Floats:
        if isinstance(part, float):
            same: Floats = strided(number_beside(part, self._x), shape, (0, 0))
            return same
        return in_c_order(part if part.shape == shape else np.broadcast_to(part, shape))

    def _least(
        self, places: Indices, errors: Floats, graph: Callable[[Floats, int], Graph], counts: range
    ) -> int:
        """The first count whose graph allows the errors at these ascending flat indices, or else
        the range's stop. A block is searched only if the count so far is not enough for it."""
        width, found = self._x.shape[1], counts.start

        def suffices(rows: slice, part: slice, count: int) -> bool:
            (y,) = self._enclose(graph(self._x[rows], count))
            allowance = host(allowance_of(y)).ravel()[places[part] - rows.start * width]
            return bool((errors[part] <= allowance).all())

        for rows in self._blocks:
            part = slice(*np.searchsorted(places, [rows.start * width, rows.stop * width]))
            key = functools.partial(suffices, rows, part)
            if found < counts.stop and part.start < part.stop and not key(found):
                found = bisect.bisect_left(range(counts.stop), True, found + 1, key=key)
        return found

    def trials(self) -> list[Deviations]:
        width, (high, low, _, _) = self._x.shape[1], self.references[0].balls

        def run(seed: int) -> Floats:
            def block(rows: slice) -> list[Floats]:
                graph, own = self._graph(self._x[rows]), (seed << 32) + rows.start
                return interpreter.trial(graph, self._backend, Declared(), Doubts(), own)

            return self._by_blocks(block, [width])[0]

        def explained(result: Floats) -> Floats:
            def block(rows: slice) -> list[Floats]:
                error = result[rows] - high[rows] - low[rows]
                return [high[rows] + (low[rows] + self._explained(rows, error))]

            return self._by_blocks(block, [width])[0]

        unit = self._arithmetic.unit
        found = Deviations(lambda _: self._deviation, run, unit=unit, explained=explained)
        # At the ends of binary64's range there is no variance.
        return [found._replace(is_calibrated=self._arithmetic.storage is not FLOAT64)]

    def _auditor(self, rows: Indices | list[int]) -> Auditor:
        """Of a graph of these rows alone."""
        graph = self._graph(host(self._x[rows]))
        return Auditor(graph, graph.outputs[0], self._enclose)

    def affordable(
        self, rows: list[int], columns: list[int], budget: int
    ) -> tuple[list[int], list[int]]:
        kept, columns = self._auditor(rows).affordable(list(range(len(rows))), columns, budget)
        return rows[: len(kept)], columns

    def audit(self, rows: Indices, columns: Indices, budget: int) -> list[AuditedRows]:
        found = self._auditor(rows).audit(list(range(len(rows))), columns.tolist(), budget)
        bounds, proved_bits, difference, mpmath_rows, cut = found
        cone = Cone(cut.depth, False, cut.levels, cut.sha256) if cut else None
        return [AuditedRows(bounds, BITS, proved_bits, difference, mpmath_rows, cone)]

    def refine(self, rows: Indices, budget: int) -> list[Balls] | None:
        if (spans := self._auditor(rows).everything(budget)) is None:
            return None
        planes = np.stack([host(plane[rows]).ravel() for plane in self.references[0].balls[:3]])
        for at, span in enumerate(spans):
            if span and (half := (span[1] - span[0]) / 2) < planes[2, at]:
                *words, rest = split(*(span[0] + half).as_integer_ratio())
                planes[:, at] = *words, float_above(half + Fraction(rest))
        high, low, radius = planes.reshape(3, len(rows), -1)
        return [Balls(high, low, radius)]
