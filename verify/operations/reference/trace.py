"""What a front end makes of a user's function."""

from typing import NamedTuple

from verify.checking.protocol.plan import OwnCalls
from verify.graph.nodes import Graph
from verify.numerics.arrays import Floats
from verify.numerics.formats import Format


class Guard(NamedTuple):
    """The function branched on data. The graph is right only where this node is 0."""

    node: int
    place: str  # The user's line.


class TracedOutput(NamedTuple):
    name: str
    format: Format
    own: Floats  # What the reference itself gave, with TF32 and narrow sums turned off.


class Trace(NamedTuple):
    graph: Graph  # Its outputs are these, and then the guards' nodes.
    outputs: list[TracedOutput]
    guards: list[str]  # The place of each.
    calls: OwnCalls
    description: str
