"""Checks that a filter's witness leaves out only what could exceed a cap.

The size of what it leaves out is unknown, so that is taken at its largest: a row of the operator
that it does not hold has an entry in every column.
"""

import decimal
import itertools
from collections.abc import Collection
from decimal import Decimal
from fractions import Fraction

from verify.replay.filter.cone import cone_levels
from verify.replay.filter.exact import UPWARD, Coefficients, as_decimal
from verify.replay.filter.series_plan import SeriesRegion
from verify.replay.formats import FORMATS
from verify.replay.intervals import rational
from verify.replay.log import Json, Log
from verify.replay.shapes import ConeCost, has_few_coefficients, series_slowness


def demand_coefficients(certificate: Json, evidence: Json, log: Log) -> None:
    """Check that a witness may leave out its coefficients. It must then hold no cones."""
    stages = max(sum(name.startswith("stage ") for name in certificate["inputs"]), 1)
    degree, settings = certificate["plan"]["full_degree"], certificate["settings"]
    widths = (int(settings.get(key, 1)) for key in ("columns", "input_columns"))
    width = 1 if "function" in settings else max(widths)
    has_cones = evidence["operator"] or any(evidence["rows"])
    log.require(
        not (has_cones or has_few_coefficients(degree, stages, width)),
        "the witness leaves out coefficients that the caps allow",
    )


def demand_cones(
    settings: Json,
    witness: Json,
    polynomials: list[Coefficients],
    region: SeriesRegion | None,
    log: Log,
) -> None:
    """Check that it holds the most wanted rows, up to the first whose cone may not fit."""
    evidence, (whole, *stages) = witness["evidence"], polynomials
    matrices = [m for m in (evidence["operator"], evidence["direction"]) if m is not None]
    links = {int(row): {j for m in matrices for j in m[row][0]} for row in evidence["operator"]}
    thetas, shape = (
        len(settings["theta"].split()),
        (int(settings["rows"]), int(settings["columns"])),
    )
    shapes = [(own.degree, own.height, own.width) for own in stages or [whole]]
    slowness = series_slowness(whole.degree * step_digits(settings, region)) if region else 1
    cost = ConeCost.of(thetas, len(matrices), shape, shapes, slowness)
    held, fault = set[int](), "the witness leaves out a cone that the caps allow"
    for rows, wanted in zip(evidence["rows"], witness["wanted"] or [[]] * thetas, strict=True):
        log.require(rows == sorted(wanted[: len(rows)]), "the cones are not the most wanted ones")
        if len(rows) < len(wanted):
            more = set(wanted[: len(rows) + 1])
            log.require(not _surely_fits(more, held, links, int(settings["rows"]), cost), fault)
        held.update(itertools.chain(*cone_levels(evidence, rows, cost.depth)))
    log.require(held == links.keys(), "the witness holds entries that are in none of its cones")


def _surely_fits(
    level: set[int], held: set[int], links: dict[int, set[int]], height: int, cost: ConeCost
) -> bool:
    """Whether the cone of these rows must fit the caps, beside the rows already held."""

    def size(rows: Collection[int]) -> tuple[int, int]:
        return len(rows), sum(len(links[row]) if row in links else height for row in rows)

    def size_of_others(rows: set[int]) -> tuple[int, int]:
        known, unknown = links.keys() - rows, height - len(links.keys() | rows)
        return len(known) + unknown, size(known)[1] + unknown * height

    seen, products = set(level), 0
    for distance in range(cost.depth + 1):
        products += cost.products(distance, *size(level))
        if distance == cost.depth:
            break
        if not level <= links.keys():  # All other rows may come next.
            products += cost.products(distance + 1, *size_of_others(seen))
            return cost.fits(products, cost.numbers(*size_of_others(set())))
        level = {j for row in level for j in links[row]} - seen
        seen |= level
    return cost.fits(products, cost.numbers(*size(seen | held)))


def step_digits(settings: Json, region: SeriesRegion) -> float:
    """No fewer digits than the prover expects one step of a series to gain.

    It takes them from a norm of the step in absolute values, which is at most the number of rows
    times the largest entry. The region bounds each entry of S by twice its radius. The other
    factors cover what the prover adds for rounding and underflow. This decides only which cones
    are demanded, and no bound rests on it.
    """
    height = int(settings["rows"])
    unit = max(FORMATS[settings[key]].unit for key in ("storage", "accumulate"))
    with decimal.localcontext(UPWARD):
        theta = as_decimal(max(abs(rational(text)) for text in settings["theta"].split()))
        centre = as_decimal(abs(region.centre) / region.scale)
        entry = 2 * region.radius + centre + (1 + 2 * theta) * region.slope
        along = region.slope * as_decimal(region.scale) * region.kappa
        underflow = region.kappa * as_decimal(max(1 / region.scale, Fraction(1)))
        underflow *= max(Decimal(1), theta, along)
        rounding = (1 + as_decimal(unit)) ** (3 * height + 100)
        return float((8 * height * (entry + 1 + underflow) * rounding).log10())
