"""What a scan's arithmetic may lose. docs/scan.md has the formula and its proof.

Assumes that each result is a tree of rounded additions over its own terms, each term once, with no
overflow; and that it is then rounded to the storage type, to nearest.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from verify.checking.protocol.truth import DOWNWARD, UPWARD, Balls
from verify.numerics.arrays import Floats
from verify.numerics.formats import Arithmetic
from verify.numerics.jit import compiled, over_range
from verify.numerics.outward import ETA, TINY, UNIT, above

_EXPONENT_BITS = 0x7FF << 52
_SHRINK = 2.0**64


class _Constants(NamedTuple):
    unit: float  # Of the sums.
    flushed: float  # What one addition may lose to flushing.
    store: float  # Half an ulp of the storage type, over the power of two below a number.
    least_store: float  # And what storing may lose below its normal range.
    sum_limit: float  # A number of less size does not round to infinity in that type.
    store_limit: float


def _constants(arithmetic: Arithmetic) -> _Constants:
    storage, sums = arithmetic.storage, arithmetic.accumulate
    limits = (kind.largest * (1 + kind.unit / 4) for kind in (sums, storage))
    flushed = sums.tiny if arithmetic.flush else 0.0
    return _Constants(sums.unit, flushed, *arithmetic.storing(), *limits)


def input_losses(x: Floats, arithmetic: Arithmetic, is_stored: bool) -> Floats:
    """Bounds on how far each term moves before it is added. It has no columns if none can move."""
    kinds = arithmetic.formats
    if is_stored and arithmetic.accumulate.contains(arithmetic.storage) and not arithmetic.flush:
        return np.empty((len(x), 0))
    size, moved = np.abs(x), np.logical_or.reduce([kind.round(x) != x for kind in kinds])
    second_order = kinds[0].unit * kinds[1].unit if len(kinds) == 2 else 0.0
    relative = sum(kind.unit for kind in kinds) + second_order
    loss = moved * above(above(relative * size) + sum(kind.eta for kind in kinds))
    flushed = size < (max(kind.tiny for kind in kinds) if arithmetic.flush else 0.0)
    found: Floats = np.where(flushed, np.maximum(loss, size), loss)
    return found


@compiled
def _allow(
    start: int,
    stop: int,
    x: Floats,
    losses: Floats,
    truth: tuple[Floats, Floats, Floats],
    depth: int,
    constants: tuple[float, float, float, float, float, float],
    allowance: Floats,
    overflow_signs: NDArray[np.int8],
) -> None:
    """Every number here but the truth is a sum or a product of non-negative ones.

    In column j none has met more than 4 j + 16 roundings, which `growth` undoes. Only products can
    lose to underflow, and then the bound is below 2^-1021, where 2 ETA more covers both of them.
    """
    unit, flushed, store, least_store, sum_limit, store_limit = constants
    for row in range(start, stop):
        gamma = rising = falling = moved = shrunk = 0.0
        for j in range(x.shape[1]):
            if 0 < j <= depth:
                gamma += unit + gamma * unit
            rising, falling = rising + max(x[row, j], 0.0), falling - min(x[row, j], 0.0)
            moved += losses[row, j] if losses.shape[1] else 0.0
            growth, flush_loss = 1 + (8 * j + 32) * UNIT, j * flushed
            mass = rising + falling + moved + flush_loss
            shrunk += abs(x[row, j]) / _SHRINK if abs(x[row, j]) > 1 else 0.0
            summed = gamma * mass if mass and gamma else 0.0
            if mass == np.inf:  # What `shrunk` leaves out is far below one rounding.
                summed = gamma * (shrunk + (moved + flush_loss) / _SHRINK) * _SHRINK
            error = (moved + flush_loss + summed) * growth
            if error < 2 * TINY and (moved or (mass and gamma)):
                error += 2 * ETA
            high, spread = truth[0][row, j], abs(truth[1][row, j]) + truth[2][row, j] + error
            reach = (abs(high) + spread) * growth

            bound = error
            if store:
                power = np.int64(np.float64(reach).view(np.int64) & _EXPONENT_BITS).view(np.float64)
                bound = (error + max(store * power, least_store)) * (1 + 4 * UNIT)
            allowance[row, j] = bound if reach == reach else np.inf

            peak = max(reach, (mass + error) * growth)
            if not peak < min(sum_limit, store_limit) or high != high:
                slack = 2 * (reach - abs(high))
                if not ((rising + error) * growth < sum_limit and high + slack < store_limit):
                    overflow_signs[row, j] |= UPWARD
                if not ((falling + error) * growth < sum_limit and slack - high < store_limit):
                    overflow_signs[row, j] |= DOWNWARD


def allowance(
    x: Floats, losses: Floats, truth: Balls, arithmetic: Arithmetic, depth: int
) -> tuple[Floats, NDArray[np.int8]]:
    """The allowance, and the infinities that a correct kernel may give (`overflow_signs`)."""
    found = np.empty(x.shape), np.zeros(x.shape, np.int8)
    over_range(_allow, len(x), x, losses, truth[:3], depth, tuple(_constants(arithmetic)), *found)
    return found
