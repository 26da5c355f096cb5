"""What the CPU and a GPU have in common."""

from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any, Protocol, runtime_checkable

from numpy.typing import NDArray

from verify.arrays import Resident, Sparse

# launch(threads, *arguments). Python integers go as `long long`, and floats as `double`.
Launch = Callable[..., None]


class Backend(Protocol):
    name: str
    device: str
    xp: ModuleType  # NumPy or CuPy.
    flags: tuple[str, ...]  # Of the compiler.

    def versions(self) -> dict[str, str]: ...

    def upload(self, array: NDArray[Any]) -> Resident:
        """The array where this backend works; on the CPU it is not copied."""

    def upload_sparse(self, matrix: Sparse) -> Resident:
        """The matrix as SciPy's or CuPy's CSR type."""

    def synchronize(self) -> None: ...


@runtime_checkable
class Gpu(Backend, Protocol):
    def kernel(self, source: str, function: str, threads: int, **parameters: int) -> Launch:
        """Compile a function of a file in `kernels/`, for blocks of `threads`."""


def definitions(threads: int, parameters: Mapping[str, int]) -> dict[str, int]:
    """The macros of one compilation."""
    return {"THREADS": threads} | {name.upper(): int(value) for name, value in parameters.items()}
