"""Trial runs of a scan."""

import numpy as np
from numpy.typing import NDArray

from verify.numerics.arrays import Floats
from verify.numerics.emulation import Emulation, scattered

# A block's length, and the lanes that share its total. Lanes undo a cancellation of neighbours.
_BLOCKS = (None, (8192, 32), (1024, 8), (64, 8))
_DOUBLING = 5  # The run that takes Hillis and Steele's order.


def trial_scan(machine: Emulation, x: Floats, number: int) -> Floats:
    """Scaling makes each run round differently. A row that no order rounds is left as it is."""
    factor = np.where(_is_exact(machine, x), 1.0, 1 - scattered(number) / 2)
    x = machine.computed(x * factor)
    if number == _DOUBLING:
        for distance in (1 << n for n in range((x.shape[1] - 1).bit_length())):
            x[:, distance:] = machine.computed(x[:, distance:] + x[:, :-distance])
        return x / factor
    return _in_blocks(machine, x, *(_BLOCKS[number % len(_BLOCKS)] or (x.shape[1], 1))) / factor


def _is_exact(machine: Emulation, x: Floats) -> NDArray[np.bool_]:
    """Whether a row's terms are all multiples of the ulp of the sum of their sizes."""
    sizes = np.abs(x)
    power = np.ldexp(0.5, np.frexp(sizes.sum(axis=1, keepdims=True))[1])
    return np.asarray((machine.computed(power + sizes) - power == sizes).all(axis=1))[:, None]


def _in_blocks(machine: Emulation, x: Floats, length: int, lanes: int) -> Floats:
    """A serial loop within each block."""
    rows, width = x.shape
    if length >= width:
        return machine.running_sums(x)

    def total(terms: Floats) -> Floats:
        return machine.running_sums(terms)[..., -1]

    blocks = np.pad(x, ((0, 0), (0, -width % length))).reshape(rows, -1, length)
    totals = total(total(blocks.reshape(rows, -1, length // lanes, lanes).swapaxes(2, 3)))
    blocks[:, 1:, 0] = machine.computed(blocks[:, 1:, 0] + machine.running_sums(totals)[:, :-1])
    return machine.running_sums(blocks).reshape(rows, -1)[:, :width]
