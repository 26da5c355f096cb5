"""The certificate: what was proved, about what, and on which assumptions.

docs/certificate.md explains each field.
"""

from typing import Generic, Literal, TypeAlias, TypeVar

from msgspec import Struct

FORMAT = 1

Verdict: TypeAlias = Literal["pass", "fail", "undecided"]
# A proved enclosure, rounded outward. None is an unbounded end.
Bounds: TypeAlias = tuple[float, float | None]

PlanRecord = TypeVar("PlanRecord", bound=Struct)


class Worst(Struct, frozen=True):
    """The element with the largest error over allowance. None stands for a non-finite number."""

    row: int
    column: int
    value: float | None
    truth: float | None  # The enclosure's midpoint, rounded: an estimate.
    allowance: float | None


class Floor(Struct, frozen=True):
    """Upper bounds on the error of the correctly rounded answer."""

    frobenius: float | None
    max_abs: float | None


class Cone(Struct, frozen=True):
    """The rows that the audited ones depend on. Only a checked cone is recorded."""

    depth: int
    complete: bool  # If not, the terms above `depth` were bounded and not computed.
    levels: list[int]  # How many rows lie at each distance.
    sha256: str


class Audit(Struct, frozen=True):
    rows: list[int]
    bits: list[int]
    proved_bits: int
    frobenius: Bounds
    max_abs: Bounds
    floor: Floor
    window_difference: float
    mpmath_rows: int
    cone: Cone


class Output(Struct, frozen=True, kw_only=True):
    name: str
    theta: str
    verdict: Verdict
    reason: str
    elements: int
    violations: int
    undecided: int
    error_over_allowance: Bounds
    worst: Worst
    frobenius: Bounds
    frobenius_allowance: float | None
    relative: Bounds
    max_abs: Bounds
    max_ulp: Bounds
    correctly_rounded: float
    refined_rows: int
    audit: Audit | None
    baseline_difference: float | None  # An estimate.
    sha256: str


class Provenance(Struct, frozen=True):
    device: str
    compiler_flags: list[str]
    kernel_sha256: str | None
    versions: dict[str, str]


class Certificate(Struct, Generic[PlanRecord], frozen=True, kw_only=True):
    format: int = FORMAT
    case: str
    operation: str
    backend: str
    kernel: str | None  # None if saved outputs were judged.
    verdict: Verdict
    reason: str
    criterion: Literal["derived"] = "derived"
    plan: PlanRecord
    outputs: list[Output]
    assumptions: list[str]
    theorems: list[str]
    inputs: dict[str, str]
    provenance: Provenance
