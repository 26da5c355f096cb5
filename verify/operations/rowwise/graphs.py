"""Builds the small graph of an operation along rows, with the kernel's roundings counted."""

import numpy as np

from verify.graph.nodes import Graph, Node, Roundings
from verify.numerics.arrays import Floats
from verify.numerics.formats import FLOAT32, FLOAT64, Format
from verify.operations.rowwise.problem import RowProblem

_EXACT = Roundings()


class RowGraph:
    """Its methods give nodes by number. Equal nodes are shared, so a second order costs little."""

    def __init__(self, problem: RowProblem, rows: Floats) -> None:
        self.problem, self._graph = problem, Graph([], {}, [])
        self._numbers: dict[Node, int] = {}
        self._rows = self._leaf(Node("input", (), rows.shape, FLOAT64.name, ("x",)), rows)

    def _leaf(self, node: Node, values: Floats) -> int:
        self._graph.data[len(self._graph.nodes)] = values
        self._graph.nodes.append(node)
        return len(self._graph.nodes) - 1

    def _add(self, node: Node) -> int:
        if node not in self._numbers:
            self._numbers[node] = len(self._graph.nodes)
            self._graph.nodes.append(node)
        return self._numbers[node]

    def constant(self, value: float) -> int:
        node = Node("constant", (), (), options=(value,))
        self._graph.data[number := self._add(node)] = np.array(value, float)
        return number

    def step(self, primitive: str, *operands: int, roundings: Roundings = _EXACT) -> int:
        """Arithmetic in the type of the sums. A sum or a scan is along the rows."""
        shape = np.broadcast_shapes(*(self._graph.nodes[own].shape for own in operands))
        shape = (shape[0], 1) if primitive == "sum" else shape
        options = (1,) if primitive in ("sum", "cumsum") else ()
        kind = self.problem.arithmetic.accumulate.name
        return self._add(Node(primitive, operands, shape, kind, options, roundings))

    def minus_largest(self, x: int) -> int:
        shape = self._graph.nodes[x].shape[0], 1
        return self._add(Node("negate", (self._add(Node("max", (x,), shape, None, (1,))),), shape))

    def _cast(
        self, x: int, kind: Format, source: Format, least: float, is_expected: bool = True
    ) -> int:
        is_twice = source is FLOAT64 and kind.precision < FLOAT32.precision
        flushed = least if self.problem.arithmetic.flush else 0.0
        shape, roundings = self._graph.nodes[x].shape, Roundings(1 + is_twice, is_expected, flushed)
        return self._add(Node("cast", (x,), shape, kind.name, (), roundings))

    def loaded(self) -> int:
        """The input, as a kernel may hold it in the type of its sums."""
        problem, x = self.problem, self._rows
        storage, sums = problem.storage, problem.arithmetic.accumulate
        least = problem.arithmetic.tiny
        if not sums.contains(storage):
            x = x if problem.is_stored else self._cast(x, storage, FLOAT64, 0.0)
            return self._cast(x, sums, FLOAT64, least)
        is_held = problem.is_stored and not problem.arithmetic.flush
        return x if is_held else self._cast(x, storage, FLOAT64, least)

    def stored(self, y: int) -> int:
        storage, sums = self.problem.storage, self.problem.arithmetic.accumulate
        if storage.contains(sums):
            return y
        return self._cast(y, storage, sums, storage.tiny, not self.problem.is_result_wider)

    def finish(self, *outputs: int) -> Graph:
        return self._graph._replace(outputs=list(outputs))
