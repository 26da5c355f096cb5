"""A problem whose rows are independent, and are summed along."""

import dataclasses
import functools
import math
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

from verify.backends.layout import Layout, Strides
from verify.checking.protocol import Label
from verify.numerics.arrays import Floats, digest, unmasked
from verify.numerics.formats import Arithmetic, Format
from verify.numerics.outward import Interval, frobenius

Depth: TypeAlias = int | Literal["any"] | None


class Depths(NamedTuple):
    """The most additions that a term may pass through."""

    passing: int
    outer: int | None  # If the depth is not declared: an error fails only past this one's bound.

    def describe(self) -> str:
        if self.outer is None:
            return f"depth {self.passing:,}"
        return f"depth {self.passing:,} to pass (none is declared), and any order to fail"


@dataclass(frozen=True, eq=False)
class RowProblem:
    given_input: Floats  # Its last axis is the row.
    arithmetic: Arithmetic = field(default_factory=Arithmetic)
    depth: Depth = None
    layout: Layout = field(default_factory=Layout)
    is_stored: bool = True  # Whether the storage type holds every element.
    given_strides: Strides | None = None  # For a user's function, unless a layout is declared.

    @property
    def storage(self) -> Format:
        return self.arithmetic.storage

    @property
    def shape(self) -> tuple[int, ...]:
        return self.given_input.shape

    @property
    def width(self) -> int:
        return self.shape[-1]

    @property
    def rows(self) -> int:
        return self.given_input.size // self.width

    @property
    def input(self) -> Floats:
        return self.given_input.reshape(-1, self.width)

    @functools.cached_property
    def input_norm(self) -> Interval:
        return frobenius(unmasked(self.input))

    @property
    def depths(self) -> Depths:
        """Undeclared, it is that of two serial levels over the square root: any blocked sum."""
        serial = self.width - 1
        if self.depth is not None:
            return Depths(serial if self.depth == "any" else min(self.depth, serial), None)
        blocked = 2 * (math.isqrt(serial) + 1)
        return Depths(blocked, serial) if blocked < serial else Depths(serial, None)

    def fields(self) -> dict[str, Any]:
        """For the problem of one operation, which adds its own."""
        return {own.name: getattr(self, own.name) for own in dataclasses.fields(self)}

    def as_given(self) -> dict[str, Strides]:
        return {"x": self.given_strides} if self.given_strides else {}

    def labels(self) -> list[Label]:
        return [Label("value", "0")]

    def describe(self) -> str:
        facts = [f"{self.rows:,} x {self.width:,} input", self.arithmetic.describe()]
        facts += [f"at offset {self.layout.offset} and step {self.layout.step}"] * (
            self.layout != Layout()
        )
        return ", ".join(facts)

    @functools.cached_property
    def _digest(self) -> str:
        return digest(self.input)

    def hashes(self) -> dict[str, str]:
        return {"input": self._digest}

    def settings(self) -> dict[str, str]:
        layout = {key: str(value) for key, value in self.layout._asdict().items()}
        return {"depth": "undeclared" if self.depth is None else str(self.depth), **layout}

    def notable_rows(self) -> list[int]:
        return []
