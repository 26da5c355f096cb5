"""The graph, as plain data, and the closed set of primitives.

Every value is an array of real numbers. Integers are such numbers too, and a truth value is 0 or 1.
Infinities and NaN follow IEEE 754. A flat index counts in C order, and no node is empty.
"""

import functools
import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar, cast

from verify.numerics.arrays import Floats

Shape = tuple[int, ...]
F = TypeVar("F", bound=Callable[..., Any])

_KEPT_GRAPHS, _KEPT_NODES = 128, 1000

FUNCTIONS = ("exp", "expm1", "log", "log1p", "sqrt", "tanh", "sigmoid", "erf", "sin", "cos")

# Each primitive, with its operands; then its options; then its value.
PRIMITIVES = {
    "input": "; name; its data",
    "constant": "; ; its data",
    # Moves. A place is (offset, *strides), and gives the flat index offset + i . strides.
    "view": "x; the place; out[i] is x at that flat index",
    "update": "x, *parts; a place for each part; x with each part written there in turn",
    "gather": "x, index; axis; x at that index along the axis. The other axes broadcast.",
    # Elementwise. Operands broadcast as in NumPy.
    "add": "a, b; ; a + b",
    "multiply": "a, b; ; a b",
    "divide": "a, b; ; a / b",
    "negate": "x; ; -x",
    "abs": "x; ; |x|",
    "maximum": "a, b; ; the larger, or NaN if either is",
    "where": "condition, a, b; whether b is a wherever the condition holds; a where the condition "
    "is not 0, and otherwise b",
    "cast": "x; ; x itself. A kernel may round it.",
    "shift": "x; ; any finite number near x, or 0 if x is not finite. No output depends on which.",
    **{name: f"x; whether a kernel's formula may cancel; {name}(x)" for name in FUNCTIONS},
    # Steps, which rounding may turn.
    "less": "a, b; ; a < b",
    "equal": "a, b; ; a = b",
    "isnan": "x; ; whether x is NaN",
    "floor": "x; ; the integer at or below x",
    "rint": "x; ; the nearest integer, with ties to even",
    # Along axes. A reduction keeps them, with length 1.
    "max": "x; *axes; the largest, or NaN if any is",
    "is_max": "x; *axes; whether each element equals the largest",
    "sort": "x; ; the last axis in ascending order, with NaN at its end",
    "argsort": "x; stable; the indices of that order, with ties in their first order. Unless it "
    "is stable, a kernel may order ties as it likes.",
    # Sums, in any order. An addend broadcasts, is one more term, and may be absent. `cores`
    # names a row of `rounding.TENSOR_CORES`, which may do the work. It does not change the value.
    "sum": "x; *axes; the sum",
    "cumsum": "x; axis; the inclusive running sum",
    "scatter_add": "addend, index, x; axis; the addend, with each element of x added at its index "
    "along the axis. The index broadcasts to x, whose other axes are those of the result.",
    "matmul": "a, b, addend; cores; a @ b, for operands of one rank, which is 2 or more",
    "convolution": "a, b, addend; cores, *Convolution; see that class",
}
PRODUCTS = ("matmul", "convolution")
TRUTHS = ("less", "equal", "isnan", "is_max")
# These are elementwise too, but their rules are not evaluated a block at a time.
SAME_AXES = ("negate", "abs", "shift", "less", "equal", "isnan", "floor", "rint")
# The operands whose numbers reach the result unrounded, for each primitive that has any.
PASSED = {
    **dict.fromkeys(("view", "update", "negate", "abs", "maximum", "max", "sort"), slice(None)),
    "gather": slice(1),
    "where": slice(1, None),
}


class Convolution(NamedTuple):
    """Ties y[n, g O + o, p] to x[n, g C + c, p stride - padding + k dilation] and w[g O + o, c, k].

    Here p and k have one to three axes, and places outside x take no part. The result is one of
    the three arrays. The operands are the other two, in the order x, w, y. Each element of the
    result is the sum of the products of all pairs that are tied to it.
    """

    result: str  # "y" for a convolution, "x" for a transposed one, "w" for a weight's gradient.
    stride: Shape
    padding: Shape
    dilation: Shape
    groups: int


class Roundings(NamedTuple):
    """What a kernel whose algorithm is declared may lose at one node. See `rules.counted`."""

    most: float = 0.0  # Roundings to the node's format. For a scan, those of one term.
    expected: float = 0.0  # Their deviation, over that of one rounding. At 0 it is not modelled.
    # What underflow may add. For a cast or a scan, the size below which a number may be flushed.
    absolute: float = 0.0


class Node(NamedTuple):
    primitive: str
    operands: tuple[int, ...]  # Earlier nodes.
    shape: Shape
    format: str | None = None  # The name of the format to which a kernel may round it.
    options: tuple[Any, ...] = ()
    roundings: Roundings | None = None  # Without them, a kernel may use any usual algorithm.

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Graph(NamedTuple):
    nodes: list[Node]
    data: dict[int, Floats]  # Of each input and constant, exactly. A large one may be on a GPU.
    outputs: list[int]

    def needed(self, roots: Iterable[int]) -> list[int]:
        """The nodes on which these depend, with themselves, in order."""
        found = set(roots)
        for number in range(max(found, default=-1), -1, -1):
            if number in found:
                found.update(self.nodes[number].operands)
        return sorted(found)

    def behind(self, number: int, *primitives: str) -> int:
        """The first node that is none of these, going back by first operands."""
        while self.nodes[number].primitive in primitives:
            number = self.nodes[number].operands[0]
        return number

    def from_inputs(self) -> set[int]:
        """The nodes that depend on an input."""
        found: set[int] = set()
        for number, node in enumerate(self.nodes):
            if node.primitive == "input" or found.intersection(node.operands):
                found.add(number)
        return found

    def depths(self) -> list[int]:
        """For each node, the most steps that lead to it one after the other."""
        found: list[int] = []
        for node in self.nodes:
            found.append(1 + max((found[own] for own in node.operands), default=-1))
        return found


def by_structure(function: F) -> F:
    """Keeps its results for small graphs, which it gets without their data. Do not change them.

    The key is the graph that was just traced, so nothing here can go stale.
    """

    @functools.lru_cache(_KEPT_GRAPHS)
    def kept(nodes: tuple[Node, ...], outputs: tuple[int, ...], *others: Any) -> Any:
        return function(Graph(list(nodes), {}, list(outputs)), *others)

    @functools.wraps(function)
    def call(graph: Graph, *others: Any) -> Any:
        find = kept if len(graph.nodes) <= _KEPT_NODES else kept.__wrapped__
        return find(tuple(graph.nodes), tuple(graph.outputs), *others)

    return cast(F, call)


def contiguous(shape: Shape) -> Shape:
    """The strides of C order, in elements."""
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
