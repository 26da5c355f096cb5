"""Further products, convolutions and attention."""

import functools
import math

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from benchmarks.scoreboard.data import Draw
from benchmarks.scoreboard.family import Family, Kernel, wide, widened
from benchmarks.scoreboard.flaws import NARROW_STEP, OF_A_STORE, OF_A_SUM, Flaw

_USUAL = (*OF_A_SUM, *OF_A_STORE, NARROW_STEP)


class Adapter(Family):
    """A product, and one of low rank beside it."""

    faults = (*_USUAL, "a scale that is left out", "a frozen first factor")

    def arguments(self, draw: Draw) -> tuple[Tensor, ...]:
        shapes = (640, 72), (640, 8), (8, 72)
        return draw.data(36, 640), *(draw.weights(*shape, scale=0.04) for shape in shapes)

    def reference(self, x: Tensor, w: Tensor, a: Tensor, b: Tensor) -> Tensor:
        return x @ w + (x @ a) @ b * 2

    def kernels(self) -> dict[str, Kernel]:
        def fused(x: Tensor, w: Tensor, a: Tensor, b: Tensor) -> Tensor:
            return torch.addmm(x @ w, x @ a, b, alpha=2)

        return {"BLAS": fused, "BLAS, in float32": widened(fused)}

    def planted(self, flaw: Flaw, x: Tensor, w: Tensor, a: Tensor, b: Tensor) -> Tensor:
        a = a.detach() + 0 * a if flaw("a frozen first factor") else a
        low = x @ a @ b * (1 if flaw("a scale that is left out") else 2)
        return flaw.store(flaw.product(flaw.step(x), flaw.step(w)) + low)


class TransposedConvolution(Family):
    faults = (*_USUAL, "a filter that is not flipped")

    def arguments(self, draw: Draw) -> tuple[Tensor, ...]:
        return draw.data(2, 24, 9, 11), draw.weights(24, 10, 4, 4, scale=0.1)

    def reference(self, x: Tensor, w: Tensor) -> Tensor:
        return _upward(x.double(), w.double()).to(x.dtype)

    def kernels(self) -> dict[str, Kernel]:
        return {"library, in float32": widened(_upward)}

    def gpu_kernels(self) -> dict[str, Kernel]:
        def last(*args: Tensor) -> Tensor:
            return _upward(*(x.contiguous(memory_format=torch.channels_last) for x in args))

        return {"library": _upward, "library, channels last": last}

    def planted(self, flaw: Flaw, x: Tensor, w: Tensor) -> Tensor:
        w = w.flip(-2) if flaw("a filter that is not flipped") else w
        columns = flaw.product(flaw.step(w).flatten(1).T, flaw.step(x).flatten(2))
        size = tuple(2 * n + k - 4 for n, k in zip(x.shape[2:], w.shape[2:], strict=True))
        return flaw.store(F.fold(columns, size, w.shape[2:], padding=1, stride=2))


def _upward(x: Tensor, w: Tensor) -> Tensor:
    return F.conv_transpose2d(x, w, stride=2, padding=1)


class DilatedConvolution(Family):
    faults = (*_USUAL, "a dilation of 2 for 3", "a bias without its last channel")

    def arguments(self, draw: Draw) -> tuple[Tensor, ...]:
        return draw.data(3, 40, 150), draw.weights(24, 40, 5, scale=0.07), draw.weights(24)

    def reference(self, x: Tensor, w: Tensor, b: Tensor) -> Tensor:
        return _dilated(x.double(), w.double(), b.double()).to(x.dtype)

    def kernels(self) -> dict[str, Kernel]:
        return {"library, in float32": widened(_dilated)}

    def gpu_kernels(self) -> dict[str, Kernel]:
        return {"library": _dilated, "Inductor": lambda *args: torch.compile(_dilated)(*args)}

    def planted(self, flaw: Flaw, x: Tensor, w: Tensor, b: Tensor) -> Tensor:
        step, reach = 2 if flaw("a dilation of 2 for 3") else 3, w.shape[-1] - 1
        windows = F.unfold(x[:, :, None], (1, w.shape[-1]), dilation=step)
        y = flaw.product(flaw.step(w).flatten(1), flaw.step(windows))[
            ..., : x.shape[-1] - 3 * reach
        ]
        b = F.pad(b[:-1], (0, 1)) if flaw("a bias without its last channel") else b
        return flaw.store(y + b[:, None])


def _dilated(x: Tensor, w: Tensor, b: Tensor) -> Tensor:
    return F.conv1d(x, w, b, dilation=3)


class CrossAttention(Family):
    """With more keys than queries, and a bias by distance."""

    faults = (*_USUAL, "a bias that is scaled too", "a denominator with a 1 in it")

    def arguments(self, draw: Draw) -> tuple[Tensor, ...]:
        return draw.data(2, 3, 40, 48), draw.data(2, 3, 112, 48), draw.data(2, 3, 112, 48)

    def reference(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        scores = wide(q) @ wide(k).mT / math.sqrt(q.shape[-1]) + _bias(q, k)
        return (scores.softmax(-1) @ wide(v)).to(q.dtype)

    def kernels(self) -> dict[str, Kernel]:
        return {"fused": functools.partial(self._fused, SDPBackend.FLASH_ATTENTION)}

    def gpu_kernels(self) -> dict[str, Kernel]:
        cudnn = functools.partial(self._fused, SDPBackend.CUDNN_ATTENTION)
        return super().gpu_kernels() | {"cuDNN": cudnn}

    def _fused(self, backend: SDPBackend, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        with sdpa_kernel([backend, SDPBackend.EFFICIENT_ATTENTION], set_priority=True):
            return F.scaled_dot_product_attention(q, k, v, _bias(q, k))

    def planted(self, flaw: Flaw, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        scale = q.shape[-1] ** -0.5
        scores = q @ k.mT * scale + _bias(q, k) * (
            scale if flaw("a bias that is scaled too") else 1
        )
        weights = (scores - (top := scores.detach().amax(-1, keepdim=True))).exp()
        total = weights.sum(-1, keepdim=True)
        total = total + (-top).exp() if flaw("a denominator with a 1 in it") else total
        return flaw.store(flaw.product(flaw.step(weights), v) / total)


def _bias(q: Tensor, k: Tensor) -> Tensor:
    """Every type holds it."""
    rows, columns = (torch.arange(own.shape[-2], device=q.device) for own in (q, k))
    return ((rows[:, None] - columns).abs() / -16).to(q.dtype)


class LinearLoss(Family):
    """A product, and each row's cross-entropy."""

    faults = (*_USUAL, "logits capped at 15")

    def arguments(self, draw: Draw) -> tuple[Tensor, ...]:
        return draw.data(44, 128), draw.weights(500, 128, scale=0.1), draw.integers(500, 44)

    def reference(self, x: Tensor, w: Tensor, labels: Tensor) -> Tensor:
        logits = wide(x @ w.T)
        return (logits.logsumexp(-1) - logits.gather(1, labels[:, None])[:, 0]).to(x.dtype)

    def kernels(self) -> dict[str, Kernel]:
        def layers(x: Tensor, w: Tensor, labels: Tensor) -> Tensor:
            return F.cross_entropy(wide(F.linear(x, w)), labels, reduction="none").to(x.dtype)

        return {"PyTorch": layers, "PyTorch, in float32": widened(layers)}

    def planted(self, flaw: Flaw, x: Tensor, w: Tensor, labels: Tensor) -> Tensor:
        logits = flaw.product(flaw.step(x), flaw.step(w).T)
        logits = 15 * torch.tanh(logits / 15) if flaw("logits capped at 15") else logits
        return flaw.store(F.cross_entropy(logits, labels, reduction="none"))


FAMILIES = (
    Adapter(),
    TransposedConvolution(),
    DilatedConvolution(),
    CrossAttention(),
    LinearLoss(),
)
