"""An output's figures, recomputed from its witnessed elements."""

import hashlib
import math
import struct
from fractions import Fraction

from verify.replay.audited import recheck_audit
from verify.replay.elements import (
    Element,
    ErrorBounds,
    Measure,
    Recomputed,
    WitnessedOutput,
    gathered,
)
from verify.replay.intervals import (
    INF,
    LARGEST,
    ROUNDED,
    SUMMED,
    ZERO,
    bound,
    bounds,
    interval_max,
    is_enclosure,
    is_upper,
    point,
)
from verify.replay.log import Json
from verify.replay.shapes import is_placed
from verify.replay.sums import recheck_in_norm, recheck_sums


def floats_hash(numbers: list[float]) -> str:
    return hashlib.sha256(struct.pack(f"<{len(numbers)}d", *numbers)).hexdigest()


def is_bounded(subject: WitnessedOutput, elements: list[Element]) -> bool:
    """Whether the output and its truth are finite throughout."""
    witnessed = len(elements) == len(subject.rows) * len(subject.columns)
    return witnessed and bounds(subject.shown["error_squares"]).high < INF


def _has_limits(subject: WitnessedOutput, elements: list[Element]) -> bool:
    """A finite error is within a reference's infinite allowance. The second limit then decides."""
    return subject.has_two_limits or all(element.allowance < INF for element in elements)


def recheck_figures(subject: WitnessedOutput, elements: list[Element], found: Recomputed) -> None:
    _counts(subject, elements)
    if len(found.peak) == subject.height and 4 * max(found.peak.values()) < subject.range:
        _without_overflow(subject, elements)
    elif not (is_bounded(subject, elements) and _has_limits(subject, elements)):
        subject.leave("whether overflow excuses what is not finite, or leaves it without a bound")
    if not is_bounded(subject, elements):
        subject.leave("the figures of an output that is not finite, or whose truth is not")
        return
    if not subject.is_whole:
        subject.leave(
            "elements outside the witnessed ones, and so the sums over all and the outputs' hashes"
        )
    elif (values := subject.plane("values")) and all(map(math.isfinite, values)):
        subject.agrees(floats_hash(values) == subject.claims["sha256"], "sha256")
    _extremes(subject, elements)
    recheck_sums(subject, elements)
    recheck_in_norm(subject, found)
    _worst(subject, elements)
    if subject.claims["audit"] is not None:
        recheck_audit(subject, elements)


def _without_overflow(subject: WitnessedOutput, elements: list[Element]) -> None:
    """Nothing can overflow, so every bound is finite, and a value that is not fails."""
    spoiled = sum(not math.isfinite(value) for value in subject.plane("values"))
    bounded = sum(element.allowance < INF for element in elements)
    subject.agrees(
        bounded + spoiled == len(subject.rows) * len(subject.columns), "an unbounded element"
    )
    subject.agrees(spoiled <= subject.claims["violations"], "violations")


def _covers(claim: Json, elements: list[Element], measure: Measure, attained: bool) -> bool:
    """Of a maximum. Unless it is attained in these elements, they give only a lower bound."""
    sharp, loose = gathered(elements, interval_max, measure)
    if not attained:
        return sharp.low <= bounds(claim).high
    return is_enclosure(claim, sharp, loose, SUMMED)


def _counts(subject: WitnessedOutput, elements: list[Element]) -> None:
    claims, nearest = subject.claims, subject.shown["nearest"]
    count, outside, unsettled = claims["elements"], claims["violations"], claims["undecided"]
    subject.agrees(count == subject.height * subject.width, "elements")
    subject.agrees(is_placed(claims["worst"], claims["shape"]), "worst.index")
    subject.agrees(0 <= claims["refined_rows"] <= subject.height, "refined_rows")
    subject.agrees(min(outside, unsettled) >= 0 and outside + unsettled <= count, "violations")
    unseen, held = count - len(elements), elements if subject.by_element else []

    def beyond(view: ErrorBounds) -> bool:
        return view.error.low > view.outer.high

    def within(view: ErrorBounds, limit: Fraction) -> bool:
        return view.error.high <= limit and (limit < INF or subject.has_two_limits)

    def inside(view: ErrorBounds) -> bool:
        return within(view, view.limit.low)

    def widened(view: ErrorBounds) -> ErrorBounds:
        return view._replace(error=view.error.padded(8 * ROUNDED))

    surely_out = sum(beyond(widened(element.loose)) for element in held)
    maybe_out = sum(not within(element.sharp, element.sharp.outer.low) for element in held)
    subject.agrees(surely_out <= outside <= maybe_out + unseen, "violations")
    past = sum(element.sharp.error.low > element.sharp.limit.high for element in held)
    subject.agrees(past <= outside + unsettled, "violations")
    if not (subject.accept or subject.has_two_limits):  # An unbounded allowance proves nothing.
        subject.agrees(sum(c.allowance == INF for c in held) <= outside + unsettled, "undecided")
    maybe_open = sum(not (beyond(v) or inside(v)) for v in (widened(c.loose) for c in held))
    subject.agrees(unsettled <= maybe_open + unseen, "undecided")
    if not outside + unsettled and not all(inside(element.sharp) for element in held):
        subject.leave("elements that lie nearer their limit than the replay's precision")

    def gap(element: Element, inward: Fraction) -> Fraction:
        return subject.kind.ulp(abs(element.value) * (1 - inward))

    def may_be_nearest(element: Element) -> bool:
        twice, wide = 2 * element.sharp.error.low, gap(element, ZERO)
        return twice < wide or (twice == wide and not element.value / wide % 2)

    least = sum(
        2 * widened(element.loose).error.high < gap(element, ROUNDED) for element in elements
    )
    most = sum(map(may_be_nearest, elements)) + unseen
    share = claims["correctly_rounded"]
    subject.agrees(least <= nearest <= most and share == nearest / count, "correctly_rounded")


def _extremes(subject: WitnessedOutput, elements: list[Element]) -> None:
    """The witness holds the rows in which each of these is largest, unless it says otherwise."""
    attained = subject.shown["extremes"] or subject.is_whole
    if not attained:
        subject.leave("the largest errors, whose rows do not fit in the witness")
    figures: dict[str, Measure] = {
        "max_abs": lambda _, view: view.error,
        "max_ulp": lambda _, view: view.error.over(view.ulp),
    }
    if _has_limits(subject, elements):
        figures["error_over_allowance"] = lambda _, view: view.error.over(view.limit)
    for name, measure in figures.items():
        subject.agrees(_covers(subject.claims[name], elements, measure, attained), name)

    largest = interval_max(point(element.allowance) for element in elements)
    limit = bound(subject.shown["norm_allowance"])
    most = point(min(largest.high, limit))
    claim = subject.claims["max_abs_allowance"]
    holds = is_upper(claim, most, slack=SUMMED) if attained else most.low <= bound(claim)
    subject.agrees(holds, "max_abs_allowance")


def _worst(subject: WitnessedOutput, elements: list[Element]) -> None:
    claim = subject.claims["worst"]
    place = (claim["row"], claim["column"])
    element = next(
        (element for element in elements if (element.row, element.column) == place), None
    )
    if element is None:
        subject.agrees(not (subject.shown["extremes"] or subject.is_whole), "worst")
        return
    subject.agrees(claim["value"] == element.value, "worst.value")
    subject.agrees(claim["truth"] == float(element.centre), "worst.truth")
    subject.agrees(is_upper(claim["allowance"], point(element.allowance)), "worst.allowance")
    # An estimate, made at no scale, so that each word may have underflowed.
    error = element.loose.error.padded(SUMMED, 2 * Fraction(1, 2**1074))
    ulp = subject.kind.ulp(abs(Fraction(float(element.centre))))
    ulps = error.over(point(ulp)).padded(SUMMED, Fraction(1, 2**1074))
    holds = (
        ulps.high > LARGEST if claim["ulps"] is None else ulps.meets(point(bound(claim["ulps"])))
    )
    subject.agrees(holds, "worst.ulps")
    ratio = element.loose.error.over(element.loose.limit).padded(SUMMED, Fraction(1, 2**1068))
    subject.agrees(bounds(subject.claims["error_over_allowance"]).low <= ratio.high, "worst")
