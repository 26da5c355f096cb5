"""How a Horner step is shared out: the twin of kernels/filter/layout.cuh."""

import numpy as np

from verify.arithmetic.lanes import Lanes, item, load, splat
from verify.arrays import Floats
from verify.backends.base import Gpu, Launch
from verify.backends.jit import inlined

THREADS = 128


def transposed(coefficients: Floats) -> Floats:
    """Coefficients as the steps read them: adjacent channels of X C^T take adjacent factors."""
    return np.ascontiguousarray(coefficients.swapaxes(-1, -2))


def lanes_for(channels: int) -> int:
    """The channels that one GPU thread owns. On an H100, two beat both one and four."""
    return 1 if channels % 2 else 2


def gpu_step(gpu: Gpu, name: str, channels: int, width: int, **parameters: int) -> Launch:
    """The step in kernels/filter/`name`.cu, as launch(rows, *arguments)."""
    lanes = lanes_for(channels)
    shape = {"channels": channels, "lanes": lanes, "scalar": width == 1}
    launch = gpu.kernel(f"filter/{name}.cu", f"{name}_step", THREADS, **shape, **parameters)
    return lambda rows, *arguments: launch(rows * (channels // lanes), *arguments)


@inlined
def input_factor(x: Floats, row: int, channel: int, j: int, width: int) -> Lanes:
    """X's side of product j in X C^T, for the lanes from `channel`."""
    channels = x.shape[1]
    if width == 1:
        return load(x, row * channels + channel, channels - channel)
    return splat(item(x, row * channels + j))


@inlined
def coefficient_factor(c: Floats, plane: int, channel: int, j: int, width: int) -> Lanes:
    """C's side of that product, from one of a stack of transposed matrices."""
    if width == 1:
        return splat(item(c, plane))
    return load(c, (plane * width + j) * width + channel, width - channel)
