"""PyTorch's settings while a reference is traced. Each is put back afterwards."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel


@contextmanager
def _set(owner: Any, name: str, value: object) -> Iterator[None]:
    old = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, old)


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
            owner.fp32_precision = value


@contextmanager
def _without_autocast_cache() -> Iterator[None]:
    """A cast that was made before the trace would hide where its numbers came from."""
    old = torch.is_autocast_cache_enabled()
    torch.set_autocast_cache_enabled(False)
    try:
        yield
    finally:
        torch.set_autocast_cache_enabled(old)


@contextmanager
def plain_arithmetic() -> Iterator[None]:
    """No TF32 and no narrow sums, and PyTorch's own formulas in place of fused libraries."""
    matmul = torch.backends.cuda.matmul
    with ExitStack() as stack:
        scope: Any
        for scope in (
            _full_float32(),
            _without_autocast_cache(),
            _set(torch.backends.cudnn, "enabled", False),
            _set(torch.backends.mkldnn, "enabled", False),
            *(
                _set(matmul, name, False)
                for name in (
                    "allow_fp16_reduced_precision_reduction",
                    "allow_bf16_reduced_precision_reduction",
                    "allow_fp16_accumulation",
                )
                if getattr(matmul, name)
            ),
            sdpa_kernel(SDPBackend.MATH),
            torch.autograd.set_multithreading_enabled(False),
        ):
            stack.enter_context(scope)
        if "torch._dynamo" in sys.modules:
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        yield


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
