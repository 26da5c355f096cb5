"""The cones that an audit can afford: whole ones, or their last steps."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from verify.graph.audit_numbers import ArbBalls, MpmathPoints
from verify.graph.nodes import FUNCTIONS, Graph, Node, Shape
from verify.numerics.arrays import Floats, Indices, host
from verify.replay.reference.cones import Cones
from verify.replay.reference.steps import Span, Step, Value, number
from verify.replay.reference.values import Values
from verify.replay.reference.walk import MOVES

_FUNCTION_COSTS = dict.fromkeys(FUNCTIONS, 30) | {"erf": 100}  # In the units of `walk`.
_CUT_DEPTHS = (1, 2, 3, 4, 6, 8, 12, 16, 32)
_RUN = 1 << 22  # Elements at a cut are read from stretches of a node no longer than this.


class Planes(Protocol):
    """Each element of a node is within `radius` of `high + low`. None is zero."""

    @property
    def high(self) -> Floats: ...
    @property
    def low(self) -> Floats | None: ...
    @property
    def radius(self) -> Floats | None: ...


# The enclosure of a graph's outputs, all from one run.
Enclose = Callable[[Graph], Sequence[Planes]]


def _with_elements(graph: Graph, wanted: Mapping[int, Indices]) -> Graph:
    """Its outputs are vectors of these elements, so that no large node need be held whole."""
    nodes, data, outputs = list(graph.nodes), dict(graph.data), []

    def add(primitive: str, operands: Sequence[int], length: int, *options: Any) -> int:
        nodes.append(Node(primitive, tuple(operands), (length,), None, options))
        return len(nodes) - 1

    for node, flats in wanted.items():
        parts, places, done = [], [], 0
        for run in np.split(flats, np.flatnonzero(np.diff(flats // _RUN)) + 1):
            span = add("view", [node], int(run[-1] - run[0]) + 1, int(run[0]), 1)
            data[index := add("constant", [], len(run))] = (run - run[0]).astype(float)
            parts.append(add("gather", [span, index], len(run), 0))
            places.append((done, 1))
            done += len(run)
        data[zeros := add("constant", [], done)] = np.zeros(done)
        outputs.append(add("update", [zeros, *parts], done, *places))
    return Graph(nodes, data, outputs)


def taken(plane: Floats, shape: Shape, flats: Sequence[int]) -> list[float]:
    """Some elements, without a copy of the whole."""
    shape = shape or (1,)
    found = np.broadcast_to(plane, shape)[np.unravel_index(flats, shape)]
    listed: list[float] = host(found).astype(float).tolist()
    return listed


class AffordableCones:
    """Of some elements of a node: whole if they fit in `limit`, or else cut as deep as fits.

    Use it inside `arb_precision`, since an index that the graph computes is found in Arb.
    """

    def __init__(
        self, graph: Graph, output: int, flats: list[int], limit: int, enclose: Enclose
    ) -> None:
        self._graph, self._enclose = graph, enclose
        self._planes: dict[int, tuple[Indices, Planes]] = {}  # At these flat indices, in order.
        self.depth: int | None = None  # Of the cut. At 0 no step fits, and there are no cones.
        self.distances: dict[int, int] = {}  # From the output, in steps other than moves.
        self._index_nodes: set[int] = set()
        self._so_far = self.values(ArbBalls())
        self.cones = Cones(graph.nodes.__getitem__, self._computed, _FUNCTION_COSTS, limit)
        if self.cones.fits(output, flats):
            return
        self.depth, self.cones.reached = 0, {}
        self._measure(output)
        for depth in _CUT_DEPTHS:
            cut = self._cut(depth)
            cones = Cones(graph.nodes.__getitem__, self._enclosed, _FUNCTION_COSTS, limit, cut)
            if not cones.fits(output, flats):
                break
            self.depth, self.cones = depth, cones

    def _measure(self, output: int) -> None:
        distances = self.distances = {output: 0}
        for at in range(output, -1, -1):
            if at not in distances:
                continue
            node = self._graph.nodes[at]
            distance = distances[at] + (node.primitive not in MOVES)
            if distance > _CUT_DEPTHS[-1]:
                continue
            if node.primitive in ("gather", "scatter_add"):
                self._index_nodes.add(node.operands[-1 if node.primitive == "gather" else -2])
            for operand in node.operands:
                distances[operand] = min(distances.get(operand, distance), distance)

    def _cut(self, depth: int) -> set[int]:
        """The enclosure's balls after a shift hold only for its own choice, so each shift is read.

        So is each index, which the walk needs before it knows the rest of the cut.
        """
        found = set(self._index_nodes)
        for at, distance in self.distances.items():
            primitive = self._graph.nodes[at].primitive
            if primitive == "shift" or (distance >= depth and primitive not in MOVES):
                found.add(at)
        return found

    def _computed(self, _node: int, _flats: list[int], slots: list[int]) -> list[Span | None]:
        self._so_far.run(self.cones.steps)
        return list(map(self._so_far.span, slots))

    def _enclosed(self, node: int, flats: list[int], _slots: list[int]) -> list[Span | None]:
        if node not in self._planes and node not in self._graph.data:
            self._fetch({at: np.arange(self._graph.nodes[at].size) for at in self._index_nodes})
        values = self.values(ArbBalls())
        values.run([Step("source", [flats], node)])
        return list(map(values.span, range(len(flats))))

    def _fetch(self, elements: Mapping[int, Indices]) -> None:
        if wanted := {at: own for at, own in elements.items() if at not in self._graph.data}:
            found = self._enclose(_with_elements(self._graph, wanted))
            self._planes.update(zip(wanted, zip(wanted.values(), found, strict=True), strict=True))

    def fetch_cut(self) -> list[tuple[int, int]]:
        """Ask the enclosure for the balls at the cut. Returns their nodes and flat indices."""
        reads = (
            s for s in self.cones.steps if s.name == "source" and s.node not in self._graph.data
        )
        elements = sorted((step.node, flat) for step in reads for flat in step.operands[0])
        groups = itertools.groupby(elements, key=lambda element: element[0])
        self._fetch({node: np.unique([flat for _, flat in own]) for node, own in groups})
        return elements

    def values(self, numbers: ArbBalls | MpmathPoints) -> Values:
        """It reads the leaves, and the balls at the cut."""
        graph, planes = self._graph, self._planes

        def of_ball(high: float, low: float, radius: float) -> Value:
            if not math.isfinite(high):
                return None if radius else high
            return numbers.ball(high, low, radius) if math.isfinite(low + radius) else None

        def read(node: int, flats: Sequence[int]) -> list[Value]:
            shape = graph.nodes[node].shape
            if node in graph.data:
                return [number(numbers, x) for x in taken(graph.data[node], shape, flats)]
            held, found = planes[node]
            at = np.searchsorted(held, flats).tolist()
            own = found.high, found.low, found.radius
            words = ([0.0] * len(at) if x is None else taken(x, held.shape, at) for x in own)
            return list(map(of_ball, *words))

        return Values(numbers, read)
