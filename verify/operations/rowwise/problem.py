"""A problem whose rows are independent, and are summed along."""

import dataclasses
import functools
import math
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

from verify.backends.layout import Layout, Strides
from verify.checking.protocol.problem import Input, OutputSpec, Problem
from verify.numerics.arrays import Floats, digest, host
from verify.numerics.formats import Arithmetic, Format
from verify.replay.shapes import packed_room

_NOTABLE = 8

Depth: TypeAlias = int | Literal["any"] | None


class Depths(NamedTuple):
    """The most additions that a term may pass through."""

    passing: int
    outer: int | None  # With no declared depth, an error fails only past the bound at this depth.

    def describe(self) -> str:
        if self.outer is None:
            return f"depth {self.passing:,}"
        return f"depth {self.passing:,} to pass (none is declared), and any order to fail"


@dataclass(frozen=True, eq=False)
class RowProblem(Problem):
    values: Floats  # Its last axis is the row. A large one stays on the GPU that it came from.
    arithmetic: Arithmetic = field(default_factory=Arithmetic)
    depth: Depth = None
    layout: Layout = field(default_factory=Layout)
    is_stored: bool = True  # Whether the storage type holds every element.
    given_strides: Strides | None = None  # For a user's function, unless a layout is declared.
    is_result_wider: bool = False  # Than the storage type, so that it is not expected to be stored.

    @property
    def storage(self) -> Format:
        return self.arithmetic.storage

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    @property
    def width(self) -> int:
        return self.shape[-1]

    @property
    def rows(self) -> int:
        return self.values.size // self.width

    @functools.cached_property
    def given_input(self) -> Floats:
        return host(self.values)

    @property
    def input(self) -> Floats:
        return self.given_input.reshape(-1, self.width)

    @property
    def inputs(self) -> dict[str, Input]:
        return {"x": Input(self.given_input, self.storage, self.given_strides or self.layout)}

    @property
    def outputs(self) -> list[OutputSpec]:
        return [OutputSpec("value", self.shape, self.arithmetic)]

    @property
    def aligned_input(self) -> Floats:
        return self.values.reshape(-1, self.width)

    @property
    def depths(self) -> Depths:
        """With none declared, the passing depth is 2 sqrt(width), which any blocked sum meets."""
        serial = self.width - 1
        if self.depth is not None:
            return Depths(serial if self.depth == "any" else min(self.depth, serial), None)
        blocked = 2 * (math.isqrt(serial) + 1)
        return Depths(blocked, serial) if blocked < serial else Depths(serial, None)

    def notable_rows(self) -> list[int]:
        """Evenly spread. A witness can hold more whole rows than an audit affords."""
        count = min(self.rows, packed_room(self.width), _NOTABLE)
        return [n * (self.rows - 1) // max(count - 1, 1) for n in range(count)]

    def fields(self) -> dict[str, Any]:
        """The fields by name, from which one operation builds its own problem."""
        return {own.name: getattr(self, own.name) for own in dataclasses.fields(self)}

    def describe(self) -> str:
        shape = self.shape if len(self.shape) > 2 else (self.rows, self.width)
        facts = [f"{' x '.join(f'{n:,}' for n in shape)} input", self.arithmetic.describe()]
        if self.layout != Layout():
            facts.append(f"at offset {self.layout.offset} and step {self.layout.step}")
        return ", ".join(facts)

    @functools.cached_property
    def _digest(self) -> str:
        return digest(self.input)

    def hashes(self) -> dict[str, str]:
        return {"input": self._digest}

    def settings(self) -> dict[str, str]:
        layout = {key: str(value) for key, value in self.layout._asdict().items()}
        depth = "undeclared" if self.depth is None else str(self.depth)
        return {**self.arithmetic.settings(), "depth": depth, **layout}

    def exported(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """As `Plan.export`."""
        arithmetic, x = self.arithmetic, self.given_input
        claims = {"accumulate": arithmetic.accumulate.name, "flush": arithmetic.flush}
        keys = {
            "input": "x.npy",
            "storage": self.storage.name,
            "arithmetic": claims | ({} if self.depth is None else {"depth": self.depth}),
            **({} if self.layout == Layout() else {"layout": self.layout._asdict()}),
        }
        return keys, {
            "x.npy": self.storage.store(x) if self.is_stored else x,
            "x.mtx": self.input,
        }
