"""Checks that the witness's polynomial is within its remainder of exp, or of the resolvent."""

import decimal
import math
from decimal import Decimal
from fractions import Fraction

from verify.replay.filter.exact import FINELY_UPWARD, Coefficients, as_decimal, decimals
from verify.replay.filter.series_plan import SeriesRegion
from verify.replay.filter.tails import read_sizes
from verify.replay.intervals import bound, rational
from verify.replay.log import Json, Log

_MOST_DIGIT_PRODUCTS = 10**11
# With fewer than 1e9 roundings of a term, these keep its error below 1e-40 of a numerator's unit.
_GUARD_DIGITS = 60


def recheck_function(
    settings: Json, evidence: Json, polynomial: Coefficients, region: SeriesRegion, log: Log
) -> None:
    degree, (ratio,) = polynomial.degree, read_sizes([evidence["ratio"]])
    if not polynomial.is_scalar or not ratio > 0 or bound(ratio) * bound(region.radius) >= 1:
        raise ValueError("the function's series is impossible")
    is_exp = settings["function"] == "exp"
    parameter = rational(settings["t" if is_exp else "alpha"])
    digits = _GUARD_DIGITS + max(0, -min(read_sizes(evidence["remainder"])[0].adjusted(), 0))
    with decimal.localcontext(FINELY_UPWARD):
        powers = region.powers(degree)
        digits += max(sum(row, Decimal(1)) for row in powers).adjusted()
    found = (_exp_terms if is_exp else _resolvent_terms)(parameter, region, degree, ratio, digits)
    if found is None:
        log.leave("the coefficients of a function whose series is so long")
        return

    terms, amplitude = found
    held = zip(polynomial.numerators, polynomial.denominators, strict=True)
    with decimal.localcontext(FINELY_UPWARD):
        errors = [
            as_decimal(abs(Fraction(term) - Fraction(top[0][0], bottom)))
            for term, (top, bottom) in zip(terms, held, strict=True)
        ]
        x = ratio * region.radius
        first, gap = amplitude * ratio * x**degree, 1 - x
        beyond = (region.radius * region.lead, region.slope * (degree + 1) ** 2 * (1 + x) / gap**2)
        claims = read_sizes(evidence["remainder"])
        for row, factor, claim in zip(powers, beyond, claims, strict=True):
            expected = sum(e * b for e, b in zip(errors, row, strict=True)) + first * factor / gap
            holds = expected <= claim * (1 + Decimal("1e-30"))
            log.require(holds, "the polynomial is not within its remainder of the function")


def _exp_terms(
    t: Fraction, region: SeriesRegion, degree: int, ratio: Decimal, digits: int
) -> tuple[list[Decimal], Decimal] | None:
    """The coefficients, to so many digits after the point; and Cauchy's m for |C_k| <= m ratio^k.

    The same sums in absolute values stay below exp(t centre + |tau|), which sets the precision.
    """
    tau, delta, wider = t * region.scale, region.delta, 1 / Fraction(ratio)
    digits += max(math.ceil((t * region.centre + abs(tau) * max(abs(delta), Fraction(1))) / 2), 0)
    if (4 * abs(tau) + degree + digits) * digits * min(digits, 100) > _MOST_DIGIT_PRODUCTS / 100:
        return None
    with decimal.localcontext(decimals(digits, decimal.ROUND_HALF_EVEN)):
        factor = as_decimal(t * region.centre).exp()
        found, half = [Decimal(0)] * (degree + 1) + [Decimal(1)], as_decimal(tau / 2)
        if tau:
            square, back = as_decimal(delta * tau * tau / 4), as_decimal(delta)
            found = [_bessel(half, square, k) for k in (degree + 1, degree)]
            for k in range(degree, 0, -1):
                found.append(k * found[-1] / half + back * found[-2])
        terms = [factor * found[-1], *(2 * factor * term for term in found[-2:0:-1])]
    with decimal.localcontext(FINELY_UPWARD):
        exponent = t * region.centre + abs(tau) * (wider + delta / wider) / 2
        return terms, 2 * as_decimal(exponent).exp()


def _bessel(half: Decimal, square: Decimal, k: int) -> Decimal:
    """half^k times the sum of square^m / (m! (k + m)!), until terms halve and are negligible."""
    total = term = largest = half**k / math.factorial(k)
    m, least = 0, Decimal(1).scaleb(-decimal.getcontext().prec)
    while 2 * abs(square) > (m + 1) * (k + m + 1) or abs(term) > abs(largest) * least:
        m += 1
        term = term * square / (m * (k + m))
        total, largest = total + term, max(largest, term, key=abs)
    return total


def _resolvent_terms(
    alpha: Fraction, region: SeriesRegion, degree: int, ratio: Decimal, digits: int
) -> tuple[list[Decimal], Decimal]:
    """C_0, and 2 C_0 v^k. No sum cancels."""
    middle, side = 1 - alpha * region.centre, alpha * region.scale
    square = middle**2 - region.delta * side**2
    with decimal.localcontext(FINELY_UPWARD):
        digits += max((as_decimal((1 - alpha) ** 2 / square).sqrt() + 1).adjusted(), 0)
        digits += max(-degree * region.radius.adjusted(), 0)  # v may be as large as 1 / radius.
    with decimal.localcontext(decimals(digits, decimal.ROUND_HALF_EVEN)):
        root = as_decimal(square).sqrt() * (1 if middle > 0 else -1)
        first, v = as_decimal(1 - alpha) / root, as_decimal(side) / (as_decimal(middle) + root)
        if abs(v) > ratio * (1 + Decimal("1e-50")):
            raise ValueError("the resolvent's coefficients decay more slowly than stated")
        terms, term = [first], 2 * first
        terms += [term := term * v for _ in range(degree)]
        return terms, 2 * abs(first)
