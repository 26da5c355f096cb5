"""Batched products, a perceptron, a causal convolution and windowed attention."""

import functools
import math

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from benchmarks.scoreboard.data import Draw
from benchmarks.scoreboard.family import Family, Kernel, wide, widened
from benchmarks.scoreboard.flaws import NARROW_STEP, OF_A_STORE, OF_A_SUM, Flaw

_WINDOW = 24


class BatchedProduct(Family):
    faults = (*OF_A_SUM, *OF_A_STORE, NARROW_STEP, "the first batch's weights for the last")

    def arguments(self, draw: Draw) -> tuple[Tensor, ...]:
        return draw.data(5, 33, 700), draw.weights(5, 700, 40, scale=0.04)

    def reference(self, a: Tensor, b: Tensor) -> Tensor:
        return torch.einsum("bik,bkj->bij", a.double(), b.double()).to(a.dtype)

    def kernels(self) -> dict[str, Kernel]:
        return {
            "BLAS": torch.bmm,
            "BLAS, a batch at a time": lambda a, b: torch.stack(list(map(torch.mm, a, b))),
        }

    def gpu_kernels(self) -> dict[str, Kernel]:
        return {}

    def planted(self, flaw: Flaw, a: Tensor, b: Tensor) -> Tensor:
        if flaw("the first batch's weights for the last"):
            b = torch.cat([b[:-1], b[:1] + 0 * b[-1:]])
        return flaw.store(flaw.product(flaw.step(a), flaw.step(b)))


class Perceptron(Family):
    faults = (*OF_A_SUM, *OF_A_STORE, NARROW_STEP, "GELU by a sigmoid")

    def arguments(self, draw: Draw) -> tuple[Tensor, ...]:
        up, down = draw.weights(384, 96, scale=0.1), draw.weights(96, 384, scale=0.05)
        return draw.data(40, 96), up, down

    def reference(self, x: Tensor, up: Tensor, down: Tensor) -> Tensor:
        hidden = F.gelu((wide(x) @ wide(up).T).to(x.dtype))
        return (wide(hidden) @ wide(down).T).to(x.dtype)

    def kernels(self) -> dict[str, Kernel]:
        def layers(x: Tensor, up: Tensor, down: Tensor) -> Tensor:
            return F.linear(F.gelu(F.linear(x, up)), down)

        return {"BLAS": layers, "BLAS, in float32": widened(layers)}

    def planted(self, flaw: Flaw, x: Tensor, up: Tensor, down: Tensor) -> Tensor:
        h = x @ up.T
        h = h * torch.sigmoid(1.702 * h) if flaw("GELU by a sigmoid") else F.gelu(h)
        return flaw.store(flaw.product(flaw.step(h), down.T))


class CausalConvolution(Family):
    """Depthwise, as before a state-space layer."""

    faults = (*OF_A_SUM, *OF_A_STORE, NARROW_STEP, "a window that looks ahead", "a repeated edge")

    def arguments(self, draw: Draw) -> tuple[Tensor, ...]:
        return draw.data(2, 48, 300), draw.weights(48, 4, scale=0.5)

    def reference(self, x: Tensor, w: Tensor) -> Tensor:
        windows = F.pad(wide(x), (w.shape[1] - 1, 0)).unfold(-1, w.shape[1], 1)
        return (windows * wide(w)[:, None]).sum(-1).to(x.dtype)

    def kernels(self) -> dict[str, Kernel]:
        return {"library, in float32": widened(_causal)}

    def gpu_kernels(self) -> dict[str, Kernel]:
        return super().gpu_kernels() | {"library": _causal}

    def planted(self, flaw: Flaw, x: Tensor, w: Tensor) -> Tensor:
        ahead, mode = flaw("a window that looks ahead"), "constant"
        mode = "replicate" if flaw("a repeated edge") else mode
        windows = F.pad(x, (w.shape[1] - 1 - ahead, int(ahead)), mode).unfold(-1, w.shape[1], 1)
        return flaw.store(flaw.sum(flaw.step(windows * w[:, None]))[..., 0])


def _causal(x: Tensor, w: Tensor) -> Tensor:
    return F.conv1d(F.pad(x, (w.shape[1] - 1, 0)), w[:, None], groups=len(w))


class WindowedAttention(Family):
    """Two heads of queries share each of keys and values."""

    faults = (
        *OF_A_SUM,
        *OF_A_STORE,
        NARROW_STEP,
        "a window one too wide",
        "heads grouped the other way",
        "logits capped at 30",
    )

    def arguments(self, draw: Draw) -> tuple[Tensor, ...]:
        return draw.data(1, 4, 80, 32), draw.data(1, 2, 80, 32), draw.data(1, 2, 80, 32)

    def reference(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        k, v = (_for_each_head(q, own) for own in (k, v))
        scores = (q @ k.mT * q.shape[-1] ** -0.5).masked_fill(~_is_seen(q, _WINDOW), -math.inf)
        return wide(scores).softmax(-1).to(q.dtype) @ v

    def kernels(self) -> dict[str, Kernel]:
        return {"fused": functools.partial(self._fused, [SDPBackend.FLASH_ATTENTION])}

    def gpu_kernels(self) -> dict[str, Kernel]:
        return super().gpu_kernels() | {
            "cuDNN": functools.partial(self._fused, [SDPBackend.CUDNN_ATTENTION])
        }

    def _fused(self, backends: list[SDPBackend], q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        """On a GPU, the efficient kernel takes the masks and the types that the others refuse."""
        k, v = (_for_each_head(q, own) for own in (k, v))
        with sdpa_kernel([*backends, SDPBackend.EFFICIENT_ATTENTION], set_priority=True):
            return F.scaled_dot_product_attention(q, k, v, _is_seen(q, _WINDOW))

    def planted(self, flaw: Flaw, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        if flaw("heads grouped the other way"):
            k, v = (own.repeat(1, q.shape[1] // own.shape[1], 1, 1) for own in (k, v))
        scores = q @ _for_each_head(q, k).mT / math.sqrt(q.shape[-1])
        scores = 30 * torch.tanh(scores / 30) if flaw("logits capped at 30") else scores
        is_seen = _is_seen(q, _WINDOW + flaw("a window one too wide"))
        weights = scores.masked_fill(~is_seen, -math.inf).softmax(-1)
        return flaw.store(flaw.product(flaw.step(weights), _for_each_head(q, v)))


def _for_each_head(q: Tensor, x: Tensor) -> Tensor:
    return x.repeat_interleave(q.shape[1] // x.shape[1], 1)


def _is_seen(q: Tensor, window: int) -> Tensor:
    everything = torch.ones(q.shape[-2], q.shape[-2], dtype=torch.bool, device=q.device)
    return everything.tril().triu(1 - window)


FAMILIES = (BatchedProduct(), Perceptron(), CausalConvolution(), WindowedAttention())
