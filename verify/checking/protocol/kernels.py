"""What an operation with kernels of its own adds, so that they can be run and timed."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from verify.backends.base import Backend
from verify.backends.memory import Memory
from verify.checking.certificate import Inspection
from verify.checking.protocol.plan import Plan
from verify.numerics.arrays import DeviceArray
from verify.numerics.formats import Format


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
    build: Callable[[Memory], Callable[[], list[Any]]]  # As `KernelPlan.prepare`.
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

    def __call__(self, x: DeviceArray, out: DeviceArray | None) -> list[DeviceArray]:
        """In `out`, or in new memory."""

    def explain(self, x: DeviceArray, out: DeviceArray | None) -> str:
        """What such a call runs, and why."""


class KernelPlan(Plan):
    @abstractmethod
    def prepare(self, kernel: str, memory: Memory) -> Callable[[], list[DeviceArray]]:
        """Make the inputs resident. Each call of the result computes every output anew."""

    @abstractmethod
    def applier(self, kernel: str, backend: Backend) -> Applier: ...

    @abstractmethod
    def candidates(self, backend: Backend, by_bound: bool) -> Iterator[Candidate]:
        """Ours and the controls. `by_bound` adds what each of the planner's bounds would run."""

    @abstractmethod
    def least_bytes(self) -> int:
        """That any kernel moves: each input and each output, once."""

    def timed_proofs(self, backend: Backend) -> Mapping[str, Callable[[], object]]:
        """Parts of the proof on resident data, for a benchmark."""
        return {}

    def inspections(self, backend: Backend, kernels: Collection[str]) -> Iterable[Inspection]:
        """Checks on the workings of these kernels of ours, for a benchmark."""
        return ()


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
