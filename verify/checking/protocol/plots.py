"""What an operation gives a report to draw: plain numbers and words, with no layout."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

Point: TypeAlias = tuple[float, float]


class Bar(NamedTuple):
    label: str
    value: float | None  # None is unbounded.
    text: str
    stands_out: bool = False


class Bars(NamedTuple):
    title: str
    caption: str
    bars: Sequence[Bar]
    is_logarithmic: bool = True


class Curve(NamedTuple):
    label: str
    points: Sequence[Point]
    mark: Point | None
    family: int  # Curves of one family share a colour,
    is_variant: bool  # and a variant is dashed.
    stands_out: bool


class Curves(NamedTuple):
    """Over a logarithmic y axis, with a line at `level`."""

    title: str
    caption: str
    x_label: str
    curves: Sequence[Curve]
    level: float
    level_label: str


class Shape(NamedTuple):
    """An ellipse or a rectangle, whose centre is on the real axis."""

    label: str
    is_round: bool
    centre: float
    half_width: float
    half_height: float
    family: int
    is_variant: bool


class Plane(NamedTuple):
    """A part of the complex plane."""

    title: str
    caption: str
    shapes: Sequence[Shape]


class Facts(NamedTuple):
    title: str
    caption: str
    facts: Sequence[tuple[str, str]]


PlotData: TypeAlias = Bars | Curves | Plane | Facts
