"""The planner's tail sums and degrees, from its bounds a_k on coefficients and b_k on powers."""

import decimal
import itertools
import operator
from decimal import Decimal
from fractions import Fraction

from verify.replay.filter.exact import FINELY_UPWARD, PRECISE, Coefficients
from verify.replay.intervals import (
    INF,
    ROUNDED,
    Interval,
    bound,
    interval_sum,
    is_upper,
    point,
    rational,
)
from verify.replay.log import Json, Log

_NEAR = Fraction(1, 10**30)  # The planner's own sums have 40 digits.
_PARTS = ("truncation", "encoding", "rounding", "underflow")
_MOST_FACTORISED = 4_000_000  # Of the products in factorising all the coefficients.


def recheck_plan(plan: Json, evidence: Json, parts: int, log: Log) -> list[Decimal]:
    """Returns the bound on the dropped tail over the norm of X, for each part."""
    sizes, budget = read_sizes(evidence["norms"]), rational(plan["budget"])
    powers = [[read_sizes(row) for row in kind] for kind in evidence["powers"]]
    log.require(plan["full_degree"] == len(sizes) - 1, "plan.full_degree is not the polynomial's")
    for claim, kind in zip(plan["bounds"], powers, strict=True):
        name = recheck_degree(claim, [tail_sums(sizes, row) for row in kind], budget, parts, log)
        log.require(_follows_its_law(claim, plan["kappa"], kind[0]), f"{name}'s powers are not its")

    chosen = {(b["name"], b["balanced"]): b["degree"] for b in plan["bounds"]}
    degree = chosen[plan["bound"], plan["balanced"]]
    log.require(plan["degree"] == degree == min(chosen.values()), "plan.degree is not the least")

    best = (
        list(map(min, zip(*(kind[part] for kind in powers), strict=True))) for part in range(parts)
    )
    dropped = [tail_sums(sizes, row)[degree] for row in best]
    recheck_totals(plan, dropped, log)
    log.leave("the bounds on the operator's powers, and on rounding in norm, which need all of it")
    return dropped


def recheck_degree(
    claim: Json, tails: list[list[Decimal]], budget: Fraction, parts: int, log: Log
) -> str:
    """Check that the claimed degree is the least within the budget. Return the bound's name."""
    name = f"the {'balanced ' if claim['balanced'] else ''}{claim['name']} bound"
    degree = claim["degree"]
    worst = [bound(max(at)) for at in zip(*tails, strict=True)]
    least = all(tail * (1 + _NEAR) > budget for tail in worst[:degree])
    log.require(degree >= 0 and worst[degree] <= budget, f"{name} exceeds the budget")
    log.require(least, f"{name} allows a lower degree")
    for field, row in zip(("truncation", "derivative_truncation"), tails[:parts], strict=False):
        log.require(_is_sum(claim[field], row[degree]), f"{name}'s {field} is not its tail sum")
    log.require(len(tails) >= parts, f"{name} lacks a part")
    return name


def recheck_totals(plan: Json, dropped: list[Decimal], log: Log) -> None:
    for totals, tail in zip((plan, plan["derivative"]), dropped, strict=False):
        log.require(_is_sum(totals["truncation"], tail), "a truncation is not its tail sum")
        total = interval_sum(published_span(totals[name]) for name in _PARTS)
        log.require(is_upper(totals["total"], total), "a total is not the sum of its parts")


def norm_allowance(total: Json, size: Interval) -> Interval | None:
    if not size.low or bound(total) == INF:
        return None
    low, high = published_span(total)
    return Interval(low * size.low, high * size.high).padded(ROUNDED)


def published_span(claim: Json) -> Interval:
    """An interval that holds any number that was rounded up to this binary64."""
    value = bound(claim)
    least = min(value, Fraction(2**1024)) * (1 - Fraction(1, 2**52)) - Fraction(1, 2**1074)
    return Interval(max(least, Fraction(0)), value)


def read_sizes(texts: Json) -> list[Decimal]:
    sizes = list(map(Decimal, texts))
    if not all(size >= 0 for size in sizes):
        raise ValueError("a bound on a norm is negative")
    return sizes


def tail_sums(sizes: list[Decimal], powers: list[Decimal]) -> list[Decimal]:
    """[m] bounds the sum of a_k b_k over k > m."""
    with decimal.localcontext(FINELY_UPWARD):
        terms = [a * b for a, b in zip(sizes, powers, strict=True)]
        return list(itertools.accumulate(terms[:0:-1], initial=Decimal(0)))[::-1]


def _is_sum(claim: Json, tail: Decimal) -> bool:
    return is_upper(claim, point(bound(tail)))


def _follows_its_law(claim: Json, kappa: Json, powers: list[Decimal]) -> bool:
    """Three of the bounds are K kappa r^k, for their theorem's constant K and some r."""
    with decimal.localcontext(PRECISE):
        two = Decimal(2)
        constants = {"norm": Decimal(1), "crouzeix": two, "crouzeix-palencia": 1 + two.sqrt()}
        if claim["name"] == "power" or len(powers) < 2 or (claim["balanced"] and kappa is None):
            return powers[0] == 1
        # The certificate holds kappa rounded up, and it is a power of two.
        spread = 2 ** (int(kappa).bit_length() - 1) if claim["balanced"] else 1
        factor = constants[claim["name"]] * spread
        expected = itertools.accumulate([powers[1] / factor] * (len(powers) - 1), operator.mul)
        return (
            powers[0] == 1
            and (not claim["balanced"] or spread <= kappa <= spread * (1 + 2.0**-52))
            and all(
                abs(factor * r - b) <= b.scaleb(-30)
                for r, b in zip(expected, powers[1:], strict=True)
            )
        )


def recheck_norms(polynomial: Coefficients, norms: Json, log: Log) -> None:
    if (polynomial.degree + 1) * polynomial.height**2 * max(
        polynomial.height, polynomial.width
    ) > _MOST_FACTORISED:
        log.leave("the bounds on the norms of so many wide coefficients")
        return
    each = zip(polynomial.numerators, polynomial.denominators, read_sizes(norms), strict=True)
    for k, (matrix, denominator, size) in enumerate(each):
        holds = _is_norm_bound(matrix, denominator, size)
        log.require(holds, f"the norm of C_{k} exceeds the planner's bound")


def _is_norm_bound(matrix: list[list[int]], denominator: int, size: Decimal) -> bool:
    """|C|_2 <= a if I - C C^T / a^2 is positive definite.

    Elimination that meets only positive pivots proves that of a matrix within 1e-85 of the given
    one (Higham, Accuracy and Stability of Numerical Algorithms, chapter 10). The shift covers it.
    """
    if not size or not any(map(any, matrix)):
        return not any(map(any, matrix))
    with decimal.localcontext(PRECISE):
        unit = [[n / (size * denominator) for n in row] for row in matrix]
        rest = [[-sum(map(operator.mul, p, q), Decimal(0)) for q in unit] for p in unit]
        for i, row in enumerate(rest):
            row[i] += 1 - Decimal("1e-60")
        while rest:
            (pivot, *top), *below = rest
            if pivot <= 0:
                return False
            shares = [entry / pivot for entry in top]
            rest = [[b - row[0] * s for b, s in zip(row[1:], shares, strict=True)] for row in below]
    return True
