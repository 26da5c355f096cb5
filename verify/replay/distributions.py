"""Rows that sum to 1: their error in the 1-norm, and the factor that each must share."""

import collections
import math
from fractions import Fraction

from verify.replay.elements import Element, Recomputed, WitnessedOutput, gathered, narrowed
from verify.replay.intervals import (
    INF,
    SUMMED,
    TWO,
    ZERO,
    Interval,
    bounds,
    interval_max,
    interval_sum,
    is_enclosure,
    point,
)


def recheck_distributions(
    subject: WitnessedOutput, elements: list[Element], found: Recomputed
) -> str:
    """The verdict of the common factor alone."""
    l1, factor = subject.claims.get("row_l1"), subject.claims.get("common_factor")
    subject.agrees((l1 is not None) == found.is_distribution, "row_l1")
    has_factor = found.unshared is not None and not subject.accept
    subject.agrees((factor is not None) == has_factor, "common_factor")
    rows = collections.defaultdict(list)
    for element in elements if l1 else ():
        rows[element.row].append(element)
    if l1:
        sums = [gathered(own, interval_sum, lambda _, view: view.error) for own in rows.values()]
        sharp, loose = (interval_max(pair[side] for pair in sums) for side in (0, 1))
        is_all = len(elements) == subject.height * subject.width and sharp.high < TWO**400
        holds = is_enclosure(l1, sharp, loose, SUMMED) if is_all else sharp.low <= bounds(l1).high
        most = bounds(subject.claims["max_abs"]).high * subject.width
        subject.agrees(holds and bounds(l1).low <= most, "row_l1")
    if not (factor and found.unshared is not None):
        return "pass"

    inside = all(0 <= column < subject.width for column in factor["columns"])
    subject.agrees(inside and 0 <= factor["row"] < subject.height, "common_factor")
    own = _unshared(subject, elements, found, found.unshared)
    clashes = {row: _clashes(members, own) for row, members in rows.items()}
    if factor["fits"] is False:
        pair = [element for element in rows[factor["row"]] if element.column in factor["columns"]]
        subject.agrees(_clashes(pair, own), "common_factor")
    elif factor["fits"] is not None:
        subject.agrees(factor["fits"] is True and not any(clashes.values()), "common_factor")
    return {True: "pass", False: "fail", None: "undecided"}[factor["fits"]]


def _unshared(
    subject: WitnessedOutput,
    elements: list[Element],
    found: Recomputed,
    derived: dict[int, list[Interval]],
) -> dict[tuple[int, int], Fraction]:
    """The finite ones, by row and column."""
    places = [(row, column) for row in subject.rows for column in subject.columns]
    unit, at = TWO ** -subject.shown["scale"], {j: n for n, j in enumerate(subject.columns)}
    pairs = zip(places, subject.plane("unshared"), strict=True)
    stated = {place: Fraction(x) * unit for place, x in pairs if x != math.inf}
    for element in (element for element in elements if element.row in derived):
        row, own = element.row, derived[element.row][at[element.column]]
        outer = (found.outer or found.allowance)[row][at[element.column]]
        ends = zip(own, narrowed(subject, outer, element.loose.size, 1), outer, strict=True)
        due = Interval(*(min(a + (wide - plain), INF) for a, wide, plain in ends))
        due = Interval(own.low, due.high * (1 + SUMMED))
        if not due.meets(point(stated.get((row, element.column), INF))):
            subject.require(False, f"the unshared allowance in row {row} is not its formula's")
            break
    return stated


def _clashes(elements: list[Element], own: dict[tuple[int, int], Fraction]) -> bool:
    """Whether no factor fits them, wherever their truths lie."""
    least, most = ZERO - INF, INF
    for element in elements:
        truth, slack = element.sharp.truth, own.get((element.row, element.column))
        if slack is not None and truth.low > 0:
            least = max(least, min((element.value - slack) / end for end in truth))
            most = min(most, max((element.value + slack) / end for end in truth))
    return least > most
