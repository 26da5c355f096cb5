"""The part of a softmax's error that a whole row shares, as far as a correct kernel explains it.

It is a factor, from the denominator, and with RMS a slope, from the scale. Neither averages out
along a row, and neither need be random, so a model of noise misses them. All this is an estimate.
"""

import math

import numpy as np

from verify.numerics.arrays import Floats, beside, finite_or_zero, host
from verify.operations.softmax.problem import Softmax

# A serial sum of n shuffled terms errs by a deviation of sqrt(n) u / 4. The judge allows twice
# what is explained, so this is about four and a half of those.
_ROOTS = 0.55
# In units of u. Data of few values drifts in any loop, so a small factor shows nothing.
_LEAST = 64
_LANES = (1, 2, 4, 8, 16, 32)  # Of loops that run on vectors.
_MATCH = 12  # In units of u: how far two such loops may differ through their exponentials.


def explained(problem: Softmax, x: Floats, truth: Floats, error: Floats) -> Floats:
    """Of some rows."""
    least = max(kind.tiny / kind.unit for kind in problem.arithmetic.formats)
    counts = truth > min(least, 1 / (2 * problem.width))
    relative = np.where(counts, finite_or_zero(error / truth), 0.0)
    count, sloped = counts.sum(axis=1, keepdims=True), np.zeros_like(relative)

    def mean(values: Floats) -> Floats:
        found: Floats = np.where(counts, values, 0.0).sum(axis=1, keepdims=True) / count
        return found

    if problem.epsilon:
        logs = np.where(counts, np.log(truth), 0.0)
        apart = logs - mean(logs)
        slope = host(finite_or_zero(mean(relative * apart) / mean(apart * apart)))
        # The root halves the error of the sum of squares.
        slope = -_of_a_sum(problem, np.square(x), -2 * slope, 0.0) / 2
        sloped = beside(slope, truth) * (logs - (truth * logs).sum(axis=1, keepdims=True))
    top = host(truth.max(axis=1, keepdims=True))
    # As exp(x - logsumexp(x)), which rounds that logarithm and then the sum with the maximum.
    others = np.abs(np.log(top)) + (0.0 if problem.epsilon else np.abs(host(x.max(1))[:, None]) / 2)
    if (rescales := problem.orders[0].rescales) > 1:  # On a ramp each exp errs the same way.
        others = others + float(problem.exp_ulps) * np.minimum(_rises(host(x)), rescales)
    factor = -_of_a_sum(problem, truth / beside(top, truth), -host(mean(relative - sloped)), others)
    found: Floats = truth * (sloped + beside(factor, truth))
    return found


def _rises(x: Floats) -> Floats:
    """How often a running maximum rises, from either end."""
    each = (np.diff(np.maximum.accumulate(own, axis=1)) > 0 for own in (x, x[:, ::-1]))
    found: Floats = np.max([own.sum(axis=1, keepdims=True) for own in each], axis=0)
    return found


def _of_a_sum(problem: Softmax, terms: Floats, error: Floats, others: Floats | float) -> Floats:
    """As much of each row's relative error as summing explains, with `others` units more.

    Terms that are alike, or small, round the same way, and a real loop shows that drift. With a
    declared depth it counts for any result. With none, it counts where the result has that very
    drift, so that a wrong factor cannot hide in the drift of a loop that the kernel does not have.
    """
    unit, width = problem.arithmetic.accumulate.unit, problem.width
    depth = problem.depths.passing
    bound = unit * np.hypot(min(max(_ROOTS * math.sqrt(width), _LEAST), depth / 2), others)
    if (np.abs(error) > bound).any():
        terms = host(terms)
        if problem.depths.outer is None:
            lanes = -(-width // (depth + 1))
            drifts = (_drift(problem, own, lanes) for own in (terms, terms[:, ::-1]))
            bound = bound + np.maximum(*map(np.abs, drifts))
        for lanes in _LANES:
            is_matched = np.abs(error - _drift(problem, terms, lanes)) <= _MATCH * unit
            bound = np.where(is_matched, np.inf, bound)
    return np.clip(error, -bound, bound)


def _drift(problem: Softmax, terms: Floats, lanes: int) -> Floats:
    """The relative error of a loop that adds each row in so many lanes."""
    kind = problem.arithmetic.accumulate.dtype
    held = np.pad(terms, ((0, 0), (0, -terms.shape[1] % lanes))).astype(kind)
    held = held.reshape(len(terms), -1, lanes)
    sums = held.cumsum(axis=1, dtype=kind)[:, -1].astype(np.longdouble).sum(axis=1)
    exact = held.astype(np.longdouble).reshape(len(terms), -1).sum(axis=1)
    return finite_or_zero(((sums - exact) / exact).astype(float)[:, None])
