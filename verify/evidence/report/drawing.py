"""Lays out the plots whose data an operation gives."""

import math
from typing import NamedTuple

from verify.checking.protocol.plots import Bar, Bars, Curves, Facts, Plane, PlotData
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
)

_COLOURS = 5
_MOST_DECADES = 24  # On a bar chart. Otherwise a tiny bound on underflow would squash the rest.
_EXTENT = (1e-290, 1e290)  # The smallest and largest sizes that can be drawn in the complex plane.


class BarChart(NamedTuple):
    title: str
    caption: str
    bars: list[tuple[Bar, str]]  # Each with its length.


def drawn(data: PlotData) -> Plot | BarChart | Facts:
    match data:
        case Bars():
            return _bars(data)
        case Curves():
            return _curves(data)
        case Plane():
            return _plane(data)
    return data


def _style(family: int, is_variant: bool) -> str:
    colour = "plain" if family < 0 else f"c{family % _COLOURS}"
    return f"{colour} dashed" if is_variant else colour


def _bars(data: Bars) -> BarChart:
    sizes = [bar.value for bar in data.bars if bar.value and is_drawable(bar.value)]
    top, caption = max(sizes, default=1.0), data.caption
    scale = Scale(0, top, 0, 100)
    if data.is_logarithmic:
        scale = Scale.over_decades((s for s in sizes if s >= top / 10**_MOST_DECADES), 0, 100)
        scale = scale._replace(low=scale.low - 1)
        caption += f" The bars span {scale.high - scale.low:.0f} powers of ten."
    lengths = (f"{100 if bar.value is None else scale(bar.value):.1f}%" for bar in data.bars)
    return BarChart(data.title, caption, list(zip(data.bars, lengths, strict=True)))


def _curves(data: Curves) -> Plot:
    points = [point for curve in data.curves for point in curve.points]
    x = Scale(0, max([1.0, *(at for at, _ in points)]) * 1.03, LEFT, RIGHT)
    y = Scale.over_decades([data.level, *(size for _, size in points)], BOTTOM, TOP)
    marks, legend = axes(x.ticks(whole=True), y.ticks(), data.x_label), []
    if data.level > 0:
        marks += level(y(data.level), data.level_label)
    for curve in data.curves:
        style, label, radius = _style(curve.family, curve.is_variant), curve.label, 3
        if curve.stands_out:
            style, label, radius = f"{style} chosen", f"{label}, chosen", 4
        legend.append(Key(label, f"line {style}"))
        if len(bounded := [(x(at), y(size)) for at, size in curve.points if size < math.inf]) > 1:
            line = path(bounded)
            marks.append(mark("path", f"line {style}", tip=curve.label, d=line))
        if curve.mark:
            centre = {"cx": x(curve.mark[0]), "cy": y(curve.mark[1])}
            marks.append(mark("circle", f"dot {style}", "", curve.label, r=radius, **centre))
    return Plot(data.title, data.caption, marks, legend)


def _plane(data: Plane) -> Plot:
    legend = [Key(s.label, f"line {_style(s.family, s.is_variant)}") for s in data.shapes]
    shapes = [s for s in data.shapes if abs(s.centre) + s.half_width + s.half_height < _EXTENT[1]]
    if not shapes:
        return Plot(data.title, data.caption, (), legend)
    left = min(shape.centre - shape.half_width for shape in shapes)
    right = max(shape.centre + shape.half_width for shape in shapes)
    middle, tallest = (left + right) / 2, max(shape.half_height for shape in shapes)
    # One unit is as long on both axes, so that a disc is round.
    unit = 1.08 * max((right - left) / (RIGHT - LEFT), 2 * tallest / (BOTTOM - TOP))
    unit = max(unit, abs(middle) * 1e-5)
    unit = unit if unit > _EXTENT[0] else 0.01
    across, up = unit * (RIGHT - LEFT) / 2, unit * (BOTTOM - TOP) / 2
    x, y = Scale(middle - across, middle + across, LEFT, RIGHT), Scale(-up, up, BOTTOM, TOP)
    heights = [(at, text if text == "0" else f"{text}i") for at, text in y.ticks()]
    marks = axes(x.ticks(), heights, "real part")
    for shape in sorted(shapes, key=lambda s: -math.hypot(s.half_width, s.half_height)):
        style, cx, cy = f"area {_style(shape.family, shape.is_variant)}", x(shape.centre), y(0)
        # A segment or a point must still show.
        rx, ry = (max(half / unit, 2 if shape.is_round else 1) for half in shape[3:5])
        if shape.is_round:
            marks.append(mark("ellipse", style, tip=shape.label, cx=cx, cy=cy, rx=rx, ry=ry))
        else:
            box = {"x": cx - rx, "y": cy - ry, "width": 2 * rx, "height": 2 * ry}
            marks.append(mark("rect", style, "", shape.label, **box))
    return Plot(data.title, data.caption, marks, legend)
