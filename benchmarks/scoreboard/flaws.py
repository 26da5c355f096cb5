"""The steps that planted kernels share. Each is right, unless it is the one with the fault."""

import torch
from torch import Tensor

# Of precision.
NARROW_SUMS = "sums in bfloat16"
NARROW_STEP = "one step in a narrower type"
TRUNCATED = "a store that truncates"
# Of structure.
LAST_TERM = "a sum without its last term"
LAST_ELEMENT = "an unwritten last element"
TILE = "one tile off by 5%"
OF_A_SUM, OF_A_STORE = (NARROW_SUMS, LAST_TERM), (TRUNCATED, LAST_ELEMENT, TILE)

_BLOCKS = 64


def _as_if(x: Tensor, held: Tensor) -> Tensor:
    """The values that are held, with the gradient of x."""
    return torch.where(x.isfinite(), x + (held - x).detach(), x)


class Flaw:
    def __init__(self, name: str, dtype: torch.dtype) -> None:
        self._name, self._dtype = name, dtype

    def __call__(self, name: str) -> bool:
        return name == self._name

    def step(self, x: Tensor) -> Tensor:
        """As TF32 for float32, and as the next narrower type for the others."""
        if not self(NARROW_STEP):
            return x
        bits = {torch.float32: 11, torch.float16: 8, torch.bfloat16: 4}[self._dtype]
        fraction, exponent = torch.frexp(x.detach())
        return _as_if(x, torch.ldexp((fraction * 2**bits).round(), exponent - bits))

    def sum(self, terms: Tensor) -> Tensor:
        """Along the last axis, which is kept."""
        return self._added([part.sum(-1, keepdim=True) for part in self._parts(terms, -1)])

    def product(self, a: Tensor, b: Tensor) -> Tensor:
        pairs = zip(self._parts(a, -1), self._parts(b, -2), strict=True)
        return self._added([left @ right for left, right in pairs])

    def _parts(self, x: Tensor, axis: int) -> tuple[Tensor, ...]:
        x = x.narrow(axis, 0, x.shape[axis] - 1) if self(LAST_TERM) else x
        return x.chunk(_BLOCKS if self(NARROW_SUMS) else 2, axis)

    def _added(self, parts: list[Tensor]) -> Tensor:
        total = parts[0]
        for part in parts[1:]:
            total = total + part
            total = _as_if(total, total.bfloat16()) if self(NARROW_SUMS) else total
        return total

    def store(self, y: Tensor) -> Tensor:
        if self(TRUNCATED) and self._dtype is not torch.float32:
            near = y.detach().to(self._dtype)
            inward = (near.view(torch.int16) - 1).view(self._dtype)
            y = _as_if(y, torch.where(near.abs() > y.abs(), inward, near))
        factors = torch.ones(y.numel(), device=y.device)
        if self(LAST_ELEMENT):
            factors[-1] = 0
        if self(TILE):
            factors[y.numel() // 2 :][:32] = 1.05
        return _as_if(y, y * factors.view(y.shape)).to(self._dtype)
