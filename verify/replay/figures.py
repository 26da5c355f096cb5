"""An output's figures, recomputed from its witnessed elements."""

import hashlib
import math
import struct
from fractions import Fraction

from verify.replay.audited import recheck_audit
from verify.replay.cells import Cell, Measure, Recomputed, Subject, View, gathered
from verify.replay.log import Json
from verify.replay.shapes import is_placed
from verify.replay.spans import (
    BEYOND,
    LARGEST,
    NOTHING,
    ROUNDED,
    SUMMED,
    bound,
    bounds,
    is_enclosure,
    is_upper,
    point,
    span_max,
)
from verify.replay.sums import recheck_in_norm, recheck_sums


def floats_hash(numbers: list[float]) -> str:
    return hashlib.sha256(struct.pack(f"<{len(numbers)}d", *numbers)).hexdigest()


def is_bounded(subject: Subject, cells: list[Cell]) -> bool:
    """Whether the output and its truth are finite throughout."""
    witnessed = len(cells) == len(subject.rows) * len(subject.columns)
    return witnessed and bounds(subject.shown["error_squares"]).high < BEYOND


def recheck_figures(subject: Subject, cells: list[Cell], found: Recomputed) -> None:
    _counts(subject, cells)
    if len(found.peak) == subject.height and 4 * max(found.peak.values()) < subject.range:
        _without_overflow(subject, cells)
    elif not (is_bounded(subject, cells) and all(cell.allowance < BEYOND for cell in cells)):
        subject.leave("whether overflow excuses what is not finite, or leaves it without a bound")
    if not is_bounded(subject, cells):
        subject.leave("the figures of an output that is not finite, or whose truth is not")
        return
    if not subject.is_whole:
        subject.leave(
            "elements outside the witnessed ones, and so the sums over all and the outputs' hashes"
        )
    elif (values := subject.plane("values")) and all(map(math.isfinite, values)):
        subject.agrees(floats_hash(values) == subject.claims["sha256"], "sha256")
    _extremes(subject, cells)
    recheck_sums(subject, cells)
    recheck_in_norm(subject, found)
    _worst(subject, cells)
    if subject.claims["audit"] is not None:
        recheck_audit(subject, cells)


def _without_overflow(subject: Subject, cells: list[Cell]) -> None:
    """Nothing can overflow, so every bound is finite, and a value that is not fails."""
    spoiled = sum(not math.isfinite(value) for value in subject.plane("values"))
    bounded = sum(cell.allowance < BEYOND for cell in cells)
    subject.agrees(
        bounded + spoiled == len(subject.rows) * len(subject.columns), "an unbounded element"
    )
    subject.agrees(spoiled <= subject.claims["violations"], "violations")


def _covers(claim: Json, cells: list[Cell], measure: Measure, attained: bool) -> bool:
    """Of a maximum. Unless it is attained in these cells, they give only a lower bound."""
    sharp, loose = gathered(cells, span_max, measure)
    if not attained:
        return sharp.low <= bounds(claim).high
    return is_enclosure(claim, sharp, loose, SUMMED)


def _counts(subject: Subject, cells: list[Cell]) -> None:
    claims, nearest = subject.claims, subject.shown["nearest"]
    count, outside, unsettled = claims["elements"], claims["violations"], claims["undecided"]
    subject.agrees(count == subject.height * subject.width, "elements")
    subject.agrees(is_placed(claims["worst"], claims["shape"]), "worst.index")
    subject.agrees(0 <= claims["refined_rows"] <= subject.height, "refined_rows")
    subject.agrees(min(outside, unsettled) >= 0 and outside + unsettled <= count, "violations")
    unseen, held = count - len(cells), cells if subject.by_element else []

    def beyond(view: View) -> bool:
        return view.error.low > view.outer.high

    def inside(view: View) -> bool:
        return view.error.high <= view.limit.low < BEYOND

    def widened(view: View) -> View:
        return view._replace(error=view.error.padded(8 * ROUNDED))

    surely_out = sum(beyond(widened(cell.loose)) for cell in held)
    maybe_out = sum(not cell.sharp.error.high <= cell.sharp.outer.low < BEYOND for cell in held)
    subject.agrees(surely_out <= outside <= maybe_out + unseen, "violations")
    past = sum(cell.sharp.error.low > cell.sharp.limit.high for cell in held)
    subject.agrees(past <= outside + unsettled, "violations")
    if not subject.accept:  # An unbounded allowance proves nothing.
        subject.agrees(sum(c.allowance == BEYOND for c in held) <= outside + unsettled, "undecided")
    maybe_open = sum(not (beyond(v) or inside(v)) for v in (widened(c.loose) for c in held))
    subject.agrees(unsettled <= maybe_open + unseen, "undecided")
    if not outside + unsettled and not all(inside(cell.sharp) for cell in held):
        subject.leave("elements that lie nearer their limit than the replay's precision")

    def gap(cell: Cell, inward: Fraction) -> Fraction:
        return subject.grid.ulp(abs(cell.value) * (1 - inward))

    def may_be_nearest(cell: Cell) -> bool:
        twice, wide = 2 * cell.sharp.error.low, gap(cell, NOTHING)
        return twice < wide or (twice == wide and not cell.value / wide % 2)

    least = sum(2 * widened(cell.loose).error.high < gap(cell, ROUNDED) for cell in cells)
    most = sum(map(may_be_nearest, cells)) + unseen
    share = claims["correctly_rounded"]
    subject.agrees(least <= nearest <= most and share == nearest / count, "correctly_rounded")


def _extremes(subject: Subject, cells: list[Cell]) -> None:
    """The witness holds the rows in which each of these is largest, unless it says otherwise."""
    attained = subject.shown["extremes"] or subject.is_whole
    if not attained:
        subject.leave("the largest errors, whose rows the witness has no room for")
    figures: dict[str, Measure] = {
        "max_abs": lambda _, view: view.error,
        "max_ulp": lambda _, view: view.error.over(view.ulp),
    }
    if all(cell.allowance < BEYOND for cell in cells):
        figures["error_over_allowance"] = lambda _, view: view.error.over(view.limit)
    for name, measure in figures.items():
        subject.agrees(_covers(subject.claims[name], cells, measure, attained), name)

    largest = span_max(point(cell.allowance) for cell in cells)
    limit = bound(subject.shown["norm_allowance"])
    most = point(min(largest.high, limit))
    claim = subject.claims["max_abs_allowance"]
    holds = is_upper(claim, most, slack=SUMMED) if attained else most.low <= bound(claim)
    subject.agrees(holds, "max_abs_allowance")


def _worst(subject: Subject, cells: list[Cell]) -> None:
    claim = subject.claims["worst"]
    place = (claim["row"], claim["column"])
    cell = next((cell for cell in cells if (cell.row, cell.column) == place), None)
    if cell is None:
        subject.agrees(not (subject.shown["extremes"] or subject.is_whole), "worst")
        return
    subject.agrees(claim["value"] == cell.value, "worst.value")
    subject.agrees(claim["truth"] == float(cell.centre), "worst.truth")
    subject.agrees(is_upper(claim["allowance"], point(cell.allowance)), "worst.allowance")
    # An estimate, made at no scale, so that each word may have underflowed.
    error = cell.loose.error.padded(SUMMED, 2 * Fraction(1, 2**1074))
    ulp = subject.grid.ulp(abs(Fraction(float(cell.centre))))
    ulps = error.over(point(ulp)).padded(SUMMED, Fraction(1, 2**1074))
    holds = (
        ulps.high > LARGEST if claim["ulps"] is None else ulps.meets(point(bound(claim["ulps"])))
    )
    subject.agrees(holds, "worst.ulps")
    ratio = cell.loose.error.over(cell.loose.limit).padded(SUMMED, Fraction(1, 2**1068))
    subject.agrees(bounds(subject.claims["error_over_allowance"]).low <= ratio.high, "worst")
