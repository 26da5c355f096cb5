"""What a benchmark records. docs/timing.md explains each field. Times are in nanoseconds."""

from msgspec import Struct

from verify.backends.base import Resources
from verify.checking.certificate import FORMAT, Bounds, Inspection, Verdict

# How a sample is timed. The first is the main condition, which the speed gates use.
CONDITIONS = ("host", "event", "host, evicted", "event, evicted")


class Errors(Struct, frozen=True):
    """The proved errors of one output, as in a certificate."""

    frobenius: Bounds
    max_abs: Bounds


class CandidateRecord(Struct, frozen=True):
    kernel: str
    role: str  # kernel, control, aside, bandwidth or proof.
    configuration: str
    launch: str  # direct or graph.
    verdict: Verdict | None = None  # None if it is unavailable, or is no kernel.
    reason: str = ""  # Why it was not timed.
    errors: list[Errors] = []
    preparation: int = 0
    resources: list[Resources] = []
    pilot: list[int] = []


class Timing(Struct, frozen=True):
    p10: float
    median: float
    p90: float
    p95: float
    blocks: list[list[int]]


class Ratio(Struct, frozen=True):
    """The fastest control's median over this one, with an estimated 95% interval."""

    control: int  # An index of the run's rows.
    median: float
    low: float
    high: float


class Row(Struct, frozen=True):
    """The figures of a candidate whose pilot samples were the fastest of its kernel."""

    candidate: int  # An index of the run's candidates.
    timings: dict[str, Timing]
    speedups: dict[str, Ratio]
    gates: dict[str, bool] | None
    drift: float  # Its slowest block's median over its fastest's.
    bandwidth_share: float


class Pair(Struct, frozen=True):
    """A row's time less its baseline's in each round. The two kernels differ in one switch."""

    row: int  # Indices of the run's rows.
    baseline: int
    condition: str
    median: float
    differences: list[int]


class Run(Struct, frozen=True):
    candidates: list[CandidateRecord]
    rows: list[Row]
    copy: Timing
    pairs: list[Pair] = []


class Report(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    case: str
    backend: str
    device: str
    plan: str
    verdict: Verdict  # The worst of the kernels'.
    gates: dict[str, str]
    planning: int
    least_bytes: int
    copy_bytes: int
    inputs: dict[str, str]
    versions: dict[str, str]
    runs: list[Run]
    inspections: list[Inspection] = []
