"""Losses and distances for which PyTorch has no decomposition, or only one that cancels."""

import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch._decomp import decomposition_table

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


def _paths(scores: Tensor, labels: Tensor) -> Tensor:
    """The logarithms of CTC's forward variables, steps by labels (Graves et al., ICML 2006)."""

    def moved(row: Tensor, by: int) -> Tensor:
        return F.pad(row, (by, 0), value=-math.inf)[: len(row)]

    may_skip = labels != F.pad(labels, (2, 0), value=-1)[: len(labels)]
    rows = [scores[0].masked_fill(torch.arange(len(labels), device=labels.device) > 1, -math.inf)]
    for score in scores[1:]:
        skipped = moved(rows[-1], 2).masked_fill(~may_skip, -math.inf)
        rows.append(torch.stack([rows[-1], moved(rows[-1], 1), skipped]).logsumexp(0) + score)
    return torch.stack(rows)


def _sequences(
    log_probs: Tensor, targets: Tensor, steps: Any, lengths: Any, blank: int
) -> list[tuple[Tensor, Tensor]]:
    """For each member of the batch, its labels with blanks between, and their scores by step."""
    steps, lengths = ([int(n) for n in own] for own in (steps, lengths))
    rows = targets[: sum(lengths)].split(lengths) if targets.ndim == 1 else targets.unbind()
    found = []
    for member, (row, count, length) in enumerate(zip(rows, steps, lengths, strict=True)):
        labels = torch.full((2 * length + 1,), blank, device=log_probs.device)
        labels[1::2] = row[:length]
        found.append((log_probs[:count, member].index_select(1, labels), labels))
    return found


@defines("_ctc_loss")
def ctc_loss(
    log_probs: Tensor, targets: Tensor, input_lengths: Any, target_lengths: Any, blank: int
) -> tuple[Tensor, None]:
    sequences = _sequences(log_probs, targets, input_lengths, target_lengths, blank)
    return -torch.stack([_paths(*own)[-1, -2:].logsumexp(0) for own in sequences]), None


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
    """Equation 16 there, as PyTorch has it: the gradient for scores before a log-softmax."""
    found = torch.zeros_like(log_probs)
    sequences = _sequences(log_probs, targets, input_lengths, target_lengths, blank)
    for member, (scores, labels) in enumerate(sequences):
        both = _paths(scores, labels) + _paths(scores.flip(0, 1), labels.flip(0)).flip(0, 1)
        shares = (both + neg_log_likelihood[member] - scores).exp()
        own = log_probs[: len(scores), member].exp().index_add(1, labels, -shares)
        found[: len(scores), member] = own * grad[member]
    is_dropped = (neg_log_likelihood == math.inf)[:, None]
    return found.masked_fill(is_dropped, 0.0) if zero_infinity else found
