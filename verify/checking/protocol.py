"""What an operation gives to the pipeline, the judge and the timer. They know no more of it."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from verify.backends.base import Backend
from verify.backends.layout import Layout, Strides
from verify.backends.memory import Memory
from verify.checking.cache import NO_CACHE, Cache
from verify.checking.certificate import Certificate, Cone, Inspection
from verify.checking.plots import PlotData
from verify.io.sources import Sources
from verify.numerics.arrays import Floats, Indices, Resident, Sparse
from verify.numerics.formats import Arithmetic, Format
from verify.numerics.outward import Interval


class Label(NamedTuple):
    """Which output of a case."""

    name: str
    theta: str

    def __str__(self) -> str:
        return f"{self.name} at theta {self.theta}"


class Balls(NamedTuple):
    """Each true element, times 2**scale, lies within radius of high + low."""

    high: Floats
    low: Floats
    radius: Floats
    scale: int


class AnyOrder(NamedTuple):
    """Where the arithmetic is not fully declared, an error just past the allowance is undecided."""

    outer: Floats  # Scaled like the allowance, and no less. An error past it fails.
    # What a kernel would have to declare, given flat indices and bounds on their scaled errors.
    needed: Callable[[Indices, Floats], str]


# The bits of `ReferenceOutput.overflow_signs`. With both, a correct kernel may give NaN too.
UPWARD, DOWNWARD = 1, 2


class ReferenceOutput(NamedTuple):
    """The truth of one output, and what a kernel is allowed. Arrays are rows by columns."""

    balls: Balls
    allowance: Floats  # Times 2**balls.scale; infinite where there is no bound.
    norm_allowance: Decimal  # On the error's Frobenius norm; not scaled, and perhaps infinite.
    overflow: bool  # Whether a correct kernel may overflow on the way to any element.
    overflow_reason: str = "the result overflows, so its error has no bound; scale the input down"
    overflow_signs: NDArray[np.int8] | None = (
        None  # If only to some: the infinities that each may be.
    )
    any_order: AnyOrder | None = None
    is_distribution: bool = False  # Each row sums to 1, so its error in the 1-norm is reported.
    # If most of the allowance is one factor for a whole row: how far each element may lie from
    # that factor times its truth. Scaled like the allowance.
    unshared: Floats | None = None
    advice: str = ""  # Why a verdict may be undecided here.
    built_in_only: str = ""  # Why the allowance is for built-in kernels alone, if it is.


class Trials(NamedTuple):
    """Plain evaluations of one output in the declared arithmetic, in unfavourable orders."""

    run: Callable[[int], Floats]  # Rows by columns, on the host, from the number of the run.
    runs: int
    axis: int  # Errors are compared along this, in each line apart, since lines may differ in size.


class AuditedRows(NamedTuple):
    """Exact bounds on some rows and columns of one output, found apart from the enclosure."""

    bounds: list[list[tuple[Fraction, Fraction]]]
    bits: list[int]
    proved_bits: int
    window_difference: float
    mpmath_rows: int
    cone: Cone


class Truth(Protocol):
    """Of the outputs that are computed together. A budget counts Arb multiply-adds."""

    references: list[ReferenceOutput]
    is_finite: bool  # If not, no row can be refined or audited.

    def refine(self, rows: Indices, budget: int) -> list[Balls] | None:
        """Far narrower balls for these rows, or None if that would exceed the budget."""

    def audit(self, rows: Indices, columns: Indices, budget: int) -> list[AuditedRows]: ...

    def trials(self) -> list[Trials]:
        """For each output. No run is made until it is asked for."""

    def baseline(self) -> list[Floats]:
        """A plain binary64 evaluation by a library."""


class Kernel(Protocol):
    @property
    def backends(self) -> tuple[str, ...]: ...

    @property
    def is_control(self) -> bool:
        """Whether it is a library's way, against which ours are timed."""

    @property
    def has_twin(self) -> bool:
        """Whether it gives the same bits on every CPU and GPU."""

    def sources(self, backend: Backend) -> list[Path]:
        """The files that hold its code."""


class Candidate(NamedTuple):
    """One configuration of a kernel, for a benchmark."""

    kernel: str
    configuration: str
    build: Callable[[Memory], Callable[[], list[Any]]]  # As `Plan.prepare`.
    library: str = "cupy"  # Whose stream it works on, on a GPU.
    is_control: bool = False
    is_aside: bool = False  # It only explains where the speed comes from.
    is_bandwidth: bool = False  # It only moves the same bytes, so its result is not judged.
    uncapturable: str | None = None  # Why it cannot be a CUDA graph.
    baseline: str | None = None  # A kernel that differs in one switch. They are timed in pairs.


class Batch(NamedTuple):
    """A study's own way to time short kernels: many calls between two events."""

    calls: int
    in_one_graph: bool

    def __str__(self) -> str:
        return f"{self.calls} a graph" if self.in_one_graph else f"{self.calls} launches"


class Applier(Protocol):
    """One of our kernels, for any input of the problem's rows and columns, in any layout."""

    kind: Format  # Of its input and its results.

    def __call__(self, x: Resident, out: Resident | None) -> list[Resident]:
        """In `out`, or in new memory."""

    def explain(self, x: Resident, out: Resident | None) -> str:
        """What such a call runs, and why."""


Argument: TypeAlias = "Floats | Sparse | float | tuple[float, ...]"


class Fault(NamedTuple):
    """A wrong computation, written as a user's function on NumPy arrays."""

    name: str
    function: Callable[..., tuple[Floats, ...]]
    cause: str = ""  # How a diagnosis names it, if one should.
    is_noise: bool = False  # Another kernel with this fault matches only its error's size.


class Probe(NamedTuple):
    name: str
    problem: "Problem"
    accept: Mapping[str, object] | None  # Its limits, if nothing on the way can round.


class NoProbes(Exception):
    """Why a function cannot be tried on other inputs."""


class Plan(Protocol):
    """What is fixed before dispatch, and the work that follows from it."""

    @property
    def record(self) -> Struct:
        """If it has a `degree`, the gate is red when that rises."""

    def on(self, device: str) -> "Plan":
        """With the choices that depend on the device. Once they are made, they stay."""

    def headline(self) -> str:
        """The decision and its reason, in a line."""

    def explain(self) -> list[str]:
        """The lines of `verify plan`."""

    def assumptions(self) -> list[str]: ...

    def theorems(self) -> list[str]: ...

    def prepare(self, kernel: str, memory: Memory) -> Callable[[], list[Resident]]:
        """Make the inputs resident. Each call of the result computes every output anew."""

    def applier(self, kernel: str, backend: Backend) -> Applier: ...

    def candidates(self, backend: Backend, by_bound: bool) -> Iterator[Candidate]:
        """Ours and the controls. `by_bound` adds what each of the planner's bounds would run."""

    def least_bytes(self) -> int:
        """That any kernel moves: each input and each output, once."""

    def truths(self, backend: Backend, cache: Cache = NO_CACHE) -> Iterator[Truth]:
        """Their references, taken in turn, follow the problem's labels."""

    def evidence(self, wanted: list[list[int]]) -> tuple[dict[str, Any], list[int]]:
        """JSON from which the operation's replay recomputes the plan, and rows of each truth.

        Rows come the most wanted first. Also returns the rows of the input that those need.
        """

    def timed_proofs(self, backend: Backend) -> Mapping[str, Callable[[], object]]:
        """Parts of the proof on resident data, for a benchmark."""

    def inspections(self, backend: Backend, kernels: Collection[str]) -> Iterable[Inspection]:
        """Checks on the workings of these kernels of ours, for a benchmark."""

    def calls(self) -> list[dict[str, Argument]]:
        """What a user's function may ask for, by name. There is one call for each truth.

        An only argument is handed over by position, whatever the function calls it.
        """

    def probes(self, named: Collection[str], result: Format) -> list[Probe]:
        """For a function that takes these arguments and returns this type. May raise NoProbes."""

    def smaller(self, named: Collection[str]) -> Iterator["Problem"]:
        """Simpler problems that such a function can be handed, the boldest first."""

    def faults(self) -> list[Fault]:
        """Those that apply. The first is the correct computation which the others spoil."""

    def export(self) -> tuple[dict[str, object], dict[str, Any]]:
        """The keys of a case file, and arrays by the name of their .npy or .mtx file."""


class Problem(Protocol):
    @property
    def input(self) -> Floats:
        """Rows by columns, like every output. Errors are given over its norm."""

    @property
    def arithmetic(self) -> Arithmetic: ...

    @property
    def layout(self) -> Layout: ...

    def as_given(self) -> Mapping[str, "Strides | Sparse"]:
        """By a function's argument: strides that are not C's, and CSR that is not canonical."""

    @property
    def input_norm(self) -> Interval: ...

    @property
    def shape(self) -> tuple[int, ...]:
        """Of the input as the user gave it, and so of a saved output."""

    def labels(self) -> list[Label]: ...

    def describe(self) -> str: ...

    def hashes(self) -> dict[str, str]: ...

    def settings(self) -> dict[str, str]:
        """All that defines it besides its hashes, its shape and its arithmetic."""

    def notable_rows(self) -> Sequence[int]:
        """Rows that deserve an audit whatever the output."""


class Findings(NamedTuple):
    """A command's answer, both ways."""

    lines: list[str]
    table: object


class Models(Protocol):
    """An operation's cost models, which choose a kernel before dispatch."""

    def shipped(self) -> Mapping[str, Path]: ...

    def calibrate(self, backend: Backend, name: str) -> bytes:
        """The file of a model that is timed and fitted on this device."""

    def examine(self, path: Path) -> Findings:
        """A model beside its own refit, and its diagnostics."""

    def trial(self, path: Path, backend: Backend) -> Findings:
        """Times its choices against the controls."""


@dataclass(frozen=True)
class Operation:
    """A kind of problem, which a case file names by its key `operation`."""

    name: str
    keys: tuple[str, ...]  # Its own, in a case file.
    load: Callable[[Mapping[str, object], Sources], Problem]
    plan: Callable[[Any], Plan]

    # The rest is optional.
    nested_keys: Mapping[str, str] = field(default_factory=dict)  # The table that each belongs in.
    kernels: Mapping[str, Kernel] = field(default_factory=dict)  # The first is the default.
    records: tuple[type[Struct], ...] = ()  # The types of its plans' records, for the schema.
    batches: tuple[Batch, ...] = ()
    models: Models | None = None
    # Keys of records and evidence that have the same bits on every machine, and that are estimates.
    exact_fields: tuple[str, ...] = ()
    estimated_fields: tuple[str, ...] = ()
    rows_share_errors: bool = False  # As the elements of a row do through a common sum.
    # The outputs that a case with this certificate's inputs and settings has.
    labels: Callable[[Certificate[Any]], list[Label]] | None = None
    # Its figures for a report. The plan is a table as it was read, so it may be malformed.
    plot_data: Callable[[Certificate[Any]], list[PlotData]] = lambda _: []
