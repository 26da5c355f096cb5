"""Walks from elements of a graph to those that they depend on, within a limit on work.

Each element that is reached gets a slot. A move only names another element's slot, so the steps are
all arithmetic. Nodes are visited from a stack of generators, as a graph may be very deep.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Generator, Sequence
from typing import Any, Protocol, TypeVar

from verify.replay.reference import places
from verify.replay.reference.places import Shape, contiguous
from verify.replay.reference.steps import Span, Step

LEAVES = ("input", "constant")
MOVES = ("view", "update", "gather", "cast")
# Work is counted in units of which about a million take a second. These are for each element or
# term of a step, and for each node that is reached. Naming an element costs 1 more.
_COSTS = {"node": 5, "source": 3, "sum": 1, "dot": 2, "add": 4, "multiply": 4, "negate": 3}
_OTHER_COST, _INDEX_COST, VISIT_COST = 12, 20, 25


class Node(Protocol):
    @property
    def primitive(self) -> str: ...
    @property
    def operands(self) -> tuple[int, ...]: ...
    @property
    def shape(self) -> Shape: ...
    @property
    def options(self) -> tuple[Any, ...]: ...


class _TooCostly(Exception):
    """The cones would take more work than is allowed."""


T = TypeVar("T")
# It yields a node and elements of it, and is sent their slots.
Asking = Generator[tuple[int, list[int]], list[int], T]
Visit = Asking[list[int]]


class Walk(ABC):
    """`indices` bounds elements that serve as indices, given their node, flat indices and slots.

    Leaves and the nodes in `cut` are read, and not unfolded.
    """

    def __init__(
        self,
        node: Callable[[int], Node],
        indices: Callable[[int, list[int], list[int]], list[Span | None]],
        costs: dict[str, int],
        limit: int,
        cut: Container[int] = (),
    ) -> None:
        self._node, self._indices, self._cut = node, indices, cut
        self._costs, self.limit, self.work = _COSTS | costs, limit, 0
        self.steps: list[Step] = []
        self.reached: dict[int, dict[int, int]] = {}  # By node and flat index, the slots.
        self._slot_count = 0
        self._spans: dict[int, Span | None] = {}  # Of the indices, by slot.
        self._maxima: dict[tuple[int, int], int] = {}  # For `is_max`, by node and first element.

    def fits(self, number: int, flats: list[int]) -> bool:
        """Unfold these elements, unless that would pass the limit. Earlier ones stay valid."""
        stack, answer = [self._visit(number, flats)], None
        while stack:
            try:
                wanted = next(stack[-1]) if answer is None else stack[-1].send(answer)
            except StopIteration as done:
                stack.pop()
                answer = done.value
            except _TooCostly:
                return False
            else:
                stack.append(self._visit(*wanted))
                answer = None
        return True

    def _charge(self, work: int) -> None:
        """Always before the work is done, or the memory taken."""
        if self.work + work > self.limit:
            raise _TooCostly
        self.work += work

    def _step(self, name: str, *operands: Sequence[Any], node: int = -1) -> list[int]:
        first = operands[0]
        terms = sum(map(len, first)) if type(first[0]) is list else len(first)
        self._charge(terms * self._costs.get(name, _OTHER_COST) + VISIT_COST // 2)
        self.steps.append(Step(name, operands, node))
        count = terms if name in ("sort", "argsort") else len(first)
        self._slot_count += count
        return list(range(self._slot_count - count, self._slot_count))

    def _visit(self, number: int, flats: list[int]) -> Visit:
        self._charge(
            len(flats) + (VISIT_COST // 5 if number in self.reached else self._costs["node"])
        )
        node, known = self._node(number), self.reached.setdefault(number, {})
        if new := sorted({flat for flat in flats if flat not in known}):
            if new[0] < 0 or new[-1] >= math.prod(node.shape):
                raise ValueError(f"an element outside node {number} is read")
            self._charge(VISIT_COST + len(new) * (len(node.shape) // 4))
            if node.primitive in LEAVES or number in self._cut:
                found = self._step("source", new, node=number)
            else:
                found = yield from self._unfold(number, node, new)
            known.update(zip(new, found, strict=True))
        return [known[flat] for flat in flats]

    @abstractmethod
    def _unfold(self, number: int, node: Node, flats: list[int]) -> Visit:
        """The slots of these elements, which are new, distinct and in ascending order."""

    def _ranges(self, index: int, flats: list[int], length: int) -> Asking[list[range]]:
        """The places along an axis that each of these indices may name."""
        slots = yield index, flats
        if new := {s: flat for s, flat in zip(slots, flats, strict=True) if s not in self._spans}:
            self._charge(len(new) * _INDEX_COST)
            self._spans.update(zip(new, self._indices(index, [*new.values()], [*new]), strict=True))
        self._charge(3 * len(flats))
        spans = (self._spans[slot] or (0, length) for slot in slots)
        return [range(max(math.ceil(a), 0), min(math.floor(b) + 1, length)) for a, b in spans]

    def _groups(self, operand: int, groups: list[list[int]]) -> Asking[list[list[int]]]:
        slots, found, start = (yield operand, [flat for g in groups for flat in g]), [], 0
        for group in groups:
            found.append(slots[start : (start := start + len(group))])
        return found

    def _lines(self, starts: list[int], shape: Shape, axes: Sequence[int]) -> list[list[int]]:
        """From each start, all the elements along these axes."""
        self._charge(len(starts) * math.prod(shape[axis] for axis in axes) // 4)
        strides = contiguous(shape)
        offsets = places.lattice(range(0, shape[a] * strides[a], strides[a]) for a in axes)
        return [[start + offset for offset in offsets] for start in starts]
