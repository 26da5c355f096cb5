"""The second limit: compares an error with the expected one, from trial runs.

All of this is an estimate. It can make a result suspect, but never fails one. See docs/verdicts.md.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from verify.checking.certificate import OverExpected
from verify.checking.judge.elements import ulp_of
from verify.checking.protocol.truth import ReferenceOutput, Trials
from verify.numerics.arrays import Floats, beside, host, row_blocks
from verify.numerics.formats import Format
from verify.numerics.jit import over_blocks
from verify.numerics.outward import ETA, LARGEST

FACTOR = 10  # By which an error may exceed that of the trial runs.


class Comparison(NamedTuple):
    ratios: OverExpected
    line: int  # The row or column that is farthest above its limit.


def compare(
    output: Floats, reference: ReferenceOutput, trials: Trials, result: Format, flush: bool
) -> Comparison:
    """The expected error is that of the worst trial run, or the result's rounding if that is more.

    Runs are made only until the error is within its limit, so a right result needs one or none.
    Further runs could only lower the ratios, so until all are made their lower ends are 0.
    """
    (high, low, _, scale), axis = reference.balls, trials.axis

    def error_of(values: Floats) -> Callable[[slice], Floats]:
        def error(rows: slice) -> Floats:
            scaled = beside(values[rows], high) * math.ldexp(1.0, scale)
            # A run that overflows, or whose order is worse than declared, shows no more than this.
            sizes: Floats = np.abs(scaled - high[rows] - low[rows])
            return np.fmin(sizes, reference.allowance[rows], out=sizes)

        return error

    def rounding(rows: slice) -> Floats:
        size = np.abs(high[rows])
        half = np.maximum(ulp_of(size, result, scale) / 2, ETA)
        return np.maximum(half, np.minimum(size, math.ldexp(result.tiny, scale))) if flush else half

    found, expected = _sizes(error_of(output), high, axis), _sizes(rounding, high, axis)
    for run in range(trials.runs + 1):
        with np.errstate(all="ignore"):
            ratios = np.nan_to_num(found / expected, nan=0.0, posinf=LARGEST) / FACTOR
        if ratios.max() <= 1 or run == trials.runs:
            break
        np.fmax(expected, _sizes(error_of(trials.run(run)), high, axis), out=expected)
    peak, rms = (
        (high if run == trials.runs else 0.0, high) for high in ratios.max(axis=1).tolist()
    )
    return Comparison(OverExpected(rms, peak), int(ratios.max(axis=0).argmax()))


def _sizes(errors: Callable[[slice], Floats], like: Floats, axis: int) -> Floats:
    """Of each line along the axis: the largest error, and the errors' 2-norm."""

    def block(rows: slice) -> Floats:
        with np.errstate(all="ignore"):
            # NumPy is slow to reduce across short rows.
            lines = errors(rows) if axis else errors(rows).T.copy()
            largest = lines.max(axis=1)
            shares = np.square(lines / np.maximum(largest, ETA)[:, None]).sum(axis=1)
            return np.stack([host(largest), host(largest * np.sqrt(shares))])

    blocks = over_blocks(block, row_blocks(like), like)
    if axis:
        return np.concatenate(blocks, axis=1)
    largest, norms = np.stack(blocks, axis=1)
    with np.errstate(all="ignore"):
        return np.stack([largest.max(axis=0), np.hypot.reduce(norms, axis=0)])
