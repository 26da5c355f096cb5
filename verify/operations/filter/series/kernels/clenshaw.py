"""Our kernels and the controls, on a series."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from fractions import Fraction

import numpy as np

from verify import limits
from verify.backends.base import Backend, Gpu
from verify.backends.memory import Memory
from verify.backends.modes import default_modes
from verify.checking.protocol.kernels import Candidate
from verify.errors import CannotRunError, InputError
from verify.numerics.arrays import Resident, beside, host, sparse
from verify.operations.filter.kernels import controls
from verify.operations.filter.kernels.job import Apply, Recurrent
from verify.operations.filter.kernels.nearest import Nearest, nearest_in
from verify.operations.filter.kernels.profiles import PROFILES
from verify.operations.filter.plan.schedule import survey_of
from verify.operations.filter.series.plan.planner import Decision, decide
from verify.operations.filter.series.truth import folded
from verify.operations.filter.series.truth.audit import refine
from verify.operations.filter.series.truth.enclosure import prepare_enclosure

_BUDGET = 30 * limits.AUDIT_BUDGET * 10**6  # For the elements that the enclosure cannot round.


class Kernels:
    """All but the correctly rounded one run on M with its entries rounded once."""

    def __init__(self, decision: Decision) -> None:
        self._decision, problem, basis = decision, decision.problem, decision.growth.basis
        matrix, degree = folded.Folded(problem, basis), decision.degree
        indptr, indices = matrix.pencil[:2]
        operands = {"operator": matrix.at(Fraction(0))}
        operands |= {} if problem.direction is None else {"direction": matrix.along()}
        rounded = {
            n: sparse(w.high.copy(), indices.copy(), indptr.copy()) for n, w in operands.items()
        }
        for own in rounded.values():
            own.eliminate_zeros()
        terms = problem.with_terms(folded.terms(decision.whole.polynomial, degree))
        terms = replace(terms, operator=rounded["operator"], direction=rounded.get("direction"))
        self._survey = survey_of(terms, degree)
        self.job = Recurrent(terms, degree, self._survey.best(), folded.numbers(basis, degree))

    def applied(self, kernel: str, memory: Memory, job: Recurrent | None = None) -> Apply:
        if kernel in PROFILES:
            return PROFILES[kernel].prepare(job or self.job, memory)
        return functools.partial(_nearest, self._decision, memory.backend)

    def bound(
        self, kernel: str | controls.Control, memory: Memory, job: Recurrent | None = None
    ) -> Callable[[], list[Resident]]:
        """On the problem's own input."""
        problem, degree, _, numbers = self.job
        if isinstance(found := controls.CONTROLS.get(str(kernel), kernel), controls.Control):
            return found.bound(problem, degree, memory, numbers)
        return functools.partial(self.applied(found, memory, job), memory.input("X", problem.input))

    def candidates(self, backend: Backend) -> Iterator[Candidate]:
        on_gpu, schedule = isinstance(backend, Gpu), self.job.schedule
        for name in PROFILES:
            for each in (schedule, *(self._survey.rivals(schedule) if on_gpu else ())):
                build = functools.partial(self.bound, name, job=self.job._replace(schedule=each))
                yield Candidate(name, each.name if on_gpu else "as planned", build)
        build = functools.partial(self.bound, "correctly-rounded")
        yield Candidate("correctly-rounded", "as planned", build, uncapturable=Nearest.uncapturable)
        for name, control in controls.configurations(backend):
            build = functools.partial(self.bound, control)
            yield Candidate(name, control.describe(), build, control.library, is_control=True)


@default_modes()
def _nearest(decision: Decision, backend: Backend, x: Resident) -> list[Resident]:
    """What the enclosure proves, and then Arb. The enclosure's scale is planned for one input."""
    if not np.array_equal(given := host(x), decision.problem.input):
        if not np.isfinite(given).all():
            raise InputError("an input that is not finite has no correctly rounded result")
        decision = decide(replace(decision.problem, given_input=given))
    outputs = []
    for theta in decision.problem.thetas:
        balls = host(prepare_enclosure(decision, theta, Memory(backend))())
        high, low, radius = balls.reshape(3, -1, *x.shape)
        y = nearest_in(high, low, radius, decision.scale)
        if len(rows := np.flatnonzero(np.isnan(y).any(axis=(0, 2)))):
            for part, narrower in enumerate(refine(decision, theta, rows, _BUDGET) or ()):
                y[part, rows] = np.where(
                    np.isnan(y[part, rows]), nearest_in(*narrower), y[part, rows]
                )
        if left := int(np.isnan(y).sum()):
            raise CannotRunError(
                f"{left:,} elements are ties, or far smaller than the rest, and rounding them "
                "correctly is too much work; the kernel 'compensated' has no such limit"
            )
        outputs += list(beside(y, x))
    return outputs
