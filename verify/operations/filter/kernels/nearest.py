"""The `correctly-rounded` profile: the nearest binary64 to each element of the whole polynomial.

Each stage gives only elements that it proves, and leaves NaN for the next: on a GPU, the fast balls
of kernels/filter/nearest.cu; then the enclosure; then Arb; and last exact rationals, for ties and
for zeros that come of cancellation. The answer is unique, so it has the same bits everywhere.
"""

import dataclasses
import functools
import math
from collections.abc import Callable
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from verify import limits
from verify.arithmetic.outward import ETA, TINY, UNIT, above
from verify.arrays import Floats, Resident, beside, host
from verify.backends.base import Backend, Gpu
from verify.backends.memory import Memory
from verify.errors import CannotRunError
from verify.operations.filter.dispatch import Program, on_gpu
from verify.operations.filter.kernels.job import Apply, Job
from verify.operations.filter.layout import LONG_ROW, cuda_sources, segment_lengths
from verify.operations.filter.plan.planner import Decision, decide
from verify.operations.filter.plan.schedule import Survey
from verify.operations.filter.plan.tiling import Pattern
from verify.operations.filter.problem import Filter, Theta
from verify.operations.filter.truth.audit import affordable_window
from verify.operations.filter.truth.enclosure import prepare_enclosure
from verify.operations.filter.truth.precise import Span, exactly, in_arb
from verify.operations.filter.truth.system import System, system

_BUDGET = 30 * limits.AUDIT_BUDGET * 10**6  # Of multiply-adds, for the elements that are left.
_BITS = 384
# Steps are rough while their terms are below the whole by this, times the number of elements.
# Then about one run in thirty leaves an element for the enclosure.
_MARGIN = 1 << 13


class Nearest:
    backends = ("cpu", "cuda")
    is_control = False
    has_twin = True
    uncapturable = "it waits to learn whether an element is left unproved"

    def sources(self, backend: Backend) -> list[Path]:
        return [Path(__file__), *(cuda_sources("nearest.cu") if isinstance(backend, Gpu) else [])]

    def prepare(self, job: Job, memory: Memory) -> Apply:
        problem, xp = job.problem, memory.backend.xp
        shape = (problem.parts, *problem.input.shape)
        fast = _fast_stage(job, memory) if isinstance(memory.backend, Gpu) else None

        def apply(x: Resident) -> list[Resident]:
            outputs: list[Resident] = []
            for call, theta in enumerate(problem.thetas):
                y = fast(x, call).reshape(shape) if fast else xp.full(shape, np.nan)
                if math.isnan(y.sum()):
                    _settle(y, *_about(job, host(x)), theta, Memory(memory.backend))
                outputs += list(y)
            return outputs

        return apply


def fine_steps(problem: Filter, decision: Decision) -> int:
    """Only a matter of speed: whatever it is, an element is proved or is left."""
    wholes = decision.tails[:, 0] + [decision.sizes[0], 0][: problem.parts]
    share = wholes / (_MARGIN * problem.input.size)
    return 1 + int(np.argmax((decision.tails <= share[:, None]).all(axis=0)))


def program(problem: Filter, stacked: System, fine: int) -> tuple[Program, float]:
    """With the bound on a sum's underflow. nearest.cu states what each number must be."""
    lengths, (high, low, rest) = np.diff(stacked.indptr), problem.polynomial.words
    longest = max(LONG_ROW, int(segment_lengths(lengths.max())))
    n = min(int(lengths.max()), longest) + problem.polynomial.width
    is_fine = np.arange(len(high)) < fine
    g = np.where(is_fine, 2 * (n + 3) ** 2 * UNIT**2, (n + 2) * UNIT)  # Exact.
    with np.errstate(under="ignore"):
        radius = np.where(
            (high == 0) & (rest == 0), 0.0, above(g[:, None, None] * abs(high) + rest)
        )
    found = Program(
        source="filter/nearest.cu",
        switches={"inexact": stacked.entries.low.size > 0},
        planes=3,
        result_planes=1,
        registers=(3, 4 if stacked.entries.low.size else 1),
        pattern=Pattern(stacked.indptr, stacked.indices),
        entries=stacked.entries,
        words=np.stack([high, radius, low], axis=1),
        numbers=np.stack([g, np.append(g[0], g[:-1])], axis=1),
        shape=(problem.rows, problem.channels),
        fine=fine,
    )
    return found, 2 * n * ETA


def _fast_stage(job: Job, memory: Memory) -> Callable[[Resident, int], Resident]:
    problem, fine = job.problem, fine_steps(job.problem, job.decision)
    programs = [program(problem, system(problem, theta), fine) for theta in problem.thetas]
    tiling = job.schedule.tiling
    if tiling and problem.parts == 2:  # The stacked system has a pattern of its own.
        tiling = Survey(programs[0][0].pattern, job.degree, problem.channels, 2).best().tiling
    runs = [(on_gpu(each, tiling, memory), underflow) for each, underflow in programs]
    return lambda x, call: runs[call][0](x, runs[call][1], 0.0)


def _about(job: Job, x: Floats) -> tuple[Filter, Decision]:
    """The enclosure's scales are planned for one input."""
    if np.array_equal(x, job.problem.input):
        return job.problem, job.decision
    if not np.isfinite(x).all():
        raise CannotRunError("an input that is not finite has no correctly rounded result")
    problem = dataclasses.replace(job.problem, given_input=x)
    return problem, decide(problem)


def _settle(y: Resident, problem: Filter, decision: Decision, theta: Theta, memory: Memory) -> None:
    """Replaces each NaN."""
    enclose = prepare_enclosure(problem, system(problem, theta), decision.scales[0], memory)
    left = np.isnan(y)
    high, low, radius = host(enclose().reshape(3, *y.shape)[:, left])
    y[left] = beside(nearest_in(high, low, radius, decision.scale), y)

    degree = problem.polynomial.degree
    precisely: list[Callable[..., Any]] = [functools.partial(in_arb, extra=0, bits=_BITS), exactly]
    for evaluate in precisely:
        if not len(rows := host(np.flatnonzero(np.isnan(y).any(axis=(0, 2))))):
            return
        if (window := affordable_window(problem, rows, _BUDGET)) is None:
            raise CannotRunError(
                f"{len(rows):,} rows hold ties, or terms that cancel, and settling them exactly is "
                "too much work; the kernel 'compensated' has no such limit"
            )
        found = np.frompyfunc(_nearest, 1, 1)(evaluate(problem, theta, window, degree))
        places = beside(rows, y)
        y[:, places] = np.where(
            np.isnan(y[:, places]), beside(found.astype(float), y), y[:, places]
        )


def nearest_in(high: Floats, low: Floats, radius: Floats, scale: int) -> Floats:
    """The binary64 that all of a scaled ball rounds to, or NaN. Rounding is monotone."""
    with np.errstate(all="ignore"):
        ends = [high + np.nextafter(low + sign * radius, sign * np.inf) for sign in (-1, 1)]
        least, most = (np.ldexp(end, -scale) for end in ends)
        # Below the normal range that rounded again, so start from ends that hold the ball.
        small = ~(np.minimum(abs(least), abs(most)) > TINY)
        for end, scaled, sign in zip((least, most), ends, (-1, 1), strict=True):
            end[small] = np.ldexp(np.nextafter(scaled[small], sign * np.inf), -scale)
        return np.where((least == most) & np.isfinite(high + low + radius), least + 0.0, np.nan)


def _nearest(span: Span) -> float:
    def rounded(value: Fraction) -> float:
        try:
            return float(value) + 0.0  # Python rounds a quotient of integers once, ties to even.
        except OverflowError:
            return math.inf if value > 0 else -math.inf

    least, most = map(rounded, span)
    return least if least == most else math.nan
