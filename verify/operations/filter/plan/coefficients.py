"""Upper bounds on the 2-norms of a polynomial's coefficients. Call inside `upward()`."""

from decimal import Decimal
from typing import NamedTuple

import numpy as np

from verify.numerics.arrays import Floats, Objects
from verify.numerics.formats import Arithmetic
from verify.numerics.outward import ZERO, above, gamma, two_to
from verify.operations.filter.polynomial import Polynomial

_SQUARINGS = 24
_SLACK = 1 + 2.0**-28


class Norms(NamedTuple):
    """Decimals, one for each coefficient."""

    signed: Objects  # Of C.
    absolute: Objects  # Of |C|.
    encoding: Objects  # Of |C - fl(C)|.


def spectral_norms(matrices: Floats) -> Objects:
    """Bound the 2-norm of each of a stack of finite matrices, r by s with r <= s and r s <= 2^20.

    Others are transposed. Scale M to a largest entry in [1/2, 1). Then |M|_2^2 = |M M^T|_2 >= 1/4,
    and the computed product, in any order, is within gamma(s) |M|_F^2 <= r gamma(s) |M|_2^2 of
    M M^T in norm, where r gamma(s) < 2^-32. So the slack covers that, underflow, and the roundings
    of the last loop. After the last squaring |M|_2 <= r, whose excess the roots shrink to 5e-7.
    """
    current = matrices if matrices.shape[1] <= matrices.shape[2] else matrices.swapaxes(1, 2)
    exponents, (_, height, width) = [], current.shape
    for _ in range(1 + (_SQUARINGS if width > 1 else 0)):
        exponents.append(np.frexp(np.abs(current).max(axis=(1, 2)))[1])
        unit = np.ldexp(current, -exponents[-1][:, None, None])
        current = unit @ unit.swapaxes(1, 2)
    bounds = height * np.abs(unit).max(axis=(1, 2))
    for exponent in reversed(exponents[1:]):
        bounds = np.sqrt(np.ldexp(bounds, exponent) * _SLACK)
    scaled = zip(bounds.tolist(), exponents[0].tolist(), strict=True)
    return np.array([Decimal(bound) * two_to(exponent) for bound, exponent in scaled], dtype=object)


def coefficient_norms(polynomial: Polynomial, arithmetic: Arithmetic) -> Norms:
    """Bound the norms. Each matrix is scaled as integers, so binary64's range is no limit."""
    nearest, scales = [], []
    for matrix, denominator in zip(polynomial.numerators, polynomial.denominators, strict=True):
        shift = int(np.abs(matrix).max()).bit_length() - denominator.bit_length()
        nearest.append((matrix << max(-shift, 0)) / (denominator << max(shift, 0)))
        # Rounding the entries moves a norm by a relative u sqrt(r), and underflow by less.
        scales.append(two_to(shift) * (1 + gamma(2 * polynomial.width + 2)))
    units, factors = np.array(nearest, dtype=np.float64), np.array(scales, dtype=object)
    absolute = factors * spectral_norms(np.abs(units))
    # Zero is in every format, so no error exceeds its coefficient.
    encoding = spectral_norms(_encoding_errors(polynomial, arithmetic)) * (1 + gamma(2))
    return Norms(factors * spectral_norms(units), absolute, np.minimum(encoding, absolute))


def _encoding_errors(polynomial: Polynomial, arithmetic: Arithmetic) -> Floats:
    """Bound the error of storing each entry. The caller covers this bound's own rounding."""
    high, low, rest = polynomial.words
    errors, inexact = np.abs(low) + rest, (low != 0) | (rest != 0)
    if arithmetic == Arithmetic():
        return errors
    for kind in arithmetic.formats:  # A coefficient may pass through both.
        moved = inexact | (kind.round(high) != high)
        errors = np.where(moved, above(errors + kind.unit * (np.abs(high) + errors)), errors)
    return errors + arithmetic.exposure(high, inexact)


def suffix_sums(terms: Objects) -> Objects:
    """[..., m] is the sum of the terms above m."""
    shifted = np.concatenate([terms[..., 1:], np.full((*terms.shape[:-1], 1), ZERO)], axis=-1)
    return np.cumsum(shifted[..., ::-1], axis=-1)[..., ::-1]
