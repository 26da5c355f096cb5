"""What the CPU and a GPU have in common."""

from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any, NamedTuple, Protocol, runtime_checkable

from msgspec import Struct

from verify.numerics.arrays import DeviceArray, Sparse


class Resources(Struct, frozen=True):
    """What one compiled kernel uses of the GPU."""

    function: str
    threads: int
    registers: int
    shared_bytes: int
    local_bytes: int
    occupancy: float  # The share of a multiprocessor's threads that its blocks can hold.


class Grid(NamedTuple):
    blocks: int
    overlap: bool = False  # See kernels/overlap.cuh. It needs `Gpu.has_clusters`.
    cooperative: bool = False  # All blocks run at once, so they may wait for each other.
    cluster: int = 0  # The number of blocks in each cluster, or 0 for no clusters.


class Gridded(Protocol):
    """A kernel on a fixed grid. Its one argument is a structure, passed as integer members."""

    def __call__(self, *members: int) -> None: ...

    def bound(self, *members: int) -> Callable[[], None]:
        """Pack the arguments once, to launch many times on the stream that is current now."""


class Launch(Protocol):
    resident_blocks: int  # On each multiprocessor. With 0 it cannot be launched.

    def __call__(self, threads: int, /, *arguments: Any) -> None:
        """Python integers go as `long long`, and floats as `double`."""

    def over(self, grid: Grid) -> Gridded: ...

    def holds_cluster(self, blocks: int) -> bool:
        """Whether the device can run a cluster of so many. It needs `Gpu.has_clusters`."""

    def resources(self) -> Resources: ...


class Backend(Protocol):
    name: str
    device: str
    xp: ModuleType  # NumPy or CuPy.
    flags: tuple[str, ...]  # The compiler's options.
    cache_bytes: int  # At least the size of the last-level cache.
    fallback: str | None  # If the CPU runs although a GPU is present, the reason.
    least_elements: int  # Smaller steps of a proof are left to the CPU.

    def versions(self) -> dict[str, str]: ...

    def upload(self, array: DeviceArray) -> DeviceArray:
        """The array in C order, where this backend works. If it is so already, it is not copied."""

    def upload_sparse(self, matrix: Sparse) -> DeviceArray:
        """The matrix as SciPy's or CuPy's CSR type."""

    def synchronize(self) -> None: ...


@runtime_checkable
class Gpu(Backend, Protocol):
    shared_bytes: int  # The most that a block can have.
    memory_bytes: int
    multiprocessors: int
    has_fp64_tensor_cores: bool
    has_clusters: bool  # Also whether launches can overlap: both came with Hopper.

    def kernel(
        self, source: str, function: str, threads: int, shared: int = 0, /, **parameters: int
    ) -> Launch:
        """Compile a function of a file in `kernels/`. A block has `threads`, and `shared` bytes."""

    def packed(self, *members: DeviceArray | int) -> object:
        """A structure of pointers and `long long`s, as one argument, which is faster to launch.

        It does not keep the arrays alive.
        """

    def stream(self) -> int:
        """The handle of the current stream."""

    def graph(self, launches: Callable[[], object]) -> Callable[[], object]:
        """Capture launches that allocate nothing. The result replays them on the current stream."""

    def interval(self, work: Callable[[], object]) -> int:
        """The nanoseconds between events before and after the work, on the current stream."""


def definitions(threads: int, parameters: Mapping[str, int]) -> dict[str, int]:
    """The macros of one compilation."""
    return {"THREADS": threads} | {name.upper(): int(value) for name, value in parameters.items()}
