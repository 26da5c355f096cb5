"""Checks a kernel's tile maxima, tile sums, scales and denominators against the enclosure.

It is for binary32 sums: the references here are binary64 sums over a tile, within `_SLACK`.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from verify.checking.certificate import Verdict
from verify.numerics.arrays import Floats, beside, host
from verify.operations.softmax.kernels.launches import NOTES
from verify.operations.softmax.problem import Softmax
from verify.operations.softmax.truth import SoftmaxTruth

_SLACK = 2.0**-36  # Above gamma(32,768 + 20), of the largest tile.


def _by_tile(plane: Floats, size: int, padding: float = 0.0) -> Floats:
    padded = np.pad(plane, ((0, 0), (0, -plane.shape[1] % size)), constant_values=padding)
    return padded.reshape(len(plane), -1, size)


def _references(
    problem: Softmax, truth: SoftmaxTruth, size: int
) -> Iterator[tuple[str, Floats, Floats | float]]:
    """For each intermediate result in `NOTES`: its name, its truth and its allowance."""
    (balls, allowance), rows = truth.references[0][:2], truth.rows
    order, sums, totals = problem.orders[0], problem.arithmetic.accumulate, 1 / rows.reciprocals
    x = problem.input if problem.is_stored else problem.storage.round(problem.input)
    x = beside(x, balls.high)
    tile_maxima = host(_by_tile(x, size, -np.inf).max(axis=2))
    yield "tile maxima", tile_maxima, 0.0
    yield "maxima", tile_maxima.max(axis=1, keepdims=True), 0.0
    if problem.epsilon:
        squares = host(_by_tile(x * x, size).sum(axis=2))
        relative = np.expm1((order.depth + 1) * sums.unit)
        yield "tile squares", squares, squares * relative + size * sums.eta
        yield "scales", rows.scales, rows.scale_allowances
    # An element's allowance covers its exponential's error and a whole row's additions.
    planes = balls.high, allowance
    exact, allowed = (host(_by_tile(plane, size).sum(axis=2)) * totals for plane in planes)
    yield "tile sums", exact, allowed
    # The reciprocal's bound is on the size of a logarithm, so it holds for the denominator too.
    yield "denominators", totals, totals * rows.reciprocal_allowances / rows.reciprocals


def checked(
    problem: Softmax, truth: SoftmaxTruth, notes: NDArray[Any], size: int, redoes: int
) -> tuple[Verdict, str, dict[str, Any]]:
    """The figures are each intermediate result's largest error over its allowance.

    A tile that redoes a whole row's reduction records no tile result for it.
    """
    absent, ratios = ((), NOTES[2:3], NOTES[:3])[redoes], dict[str, float | None]()
    verdict: Verdict = "pass"
    reason = ""
    with np.errstate(all="ignore"):
        for name, expected, allowed in _references(problem, truth, size):
            if name in absent:
                continue
            found = notes[NOTES.index(name), :, : expected.shape[1]].astype(np.float64)
            error = np.where(found == expected, 0.0, np.abs(found - expected))
            slack = (np.abs(expected) + allowed) * _SLACK if np.ndim(allowed) else 0.0
            ratio = float(np.where(error == 0, 0.0, error / allowed).max())
            ratios[name] = ratio if np.isfinite(ratio) else None
            is_bounded = np.isfinite(allowed)
            if len(wrong := np.argwhere(is_bounded & ~(error - slack <= allowed))):
                row, tile = wrong[0]
                sizes = f"is {found[row, tile]:.9g}, and the truth {expected[row, tile]:.9g}"
                return "fail", f"of the {name}, that of row {row}, tile {tile} {sizes}", ratios
            if not (is_bounded & (error + slack <= allowed)).all():
                verdict, reason = "undecided", f"the {name} are not proved within their allowance"
    return verdict, reason or f"{', '.join(ratios)}: within their allowances", ratios
