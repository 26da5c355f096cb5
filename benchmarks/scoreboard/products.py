"""Matrix products, convolutions and attention."""

import functools
import math

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from benchmarks.scoreboard.data import Draw
from benchmarks.scoreboard.family import Family, Kernel, wide
from benchmarks.scoreboard.flaws import NARROW_STEP, OF_A_STORE, OF_A_SUM, Flaw


class Linear(Family):
    faults = (*OF_A_SUM, *OF_A_STORE, NARROW_STEP, "a bias added twice", "a bias without gradient")

    def arguments(self, draw: Draw) -> tuple[Tensor, ...]:
        return draw.data(48, 1536), draw.weights(80, 1536, scale=0.03), draw.weights(80, scale=0.1)

    def reference(self, x: Tensor, w: Tensor, b: Tensor) -> Tensor:
        return (x.double() @ w.double().T + b.double()).to(x.dtype)

    def kernels(self) -> dict[str, Kernel]:
        return {"BLAS": F.linear}

    def gpu_kernels(self) -> dict[str, Kernel]:
        return {}  # Inductor calls the same library.

    def planted(self, flaw: Flaw, x: Tensor, w: Tensor, b: Tensor) -> Tensor:
        b = b.detach() + 0 * b if flaw("a bias without gradient") else b
        y = flaw.product(flaw.step(x), flaw.step(w).T)
        return flaw.store(y + b + (b.detach() if flaw("a bias added twice") else 0))


class Convolution(Family):
    faults = (*OF_A_SUM, *OF_A_STORE, NARROW_STEP, "padding that wraps", "a flipped filter")
    at_fault = (
        ("cpu/library.*16", "adds its input's gradient in 16 bits, unless oneDNN has that type"),
        ("cuda/library/float16", "takes its input's gradient in 16-bit steps, at some sizes"),
    )

    def arguments(self, draw: Draw) -> tuple[Tensor, ...]:
        return draw.data(2, 16, 20, 24), draw.weights(12, 16, 3, 3, scale=0.1)

    def reference(self, x: Tensor, w: Tensor) -> Tensor:
        return F.conv2d(x.double(), w.double(), padding=1).to(x.dtype)

    def kernels(self) -> dict[str, Kernel]:
        def last(x: Tensor) -> Tensor:
            return x.contiguous(memory_format=torch.channels_last)

        return {
            "library": functools.partial(F.conv2d, padding=1),
            "library, channels last": lambda x, w: F.conv2d(last(x), last(w), padding=1),
        }

    def gpu_kernels(self) -> dict[str, Kernel]:
        return {}

    def planted(self, flaw: Flaw, x: Tensor, w: Tensor) -> Tensor:
        padded = F.pad(x, (1,) * 4, "circular" if flaw("padding that wraps") else "constant")
        w = w.flip(-1) if flaw("a flipped filter") else w
        y = flaw.product(flaw.step(w).flatten(1), F.unfold(flaw.step(padded), w.shape[2:]))
        return flaw.store(torch.unflatten(y, -1, x.shape[2:]))


class Attention(Family):
    faults = (
        *OF_A_SUM,
        *OF_A_STORE,
        NARROW_STEP,
        "a scale of 1/sqrt(d - 1)",
        "a causal mask off by one",
        "a gradient without the denominator's term",
    )

    def arguments(self, draw: Draw) -> tuple[Tensor, ...]:
        return draw.data(1, 2, 128, 64), draw.data(1, 2, 128, 64), draw.data(1, 2, 128, 64)

    def reference(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        scores = wide(q) @ wide(k).mT / math.sqrt(q.shape[-1])
        is_later = torch.ones_like(scores, dtype=torch.bool).triu(1)
        return (scores.masked_fill(is_later, -math.inf).softmax(-1) @ wide(v)).to(q.dtype)

    def kernels(self) -> dict[str, Kernel]:
        return {"flash": functools.partial(self._fused, SDPBackend.FLASH_ATTENTION)}

    def gpu_kernels(self) -> dict[str, Kernel]:
        return super().gpu_kernels() | {
            "cuDNN": functools.partial(self._fused, SDPBackend.CUDNN_ATTENTION),
            "efficient": functools.partial(self._fused, SDPBackend.EFFICIENT_ATTENTION),
        }

    def _fused(self, backend: SDPBackend, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        """Only the efficient kernel takes float32 on a GPU."""
        if q.is_cuda and q.dtype is torch.float32:
            backend = SDPBackend.EFFICIENT_ATTENTION
        with sdpa_kernel(backend):
            return F.scaled_dot_product_attention(q, k, v, is_causal=True)

    def planted(self, flaw: Flaw, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        scores = q @ k.mT / math.sqrt(q.shape[-1] - flaw("a scale of 1/sqrt(d - 1)"))
        first = 2 if flaw("a causal mask off by one") else 1
        scores = scores.masked_fill(torch.ones_like(scores).triu(first) > 0, -math.inf)
        weights = (scores - scores.detach().amax(-1, keepdim=True)).exp()
        total = weights.sum(-1, keepdim=True)
        total = total.detach() if flaw("a gradient without the denominator's term") else total
        return flaw.store(flaw.product(flaw.step(weights), v) / total)


FAMILIES = (Linear(), Convolution(), Attention())
