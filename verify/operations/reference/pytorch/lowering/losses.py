"""Losses and distances for which PyTorch has no decomposition, or only one that cancels."""

import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch._decomp import decomposition_table

from verify.errors import InputError
from verify.operations.reference.pytorch.lowering.table import defines, gradients_of

aten = torch.ops.aten
_MEAN = 1


@defines("soft_margin_loss_backward")
def soft_margin_backward(grad_output: Tensor, x: Tensor, target: Tensor, reduction: int) -> Tensor:
    found = -target * grad_output * (-target * x).sigmoid()
    return found / x.numel() if reduction == _MEAN else found


@defines("multi_margin_loss_backward")
def multi_margin_backward(
    grad_output: Tensor,
    x: Tensor,
    target: Tensor,
    p: int,
    margin: float,
    weight: Any,
    reduction: int,
) -> Tensor:
    loss = decomposition_table[aten.multi_margin_loss.default]
    return gradients_of(lambda x: loss(x, target, p, margin, weight, reduction), grad_output, x)[0]


@defines("multilabel_margin_loss_backward")
def multilabel_backward(grad_output: Tensor, x: Tensor, target: Tensor, reduction: int) -> Tensor:
    loss = decomposition_table[aten.multilabel_margin_loss_forward.default]
    return gradients_of(lambda x: loss(x, target, reduction)[0], grad_output, x)[0]


def _slopes(differences: Tensor, p: float) -> Tensor:
    """Of the norms along the last axis. Where one has a kink at zero, its slope is zero."""
    sizes, signs = differences.abs(), differences.sign()
    if p in (0, 1):
        return signs * p
    if p == math.inf:
        return signs * (sizes == sizes.amax(-1, keepdim=True))
    norms = torch.linalg.vector_norm(differences, p, -1, keepdim=True)
    found = differences / norms if p == 2 else signs * (sizes / norms) ** (p - 1)
    return torch.where(sizes == 0, 0.0, found)


@defines("_cdist_forward")
def cdist(x1: Tensor, x2: Tensor, p: float) -> Any:
    return torch.linalg.vector_norm(x1.unsqueeze(-2) - x2.unsqueeze(-3), p, -1)


@defines("_cdist_backward")
def cdist_backward(grad: Tensor, x1: Tensor, x2: Tensor, p: float) -> Tensor:
    if not (grad.numel() and x1.numel()):
        return x1.new_zeros(())
    return (grad.unsqueeze(-1) * _slopes(x1.unsqueeze(-2) - x2.unsqueeze(-3), p)).sum(-2)


def _pairs(x: Tensor) -> Sequence[Tensor]:
    return torch.triu_indices(len(x), len(x), 1, device=x.device).unbind()


@defines("_pdist_forward")
def pdist(x: Tensor, p: float) -> Any:
    first, second = _pairs(x)
    return torch.linalg.vector_norm(x[first] - x[second], p, -1)


@defines("_pdist_backward")
def pdist_backward(grad: Tensor, x: Tensor, p: float) -> Tensor:
    first, second = _pairs(x)
    terms = grad.unsqueeze(-1) * _slopes(x[first] - x[second], p)
    return torch.zeros_like(x).index_add(0, torch.cat([first, second]), torch.cat([terms, -terms]))


class _Trellis:
    """CTC's states: steps by members of the batch by labels, with a blank around each label.

    Source: Graves et al., Connectionist temporal classification (2006), section 4.
    """

    def __init__(
        self, log_probs: Tensor, targets: Tensor, steps: Any, lengths: Any, blank: int
    ) -> None:
        steps, lengths = ([int(n) for n in own] for own in (steps, lengths))
        rows = (
            torch.split(targets[: sum(lengths)], lengths) if targets.ndim == 1 else targets.unbind()
        )
        self.labels = targets.new_full((len(rows), 2 * max(lengths) + 1), blank).long()
        for labels, row, length in zip(self.labels, rows, lengths, strict=True):
            labels[1 : 2 * length : 2] = row[:length]
        self.labels = self.labels.to(device := log_probs.device)
        self.scores = log_probs.gather(2, self.labels.expand(len(log_probs), -1, -1))
        self.states = torch.arange(self.labels.shape[1], device=device)
        last = 2 * torch.tensor(lengths, device=device)[:, None]
        self.is_final = (self.states == last) | (self.states == last - 1)
        times = torch.arange(1, len(log_probs) + 1, device=device)[:, None, None]
        self.left = torch.tensor(steps, device=device)[:, None] - times  # Steps after each.

    def _spread(self, row: Tensor, way: int) -> Tensor:
        """A path stays, goes to the next label, or skips a blank between two that differ."""
        one, two = (
            F.pad(row, (2, 2), value=-math.inf).narrow(1, 2 - way * by, row.shape[1])
            for by in (1, 2)
        )
        two = two.masked_fill(self.labels == self.labels.roll(2 * way, 1), -math.inf)
        return torch.stack([row, one, two]).logsumexp(0)

    def forward(self) -> Tensor:
        """The logarithm of the weight of the paths up to each state, with its own score."""
        rows = [self.scores[0].masked_fill(self.states > 1, -math.inf)]
        for score in self.scores[1:]:
            rows.append(self._spread(rows[-1], 1) + score)
        return torch.stack(rows)

    def backward(self) -> Tensor:
        """The same for the paths from each state on, without its own score."""
        ends = self.scores.new_zeros(self.labels.shape).masked_fill(~self.is_final, -math.inf)
        rows = [ends]
        for step in range(len(self.scores) - 1, 0, -1):
            later = self._spread(rows[-1] + self.scores[step], -1)
            rows.append(torch.where(self.left[step] < 0, ends, later))
        return torch.stack(rows[::-1])


@defines("_ctc_loss")
def ctc_loss(
    log_probs: Tensor, targets: Tensor, input_lengths: Any, target_lengths: Any, blank: int
) -> tuple[Tensor, None]:
    trellis = _Trellis(log_probs, targets, input_lengths, target_lengths, blank)
    if (trellis.left[0] < 0).any():
        raise InputError("an input of length 0 is not covered")
    is_end = trellis.is_final & (trellis.left == 0)
    return -trellis.forward().masked_fill(~is_end, -math.inf).logsumexp((0, 2)), None


@defines("_ctc_loss_backward")
def ctc_loss_backward(
    grad: Tensor,
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Any,
    target_lengths: Any,
    neg_log_likelihood: Tensor,
    blank: int,
    zero_infinity: bool,
) -> Tensor:
    """As PyTorch has it, this is the gradient for the scores before a log-softmax."""
    trellis, loss = (
        _Trellis(log_probs, targets, input_lengths, target_lengths, blank),
        neg_log_likelihood[:, None],
    )
    shares = (trellis.forward() + trellis.backward() + loss).exp()
    found = log_probs.exp().scatter_add(2, trellis.labels.expand_as(shares), -shares)
    is_dropped = (trellis.left < 0) | ((loss == math.inf) & zero_infinity)
    return (found * grad[:, None]).masked_fill(is_dropped, 0.0)
