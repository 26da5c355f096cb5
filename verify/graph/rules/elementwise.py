"""Arithmetic and functions.

One bound serves twice. If each operand is within some distance of its centre, `_spread` says how
far the exact result is from the result at the centres. With the operands' radii that gives the
enclosure. With their reaches, and the kernel's own rounding added, it gives the allowance.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from verify.backends.fusion import fused
from verify.graph import one_word
from verify.graph.one_word import FLOOR, Centre, Rounded
from verify.graph.rounding import RMS, Step, margin, underflow, with_overflow
from verify.graph.rules.functions import CANCELLING, FUNCTIONS, Accuracy
from verify.graph.rules.rule import Noise, Rule
from verify.graph.values import PLAUSIBLE, VAST, Plane, Value, choose, known, or_zero, up
from verify.numerics.arrays import Floats
from verify.numerics.formats import FLOAT32, INTEGER

_ARITHMETIC: dict[str, Any] = {"add": np.add, "multiply": np.multiply, "divide": np.divide}
PLAIN = _ARITHMETIC | one_word.FUNCTIONS
_DIVISION = Accuracy(2)  # As by a reciprocal, or by CUDA's fast division.
_LARGEST_SHIFT = 1024.0


def _spread(name: str, x: Sequence[Floats], r: Sequence[Plane]) -> Plane:
    """FLOOR pays for underflow, wherever the result can move at all."""
    if name == "add":
        return r[0] + r[1]
    if name in FUNCTIONS:
        function = FUNCTIONS[name]
        slope = function.slope(x[0], up(r[0]) + np.abs(x[0]) * 2.0**-50) + 2.0**-1070
        found = np.minimum(r[0] * slope, function.cap(r[0], slope))
        # With no bound, the operand may be an infinity or a NaN.
        return choose(r[0] == 0, 0.0, choose(r[0] < np.inf, found + FLOOR, np.inf))
    a, b = np.abs(x[0]), np.abs(x[1])
    if name == "multiply":
        found = r[0] * (b + r[1]) + a * r[1]
        is_fixed = (r[0] + r[1] == 0) | (a + r[0] == 0) | (b + r[1] == 0)
    else:  # a'/b' - a/b is ((a' - a) - (b' - b) a/b) / b'.
        least = np.maximum(b * (1 - 2.0**-50) - r[1], 0.0)
        found = (r[0] + (a / b + 2.0**-1070) * r[1] + 2.0**-1070) / least
        is_fixed = (r[0] + r[1] == 0) | ((a + r[0] == 0) & (least > 0))
    return choose(is_fixed & (found < np.inf), 0.0, found + FLOOR)


def _carried(name: str, x: Sequence[Floats], variances: Sequence[Plane], result: Floats) -> Plane:
    """The operands' variances, by the squared derivatives."""
    if name == "add":
        return variances[0] + variances[1]
    if name == "multiply":
        return variances[0] * (x[1] ** 2 + variances[1]) + x[0] ** 2 * variances[1]
    if name == "divide":
        return (variances[0] + result**2 * variances[1]) / x[1] ** 2
    function, deviation = FUNCTIONS[name], np.sqrt(variances[0])
    slope = function.slope(x[0], np.minimum(deviation, np.minimum(np.abs(x[0]), 1.0) / 8))
    cap = np.inf if name in ("exp", "expm1") else function.cap(deviation, slope)
    return choose(deviation == 0, 0.0, np.fmin(deviation * slope, cap) ** 2)


class _Own(NamedTuple):
    """A kernel's rounding at this step: at most `relative` times a size, and `absolute`."""

    relative: Plane
    absolute: Plane
    underflow: float
    share: float  # Its deviation, over that worst case.


def _own(step: Step, x: Floats) -> _Own:
    name, kind = step.node.primitive, step.format
    if name == "add":  # A sum that is subnormal is exact.
        return _Own(kind.unit, 0.0, kind.tiny if step.declared.flush else 0.0, 2 * RMS)
    if name == "multiply":
        return _Own(kind.unit, 0.0, underflow(step, kind), 2 * RMS)
    accuracy = _DIVISION
    if function := FUNCTIONS.get(name):
        is_fast = step.declared.fast_math and kind is FLOAT32
        accuracy = function.fast or function.accuracy if is_fast else function.accuracy
    ulps: Plane = accuracy.ulps
    if accuracy.ulps_for_each:  # A sigmoid's exp counts only where it is the larger term.
        ulps = ulps + accuracy.ulps_for_each * (np.maximum(-x, 0) if name == "sigmoid" else abs(x))
    absolute: Plane = kind.unit * accuracy.absolute
    if name in CANCELLING and (step.declared.cancels or step.node.options):
        absolute = absolute + 2 * np.fmin(kind.unit, np.abs(x))
    # Libraries flush what is subnormal, whatever the compiler is told.
    return _Own(2 * kind.unit * ulps, absolute, kind.tiny, RMS)


def _is_lone(step: Step) -> bool:
    """Whether it is all the arithmetic that there is, so that no other order can be had."""
    is_first = set(step.follows) <= {"input", "constant"}
    return step.is_last and is_first and step.node.primitive in ("add", "multiply")


def _scale(step: Step, result: Floats, terms: Floats) -> Floats:
    """Of a sum's error. A kernel may regroup the sum or multiply it out, so it is the terms' size.

    A softmax may do that with its shift, as exp2(x c - m c) does, but not with a mask's size.
    """
    if "shift" in step.follows or "max" in step.follows:
        return np.maximum(result, np.minimum(terms, _LARGEST_SHIFT))
    return result if _is_lone(step) else terms


@fused
def _deviation(x: tuple[Floats, ...], result: Floats, *, step: Step) -> Plane:
    own, size = _own(step, x[0]), np.abs(result)
    is_sum = step.node.primitive == "add"
    scale = _scale(step, size, np.maximum(np.abs(x[0]), np.abs(x[1]))) if is_sum else size
    found = own.share * (own.relative * scale + own.absolute) + np.minimum(size, own.underflow)
    if is_sum and not step.declared.flush:
        found = np.minimum(found, np.minimum(np.abs(x[0]), np.abs(x[1])))
    return choose(found < np.inf, found, 0.0)


def _worst(step: Step, x: Sequence[Floats], reach: Sequence[Plane], most: Floats) -> Plane:
    """`most` bounds the size of the exact result of the kernel's operands."""
    own, name = _own(step, x[0]), step.node.primitive
    if name != "add":
        found = own.relative * most + own.absolute + choose(most > 0, own.underflow, 0.0)
        if step.declared.flush:  # An operand may be flushed, too.
            flushed = [_flushed(step, *pair) for pair in zip(x, reach, strict=True)]
            wider = [a + b for a, b in zip(reach, flushed, strict=True)]
            found = found + choose(sum(flushed) > 0, _spread(name, x, wider), 0.0)
    else:  # Either operand is a number that the sum could be rounded to.
        a, b = (np.abs(own) + bound for own, bound in zip(x, reach, strict=True))
        found = np.minimum(own.relative * _scale(step, most, a + b), np.minimum(a, b))
        if own.underflow:
            found = found + choose(a + b > 0, 3 * own.underflow, 0.0)
    return found if _is_lone(step) else found * margin(step.format)


def _flushed(step: Step, x: Floats, reach: Plane) -> Floats:
    size, tiny = np.abs(x), step.format.tiny
    return choose(size - reach <= tiny, np.minimum(size + reach, tiny), 0.0)


def _inside(name: str, x: Sequence[Floats]) -> Floats | None:
    """How far the last operand is from a pole, or from the edge of the domain."""
    if name == "divide":
        return np.abs(x[1])
    inside = FUNCTIONS[name].inside if name in FUNCTIONS else None
    return inside(x[0]) if inside else None


def _centre(step: Step, operands: Sequence[Value]) -> Rounded:
    name, x = step.node.primitive, operands[0]
    apply: Callable[..., Rounded] = getattr(step.words, name if name in _ARITHMETIC else "function")
    if name in _ARITHMETIC:
        return apply(*(own.centre for own in operands))
    if name == "sqrt" and x.radius is not None:
        # The truth is taken to exist, so a ball that straddles zero is cut there.
        is_cut = (x.high < 0) & (x.high + up(x.radius) >= 0)
        low = None if x.low is None else choose(is_cut, 0.0, x.low)
        return apply(name, Centre(choose(is_cut, 0.0, x.high), low))
    return apply(name, x.centre)


def enclose(step: Step, *operands: Value) -> Value:
    """If the node's roundings are counted, they are left out."""
    name, x = step.node.primitive, [own.high for own in operands]
    (high, low), error = _centre(step, operands)
    radii, reaches, variances = ([or_zero(own[plane]) for own in operands] for plane in (2, 3, 4))
    radius = reach = error
    variance: Plane = 0.0
    if any(own.radius is not None for own in operands):
        radius = up(_spread(name, x, radii) + error)
    if any(own.reach is not None for own in operands):
        reach = up(_spread(name, x, reaches) + error)
    if any(own.variance is not None for own in operands):
        variance = _carried(name, x, variances, high)

    size, inside = np.abs(high), _inside(name, x)
    if step.format is INTEGER:  # The centre and all that it stands for are integers.
        radius, reach, variance = np.floor(radius), np.floor(reach), variance + np.zeros_like(size)
    elif step.node.roundings is not None:
        variance = variance + np.zeros_like(size)
    else:
        beyond = with_overflow(step, step.format, size, reach, variance)
        reach = up(reach + _worst(step, x, reaches, size + reach)) + beyond
        variance = variance + _deviation(tuple(x), high, step=step.bare) ** 2
    if inside is not None and operands[-1].reach is not None:
        is_near = (np.abs(inside) <= up(reaches[-1])) & (reaches[-1] > 0)
        reach = choose(is_near, np.inf, reach)
        if (is_near & (inside**2 <= PLAUSIBLE**2 * variances[-1])).any():  # Both may underflow.
            step.doubts.may_overflow = True

    is_special = ~(np.isfinite(high) & np.isfinite(x[0]) & np.isfinite(x[-1]))
    if is_special.any():
        radius, reach = (
            choose(is_special, choose(_is_certain(name, operands, bounds), 0.0, np.inf), own)
            for own, bounds in ((radius, radii), (reach, reaches))
        )
        variance = choose(is_special, 0.0, variance)
        if name == "divide" and not set(step.follows[1:]) <= {"input", "constant"}:
            # A zero that is computed may have either sign.
            reach = choose((x[1] == 0) & np.isinf(high), np.inf, reach)
    return Value(high, low, known(radius), known(reach), np.fmin(variance, VAST))


def _is_certain(name: str, operands: Sequence[Value], bounds: Sequence[Plane]) -> Any:
    """Of an infinity or a NaN that is met or made: whether all operands in bounds give the same.

    It must come from an operand or from a pole, and not from an overflow of binary64.
    """
    x = [own.high for own in operands]
    has_cause: Any = False
    is_sure: Any = True
    for own, bound in zip(x, bounds, strict=True):
        has_cause = has_cause | ~np.isfinite(own)
        has_sign = name not in ("multiply", "divide") or (bound == 0) | (2 * bound < np.abs(own))
        is_sure = is_sure & (bound < np.inf) & (has_sign | np.isnan(x[0]) | np.isnan(x[-1]))
    if (inside := _inside(name, x)) is not None:
        doubt = bounds[-1] + np.abs(or_zero(operands[-1].low))
        has_cause = has_cause | (inside + 2 * doubt < 0) | ((inside == 0) & (doubt == 0))
    return has_cause & is_sure


def _trial(step: Step, noise: Noise, *x: Floats) -> Floats:
    name = step.node.primitive
    result: Floats = PLAIN[name](*x)
    if step.format is INTEGER:
        return result
    return result + noise(result, _deviation(x, result, step=step.bare))


RULES = dict.fromkeys([*_ARITHMETIC, *FUNCTIONS], Rule(enclose, _trial, is_elementwise=True))
