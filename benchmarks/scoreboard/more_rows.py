"""Further norms, losses and other steps."""

import torch
from torch import Tensor
from torch.nn import functional as F

from benchmarks.scoreboard.data import Draw
from benchmarks.scoreboard.family import Family, Kernel, liger, wide, widened
from benchmarks.scoreboard.flaws import NARROW_STEP, OF_A_STORE, OF_A_SUM, Flaw

_USUAL, _EPSILON = (*OF_A_SUM, *OF_A_STORE, NARROW_STEP), 1e-5


class ResidualNorm(Family):
    faults = (*_USUAL, "a residual without gradient", "a mean that is subtracted")

    def arguments(self, draw: Draw) -> tuple[Tensor, ...]:
        return draw.data(20, 1200), draw.data(20, 1200), draw.weights(1200, mean=1, scale=0.2)

    def reference(self, x: Tensor, residual: Tensor, w: Tensor) -> Tensor:
        h = wide(x + residual)
        return w * (h * (h.pow(2).mean(-1, keepdim=True) + _EPSILON).rsqrt()).to(x.dtype)

    def kernels(self) -> dict[str, Kernel]:
        return {"PyTorch": lambda x, residual, w: F.rms_norm(x + residual, w.shape, w, _EPSILON)}

    def gpu_kernels(self) -> dict[str, Kernel]:
        name = "fused_add_rms_norm", "LigerFusedAddRMSNormFunction"
        return super().gpu_kernels() | {"Liger": lambda *args: liger(*name, *args, _EPSILON)[0]}

    def planted(self, flaw: Flaw, x: Tensor, residual: Tensor, w: Tensor) -> Tensor:
        is_cut = flaw("a residual without gradient")
        h = x + (residual.detach() + 0 * residual if is_cut else residual)
        h = h - h.mean(-1, keepdim=True) if flaw("a mean that is subtracted") else h
        return flaw.store(h / flaw.step((flaw.sum(h * h) / h.shape[-1] + _EPSILON).sqrt()) * w)


class UnitRows(Family):
    faults = (*_USUAL, "an epsilon under the root")

    def arguments(self, draw: Draw) -> tuple[Tensor, ...]:
        return (draw.data(4, 30, 160),)

    def reference(self, x: Tensor) -> Tensor:
        return (wide(x) / wide(x).square().sum(-1, keepdim=True).sqrt()).to(x.dtype)

    def kernels(self) -> dict[str, Kernel]:
        return {"PyTorch, in float32": widened(lambda x: F.normalize(x, dim=-1))}

    def planted(self, flaw: Flaw, x: Tensor) -> Tensor:
        squares = flaw.sum(x * x) + (1e-3 if flaw("an epsilon under the root") else 0)
        return flaw.store(x * flaw.step(squares.rsqrt()))


class BinaryLoss(Family):
    """Each row's mean."""

    faults = (*_USUAL, "probabilities clipped at 1e-4")

    def arguments(self, draw: Draw) -> tuple[Tensor, ...]:
        return draw.data(64, 400).requires_grad_(), draw.cast(draw.integers(2, 64, 400))

    def reference(self, logits: Tensor, target: Tensor) -> Tensor:
        x, y = wide(logits), wide(target)
        return -(y * F.logsigmoid(x) + (1 - y) * F.logsigmoid(-x)).mean(-1).to(logits.dtype)

    def kernels(self) -> dict[str, Kernel]:
        def library(logits: Tensor, target: Tensor) -> Tensor:
            return F.binary_cross_entropy_with_logits(logits, target, reduction="none").mean(-1)

        return {"PyTorch, in float32": widened(library)}

    def planted(self, flaw: Flaw, logits: Tensor, target: Tensor) -> Tensor:
        logits = logits.clamp(-9.21, 9.21) if flaw("probabilities clipped at 1e-4") else logits
        terms = F.softplus(flaw.step(logits * (1 - 2 * target)), threshold=40)
        return flaw.store(flaw.sum(terms)[:, 0] / logits.shape[-1])


class EmbeddingBag(Family):
    faults = (*_USUAL, "an index off by one")

    def arguments(self, draw: Draw) -> tuple[Tensor, ...]:
        return draw.data(300, 56), draw.integers(300, 25, 90)

    def reference(self, table: Tensor, ids: Tensor) -> Tensor:
        return table.double()[ids].sum(1).to(table.dtype)

    def kernels(self) -> dict[str, Kernel]:
        return {
            "PyTorch, in float32": widened(lambda x, ids: F.embedding_bag(ids, x, mode="sum")),
            "by an embedding, in float32": widened(lambda x, ids: F.embedding(ids, x).sum(1)),
        }

    def gpu_kernels(self) -> dict[str, Kernel]:
        return {"Inductor": lambda *args: torch.compile(widened(lambda x, i: x[i].sum(1)))(*args)}

    def planted(self, flaw: Flaw, table: Tensor, ids: Tensor) -> Tensor:
        ids = (ids - 1).clamp(min=0) if flaw("an index off by one") else ids
        return flaw.store(flaw.sum(F.embedding(ids, flaw.step(table)).mT)[..., 0])


class Mish(Family):
    faults = (*OF_A_STORE, NARROW_STEP, "a softplus that ends at 5", "zero below -6")

    def arguments(self, draw: Draw) -> tuple[Tensor, ...]:
        return (draw.data(25, 1111),)

    def reference(self, x: Tensor) -> Tensor:
        return (wide(x) * F.softplus(wide(x)).tanh()).to(x.dtype)

    def kernels(self) -> dict[str, Kernel]:
        return {"PyTorch": F.mish}

    def planted(self, flaw: Flaw, x: Tensor) -> Tensor:
        gate = F.softplus(x, threshold=5 if flaw("a softplus that ends at 5") else 20).tanh()
        return flaw.store(x * flaw.step(gate * (x > -6) if flaw("zero below -6") else gate))


class Upsampling(Family):
    faults = (*OF_A_STORE, NARROW_STEP, "aligned corners", "zeros beyond the edge")

    def arguments(self, draw: Draw) -> tuple[Tensor, ...]:
        return (draw.data(2, 6, 21, 26),)

    def reference(self, x: Tensor) -> Tensor:
        return _doubled(_doubled(wide(x)).mT).mT.to(x.dtype)

    def kernels(self) -> dict[str, Kernel]:
        return {"PyTorch, in float32": widened(_bilinear)}

    def gpu_kernels(self) -> dict[str, Kernel]:
        return {"Inductor": lambda x: torch.compile(widened(_bilinear))(x)}

    def planted(self, flaw: Flaw, x: Tensor) -> Tensor:
        if flaw("zeros beyond the edge"):
            return flaw.store(_bilinear(F.pad(x, (1,) * 4))[..., 2:-2, 2:-2].contiguous())
        return flaw.store(_bilinear(flaw.step(x), flaw("aligned corners")).contiguous())


def _doubled(x: Tensor) -> Tensor:
    left, right = torch.cat([x[..., :1], x[..., :-1]], -1), torch.cat([x[..., 1:], x[..., -1:]], -1)
    return torch.stack([0.75 * x + 0.25 * left, 0.75 * x + 0.25 * right], -1).flatten(-2)


def _bilinear(x: Tensor, align: bool = False) -> Tensor:
    found: Tensor = F.interpolate(x, scale_factor=2, mode="bilinear", align_corners=align)
    return found


class AdamStep(Family):
    faults = (*OF_A_STORE, NARROW_STEP, "no correction of the mean", "a decay in the gradient")
    backward = False

    def arguments(self, draw: Draw) -> tuple[Tensor, ...]:
        variance = draw.cast(draw.weights(20000).float().square() + 0.01)
        return draw.weights(20000, scale=0.02), draw.data(20000), draw.weights(20000), variance

    def reference(self, p: Tensor, g: Tensor, m: Tensor, v: Tensor) -> Tensor:
        m, v = 0.9 * wide(m) + 0.1 * wide(g), 0.99 * wide(v) + 0.01 * wide(g) ** 2
        step = m / (1 - 0.9**10) / ((v / (1 - 0.99**10)).sqrt() + 1e-8)
        return (wide(p) * (1 - 1e-3) - 0.01 * step).to(p.dtype)

    def kernels(self) -> dict[str, Kernel]:
        def in_steps(p: Tensor, g: Tensor, m: Tensor, v: Tensor) -> Tensor:
            root = (v * 0.99).addcmul(g, g, value=0.01).sqrt() / (1 - 0.99**10) ** 0.5 + 1e-8
            return (p * (1 - 1e-3)).addcdiv(m.lerp(g, 0.1), root, value=-0.01 / (1 - 0.9**10))

        return {"PyTorch, in float32": widened(in_steps)}

    def planted(self, flaw: Flaw, p: Tensor, g: Tensor, m: Tensor, v: Tensor) -> Tensor:
        is_coupled = flaw("a decay in the gradient")
        g, p = (g + 0.1 * p, p) if is_coupled else (g, p - 1e-3 * p)
        m = (0.9 * m + 0.1 * g) / (1 if flaw("no correction of the mean") else 1 - 0.9**10)
        root = flaw.step(((0.99 * v + 0.01 * g * g) / (1 - 0.99**10)).sqrt())
        return flaw.store(p - 0.01 * m / (root + 1e-8))


FAMILIES = (
    ResidualNorm(),
    UnitRows(),
    BinaryLoss(),
    EmbeddingBag(),
    Mish(),
    Upsampling(),
    AdamStep(),
)
