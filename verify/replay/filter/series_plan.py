"""A series' region, tail and degree. docs/error-analysis/series-bounds.md has the formulas."""

import decimal
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

from verify.replay.filter.exact import FINELY_UPWARD, as_decimal
from verify.replay.filter.tails import read_sizes, recheck_degree, recheck_totals, tail_sums
from verify.replay.intervals import LARGEST, ROUNDED, bound, is_upper, point, rational
from verify.replay.log import Json, Log


class SeriesRegion(NamedTuple):
    centre: Fraction
    scale: Fraction
    delta: Fraction
    radius: Decimal
    lead: Decimal
    slope: Decimal
    kappa: Decimal

    def powers(self, degree: int) -> list[list[Decimal]]:
        """Bounds on each P_k, and on its derivative."""
        gap = 1 - abs(self.delta) / Fraction(self.radius) ** 2
        values, slopes, last = [Decimal(1)], [Decimal(0)], Decimal(1)
        with decimal.localcontext(FINELY_UPWARD):
            level = as_decimal(2 / gap) if gap > 0 else Decimal(degree)
            for k in range(1, degree + 1):
                slopes.append(self.slope * last * min(Decimal(k * k), (2 * k - 1) * level))
                last *= self.radius
                values.append(self.lead * last)
        return [values, slopes]


def recheck_series_plan(
    certificate: Json, evidence: Json, parts: int, log: Log
) -> tuple[SeriesRegion, list[Decimal]]:
    """Return the region, and for each part a bound on the dropped tail over the norm of X."""
    plan, settings = certificate["plan"], certificate["settings"]
    named = (plan["bound"], plan["balanced"])
    (claim,) = (b for b in plan["bounds"] if (b["name"], b["balanced"]) == named)
    region = _series_region(claim, evidence, log)
    if "interval" in settings:
        low, high = map(rational, settings["interval"].split())
        expected = ((low + high) / 2, (high - low) / 2, Fraction(1))
        log.require(region[:3] == expected, "the basis is not the interval's")
    if region.delta > 0:
        half = region.scale * point(region.delta).root().low
        ends = [float(region.centre - half), float(region.centre + half)]
    log.require(plan["interval"] == (ends if region.delta > 0 else None), "the interval differs")
    log.require(plan["function"] == settings.get("function"), "the plan is of another function")
    log.require(plan["kappa"] == claim["kappa"], "kappa is stated two ways")

    sizes = read_sizes(evidence["norms"])
    log.require(plan["full_degree"] == len(sizes) - 1, "plan.full_degree is not the polynomial's")
    log.require(plan["degree"] == claim["degree"], "plan.degree is not its region's")
    each = zip(region.powers(len(sizes) - 1), read_sizes(evidence["remainder"]), strict=True)
    with decimal.localcontext(FINELY_UPWARD):
        tails = [[(t + rest) * region.kappa for t in tail_sums(sizes, row)] for row, rest in each]
    recheck_degree(claim, tails, rational(plan["budget"]), parts, log)
    dropped = [row[plan["degree"]] for row in tails[:parts]]
    recheck_totals(plan, dropped, log)
    log.leave("a series' regions, and its bounds on rounding, which need all of the operator")
    return region, dropped


def _series_region(claim: Json, evidence: Json, log: Log) -> SeriesRegion:
    centre, scale, delta = (rational(claim[key]) for key in ("centre", "scale", "delta"))
    radius, kappa, along = read_sizes(evidence[key] for key in ("radius", "kappa", "along"))
    if scale <= 0 or kappa < 1 or not 0 < bound(radius) ** 2 >= abs(delta):
        raise ValueError("the region is impossible")
    for key, number in (("radius", radius), ("kappa", kappa)):
        log.require(is_upper(claim[key], point(bound(number))), f"the {key} is not the witness's")
    if evidence["rectangle"] is None:
        log.require(not delta and claim["rectangle"] is None, "a norm bounds only powers")
    else:
        words = [int(word, 16) for word in evidence["rectangle"]]
        low, high, height = ends = list(map(Fraction, words[::2], words[1::2]))
        x, y, r = max(high - centre, centre - low) / scale, height / scale, bound(radius)
        a, b = (r + delta / r) / 2, (r - delta / r) / 2
        holds = x <= a and 0 <= y <= b and (x * b) ** 2 + (y * a) ** 2 <= (a * b) ** 2
        log.require(low <= high and holds, "the ellipse does not hold the rectangle")
        for stated, end, sign in zip(claim["rectangle"], ends, (-1, 1, 1), strict=True):
            slack = abs(end) * ROUNDED + Fraction(1, 2**1074)
            if stated is None:
                holds = abs(end) > LARGEST
            else:
                holds = 0 <= sign * (Fraction(stated) - end) <= slack
            log.require(holds, "the rectangle is not the witness's")
    lead = Decimal("0.5" if evidence["rectangle"] is None else 1)
    with decimal.localcontext(FINELY_UPWARD):
        slope = along * as_decimal(1 / scale)
    return SeriesRegion(centre, scale, delta, radius, lead, slope, kappa)
