"""The truth of a series at one theta."""

import numpy as np

from verify.backends.base import Backend, Gpu
from verify.backends.memory import Memory
from verify.backends.products import Product, threaded
from verify.checking.cache import NO_CACHE, Cache
from verify.checking.protocol.truth import AuditedRows, Balls, ReferenceOutput, Trials, Truth
from verify.numerics.arrays import Floats, Indices
from verify.operations.filter.problem import Theta
from verify.operations.filter.series.functions import Resolvent
from verify.operations.filter.series.plan.planner import Decision
from verify.operations.filter.series.plan.record import warning
from verify.operations.filter.series.truth.allowance import allowance
from verify.operations.filter.series.truth.audit import audit, refine, require_solved
from verify.operations.filter.series.truth.enclosure import prepare_enclosure
from verify.operations.filter.truth.trials import Recurrence, trials
from verify.progress import track

_OVERFLOW = "the series may overflow, so the error has no bound; scale the input down"
_FOREIGN = (
    'but an unknown algorithm has no allowance; set a limit in [accept], such as relative = "1e-12"'
)


class SeriesTruth(Truth):
    def __init__(self, decision: Decision, theta: Theta, backend: Backend, cache: Cache) -> None:
        self._decision, self._theta, self._cache = decision, theta, cache
        problem, keeper = decision.problem, NO_CACHE if isinstance(backend, Gpu) else cache
        (balls,) = keeper.arrays(
            f"enclosure at {theta.text}",
            lambda: [prepare_enclosure(decision, theta, Memory(backend))()],
        )
        planes = balls.reshape(3, problem.parts, *problem.input.shape)
        self.is_finite, errors = bool(np.isfinite(planes).all()), allowance(decision, theta)
        self.references = [
            ReferenceOutput(
                Balls(high, low, radius, decision.scale),
                backend.upload(errors[part]),
                decision.norm_allowances[part],
                decision.may_overflow or not (self.is_finite and np.isfinite(errors).all()),
                _OVERFLOW,
                advice=warning(decision),
                built_in_only=_FOREIGN if problem.function else "",
            )
            for part, (high, low, radius) in enumerate(planes.swapaxes(0, 1))
        ]

    def refine(self, rows: Indices, budget: int) -> list[Balls] | None:
        return refine(self._decision, self._theta, rows, budget)

    def audit(self, rows: Indices, columns: Indices, budget: int) -> list[AuditedRows]:
        problem = self._decision.problem
        if isinstance(problem.function, Resolvent) and self.is_finite:
            parts = [reference.balls for reference in self.references]
            require_solved(problem, problem.function.parameter, self._theta, parts, rows)
        name = f"audit at {self._theta.text} of {rows.tolist()} within {budget}"
        given = (self._decision, self._theta, rows, budget)
        return self._cache.value(name, list[AuditedRows], lambda: audit(*given))

    def trials(self) -> list[Trials]:
        decision, basis = self._decision, self._decision.growth.basis
        problem, planned = decision.problem, decision.whole.polynomial.words.high
        ends = basis.interval if problem.basis else None
        rule = Recurrence(basis.centre, basis.scale / 2, float(basis.delta), 0.5, ends)
        planned = planned[: decision.degree + 1]
        return trials(problem, self._theta, planned, rule, problem.judged_arithmetic)

    def baseline(self) -> list[Floats]:
        name = f"baseline at {self._theta.text}"
        return list(self._cache.arrays(name, lambda: baseline(self._decision, self._theta)))


def baseline(decision: Decision, theta: Theta, product: Product = threaded) -> list[Floats]:
    """The forward recurrence in SciPy, until the tail is below a rounding: only a cross-check."""
    problem, basis, x = decision.problem, decision.growth.basis, decision.problem.input
    is_seen = decision.tails[0] * 2**60 > decision.chosen.gain[0]
    count = max(int(np.count_nonzero(is_seen)), decision.degree) + 1
    e, centre, scale = problem.direction, float(basis.centre), float(basis.scale)
    with np.errstate(all="ignore"):
        b = product(problem.operator if e is None else problem.operator + float(theta.value) * e)
        along = None if e is None else product(e)
        state = older = [x, np.zeros_like(x)][: problem.parts]
        totals = [np.zeros_like(x) for _ in state]
        words = decision.whole.polynomial.words.high[:count]
        for k, c in enumerate(track(words, "Running the FP64 baseline")):
            if k:
                moved = [b(y) - centre * y for y in state]
                if along:
                    moved[1] += along(state[0])
                factor, back = (2 / scale, float(basis.delta)) if k > 1 else (1 / scale, 0.0)
                moved = [factor * m - back * o for m, o in zip(moved, older, strict=True)]
                older, state = state, moved
            for total, y in zip(totals, state, strict=True):
                total += y * c[0, 0] if len(c) == 1 else y @ c.T
    return totals
