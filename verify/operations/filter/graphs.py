"""Turns a graph's weights W into an operator. Each entry is the exact one, rounded once.

A degree is a row's sum. Entries are computed in double-double, and again in rationals wherever
that does not settle the rounding.
"""

import functools
import math
from collections.abc import Callable
from fractions import Fraction
from typing import Literal

import numpy as np

from verify.errors import InputError
from verify.io.entries import Entries
from verify.numerics.arrays import Floats, Indices, Sparse, is_symmetric
from verify.numerics.balls import two_sum
from verify.numerics.jit import compiled
from verify.numerics.lanes import fma
from verify.numerics.outward import UNIT, float_nearest
from verify.text import counted

Transform = Literal["laplacian", "normalized-laplacian", "normalized-adjacency", "random-walk"]
_SAFE_RANGE = 2.0**200  # Weights within this factor of 1 cause no underflow or overflow.


def transformed(graph: Sparse, name: str, note: Callable[[str], None]) -> Sparse:
    size, listed = graph.shape[0], graph.tocoo()
    rows, columns, weights = listed.row, listed.col, listed.data
    if name != "laplacian" and (weights < 0).any():
        at = (weights < 0).argmax()
        raise InputError(
            f"the weight from row {rows[at]} to column {columns[at]} is {weights[at]}, but {name} "
            'needs weights of at least 0; use "laplacian", or give the operator itself'
        )
    if sinks := int(np.count_nonzero(np.diff(graph.indptr) == 0)):
        kind = "columns" if name == "random-walk" else "rows"
        note(f"{name}: no edge leaves {counted(sinks, 'node')}, so those {kind} of A are zero")
    if name != "random-walk" and not is_symmetric(graph):
        note(f"{name}: the weights are not symmetric, and the degrees are the rows' sums")

    sums, nodes, off_diagonal = _Degrees(graph), np.arange(size), rows != columns
    if name == "random-walk":
        return Entries(graph.shape, columns, rows, sums.normalised(rows, rows, weights)).square()
    if name == "normalized-adjacency":
        return Entries(graph.shape, rows, columns, sums.normalised(rows, columns, weights)).square()
    rows, columns, weights = rows[off_diagonal], columns[off_diagonal], weights[off_diagonal]
    diagonal = sums.without_loops(relative=name != "laplacian")
    if name != "laplacian":
        weights = sums.normalised(rows, columns, weights)
    values = np.concatenate([-weights, diagonal])
    return Entries(graph.shape, np.append(rows, nodes), np.append(columns, nodes), values).square()


class _Degrees:
    """The degrees. In double-double, a sum of n terms errs by less than n^2 u^2 sum |term|."""

    def __init__(self, graph: Sparse) -> None:
        self._graph, sizes = graph, np.abs(graph.data)
        self._words = _row_sums(graph.indptr, graph.indices, graph.data)
        is_in_range = sizes.min(initial=1) > 1 / _SAFE_RANGE and sizes.max(initial=1) < _SAFE_RANGE
        # Bounds each result's relative error: three sums, and under 100 u^2 from the other steps.
        longest = float(np.diff(graph.indptr).max())
        self._error = (4 * longest**2 + 256) * UNIT**2 if is_in_range else math.inf
        self._exact = functools.cache(self._sum)

    def _sum(self, row: int, loops: bool) -> Fraction:
        span = slice(*self._graph.indptr[row : row + 2])
        terms = self._graph.data[span][loops | (self._graph.indices[span] != row)]
        return sum(map(Fraction, terms.tolist()), Fraction(0))

    def normalised(self, rows: Indices, columns: Indices, weights: Floats) -> Floats:
        """w / sqrt(d_i d_j), or 0 if no edge leaves j."""
        high, low = _quotients(weights, np.zeros_like(weights), rows, columns, self._words)
        for at in self._unsettled(high, low, np.abs(high)):
            below = self._exact(int(rows[at]), True) * self._exact(int(columns[at]), True)
            high[at] = _nearest_root(Fraction(weights[at]) ** 2 / below) if below else 0.0
        return np.asarray(high)

    def without_loops(self, relative: bool) -> Floats:
        """d_i - w_ii, or that over d_i."""
        high, low, size = self._words[2:].copy()
        if relative:
            nodes = np.arange(len(high))
            high, low = _quotients(high, low, nodes, nodes, self._words)
        for row in self._unsettled(high, low, high if relative else size):
            top = self._exact(row, False)
            high[row] = float_nearest(top / self._exact(row, True) if relative and top else top)
        return np.asarray(high)

    def _unsettled(self, high: Floats, low: Floats, sizes: Floats) -> list[int]:
        """The indices at which the exact value may lie half an ulp or more from `high`."""
        with np.errstate(all="ignore"):
            gap = np.abs(high) - np.nextafter(np.abs(high), 0)
            is_sure = np.abs(low) + 2 * self._error * sizes < gap / 2
            is_sure |= self._error * sizes == 0
        found: list[int] = np.flatnonzero(~is_sure).tolist()
        return found


def _nearest_root(square: Fraction) -> float:
    """The correctly rounded root: cut it to over 60 bits, with a sticky bit if it is inexact."""
    shift = 64 - (square.numerator.bit_length() - square.denominator.bit_length()) // 2
    scaled = square * Fraction(4) ** shift
    whole = math.isqrt(math.floor(scaled))
    return float_nearest((whole + Fraction(whole**2 != scaled, 2)) / Fraction(2) ** shift)


@compiled
def _row_sums(indptr: Indices, indices: Indices, data: Floats) -> Floats:
    """Five rows: each degree (high, low), that without its loop (high, low), and sum |w_ij|."""
    found = np.zeros((5, len(indptr) - 1))
    for row in range(len(indptr) - 1):
        high = low = loop = 0.0
        for entry in range(indptr[row], indptr[row + 1]):
            if indices[entry] == row:
                loop = data[entry]
            else:
                high, carry = two_sum(high, data[entry])
                low += carry
                found[4, row] += abs(data[entry])
        found[2, row], found[3, row] = two_sum(high, low)
        high, carry = two_sum(high, loop)
        found[0, row], found[1, row] = two_sum(high, low + carry)
    return found


@compiled
def _quotients(high: Floats, low: Floats, rows: Indices, columns: Indices, sums: Floats) -> Floats:
    """(high + low) / sqrt(d_i d_j), by one Newton step for the root and one for the quotient."""
    found = np.zeros((2, len(high)))
    for at in range(len(high)):
        i, j = rows[at], columns[at]
        if sums[0, i] and sums[0, j]:
            product = sums[0, i] * sums[0, j]
            rest = fma(sums[0, i], sums[0, j], -product)
            rest += sums[0, i] * sums[1, j] + sums[1, i] * sums[0, j]
            root = math.sqrt(product)
            root_low = (fma(-root, root, product) + rest) / (2 * root)
            quotient = high[at] / root
            left = fma(-quotient, root, high[at]) + (low[at] - quotient * root_low)
            found[0, at], found[1, at] = two_sum(quotient, left / root)
    return found
