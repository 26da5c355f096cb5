"""The witnessed elements of one output, held against their recomputed truth and allowance."""

import math
from collections.abc import Callable, Iterable
from fractions import Fraction
from typing import NamedTuple

from verify.replay.formats import FORMATS, REFERENCE_FORMATS, Format
from verify.replay.intervals import (
    INF,
    LARGEST,
    ROUNDED,
    SUMMED,
    TINY_SLACK,
    TWO,
    ZERO,
    Interval,
    bound,
    bounds,
    distance,
    exponent_of,
    point,
    rational,
)
from verify.replay.log import Json, Log
from verify.replay.shapes import matrix_of

_UNDERFLOW_MATTERS = TWO**-20


class Recomputed(NamedTuple):
    """What an operation finds of one output, from the witness alone."""

    truth: dict[int, list[Interval]]  # By row, at the witnessed columns.
    allowance: dict[int, list[Interval]]
    peak: dict[int, Fraction]  # No correct kernel holds a larger number on the way to that row.
    norm_allowance: Interval | None
    outer: dict[int, list[Interval]] | None = None  # If errors fail only past these.
    is_distribution: bool = False
    unshared: dict[int, list[Interval]] | None = (
        None  # Each element's own, beside its row's factor.
    )
    must_beat_zeros: bool = False  # Even within [accept].
    is_enclosed_in_norm: bool = False  # So a radius may pass its own element's allowance.
    # In place of whole rows and their allowances: the truth of single elements, by row and column.
    elements: dict[tuple[int, int], Interval] | None = None
    # What is left where the two ends of an allowance are apart.
    only_bounded: str = "what allowances grant for underflow, which is only bounded"


class ErrorBounds(NamedTuple):
    """One element, given one interval around its truth."""

    truth: Interval
    size: Interval
    error: Interval
    ulp: Interval
    limit: Interval  # Within it an error passes.
    outer: Interval  # Past it one fails.


class Element(NamedTuple):
    row: int
    column: int
    value: Fraction
    centre: Fraction  # The leading word of the prover's ball.
    allowance: Fraction
    sharp: ErrorBounds  # From all that is known. A claim that this contradicts is false.
    loose: ErrorBounds  # From the ball and the prover's roundings. No honest claim is wider.


Measure = Callable[[Element, ErrorBounds], Interval]


def gathered(
    elements: list[Element], gather: Callable[[Iterable[Interval]], Interval], measure: Measure
) -> tuple[Interval, Interval]:
    """Over the sharp views, and over the loose ones."""
    sharp = gather(measure(element, element.sharp) for element in elements)
    return sharp, gather(measure(element, element.loose) for element in elements)


def witnessed_balls(shown: Json, row: int) -> list[Interval]:
    """The prover's, on a witnessed row of one output. One that is not finite holds everything."""
    at, unit = shown["rows"].index(row), TWO ** -min(max(shown["scale"], 0), 4000)

    def ball(*words: float | str) -> Interval:
        if not all(math.isfinite(float(word)) for word in words):
            return Interval(-INF, INF)
        high, low, radius = (Fraction(word) * unit for word in words)
        return Interval(high + low - radius, high + low + radius)

    return list(map(ball, *(shown[name][at] for name in ("high", "low", "radius"))))


class WitnessedOutput:
    """One output of a certificate, with its part of the witness."""

    def __init__(self, certificate: Json, witness: Json, index: int, log: Log) -> None:
        self.claims, self.shown = certificate["outputs"][index], witness["outputs"][index]
        settings, self._log = certificate["settings"], log
        self.is_reference = certificate["operation"] == "reference"
        self.has_two_limits: bool = certificate["format"] > 1
        is_rowwise = certificate["operation"] in ("scan", "softmax", "rms-softmax")
        self.is_graph = self.is_reference or (is_rowwise and self.has_two_limits)
        formats = REFERENCE_FORMATS if self.is_reference else FORMATS
        self.kind: Format = formats[self.claims["dtype"]]
        own = "" if "storage" in settings else f"{self.claims['name']}."  # If outputs may differ.
        self.storage, sums = (formats[settings[own + key]] for key in ("storage", "accumulate"))
        self.range = TWO ** min(kind.top for kind in (self.kind, self.storage, sums))
        self.flush: bool = settings[f"{own}flush"] == "true"
        self.height, self.width = matrix_of(self.claims["shape"])
        self.accept = {key: rational(text) for key, text in (certificate["accept"] or {}).items()}
        self.input, self.input_norm = witness.get("input"), bounds(witness["input_norm"])
        self.rows: list[int] = self.shown["rows"]
        sample = self.shown.get("columns", witness.get("columns"))
        self.columns: list[int] = sample or list(range(self.width))
        self.has_own_columns = "input_columns" in settings
        self.input_width = int(settings.get("input_columns", self.width))
        self.is_whole = len(self.rows) * len(self.columns) == self.height * self.width
        self.by_element = not self.accept or bool({"max_abs", "max_ulp"} & self.accept.keys())

    def require(self, holds: object, fault: str) -> None:
        name, theta = self.claims["name"], self.claims["theta"]
        label = name if theta is None else f"{name} at theta {theta}"
        self._log.require(holds, f"{label}: {fault}")

    def agrees(self, holds: object, field: str) -> None:
        self.require(holds, f"{field} is not what its witness gives")

    def leave(self, what: str) -> None:
        self._log.leave(what)

    def plane(self, name: str) -> list[float]:
        """Row after row. What is not finite is stored as text."""
        rows = self.shown[name]
        if [len(row) for row in rows] != [len(self.columns)] * len(self.rows):
            raise ValueError(f"the witness's {name!r} has the wrong shape")
        return [float(number) for row in rows for number in row]


def read_elements(subject: WitnessedOutput, found: Recomputed) -> list[Element]:
    """Those whose value and ball are finite."""
    if not 0 <= subject.shown["scale"] <= 1023:
        raise ValueError("the scale is out of range")
    unit, elements, faults = TWO ** -subject.shown["scale"], [], []
    limits = ("allowance", "allowance" if found.outer is None else "outer")
    planes = [subject.plane(name) for name in ("values", "high", "low", "radius", *limits)]
    # The prover lowers its scale if a huge output would overflow, and underflows at that scale.
    largest_value = max(filter(math.isfinite, map(abs, planes[0])), default=0.0)
    tiny_slack = TINY_SLACK * min(
        max(unit, TWO ** (exponent_of(Fraction(largest_value or 1)) - 1018)), 1
    )
    in_norm = found.norm_allowance.high if found.is_enclosed_in_norm and found.norm_allowance else 0
    singles = found.elements or {}
    for index, (*words, allowed, most) in enumerate(zip(*planes, strict=True)):
        if not all(map(math.isfinite, words)):
            continue
        row, at = subject.rows[index // len(subject.columns)], index % len(subject.columns)
        column = subject.columns[at]
        value, (high, low, radius) = Fraction(words[0]), (Fraction(w) * unit for w in words[1:])
        allowance = bound(allowed) * (unit if math.isfinite(allowed) else 1)
        outer = allowance if most == allowed else bound(most) * (unit if most < math.inf else 1)
        sharp = ball = Interval(high + low - radius, high + low + radius)
        subject.require(
            radius >= 0 and outer >= allowance and not subject.kind.miss(value),
            "a witness is impossible",
        )
        place = f"row {row}, column {column}"
        truth = found.truth[row][at] if row in found.truth else singles.get((row, column))
        if truth and truth.meets(ball):
            sharp = Interval(max(truth.low, ball.low), min(truth.high, ball.high))
        elif truth:
            faults.append(f"the truth at {place} lies outside the prover's enclosure")
        if row in found.truth:
            derived = found.allowance[row][at]
            due = narrowed(subject, derived, distance(ZERO, ball), 1)
            if radius > max(derived.high, in_norm):
                faults.append(f"the enclosure at {place} is wider than any that the prover makes")
            is_loose = due.high > due.low * (1 + _UNDERFLOW_MATTERS)
            if is_loose and min(due.high, allowance) < INF and not subject.accept:
                subject.leave(found.only_bounded)
            if allowance < INF and not due.meets(point(allowance)):
                faults.append(f"the allowance at {place} does not follow from its formula")
            if found.outer is not None:
                due = narrowed(subject, found.outer[row][at], distance(ZERO, ball), 1)
                is_vast = 2 * (due.high + abs(high)) >= LARGEST * unit
                if not (due.meets(point(outer)) or (outer == INF and is_vast)):
                    faults.append(f"the bound for any order at {place} is not its formula's")
        pad, both = ROUNDED * abs(low) + tiny_slack, (allowance, outer)
        views = (
            _view(subject, value, sharp, both, ZERO, ZERO),
            _view(
                subject, value, Interval(ball.low - pad, ball.high + pad), both, tiny_slack, unit
            ),
        )
        elements.append(Element(row, column, value, high, allowance, *views))
    if faults:
        more = f" (and {len(faults) - 1} more)" if len(faults) > 1 else ""
        subject.require(False, faults[0] + more)
    return elements


def narrowed(subject: WitnessedOutput, allowance: Interval, size: Interval, count: int) -> Interval:
    """With one more rounding, if the result's type cannot hold every stored number."""
    if subject.kind.contains(subject.storage):
        return allowance
    underflow = subject.kind.underflow(subject.flush) * point(Fraction(count)).root().high
    ends = zip(allowance, size, strict=True)
    widened = Interval(*(a + subject.kind.unit * (a + y) + underflow for a, y in ends)).padded(
        SUMMED
    )
    return Interval(min(widened.low, INF), widened.high)


def _view(
    subject: WitnessedOutput,
    value: Fraction,
    truth: Interval,
    allowed: tuple[Fraction, Fraction],
    tiny_slack: Fraction,
    unit: Fraction,
) -> ErrorBounds:
    """With `tiny_slack`, as loose as those of a prover that works in multiples of `unit`."""
    size = distance(ZERO, truth).padded(8 * ROUNDED if tiny_slack else ZERO)
    ulp, accept = Interval(*map(subject.kind.ulp, size)), subject.accept
    given = [point(accept["max_abs"])] if "max_abs" in accept else []
    given += [Interval(*(accept["max_ulp"] * end for end in ulp))] if "max_ulp" in accept else []

    def limit_of(allowance: Fraction) -> Interval:
        limit = Interval(*map(min, zip(*given, strict=True))) if given else point(allowance)
        if (
            tiny_slack
        ):  # There a user's limit can leave the normal range, and is then rounded outward.
            limit = limit.padded(8 * ROUNDED, tiny_slack * (2**47 if given else 1))
            if limit.high >= LARGEST * unit:
                limit = Interval(min(limit.low, LARGEST * unit) if given else ZERO, INF)
        return limit

    limit = limit_of(allowed[0])
    outer = limit if allowed[0] is allowed[1] else limit_of(allowed[1])
    return ErrorBounds(truth, size, distance(value, truth), ulp, limit, outer)
