"""What differs between NumPy, CuPy and JAX."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

from verify.graph.symbols import Symbol
from verify.operations.reference.arrays import trees
from verify.operations.reference.arrays.arguments import Arguments
from verify.operations.reference.arrays.copies import Array, private_copy
from verify.operations.reference.arrays.recording import ArrayRecording
from verify.operations.reference.memory import BAND
from verify.operations.reference.results import require_only_tensors
from verify.operations.reference.signatures import Function

Call = Callable[[Mapping[str, Any]], list[Any]]  # From the arrays, by name, to the outputs.


class Output(NamedTuple):
    own: Array  # What the reference itself gave.
    symbol: Symbol | None  # None if it is empty.


class Recorded(NamedTuple):
    returned: dict[str, Output]
    # Arguments that it writes into, each with its place if it is returned too.
    changed: Mapping[str, Output | int] = {}
    gradients: Mapping[str, Output] = {}  # By argument.
    seeds: Sequence[Array | None] = ()  # The cotangent of each that is returned.
    written: Sequence[Any] = ()  # The user's other arrays that a real run changes.


class Front(ABC):
    name: str
    is_on_gpu = False
    has_strides = True
    is_traced_as_run = False  # Whether a trace takes the very steps of a real run.
    flushes = False  # Whether its arithmetic replaces subnormal float32 by zero.

    @abstractmethod
    def placed(self, x: Array) -> Any:
        """A private copy, in this library."""

    @abstractmethod
    def record(
        self,
        t: ArrayRecording,
        function: Function,
        arguments: Arguments,
        backward: Any,
        differentiated: Sequence[str],
    ) -> Recorded: ...

    @abstractmethod
    def try_out(self, function: Function, arguments: Arguments) -> None:
        """Raises what the function raises on these arguments."""

    def handed(self, arguments: Arguments) -> dict[str, Any]:
        """Private copies. What the user kept on the host, such as lengths, stays there."""
        return {
            name: private_copy(x, BAND) if name in arguments.of_numpy else self.placed(x)
            for name, x in arguments.arrays.items()
        }

    def running(self, results: Sequence[Array] = ()) -> AbstractContextManager[object]:
        """The context of the user's code, which makes such results."""
        return nullcontext()

    def with_gradients(
        self, call: Call, handed: Mapping[str, Any], names: Sequence[str], seeds: Sequence[Any]
    ) -> tuple[list[Any], list[Any]]:
        """The outputs, and the gradients of those arguments."""
        return call(handed), []


def arrays_in(tree: Any) -> dict[str, Any]:
    return {k: leaf for k, leaf in trees.named("output", tree).items() if hasattr(leaf, "shape")}


def returned_by_reference(tree: Any) -> dict[str, Any]:
    found = arrays_in(tree)
    require_only_tensors({k: v for k, v in trees.named("output", tree).items() if k not in found})
    return found
