"""The two fast stages of correct rounding. Their bounds rest on the claim in nearest.cu."""

import functools
import math
from decimal import Decimal
from typing import NamedTuple, cast

import numpy as np

from verify.backends.base import Gpu
from verify.backends.memory import Memory
from verify.numerics.arrays import DeviceArray, Floats, sparse
from verify.numerics.outward import ETA, UNIT, ZERO, above, float_above, upward
from verify.numerics.words import Words
from verify.operations.filter.dispatch import Program, Run, on_gpu
from verify.operations.filter.kernels.job import Job
from verify.operations.filter.layout import LONG_ROW, segment_lengths
from verify.operations.filter.plan.majorant import Majorant
from verify.operations.filter.plan.schedule import TileCosts
from verify.operations.filter.plan.tiling import Pattern
from verify.operations.filter.problem import Filter, Theta
from verify.operations.filter.truth.system import System, system

# One-word ("rough") steps and dropped terms may each cost an ulp of the largest result, divided by
# this and by the number of elements. About one run in thirty then leaves an element unproved.
_MARGIN = 1 << 14
_HEADROOM = 1.5  # Other inputs may be this much larger than the planned one, at no cost.
_THREADS = 256


class Design(NamedTuple):
    degree: int  # The uniform stage drops the terms above it.
    fine: int  # The steps below this degree run in two words.
    terms: int  # The most terms in any sum.
    # No element of the uniform stage is off by more than gain max|X| + underflow.
    gain: float
    underflow: float


def costs(terms: int) -> tuple[float, float]:
    """The relative error g of a two-word step and of a one-word step. Both are exact floats."""
    return 2 * (terms + 3) ** 2 * UNIT**2, (terms + 2) * UNIT


def _envelope(words: Words) -> Floats:
    """An upper bound on each number's size, raised so that `rest` is within u^2 of it."""
    if not words.low.size:
        return np.abs(words.high)
    with np.errstate(over="ignore"):
        return above(np.abs(words.high) + np.abs(words.low) + words.rest / UNIT**2)


def design(problem: Filter, stacked: System) -> Design:
    """With P and Q_j the envelopes of B and of C_j, let t_j = |P^j|_inf |Q_j|_inf.

    Term j is at most t_j max|X| in every element. It meets the steps from j down to 0, each with
    two sums if a row is long, so they leave it within (exp(G) - 1) t_j max|X| for the sum G of
    their g. As G < 1/64, the factor is below 1.01 G. What `rest` adds is within the g's spare.
    A sum's underflow in step k is multiplied by P^k, and by the same factor; a long row's segments
    each have their own.
    """
    longest, words = int(np.diff(stacked.indptr).max()), problem.polynomial.words
    is_long, degree = longest > LONG_ROW, problem.polynomial.degree
    segment = max(LONG_ROW, int(segment_lengths(np.array(longest))))
    terms = min(longest, segment) + problem.polynomial.width
    sums_per_term, sums_per_row = (2, 1 + terms) if is_long else (1, 1)
    entries, sizes = _envelope(stacked.entries), _envelope(words)
    if not (np.isfinite(entries).all() and np.isfinite(sizes).all()):
        return Design(degree, degree + 1, terms, np.inf, np.inf)
    with upward():
        majorant = Majorant.of(sparse(entries, stacked.indices, stacked.indptr))
        powers = majorant.row_sums_of_powers(degree)
        norms = [max(sum(map(Decimal, row), ZERO) for row in c) for c in sizes.tolist()]
        t = np.array(powers, object) * norms
        tails = np.array([*np.cumsum(t[::-1])[::-1], ZERO])  # [k] sums the terms from k on.
        finely, roughly = (Decimal("1.01") * sums_per_term * Decimal(g) for g in costs(terms))
        aim = tails[0] * Decimal(UNIT) / (_MARGIN * problem.input.size)
        last = next(m for m in range(degree + 1) if tails[m + 1] <= aim)
        fine = next(k for k in range(1, degree + 2) if roughly * tails[k:].sum() <= aim)
        gain = finely * tails[:fine].sum() + roughly * tails[fine:].sum() + tails[last + 1]
        underflow = sum(powers, ZERO) * 3 * terms * sums_per_row * Decimal(ETA)
        return Design(last, fine, terms, float_above(gain), float_above(underflow))


def program(problem: Filter, stacked: System, plan: Design, radii: bool) -> Program:
    (high, low, rest), inexact = problem.polynomial.words, stacked.entries.low.size > 0
    g = np.where(np.arange(len(high)) < plan.fine, *costs(plan.terms))
    with np.errstate(under="ignore"):
        radius = above(g[:, None, None] * abs(high) + rest) * ((high != 0) | (rest != 0))
    steps = slice(None if radii else plan.degree + 1)
    planes = 3 if radii else 2
    in_weight = 1 if not inexact else 4 if radii else 2
    return Program(
        source="filter/nearest.cu",
        switches={"inexact": inexact, "radii": radii},
        planes=planes,
        result_planes=1,
        registers=(planes, in_weight),
        pattern=Pattern(stacked.indptr, stacked.indices),
        entries=stacked.entries,
        words=np.stack([high, radius, low] if radii else [high, low], axis=1)[steps],
        numbers=np.stack([g, np.append(g[0], g[:-1])], axis=1)[steps],
        shape=problem.shape,
        fine=plan.fine,
    )


class FastStages:
    """Both stages at one theta. Each gives the stacked parts, with NaN where it has no proof."""

    def __init__(self, job: Job, theta: Theta, memory: Memory) -> None:
        self._problem, self._memory, self._tiling = job.problem, memory, job.schedule.tiling
        self._stacked = system(job.problem, theta)
        self._design = design(job.problem, self._stacked)
        first = program(job.problem, self._stacked, self._design, radii=False)
        if self._tiling:  # This stage has its own degree and pattern, so it needs its own tiles.
            tile_costs = TileCosts(first.pattern, first.degree, job.problem, 1)
            self._tiling = tile_costs.best().tiling
        self._uniform = on_gpu(first, self._tiling, memory)
        self._expected = float(np.abs(job.problem.input).max()) * _HEADROOM
        gpu = cast(Gpu, memory.backend)
        self._find_largest = gpu.kernel("largest.cu", "largest", _THREADS)

    def __call__(self, x: DeviceArray) -> tuple[DeviceArray, bool]:
        """The result, and whether all is proved. To save a wait, max|X| is checked afterwards."""
        y = self.uniformly(x, self._expected)
        largest, in_y = self._largest(x, y)
        was_too_wide = math.isnan(in_y) and _HEADROOM**2 * largest < self._expected
        if was_too_wide or not largest <= self._expected:
            y = self.uniformly(x, largest)
            in_y = self._largest(x, y)[1]
        if math.isnan(in_y):
            y = np.where(np.isnan(y), self.with_radii(x), y)
            in_y = self._largest(x, y)[1]
        return y, not math.isnan(in_y)

    def _largest(self, x: DeviceArray, y: DeviceArray) -> list[float]:
        found, blocks = self._memory.backend.xp.zeros(2), min(y.size // (8 * _THREADS) + 1, 1024)
        self._find_largest(2 * blocks * _THREADS, x, x.size, y, y.size, found)
        sizes: list[float] = found.tolist()
        return sizes

    def uniformly(self, x: DeviceArray, largest: float) -> DeviceArray:
        """Round by one bound for all elements. It is too wide for those far below the largest."""
        gain, underflow = self._design[-2:]
        return self._uniform(x, float(above(cast(Floats, gain * largest + underflow))), 0.0)

    @functools.cached_property
    def _with_radii(self) -> Run:
        balls = program(self._problem, self._stacked, self._design, radii=True)
        return on_gpu(balls, self._tiling, self._memory)

    def with_radii(self, x: DeviceArray) -> DeviceArray:
        return self._with_radii(x, 2 * self._design.terms * ETA, 0.0)
