"""Steps of a kernel whose algorithm is declared, so that its roundings are counted.

They need no margin. Operands' errors pass through as in any other rule. Overflow is left to whoever
counts the roundings, who also knows which of its infinities do harm.
"""

import math
from typing import Any

import numpy as np

from verify.backends.fusion import fused
from verify.backends.rows import running_sums
from verify.graph import one_word
from verify.graph.nodes import Roundings
from verify.graph.rounding import RMS, Step
from verify.graph.rules import elementwise
from verify.graph.rules.maps import form_of
from verify.graph.rules.rule import Noise, Rule
from verify.graph.rules.sums import unless_overflowed
from verify.graph.values import VAST, Plane, Value, choose, known, or_zero, up
from verify.numerics.arrays import Floats, beside, finite_or_zero
from verify.numerics.formats import FLOAT32
from verify.numerics.outward import ETA, TINY, UNIT

_SHRINK = 2.0**64


def _roundings(step: Step) -> Roundings:
    assert step.node.roundings is not None
    return step.node.roundings


def _deviation(step: Step, size: Floats) -> Floats:
    _, expected, absolute = _roundings(step)
    found: Floats = expected * RMS * step.format.unit * size
    return found + np.minimum(size, absolute) if absolute else found


def _rounded(step: Step, x: Value) -> Value:
    """A rounding scales a number by 1 + d with |d| <= u, whose logarithm is within u / (1 - u)."""
    (count, expected, absolute), unit = _roundings(step), step.format.unit
    if not (count or absolute):
        return x
    growth = float(up(np.expm1(up(count * unit / (1 - unit)))))
    size, reach = finite_or_zero(np.abs(x.high)), or_zero(x.reach)
    reach = known(up(reach + growth * (size + reach) + (absolute + 2 * ETA)))
    if not expected:
        return x._replace(reach=reach)
    variance = np.fmin(or_zero(x.variance) + _deviation(step, size) ** 2, VAST)
    return x._replace(reach=reach, variance=variance)


def _perturbed(step: Step, noise: Noise, x: Floats) -> Floats:
    if not _roundings(step).expected:
        return x
    return x + noise(x, _deviation(step, finite_or_zero(np.abs(x))))


def _elementwise(step: Step, *operands: Value) -> Value:
    return _rounded(step, elementwise.enclose(step, *operands))


def _trial_elementwise(step: Step, noise: Noise, *x: Floats) -> Floats:
    return _perturbed(step, noise, elementwise.PLAIN[step.node.primitive](*x))


def _cast(step: Step, x: Value) -> Value:
    """Rounding to nearest moves a number by at most half an ulp, and not at all if it is held.

    With a count of 2, the number may be rounded to float32 on the way.
    """
    kind, size, reach = step.format, finite_or_zero(np.abs(x.high)), or_zero(x.reach)
    most = up(size + reach)
    error = kind.unit * np.ldexp(0.5, np.frexp(np.maximum(most, kind.tiny))[1])
    if _roundings(step).most > 1:
        error = error * (1 + FLOAT32.unit / kind.unit)
    error = np.maximum(error, ETA)
    if not step.is_last:
        is_held = (reach == 0) & (or_zero(x.low) == 0) & (kind.round(x.high) == x.high)
        error = choose(is_held, 0.0, np.minimum(error, np.maximum(kind.unit * most, kind.eta)))
    deviation = np.minimum(
        np.maximum(RMS * kind.unit * size, np.minimum(size, kind.eta / 3)), error
    )
    widened = reach + error
    if least := _roundings(step).absolute:  # It may become zero instead.
        is_subnormal = size - up(reach + np.abs(or_zero(x.low))) < least
        # A last cast's error must add to the reach, or `factors.unshared` would not hold.
        to_zero = reach + np.minimum(most, least) if step.is_last else size
        widened = choose(is_subnormal, np.maximum(widened, to_zero), widened)
        deviation = choose(size < least, size, deviation)
    variance = np.fmin(or_zero(x.variance) + (_roundings(step).expected * deviation) ** 2, VAST)
    return x._replace(reach=known(up(widened)), variance=variance)


def _trial_cast(step: Step, _: Noise, x: Floats) -> Floats:
    if not _roundings(step).expected:
        return x
    return choose(np.abs(x) < _roundings(step).absolute, 0.0, step.format.round(x))


@fused
def _widened(radius: Plane, reach: Plane, error: Floats) -> tuple[Floats, Floats]:
    return known(up(radius + error)), known(up(reach + error))


def _summed(step: Step, x: Value) -> tuple[Value, Floats]:
    """The exact sum of finite terms, and a bound on the sum of their sizes in a kernel.

    A computed sum of n sizes is short by at most n u / (1 - n u) of it, and n u is below 2^-20.
    """
    form = form_of(step.node, [x.high], None)

    def bound(sizes: Floats | None) -> Plane:
        return 0.0 if sizes is None else form.apply(sizes) * (1 + 2 * (form.terms + 2) * UNIT)

    mass, reach = bound(np.abs(x.high)), bound(x.reach)
    (high, low), error = step.words.total(form, [x.centre], mass)
    if form.is_running and step.words is one_word:  # The first sum is its one term.
        error[(slice(None),) * step.node.options[0] + (0,)] = 0.0
    radius, farthest = _widened(bound(x.radius), reach, error)
    variance = None if x.variance is None else np.fmin(form.apply(x.variance), VAST)
    found = Value(high, low, radius, farthest, variance)
    return found if np.isfinite(high).all() else unless_overflowed(found, high), mass + reach


def _sum(step: Step, x: Value) -> Value:
    """Its additions scale it by one factor, so count them only if its terms are of one sign."""
    return _rounded(step, _summed(step, x)[0])


def _trial_sum(step: Step, noise: Noise, x: Floats) -> Floats:
    return _perturbed(step, noise, x.sum(axis=step.node.options, keepdims=True))


def _additions(step: Step, like: Floats) -> tuple[Floats, Floats]:
    """For each element of a scan: how many additions it has, and the most that one term meets."""
    (axis,) = step.node.options
    every = np.arange(like.shape[axis], dtype=float).reshape(-1, *[1] * (like.ndim - axis - 1))
    return beside(every, like), beside(np.minimum(every, _roundings(step).most), like)


def _deviations(step: Step, x: Floats, total: Floats) -> tuple[Floats, Floats, Floats]:
    """A scan's model: the deviation of each addition of a serial loop, whose errors later sums
    inherit; the share of their variance that this depth has; and the deviation of the last
    additions of a tree, which are all at the result's own size.

    No order rounds a line whose terms are all multiples of the ulp of the sum of their sizes.
    """
    (axis,), kind = step.node.options, step.format
    mass, (every, met) = np.abs(x).sum(axis=axis, keepdims=True), _additions(step, x)
    ulp = np.maximum(np.ldexp(kind.unit, np.frexp(mass)[1]), kind.eta)
    is_exact = _is_multiple(x, ulp).all(axis=axis, keepdims=True)
    relative, squares = choose(is_exact, 0.0, RMS * kind.unit), running_sums(np.square(x), axis)
    levels = np.sqrt(np.minimum(met, math.log2(x.shape[axis]) / 2))
    each, last = _of_additions(x, total, squares, mass, relative, levels, _roundings(step).absolute)
    return each, met / np.maximum(every, 1), last


@fused
def _is_multiple(x: Floats, ulp: Floats) -> Any:
    return np.rint(x / ulp) * ulp == x


@fused
def _of_additions(
    x: Floats,
    total: Floats,
    squares: Floats,
    mass: Floats,
    relative: Floats,
    levels: Floats,
    least: float,
) -> tuple[Floats, Floats]:
    """Partial sums are about the result or the terms' norm in size. Its square may not fit."""
    norm = np.minimum(np.maximum(np.sqrt(squares), np.abs(x)), mass)
    each = relative * np.maximum(np.abs(total), norm) + least / 2
    return choose(x != 0, each, 0.0), each * levels


@fused
def _scan_reach(
    reach: Plane, flushed: Floats, error: Floats, growth: Floats, mass: Floats
) -> Floats:
    error = error + choose((error < TINY) & (growth > 0) & (mass > 0), ETA, 0.0)
    found: Floats = known(up(reach + flushed + error))
    return found


@fused
def _scan_variance(carried: Plane, share: Floats, inherited: Floats, last: Floats) -> Floats:
    found: Floats = np.fmin(carried + share * inherited + last**2, VAST)
    return found


def _cumsum(step: Step, x: Value) -> Value:
    """If no term meets more than d additions, their sum errs by at most (1 + u)^d - 1 times the
    sum of their sizes (Higham, Accuracy and Stability of Numerical Algorithms, 2nd ed., 4.2).

    An addition is exact where it underflows, unless it is flushed.
    """
    (found, mass), (every, met), kind = _summed(step, x), _additions(step, x.high), step.format
    growth, (axis,) = up(np.expm1(met * math.log1p(kind.unit))), step.node.options
    flushed = every * _roundings(step).absolute
    error = growth * (mass + flushed)
    if not np.isfinite(mass).all():  # What the shrinking loses to underflow is far below that.
        sizes = np.abs(x.high) / _SHRINK + or_zero(x.reach) / _SHRINK
        shrunk = running_sums(sizes, axis) * (1 + 2 * (every + 2) * UNIT)
        error = choose(mass < np.inf, error, growth * shrunk * _SHRINK)
    found = found._replace(reach=_scan_reach(or_zero(found.reach), flushed, error, growth, mass))
    if not _roundings(step).expected:
        return found
    each, share, last = _deviations(step, x.high, found.high)
    inherited = running_sums(np.square(each), axis)
    return found._replace(variance=_scan_variance(or_zero(found.variance), share, inherited, last))


def _trial_cumsum(step: Step, noise: Noise, x: Floats) -> Floats:
    (axis,) = step.node.options
    each, share, last = _deviations(step, x, total := running_sums(x, axis))
    error = np.sqrt(share) * running_sums(noise(x, each), axis) + noise(x, last)
    found: Floats = total + finite_or_zero(error)
    return found


RULES = {
    **dict.fromkeys(elementwise.RULES, Rule(_elementwise, _trial_elementwise, is_elementwise=True)),
    "cast": Rule(_cast, _trial_cast, is_elementwise=True),
    "sum": Rule(_sum, _trial_sum),
    "cumsum": Rule(_cumsum, _trial_cumsum),
}
