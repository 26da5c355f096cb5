"""Steps of a kernel whose algorithm is declared, so that its roundings are counted.

They need no margin. Operands' errors pass through as in any other rule. Overflow is left to whoever
counts the roundings, who also knows which of its infinities do harm.
"""

import math
from typing import Any

import numpy as np

from verify.backends.fusion import along_axes, fused
from verify.backends.rows import running_sums
from verify.graph import one_word
from verify.graph.nodes import Roundings
from verify.graph.rounding import RMS, Step
from verify.graph.rules import elementwise
from verify.graph.rules.maps import form_of
from verify.graph.rules.rule import Noise, Rule
from verify.graph.rules.sums import unless_overflowed
from verify.graph.values import VAST, Plane, Value, choose, known, or_zero, up
from verify.numerics.arrays import Floats, finite_or_zero
from verify.numerics.formats import FLOAT32, Format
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


@along_axes
def _sums(x: Floats, *others: Floats | None) -> tuple[Any, ...]:
    """Of x, of its sizes, and of each other plane."""
    return tuple(None if own is None else own.sum() for own in (x, np.abs(x), *others))


@fused
def _bounded(
    total: Value, error: Floats | None, mass: Floats, terms: Any, is_first: Any
) -> tuple[Value, Floats, Any]:
    """A computed sum of n sizes is short by at most n u / (1 - n u) of it, and n u is below 2^-20.

    The first sum of a scan is its one term, and so is exact.
    """
    mass, radius, reach = (_padded(or_zero(own), terms) for own in (mass, *total[2:4]))
    if error is None:
        error = choose(is_first, 0.0, one_word.error_of_a_sum(terms, mass))
    variance = None if total.variance is None else np.fmin(total.variance, VAST)
    found = Value(*total[:2], known(up(radius + error)), known(up(reach + error)), variance)
    return found, mass + reach, np.isfinite(total.high).all()


def _padded(total: Plane, terms: Any) -> Plane:
    return total * (1 + 2 * (terms + 2) * UNIT)


def _summed(step: Step, x: Value) -> tuple[Value, Floats]:
    """The exact sum of finite terms, and a bound on the sum of their sizes in a kernel."""
    form = form_of(step.node, [x.high], None)
    is_first: Any = False
    if form.is_running:
        high, mass = form.apply(x.high), form.apply(np.abs(x.high))
        bounds = [None if own is None else form.apply(own) for own in x[2:]]
        is_first = _additions(step, x.high)[0] == 0
    else:
        high, mass, *bounds = _sums(step.node.options, x.high, *x[2:])
    low = error = None
    if step.words is not one_word:
        (high, low), error = step.words.total(form, [x.centre], _padded(mass, form.terms))
    total = Value(high, low, *bounds)
    found, most, is_finite = _bounded(total, error, mass, np.float64(form.terms), is_first)
    return found if is_finite else unless_overflowed(found, high), most


def _sum(step: Step, x: Value) -> Value:
    """Its additions scale it by one factor, so count them only if its terms are of one sign."""
    return _rounded(step, _summed(step, x)[0])


def _trial_sum(step: Step, noise: Noise, x: Floats) -> Floats:
    return _perturbed(step, noise, x.sum(axis=step.node.options, keepdims=True))


def _additions(step: Step, like: Floats) -> tuple[Floats, Floats]:
    """For each element of a scan: how many additions it has, and the most that one term meets."""
    (axis,) = step.node.options
    every = np.arange(like.shape[axis], dtype=float, like=like)
    every = every.reshape(-1, *[1] * (like.ndim - axis - 1))
    return every, np.minimum(every, _roundings(step).most)


def _deviations(step: Step, x: Floats, total: Floats) -> tuple[Floats, Floats, Floats]:
    """A scan's model: the deviation of each addition of a serial loop, whose errors later sums
    inherit; the share of their variance that this depth has; and the deviation of the last
    additions of a tree, which are all at the result's own size.

    No order rounds a line whose terms are all multiples of the ulp of the sum of their sizes.
    """
    (axis,), kind = step.node.options, step.format
    (_, mass), (every, met) = _sums((axis,), x), _additions(step, x)
    is_exact = _are_inexact((axis,), x, mass, kind=kind) == 0
    relative, squares = choose(is_exact, 0.0, RMS * kind.unit), running_sums(np.square(x), axis)
    levels = np.sqrt(np.minimum(met, math.log2(x.shape[axis]) / 2))
    each, last = _of_additions(x, total, squares, mass, relative, levels, _roundings(step).absolute)
    return each, met / np.maximum(every, 1), last


@along_axes
def _are_inexact(x: Floats, mass: Floats, *, kind: Format) -> Any:
    ulp = np.maximum(np.ldexp(kind.unit, np.frexp(mass)[1]), kind.eta)
    return np.count_nonzero(np.rint(x / ulp) * ulp != x)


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
    reach: Plane, mass: Floats, shrunk: Floats | None, every: Floats, growth: Floats, least: float
) -> tuple[Floats, Any]:
    """And whether a mass overflows. There `shrunk` bounds it, over `_SHRINK`."""
    flushed = every * least
    error = growth * (mass + flushed)
    if shrunk is not None:
        error = choose(mass < np.inf, error, growth * shrunk * _SHRINK)
    error = error + choose((error < TINY) & (growth > 0) & (mass > 0), ETA, 0.0)
    return known(up(reach + flushed + error)), (~np.isfinite(mass)).any()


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
    of_additions = every, growth, _roundings(step).absolute
    reach, overflows = _scan_reach(or_zero(found.reach), mass, None, *of_additions)
    if overflows:  # What the shrinking loses to underflow is far below that.
        sizes = np.abs(x.high) / _SHRINK + or_zero(x.reach) / _SHRINK
        shrunk = _padded(running_sums(sizes, axis), every)
        reach, _ = _scan_reach(or_zero(found.reach), mass, shrunk, *of_additions)
    found = found._replace(reach=reach)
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
