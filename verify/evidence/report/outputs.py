"""The plots of one output, whatever the operation: its ulps, its axes and its cone."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from verify.checking.certificate import Bands, Cone, Output, band_edges
from verify.evidence.report.canvas import (
    BOTTOM,
    LEFT,
    RIGHT,
    TOP,
    Key,
    Plot,
    Scale,
    axes,
    is_drawable,
    level,
    mark,
    path,
    power,
)
from verify.text import counted, percent

_MOST_LEVELS = 140  # About so many levels of a cone are drawn.


class _Axis(NamedTuple):
    noun: str  # For a place along it.
    title: str
    length: int
    bands: Bands | None
    worst: int
    audited: Sequence[int]


def plots(output: Output, limit: str, is_graph: bool) -> list[Plot]:
    """`limit` is the word for an element's bound: "limit" or "allowance".

    A graph's cone counts the rows of all its steps, so the output's own are no ceiling.
    """
    audit = output.audit
    found = [*(_along(output, axis, limit) for axis in _axes(output)), _histogram(output)]
    if audit and audit.cone and audit.cone.depth:
        found.append(_cone(audit.cone, audit.proved_bits, None if is_graph else output.matrix[0]))
    return found


def _axes(output: Output) -> list[_Axis]:
    """A tensor's own, but for those of length 1. A matrix has rows and columns."""
    profile, audit, (height, width) = output.profile, output.audit, output.matrix
    rows, columns = (audit.rows, audit.columns or []) if audit else ([], [])
    worst, shape = output.worst, output.shape
    if profile is None:
        return [_Axis("row", "the rows", height, None, worst.row, rows)]
    found = [
        _Axis("row", "the rows", height, profile.rows, worst.row, rows),
        _Axis("column", "the columns", width, profile.columns, worst.column, columns),
    ]
    if profile.leading or len(shape) == 1:
        strides = (math.prod(shape[at + 1 : -1]) for at in range(len(shape) - 1))
        audited = [
            sorted({row // stride % length for row in rows})
            for stride, length in zip(strides, shape, strict=False)
        ]
        names = output.axes or [f"axis {at}" for at in range(len(shape))]
        parts = (shape, [*profile.leading, profile.columns], worst.index, [*audited, columns])
        found = [_Axis("position", *own) for own in zip(names, *parts, strict=True)]
    return [axis for axis in found if axis.bands and axis.length > 1]


def _outline(left: float, right: float, top: float) -> str:
    """Of a bar that stands on the axis."""
    gap = min((right - left) / 8, 1.0)
    return f"M{left + gap:.1f},{BOTTOM}V{min(top, BOTTOM - 1):.0f}H{right - gap:.1f}V{BOTTOM}"


def _along(output: Output, axis: _Axis, limit: str) -> Plot:
    noun, title, length, bands, place, audited = axis
    ratios, errors, counts = (
        [float(word) for word in text.split()]
        for text in ((bands.ratio, bands.error, bands.violations) if bands else ("", "", ""))
    )
    worst = output.error_over_allowance[0]
    # With no limits there are no ratios.
    has_limit = any(ratios) or not any(map(is_drawable, errors))
    sizes = ratios if has_limit else errors
    x = Scale(0, length, LEFT, RIGHT)
    y = Scale.over_decades([*sizes, 1.0, min(worst, 1e300)] if has_limit else sizes, BOTTOM, TOP)
    y = y._replace(high=y.high + 0.12 * (y.high - y.low))
    ticks = [(x(n + 0.5), str(n)) for n in range(length)] if length < 9 else x.ticks(whole=True)
    marks, inside = axes(ticks, y.ticks(), f"{noun}, of {length:,}"), ""

    spans = itertools.pairwise(band_edges(length, len(ratios)) if ratios else [])
    for (start, end), size, error, count in zip(
        spans, sizes, errors, counts or [0.0] * len(ratios), strict=True
    ):
        bar = _outline(x(start), x(end), y(size))
        if count:
            tip = f"{noun} {start:,}" if end == start + 1 else f"{noun}s {start:,} to {end - 1:,}"
            tip += f": error {error:g}" + (f", {size:g} of the {limit}" if has_limit else "")
            marks.append(mark("path", "bar bad", tip=f"{tip}; {count:,.0f} outside", d=bar))
        else:
            inside += bar
    marks.append(mark("path", "bar", d=inside))
    if has_limit:
        marks += level(y(1), limit)
    legend = [Key(f"outside the {limit}", "block bad")] if any(counts) else []
    if audited:
        places = sorted({round(x(own + 0.5)) for own in audited})
        marks.append(mark("path", "audited", d="".join(f"M{at},{BOTTOM + 1}v6" for at in places)))
        legend.append(Key(f"{counted(len(audited), noun)} audited", "tick"))
    style = "ring bad" if output.verdict == "fail" else "ring"
    top = y(worst if has_limit else output.max_abs[0])
    marks.append(mark("circle", style, cx=x(place + 0.5), cy=top, r=4))
    legend.append(Key(f"worst: {noun} {place}", style))

    measure = f"error over its {limit}" if has_limit else "error"
    where = f"in each band of {noun}s" if len(ratios) < length else f"at each {noun}"
    caption = f"The largest {measure} {where}."
    if noun == "row" and len(output.shape) > 2:
        caption += f" The rows are those along the last axis of {output.shape}, in C order."
    if output.error_over_allowance[1] is None:
        caption += " Some ratios have no bound, so this shows only what is proved."
    if bands is None:
        caption = "This certificate holds only the worst element; a check with the audit has more."
    return Plot(f"Error along {title}", caption, marks, legend)


def _ulps(bin_: int) -> str:
    """The upper end of a bin of the histogram, as a label."""
    return "½" if not bin_ else str(2 ** (bin_ - 1)) if bin_ < 11 else power(2, bin_ - 1)


def _histogram(output: Output) -> Plot:
    title, profile = "Errors in ulps", output.profile
    nearest = f"{percent(output.correctly_rounded)} are proved correctly rounded."
    if profile is None:
        return Plot(title, f"This certificate holds no histogram. {nearest}")
    counts = [int(word) for word in profile.ulps.split()]
    slots = max(len(counts), 6) + (2 if profile.unbounded else 0)
    x, y = Scale(0, slots, LEFT, RIGHT), Scale.over_decades([1, output.elements], BOTTOM, TOP)
    y = y._replace(low=-0.4, high=max(y.high, 1))
    named = range(0, max(len(counts), 6), math.ceil(slots / 8))
    ticks = [(x(n + 0.5), _ulps(n)) for n in named if n < 64]
    if profile.unbounded:
        ticks.append((x(slots - 0.5), "∞"))
    marks = axes(ticks, y.ticks(), f"error up to so many ulps of {output.dtype}")
    bars = (_outline(x(n), x(n + 1), y(count)) for n, count in enumerate(counts) if count)
    marks.append(mark("path", "bar", d="".join(bars)))
    if count := profile.unbounded:
        bar = _outline(x(slots - 1), x(slots), y(count))
        marks.append(mark("path", "bar bad", tip=f"{count:,} unbounded", d=bar))
    return Plot(title, f"Of all {counted(output.elements, 'element')}. {nearest}", marks)


def _cone(cone: Cone, proved_bits: int, height: int | None) -> Plot:
    totals = list(itertools.accumulate(cone.levels))
    x = Scale(0, max(len(totals) - 1, 1), LEFT, RIGHT)
    y = Scale.over_decades([totals[0], height or totals[-1]], BOTTOM, TOP)
    y = y._replace(high=y.high + 0.12 * (y.high - y.low))
    steps = sorted({*range(0, len(totals), len(totals) // _MOST_LEVELS + 1), len(totals) - 1})
    edge = [(x(step), y(totals[step])) for step in steps]
    marks = [
        *axes(x.ticks(whole=True), y.ticks(), "steps from an audited row"),
        mark("path", "wash", d=path([(LEFT, BOTTOM), *edge, (edge[-1][0], BOTTOM)])),
        mark("path", "line c0", d=path(edge)),
        *(level(y(height), "all rows") if height else ()),
    ]
    reach = f"{totals[-1]:,} within {counted(cone.depth, 'step')}"
    cut = "The cone is whole" if cone.complete else "It is cut there, and the rest is bounded"
    caption = (
        f"The rows on which the audited ones depend: {reach}. {cut}. Arb proves {proved_bits} bits."
    )
    return Plot("Influence cone", caption, marks)
