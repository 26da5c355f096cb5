"""An MLP, attention, a convolution and a recurrence, for the late part."""

import math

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

_USUAL, _CAP = (*OF_A_SUM, NARROW_STEP, TRUNCATED), 20


class SquaredReluLayers(LateFamily):
    faults = (*_USUAL, TILE, "a gradient without its 2", "a leaky ReLU")

    def arguments(self, draw: Draw) -> tuple[Tensor, ...]:
        up, down = draw.weights(320, 88, scale=0.1), draw.weights(88, 320, scale=0.05)
        return draw.data(52, 88), up, down

    def reference(self, x: Tensor, up: Tensor, down: Tensor) -> Tensor:
        hidden = F.relu((x.double() @ up.double().T).to(x.dtype)).square()
        return (hidden.double() @ down.double().T).to(x.dtype)

    def kernels(self) -> dict[str, Kernel]:
        def layers(x: Tensor, up: Tensor, down: Tensor) -> Tensor:
            return F.linear(F.linear(x, up).relu().square(), down)

        def tiled(x: Tensor, up: Tensor, down: Tensor) -> Tensor:
            tiles = zip(up.chunk(4), down.chunk(4, 1), strict=True)
            return torch.stack([layers(x, *tile) for tile in tiles]).sum(0)

        return {"BLAS, in tiles of float32": widened(tiled)}

    def gpu_kernels(self) -> dict[str, Kernel]:
        name = "relu_squared", "LigerReLUSquaredFunction"
        return {"Liger": lambda x, up, down: F.linear(liger(*name, F.linear(x, up)), down)}

    def planted(self, flaw: Flaw, x: Tensor, up: Tensor, down: Tensor) -> Tensor:
        h = flaw.step(x @ up.T)
        h = F.leaky_relu(h, 0.1) if flaw("a leaky ReLU") else h.relu()
        squares = h * (h.detach() if flaw("a gradient without its 2") else h)
        return flaw.store(flaw.product(squares, down.T))


class DecodeAttention(LateFamily):
    """One token's heads share a cache that is partly filled, and the scores have a soft cap."""

    faults = (*_USUAL, "a length one too long", "a hard cap", "splits merged with equal weights")
    backward = False

    def arguments(self, draw: Draw) -> tuple[Tensor, ...]:
        lengths = 150 + draw.integers(50, 3)
        return draw.data(3, 12, 48), draw.weights(3, 200, 48), draw.data(3, 200, 48), lengths

    def reference(self, q: Tensor, k: Tensor, v: Tensor, lengths: Tensor) -> Tensor:
        scores = _CAP * torch.tanh(wide(q) @ wide(k).mT / math.sqrt(q.shape[-1]) / _CAP)
        return (_filled(scores, lengths).softmax(-1) @ wide(v)).to(q.dtype)

    def kernels(self) -> dict[str, Kernel]:
        def split(q: Tensor, k: Tensor, v: Tensor, lengths: Tensor) -> Tensor:
            scores = _filled((q * (q.shape[-1] ** -0.5 / _CAP) @ k.mT).tanh() * _CAP, lengths)
            weights = (scores - scores.amax(-1, keepdim=True)).exp()
            parts = map(torch.bmm, weights.chunk(4, -1), v.chunk(4, -2))
            return torch.stack(list(parts)).sum(0) / weights.sum(-1, keepdim=True)

        return {"in splits of float32": widened(split)}

    def planted(self, flaw: Flaw, q: Tensor, k: Tensor, v: Tensor, lengths: Tensor) -> Tensor:
        scores = flaw.product(q, k.mT) * q.shape[-1] ** -0.5
        scores = scores.clamp(-_CAP, _CAP) if flaw("a hard cap") else _CAP * (scores / _CAP).tanh()
        scores = _filled(scores, lengths + int(flaw("a length one too long")))
        weights = scores.softmax(-1)
        if flaw("splits merged with equal weights"):
            weights = torch.cat([part.softmax(-1) / 2 for part in scores.chunk(2, -1)], -1)
        return flaw.store(flaw.product(flaw.step(weights), v))


def _filled(scores: Tensor, lengths: Tensor) -> Tensor:
    places = torch.arange(scores.shape[-1], device=scores.device)
    return scores.masked_fill(places >= lengths[:, None, None], -math.inf)


class SigmoidAttention(LateFamily):
    """It is causal, and the scores have a bias of minus the length's logarithm."""

    faults = (*_USUAL, LAST_ELEMENT, "a mask without its diagonal", "a bias by the padded length")

    def arguments(self, draw: Draw) -> tuple[Tensor, ...]:
        return draw.data(5, 72, 40), draw.data(5, 72, 40), draw.data(5, 72, 40)

    def reference(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        scores = q / math.sqrt(q.shape[-1]) @ k.mT - math.log(k.shape[-2])
        return scores.sigmoid().tril() @ v

    def kernels(self) -> dict[str, Kernel]:
        def fused(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
            scores = wide(q) @ wide(k).mT / math.sqrt(q.shape[-1]) - math.log(k.shape[-2])
            return scores.sigmoid().tril().to(v.dtype) @ v

        return {"with scores in float32": fused, "BLAS, in float32": widened(fused)}

    def planted(self, flaw: Flaw, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        length = k.shape[-2] + (-k.shape[-2] % 16 if flaw("a bias by the padded length") else 0)
        weights = (q @ k.mT / math.sqrt(q.shape[-1]) - math.log(length)).sigmoid()
        weights = weights.tril(-1 if flaw("a mask without its diagonal") else 0)
        return flaw.store(flaw.product(flaw.step(weights), v))


class LinearAttention(LateFamily):
    faults = (*_USUAL, TILE, "padded keys that count", "a frozen denominator")

    def arguments(self, draw: Draw) -> tuple[Tensor, ...]:
        return draw.data(2, 3, 150, 24), draw.data(2, 3, 150, 24), draw.data(2, 3, 150, 24)

    def reference(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        queries, keys = F.elu(wide(q)) + 1, F.elu(wide(k)) + 1
        state = torch.einsum("bhnd,bhne->bhde", keys, wide(v))
        total = torch.einsum("bhnd,bhd->bhn", queries, keys.sum(-2)) + 1e-6
        return (queries @ state / total[..., None]).to(q.dtype)

    def kernels(self) -> dict[str, Kernel]:
        def quadratic(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
            weights = (F.elu(q) + 1) @ (F.elu(k) + 1).mT
            return weights @ v / (weights.sum(-1, keepdim=True) + 1e-6)

        return {"by all the scores, in float32": widened(quadratic)}

    def planted(self, flaw: Flaw, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        q, k = F.elu(q) + 1, F.elu(k) + 1
        padding = -k.shape[-2] % 8 if flaw("padded keys that count") else 0
        total = (q * (k.sum(-2, keepdim=True) + padding)).sum(-1, keepdim=True) + 1e-6
        total = total.detach() if flaw("a frozen denominator") else total
        return flaw.store(q @ flaw.step(flaw.product(k.mT, v)) / total)


class VolumeConvolution(LateFamily):
    """In three dimensions, with a stride of 2."""

    faults = (*_USUAL, LAST_ELEMENT, "padding at the far end only", "depth and height swapped")

    def arguments(self, draw: Draw) -> tuple[Tensor, ...]:
        return draw.data(2, 10, 9, 11, 13), draw.weights(20, 10, 3, 3, 3, scale=0.06)

    def reference(self, x: Tensor, w: Tensor) -> Tensor:
        return F.conv3d(wide(x), wide(w), stride=2, padding=1).to(x.dtype)

    def kernels(self) -> dict[str, Kernel]:
        return {"BLAS, in float32": widened(_by_windows)}

    def gpu_kernels(self) -> dict[str, Kernel]:
        def last(*args: Tensor) -> Tensor:
            x, w = (own.contiguous(memory_format=torch.channels_last_3d) for own in args)
            return F.conv3d(x, w, stride=2, padding=1)

        return super().gpu_kernels() | {"library, channels last": last}

    def planted(self, flaw: Flaw, x: Tensor, w: Tensor) -> Tensor:
        w = w.transpose(2, 3) if flaw("depth and height swapped") else w
        windows = _windows(flaw.step(x), 0 if flaw("padding at the far end only") else 1)
        y = flaw.product(windows, flaw.step(w).flatten(1).T)
        return flaw.store(y.movedim(-1, 1).contiguous())


def _windows(x: Tensor, before: int = 1) -> Tensor:
    padded = F.pad(x, (before, 2 - before) * 3)
    return padded.unfold(2, 3, 2).unfold(3, 3, 2).unfold(4, 3, 2).movedim(1, 4).flatten(4)


def _by_windows(x: Tensor, w: Tensor) -> Tensor:
    return F.linear(_windows(x), w.flatten(1)).movedim(-1, 1)


class GatedRecurrence(LateFamily):
    """As in a minimal GRU, each step's gate mixes its input into the state."""

    faults = (*OF_A_STORE, NARROW_STEP, "a bfloat16 state", "a lost carry", "a frozen carry")

    def arguments(self, draw: Draw) -> tuple[Tensor, ...]:
        return draw.data(4, 10, 600), draw.weights(4, 10, 600, mean=1)

    def reference(self, x: Tensor, logits: Tensor) -> Tensor:
        gates, h, states = wide(logits).sigmoid(), torch.zeros_like(wide(x[:, 0])), []
        for t in range(x.shape[1]):
            h = gates[:, t] * h + (1 - gates[:, t]) * wide(x)[:, t]
            states.append(h)
        return torch.stack(states, 1).to(x.dtype)

    def kernels(self) -> dict[str, Kernel]:
        def doubling(x: Tensor, logits: Tensor) -> Tensor:
            decay, h = logits.sigmoid(), (-logits).sigmoid() * x
            for power in range((x.shape[1] - 1).bit_length()):
                shift = 0, 0, 2**power, -(2**power)
                h, decay = h.addcmul(decay, F.pad(h, shift)), decay * F.pad(decay, shift)
            return h

        return {"a parallel scan, in float32": widened(doubling)}

    def planted(self, flaw: Flaw, x: Tensor, logits: Tensor) -> Tensor:
        gates, h, states = flaw.step(logits.sigmoid()), torch.zeros_like(x[:, 0]), []
        for t in range(x.shape[1]):
            if t == 8:  # A second chunk starts.
                h = 0 * h if flaw("a lost carry") else h
                h = h.detach() if flaw("a frozen carry") else h
            h = torch.lerp(x[:, t], h, gates[:, t])
            h = h.bfloat16().float() if flaw("a bfloat16 state") else h
            states.append(h)
        return flaw.store(torch.stack(states, 1))


FAMILIES = (
    SquaredReluLayers(),
    DecodeAttention(),
    SigmoidAttention(),
    LinearAttention(),
    VolumeConvolution(),
    GatedRecurrence(),
)
