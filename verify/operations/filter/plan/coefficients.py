"""Upper bounds on the 2-norms of a polynomial's coefficients. Call inside `upward()`."""

from decimal import Decimal
from typing import NamedTuple

import numpy as np

from verify.arithmetic.outward import DOWN, ZERO, gamma, two_to
from verify.arrays import Floats, Objects
from verify.operations.filter.polynomial import Polynomial

_SQUARINGS = 24
_SLACK = 1 + 2.0**-28


class Norms(NamedTuple):
    """Decimals, one for each coefficient."""

    signed: Objects  # Of C.
    absolute: Objects  # Of |C|.
    encoding: Objects  # Of |C - fl(C)|.


def spectral_norms(matrices: Floats) -> Objects:
    """Bound the 2-norm of each of a stack of finite matrices, of width r <= 64.

    Scale M to a largest entry in [1/2, 1). Then |M|_2^2 = |M M^T|_2 >= 1/4, and the computed
    product, in any order, is within r^2 gamma(r) < 2^-34 of M M^T in norm. So the slack covers
    that, underflow, and the roundings of the last loop. After the last squaring |M|_2 <= r,
    whose excess the roots shrink to 3e-7.
    """
    width = matrices.shape[-1]
    exponents, current = [], matrices
    for _ in range(1 + (_SQUARINGS if width > 1 else 0)):
        exponents.append(np.frexp(np.abs(current).max(axis=(1, 2)))[1])
        unit = np.ldexp(current, -exponents[-1][:, None, None])
        current = unit @ unit.swapaxes(1, 2)
    bounds = width * np.abs(unit).max(axis=(1, 2))
    for exponent in reversed(exponents[1:]):
        bounds = np.sqrt(np.ldexp(bounds, exponent) * _SLACK)
    scaled = zip(bounds.tolist(), exponents[0].tolist(), strict=True)
    return np.array([Decimal(bound) * two_to(exponent) for bound, exponent in scaled], dtype=object)


def coefficient_norms(polynomial: Polynomial) -> Norms:
    """They hold far outside the range of binary64, since each matrix is scaled as integers."""
    nearest, scales = [], []
    for matrix, denominator in zip(polynomial.numerators, polynomial.denominators, strict=True):
        shift = int(np.abs(matrix).max()).bit_length() - denominator.bit_length()
        nearest.append((matrix << max(-shift, 0)) / (denominator << max(shift, 0)))
        # Rounding the entries moves a norm by a relative u sqrt(r), and underflow by less.
        scales.append(two_to(shift) * (1 + gamma(2 * polynomial.width + 2)))
    units, factors = np.array(nearest, dtype=np.float64), np.array(scales, dtype=object)
    absolute = factors * spectral_norms(np.abs(units))
    words = polynomial.words
    # The sum of the words rounds once. Zero is a binary64, so no error exceeds its coefficient.
    encoding = spectral_norms(np.abs(words.low) + words.rest) * (1 + gamma(2))
    return Norms(factors * spectral_norms(units), absolute, np.minimum(encoding, absolute))


def live_steps(polynomial: Polynomial, largest_input: Decimal) -> int:
    """How many Horner steps, from the lowest, can hold anything but zeros.

    Above them a whole row of products |fl(C)| |X| stays under half the least subnormal. Those
    terms are lost whole, which is far less than a charge for underflow carried through A^k.
    """
    sizes = np.abs(polynomial.words.high).max(axis=(1, 2)).tolist()
    limit = two_to(-1076, DOWN)
    while sizes and Decimal(sizes[-1]) * polynomial.width * largest_input <= limit:
        sizes.pop()
    return len(sizes)


def suffix_sums(terms: Objects) -> Objects:
    """[..., m] is the sum of the terms above m."""
    shifted = np.concatenate([terms[..., 1:], np.full((*terms.shape[:-1], 1), ZERO)], axis=-1)
    return np.cumsum(shifted[..., ::-1], axis=-1)[..., ::-1]
