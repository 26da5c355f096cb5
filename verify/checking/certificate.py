"""The certificate: what was proved, about what, and on which assumptions.

docs/certificate.md explains each field.
"""

import json
import math
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from typing import Any, Generic, Literal, TypeAlias, TypeVar

from msgspec import Struct, convert, to_builtins

from verify.text import upper

FORMAT = 2

Verdict: TypeAlias = Literal["pass", "fail", "suspect", "undecided"]
# A proved enclosure, rounded outward. None is an unbounded end.
Bounds: TypeAlias = tuple[float, float | None]

PlanRecord = TypeVar("PlanRecord", bound=Struct)


def read_certificate(table: object) -> "Certificate[Any]":
    """From JSON as `Packet.read` gives it, in today's format. Its plan stays a table."""
    return convert(table, Certificate[Any])


SEVERITY = ("fail", "suspect", "undecided", "pass")  # The worst first.


def worst_verdict(verdicts: Iterable[Verdict]) -> Verdict:
    return min(verdicts, key=SEVERITY.index)


def label_of(name: str, theta: str | None) -> str:
    """Of an output, among those of its case."""
    return name if theta is None else f"{name} at theta {theta}"


def place_of(index: Sequence[int], axes: Sequence[str]) -> str:
    """Of an element, in words."""
    if axes:
        return ", ".join(f"{axis} {at}" for axis, at in zip(axes, index, strict=True))
    if len(index) > 2:
        return f"index {list(index)}"
    if len(index) < 2:
        return f"element {index[0]}" if index else "the value"
    return f"row {index[0]}, column {index[1]}"


def limits_each_element(accept: dict[str, str] | None) -> bool:
    """If so, an output's `error_over_allowance` is over those limits."""
    return bool({"max_abs", "max_ulp"} & (accept or {}).keys())


def error_over_limit(output: "Output", accept: dict[str, str] | None) -> float | Fraction:
    """An upper bound on the largest error over its limit, among those that decide the verdict."""

    def over(high: float | None, limit: Fraction) -> float | Fraction:
        if high is None or not limit:
            return 0.0 if high == 0 else math.inf
        return Fraction(high) / limit

    limits = accept or {}
    found = [
        over(getattr(output, name)[1], Fraction(limits[name]))
        for name in limits.keys() & {"frobenius", "relative"}
    ]
    if not limits or limits_each_element(limits):
        high = output.error_over_allowance[1]
        found.append(math.inf if high is None else high)
    return max(found)


def largest_ratio(certificate: "Certificate[Any]") -> str:
    """Of its outputs' errors over their limits, for a table."""
    ratios = [error_over_limit(output, certificate.accept) for output in certificate.outputs]
    return upper(max(ratios)) if ratios else ""


def worst_first(
    outputs: Iterable["Output"], ratio: Callable[["Output"], float | Fraction]
) -> list["Output"]:
    """By verdict, then those with a likely cause, then by `ratio`."""

    def place(output: Output) -> tuple[int, bool, float | Fraction]:
        is_explained = bool(output.diagnosis and output.diagnosis.causes)
        return SEVERITY.index(output.verdict), not is_explained, -ratio(output)

    return sorted(outputs, key=place)


def check_name(test: str, number: int) -> str:
    """Of a check under pytest. They count from 1 in each test."""
    return test if number == 1 else f"{test} (check {number})"


class Element(Struct, frozen=True):
    """None stands for a number that is not finite. `truth` and `ulps` are rounded estimates."""

    index: list[int]  # Along the output's own axes.
    row: int  # With the last axis as the column.
    column: int
    value: float | None
    truth: float | None
    ulps: float | None
    allowance: float | None


class Diagnosis(Struct, frozen=True):
    """Hints on an output that fails or is suspect."""

    worst: list[Element]
    clusters: list[str]
    causes: list[str]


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


class WholeGraph(Struct, frozen=True):
    """A run of every row in many digits, which stands in for cones that are too large for Arb."""

    bits: int  # Of its numbers.
    rows: int  # Arb took so many rows' steps again, and mpmath some of those steps.
    steps: int  # Of each.


class Audit(Struct, frozen=True):
    rows: list[int]
    bits: list[int]
    proved_bits: int
    frobenius: Bounds
    max_abs: Bounds
    floor: Floor
    window_difference: float
    mpmath_rows: int
    cone: Cone | None
    columns: list[int] | None = None  # The sampled ones, if not all.
    whole_graph: WholeGraph | None = None


class Bias(Struct, frozen=True):
    """Estimates: the sum of the signed errors, over the sum of the true elements' ulps."""

    upward: float
    outward: float  # Away from zero.


class CommonFactor(Struct, frozen=True):
    """Whether each row is one factor times its truth, but for each element's own error."""

    fits: bool | None  # None if neither is proved.
    row: int  # That which fits worst.
    columns: tuple[int, int]  # There, those that need the largest factor, and the smallest.


class Bands(Struct, frozen=True):
    """A number for each band of `band_edges`. Strings take a third of the space of lists."""

    ratio: str  # The largest error over its limit.
    error: str  # The largest error.
    violations: str  # Empty if no band has any.


def band_edges(length: int, count: int) -> list[int]:
    """Where each band of so many rows or columns begins, and where the last ends."""
    return [length * band // count for band in range(count + 1)]


class Profile(Struct, frozen=True):
    """Estimates over all elements, for a report."""

    ulps: str  # How many err by up to 1/2 ulp, by more and up to 1, up to 2, and so on.
    unbounded: int  # The others: they or their truths are not finite.
    rows: Bands
    columns: Bands | None
    leading: list[Bands] = []  # Of each axis but the last, if there are more than two.


class OverExpected(Struct, frozen=True):
    """Estimates: the error's RMS and its peak, each over its limit. At most 1 passes."""

    rms: Bounds
    peak: Bounds

    @property
    def most(self) -> float:
        return max(math.inf if high is None else high for _, high in (self.rms, self.peak))


class Margin(Struct, frozen=True):
    """Estimates: the largest errors that are within both limits. None is unbounded."""

    max_abs: float | None
    relative: float | None


class Output(Struct, frozen=True, kw_only=True):
    name: str
    theta: str | None
    shape: list[int]
    axes: list[str]  # Their names, if they have any.
    dtype: str
    verdict: Verdict
    reason: str
    elements: int
    violations: int
    undecided: int
    error_over_allowance: Bounds
    error_over_expected: OverExpected | None  # None where the proofs alone gave the verdict.
    worst: Element
    frobenius: Bounds
    relative: Bounds
    max_abs: Bounds
    max_ulp: Bounds
    row_l1: Bounds | None = None
    common_factor: CommonFactor | None = None
    # The largest errors that the derived allowance would pass.
    frobenius_allowance: float | None
    relative_allowance: float | None
    max_abs_allowance: float | None
    margin: Margin | None = None  # Of a pass by both limits.
    correctly_rounded: float
    bias: Bias | None = None
    profile: Profile | None = None
    refined_rows: int
    audit: Audit | None
    baseline_difference: float | None  # An estimate.
    diagnosis: Diagnosis | None
    sha256: str | None  # None with `audit=False`.

    @property
    def label(self) -> str:
        return label_of(self.name, self.theta)

    @property
    def matrix(self) -> tuple[int, int]:
        return math.prod(self.shape[:-1]), math.prod(self.shape[-1:])

    def coordinates(self, element: Element) -> dict[str, str]:
        """For a table, by heading."""
        if self.axes:
            return dict(zip(self.axes, map(str, element.index), strict=True))
        if len(self.shape) > 2:
            return {"index": str(element.index)}
        return {"row": str(element.row), "column": str(element.column)}


class ProbeFailure(Struct, frozen=True):
    name: str
    reason: str
    problem: str  # Once shrunk.
    causes: list[str]
    case: str | None
    command: str | None
    unsaved: str | None = None  # Why there is no case file.
    verdict: Verdict = "fail"  # Or suspect. The case's is no better.


class Probes(Struct, frozen=True):
    passed: list[str] = []
    suspect: list[str] = []
    undecided: list[str] = []
    skipped: str | None = None  # Why none ran.
    failure: ProbeFailure | None = None
    untried: list[str] = []  # What could not be tried, and why.

    def doubts(self) -> dict[str, list[str]]:
        """Those that neither passed nor failed, by verdict."""
        found = {"suspect": self.suspect, "undecided": self.undecided}
        return {verdict: names for verdict, names in found.items() if names}


class FunctionRecord(Struct, frozen=True):
    """What was learnt by calling a user's function."""

    arrays: str
    repeatable: bool | None  # Whether two runs gave the same bits.
    probes: Probes


class Inspection(Struct, frozen=True):
    """A check on the workings of one of our kernels. A benchmark's report holds these."""

    name: str
    kernel: str
    verdict: Verdict
    reason: str
    figures: dict[str, Any]
    is_control: bool = False  # The kernel has a planted flaw, so it should fail.


class Provenance(Struct, frozen=True):
    device: str
    compiler_flags: list[str]
    kernel_sha256: str | None
    versions: dict[str, str]


class Certificate(Struct, Generic[PlanRecord], frozen=True, kw_only=True):
    """What was proved about one check. Its attributes are the fields of its JSON."""

    format: int = FORMAT
    case: str
    test: str | None = None  # Under pytest: the test's id, and which of its checks this is.
    operation: str
    backend: str
    kernel: str | None  # None if saved outputs were judged.
    dispatch: str | None = None  # What that name ran here, if it can vary, and why.
    verdict: Verdict
    reason: str
    truth: Literal["proved", "estimated"] = "proved"
    criterion: Literal["derived", "accept"]
    accept: dict[str, str] | None
    plan: PlanRecord
    outputs: list[Output]
    output_files: list[str] = []
    function: FunctionRecord | None = None
    notes: list[str]
    assumptions: list[str]
    theorems: list[str]
    inputs: dict[str, str]
    settings: dict[str, str]
    provenance: Provenance

    def to_json(self) -> str:
        """As `verify case --json` prints it."""
        return as_json(self)


def kernel_name(kernel: str | None) -> str:
    return kernel or "saved output"


def as_json(value: object) -> str:
    """Strict JSON, in ASCII."""
    return json.dumps(to_builtins(value), indent=2, allow_nan=False)
