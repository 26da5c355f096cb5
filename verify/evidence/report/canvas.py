"""Scales, axes and the elements of an SVG. The templates write them out."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

WIDTH, HEIGHT = 340, 200
LEFT, RIGHT, TOP, BOTTOM = 44, 328, 10, 164

_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


class Mark(NamedTuple):
    tag: str
    attributes: dict[str, object]
    text: str = ""
    tip: str = ""


class Key(NamedTuple):
    """An entry of a legend."""

    label: str
    style: str


class Plot(NamedTuple):
    title: str
    caption: str
    marks: Sequence[Mark] = ()
    legend: Sequence[Key] = ()


def mark(tag: str, style: str, text: str = "", tip: str = "", **attributes: float | str) -> Mark:
    short = {k: v if isinstance(v, str) else f"{round(v, 1):g}" for k, v in attributes.items()}
    return Mark(tag, {"class": style, **short}, text, tip)


def path(points: Iterable[tuple[float, float]]) -> str:
    return "M" + " ".join(f"{round(x, 1):g},{round(y, 1):g}" for x, y in points)


def power(base: int, exponent: int) -> str:
    return f"{base}{str(exponent).translate(_SUPERSCRIPTS)}"


def is_drawable(value: float | None) -> bool:
    """Whether the value has a place on a logarithmic scale."""
    return value is not None and 0 < value < math.inf


def _short(value: float) -> str:
    for size, suffix in ((1e6, "M"), (1e3, "k")):
        if size <= abs(value) < size * 1000:
            return f"{value / size:.4g}{suffix}"
    return f"{value:.4g}"


class Scale(NamedTuple):
    """Maps low to start and high to end. What lies beyond is put at the nearer end."""

    low: float  # Of a logarithmic scale, these two are exponents of ten.
    high: float
    start: float
    end: float
    is_logarithmic: bool = False

    @classmethod
    def over_decades(cls, values: Iterable[float], start: float, end: float) -> Self:
        exponents = [math.log10(value) for value in values if is_drawable(value)] or [0.0]
        low, high = math.floor(min(exponents) - 0.1), math.ceil(max(exponents))
        return cls(low, high, start, end, True)

    def __call__(self, value: float) -> float:
        if self.is_logarithmic:
            value = math.log10(value) if value > 0 else -math.inf
        share = (value - self.low) / (self.high - self.low)
        return self.start + min(max(share, 0.0), 1.0) * (self.end - self.start)

    def ticks(self, whole: bool = False) -> list[tuple[float, str]]:
        """The place and label of about five ticks, at round numbers."""
        rough = (self.high - self.low) / 5
        unit = 10.0 ** math.floor(math.log10(rough))
        step = next(unit * times for times in (1, 2, 5, 10, 20) if unit * times >= rough)
        step = max(step, 1.0) if whole or self.is_logarithmic else step
        places = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        straight = self._replace(is_logarithmic=False)
        return [(straight(n * step), self._label(n * step)) for n in places]

    def _label(self, value: float) -> str:
        if not self.is_logarithmic:
            return _short(value)
        return f"{10.0**value:g}" if -2 <= value <= 2 else power(10, int(value))


def axes(
    across: Iterable[tuple[float, str]], up: Iterable[tuple[float, str]], label: str
) -> list[Mark]:
    heights = list(up)
    lines = "".join(path([(LEFT, y), (RIGHT, y)]) for y, _ in heights)
    return [
        mark("path", "grid", d=lines),
        mark("path", "axis", d=path([(LEFT, BOTTOM), (RIGHT, BOTTOM)])),
        *(mark("text", "end", text, x=LEFT - 6, y=y + 4) for y, text in heights),
        *(mark("text", "mid", text, x=x, y=BOTTOM + 18) for x, text in across),
        mark("text", "mid", label, x=(LEFT + RIGHT) / 2, y=HEIGHT - 3),
    ]


def level(y: float, label: str) -> list[Mark]:
    return [
        mark("path", "level", d=path([(LEFT, y), (RIGHT, y)])),
        mark("text", "note", label, x=LEFT + 4, y=y - 4 if y > TOP + 12 else y + 12),
    ]
