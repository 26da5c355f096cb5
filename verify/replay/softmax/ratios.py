"""Rechecks a row of a softmax that is too wide for a witness, from its sampled columns.

log y_j is s x_j plus a constant. Without RMS, s is 1. With it, two columns give s for the others.
"""

import decimal
from decimal import Decimal
from fractions import Fraction

from verify.replay.elements import witnessed_balls
from verify.replay.intervals import Interval, point
from verify.replay.log import Json, Log
from verify.replay.softmax.decay import ROW_CONTEXT

_LOG_ERROR = Fraction(1, 10**38)  # A quotient and its logarithm, of at most 3,000, have 44 digits.


def recheck_ratios(witness: Json, row: int, is_rms: bool, log: Log) -> None:
    each = zip(witness["input"][str(row)], witnessed_balls(witness["outputs"][0], row), strict=True)
    logs = sorted((Fraction(float(x)), _logarithm(y)) for x, y in each if y.low > 0 and x != "-inf")
    if len(logs) < 2:
        return
    (least, bottom), (most, top), slope = logs[0], logs[-1], point(Fraction(1))
    if is_rms and least < most:
        rise = top.low - bottom.high, top.high - bottom.low
        slope = Interval(*(own / (most - least) for own in rise))
    holds = slope.high > 0 and all(
        y.meets(Interval(top.low - (most - x) * slope.high, top.high - (most - x) * slope.low))
        for x, y in logs
    )
    log.require(holds, f"the truths of row {row} are not in the ratios of a softmax")
    log.parts += 1
    log.leave("the sums of a softmax's rows that are too wide for a witness")


def _logarithm(y: Interval) -> Interval:
    with decimal.localcontext(ROW_CONTEXT):
        low, high = (Fraction((Decimal(own.numerator) / own.denominator).ln()) for own in y)
    return Interval(low - _LOG_ERROR, high + _LOG_ERROR)
