"""Exponents and exponentials of a traced element, in steps that run on vectors."""

import math
from typing import Any

import numpy as np


def _two_to(n: Any) -> Any:
    """For a whole number from -1022 to 1023. The sum has n + 1023 in its last bits."""
    return ((n + (2.0**52 + 1023)).view(np.int64) << 52).view(np.float64)


def frexp(x: Any) -> tuple[None, Any]:
    """Only the exponent."""
    size = np.abs(x)
    is_small = size < 2.0**-1022
    stored = np.where(is_small, size * 2.0**64, size).view(np.int64) >> 52
    biased = (stored | (1075 << 52)).view(np.float64) - 2.0**52
    return None, np.where((size > 0) & (size < np.inf), biased - np.where(is_small, 1086, 1022), 0)


def ldexp(x: Any, n: Any) -> Any:
    """A step down leaves 53 bits of room, so that a subnormal result is rounded once."""
    if isinstance(n, int) and abs(n) < 1023:
        return x * math.ldexp(1.0, n) if n else x
    for _ in range(2):
        is_high, is_low = n > 1023, n < -1022
        x = x * np.where(is_high, 2.0**1023, np.where(is_low, 2.0**-969, 1.0))
        n = n - np.where(is_high, 1023, np.where(is_low, -969, 0))
    return x * _two_to(np.clip(n, -1022, 1023) + np.zeros_like(x))


def _reduced_exp(x: Any) -> tuple[Any, Any]:
    """k and exp(r) - 1, where x = k log 2 + r and |r| < 0.347. Libraries take one at a time.

    The first part of log 2 has 33 bits, so its product and that difference are exact. Taylor's
    series to degree 13 leaves under u / 8 of exp(r) - 1, and Horner's rule loses under 3 u of it.
    """
    x = np.clip(x, -746.0, 710.0)
    k = np.rint(x * math.log2(math.e))
    r = (x - k * float.fromhex("0x1.62e42fee00000p-1")) - k * float.fromhex("0x1.a39ef35793c76p-33")
    series = 1 / math.factorial(13)
    for degree in range(12, 1, -1):
        series = series * r + 1 / math.factorial(degree)
    return k, r + r * r * series


def exp(x: Any) -> Any:
    """Within 2 ulps. The first factor of 2^k multiplies exactly."""
    k, less_one = _reduced_exp(x)
    half = np.floor(k / 2)
    return (1 + less_one) * _two_to(half) * _two_to(k - half)


def expm1(x: Any) -> Any:
    """Within 8 ulps: unless k is 0, the subtraction amplifies by less than 3.5."""
    k, less_one = _reduced_exp(x)
    return np.where(k == 0, less_one, exp(x) - 1)
