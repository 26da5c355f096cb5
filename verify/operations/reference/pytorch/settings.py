"""PyTorch's settings while a reference is traced. Each is put back afterwards."""

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any

import torch
from torch.backends import cuda

from verify.operations.reference.refusals import without_draws

# Most settings are the whole process's, so traces and kernels under test take turns.
TURNS = threading.RLock()
_Switch = tuple[Callable[[], object], Callable[[bool], object], bool]
_WIDE_SUMS: list[_Switch] = [
    (partial(getattr, cuda.matmul, name), partial(setattr, cuda.matmul, name), False)
    for name in (
        "allow_fp16_reduced_precision_reduction",
        "allow_bf16_reduced_precision_reduction",
        "allow_fp16_accumulation",
    )
]
_PLAIN_ATTENTION: list[_Switch] = [
    (cuda.flash_sdp_enabled, cuda.enable_flash_sdp, False),
    (cuda.mem_efficient_sdp_enabled, cuda.enable_mem_efficient_sdp, False),
    (cuda.cudnn_sdp_enabled, cuda.enable_cudnn_sdp, False),
    (cuda.math_sdp_enabled, cuda.enable_math_sdp, True),
]
_WHILE_TRACING: list[_Switch] = [
    *_WIDE_SUMS,
    *_PLAIN_ATTENTION,
    # A cast that was made before the trace would hide where its numbers came from.
    (torch.is_autocast_cache_enabled, torch.set_autocast_cache_enabled, False),
    # The public switches for these two refuse to work once `torch.testing` has frozen them.
    (torch._C._get_cudnn_enabled, torch._C._set_cudnn_enabled, False),
    (torch._C._get_mkldnn_enabled, torch._C._set_mkldnn_enabled, False),
    (torch._C._is_multithreading_enabled, torch._C._set_multithreading_enabled, False),
]


class _Switches:
    """Each is a function that reads a flag, one that sets it, and its value for the while."""

    def __init__(self, switches: Sequence[_Switch]) -> None:
        self._switches = switches

    def __enter__(self) -> None:
        self._before = [bool(read()) for read, _, _ in self._switches]
        for (_, turn, wanted), before in zip(self._switches, self._before, strict=True):
            if before != wanted:
                turn(wanted)

    def __exit__(self, *error: object) -> None:
        for (read, turn, _), before in zip(self._switches, self._before, strict=True):
            if bool(read()) != before:
                turn(before)


@contextmanager
def _full_float32() -> Iterator[None]:
    """PyTorch has an old and a new switch for this, and refuses to read the old if they differ."""
    backends: Any = torch.backends
    owners = [backends.cuda.matmul, backends.mkldnn.matmul]
    new = [owner.fp32_precision for owner in owners]
    if set(new) <= {"none", "ieee"}:
        yield
        return
    try:
        old = torch.get_float32_matmul_precision()
    except RuntimeError:
        old = "highest"
    torch.set_float32_matmul_precision("highest")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(old)
        for owner, value in zip(owners, new, strict=True):
            owner.fp32_precision = "none"  # So a value that it only inherited is still inherited.
            if owner.fp32_precision != value:
                owner.fp32_precision = value


@contextmanager
def _without_draws() -> Iterator[None]:
    """PyTorch's own draws are refused as operators, but a function may still seed it."""
    generators = [torch.default_generator, *torch.cuda.default_generators]
    theirs = [generator.get_state() for generator in generators]
    try:
        with without_draws():
            yield
    finally:
        for generator, state in zip(generators, theirs, strict=True):
            generator.set_state(state)


@contextmanager
def with_wide_sums() -> Iterator[None]:
    """By default, cuBLAS may split a long sum of 16-bit products, and keep its parts in 16 bits."""
    with TURNS, _Switches(_WIDE_SUMS):
        yield


def with_plain_attention() -> AbstractContextManager[None]:
    return _Switches(_PLAIN_ATTENTION)


@contextmanager
def while_tracing() -> Iterator[None]:
    """No TF32, no narrow sums, no draws, and PyTorch's own formulas in place of fused libraries."""
    has_compiler = "torch._dynamo" in sys.modules
    with (
        TURNS,
        _without_draws(),
        _full_float32(),
        _Switches(_WHILE_TRACING),
        torch.compiler.set_stance("force_eager") if has_compiler else nullcontext(),
    ):
        yield


@contextmanager
def with_onednn() -> Iterator[None]:
    """For one operator, while a reference is traced."""
    torch._C._set_mkldnn_enabled(True)
    try:
        yield
    finally:
        torch._C._set_mkldnn_enabled(False)


@contextmanager
def with_autograd(enabled: bool) -> Iterator[None]:
    """Whether or not the caller is under `no_grad` or `inference_mode`."""
    with torch.inference_mode(False), torch.set_grad_enabled(enabled):
        yield


@contextmanager
def without_autocast() -> Iterator[None]:
    """Gradients run in the types of the forward pass."""
    with torch._C._DisableAutocast():
        yield
