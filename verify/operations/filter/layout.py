"""What a Horner step shares between the CPU and the GPU: its order of sums, and its factors."""

import math
from pathlib import Path

import numpy as np

from verify.numerics.arrays import Floats, Indices
from verify.numerics.jit import inlined
from verify.numerics.lanes import Lanes, item, load, splat
from verify.resources import data_folder

# A longer row is summed in segments, and then their sums are, so that threads can share it.
LONG_ROW = 64
_LEAST_SEGMENT = 32
MOST_PLACES = 1024  # The limit on a tile's rows times the threads that share a row.


def segment_lengths(lengths: Indices) -> Indices:
    """The segment length for each long row. Near the square root, no thread has a long sum."""
    return np.maximum(np.sqrt(lengths).astype(np.int64) + 1, _LEAST_SEGMENT)


@inlined
def segment_length(length: int) -> int:
    return max(int(math.sqrt(length)) + 1, _LEAST_SEGMENT) if length > LONG_ROW else LONG_ROW


def transposed(coefficients: Floats) -> Floats:
    """Coefficients as the steps read them: adjacent channels of X C^T take adjacent factors."""
    return np.ascontiguousarray(coefficients.swapaxes(-1, -2))


def groups_of(channels: int) -> int:
    """The number of threads that share one row of a tile."""
    return channels // next(lanes for lanes in (4, 3, 2, 1) if channels % lanes == 0)


def cuda_sources(arithmetic: str) -> list[Path]:
    names = ("layout.cuh", "steps.cuh", "tiles.cuh", arithmetic)
    folder = data_folder("kernels")
    return [folder / "balls.cuh", *(folder / "filter" / name for name in names)]


@inlined
def input_factor(x: Floats, row: int, channel: int, j: int, width: int) -> Lanes:
    """X's side of product j in X C^T, for the lanes from `channel`."""
    channels = x.shape[1]
    if width == 1 < channels:
        return load(x, row * channels + channel, channels - channel)
    return splat(item(x, row * width + j))


@inlined
def coefficient_factor(
    c: Floats, plane: int, channel: int, j: int, width: int, channels: int
) -> Lanes:
    """C's side of that product, from one of a stack of transposed matrices."""
    if width == 1 == c.shape[2]:
        return splat(item(c, plane))
    return load(c, (plane * width + j) * channels + channel, channels - channel)
