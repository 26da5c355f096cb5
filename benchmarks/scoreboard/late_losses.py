"""Losses, for the late part."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from benchmarks.scoreboard.data import Draw
from benchmarks.scoreboard.family import Kernel, LateFamily, liger, wide, widened
from benchmarks.scoreboard.flaws import (
    LAST_ELEMENT,
    NARROW_STEP,
    OF_A_SUM,
    TILE,
    TRUNCATED,
    Flaw,
)

_USUAL, _ALPHA, _DELTA, _BETA = (*OF_A_SUM, NARROW_STEP, TRUNCATED), 0.25, 0.75, 0.1


class JensenShannon(LateFamily):
    """Between a student's logits and a teacher's."""

    faults = (*_USUAL, "a frozen student's weight", "a geometric mixture", "an epsilon of 1e-6")

    def arguments(self, draw: Draw) -> tuple[Tensor, ...]:
        return draw.data(28, 900).requires_grad_(), draw.weights(28, 900, scale=2)

    def reference(self, student: Tensor, teacher: Tensor) -> Tensor:
        q, p = wide(student).log_softmax(-1), wide(teacher).log_softmax(-1)
        mixture = torch.logaddexp(p, q) - math.log(2)
        terms = p.exp() * (p - mixture) + q.exp() * (q - mixture)
        return (0.5 * terms.sum() / len(p)).to(student.dtype)

    def kernels(self) -> dict[str, Kernel]:
        def library(student: Tensor, teacher: Tensor) -> Tensor:
            logs = torch.stack([student, teacher]).log_softmax(-1)
            mixture = (logs.logsumexp(0) - math.log(2)).expand_as(logs)
            return F.kl_div(mixture, logs, reduction="sum", log_target=True) / (2 * len(student))

        return {"PyTorch, in float32": widened(library)}

    def gpu_kernels(self) -> dict[str, Kernel]:
        def fused(*logits: Tensor) -> Tensor:
            logs = (own.log_softmax(-1) for own in logits)
            found: Tensor = liger("jsd", "LigerJSDFunction", *logs, None, 0.5, -100)
            return found

        return {"Liger, in float32": widened(fused)}

    def planted(self, flaw: Flaw, student: Tensor, teacher: Tensor) -> Tensor:
        q, p = flaw.step(student.log_softmax(-1)), flaw.step(teacher.log_softmax(-1))
        mixture = (p + q) / 2 if flaw("a geometric mixture") else p.logaddexp(q) - math.log(2)
        mixture = (mixture.exp() + 1e-6).log() if flaw("an epsilon of 1e-6") else mixture
        weight = (q.detach() if flaw("a frozen student's weight") else q).exp()
        rows = flaw.sum(p.exp() * (p - mixture) + weight * (q - mixture))
        return flaw.store(rows.mean() / 2)


class TotalVariation(LateFamily):
    """Of each image: the mean step between neighbouring pixels, smoothed as Charbonnier's."""

    faults = (*_USUAL, "edges that wrap", "a smoothing that is squared", "a frozen neighbour")

    def arguments(self, draw: Draw) -> tuple[Tensor, ...]:
        return (draw.data(12, 3, 26, 30),)

    def reference(self, images: Tensor) -> Tensor:
        x = wide(images)
        down, right = x[..., 1:, :-1] - x[..., :-1, :-1], x[..., :-1, 1:] - x[..., :-1, :-1]
        return (down**2 + right**2 + 1e-3).sqrt().mean((1, 2, 3)).to(images.dtype)

    def kernels(self) -> dict[str, Kernel]:
        def by_norms(x: Tensor) -> Tensor:
            down, right = x.diff(dim=-2)[..., :-1], x.diff(dim=-1)[..., :-1, :]
            steps = torch.stack([down, right, torch.full_like(down, 1e-3**0.5)], -1)
            lengths: Tensor = torch.linalg.vector_norm(steps, dim=-1)
            return lengths.flatten(1).mean(-1)

        return {"PyTorch, in float32": widened(by_norms)}

    def planted(self, flaw: Flaw, x: Tensor) -> Tensor:
        down = (x.detach() if flaw("a frozen neighbour") else x).roll(-1, -2) - x
        squares = flaw.step(down * down + (x.roll(-1, -1) - x) ** 2)
        squares = squares if flaw("edges that wrap") else squares[..., :-1, :-1]
        terms = (squares + (1e-6 if flaw("a smoothing that is squared") else 1e-3)).sqrt()
        return flaw.store(flaw.sum(terms.flatten(1))[:, 0] / terms[0].numel())


class FocalLoss(LateFamily):
    """Each row's sum."""

    faults = (*_USUAL, TILE, "a frozen focus", "an epsilon in the logarithm")

    def arguments(self, draw: Draw) -> tuple[Tensor, ...]:
        return draw.data(310, 91).requires_grad_(), draw.cast(draw.integers(10, 310, 91) == 0)

    def reference(self, logits: Tensor, target: Tensor) -> Tensor:
        x, y = wide(logits), wide(target)
        p, entropy = x.sigmoid(), F.binary_cross_entropy_with_logits(x, y, reduction="none")
        loss = entropy * (1 - (p * y + (1 - p) * (1 - y))) ** 2
        return ((_ALPHA * y + (1 - _ALPHA) * (1 - y)) * loss).sum(-1).to(logits.dtype)

    def kernels(self) -> dict[str, Kernel]:
        def by_logarithms(x: Tensor, y: Tensor) -> Tensor:
            entropy = -torch.lerp(F.logsigmoid(-x), F.logsigmoid(x), y)
            miss = torch.lerp(x.sigmoid(), (-x).sigmoid(), y)
            return (entropy * miss.square() * (1 - _ALPHA + (2 * _ALPHA - 1) * y)).sum(-1)

        return {"PyTorch, in float32": widened(by_logarithms)}

    def planted(self, flaw: Flaw, x: Tensor, y: Tensor) -> Tensor:
        yes, no = flaw.step(x.sigmoid()), flaw.step((-x).sigmoid())
        logs = y * F.logsigmoid(x) + (1 - y) * F.logsigmoid(-x)
        logs = (logs.exp() + 1e-6).log() if flaw("an epsilon in the logarithm") else logs
        focus = (y * no + (1 - y) * yes) ** 2
        focus = focus.detach() if flaw("a frozen focus") else focus
        return flaw.store(flaw.sum(-logs * focus * (_ALPHA * y + (1 - _ALPHA) * (1 - y)))[:, 0])


class HuberLoss(LateFamily):
    """Each row's mean."""

    faults = (*_USUAL, LAST_ELEMENT, "a switch at 1", "a mean over the padded width")

    def arguments(self, draw: Draw) -> tuple[Tensor, ...]:
        return draw.data(56, 500), draw.weights(56, 500)

    def reference(self, x: Tensor, target: Tensor) -> Tensor:
        return F.huber_loss(x, target, reduction="none", delta=_DELTA).mean(-1)

    def kernels(self) -> dict[str, Kernel]:
        def by_clamping(x: Tensor, target: Tensor) -> Tensor:
            near = (x - target).clamp(-_DELTA, _DELTA)
            return (near * (x - target - near / 2)).mean(-1)

        def smooth(x: Tensor, target: Tensor) -> Tensor:
            return F.smooth_l1_loss(x, target, reduction="none", beta=_DELTA).mean(-1) * _DELTA

        return {"by clamping": widened(by_clamping), "by smooth L1": widened(smooth)}

    def planted(self, flaw: Flaw, x: Tensor, target: Tensor) -> Tensor:
        gap = flaw.step(x - target).abs()
        is_near = gap < (1 if flaw("a switch at 1") else _DELTA)
        terms = torch.where(is_near, gap * gap / 2, _DELTA * (gap - _DELTA / 2))
        width = x.shape[-1] + (-x.shape[-1] % 128 if flaw("a mean over the padded width") else 0)
        return flaw.store(flaw.sum(terms)[:, 0] / width)


class CosineLoss(LateFamily):
    faults = (*_USUAL, TILE, "a target's frozen norm", "norms saved in bfloat16")

    def arguments(self, draw: Draw) -> tuple[Tensor, ...]:
        return draw.data(75, 384), draw.weights(75, 384, mean=0.5)

    def reference(self, x: Tensor, target: Tensor) -> Tensor:
        return (1 - F.cosine_similarity(wide(x), wide(target), dim=-1)).to(x.dtype)

    def kernels(self) -> dict[str, Kernel]:
        def library(x: Tensor, target: Tensor) -> Tensor:
            return F.cosine_embedding_loss(x, target, x.new_ones(len(x)), reduction="none")

        return {"PyTorch, in float32": widened(library)}

    def planted(self, flaw: Flaw, x: Tensor, target: Tensor) -> Tensor:
        x, target = flaw.step(x), flaw.step(target)
        own, other = flaw.sum(x * x).sqrt(), flaw.sum(target * target).sqrt()
        other = other.detach() if flaw("a target's frozen norm") else other
        if flaw("norms saved in bfloat16"):
            own, other = own.bfloat16().float(), other.bfloat16().float()
        return flaw.store(1 - (flaw.sum(x * target) / (own * other))[:, 0])


class PreferenceLoss(LateFamily):
    """DPO, from the log-probabilities of the tokens of a chosen answer and of a rejected one."""

    faults = (*_USUAL, "labels shifted by one", "a mean over the tokens", "totals in bfloat16")

    def arguments(self, draw: Draw) -> tuple[Tensor, ...]:
        logits = draw.data(2, 10, 9, 160).requires_grad_()
        return logits, draw.integers(160, 2, 10, 9), draw.weights(10, scale=3)

    def reference(self, logits: Tensor, labels: Tensor, baseline: Tensor) -> Tensor:
        totals = wide(logits).log_softmax(-1).gather(-1, labels[..., None]).sum((-2, -1))
        return -F.logsigmoid(_BETA * (totals[0] - totals[1] - wide(baseline))).to(logits.dtype)

    def kernels(self) -> dict[str, Kernel]:
        def selective(logits: Tensor, labels: Tensor, baseline: Tensor) -> Tensor:
            logs = logits.gather(-1, labels[..., None])[..., 0] - logits.logsumexp(-1)
            return F.softplus(_BETA * (logs[1].sum(-1) - logs[0].sum(-1) + baseline))

        return {"PyTorch, in float32": widened(selective)}

    def planted(self, flaw: Flaw, logits: Tensor, labels: Tensor, baseline: Tensor) -> Tensor:
        labels = labels.roll(1, -1) if flaw("labels shifted by one") else labels
        shifted = logits - logits.detach().amax(-1, keepdim=True)
        logs = flaw.step(shifted.gather(-1, labels[..., None]) - flaw.sum(shifted.exp()).log())
        totals = logs.sum((-2, -1)) / (labels.shape[-1] if flaw("a mean over the tokens") else 1)
        totals = totals.bfloat16().float() if flaw("totals in bfloat16") else totals
        return flaw.store(-F.logsigmoid(_BETA * (totals[0] - totals[1] - baseline)))


FAMILIES = (
    JensenShannon(),
    TotalVariation(),
    FocalLoss(),
    HuberLoss(),
    CosineLoss(),
    PreferenceLoss(),
)
