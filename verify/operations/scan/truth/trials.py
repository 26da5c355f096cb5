"""Trial runs of a scan."""

import numpy as np

from verify.numerics.arrays import Floats
from verify.numerics.emulation import Emulation, scattered

# A block's length, and the lanes that share its total. Lanes undo a cancellation of neighbours.
_BLOCKS = (None, (8192, 32), (1024, 8), (64, 8))


def trial_scan(machine: Emulation, x: Floats, number: int) -> Floats:
    """A serial loop, or one within each block. Scaling makes each run round differently."""
    factor = 1 - scattered(number) / 2
    x, (rows, width) = machine.computed(x * factor), x.shape
    length, lanes = _BLOCKS[number % len(_BLOCKS)] or (width, 1)
    if length >= width:
        return machine.running_sums(x) / factor

    def total(terms: Floats) -> Floats:
        return machine.running_sums(terms)[..., -1]

    blocks = np.pad(x, ((0, 0), (0, -width % length))).reshape(rows, -1, length)
    totals = total(total(blocks.reshape(rows, -1, length // lanes, lanes).swapaxes(2, 3)))
    blocks[:, 1:, 0] = machine.computed(blocks[:, 1:, 0] + machine.running_sums(totals)[:, :-1])
    return machine.running_sums(blocks).reshape(rows, -1)[:, :width] / factor
