"""What an operation gives to the pipeline, the judge and the timer. They know no more of it."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeAlias

from msgspec import Struct

from verify.arithmetic.formats import Arithmetic, Format
from verify.arithmetic.outward import Interval
from verify.arrays import Floats, Indices, Resident, Sparse
from verify.backends.base import Backend
from verify.backends.memory import Memory
from verify.certificate import Cone
from verify.memo import FORGETFUL, Memo
from verify.readers.sources import Sources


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


class Reference(NamedTuple):
    """The truth of one output, and what a kernel is allowed. Arrays are rows by columns."""

    balls: Balls
    allowance: Floats  # Times 2**balls.scale; positive, and infinite where there is no bound.
    norm_allowance: Decimal  # On the error's Frobenius norm; not scaled.
    overflow: bool  # Whether a correct kernel may overflow on the way.


class AuditedRows(NamedTuple):
    """Exact bounds on some rows of one output, found apart from the enclosure."""

    bounds: list[list[tuple[Fraction, Fraction]]]
    bits: list[int]
    proved_bits: int
    window_difference: float
    mpmath_rows: int
    cone: Cone


class Truth(Protocol):
    """Of the outputs that are computed together. A budget counts Arb multiply-adds."""

    references: list[Reference]
    is_finite: bool  # If not, no row can be refined or audited.

    def refine(self, rows: Indices, budget: int) -> list[Balls] | None:
        """Far narrower balls for these rows, or None if that would exceed the budget."""

    def audit(self, rows: Indices, budget: int) -> list[AuditedRows]: ...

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


class Entrant(NamedTuple):
    """One configuration of a kernel, for a benchmark."""

    kernel: str
    configuration: str
    build: Callable[[Memory], Callable[[], list[Any]]]  # As `Plan.prepare`.
    library: str = "cupy"  # Whose stream it works on, on a GPU.
    is_control: bool = False
    is_aside: bool = False  # It only explains where the speed comes from.
    uncapturable: str | None = None  # Why it cannot be a CUDA graph.


Argument: TypeAlias = "Floats | Sparse | float"


class Fault(NamedTuple):
    """A wrong computation, written as a user's function on NumPy arrays."""

    name: str
    function: Callable[..., tuple[Floats, ...]]
    cause: str = ""  # How a diagnosis names it, if one should.
    is_noise: bool = False  # Another kernel with this fault matches only its error's size.


class Probe(NamedTuple):
    name: str
    problem: "Problem"
    exact: bool  # Nothing on the way can round, so there is one legal answer.


class NoProbes(Exception):
    """Why a function cannot be tried on other inputs."""


class Plan(Protocol):
    """What is fixed before dispatch, and the work that follows from it."""

    @property
    def record(self) -> Struct: ...

    def headline(self) -> str:
        """The decision and its reason, in a line."""

    def explain(self) -> list[str]:
        """The lines of `verify plan`."""

    def assumptions(self) -> list[str]: ...

    def theorems(self) -> list[str]: ...

    def prepare(self, kernel: str, memory: Memory) -> Callable[[], list[Resident]]:
        """Make the inputs resident. Each call of the result computes every output anew."""

    def applier(self, kernel: str, backend: Backend) -> Callable[[Resident], list[Resident]]:
        """The same for one of ours, on any contiguous, aligned input of the problem's shape."""

    def entrants(self, backend: Backend, by_bound: bool) -> Iterator[Entrant]:
        """Ours and the controls. `by_bound` adds what each of the planner's bounds would run."""

    def least_bytes(self) -> int:
        """That any kernel moves: each input and each output, once."""

    def truths(self, backend: Backend, memo: Memo = FORGETFUL) -> Iterator[Truth]:
        """Their references, taken in turn, follow the problem's labels."""

    def evidence(self, wanted: list[list[int]]) -> tuple[dict[str, Any], list[int]]:
        """JSON from which the operation's replay recomputes the plan, and rows of each truth.

        Rows come the most wanted first. Also returns the rows of the input that those need.
        """

    def timed_proofs(self, backend: Backend) -> Mapping[str, Callable[[], object]]:
        """Parts of the proof on resident data, for a benchmark."""

    def calls(self) -> list[dict[str, Argument]]:
        """What a user's function may ask for, by name. There is one call for each truth."""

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
    def input_norm(self) -> Interval: ...

    @property
    def shape(self) -> tuple[int, ...]:
        """Of the input as the user gave it, and so of a saved output."""

    def labels(self) -> list[Label]: ...

    def describe(self) -> str: ...

    def hashes(self) -> dict[str, str]: ...

    def settings(self) -> dict[str, str]:
        """All that defines it besides its hashes, its shape and its arithmetic."""

    def landmarks(self) -> Sequence[int]:
        """Rows that deserve an audit whatever the output."""


class Operation(Protocol):
    """A package under `verify.operations` has these in its module `operation`."""

    KEYS: tuple[str, ...]
    NESTED_KEYS: dict[str, str]  # The table that each belongs in.

    @property
    def RECORD(self) -> type[Struct]:
        """The type of its plans' records."""

    @property
    def KERNELS(self) -> Mapping[str, Kernel]:
        """The first is the default."""

    def load(self, table: Mapping[str, object], sources: Sources) -> Problem: ...

    def plan(self, problem: Any) -> Plan: ...
