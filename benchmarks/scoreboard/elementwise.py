"""Gated activations and rotary embeddings."""

import torch
from torch import Tensor
from torch.nn import functional as F

from benchmarks.scoreboard.data import Draw
from benchmarks.scoreboard.family import Family, Kernel, liger, wide
from benchmarks.scoreboard.flaws import NARROW_STEP, OF_A_STORE, Flaw


class SwiGlu(Family):
    faults = (*OF_A_STORE, NARROW_STEP, "a gate clamped at 6", "a gradient without the gate's term")

    def arguments(self, draw: Draw) -> tuple[Tensor, ...]:
        return draw.data(32, 1000), draw.data(32, 1000)

    def reference(self, a: Tensor, b: Tensor) -> Tensor:
        return (wide(a) * wide(a).sigmoid()).to(a.dtype) * b

    def kernels(self) -> dict[str, Kernel]:
        return {"PyTorch": lambda a, b: F.silu(a) * b}

    def gpu_kernels(self) -> dict[str, Kernel]:
        return super().gpu_kernels() | {
            "Liger": lambda a, b: liger("swiglu", "LigerSiLUMulFunction", a, b)
        }

    def planted(self, flaw: Flaw, a: Tensor, b: Tensor) -> Tensor:
        gate = flaw.step((a.clamp(-6, 6) if flaw("a gate clamped at 6") else a).sigmoid())
        gate = gate.detach() if flaw("a gradient without the gate's term") else gate
        return flaw.store(a * gate * b)


class GeGlu(Family):
    faults = (*OF_A_STORE, NARROW_STEP, "the exact GELU", "a constant of three digits")

    def arguments(self, draw: Draw) -> tuple[Tensor, ...]:
        return draw.data(32, 1000), draw.data(32, 1000)

    def reference(self, a: Tensor, b: Tensor) -> Tensor:
        h = wide(a)
        inner = (2 / torch.pi) ** 0.5 * (h + 0.044715 * h**3)
        return (h / 2 * (1 + torch.tanh(inner))).to(a.dtype) * b

    def kernels(self) -> dict[str, Kernel]:
        return {"PyTorch": lambda a, b: F.gelu(a, approximate="tanh") * b}

    def gpu_kernels(self) -> dict[str, Kernel]:
        return super().gpu_kernels() | {
            "Liger": lambda a, b: liger("geglu", "LigerGELUMulFunction", a, b)
        }

    def planted(self, flaw: Flaw, a: Tensor, b: Tensor) -> Tensor:
        constant = 0.798 if flaw("a constant of three digits") else (2 / torch.pi) ** 0.5
        gate = flaw.step((1 + torch.tanh(constant * a * (1 + 0.044715 * a * a))) / 2)
        return flaw.store((F.gelu(a) if flaw("the exact GELU") else a * gate) * b)


class Rotary(Family):
    faults = (*OF_A_STORE, NARROW_STEP, "a position off by one", "a gradient that turns forward")

    def arguments(self, draw: Draw) -> tuple[Tensor, ...]:
        angles = torch.outer(torch.arange(96.0), 1e4 ** -torch.linspace(0, 1, 32)).repeat(1, 1, 2)
        x = draw.data(2, 3, 96, 64).requires_grad_()
        return x, draw.cast(angles.cos()), draw.cast(angles.sin())

    def reference(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        return x * cos[:, None] + _turned(x) * sin[:, None]

    def gpu_kernels(self) -> dict[str, Kernel]:
        def of_liger(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
            found: Tensor = liger("rope", "LigerRopeFunction", x, x.detach(), cos, sin)[0]
            return found

        return super().gpu_kernels() | {"Liger": of_liger}

    def planted(self, flaw: Flaw, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        if flaw("a position off by one"):
            cos, sin = cos.roll(1, 1), sin.roll(1, 1)
        across = _turned(x) * flaw.step(sin)
        across = 2 * across.detach() - across if flaw("a gradient that turns forward") else across
        return flaw.store(x * flaw.step(cos) + across)


def _turned(x: Tensor) -> Tensor:
    first, second = x.chunk(2, -1)
    return torch.cat([-second, first], -1)


FAMILIES = (SwiGlu(), GeGlu(), Rotary())
