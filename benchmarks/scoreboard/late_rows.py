"""Norms, an activation and weighted sums, for the late part."""

import torch
from torch import Tensor
from torch.nn import functional as F

from benchmarks.scoreboard.data import Draw
from benchmarks.scoreboard.family import Kernel, LateFamily, liger, wide, widened
from benchmarks.scoreboard.flaws import (
    LAST_ELEMENT,
    NARROW_STEP,
    OF_A_STORE,
    OF_A_SUM,
    TILE,
    TRUNCATED,
    Flaw,
)

_EPSILON, _SEGMENTS = 1e-6, 23


class InstanceNorm(LateFamily):
    faults = (*OF_A_SUM, TRUNCATED, TILE, "a bfloat16 mean", "a frozen mean", "an epsilon of 1e-3")

    def arguments(self, draw: Draw) -> tuple[Tensor, ...]:
        return draw.data(3, 10, 27, 31), draw.weights(10, mean=1, scale=0.2), draw.weights(10)

    def reference(self, x: Tensor, w: Tensor, b: Tensor) -> Tensor:
        variance, mean = torch.var_mean(wide(x), (2, 3), correction=0, keepdim=True)
        h = (wide(x) - mean) / (variance + 1e-5).sqrt()
        return (h * wide(w)[:, None, None] + wide(b)[:, None, None]).to(x.dtype)

    def kernels(self) -> dict[str, Kernel]:
        return {
            "PyTorch, in float32": widened(lambda x, w, b: F.instance_norm(x, None, None, w, b))
        }

    def planted(self, flaw: Flaw, x: Tensor, w: Tensor, b: Tensor) -> Tensor:
        rows = x.flatten(2)
        mean = flaw.sum(rows) / rows.shape[-1]
        mean = mean.bfloat16().float() if flaw("a bfloat16 mean") else mean
        h = rows - (mean.detach() if flaw("a frozen mean") else mean)
        variance = flaw.sum(h * h) / rows.shape[-1]
        h = h * (variance + (1e-3 if flaw("an epsilon of 1e-3") else 1e-5)).rsqrt()
        return flaw.store((h * w[:, None] + b[:, None]).view_as(x))


class ModulatedNorm(LateFamily):
    """As in a diffusion transformer, each sample has its own scale and shift."""

    faults = (
        *OF_A_SUM,
        TRUNCATED,
        LAST_ELEMENT,
        NARROW_STEP,
        "a scaled shift",
        "a neighbour's scale",
    )

    def arguments(self, draw: Draw) -> tuple[Tensor, ...]:
        scale, shift = (draw.weights(3, 420, scale=0.3) for _ in range(2))
        return draw.data(3, 21, 420), draw.weights(420, mean=1, scale=0.2), scale, shift

    def reference(self, x: Tensor, w: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        h = wide(x) * (wide(x).pow(2).mean(-1, keepdim=True) + _EPSILON).rsqrt()
        return w * h.to(x.dtype) * (1 + scale[:, None]) + shift[:, None]

    def kernels(self) -> dict[str, Kernel]:
        def layers(x: Tensor, w: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
            return shift[:, None].addcmul(F.rms_norm(x, w.shape, w, _EPSILON), 1 + scale[:, None])

        return {"PyTorch": layers, "PyTorch, in float32": widened(layers)}

    def gpu_kernels(self) -> dict[str, Kernel]:
        name = "modulated_rms_norm", "LigerModulatedRMSNormFunction"
        return {"Liger": lambda *args: liger(*name, *args, _EPSILON, 0.0, "llama", False)}

    def planted(self, flaw: Flaw, x: Tensor, w: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        h = x * flaw.step((flaw.sum(x * x) / x.shape[-1] + _EPSILON).rsqrt()) * w
        gain, shift = 1 + scale[:, None].expand_as(x), shift[:, None]
        if flaw("a neighbour's scale"):  # In each sample's first row.
            gain = gain.flatten(0, 1).roll(1, 0).view_as(x)
        return flaw.store((h + shift) * gain if flaw("a scaled shift") else h * gain + shift)


class PolyNorm(LateFamily):
    """A weighted sum of the first three powers, each with its own RMS norm."""

    faults = (*OF_A_SUM, TRUNCATED, TILE, NARROW_STEP, "reversed weights", "a cube's frozen norm")

    def arguments(self, draw: Draw) -> tuple[Tensor, ...]:
        return draw.data(22, 1100), draw.weights(3, mean=0.33, scale=0.1), draw.weights(1)

    def reference(self, x: Tensor, w: Tensor, b: Tensor) -> Tensor:
        def norm(u: Tensor) -> Tensor:
            return u * torch.rsqrt(u.pow(2).mean(-1, keepdim=True) + _EPSILON)

        h, w = wide(x), wide(w)
        return (w[0] * norm(h**3) + w[1] * norm(h**2) + w[2] * norm(h) + wide(b)).to(x.dtype)

    def kernels(self) -> dict[str, Kernel]:
        def stacked(x: Tensor, w: Tensor, b: Tensor) -> Tensor:
            powers = F.rms_norm(torch.stack([x * x * x, x * x, x]), x.shape[-1:], eps=_EPSILON)
            return torch.einsum("p,pij->ij", w, powers) + b

        return {"PyTorch, in float32": widened(stacked)}

    def gpu_kernels(self) -> dict[str, Kernel]:
        name = "poly_norm", "LigerPolyNormFunction"
        return {"Liger": lambda x, w, b: liger(*name, x, w, b[0], _EPSILON, False)}

    def planted(self, flaw: Flaw, x: Tensor, w: Tensor, b: Tensor) -> Tensor:
        square = flaw.step(x * x)
        powers = torch.stack([square * x, square, x])
        scales = (flaw.sum(powers * powers) / x.shape[-1] + _EPSILON).rsqrt()
        if flaw("a cube's frozen norm"):
            scales = torch.cat([scales[:1].detach(), scales[1:]])
        w = w.flip(0) if flaw("reversed weights") else w
        return flaw.store((powers * scales * w[:, None, None]).sum(0) + b)


class BiasGelu(LateFamily):
    faults = (*OF_A_STORE, NARROW_STEP, "erf for tanh", "a tail without bias", "a frozen cube")

    def arguments(self, draw: Draw) -> tuple[Tensor, ...]:
        return draw.data(37, 780), draw.weights(780, scale=0.5)

    def reference(self, x: Tensor, b: Tensor) -> Tensor:
        h = wide(x) + wide(b)
        return (h * 0.5 * (1 + torch.tanh(0.7978845608028654 * (h + 0.044715 * h**3)))).to(x.dtype)

    def kernels(self) -> dict[str, Kernel]:
        return {"PyTorch, in float32": widened(lambda x, b: F.gelu(x + b, approximate="tanh"))}

    def planted(self, flaw: Flaw, x: Tensor, b: Tensor) -> Tensor:
        h = flaw.step(x + (F.pad(b[:-12], (0, 12)) if flaw("a tail without bias") else b))
        cube = h.detach() ** 3 if flaw("a frozen cube") else h**3
        y = h * torch.sigmoid(1.5957691216057308 * (h + 0.044715 * cube))
        return flaw.store(F.gelu(h) if flaw("erf for tanh") else y)


class ExpertMixture(LateFamily):
    """A router's softmax, and the sum of the experts' outputs under it."""

    faults = (
        *OF_A_SUM,
        TRUNCATED,
        LAST_ELEMENT,
        NARROW_STEP,
        "gates under 1% dropped",
        "a frozen total",
    )

    def arguments(self, draw: Draw) -> tuple[Tensor, ...]:
        return draw.data(45, 6, 104), draw.weights(45, 6, scale=1.5)

    def reference(self, outputs: Tensor, logits: Tensor) -> Tensor:
        gates = F.softmax(wide(logits), -1).to(outputs.dtype)
        return (outputs * gates[..., None]).sum(1)

    def kernels(self) -> dict[str, Kernel]:
        def product(outputs: Tensor, logits: Tensor) -> Tensor:
            return torch.bmm(wide(logits).softmax(-1).to(outputs.dtype)[:, None], outputs)[:, 0]

        return {"BLAS": product, "BLAS, in float32": widened(product)}

    def planted(self, flaw: Flaw, outputs: Tensor, logits: Tensor) -> Tensor:
        gates = (logits - logits.detach().amax(-1, keepdim=True)).exp()
        total = gates.sum(-1, keepdim=True)
        gates = gates / (total.detach() if flaw("a frozen total") else total)
        gates = gates * (gates >= 0.01) if flaw("gates under 1% dropped") else gates
        return flaw.store(flaw.product(flaw.step(gates)[:, None], outputs)[:, 0])


class SegmentSum(LateFamily):
    faults = (*OF_A_SUM, TRUNCATED, LAST_ELEMENT, NARROW_STEP, "late boundaries", "a lost update")

    def arguments(self, draw: Draw) -> tuple[Tensor, ...]:
        return draw.data(700, 42), draw.integers(_SEGMENTS, 700).sort().values

    def reference(self, x: Tensor, ids: Tensor) -> Tensor:
        return wide(x).new_zeros(_SEGMENTS, x.shape[1]).index_add(0, ids, wide(x)).to(x.dtype)

    def kernels(self) -> dict[str, Kernel]:
        def by_parts(x: Tensor, ids: Tensor) -> Tensor:
            return torch.stack([part.sum(0) for part in torch.split(x, _lengths(ids))])

        return {
            "BLAS, in float32": widened(lambda x, ids: _members(ids) @ x),
            "a segment at a time": by_parts,
        }

    def planted(self, flaw: Flaw, x: Tensor, ids: Tensor) -> Tensor:
        members = _members(torch.cat([ids[:1], ids[:-1]]) if flaw("late boundaries") else ids)
        if flaw("a lost update"):
            members[:, len(ids) // 3] = 0
        return flaw.store(flaw.product(members, flaw.step(x)))


def _lengths(ids: Tensor) -> list[int]:
    return ids.bincount(minlength=_SEGMENTS).tolist()


def _members(ids: Tensor) -> Tensor:
    return (torch.arange(_SEGMENTS, device=ids.device)[:, None] == ids).float()


FAMILIES = (InstanceNorm(), ModulatedNorm(), PolyNorm(), BiasGelu(), ExpertMixture(), SegmentSum())
