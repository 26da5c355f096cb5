"""What surrounds the run of a kernel under test."""

import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor

from verify.backends.poison import poisoned_heap
from verify.checking.protocol.plan import DeviceLost
from verify.operations.reference.pytorch.settings import with_wide_sums

_COPIES = 4  # Blocks for each result, since the kernel's other tensors take some of them.


@contextmanager
def poisoned(results: Iterable[Tensor], devices: Collection[torch.device]) -> Iterator[None]:
    """New tensors of these sizes start as NaN, and not as what an earlier, right run left.

    An allocator hands out first the blocks of a size that were freed last.
    """
    sizes = [own.numel() * own.element_size() for own in results] * _COPIES
    for device in devices:
        blocks = []
        try:
            for size in sizes:
                blocks.append(torch.full((size,), 0xFF, dtype=torch.uint8, device=device))
        except torch.OutOfMemoryError:
            pass  # Those that fitted are all that there is.
        blocks.clear()
    with poisoned_heap():
        yield


@contextmanager
def on_a_probe(has_wide_sums: bool) -> Iterator[None]:
    """`torch.compile` refuses what it would have to compile again, which is slow and limited.

    But it must compile again for other sums.
    """
    with ExitStack() as stack:
        if has_wide_sums:
            stack.enter_context(with_wide_sums())
        elif "torch._dynamo" in sys.modules:
            stack.enter_context(torch.compiler.set_stance("fail_on_recompile"))
        try:
            yield
        finally:
            _require_device()


def _require_device() -> None:
    if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
        try:
            torch.cuda.synchronize()
        except RuntimeError as error:
            raise DeviceLost(
                f"{str(error).partition(chr(10))[0]}. This process cannot use the GPU again. The "
                "kernel may assume a size or strides that it does not check"
            ) from error
