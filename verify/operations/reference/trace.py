"""What a front end makes of a user's function."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from verify.checking.protocol.plan import OwnCalls
from verify.graph.nodes import Graph, Shape
from verify.numerics.arrays import Floats, digest
from verify.numerics.formats import Format


class Guard(NamedTuple):
    """The function branched on data. The graph is right only where this node is 0."""

    node: int
    place: str  # The user's line.


class TracedOutput(NamedTuple):
    name: str
    format: Format
    own: Floats  # What the reference itself gave, with TF32 and narrow sums turned off.


class Change(NamedTuple):
    """Of some of a function's arguments, by name."""

    arrays: Mapping[str, Floats] = {}
    numbers: Mapping[str, int] = {}
    layouts: Mapping[str, Literal["padded", "transposed"]] = {}  # Both have gaps between rows.
    has_wide_sums: bool = False  # Whether libraries must keep all partial sums in float32.


class Source(Protocol):
    """The function and the arguments from which a trace was made."""

    shapes: Mapping[str, Shape]  # Of every tensor among the arguments.
    floats: list[str]
    indices: list[str]  # Tensors of 32-bit or 64-bit integers.
    opaque: list[str]  # Those that cannot be changed, such as sparse, complex and empty ones.
    numbers: dict[str, int]  # Python's integers.
    result: Format | None  # As declared.
    returned: int  # How many of the outputs are not gradients.

    def values(self, name: str) -> Floats: ...

    def accepts(self, change: Change) -> bool:
        """Whether the function runs with that change. It is not traced."""

    def traced(self, change: Change) -> "tuple[Trace, Source] | None":
        """None if the function raises, or cannot be traced."""

    def export(self) -> tuple[dict[str, object], dict[str, Any]]:
        """As `Plan.export`, with the keys that name the function and its arguments."""

    def save(self, folder: Path, keys: Mapping[str, object]) -> tuple[Path, str]:
        """As `Plan.save`. `keys` are further arguments of `verify.Reference`."""


class Trace(NamedTuple):
    graph: Graph  # Its outputs are these, and then the guards' nodes.
    outputs: list[TracedOutput]
    guards: list[str]  # The place of each.
    calls: OwnCalls
    description: str
    flushes: bool = False  # Whether the library itself replaces subnormal numbers by zero.


def hash_of(graph: Graph, *others: str) -> str:
    """With the data of its constants, and of the leaves of those other primitives."""
    text = ascii(([tuple(node) for node in graph.nodes], graph.outputs)).encode()
    kinds = ("constant", *others)
    leaves = (x for number, x in graph.data.items() if graph.nodes[number].primitive in kinds)
    return digest(np.frombuffer(text, np.uint8), *leaves)
