"""Builds a graph. It shares equal nodes, and knows which formats hold each node's numbers."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from verify import limits
from verify.errors import InputError
from verify.graph.nodes import PASSED, TRUTHS, Graph, Node, Shape
from verify.numerics.arrays import Floats, strided
from verify.numerics.formats import BFLOAT16, FLOAT16, FLOAT32, INTEGER, RESULT_FORMATS, Format

_FLOATS = frozenset(kind for kind in RESULT_FORMATS.values() if kind is not INTEGER)
_SHARED = 64  # Constants of up to so many elements are compared by value.
_FOLDED = 1 << 16  # Exact arithmetic on constants is done at once, up to so many elements.
# The operands whose numbers a primitive only passes on, or changes in ways that no format minds.
_KEPT = PASSED | dict.fromkeys(("shift", "floor", "rint"), slice(1))
_WHOLE = _KEPT | dict.fromkeys(("add", "multiply", "sum", "cumsum", "cast"), slice(None))


class Facts(NamedTuple):
    held: frozenset[Format]  # A cast to one of these would change nothing more.
    is_data: bool = False  # It depends on an input.
    is_computed: bool = False  # There is arithmetic on the way to it.
    narrow: Format | None = None  # The least precise 16-bit type on the way to it.
    is_whole: bool = False  # It holds whole numbers, however a kernel rounds them.


@functools.cache
def _holding(kind: Format) -> frozenset[Format]:
    return frozenset(other for other in _FLOATS if other.contains(kind))


def narrowest(kinds: Sequence[Format | None]) -> Format | None:
    """Kernels widen fp8 to bfloat16 to compute with it."""
    found = {kind for kind in kinds if kind and kind.precision < FLOAT32.precision}
    return None if not found else FLOAT16 if found == {FLOAT16} else BFLOAT16


class Builder:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.facts: list[Facts] = []
        self.has_softmax = False
        self.stepwise: Format | None = None  # A type to which each step of float32 may be rounded.
        self._data: dict[int, Floats] = {}
        self._numbers: dict[object, int] = {}

    def input(self, name: str, values: Floats, kind: Format) -> int:
        facts = Facts(_holding(kind), is_data=True, narrow=narrowest([kind]))
        number = self._append(Node("input", (), values.shape, kind.name, (name,)), facts)
        self._data[number] = values
        return number

    def constant(self, values: Floats) -> int:
        key = (values.shape, values.tobytes()) if values.size <= _SHARED else object()
        if key not in self._numbers:
            facts = (
                _of_a_small(values.tobytes()) if values.size <= _SHARED else _of_a_constant(values)
            )
            self._numbers[key] = self._append(Node("constant", (), values.shape), facts)
            self._data[self._numbers[key]] = values
        return self._numbers[key]

    def mask(self, values: Floats) -> int:
        """A large constant of zeros and ones, which may lie on a GPU."""
        number = self._append(Node("constant", (), values.shape), Facts(_FLOATS, is_whole=True))
        self._data[number] = values
        return number

    def known(self, number: int) -> Floats | None:
        """The numbers of a constant, or of a view or the negative of one."""
        node = self.nodes[number]
        if node.primitive == "constant":
            return own if isinstance(own := self._data[number], np.ndarray) else None
        if node.primitive not in ("view", "negate") or (x := self.known(node.operands[0])) is None:
            return None
        if node.primitive == "negate":
            return np.asarray(-x)
        found: Floats = strided(x.ravel()[node.options[0] :], node.shape, node.options[1:])
        return found

    def _exact(self, node: Node) -> Floats | None:
        """A sum or a product of constants that needs no rounding, so that no kernel gives it any.

        The product of two numbers of float32 is exact in binary64.
        """
        given = [self.facts[operand] for operand in node.operands]
        if node.size > _FOLDED or any(own.is_data or FLOAT32 not in own.held for own in given):
            return None
        a, b = map(self.known, node.operands)
        if a is None or b is None or not (np.isfinite(a).all() and np.isfinite(b).all()):
            return None
        found = np.array(a + b if node.primitive == "add" else a * b, order="C")
        if node.primitive == "add" and not ((found - a == b) & (found - b == a)).all():
            return None
        is_normal = all(((x == 0) | (np.abs(x) >= FLOAT32.tiny)).all() for x in (a, b, found))
        return found if is_normal and _holds(FLOAT32, found) else None

    def add(
        self,
        primitive: str,
        operands: Sequence[int],
        shape: Shape,
        kind: Format | None = None,
        options: tuple[Any, ...] = (),
    ) -> int:
        node = Node(primitive, tuple(operands), tuple(shape), kind.name if kind else None, options)
        if node in self._numbers:
            return self._numbers[node]
        if primitive in ("add", "multiply") and (exact := self._exact(node)) is not None:
            self._numbers[node] = self.constant(exact)
        else:
            self._numbers[node] = self._append(node, self._facts_of(node, kind))
        return self._numbers[node]

    def _facts_of(self, node: Node, kind: Format | None) -> Facts:
        given = [self.facts[operand] for operand in node.operands]
        held = _holding(kind) if kind else _FLOATS if node.primitive in TRUTHS else frozenset()
        if node.primitive in _KEPT:
            held = _FLOATS.intersection(*(own.held for own in given[_KEPT[node.primitive]]))
        terms = _WHOLE.get(node.primitive)
        is_whole = terms is not None and all(own.is_whole for own in given[terms])
        is_arithmetic = kind is not None and node.primitive != "cast"
        return Facts(
            held,
            any(own.is_data for own in given),
            is_arithmetic or any(own.is_computed for own in given),
            narrowest([kind, *(own.narrow for own in given)]),
            node.primitive in (*TRUTHS, "floor", "rint") or is_whole,
        )

    def _append(self, node: Node, facts: Facts) -> int:
        if len(self.nodes) >= limits.GRAPH_NODES:
            raise InputError(f"the reference has over {limits.GRAPH_NODES:,} steps, the limit")
        limits.require(node.size, limits.GRAPH_ELEMENTS, "elements in one tensor")
        self.nodes.append(node)
        self.facts.append(facts)
        return len(self.nodes) - 1

    def finish(self, outputs: Sequence[int]) -> Graph:
        """With only the nodes that the outputs need."""
        kept = Graph(self.nodes, {}, []).needed(outputs)
        new = {number: at for at, number in enumerate(kept)}
        nodes = [
            self._with_cores(node)._replace(operands=tuple(new[own] for own in node.operands))
            for node in (self.nodes[number] for number in kept)
        ]
        data = {new[number]: values for number, values in self._data.items() if number in new}
        return Graph(nodes, data, [new[number] for number in outputs])

    def _with_cores(self, node: Node) -> Node:
        """Fused attention makes its float32 products on tensor cores, from three of TF32."""
        is_plain = (node.primitive, node.format, node.options) == ("matmul", FLOAT32.name, ("",))
        is_attention = is_plain and self.has_softmax and len(node.shape) > 2
        return node._replace(options=("3xTF32",)) if is_attention else node


def _of_a_constant(values: Floats) -> Facts:
    is_whole = bool((values == np.floor(values)).all())
    is_mask = is_whole and values.min() >= 0 and values.max() <= 1
    held = frozenset(kind for kind in _FLOATS if is_mask or _holds(kind, values))
    return Facts(held, is_whole=is_whole)


@functools.lru_cache(4096)
def _of_a_small(values: bytes) -> Facts:
    return _of_a_constant(np.frombuffer(values))


def _holds(kind: Format, values: Floats) -> bool:
    """The first few elements refute most large arrays quickly."""
    flat = values.reshape(-1)
    return kind.holds(np.append(flat[:_SHARED], flat[-1])) and kind.holds(flat)
