"""Softmax, cross-entropy, norms and scans."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

import verify
from benchmarks.scoreboard.data import Draw
from benchmarks.scoreboard.family import Family, Kernel, liger, triton_example, wide, widened
from benchmarks.scoreboard.flaws import NARROW_STEP, OF_A_STORE, OF_A_SUM, Flaw

_IGNORED, _EPSILON, _GROUPS = -100, 1e-6, 4
_OF_A_NORM = (*OF_A_SUM, *OF_A_STORE, NARROW_STEP, "n - 1 for n", "ten times the epsilon")


class Softmax(Family):
    faults = (*OF_A_SUM, *OF_A_STORE, NARROW_STEP, "padding read as 0", "an epsilon in the sum")
    at_fault = (("cuda/PyTorch/float16", "stores terms of its gradient, which underflow"),)

    def arguments(self, draw: Draw) -> tuple[Tensor, ...]:
        x = draw.data(24, 1000)
        return (x.masked_fill(x == 0, -math.inf) if draw.is_masked else x,)

    def reference(self, x: Tensor) -> Tensor:
        weights = (wide(x) - wide(x).amax(-1, keepdim=True).detach()).exp()
        return (weights / weights.sum(-1, keepdim=True)).to(x.dtype)

    def kernels(self) -> dict[str, Kernel]:
        return {"PyTorch": lambda x: x.softmax(-1)}

    def gpu_kernels(self) -> dict[str, Kernel]:
        return super().gpu_kernels() | {
            "Triton": triton_example("Softmax"),
            "Liger": lambda x: liger("softmax", "LigerSoftmaxFunction", x),
        }

    def planted(self, flaw: Flaw, x: Tensor) -> Tensor:
        top = x.detach().amax(-1, keepdim=True)
        weights = flaw.step((x - top).exp())
        total = flaw.sum(weights) + (1e-3 if flaw("an epsilon in the sum") else 0)
        if flaw("padding read as 0"):
            total = total + -x.shape[-1] % 32 * (-top).exp()
        return flaw.store(weights / total)


class ForwardSoftmax(Softmax):
    """Our own kernels have no gradient."""

    backward = False

    def kernels(self) -> dict[str, Kernel]:
        return {"ours": lambda x: verify.prepare(verify.Softmax(x))(x)}

    def gpu_kernels(self) -> dict[str, Kernel]:
        return {}


class CrossEntropy(Family):
    faults = (*OF_A_SUM, NARROW_STEP, "a mean over ignored rows too", "smoothed labels")
    at_fault = (("cuda/Liger/.*", "has a wrong gradient, if the logits are transposed"),)

    def arguments(self, draw: Draw) -> tuple[Tensor, ...]:
        target = draw.integers(2000, 40)
        target[:: 2 if draw.is_masked else 13] = _IGNORED
        return draw.data(40, 2000), target

    def reference(self, logits: Tensor, target: Tensor) -> Tensor:
        picked = wide(logits).gather(1, target.clamp(min=0)[:, None])[:, 0]
        losses, counts = wide(logits).logsumexp(-1) - picked, target != _IGNORED
        return ((losses * counts).sum() / counts.sum()).to(logits.dtype)

    def kernels(self) -> dict[str, Kernel]:
        return {"PyTorch": widened(F.cross_entropy)}

    def gpu_kernels(self) -> dict[str, Kernel]:
        def of_liger(x: Tensor, target: Tensor) -> Tensor:
            loss: Tensor = liger("cross_entropy", "LigerCrossEntropyFunction", x, target, None)[0]
            return loss.to(x.dtype)

        return super().gpu_kernels() | {"Liger": of_liger}

    def planted(self, flaw: Flaw, logits: Tensor, target: Tensor) -> Tensor:
        shifted = logits - logits.detach().amax(-1, keepdim=True)
        logs, counts = shifted - flaw.sum(flaw.step(shifted.exp())).log(), target != _IGNORED
        losses = -logs.gather(1, target.clamp(min=0)[:, None])[:, 0]
        losses = 0.99 * losses - 0.01 * logs.mean(-1) if flaw("smoothed labels") else losses
        count = len(target) if flaw("a mean over ignored rows too") else counts.sum()
        return flaw.store((losses * counts).sum() / count)


def _inverse_root(flaw: Flaw, x: Tensor) -> Tensor:
    mean = flaw.sum(x * x) / (x.shape[-1] - flaw("n - 1 for n"))
    found = flaw.step((mean + _EPSILON * (10 if flaw("ten times the epsilon") else 1)).rsqrt())
    return found.detach() if flaw("a gradient without the scale's term") else found


class RmsNorm(Family):
    faults = (*_OF_A_NORM, "a gradient without the scale's term")

    def arguments(self, draw: Draw) -> tuple[Tensor, ...]:
        return draw.data(24, 2048), draw.weights(2048, mean=1, scale=0.2)

    def reference(self, x: Tensor, w: Tensor) -> Tensor:
        h = wide(x)
        return (h * torch.rsqrt(h.square().mean(-1, keepdim=True) + _EPSILON)).to(x.dtype) * w

    def kernels(self) -> dict[str, Kernel]:
        return {"PyTorch": lambda x, w: F.rms_norm(x, w.shape, w, _EPSILON)}

    def gpu_kernels(self) -> dict[str, Kernel]:
        return super().gpu_kernels() | {
            "Triton": triton_example("RmsNorm"),
            "Liger": lambda x, w: liger("rms_norm", "LigerRMSNormFunction", x, w, _EPSILON),
        }

    def planted(self, flaw: Flaw, x: Tensor, w: Tensor) -> Tensor:
        return flaw.store(x * _inverse_root(flaw, x) * w)


class LayerNorm(Family):
    faults = (*_OF_A_NORM, "a gradient without the mean's term")
    at_fault = (("cpu/PyTorch/.*16", "sums its parameters' gradients in 16 bits"),)

    def arguments(self, draw: Draw) -> tuple[Tensor, ...]:
        return draw.data(24, 768), draw.weights(768, mean=1, scale=0.2), draw.weights(768)

    def reference(self, x: Tensor, w: Tensor, b: Tensor) -> Tensor:
        h = wide(x) - wide(x).mean(-1, keepdim=True)
        return (h / (h.square().mean(-1, keepdim=True) + _EPSILON).sqrt() * w + b).to(x.dtype)

    def kernels(self) -> dict[str, Kernel]:
        def fused(x: Tensor, w: Tensor, b: Tensor) -> Tensor:
            return F.layer_norm(x, w.shape, w, b, _EPSILON)

        return {"PyTorch": fused, "PyTorch, in float32": widened(fused)}

    def gpu_kernels(self) -> dict[str, Kernel]:
        return super().gpu_kernels() | {
            "Liger": lambda *args: liger("layer_norm", "LigerLayerNormFunction", *args, _EPSILON)
        }

    def planted(self, flaw: Flaw, x: Tensor, w: Tensor, b: Tensor) -> Tensor:
        mean = x.mean(-1, keepdim=True)
        h = x - (mean.detach() if flaw("a gradient without the mean's term") else mean)
        return flaw.store(h * _inverse_root(flaw, h) * w + b)


class GroupNorm(Family):
    faults = _OF_A_NORM
    at_fault = ((".*/PyTorch/.*16", "saves its mean and scale in 16 bits"),)

    def arguments(self, draw: Draw) -> tuple[Tensor, ...]:
        return draw.data(3, 16, 200), draw.weights(16, mean=1, scale=0.2), draw.weights(16)

    def reference(self, x: Tensor, w: Tensor, b: Tensor) -> Tensor:
        h = wide(x).reshape(len(x), _GROUPS, -1)
        h = (h - h.mean(-1, keepdim=True)) / (h.var(-1, False, True) + _EPSILON).sqrt()
        return (h.view(x.shape) * w[:, None] + b[:, None]).to(x.dtype)

    def kernels(self) -> dict[str, Kernel]:
        def fused(x: Tensor, w: Tensor, b: Tensor) -> Tensor:
            return F.group_norm(x, _GROUPS, w, b, _EPSILON)

        return {"PyTorch": fused, "PyTorch, in float32": widened(fused)}

    def planted(self, flaw: Flaw, x: Tensor, w: Tensor, b: Tensor) -> Tensor:
        h = x.reshape(len(x), _GROUPS, -1)
        h = h - h.mean(-1, keepdim=True)
        return flaw.store((h * _inverse_root(flaw, h)).view(x.shape) * w[:, None] + b[:, None])


class Scan(Family):
    faults = (*OF_A_STORE, "carries in a narrower type", "a lost carry", "an exclusive last block")
    backward = False

    def arguments(self, draw: Draw) -> tuple[Tensor, ...]:
        return (draw.data(6, 5000),)

    def reference(self, x: Tensor) -> Tensor:
        return x.double().cumsum(-1).to(x.dtype)

    def kernels(self) -> dict[str, Kernel]:
        return {"ours": lambda x: verify.prepare(verify.Scan(x))(x)}

    def gpu_kernels(self) -> dict[str, Kernel]:
        def scan(x: Tensor) -> Tensor:
            return wide(x).cumsum(-1).to(x.dtype)

        return {"PyTorch": scan, "Inductor": lambda x: torch.compile(scan)(x)}

    def planted(self, flaw: Flaw, x: Tensor) -> Tensor:
        carry, parts, blocks = torch.zeros_like(x[:, :1]), list[Tensor](), torch.split(x, 256, -1)
        for block in blocks:
            parts.append(block.cumsum(-1) + carry)
            carry = parts[-1][:, -1:]
            if flaw("carries in a narrower type"):
                carry = carry.bfloat16().float()
            if flaw("a lost carry") and len(parts) == len(blocks) - 1:
                carry = carry - block.sum(-1, keepdim=True)
        if flaw("an exclusive last block"):
            parts[-1] = parts[-1] - blocks[-1]
        return flaw.store(torch.cat(parts, -1))


FAMILIES = (
    Softmax(),
    ForwardSoftmax(),
    CrossEntropy(),
    RmsNorm(),
    LayerNorm(),
    GroupNorm(),
    Scan(),
)
