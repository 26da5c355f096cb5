"""The truth of a series at one theta."""

from dataclasses import replace

import numpy as np

from verify.backends.base import Backend, Gpu
from verify.backends.memory import Memory
from verify.backends.products import Product, threaded
from verify.checking.cache import NO_CACHE, Cache
from verify.checking.protocol.truth import AuditedRows, Balls, Deviations, ReferenceOutput, Truth
from verify.numerics.arrays import Floats, Indices, host
from verify.numerics.formats import Arithmetic
from verify.numerics.outward import float_above, two_to, upward
from verify.operations.filter.polynomial import times_coefficient
from verify.operations.filter.problem import Theta
from verify.operations.filter.series.functions import Resolvent
from verify.operations.filter.series.plan.planner import Decision
from verify.operations.filter.series.plan.record import warning
from verify.operations.filter.series.problem import Series
from verify.operations.filter.series.truth import solvers
from verify.operations.filter.series.truth.allowance import allowance
from verify.operations.filter.series.truth.audit import audit, recurrence_of, refine, require_solved
from verify.operations.filter.series.truth.enclosure import prepare_enclosure
from verify.operations.filter.truth.trials import expected
from verify.progress import track

_OVERFLOW = "the series may overflow, so the error has no bound; scale the input down"


class SeriesTruth(Truth):
    def __init__(self, decision: Decision, theta: Theta, backend: Backend, cache: Cache) -> None:
        self._decision, self._theta, self._cache = decision, theta, cache
        self._backend = backend
        problem, keeper = decision.problem, NO_CACHE if isinstance(backend, Gpu) else cache
        (balls,) = keeper.arrays(
            f"enclosure at {theta.text}",
            lambda: [prepare_enclosure(decision, theta, Memory(backend))()],
        )
        planes = balls.reshape(3, problem.parts, *problem.shape)
        self.is_finite, errors = bool(np.isfinite(planes).all()), allowance(decision, theta)
        self.references = [
            ReferenceOutput(
                Balls(high, low, radius, decision.scale),
                backend.upload(errors[part]),
                decision.norm_allowances[part],
                decision.may_overflow or not (self.is_finite and np.isfinite(errors).all()),
                _OVERFLOW,
                advice=warning(decision),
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
        name = f"audit at {self._theta.text} of {rows.tolist()} and {columns.tolist()} in {budget}"
        given = (self._decision, self._theta, (rows, columns), self._backend, budget)
        return self._cache.value(name, list[AuditedRows], lambda: audit(*given))

    def for_users(self) -> Truth:
        return _OfAnySolver(self) if self._decision.problem.function else self

    def trials(self) -> list[Deviations]:
        decision = self._decision
        if not decision.problem.function:
            return self._expected(decision.problem)
        return self._expected(replace(decision.problem, arithmetic=Arithmetic()))

    def _expected(self, problem: Series) -> list[Deviations]:
        decision, basis = self._decision, self._decision.growth.basis
        ends, degree = basis.interval if problem.basis else None, decision.degree
        rule = recurrence_of(basis)._replace(ends=ends)
        planned = decision.whole.polynomial.words.high[: degree + 1]
        return expected(
            problem, problem.input, self._theta, planned, rule, decision.tails[:, degree]
        )

    def baseline(self) -> list[Floats]:
        name = f"baseline at {self._theta.text}"
        return list(self._cache.arrays(name, lambda: baseline(self._decision, self._theta)))


class _OfAnySolver(SeriesTruth):
    """The same enclosure, with limits in norm that no one algorithm sets."""

    def __init__(self, ours: SeriesTruth) -> None:
        vars(self).update(vars(ours))
        self.references = []
        for own, norm in zip(
            ours.references, solvers.norm_allowances(self._decision), strict=False
        ):
            with upward():
                each = float_above(norm * two_to(own.balls.scale))
            limits = {"allowance": np.full_like(own.allowance, each), "norm_allowance": norm}
            self.references.append(own._replace(**limits, must_beat_zeros=True))

    def trials(self) -> list[Deviations]:
        def of(part: int, model: Deviations) -> Deviations:
            high, *_, scale = self.references[part].balls
            with np.errstate(all="ignore"):
                truth = np.ldexp(host(high), -scale)
                return model._replace(granted=solvers.expected_norms(self._decision, part, truth))

        return [of(*each) for each in enumerate(self._expected(self._decision.problem))]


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
        totals = [np.zeros(problem.shape) for _ in state]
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
                total += times_coefficient(y, c)
    return totals
