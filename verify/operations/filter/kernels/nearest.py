"""The `correctly-rounded` profile: the nearest binary64 to each element of the whole polynomial.

Each stage gives only elements that it proves, and leaves NaN for the next: on a GPU, the two fast
stages of `fast_nearest`; then the enclosure; then Arb; and last exact rationals, for ties and for
zeros that come of cancellation. The answer is unique, so it has the same bits everywhere.
"""

import dataclasses
import functools
import math
from collections.abc import Callable
from fractions import Fraction
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from verify import limits
from verify.backends.base import Backend, Gpu
from verify.backends.memory import Memory
from verify.backends.modes import default_modes
from verify.errors import CannotRunError, InputError
from verify.numerics.arrays import DeviceArray, Floats, beside, host
from verify.numerics.outward import TINY
from verify.numerics.precise import Span
from verify.operations.filter.kernels.fast_nearest import FastStages
from verify.operations.filter.kernels.job import Apply, Job
from verify.operations.filter.layout import cuda_sources
from verify.operations.filter.plan.planner import Decision, decide
from verify.operations.filter.problem import Filter, Theta
from verify.operations.filter.truth.audit import affordable_window
from verify.operations.filter.truth.enclosure import prepare_enclosure
from verify.operations.filter.truth.precise import HORNER, exactly, in_arb
from verify.operations.filter.truth.system import system

BUDGET = 30 * limits.AUDIT_BUDGET * 10**6  # Of multiply-adds, for the elements that are left.
_BITS = 384

P = TypeVar("P", bound=Filter)


class Nearest:
    backends = ("cpu", "cuda")
    is_control = False
    has_twin = True
    uncapturable = "it waits to learn whether an element is left unproved"

    def sources(self, backend: Backend) -> list[Path]:
        here = Path(__file__)
        fast = [here.with_name("fast_nearest.py"), *cuda_sources("nearest.cu")]
        return [here, *(fast if isinstance(backend, Gpu) else [])]

    def prepare(self, job: Job, memory: Memory) -> Apply:
        problem, xp = job.problem, memory.backend.xp
        shape, on_gpu = (problem.parts, *problem.shape), isinstance(memory.backend, Gpu)
        calls = [(t, FastStages(job, t, memory) if on_gpu else None) for t in problem.thetas]

        def apply(x: DeviceArray) -> list[DeviceArray]:
            outputs: list[DeviceArray] = []
            for theta, fast in calls:
                y, is_whole = fast(x) if fast else (xp.full(shape, np.nan), False)
                y = y.reshape(shape)
                if not is_whole:
                    _fill_unproved(y, _planned_for(job, host(x)), theta, Memory(memory.backend))
                outputs += list(y)
            return outputs

        return apply


@default_modes()
def _planned_for(job: Job, x: Floats) -> Decision:
    """The plan for this input, since the enclosure's scales depend on it."""
    if job.decision and np.array_equal(x, job.problem.input):
        return job.decision
    return decide(with_input(job.problem, x))


def with_input(problem: P, x: Floats) -> P:
    if not np.isfinite(x).all():
        raise InputError("an input that is not finite has no correctly rounded result")
    return dataclasses.replace(problem, values=x)


@default_modes()
def _fill_unproved(y: DeviceArray, decision: Decision, theta: Theta, memory: Memory) -> None:
    """Replace each NaN in y, using the enclosure, then Arb, then exact rationals."""
    problem = decision.problem
    enclose = prepare_enclosure(problem, system(problem, theta), decision.scales[0], memory)
    left = np.isnan(y)
    high, low, radius = host(enclose().reshape(3, *y.shape)[:, left])
    found = nearest_in(high, low, radius, decision.scale)
    if (open_ := np.isnan(found)).any() and (step := common_exponent(problem, theta)) is not None:
        found[open_] = on_grid(high[open_], low[open_], radius[open_], decision.scale, step)
    y[left] = beside(found, y)

    degree = problem.polynomial.degree
    precisely: list[Callable[..., Any]]
    precisely = [functools.partial(in_arb, extra=0, bits=_BITS, rule=HORNER), exactly]
    for evaluate in precisely:
        if not len(rows := host(np.flatnonzero(np.isnan(y).any(axis=(0, 2))))):
            return
        if (window := affordable_window(problem, rows, BUDGET)) is None:
            raise CannotRunError(
                f"{len(rows):,} rows hold ties, or terms that cancel, and settling them exactly is "
                "too much work; the kernel 'compensated' has no such limit"
            )
        found = np.frompyfunc(_nearest, 1, 1)(evaluate(problem, theta, window, degree))
        places = beside(rows, y)
        known = y[:, places]
        y[:, places] = np.where(np.isnan(known), beside(found.astype(float), y), known)


def nearest_in(high: Floats, low: Floats, radius: Floats, scale: int) -> Floats:
    """The binary64 that all of a scaled ball rounds to, or NaN. Rounding is monotone."""
    with np.errstate(all="ignore"):
        ends = [high + np.nextafter(low + sign * radius, sign * np.inf) for sign in (-1, 1)]
        least, most = (np.ldexp(end, -scale) for end in ends)
        # Below the normal range that rounded again, so start from ends that hold the ball.
        if (small := ~(np.minimum(abs(least), abs(most)) > TINY)).any():
            for end, scaled, sign in zip((least, most), ends, (-1, 1), strict=True):
                end[small] = np.ldexp(np.nextafter(scaled[small], sign * np.inf), -scale)
        return np.where((least == most) & np.isfinite(high + low + radius), least + 0.0, np.nan)


def common_exponent(problem: Filter, theta: Theta) -> int | None:
    """An e such that each true element is a multiple of 2^e, if all numbers are dyadic."""
    polynomial, pencil = problem.polynomial, problem.pencil
    if any(d & (d - 1) for d in (*polynomial.denominators, theta.value.denominator)):
        return None

    def lowest_bit(values: Floats) -> int:
        mantissas, exponents = np.frexp(values[values != 0])
        whole = np.ldexp(mantissas, 53).astype(np.int64)
        return int((np.frexp(whole & -whole)[1] + exponents - 54).min(initial=1024))

    in_b = min(
        lowest_bit(pencil.a), lowest_bit(pencil.e) + 1 - theta.value.denominator.bit_length()
    )
    terms = (k * in_b + 1 - d.bit_length() for k, d in enumerate(polynomial.denominators))
    return lowest_bit(problem.input) + int(min(terms))


def on_grid(high: Floats, low: Floats, radius: Floats, scale: int, step: int) -> Floats:
    """As `nearest_in`, for a truth that is a multiple of 2^step. This settles exact ties.

    A ball narrower than a quarter of that holds one multiple. In units of the step, `first` is an
    integer, and the rest is exact or rounded by far less than a quarter; so the sum is the truth,
    rounded once.
    """
    if not -1000 < step + scale < 1000 or step < -1022:
        return np.full_like(high, np.nan)
    with np.errstate(all="ignore"):
        high, low, radius = (np.ldexp(word, -step - scale) for word in (high, low, radius))
        first = np.rint(high)
        found = np.ldexp(first + np.rint(high - first + low), step) + 0.0
        return np.where((radius < 0.25) & np.isfinite(high + low), found, np.nan)


def _nearest(span: Span) -> float:
    def rounded(value: Fraction) -> float:
        try:
            return float(value) + 0.0  # Python rounds a quotient of integers once, ties to even.
        except OverflowError:
            return math.inf if value > 0 else -math.inf

    least, most = map(rounded, span)
    return least if least == most else math.nan
