"""The part of a graph that a witness holds. Nothing in it is trusted until it is checked here."""

import base64
import itertools
import math
import struct
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from verify.replay.log import Json
from verify.replay.reference.places import Shape
from verify.replay.reference.steps import FUNCTIONS
from verify.replay.reference.walk import LEAVES

_MOST_AXES, _LARGEST = 64, 1 << 62
_UNARY = (*FUNCTIONS, "negate", "abs", "cast", "shift", "isnan", "floor", "rint")
_ALONG_AXES = ("max", "is_max", "sum", "cumsum", "gather", "scatter_add")
_OPERAND_COUNTS: dict[str, Sequence[int]] = {
    **dict.fromkeys(LEAVES, (0,)),
    **dict.fromkeys([*_UNARY, "view", "max", "is_max", "sort", "argsort", "sum", "cumsum"], (1,)),
    **dict.fromkeys(["add", "multiply", "divide", "maximum", "less", "equal", "gather"], (2,)),
    **dict.fromkeys(["scatter_add", "matmul", "convolution"], (2, 3)),
    "where": (3,),
    "update": range(1, _LARGEST),
}


class StoredNode(NamedTuple):
    primitive: str
    operands: tuple[int, ...]
    shape: Shape
    options: tuple[Any, ...]


class StoredGraph:
    def __init__(self, evidence: Json) -> None:
        self._nodes = {int(key): _node(int(key), *own) for key, own in evidence["nodes"].items()}
        self.leaves = {int(key): _leaf(**own) for key, own in evidence["leaves"].items()}
        self.primitives = Counter(node.primitive for node in self._nodes.values())

    def node(self, number: int) -> StoredNode:
        if number not in self._nodes:
            raise ValueError(f"the witness leaves out node {number}, which the caps allow")
        return self._nodes[number]

    def read(self, number: int, flats: Sequence[int]) -> list[float]:
        held = self.leaves.get(number, {})
        if not all(flat in held for flat in flats):
            raise ValueError(
                f"the witness leaves out elements of node {number} that the caps allow"
            )
        return [held[flat] for flat in flats]


def _integers(numbers: Json, least: int = -_LARGEST, stop: int = _LARGEST) -> tuple[int, ...]:
    if not all(type(number) is int and least <= number < stop for number in numbers):
        raise ValueError("the graph holds a number that is no integer, or is out of range")
    return tuple(numbers)


def _node(number: int, primitive: Json, operands: Json, shape: Json, options: Json) -> StoredNode:
    if len(operands) not in _OPERAND_COUNTS.get(primitive, ()):
        raise ValueError(f"node {number} has an unknown primitive, or the wrong number of operands")
    if len(shape) > _MOST_AXES or math.prod(_integers(shape, 1)) >= _LARGEST:
        raise ValueError(f"node {number} is larger than any array")
    if primitive in _ALONG_AXES and len({*_integers(options, 0, len(shape))}) < len(options):
        raise ValueError(f"node {number} repeats an axis")
    if primitive == "update" and len(options) != len(operands) - 1:
        raise ValueError(f"node {number} lacks a place for each part")
    lists = {"view": [options], "update": options, "convolution": [*options[2:5], options[5:]]}
    for own in lists.get(primitive, ()):
        _integers(own)
    return StoredNode(primitive, _integers(operands, 0, number), tuple(shape), tuple(options))


def _leaf(gaps: Json, values: Json) -> dict[int, float]:
    """Each gap is from one flat index to the next, starting at -1. The values are binary64."""
    flats = itertools.accumulate(_integers(gaps, 1), initial=-1)
    numbers = struct.unpack(f"<{len(gaps)}d", base64.b64decode(values, validate=True))
    return dict(zip(itertools.islice(flats, 1, None), numbers, strict=True))
