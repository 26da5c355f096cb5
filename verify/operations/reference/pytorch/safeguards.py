"""What surrounds the run of a kernel under test."""

import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor

from verify.backends.poison import POISONED_COPIES, poisoned_heap
from verify.checking.protocol.plan import DeviceLost
from verify.operations.reference.pytorch.settings import with_wide_sums


@contextmanager
def poisoned(results: Iterable[Tensor], devices: Collection[torch.device]) -> Iterator[None]:
    """New tensors of these sizes start as NaN, and not as what an earlier, right run left.

    An allocator hands out first the blocks of a size that were freed last.
    """
    sizes = [own.numel() * own.element_size() for own in results] * POISONED_COPIES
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
            raise DeviceLost.after(error) from error
