"""Rewrites a graph so that its large nodes, such as attention's scores, are never held whole.

Each small node that needs a large one is made in pieces. For each piece, the large nodes behind it
are computed again, over just the box of elements that the piece needs.
"""

import heapq
import math
from collections.abc import Iterator
from typing import cast

import numpy as np

from verify.backends.base import Backend, Gpu
from verify.graph.nodes import SAME_AXES, Graph, Node, Shape, contiguous
from verify.graph.rules import RULES

Box = tuple[range, ...]


def room(backend: Backend) -> int:
    """The elements of the largest node that is held whole. Each takes some hundred bytes in all."""
    if backend.name == "cpu":
        return 1 << 24
    return cast(Gpu, backend).memory_bytes // 1000


def chunked(graph: Graph, limit: int) -> Graph:
    """It has the same outputs. A node is large if it has more than `limit` elements."""
    if all(node.size <= limit for node in graph.nodes):
        return graph
    return _Rewriter(graph, limit).rewritten()


def _whole(shape: Shape) -> Box:
    return tuple(map(range, shape))


def _shape(box: Box) -> Shape:
    return tuple(map(len, box))


def _start(box: Box, strides: Shape) -> int:
    return sum(along.start * stride for along, stride in zip(box, strides, strict=True))


def _aligned(box: Box, shape: Shape) -> Box:
    """In an operand that broadcasts."""
    own = zip(box[len(box) - len(shape) :], shape, strict=True)
    return tuple(along if length > 1 else range(1) for along, length in own)


def _spanning(first: int, last: int, shape: Shape) -> Box:
    """The least box around these flat indices whose own elements are consecutive."""
    box: list[range] = []
    for low, high in zip(*(np.unravel_index(at, shape) for at in (first, last)), strict=True):
        box.append(range(int(low), int(high) + 1))
        if low != high:
            break
    return (*box, *_whole(shape)[len(box) :])


def _needs(node: Node, shapes: list[Shape], box: Box) -> tuple[Box, list[Box]]:
    """The least box around this one that can be computed apart, and the operands' boxes for it."""
    name, options = node.primitive, node.options

    def widened(own: Box, shape: Shape, axes: Shape) -> Box:
        return tuple(range(n) if at in axes else own[at] for at, n in enumerate(shape))

    if name == "view":
        first = options[0] + _start(box, options[1:])
        last = first + sum(
            (len(own) - 1) * step for own, step in zip(box, options[1:], strict=True)
        )
        return box, [_spanning(first, last, shapes[0])]
    if RULES[name].is_elementwise or name in SAME_AXES:
        return box, [_aligned(box, shape) for shape in shapes]
    if name == "matmul":
        inner = range(shapes[0][-1])
        boxes = [(*box[:-1], inner), (*box[:-2], inner, box[-1]), box]
        return box, list(map(_aligned, boxes, shapes))
    if name == "convolution" and options[1] != "w":  # By the batch.
        hull = (box[0], *_whole(node.shape)[1:])
        boxes = list(map(_whole, shapes[:2])) + [_aligned(hull, shape) for shape in shapes[2:]]
        data = int(options[1] == "x")
        boxes[data] = (box[0], *boxes[data][1:])
        return hull, boxes
    if name in ("update", "convolution"):
        return _whole(node.shape), list(map(_whole, shapes))
    axes = (len(box) - 1,) if name in ("sort", "argsort") else options
    boxes = [widened(_aligned(box, shape), shape, axes) for shape in shapes]
    return widened(box, node.shape, axes), boxes


class _Rewriter:
    def __init__(self, graph: Graph, limit: int) -> None:
        self._old, self._limit = graph, limit
        self._new = Graph([], {}, [])
        self._held: dict[int, int] = {}  # The new number of each old node that is held whole.

    def rewritten(self) -> Graph:
        old, outputs = self._old, set(self._old.outputs)
        needed = old.needed(outputs)
        # These cannot be made in pieces, so they and what they need are held whatever their size.
        for number in needed:
            node = old.nodes[number]
            if node.primitive == "update" or node.options[1:2] == ("w",):
                outputs.update((number, *node.operands))
        for number in needed:
            node = old.nodes[number]
            if number in old.data:
                self._held[number] = self._add(node)
                self._new.data[self._held[number]] = old.data[number]
            elif node.size <= self._limit or number in outputs:
                self._held[number] = self._in_pieces(number)
        return self._new._replace(outputs=[self._held[number] for number in old.outputs])

    def _add(self, node: Node) -> int:
        self._new.nodes.append(node)
        return len(self._new.nodes) - 1

    def _in_pieces(self, number: int) -> int:
        shape = self._old.nodes[number].shape
        pieces = [(box, self._piece(number, box)) for box in self._split(number, _whole(shape))]
        if len(pieces) == 1:
            return pieces[0][1]
        zero, strides = self._add(Node("constant", (), ())), contiguous(shape)
        self._new.data[zero] = np.zeros(())
        zeros = self._add(Node("view", (zero,), shape, None, (0,) * (1 + len(shape))))
        places = tuple((_start(box, strides), *strides) for box, _ in pieces)
        return self._add(Node("update", (zeros, *(new for _, new in pieces)), shape, None, places))

    def _split(self, number: int, box: Box) -> Iterator[Box]:
        """Halves its first long axis, while that makes the largest node behind it smaller."""
        axis = next((at for at, along in enumerate(box) if len(along) > 1), None)
        if axis is not None and (largest := self._largest(number, box)) > self._limit:
            middle = len(box[axis]) // 2
            halves = [
                (*box[:axis], own, *box[axis + 1 :])
                for own in (box[axis][:middle], box[axis][middle:])
            ]
            if self._largest(number, halves[0]) < largest:
                for half in halves:
                    yield from self._split(number, half)
                return
        yield box

    def _largest(self, number: int, box: Box) -> int:
        plan = self._plan(number, box)
        return max(math.prod(_shape(hull)) for _, _, hull, _ in plan)

    def _plan(self, number: int, box: Box) -> list[tuple[int, Box, Box, list[Box]]]:
        """Each node that is not held, with a box that is wanted of it, and `_needs`. Last first."""
        wanted, waiting, found = {number: {box: None}}, [-number], []
        while waiting:
            node = self._old.nodes[number := -heapq.heappop(waiting)]
            shapes = [self._old.nodes[own].shape for own in node.operands]
            for own in wanted[number]:
                found.append((number, own, *_needs(node, shapes, own)))
                for operand, part in zip(node.operands, found[-1][3], strict=True):
                    if operand not in self._held:
                        if operand not in wanted:
                            heapq.heappush(waiting, -operand)
                        wanted.setdefault(operand, {})[part] = None
        return found

    def _piece(self, last: int, wanted: Box) -> int:
        made: dict[tuple[int, Box], int] = {}
        for number, box, hull, parts in reversed(self._plan(last, wanted)):
            node, operands = self._old.nodes[number], []
            for operand, part in zip(node.operands, parts, strict=True):
                whole = _whole(self._old.nodes[operand].shape)
                is_held = operand in self._held
                operands.append(
                    self._cut(self._held[operand], whole, part) if is_held else made[operand, part]
                )
            if node.primitive == "view":
                offset, *strides = node.options
                base = contiguous(self._old.nodes[node.operands[0]].shape)
                offset += _start(hull, tuple(strides)) - _start(parts[0], base)
                node = node._replace(options=(offset, *strides))
            new = self._add(node._replace(operands=tuple(operands), shape=_shape(hull)))
            made[number, box] = self._cut(new, hull, box)
        return made[last, wanted]

    def _cut(self, new: int, has: Box, box: Box) -> int:
        if box == has:
            return new
        strides = contiguous(_shape(has))
        place = (_start(box, strides) - _start(has, strides), *strides)
        return self._add(Node("view", (new,), _shape(box), None, place))
