"""The true outputs, the two limits on a kernel's error, and the audit.

Arrays are matrices, as `OutputSpec.matrix` gives them. A budget counts Arb multiply-adds.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple

from verify.checking.certificate import Cone, WholeGraph
from verify.numerics.arrays import Floats, Indices
from verify.numerics.outward import INFINITY

# The bits of `overflow_signs`. Where both are set, a correct kernel may also give NaN.
UPWARD, DOWNWARD = 1, 2


class Balls(NamedTuple):
    """Each true element, times 2**scale, lies within radius of high + low."""

    high: Floats
    low: Floats
    radius: Floats
    scale: int = 0


class AnyOrder(NamedTuple):
    """For a kernel that has not declared the order of its sums.

    The allowance is then that of the usual orders. An error past it is suspect, and fails only if
    it is past `outer` too.
    """

    outer: Floats  # The worst error of any order. It is scaled like the allowance, and is no less.
    # What a kernel would have to declare, given flat indices and bounds on their scaled errors.
    needed: Callable[[Indices, Floats], str]


class ReferenceOutput(NamedTuple):
    """The truth of one output, and the first limit: the proved worst case of its arithmetic."""

    balls: Balls
    allowance: Floats  # Times 2**balls.scale; infinite where there is no bound.
    norm_allowance: Decimal = INFINITY  # On the error's Frobenius norm; not scaled.
    overflow: bool = False  # Whether a correct kernel may overflow on the way to any element.
    overflow_reason: str = "the result overflows, so its error has no bound; scale the input down"
    # If only some elements may overflow: the infinities that each may be, as int8. A single 0 is
    # for all.
    overflow_signs: Any = None
    any_order: AnyOrder | None = None
    is_distribution: bool = False  # Each row sums to 1, so its error in the 1-norm is reported.
    # If most of the allowance is one factor for a whole row: how far each element may lie from
    # that factor times its truth. Scaled like the allowance.
    unshared: Floats | None = None
    advice: str = ""  # Why a verdict may be undecided here.
    must_beat_zeros: bool = False  # Even within [accept], whose limit may be above the result.
    # The elements whose truth is exactly an infinity or a NaN, and 0 elsewhere. Their balls are 0.
    not_finite: Floats | None = None


class Deviations(NamedTuple):
    """The source of the second limit: a model of each element's error, and trial runs.

    These arrays are not scaled, and may be on the host.
    """

    deviation: Callable[[Floats], Floats]  # For a result, since an index is judged by what it is.
    run: Callable[[int], Floats]  # From a seed.
    own: Floats | None = None  # A real run in the declared arithmetic, if within the allowance.
    # If rounding could well turn a comparison on the way: runs in which all go the same way.
    unturned: Callable[[int], Floats] | None = None
    unit: float = 0.0  # Of the coarsest rounding on the way.
    ways: int = 1  # Runs take so many orders of evaluation in turn. Each has its own limits.
    granted: Floats | None = None  # For each column, a norm up to which any error is expected.
    # In place of `own`, for a result: the truth plus what a known drift explains of its error.
    explained: Callable[[Floats], Floats] | None = None
    is_calibrated: bool = False  # Whether the deviations have the scale of the runs, too.

    @property
    def has_steps(self) -> bool:
        return self.unturned is not None


class AuditedRows(NamedTuple):
    """Exact bounds on some rows and columns of one output, found apart from the enclosure."""

    bounds: list[list[tuple[Fraction, Fraction]]]
    bits: Sequence[int] = ()  # The precisions of Arb, or none for exact arithmetic.
    proved_bits: int = 384
    window_difference: float = 0.0  # Between the results at those precisions.
    mpmath_rows: int = 0
    cone: Cone | None = None  # If a row depends on other rows of the input.
    whole_graph: WholeGraph | None = None
    steps: dict[str, Any] | None = None  # JSON from which a replay rechecks one of the rows.


class Truth(ABC):
    """Of outputs that are computed together. They have the same shape and arithmetic."""

    references: list[ReferenceOutput]
    is_finite: bool = True  # If not, no row can be refined or audited.
    is_estimated: bool = False  # If so, the radii are estimates, and the allowances are infinite.

    @abstractmethod
    def trials(self) -> Sequence[Deviations]:
        """For each output. No run is made until it is asked for."""

    @abstractmethod
    def audit(self, rows: Indices, columns: Indices, budget: int) -> list[AuditedRows]: ...

    def for_users(self) -> "Truth":
        """With the limits on a user's results, if they are not those on built-in kernels."""
        return self

    def affordable(
        self, rows: list[int], columns: list[int], budget: int
    ) -> tuple[list[int], list[int]]:
        """Of a sample with the most wanted first, the part that `audit` can afford."""
        return rows, columns

    def refine(self, rows: Indices, budget: int) -> list[Balls] | None:
        """Far narrower balls for these rows, if it has any. None if they exceed the budget."""
        return []

    def baseline(self) -> Sequence[Floats | None]:
        """A plain binary64 evaluation by a library."""
        return [None] * len(self.references)
