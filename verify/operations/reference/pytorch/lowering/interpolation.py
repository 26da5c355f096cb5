"""Resizing, and sampling on a grid."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor
from torch._decomp import decomposition_table

from verify.errors import InputError
from verify.graph.symbols import Symbol, constant
from verify.numerics.formats import Format
from verify.operations.reference.pytorch.lowering.table import (
    LOWERINGS,
    defines,
    gradients_of,
    name_of,
)

if TYPE_CHECKING:
    from verify.operations.reference.pytorch.tracer import Tracer

_RESIZES = (
    *("upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d", "upsample_bicubic2d"),
    *("_upsample_bilinear2d_aa", "_upsample_bicubic2d_aa"),
)
_NEAREST, _BICUBIC = 1, 2  # A grid's modes of interpolation,
_ZEROS, _REFLECTION = 0, 2  # and of padding.


def _cubic(distance: Symbol, a: float) -> Symbol:
    """Keys, Cubic convolution interpolation for digital image processing (1981), equation 4."""
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    far = ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a
    return (distance < 1).where(near, (distance < 2).where(far, 0))


def _taps(
    t: Tracer, name: str, kind: Format, old: int, new: int, is_aligned: bool, factor: float | None
) -> tuple[Symbol, Symbol]:
    """Places and weights, new elements by taps.

    There is a spare tap at each end, and a weight is a continuous function of the position. So it
    does not matter to which side of a whole number a kernel rounds that position.
    """
    is_cubic, is_smoothed = "cubic" in name, "_aa" in name
    scale = (old - 1) / max(new - 1, 1) * (new > 1) if is_aligned else 1 / (factor or new / old)
    if old == new > 1 and scale != 1:
        raise InputError("PyTorch's kernels differ on a scale that keeps the size; give the size")
    half = 0.0 if is_aligned and not is_smoothed else 0.5
    width, counts = max(scale, 1) if is_smoothed else 1, np.arange(new)[:, None] + half
    reach = math.ceil(width * (2 if is_cubic else 1))
    places = np.floor(counts * scale - half) + np.arange(-reach, reach + 2)
    position = constant(t.builder, counts, kind) * scale - half
    distance = abs(position - constant(t.builder, places, kind)) / width
    weights = _cubic(distance, -0.5 if is_smoothed else -0.75) if is_cubic else 1 - distance
    weights = weights if is_cubic else weights.maximum(0)
    if is_smoothed:
        weights = constant(t.builder, (places >= 0) & (places < old)).where(weights, 0)
        weights = weights / weights.sum(1)
    return constant(t.builder, places.clip(0, old - 1)), weights


def _resize(t: Tracer, arguments: dict[str, Any]) -> Symbol:
    """An axis at a time. The gradient goes back through the same taps."""
    name, is_gradient = name_of(arguments["operator"]), "grad_output" in arguments
    found = t(arguments["grad_output" if is_gradient else "x"])
    factors = [own for key, own in arguments.items() if key.startswith("scales")]
    shape, wanted = found.shape, tuple(t.result.shape)
    for axis, factor in zip(range(2, len(shape)), factors, strict=True):
        old, new = (wanted[axis], shape[axis]) if is_gradient else (shape[axis], wanted[axis])
        places, weights = _taps(t, name, found.kind, old, new, arguments["align_corners"], factor)
        outer, inner = math.prod(wanted[:axis]), math.prod(shape[axis + 1 :])
        places, weights = places.reshape(1, -1, 1), weights.reshape(new, -1, 1)
        if is_gradient:
            terms = (found.reshape(outer, new, 1, inner) * weights).reshape(outer, -1, inner)
            found = found.lifted(0).broadcast((outer, old, inner)).scatter_add(places, terms, 1)
        else:
            taken = found.reshape(outer, old, inner).gather(places, 1)
            found = (taken.reshape(outer, new, -1, inner) * weights).sum(2)
    return found if t.result.is_floating_point() else NotImplemented


LOWERINGS.update({name + end: _resize for name in _RESIZES for end in ("", "_backward")})


def _position(grid: Tensor, length: int, padding: int, is_aligned: bool) -> Tensor:
    """From the range -1 to 1, to elements."""
    span, edge = (length - 1, 0.0) if is_aligned else (length, 0.5)
    found = (grid + 1) * (span / 2)
    if padding == _REFLECTION and span:
        found = span - (found.remainder(2 * span) - span).abs()
    return found - edge if padding == _ZEROS else (found - edge).clamp(0, length - 1)


def _corners(position: Tensor, mode: int) -> Sequence[tuple[Tensor, Tensor | float]]:
    if mode == _NEAREST:
        return [(position.round(), 1.0)]
    below = position.floor()
    return [(below, below + 1 - position), (below + 1, position - below)]


@defines("grid_sampler_2d", "grid_sampler_3d")
def grid_sample(
    x: Tensor, grid: Tensor, interpolation_mode: int, padding_mode: int, align_corners: bool
) -> Any:
    if interpolation_mode == _BICUBIC:
        cubic = decomposition_table[torch.ops.aten.grid_sampler_2d.default]
        return cubic(x, grid, interpolation_mode, padding_mode, align_corners)
    extent, planes = x.shape[2:], x.flatten(2)
    along = grid.reshape(len(x), 1, -1, len(extent)).unbind(-1)[::-1]
    axes = [
        _corners(_position(own, length, padding_mode, align_corners), interpolation_mode)
        for own, length in zip(along, extent, strict=True)
    ]
    terms = []
    for corner in itertools.product(*axes):
        flat: Any = 0
        share: Any = 1.0
        for (place, weight), length in zip(corner, extent, strict=True):
            at = place.clamp(-1, length).long()
            flat = flat * length + at.clamp(0, length - 1)
            share = share * torch.where((at > -1) & (at < length), weight, 0.0).to(x.dtype)
        terms.append(planes.gather(2, flat.expand(-1, x.shape[1], -1)) * share)
    return torch.stack(terms).sum(0).view(*x.shape[:2], *grid.shape[1:-1])


@defines("grid_sampler_2d_backward", "grid_sampler_3d_backward")
def grid_sample_backward(
    grad_output: Tensor,
    x: Tensor,
    grid: Tensor,
    interpolation_mode: int,
    padding_mode: int,
    align_corners: bool,
) -> Sequence[Tensor]:
    options = interpolation_mode, padding_mode, align_corners
    return gradients_of(lambda x, grid: grid_sample(x, grid, *options), grad_output, x, grid)
