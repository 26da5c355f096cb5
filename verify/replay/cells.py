"""The witnessed elements of one output, held against their recomputed truth and allowance."""

import math
from collections.abc import Callable, Iterable
from fractions import Fraction
from typing import NamedTuple

from verify.replay.grids import GRIDS, Grid
from verify.replay.log import Json, Log
from verify.replay.shapes import matrix_of
from verify.replay.spans import (
    BEYOND,
    DUST,
    LARGEST,
    NOTHING,
    ROUNDED,
    SUMMED,
    TWO,
    Span,
    bound,
    bounds,
    distance,
    exponent_of,
    point,
    rational,
)

_UNDERFLOW_MATTERS = TWO**-20


class Recomputed(NamedTuple):
    """What an operation finds of one output, from the witness alone."""

    truth: dict[int, list[Span]]  # By row, at the witnessed columns.
    allowance: dict[int, list[Span]]
    peak: dict[int, Fraction]  # No correct kernel holds a larger number on the way to that row.
    norm_allowance: Span | None
    outer: dict[int, list[Span]] | None = None  # If errors fail only past these.
    is_distribution: bool = False
    unshared: dict[int, list[Span]] | None = None  # Each element's own, beside its row's factor.
    must_beat_zeros: bool = False  # Even within [accept].
    is_enclosed_in_norm: bool = False  # So a radius may pass its own element's allowance.


class View(NamedTuple):
    """One element, given one span around its truth."""

    truth: Span
    size: Span
    error: Span
    ulp: Span
    limit: Span  # Within it an error passes.
    outer: Span  # Past it one fails.


class Cell(NamedTuple):
    row: int
    column: int
    value: Fraction
    centre: Fraction  # The leading word of the prover's ball.
    allowance: Fraction
    sharp: View  # From all that is known. A claim that this contradicts is false.
    loose: View  # From the ball and the prover's roundings. No honest claim is wider.


Measure = Callable[[Cell, View], Span]


def gathered(
    cells: list[Cell], gather: Callable[[Iterable[Span]], Span], measure: Measure
) -> tuple[Span, Span]:
    """Over the sharp views, and over the loose ones."""
    sharp = gather(measure(cell, cell.sharp) for cell in cells)
    return sharp, gather(measure(cell, cell.loose) for cell in cells)


class Subject:
    """One output of a certificate, with its part of the witness."""

    def __init__(self, certificate: Json, witness: Json, index: int, log: Log) -> None:
        self.claims, self.shown = certificate["outputs"][index], witness["outputs"][index]
        settings, self._log = certificate["settings"], log
        self.grid: Grid = GRIDS[self.claims["dtype"]]
        own = "" if "storage" in settings else f"{self.claims['name']}."  # If outputs may differ.
        self.storage, sums = (GRIDS[settings[own + key]] for key in ("storage", "accumulate"))
        self.range = TWO ** min(grid.top for grid in (self.grid, self.storage, sums))
        self.flush: bool = settings[f"{own}flush"] == "true"
        self.height, self.width = matrix_of(self.claims["shape"])
        self.accept = {key: rational(text) for key, text in (certificate["accept"] or {}).items()}
        self.input, self.input_norm = witness.get("input"), bounds(witness["input_norm"])
        self.rows: list[int] = self.shown["rows"]
        sample = self.shown.get("columns", witness.get("columns"))
        self.columns: list[int] = sample or list(range(self.width))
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


def read_cells(subject: Subject, found: Recomputed) -> list[Cell]:
    """Those whose value and ball are finite."""
    if not 0 <= subject.shown["scale"] <= 1023:
        raise ValueError("the scale is out of range")
    unit, cells, faults = TWO ** -subject.shown["scale"], [], []
    limits = ("allowance", "allowance" if found.outer is None else "outer")
    planes = [subject.plane(name) for name in ("values", "high", "low", "radius", *limits)]
    # The prover lowers its scale if a huge output would overflow, and underflows at that scale.
    largest_value = max(filter(math.isfinite, map(abs, planes[0])), default=0.0)
    dust = DUST * min(max(unit, TWO ** (exponent_of(Fraction(largest_value or 1)) - 1018)), 1)
    in_norm = found.norm_allowance.high if found.is_enclosed_in_norm and found.norm_allowance else 0
    for index, (*words, allowed, most) in enumerate(zip(*planes, strict=True)):
        if not all(map(math.isfinite, words)):
            continue
        row, at = subject.rows[index // len(subject.columns)], index % len(subject.columns)
        column = subject.columns[at]
        value, (high, low, radius) = Fraction(words[0]), (Fraction(w) * unit for w in words[1:])
        allowance = bound(allowed) * (unit if math.isfinite(allowed) else 1)
        outer = allowance if most == allowed else bound(most) * (unit if most < math.inf else 1)
        sharp = ball = Span(high + low - radius, high + low + radius)
        subject.require(
            radius >= 0 and outer >= allowance and not subject.grid.miss(value),
            "a witness is impossible",
        )
        if row in found.truth:
            truth, place = found.truth[row][at], f"row {row}, column {column}"
            if truth.meets(ball):
                sharp = Span(max(truth.low, ball.low), min(truth.high, ball.high))
            else:
                faults.append(f"the truth at {place} lies outside the prover's enclosure")
            derived = found.allowance[row][at]
            due = narrowed(subject, derived, distance(NOTHING, ball), 1)
            if radius > max(derived.high, in_norm):
                faults.append(f"the enclosure at {place} is wider than any that the prover makes")
            if BEYOND > due.high > due.low * (1 + _UNDERFLOW_MATTERS) and not subject.accept:
                subject.leave("what allowances grant for underflow, which is only bounded")
            if allowance < BEYOND and not due.meets(point(allowance)):
                faults.append(f"the allowance at {place} does not follow from its formula")
            if found.outer is not None:
                due = narrowed(subject, found.outer[row][at], distance(NOTHING, ball), 1)
                is_vast = 2 * (due.high + abs(high)) >= LARGEST * unit
                if not (due.meets(point(outer)) or (outer == BEYOND and is_vast)):
                    faults.append(f"the bound for any order at {place} is not its formula's")
        pad, both = ROUNDED * abs(low) + dust, (allowance, outer)
        views = (
            _view(subject, value, sharp, both, NOTHING, NOTHING),
            _view(subject, value, Span(ball.low - pad, ball.high + pad), both, dust, unit),
        )
        cells.append(Cell(row, column, value, high, allowance, *views))
    if faults:
        more = f" (and {len(faults) - 1} more)" if len(faults) > 1 else ""
        subject.require(False, faults[0] + more)
    return cells


def narrowed(subject: Subject, allowance: Span, size: Span, elements: int) -> Span:
    """With one more rounding, if the result's type cannot hold every stored number."""
    if subject.grid.contains(subject.storage):
        return allowance
    underflow = subject.grid.underflow(subject.flush) * point(Fraction(elements)).root().high
    ends = zip(allowance, size, strict=True)
    widened = Span(*(a + subject.grid.unit * (a + y) + underflow for a, y in ends)).padded(SUMMED)
    return Span(min(widened.low, BEYOND), widened.high)


def _view(
    subject: Subject,
    value: Fraction,
    truth: Span,
    allowed: tuple[Fraction, Fraction],
    dust: Fraction,
    unit: Fraction,
) -> View:
    """With `dust`, the view is the loose one, of a prover that works in multiples of `unit`."""
    size = distance(NOTHING, truth).padded(8 * ROUNDED if dust else NOTHING)
    ulp, accept = Span(*map(subject.grid.ulp, size)), subject.accept
    given = [point(accept["max_abs"])] if "max_abs" in accept else []
    given += [Span(*(accept["max_ulp"] * end for end in ulp))] if "max_ulp" in accept else []

    def limit_of(allowance: Fraction) -> Span:
        limit = Span(*map(min, zip(*given, strict=True))) if given else point(allowance)
        if dust:  # There a user's limit can leave the normal range, and is then rounded outward.
            limit = limit.padded(8 * ROUNDED, dust * (2**47 if given else 1))
            if limit.high >= LARGEST * unit:
                limit = Span(min(limit.low, LARGEST * unit) if given else NOTHING, BEYOND)
        return limit

    limit = limit_of(allowed[0])
    outer = limit if allowed[0] is allowed[1] else limit_of(allowed[1])
    return View(truth, size, distance(value, truth), ulp, limit, outer)
