"""Sums in two words: the operands' leading slices add up exactly, and one word serves for the rest.

Source: Ozaki, Ogita, Oishi and Rump, Error-free transformations of matrix multiplication by using
fast routines of matrix multiplication and its applications, Numerical Algorithms 59 (2012).
"""

import functools
import math
import operator
from typing import NamedTuple

import numpy as np

from verify.backends.fusion import fused
from verify.graph.one_word import Centre, Sum
from verify.graph.two_word_arithmetic import Pair, Word, add, two_sum
from verify.numerics.arrays import Floats
from verify.numerics.outward import UNIT

# Operands are cut until the bound is about 2^-43 u times the mass, or into the most slices.
BITS_GAINED = 43
MOST_SLICES = 3


class _Cut(NamedTuple):
    slices: tuple[Floats, ...]
    rests: tuple[Floats, ...]  # For each k from 0, the leading word of what k slices leave.
    # Whether the first slice is all there is, and too large for products to underflow.
    is_one_slice: Word


def sliced_sum(form: Sum, operands: list[Centre]) -> tuple[Pair, Floats, Word]:
    """The sum of n terms, a bound on its error, and whether every element is known to be exact.

    Underflow may add n 2^-1070 to the error. Overflow leaves the second word or the bound not
    finite. `apply` is called 3 to 5 times for one operand, and 7 or 11 times for two.

    The slices that meet in an element are multiples of one unit for each operand, and are so short
    that every partial sum is at most 2^53 times the product of the units. So any order is exact,
    or stays below 2^-1021 and errs only by underflow. A term of the rest meets at most n roundings
    in `apply`, `count` in adding up the rest, and two for the second words that it lacks. As n u is
    below 2^-20, the last factor pays for higher orders and for the roundings of the bound.
    """
    length = (form.terms - 1).bit_length()
    bits = (53 - length) // len(operands)
    count = min(math.ceil((BITS_GAINED + length) / bits), MOST_SLICES)
    cuts = [_cut(x, axes, bits, count) for x, axes in zip(operands, form.axes, strict=True)]
    parts, size = _linear(form, cuts[0]) if len(cuts) == 1 else _bilinear(form, bits, *cuts)
    value: Pair = (parts[0], None)
    error = (form.terms + count + 2) * UNIT * size
    for part in parts[1:]:
        value, dropped = add(value, (part, None))
        error = error + dropped
    return value, error * (1 + 2.0**-18), cuts[0].is_one_slice and cuts[-1].is_one_slice


def _cut(x: Centre, axes: tuple[int, ...], bits: int, count: int) -> _Cut:
    """Each slice is a whole number of its units, at most 2^bits, and leaves at most one unit.

    The units are powers of two, and are constant along the axes. Only overflow is inexact.
    """
    largest = np.abs(x.high).max(axis=axes, keepdims=True) if axes else np.abs(x.high)
    exponent, ones = np.frexp(largest)[1], np.ones_like(largest)
    units = (np.ldexp(ones, np.maximum(exponent - k * bits, -1022)) for k in range(1, count + 1))
    return _sliced(x, *units)


@fused
def _sliced(x: Centre, *units: Floats) -> _Cut:
    slices, rests, low = [], [x.high], x.low
    for unit in units:
        slices.append(np.rint(rests[-1] / unit) * unit)
        rest = rests[-1] - slices[-1]
        if low is not None:
            rest, low = two_sum(rest, low)
        rests.append(rest)
    first = np.abs(slices[0])
    is_one_slice = ((rests[1] == 0) & ((first == 0) | (first > 2.0**-400))).all()
    return _Cut(tuple(slices), tuple(rests), is_one_slice)


def _linear(form: Sum, x: _Cut) -> tuple[list[Floats], Floats]:
    """The exact parts followed by the rest, and the sum of the sizes of the rest's terms."""
    return list(map(form.apply, (*x.slices, x.rests[-1]))), form.apply(np.abs(x.rests[-1]))


def _bilinear(form: Sum, bits: int, a: _Cut, b: _Cut) -> tuple[list[Floats], Floats]:
    """As `_linear`. With s slices, the product of slices i and j is an exact part if i + j < s.

    The rest is the sum of p_k q_(s - k) for k from 0 to s. With w = 2^bits, one product bounds all
    their sizes, since sum |p_k| |q_(s - k)| <= (sum |p_k| w^k) (sum |q_k| w^k) / w^s.
    """
    count = len(a.slices)
    exact = [form.apply(a.slices[i], b.slices[k - i]) for k in range(count) for i in range(k + 1)]
    p, q = [*a.slices, a.rests[-1]], b.rests
    rest = functools.reduce(operator.add, map(form.apply, p, reversed(q)))
    sizes = (sum(np.abs(x) * 2.0 ** (k * bits) for k, x in enumerate(side)) for side in (p, q))
    return [*exact, rest], form.apply(*sizes) * 2.0 ** (-count * bits)
