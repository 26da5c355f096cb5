"""PyTorch's settings while a reference is traced. Each is put back afterwards."""

import functools
import pickle
import random
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from verify.errors import InputError

_TRACING = threading.RLock()  # Most settings are the whole process's, so traces take turns.
_NARROW_SUMS = (
    "allow_fp16_reduced_precision_reduction",
    "allow_bf16_reduced_precision_reduction",
    "allow_fp16_accumulation",
)


@contextmanager
def _turned_off(is_on: bool, switch: Callable[[bool], object]) -> Iterator[None]:
    if is_on:
        switch(False)
    try:
        yield
    finally:
        if is_on:
            switch(True)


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
def _without_draws() -> Iterator[None]:
    """PyTorch's own draws are refused as operators, but a function may still seed it."""
    python, numpy = random.getstate(), pickle.dumps(np.random.get_state())
    devices = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)  # type: ignore[no-untyped-call]
    try:
        with torch.random.fork_rng(list(devices)):
            yield
        if (random.getstate(), pickle.dumps(np.random.get_state())) != (python, numpy):
            raise InputError(
                "the reference draws random numbers with Python or NumPy; "
                "draw them first, and pass them in"
            )
    finally:
        random.setstate(python)
        np.random.set_state(pickle.loads(numpy))


@contextmanager
def with_wide_sums() -> Iterator[None]:
    """By default, cuBLAS may split a long sum of 16-bit products, and keep its parts in 16 bits."""
    matmul = torch.backends.cuda.matmul
    with _TRACING, ExitStack() as stack:
        for name in _NARROW_SUMS:
            switch = functools.partial(setattr, matmul, name)
            stack.enter_context(_turned_off(getattr(matmul, name), switch))
        yield


@contextmanager
def while_tracing() -> Iterator[None]:
    """No TF32, no narrow sums, no draws, and PyTorch's own formulas in place of fused libraries."""
    with _TRACING, ExitStack() as stack:
        enter = stack.enter_context
        enter(_without_draws())
        enter(_full_float32())
        # A cast that was made before the trace would hide where its numbers came from.
        enter(_turned_off(torch.is_autocast_cache_enabled(), torch.set_autocast_cache_enabled))
        # The public switches for these two refuse to work once `torch.testing` has frozen them.
        enter(_turned_off(torch._C._get_cudnn_enabled(), torch._C._set_cudnn_enabled))
        enter(_turned_off(torch._C._get_mkldnn_enabled(), torch._C._set_mkldnn_enabled))
        enter(with_wide_sums())
        enter(sdpa_kernel(SDPBackend.MATH))
        enter(torch.autograd.set_multithreading_enabled(False))
        if "torch._dynamo" in sys.modules:
            enter(torch.compiler.set_stance("force_eager"))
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
