"""What an operation decides before a kernel runs, and the work that follows from it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeAlias

from msgspec import Struct

from verify.backends.base import Backend
from verify.checking.cache import NO_CACHE, Cache
from verify.checking.certificate import Verdict
from verify.checking.functions.address import Address, Function
from verify.checking.protocol.problem import Input, Problem, Result
from verify.checking.protocol.truth import Truth
from verify.errors import InputError
from verify.numerics.arrays import Floats
from verify.numerics.formats import Format

Argument: TypeAlias = Input | float | tuple[float, ...]


class Fault(NamedTuple):
    """A wrong computation, written as a user's function on NumPy arrays."""

    name: str
    function: Callable[..., tuple[Floats, ...]]
    cause: str = ""  # How a diagnosis names it, if one should.
    is_noise: bool = False  # Another kernel with this fault matches only its error's size.
    is_right: bool = False  # It is the correct computation, with the noise of its roundings.

    def run(self, arguments: Mapping[str, Argument]) -> tuple[Floats, ...]:
        plain = {k: v.values if isinstance(v, Input) else v for k, v in arguments.items()}
        return self.function(**plain)


class Probe(NamedTuple):
    """Another input on which a user's function is tried."""

    name: str
    problem: Problem
    accept: Mapping[str, object] | None  # Its limits, if nothing on the way can round.
    advice: str = ""  # For a user whose function does not pass it.


class FreshProblem(NamedTuple):
    name: str  # Of what is fresh.
    problem: Problem
    # Prepares the function for one more run, and is true if it could. A result that does not pass
    # counts only if that run repeats it. Otherwise the user is told `doubt`.
    control: Callable[[], object] | None = None
    doubt: str = ""


class NoProbes(Exception):
    """Why a function cannot be tried on other inputs."""


class DeviceLost(Exception):
    """A function's error has left its GPU unusable, so it did not just refuse an input."""

    @classmethod
    def after(cls, error: Exception) -> "DeviceLost":
        return cls(
            f"{str(error).partition(chr(10))[0]}. This process cannot use the GPU again. The "
            "kernel may assume a size or strides that it does not check"
        )


class Candidate(Protocol):
    """A function under test, for a plan that chooses its probes by how the function fares."""

    named: Sequence[str]  # The arguments that it takes.
    result: Format

    def run(self, name: str, problem: Problem) -> list[Result] | None:
        """For the probe of that name. None if it raises, and none if it is wrong in any case."""

    def verdict(
        self, problem: Problem, margin: float, outputs: list[Result] | None = None
    ) -> Verdict:
        """On these outputs, or else on those of that problem's run. See `pipeline.verdict`."""

    def note(self, text: str) -> None:
        """Tell the user why something was not tried."""


class OwnCalls(Protocol):
    """How an operation calls a function and reads results, if not by name and as plain arrays.

    Both raise `WrongResult` for what fails a kernel whatever its values.
    """

    @property
    def name(self) -> str:
        """Of the library of the arrays."""

    @property
    def is_on_gpu(self) -> bool: ...

    @property
    def changed(self) -> Collection[str]:
        """The arguments that a call writes to."""

    def cotangents(self) -> list[Any]:
        """Copies of those for which gradients are judged."""

    def run(self, kernel: Callable[..., Any], device: str | None) -> list[Result]:
        """On private copies of the arguments: where they are, or on the backend of that name."""

    def read(self, results: Any) -> list[Result]:
        """From any tree of that library's arrays."""


class Plan(ABC):
    # It goes into the certificate. If it has a `degree`, the gate is red when that rises.
    record: Struct = Struct()

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    @abstractmethod
    def truths(self, backend: Backend, cache: Cache = NO_CACHE) -> Iterator[Truth]:
        """Their references, taken in turn, follow the problem's outputs."""

    def brief_truths(self, backend: Backend) -> Iterator[Truth]:
        """With the same limits. Their balls need only be narrow enough for a verdict."""
        return self.truths(backend)

    def on(self, device: str) -> "Plan":
        """With the choices that depend on the device. Once they are made, they stay."""
        return self

    # For the summary and the certificate.

    def headline(self) -> str:
        """The decision and its reason, in a line."""
        return "nothing is decided before the kernel runs"

    def explain(self) -> list[str]:
        """The lines of `verify plan`."""
        return []

    def assumptions(self) -> list[str]:
        return []

    def theorems(self) -> list[str]:
        return []

    def evidence(self, wanted: list[list[int]]) -> tuple[dict[str, Any], list[int]]:
        """JSON from which a replay recomputes the plan, and the wanted rows of each truth.

        Rows come the most wanted first. Also returns the rows of the aligned input that they need.
        If no input is aligned, `wanted` has the flat indices of elements in place of rows.
        """
        return {}, []

    # For users' kernels.

    def calls(self) -> Sequence[Mapping[str, Argument]]:
        """What a function may ask for, by name. Each call gives an equal share of the outputs.

        An only argument is handed over by position, whatever the function calls it.
        """
        return [{**self.problem.inputs, **self.problem.scalars}]

    def own_calls(self) -> OwnCalls | None:
        return None

    def isolated(self, kernel: Address, device: str) -> AbstractContextManager[Function] | None:
        """A stand-in for a kernel that must not be imported where it is judged."""
        return None

    def fresh_problems(self, function: Function) -> Iterable[FreshProblem | str]:
        """Those that it must pass too and cannot foresee, and notes on what they leave out."""
        return ()

    def probes(self, named: Collection[str], result: Format) -> list[Probe]:
        """For a function that takes these arguments and returns this type."""
        raise NoProbes("this operation has none")

    def probes_for(self, function: Candidate) -> Iterable[Probe]:
        return self.probes(function.named, function.result)

    def smaller(self, named: Collection[str]) -> Iterable[Problem]:
        """Simpler problems that such a function can be handed, the smallest first."""
        return ()

    def faults(self) -> list[Fault]:
        """Those that apply. The first is the correct computation which the others spoil."""
        return []

    def catalogue(self) -> list[Fault]:
        """Those that `verify faults` shows, with the correct one first."""
        return self.faults()

    def export(self) -> tuple[dict[str, object], dict[str, Any]]:
        """The keys of a case file, and arrays by the name of their .npy or .mtx file."""
        raise InputError("this operation cannot be exported")

    def save(self, folder: Path, can_name_kernel: bool) -> tuple[Path, str] | None:
        """Write a probe that no case file can replay. Gives the file, and how to replay it."""
        return None
