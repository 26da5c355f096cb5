"""What a correct kernel's own roundings may add at one node.

See docs/error-analysis/reference-bounds.md.
"""

from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, NamedTuple, cast

import numpy as np

from verify.graph.nodes import Graph, Node
from verify.graph.values import PLAUSIBLE, Plane, choose
from verify.numerics.arrays import Floats
from verify.numerics.formats import FLOAT32, INTEGER, RESULT_FORMATS, TF32, Format

ALL_FORMATS = RESULT_FORMATS | {TF32.name: TF32}

# The RMS of an error of rounding to nearest, over u times the number: it is uniform within half an
# ulp, and the number's logarithm is uniform within its binade.
RMS = 0.425


class Declared(NamedTuple):
    """A kernel's arithmetic, as far as the graph's types do not say it."""

    accumulate: Format | None = None  # Of all sums.
    matmul: Format | None = None  # To which the float32 operands of products are rounded or cut.
    flush: bool = False
    fast_math: bool = False
    # Only for finding the cause of a fault.
    working: Format | None = None  # In place of float32, outside sums.
    cancels: bool = False  # Whether `functions.CANCELLING` go by their textbook formulas.
    cuts: bool = True  # Whether a trial run cuts numbers to TF32, or rounds them.


class TensorCores(NamedTuple):
    """They truncate, so their error drifts toward zero as a sum grows."""

    unit: float  # Their sums lose at most four times this, relatively, for each term.
    drift: float  # The expected relative loss for each term, in that unit.
    longest: float = np.inf  # After so many terms, kernels move the sum to an ordinary register.


TENSOR_CORES = {
    "16-bit": TensorCores(FLOAT32.unit, 1 / 8),
    "TF32": TensorCores(FLOAT32.unit, 1 / 4),
    "3xTF32": TensorCores(FLOAT32.unit, 1 / 4, 64),  # As fused attention multiplies float32.
    "fp8": TensorCores(2.0**-14, 1 / 16, 128),
}


@dataclass
class Doubts:
    """What an enclosure learns of the places where a small error has a large effect."""

    may_overflow: bool = False  # Or meet a pole, by an error of the expected size.
    # For each step that such an error could turn: its operands' deviation, and how many it could.
    steps: dict[int, tuple[Floats, Any]] = field(default_factory=dict)


class Step(NamedTuple):
    """One node, as it is evaluated."""

    number: int
    node: Node
    declared: Declared
    words: ModuleType  # `one_word` or `two_words`.
    is_last: bool = False  # Only moves lie between it and an output.
    follows: tuple[str, ...] = ()  # The primitives that make its operands, behind views and signs.
    is_viewed: bool = False  # So it is made contiguous once, and not for each view of it.
    doubts: Doubts = cast(Doubts, None)  # They are given only while it is being enclosed.

    @property
    def bare(self) -> "Step":
        """Without what is particular to one graph, so that fused functions are traced once."""
        node = self.node._replace(operands=(), shape=(), options=self.node.options[:1])
        return Step(0, node, self.declared, self.words, self.is_last, self.follows)

    @property
    def format(self) -> Format:
        assert self.node.format is not None
        kind = ALL_FORMATS[self.node.format]
        return self.declared.working or kind if kind is FLOAT32 else kind


def float_formats(graph: Graph) -> set[Format]:
    return {ALL_FORMATS[node.format] for node in graph.nodes if node.format} - {INTEGER}


def margin(kind: Format) -> int:
    """On each inner rounding, since a correct kernel need not follow the reference step by step.

    It may scale a running sum, multiply by a reciprocal, or truncate on tensor cores. It seldom
    stores a value in a narrow type more often than the reference does, and never in fp8.
    """
    return 4 if kind.precision >= FLOAT32.precision else 2 if kind.itemsize > 1 else 1


def underflow(step: Step, kind: Format) -> float:
    """The most that one rounding loses below the normal range, rounded up to a whole subnormal."""
    return kind.tiny if step.declared.flush else kind.eta


def with_overflow(step: Step, kind: Format, size: Floats, reach: Plane, variance: Plane) -> Plane:
    """0, or infinity where a value of this size and reach may round to infinity.

    The threshold is half an ulp past the largest number, which is more than u / 2 of it. For
    binary64 the sum below overflows there itself.
    """
    limit = min(kind.largest * (1 + kind.unit / 4), np.finfo(float).max)
    beyond = (size + reach > limit) & (size < np.inf)
    if not beyond.any():
        return 0.0
    if (beyond & (size + PLAUSIBLE * np.sqrt(variance) > limit)).any():
        step.doubts.may_overflow = True
    return choose(beyond, np.inf, 0.0)


def note_infinite_choice(step: Step, doubt: Floats | None, size: Floats) -> None:
    """A choice that rounding could well turn may bring in an infinity or a NaN."""
    if doubt is not None and ((doubt > 0) & ~(size < np.inf)).any():
        step.doubts.may_overflow = True
