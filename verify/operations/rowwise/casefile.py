"""The keys that describe rows. From Python, an array may stand in place of a file."""

import math
from collections.abc import Callable, Mapping
from typing import Any, Literal

import msgspec
import numpy as np

from verify import limits
from verify.backends.layout import Layout
from verify.checking.case import CaseKeys
from verify.errors import InputError, unknown, within
from verify.io.arithmetic import ArithmeticKeys, read_format, require_range
from verify.io.keys import Keys, NonNegative, Positive
from verify.io.npy import require_finite
from verify.io.sources import Sources, widened
from verify.numerics.arrays import Floats
from verify.numerics.formats import FLOAT32, Format
from verify.operations.rowwise.families import Family
from verify.operations.rowwise.problem import Depth, RowProblem


class RowArithmetic(ArithmeticKeys):
    depth: Positive | Literal["any"] | None = None


class GenerateKeys(Keys, kw_only=True):
    family: str | None = None  # By default the operation's first.
    rows: Positive
    width: Positive
    seed: NonNegative = 0


class LayoutKeys(Keys):
    offset: NonNegative = 0
    step: Positive = 1


class RowKeys(CaseKeys):
    input: Any = None
    generate: GenerateKeys | None = None
    storage: Any = None
    arithmetic: RowArithmetic = msgspec.field(default_factory=RowArithmetic)
    layout: LayoutKeys | None = None


def read_rows(
    keys: RowKeys,
    sources: Sources,
    families: Mapping[str, Family],
    checked: Callable[[Floats], Floats] = require_finite,
) -> RowProblem:
    """`checked` refuses the values that the operation cannot take."""
    if len(keys.given("input", "generate")) != 1:
        raise InputError("give exactly one of the keys 'input' and 'generate'")
    storage, strides = read_format("storage", keys.storage), None
    layout = Layout(keys.layout.offset, keys.layout.step) if keys.layout else Layout()
    if keys.generate:
        storage, is_stored = storage or FLOAT32, True
        with within("generate"):
            x = storage.round(_generated(keys.generate, families, storage, layout))
    else:
        with within("input"):
            if np.ma.is_masked(keys.input):
                raise InputError("the mask of a masked array is not read; fill it first")
            stored, given = sources.array_there(keys.input, 0, storage)
            with sources.within(keys.input):
                _require_shape(stored.shape, layout)
                x = checked(widened(stored, given))
        storage = storage or given
        strides = None if keys.layout else sources.strides(keys.input, stored)
        is_stored = storage.contains(given) or storage.holds(x)
    arithmetic, depth = keys.arithmetic.read(storage), _depth(keys.arithmetic.depth, x.shape[-1])
    if not is_stored or not arithmetic.accumulate.contains(storage):
        require_range(x[np.isfinite(x)], arithmetic, "the input")
    if not is_stored:
        sources.notes.append(
            f"the input is not all {storage.name}: the truth is of the values as given, and the "
            "allowance covers their rounding; round them first for a far tighter check"
        )
    is_wider = not storage.contains(read_format("result", keys.result) or storage)
    return RowProblem(x, arithmetic, depth, layout, is_stored, strides, is_wider)


def _require_shape(shape: tuple[int, ...], layout: Layout) -> None:
    if not shape or min(shape) < 1:
        raise InputError(f"the shape is {shape}, but there must be at least one row and one column")
    rows = math.prod(shape[:-1])
    limits.require(rows, limits.ROWS, "rows")
    gaps = ", with the layout's gaps" if layout != Layout() else ""
    limits.require(rows * layout.pitch(shape[-1]), limits.ELEMENTS, f"elements{gaps}")


def _generated(
    keys: GenerateKeys, families: Mapping[str, Family], storage: Format, layout: Layout
) -> Floats:
    name = next(iter(families)) if keys.family is None else keys.family
    if name not in families:
        raise unknown("family", name, families)
    _require_shape(shape := (keys.rows, keys.width), layout)
    return families[name](np.random.default_rng([keys.seed, *shape]), shape, storage)


def _depth(depth: Depth, width: int) -> Depth:
    if not isinstance(depth, int):
        return depth
    if depth < (least := (width - 1).bit_length()):
        raise InputError(
            f"arithmetic: depth: {depth} is too small, since in any sum of {width:,} terms some "
            f"term passes through at least {least} additions"
        )
    return min(depth, limits.ELEMENTS)
