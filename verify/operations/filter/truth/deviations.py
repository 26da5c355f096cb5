"""A model of each element's error in a filter or a series, from its own recurrence.

It gives the error's shape alone, and is no bound. Trial runs give the scale.
"""

import math
from typing import Any

import numpy as np

from verify.backends.fusion import fused
from verify.graph.rounding import RMS
from verify.numerics.arrays import Floats, Indices, Sparse, beside
from verify.numerics.jit import compiled, over_rows
from verify.numerics.lanes import WIDTH, item, load, splat, store
from verify.operations.filter.polynomial import zeros_like_product
from verify.operations.filter.problem import Filter
from verify.operations.filter.sizes import largest_size
from verify.operations.filter.truth.launches import launch


def deviations(
    problem: Filter,
    x: Floats,
    matrix: Sparse,
    coefficients: Floats,
    delta: float,
    first: float,
    shift: float,
) -> Floats:
    """Of Horner's or Clenshaw's rule with this matrix, on whose diagonal `shift` has cancelled.

    Each step adds the variance of its roundings. In Horner's rule the variance so far passes
    through the squared entries. In Clenshaw's that would grow exponentially, though errors do not,
    since those of two steps cancel. So there it is spread over the neighbours, and keeps its total.
    """
    arithmetic, sizes = problem.arithmetic, (x, coefficients)
    powers = [math.frexp(largest_size(own))[1] for own in sizes]  # So squares stay in range.
    x, coefficients = (np.ldexp(own, -power) for own, power in zip(sizes, powers, strict=True))
    y = older = variance = zeros_like_product(x, coefficients[0])
    lost = np.ldexp(arithmetic.worst_underflow, -sum(powers)) ** 2 / 12
    units = (RMS * arithmetic.storage.unit) ** 2, (RMS * arithmetic.accumulate.unit) ** 2, lost
    for k in reversed(range(len(coefficients))):
        if (c := coefficients[k]).size == 1:
            total, squares = _of_a_multiple(x, c[0, 0], older, np.float64(delta))
        else:
            total, c = -delta * older, beside(c.T, x)
            total, squares = total + x @ c, np.square(total) + np.square(x) @ np.square(c)
        given = matrix.indices, matrix.data, y, variance, total, squares
        rule = 1.0 if k else first, abs(delta), shift, (1 + abs(delta)) ** -2
        if isinstance(x, np.ndarray):
            over_rows(_step, matrix.indptr, 4 * problem.channels, *given, rule, units)
        else:
            launch("deviations", y, matrix.indptr, *given, *map(float, (*rule, *units)))
        older, y, variance = y, total, squares
    found: Floats = np.ldexp(np.sqrt(np.fmin(variance, np.inf)), sum(powers))
    return found


@fused
def _of_a_multiple(x: Floats, c: Any, older: Floats, delta: Any) -> tuple[Floats, Floats]:
    """The sum of a step's dense terms, and that of their squares."""
    return x * c - delta * older, np.square(delta * older) + np.square(x * c)


@compiled
def _step(
    start: int,
    stop: int,
    indptr: Indices,
    indices: Indices,
    data: Floats,
    y: Floats,
    variance: Floats,
    total: Floats,
    squares: Floats,
    rule: tuple[float, float, float, float],
    units: tuple[float, float, float],
) -> None:
    """Adds the product to `total`, and turns the sum of its terms' squares into its variance.

    A term is stored about three times: its entry, its factor and their product. The partial sums
    are those of a serial loop over shuffled terms.
    """
    (factor, delta, shift, share), (stored, summed, lost) = rule, units
    channels = y.shape[1]
    carried = np.empty(channels)
    for row in range(start, stop):
        begin, end = item(indptr, row), item(indptr, row + 1)
        spread, count = 0.0, end - begin + 1
        for channel in range(0, channels, WIDTH):
            target, lanes, spread = row * channels + channel, channels - channel, 0.0
            sums, of_terms, old = (
                load(total, target, lanes),
                load(squares, target, lanes),
                splat(0.0),
            )
            for entry in range(begin, end):
                weight, source = item(data, entry), item(indices, entry) * channels + channel
                product = splat(factor * weight) * load(y, source, lanes)
                sums, of_terms = sums + product, of_terms + product * product
                spread += share * weight**2
                old = old + splat(share * weight**2) * load(variance, source, lanes)
            store(total, target, lanes, sums)
            store(squares, target, lanes, of_terms)
            store(carried, channel, lanes, old)
        for channel in range(channels):
            whole = total[row, channel] ** 2
            terms = squares[row, channel] + 2 * (factor * shift * y[row, channel]) ** 2
            own = stored * (3 * terms + whole) + summed * count * (whole / 3 + terms / 6)
            own += count * lost if terms else 0.0
            kept = max(delta - spread, 0.0) * variance[row, channel]
            squares[row, channel] = own + kept + carried[channel] * (1.0 if delta else factor**2)
