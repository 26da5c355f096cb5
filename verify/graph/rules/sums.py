"""One rule for sums, scans, scatters, products of matrices and convolutions.

Each adds terms that are elements of one operand, or products of elements of two. So the same map,
applied to sizes and to bounds, bounds what the operands' errors and the roundings can add.
"""

import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from verify.backends.fusion import along_axes, fused, usually
from verify.graph import one_word
from verify.graph.nodes import PRODUCTS, Convolution
from verify.graph.one_word import FLOOR, Centre, Sum
from verify.graph.rounding import (
    RMS,
    TENSOR_CORES,
    Doubts,
    Step,
    TensorCores,
    margin,
    note_infinite_choice,
    underflow,
    with_overflow,
)
from verify.graph.rules import casts
from verify.graph.rules.maps import form_of, terms_of_a_convolution
from verify.graph.rules.rule import Noise, Rule
from verify.graph.values import VAST, Plane, Value, choose, known, or_zero, up, without_zeros
from verify.numerics.arrays import Floats, finite_or_zero
from verify.numerics.formats import FLOAT32, INTEGER, TF32, Format
from verify.numerics.kept import kept_beside

# A computed sum of sizes is short of the exact one by less than this. See `one_word.total`.
_SUMMED = 1 + 2.0**-19


class _Parts(NamedTuple):
    factors: list[Value]
    addend: Value | None
    places: Value | None


def _parts(step: Step, operands: Sequence[Value]) -> _Parts:
    if step.node.primitive == "scatter_add":
        return _Parts([operands[2]], operands[0], operands[1])
    return _Parts(list(operands[:2]), operands[2] if len(operands) > 2 else None, None)


def _narrowing(step: Step) -> Format | None:
    """To which a product's float32 operands are declared to be rounded."""
    is_wide = step.node.primitive in PRODUCTS and step.node.options[0] in ("", "3xTF32")
    return step.declared.matmul if is_wide and step.node.format == FLOAT32.name else None


def _hardware(step: Step) -> tuple[Format, TensorCores | None]:
    """The format of the running sum, and the tensor cores that may keep it."""
    kind = (
        step.declared.accumulate
        or step._replace(declared=step.declared._replace(working=None)).format
    )
    name = step.node.options[0] if step.node.primitive in PRODUCTS else ""
    if narrow := _narrowing(step):
        name = "TF32" if narrow is TF32 else "16-bit"
    return kind, TENSOR_CORES.get(name) if kind is FLOAT32 else None


def _count(step: Step, form: Sum, factors: Sequence[Value], is_dense: bool) -> Plane:
    """Of the terms that may not be zero. Adding zero is exact."""
    if step.node.primitive in ("sum", "matmul") and is_dense:
        return np.float64(form.terms)
    if step.node.primitive == "convolution" and is_dense:
        tie, shapes = Convolution(*step.node.options[1:]), (own.high.shape for own in factors)
        return kept_beside(terms_of_a_convolution(tie, step.node.shape, *shapes), factors[0].high)
    return form.apply(*(_may_count(own.high, own.reach) for own in factors))


@fused
def _may_count(x: Floats, reach: Floats | None) -> Floats:
    return choose(np.abs(x) + or_zero(reach) != 0, 1.0, 0.0)


@fused
def _sizes(x: Floats, reach: Floats | None) -> tuple[Floats, Floats, Any, Any]:
    """And their squares; whether none may be zero; and whether all are finite."""
    return np.abs(x), x**2, (np.abs(x) + or_zero(reach)).all(), np.isfinite(x).all()


@fused
def _squares(x: Floats) -> tuple[Floats, Any]:
    return x**2, x.all()


def _spread(form: Sum, sizes: Sequence[Floats], bounds: Sequence[Floats | None]) -> Plane:
    """For a product, |a' b' - a b| <= r (|b| + s) + |a| s, if a moves by r and b by s."""
    found: Plane = 0.0
    if bounds[0] is not None:
        found = form.apply(
            bounds[0], *(b if bounds[1] is None else b + bounds[1] for b in sizes[1:])
        )
    if len(sizes) > 1 and bounds[1] is not None:
        other = form.apply(sizes[0], bounds[1])
        found = other if bounds[0] is None else found + other
    return found


@fused
def _expected(total: Floats, squares: Floats, count: Plane, *, step: Step) -> tuple[Plane, Plane]:
    """The drift and the variance of the kernel's roundings, in a serial sum of shuffled terms.

    After k of n terms, with sum S and sum of squares T, the partial sum's mean square is
    (k S / n)^2 + (k / n) (1 - k / n) T. Over all k that adds up to n (S^2 / 3 + T / 6).
    """
    kind, cores = _hardware(step)
    additions, is_product = np.maximum(count - 1, 0), step.node.primitive in PRODUCTS
    partial = additions * (total**2 / 3 + squares / 6)
    ends = np.minimum(count if is_product else additions, 1) * 2 * (squares + total**2)
    variance = (RMS * kind.unit) ** 2 * partial
    variance = variance + (RMS * max(kind.unit, step.format.unit)) ** 2 * ends
    if is_product or step.declared.flush:
        variance = variance + count * underflow(step, kind) ** 2 / 9
    if cores is None:
        return 0.0, variance
    loss = cores.unit * (1 + cores.drift * np.minimum(count, cores.longest))
    return -loss * total, variance + loss**2 * squares / 3


@fused
def _of_equal_terms(total: Floats, squares: Floats, count: Plane, *, step: Step) -> Plane:
    """Equal terms round the same way, so a serial sum of them drifts. This is that drift, squared.

    Only they have S^2 = n T. Each addition loses a term's distance from a multiple of the partial
    sum's ulp, and about half of them are made at the last ulp.
    """
    is_even = (count > 4) & (total**2 > count * squares * (1 - 2.0**-30))
    if step.format is INTEGER or not is_even.any():
        return 0.0
    term, ulp = total / count, np.ldexp(_hardware(step)[0].unit, np.frexp(total)[1])
    return choose(is_even, (count * (term - ulp * np.rint(term / ulp)) / 2) ** 2, 0.0)


def _of_each_addition(step: Step, x: Floats, total: Floats, squares: Floats) -> Floats:
    """A scan's variance. Its partial sums are known, and later ones inherit each error."""
    kind, _ = _hardware(step)
    return choose(x != 0, (RMS * kind.unit) ** 2 * (total**2 + squares / 2), 0.0)


def _worst(step: Step, mass: Floats, size: Floats, count: Plane) -> Plane:
    """Any order of adding n numbers errs by at most (n - 1) u times the sum of their sizes, and n
    products by n u times that, with no terms of higher order (Jeannerod and Rump, SIAM J. Matrix
    Anal. Appl. 34, 2013). The margin lets each addition truncate.
    """
    kind, cores = _hardware(step)
    is_product = step.node.primitive in PRODUCTS
    roundings = count if is_product else np.maximum(count - 1, 0)
    if not kind.contains(step.format):  # Each operand is first rounded to the sum's format.
        roundings = roundings + (2 if is_product else 1)
    elif cores is TENSOR_CORES["3xTF32"]:  # It drops parts of each product, and has three of them.
        roundings = 3 * roundings + 2
    found = roundings * (cores.unit if cores else kind.unit) * mass
    if kind is not step.format:
        found = found + step.format.unit * (size + found)
    if is_product or step.declared.flush or kind is not step.format:
        found = found + 2 * count * max(underflow(step, kind), underflow(step, step.format))
    return found * margin(kind)


def _finite(x: Value) -> Value:
    return x._replace(high=finite_or_zero(x.high))


def _enclose(step: Step, *operands: Value) -> Value:
    if step.node.primitive == "sum" and step.words is one_word:
        x, axes = operands[0], step.node.options
        sums, terms = _of_terms(axes, x), math.prod(x.high.shape[axis] for axis in axes)
        bounds, may_overflow, is_finite = _rounded(
            sums.total, sums, (), np.float64(terms), step=step.bare
        )
        if is_finite:
            step.doubts.may_overflow |= may_overflow
            return Value(sums.total, None, *bounds)
    return _by_maps(step, *operands)


@along_axes
def _of_terms(x: Value) -> "_Sums":
    """All the maps of a plain sum in one pass."""
    high = x.high
    carried = tuple(0.0 if own is None else own.sum() for own in x[2:])
    count = _may_count(high, x.reach).sum()
    return _Sums(high.sum(), None, np.abs(high).sum(), (high**2).sum(), count, carried)


def _by_maps(step: Step, *operands: Value) -> Value:
    given, addend, index = _parts(step, operands)
    if narrow := _narrowing(step):
        given = [casts.rounded(step, narrow, own) for own in given]
    form = form_of(step.node, [own.high for own in given], index and index.high)
    sizes, squared, dense, finite = zip(*(_sizes(x.high, x.reach) for x in given), strict=True)
    factors, extra = given, addend
    others = (own.high for own in (addend, index) if own is not None)
    if not (is_finite := all(finite) and all(np.isfinite(own).all() for own in others)):
        factors, extra = list(map(_finite, given)), addend and _finite(addend)
        sizes, squared, dense, _ = zip(*(_sizes(x.high, x.reach) for x in factors), strict=True)
    count = _count(step, form, factors, all(dense))
    if step.declared.flush and len(factors) > 1:  # A subnormal factor may be taken as zero.
        tiny = step.format.tiny
        widest = [size + or_zero(own.reach) for size, own in zip(sizes, factors, strict=True)]
        lost = (
            choose((size < 2 * tiny) | (most > 1.5 * size), np.minimum(most, tiny), 0.0)
            for size, most in zip(sizes, widest, strict=True)
        )
        factors = [
            f._replace(reach=or_zero(f.reach) + own) for f, own in zip(factors, lost, strict=True)
        ]
    mass, error = form.apply(*sizes), None
    if step.words is one_word:
        terms = Centre(form.apply(*(own.high for own in factors)))
    else:
        most = _at_most(mass, count, step=step.bare)
        terms, error = step.words.total(form, [own.centre for own in factors], most)
    squares, variance = form.apply(*squared), _spread(form, squared, [x.variance for x in factors])
    if step.node.primitive == "cumsum" and step.format is not INTEGER:
        variance = variance + form.apply(_of_each_addition(step, sizes[0], terms.high, squares))
    radius, reach = (_spread(form, sizes, [own[plane] for own in factors]) for plane in (2, 3))
    sums = _Sums(terms.high, error, mass, squares, count, (radius, reach, variance))

    added, (high, low) = [], terms
    if index is not None and index.reach is not None:
        added.append(_strays(step, given[0], index, squared[0]))
    if extra is not None:
        (high, low), last = step.words.add(terms, extra.centre)
        added.append(_Added(extra.filled()[2:], last, extra.high))
    bounds, may_overflow, is_in_range = _rounded(
        high, sums, tuple(added), np.float64(form.terms), step=step.bare
    )
    step.doubts.may_overflow |= may_overflow
    found = Value(high, low, *bounds)
    if is_finite and is_in_range:
        return found
    found = found if is_finite else _with_infinities(form, given, addend, found)
    return without_zeros(found if is_in_range else unless_overflowed(found, high))


class _Sums(NamedTuple):
    """Over the factors, as they were computed."""

    total: Floats
    error: Floats | None  # Of the total. None in one word, where it follows from the mass.
    mass: Floats
    squares: Floats
    number: Plane  # Of terms.
    carried: tuple[Plane, ...]  # The radius, the reach and the variance.


class _Added(NamedTuple):
    """An addend, or the terms that may stray in."""

    carried: tuple[Plane, ...]
    error: Plane = 0.0  # Of adding it.
    value: Floats | None = None
    number: Plane = 0.0


def _strays(step: Step, x: Value, index: Value, squares: Floats) -> _Added:
    """A term whose index is in doubt may go anywhere."""
    along = {"axis": step.node.options[0], "keepdims": True}
    whole = known(np.abs(x.high) + or_zero(x.reach))  # It may be infinite.
    note_infinite_choice(step, index.variance, whole)
    carried = tuple(
        0.0 if doubt is None else choose(doubt > 0, terms, 0.0).sum(**along) * _SUMMED
        for doubt, terms in zip(index[2:], (whole, whole, squares), strict=True)
    )
    is_stray = np.broadcast_to(or_zero(index.reach) > 0, squares.shape)
    return _Added(carried, number=is_stray.sum(**along).astype(float))


def _floor(step: Step, count: Plane) -> Plane:
    return count * FLOOR if step.node.primitive in PRODUCTS else 0.0


@fused
def _at_most(mass: Floats, count: Plane, *, step: Step) -> Floats:
    found: Floats = mass * _SUMMED + _floor(step, count)
    return found


@fused
def _rounded(
    total: Floats, sums: _Sums, added: tuple[_Added, ...], terms: Any, *, step: Step
) -> tuple[tuple[Floats | None, ...], bool, Any]:
    """The radius, reach and variance with the sum's own roundings; whether a kernel's may overflow;
    and whether the total is finite."""
    step, count, squares = step._replace(doubts=Doubts()), sums.number, sums.squares
    mass = _at_most(sums.mass, count, step=step)
    error = one_word.error_of_a_sum(terms, mass) if sums.error is None else sums.error
    radius, reach = ((own + _floor(step, count)) * _SUMMED for own in sums.carried[:2])
    variance = sums.carried[2] + _of_equal_terms(sums.total, squares, count, step=step)
    for own in added:
        radius, reach, variance = map(operator.add, (radius, reach, variance), own.carried)
        error, count = error + own.error, count + own.number
        if own.value is not None:
            size = np.abs(own.value)
            mass, squares = mass + size, squares + size**2
            count = count + choose(size + own.carried[1] > 0, 1.0, 0.0)
    if step.format is INTEGER:  # Every partial sum is exact in binary64, or nothing is claimed.
        error = choose(mass < 2.0**53, 0.0, np.inf)
        radius, reach = np.floor(radius + error), np.floor(reach + error)
        variance = variance + error
    else:
        size, most = np.abs(total), mass + reach
        beyond = with_overflow(step, _hardware(step)[0], size, reach + (mass - size), variance)
        radius = up(radius + error)
        reach = up(reach + error + _worst(step, most, size + reach, count)) + beyond
        if step.node.primitive != "cumsum":
            drift, own_variance = _expected(total, squares, count, step=step)
            variance = variance + own_variance + drift**2
    bounds = known(radius), known(reach), np.fmin(variance, VAST)
    return (
        tuple(own if usually(own.any()) else None for own in bounds),
        step.doubts.may_overflow,
        np.isfinite(total).all(),
    )


def _with_infinities(form: Sum, factors: list[Value], addend: Value | None, rest: Value) -> Value:
    """`rest` is the sum of the finite terms. An infinite one decides, if its sign is certain."""
    plain = form.apply(*(choose(np.isfinite(x.high), np.sign(x.high), x.high) for x in factors))
    plain = plain if addend is None else plain + choose(np.isfinite(addend.high), 0, addend.high)
    is_special, bounds = ~np.isfinite(plain), []
    for plane in (2, 3):
        signs = [not (2 * or_zero(x[plane]) > abs(x.high)).any() for x in factors]
        infinite = [bool(np.isinf(x.high).any()) for x in factors]
        is_sure = len(factors) == 1 or all(signs[1 - n] for n in (0, 1) if infinite[n])
        exact = choose(or_zero(rest[plane]) < np.inf, 0.0 if is_sure else np.inf, np.inf)
        bounds.append(choose(is_special, exact, or_zero(rest[plane])))
    low, variance = (
        None if own is None else choose(is_special, 0.0, own) for own in (rest.low, rest.variance)
    )
    return Value(choose(is_special, plain, rest.high), low, bounds[0], bounds[1], variance)


def unless_overflowed(found: Value, total: Floats) -> Value:
    radius, reach = (choose(np.isfinite(total), or_zero(own), np.inf) for own in found[2:4])
    return found._replace(radius=radius, reach=reach)


def _trial(step: Step, noise: Noise, *arrays: Floats) -> Floats:
    given, addend, index = _parts(step, [Value(array) for array in arrays])
    factors = [own.high for own in given]
    if narrow := _narrowing(step):
        factors = [casts.perturbed(step._replace(follows=()), noise, narrow, x) for x in factors]
    form = form_of(step.node, factors, index and index.high)
    terms = form.apply(*factors)
    total = terms if addend is None else terms + addend.high
    if step.format is INTEGER:
        return total
    squared, dense = zip(*map(_squares, factors), strict=True)
    squares = form.apply(*squared)
    count = _count(step, form, list(map(Value, factors)), all(dense))
    even = _of_equal_terms(terms, squares, count, step=step.bare)
    if step.node.primitive == "sum":  # Terms that repeat, or are small, drift in the same way.
        ulp = np.ldexp(_hardware(step)[0].unit, np.frexp(terms)[1])
        lost = form.apply(factors[0] - ulp * np.rint(factors[0] / ulp))
        even = np.fmax(even, choose(count > 4, (lost / 2) ** 2, 0.0))
    if step.node.primitive == "cumsum":
        variance = _of_each_addition(step, factors[0], total, squares)
        error = form.apply(noise(total, np.sqrt(variance))) + noise(total, np.sqrt(even))
    else:
        if addend is not None:
            count, squares = count + (addend.high != 0), squares + addend.high**2
        drift, variance = _expected(total, squares, count, step=step.bare)
        error = drift + noise(total, np.sqrt(variance + even))
    found: Floats = total + finite_or_zero(error)
    return found


RULES = dict.fromkeys(
    ("sum", "cumsum", "scatter_add", *PRODUCTS), Rule(_enclose, _trial, drops_zeros=True)
)
