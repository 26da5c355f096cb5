"""Resizing, and sampling on a grid."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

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
_A, _SMOOTHED_A = -0.75, -0.5  # The parameter of the cubic.


def _near(distance: Any, a: float) -> Any:
    return ((a + 2) * distance - (a + 3)) * distance * distance + 1


def _far(distance: Any, a: float) -> Any:
    return ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a


def _cubic(distance: Symbol, a: float) -> Symbol:
    """Keys, Cubic convolution interpolation for digital image processing (1981)."""
    return (distance < 1).where(_near(distance, a), (distance < 2).where(_far(distance, a), 0))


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
    weights = _cubic(distance, _SMOOTHED_A if is_smoothed else _A) if is_cubic else 1 - distance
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


def _padded(
    position: Tensor, length: int, padding: int, is_aligned: bool, gap: float = 0
) -> Tensor:
    """A period starts `gap` early, so that a whole position does not lie on its start."""
    span, edge = (length - 1, 0.0) if is_aligned else (length, 0.5)
    if padding == _REFLECTION and span:
        start = max(edge, gap)
        position = (
            span - ((position + start).remainder(2 * span) - (start - edge + span)).abs() - edge
        )
    return position if padding == _ZEROS else position.clamp(0, length - 1)


def _corners(
    grid: Tensor, length: int, mode: int, padding: int, is_aligned: bool
) -> list[tuple[Tensor, Tensor]]:
    """Places and weights along one axis. The grid runs from -1 to 1."""
    position = (grid + 1) * ((length - 1) / 2) if is_aligned else ((grid + 1) * length - 1) / 2
    if mode != _BICUBIC:
        position = _padded(position, length, padding, is_aligned)
    below = position.detach().floor()
    part, rest = position - below, below + 1 - position
    if mode == _NEAREST:
        taps = [(position.detach().round(), torch.ones_like(position))]
    elif mode == _BICUBIC:
        weights = _far(part + 1, _A), _near(part, _A), _near(rest, _A), _far(rest + 1, _A)
        places = (
            _padded(below + at, length, padding, is_aligned, 0.5).round() for at in (-1, 0, 1, 2)
        )
        taps = list(zip(places, weights, strict=True))
    else:
        taps = [(below, rest), (below + 1, part)]
    return [
        (
            place.clamp(0, length - 1).long(),
            torch.where((place > -1) & (place < length), weight, 0.0),
        )
        for place, weight in taps
    ]


@defines("grid_sampler_2d", "grid_sampler_3d")
def grid_sample(
    x: Tensor, grid: Tensor, interpolation_mode: int, padding_mode: int, align_corners: bool
) -> Tensor:
    extent, planes = x.shape[2:], x.flatten(2)
    along = grid.reshape(len(x), 1, -1, len(extent)).unbind(-1)[::-1]
    axes = [
        _corners(own, length, interpolation_mode, padding_mode, align_corners)
        for own, length in zip(along, extent, strict=True)
    ]
    terms = []
    for (flat, share), *others in itertools.product(*axes):
        for (place, weight), length in zip(others, extent[1:], strict=True):
            flat, share = flat * length + place, share * weight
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
