"""Log-softmax, a divergence, batch norm, what may stand for a norm, and pooling."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from benchmarks.scoreboard.data import Draw
from benchmarks.scoreboard.family import Family, Kernel, liger, wide, widened
from benchmarks.scoreboard.flaws import NARROW_STEP, OF_A_STORE, OF_A_SUM, Flaw

_EPSILON = 1e-5


class LogSoftmax(Family):
    faults = (*OF_A_SUM, *OF_A_STORE, NARROW_STEP, "a floor at log(1e-6)")

    def arguments(self, draw: Draw) -> tuple[Tensor, ...]:
        return (draw.data(20, 1500),)

    def reference(self, x: Tensor) -> Tensor:
        return (wide(x) - wide(x).logsumexp(-1, keepdim=True)).to(x.dtype)

    def kernels(self) -> dict[str, Kernel]:
        return {"PyTorch, in float32": widened(lambda x: x.log_softmax(-1))}

    def planted(self, flaw: Flaw, x: Tensor) -> Tensor:
        shifted = x - x.detach().amax(-1, keepdim=True)
        logs = shifted - flaw.step(flaw.sum(shifted.exp()).log())
        return flaw.store(logs.clamp(min=math.log(1e-6)) if flaw("a floor at log(1e-6)") else logs)


class Divergence(Family):
    faults = (*OF_A_SUM, NARROW_STEP, "a mean over the classes too", "an epsilon in the logarithm")

    def arguments(self, draw: Draw) -> tuple[Tensor, ...]:
        logs = draw.cast(draw.data(30, 600).float().log_softmax(-1))
        return logs.requires_grad_(), draw.cast(draw.weights(30, 600).float().softmax(-1))

    def reference(self, logs: Tensor, p: Tensor) -> Tensor:
        return (wide(p) * (wide(p).log() - wide(logs))).sum() / len(p)

    def kernels(self) -> dict[str, Kernel]:
        return {"PyTorch": lambda logs, p: F.kl_div(wide(logs), wide(p), reduction="batchmean")}

    def gpu_kernels(self) -> dict[str, Kernel]:
        return super().gpu_kernels() | {
            "Liger": lambda logs, p: liger("kl_div", "LigerKLDivLossFunction", wide(logs), wide(p))
        }

    def planted(self, flaw: Flaw, logs: Tensor, p: Tensor) -> Tensor:
        own = (p + (1e-6 if flaw("an epsilon in the logarithm") else 0)).log()
        count = p.numel() if flaw("a mean over the classes too") else len(p)
        return flaw.sum(flaw.step(p * (own - logs))).sum() / count


class BatchNorm(Family):
    faults = (*OF_A_SUM, *OF_A_STORE, NARROW_STEP, "n - 1 for n", "the epsilon outside the root")
    at_fault = (
        (
            "cpu/library(, channels last)?/.*16",
            "takes its gradient in 16-bit steps, if strides differ",
        ),
        (
            "cuda/library(, channels last)?/bfloat16",
            "keeps parts of its gradients' sums in 16 bits",
        ),
    )

    def arguments(self, draw: Draw) -> tuple[Tensor, ...]:
        return draw.data(6, 10, 14, 14), draw.weights(10, mean=1, scale=0.2), draw.weights(10)

    def reference(self, x: Tensor, w: Tensor, b: Tensor) -> Tensor:
        variance, mean = torch.var_mean(wide(x), (0, 2, 3), correction=0, keepdim=True)
        h = (wide(x) - mean) * (variance + _EPSILON).rsqrt()
        return (h * w[:, None, None] + b[:, None, None]).to(x.dtype)

    def kernels(self) -> dict[str, Kernel]:
        def library(x: Tensor, w: Tensor, b: Tensor) -> Tensor:
            """Mixed precision keeps the parameters in float32."""
            return F.batch_norm(x, None, None, wide(w), wide(b), training=True, eps=_EPSILON)

        return {
            "library": library,
            "library, channels last": lambda x, w, b: library(
                x.contiguous(memory_format=torch.channels_last), w, b
            ),
        }

    def planted(self, flaw: Flaw, x: Tensor, w: Tensor, b: Tensor) -> Tensor:
        h = (rows := x.transpose(0, 1)).flatten(1)
        h = h - h.mean(-1, keepdim=True)
        variance = flaw.sum(h * h) / (h.shape[1] - flaw("n - 1 for n"))
        is_outside = flaw("the epsilon outside the root")
        root = (variance + 1e-30).sqrt() + _EPSILON if is_outside else (variance + _EPSILON).sqrt()
        y = h * flaw.step(1 / root) * w[:, None] + b[:, None]
        return flaw.store(y.view(rows.shape).transpose(0, 1).contiguous())


class DynamicTanh(Family):
    faults = (*OF_A_STORE, NARROW_STEP, "a rational tanh", "a slope without gradient")

    def arguments(self, draw: Draw) -> tuple[Tensor, ...]:
        slope, w = draw.weights(1, mean=0.5, scale=0.05), draw.weights(900, mean=1, scale=0.2)
        return draw.data(28, 900), slope, w, draw.weights(900, scale=0.1)

    def reference(self, x: Tensor, slope: Tensor, w: Tensor, b: Tensor) -> Tensor:
        return (torch.tanh(wide(slope) * wide(x)) * wide(w) + wide(b)).to(x.dtype)

    def kernels(self) -> dict[str, Kernel]:
        return {"PyTorch": widened(lambda x, slope, w, b: torch.addcmul(b, (slope * x).tanh(), w))}

    def gpu_kernels(self) -> dict[str, Kernel]:
        return super().gpu_kernels() | {
            "Liger": lambda *args: liger("dyt", "LigerDyTFunction", *args)
        }

    def planted(self, flaw: Flaw, x: Tensor, slope: Tensor, w: Tensor, b: Tensor) -> Tensor:
        h = x * (slope.detach() + 0 * slope if flaw("a slope without gradient") else slope)
        near = h.clamp(-3, 3)
        h = near * (27 + near**2) / (27 + 9 * near**2) if flaw("a rational tanh") else h.tanh()
        return flaw.store(flaw.step(h) * w + b)


class Pooling(Family):
    faults = (*OF_A_SUM, *OF_A_STORE, NARROW_STEP, "padding that counts")

    def arguments(self, draw: Draw) -> tuple[Tensor, ...]:
        return (draw.data(2, 12, 30, 34),)

    def reference(self, x: Tensor) -> Tensor:
        return (_windows(x.double()).sum(-1) / _windows(torch.ones_like(x)).sum(-1)).to(x.dtype)

    def kernels(self) -> dict[str, Kernel]:
        return {"PyTorch, in float32": widened(_pooled)}

    def gpu_kernels(self) -> dict[str, Kernel]:
        return {"PyTorch": _pooled, "Inductor": lambda x: torch.compile(_pooled)(x)}

    def planted(self, flaw: Flaw, x: Tensor) -> Tensor:
        count = 25 if flaw("padding that counts") else _windows(torch.ones_like(x)).sum(-1)
        return flaw.store(flaw.sum(flaw.step(_windows(x) / 25))[..., 0] * 25 / count)


def _pooled(x: Tensor) -> Tensor:
    return F.avg_pool2d(x, 5, 2, 2, count_include_pad=False)


def _windows(x: Tensor) -> Tensor:
    return F.pad(x, (2,) * 4).unfold(2, 5, 2).unfold(3, 5, 2).flatten(-2)


FAMILIES = (LogSoftmax(), Divergence(), BatchNorm(), DynamicTanh(), Pooling())
