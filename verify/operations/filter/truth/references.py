"""The truth of a filter at one theta."""

import functools
from collections.abc import Callable

import numpy as np

from verify.backends.base import Backend, Gpu
from verify.backends.memory import Memory, Resident
from verify.backends.products import Product, threaded
from verify.checking.cache import NO_CACHE, Cache
from verify.checking.protocol.truth import AuditedRows, Balls, Deviations, ReferenceOutput, Truth
from verify.numerics.arrays import WORTH_A_LAUNCH, DeviceArray, Floats, Indices, host
from verify.operations.filter.plan.planner import Decision
from verify.operations.filter.plan.tiling import Tiling
from verify.operations.filter.polynomial import times_coefficient
from verify.operations.filter.problem import Filter, Theta
from verify.operations.filter.sizes import largest_size
from verify.operations.filter.truth.allowance import allowance
from verify.operations.filter.truth.audit import as_sizes, audit, cut_terms, refine
from verify.operations.filter.truth.cuts import cuts_for
from verify.operations.filter.truth.enclosure import prepare_enclosure
from verify.operations.filter.truth.recurrence import Recurrence
from verify.operations.filter.truth.system import System, system
from verify.operations.filter.truth.trials import expected
from verify.progress import track

# With fewer elements, tiles and a shorter enclosure cost more to prepare than they save.
LEAST_TUNED = 1 << 15
_OVERFLOW = (
    "the powers of the operator overflow, or the result does, so the error has no bound; "
    "scale the operator, the coefficients or the input down"
)


def enclosure_of(
    decision: Decision,
    stacked: System,
    x: Floats,
    magnitude: Floats,
    memory: Memory,
    tiles: Tiling | None,
) -> Callable[[], DeviceArray]:
    """What a check runs, and what a benchmark times."""
    cuts = cuts_for(decision, x, magnitude) if x.size >= LEAST_TUNED else None
    return prepare_enclosure(decision.problem, stacked, decision.scales[0], memory, tiles, cuts)


class FilterTruth(Truth):
    def __init__(
        self, decision: Decision, theta: Theta, backend: Backend, cache: Cache, tiles: Tiling | None
    ) -> None:
        self._problem = problem = decision.problem
        self._decision, self._theta, self._backend = decision, theta, backend
        shape = (problem.parts, problem.rows, problem.channels)
        stacked = functools.cache(lambda: problem.kept("system", lambda: system(problem, theta)))
        x = problem.aligned_input
        self._x = x = backend.upload(x) if x.size >= WORTH_A_LAUNCH else problem.input

        def enclose() -> list[Floats]:
            given = decision, stacked(), x, magnitude, Resident(backend), tiles
            return [enclosure_of(*given)()]

        def allow() -> list[Floats]:
            terms = problem.magnitudes
            of_terms = system(terms, theta) if problem.has_repeats else stacked()
            error, magnitude, overflows = allowance(terms, decision, of_terms, x)
            return [error, magnitude, np.asarray(overflows)]

        self._cache = problem.usable(cache)
        keeper = self._cache if isinstance(x, np.ndarray) else NO_CACHE
        error, magnitude, overflows = keeper.arrays(f"allowance at {theta.text}", allow)
        self._magnitude, errors = magnitude.reshape(shape), backend.upload(error.reshape(shape))
        # A GPU encloses in less time than a disk takes to read the result.
        keeper = NO_CACHE if isinstance(backend, Gpu) else self._cache
        (balls,) = keeper.arrays(f"enclosure at {theta.text}", enclose)
        high, low, radius = balls.reshape(3, *shape)
        self.is_finite = all(largest_size(own) < np.inf for own in (balls, magnitude))
        overflow = bool(overflows) or not self.is_finite
        self.references = [
            ReferenceOutput(
                Balls(high[part], low[part], radius[part], decision.scale),
                errors[part],
                decision.norm_allowances[part],
                overflow,
                _OVERFLOW,
            )
            for part in range(problem.parts)
        ]

    def refine(self, rows: Indices, budget: int) -> list[Balls] | None:
        return refine(self._problem, self._theta, rows, self._decision.scale, budget)

    def audit(self, rows: Indices, columns: Indices, budget: int) -> list[AuditedRows]:
        problem, decision = self._problem, self._decision
        cut = functools.partial(cut_terms, problem, decision.tails)
        sizes = as_sizes(host(self._magnitude[:, rows]), decision.scale)
        whole, sample = cut(problem.polynomial.degree), (rows, columns)
        given = whole, cut, sizes, self._theta, sample, self._backend, budget
        name = f"audit at {self._theta.text} of {rows.tolist()} and {columns.tolist()} in {budget}"
        return self._cache.value(name, list[AuditedRows], lambda: audit(*given))

    def trials(self) -> list[Deviations]:
        problem, degree = self._problem, self._decision.degree
        planned = problem.polynomial.words.high[: degree + 1]
        tails = self._decision.tails[:, degree]
        return expected(problem, self._x, self._theta, planned, Recurrence(), tails)

    def baseline(self) -> list[Floats]:
        name = f"baseline at {self._theta.text}"
        return list(self._cache.arrays(name, lambda: baseline(self._problem, self._theta)))


def baseline(problem: Filter, theta: Theta, product: Product = threaded) -> list[Floats]:
    """Evaluate each part in SciPy, at full degree. This is a cross-check, and not the truth."""
    e, polynomial, x = problem.direction, problem.polynomial, problem.input
    with np.errstate(all="ignore"):
        b = product(problem.operator if e is None else problem.operator + float(theta.value) * e)
        along = None if e is None else product(e)
        y, slope = np.zeros(problem.shape), np.zeros(problem.shape)
        for c in track(polynomial.words.high[::-1], "Running the FP64 baseline"):
            if along:
                slope = b(slope)
                slope += along(y)
            y = b(y)
            y += times_coefficient(x, c)
    return [y, slope][: problem.parts]
