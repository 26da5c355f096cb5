"""The keys that describe rows. From Python, an array may stand in place of a file."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from verify import limits
from verify.backends.layout import Layout
from verify.errors import InputError, within
from verify.io import arithmetic as declared
from verify.io.npy import finite_floats
from verify.io.sources import Sources
from verify.io.toml import check_keys, choice, field, read_seed
from verify.numerics.arrays import Floats
from verify.numerics.formats import FLOAT32, Format, format_of
from verify.operations.rowwise.families import Family
from verify.operations.rowwise.problem import Depth, RowProblem

KEYS = ("input", "generate", "storage", "arithmetic", "layout")
ARITHMETIC = (*declared.KEYS, "depth")

Table = Mapping[str, object]


def read_rows(
    table: Table,
    sources: Sources,
    families: Mapping[str, Family],
    more_claims: Collection[str] = (),
    checked: Callable[[Any], Floats] = finite_floats,
) -> RowProblem:
    """`checked` widens the stored input, and refuses the values that the operation cannot take."""
    storage, claims = declared.read_format(table, "storage"), field(table, "arithmetic", dict, {})
    if misplaced := next((key for key in claims if key in KEYS), None):
        raise InputError(f"the key {misplaced!r} belongs above [arithmetic]")
    if ("generate" in table) == ("input" in table):
        raise InputError("give exactly one of the keys 'input' and 'generate'")
    layout = field(table, "layout", dict, {})
    with within("layout"):
        placing = _layout(layout)

    strides = None
    if "generate" in table:
        recipe, storage, is_stored = field(table, "generate", dict), storage or FLOAT32, True
        with within("generate"):
            x = storage.round(_generated(recipe, families, storage, placing))
    else:
        with within("input"):
            if np.ma.is_masked(table["input"]):
                raise InputError("the mask of a masked array is not read; fill it first")
            stored = sources.array(table["input"], 0, storage)
            with sources.within(table["input"]):
                _require_shape(stored.shape, placing)
                x, given = checked(stored), format_of(stored)
        storage = storage or given
        strides = None if "layout" in table else sources.strides(table["input"], stored)
        is_stored = storage.contains(given) or storage.holds(x)
    with within("arithmetic"):
        check_keys(claims, (*ARITHMETIC, *more_claims))
        arithmetic, depth = declared.read_arithmetic(claims, storage), _depth(claims, x.shape[-1])
    if not is_stored or not arithmetic.accumulate.contains(storage):
        declared.require_range(x[np.isfinite(x)], arithmetic, "the input")
    if not is_stored:
        sources.notes.append(
            f"the input is not all {storage.name}: the truth is of the values as given, and the "
            "allowance covers their rounding; round them first for a far tighter check"
        )
    return RowProblem(x, arithmetic, depth, placing, is_stored, strides)


def exported(problem: RowProblem) -> tuple[dict[str, Any], dict[str, Any]]:
    """As `Plan.export`."""
    arithmetic, x = problem.arithmetic, problem.given_input
    claims = {"accumulate": arithmetic.accumulate.name, "flush": arithmetic.flush}
    keys = {
        "input": "x.npy",
        "storage": problem.storage.name,
        "arithmetic": claims | ({} if problem.depth is None else {"depth": problem.depth}),
        **({} if problem.layout == Layout() else {"layout": problem.layout._asdict()}),
    }
    return keys, {
        "x.npy": problem.storage.store(x) if problem.is_stored else x,
        "x.mtx": problem.input,
    }


def _require_shape(shape: tuple[int, ...], layout: Layout) -> None:
    if not shape or min(shape) < 1:
        raise InputError(f"the shape is {shape}, but there must be at least one row and one column")
    rows = int(np.prod(shape[:-1], dtype=object))
    limits.require(rows, limits.ROWS, "rows")
    gaps = ", with the layout's gaps" * (layout != Layout())
    limits.require(rows * layout.pitch(shape[-1]), limits.ELEMENTS, f"elements{gaps}")


def _generated(
    recipe: Table, families: Mapping[str, Family], storage: Format, layout: Layout
) -> Floats:
    check_keys(recipe, ("family", "rows", "width", "seed"))
    family = families[choice(recipe, "family", tuple(families))]
    shape = field(recipe, "rows", int), field(recipe, "width", int)
    _require_shape(shape, layout)
    return family(np.random.default_rng([read_seed(recipe), *shape]), shape, storage)


def _layout(table: Table) -> Layout:
    check_keys(table, Layout._fields)
    layout = Layout(field(table, "offset", int, 0), field(table, "step", int, 1))
    if layout.offset < 0 or layout.step < 1:
        raise InputError("the offset must be at least 0, and the step at least 1")
    return layout


def _depth(claims: Table, width: int) -> Depth:
    depth = claims.get("depth")
    if isinstance(depth, int | np.integer) and not isinstance(depth, bool) and depth >= 1:
        if depth < (least := (width - 1).bit_length()):
            raise InputError(
                f"depth: {depth} is too small, since in any sum of {width:,} terms some term "
                f"passes through at least {least} additions"
            )
        return min(int(depth), limits.ELEMENTS)
    if depth is None or (isinstance(depth, str) and depth == "any"):
        return "any" if depth else None
    raise InputError(f'depth: expected an integer of at least 1, or "any"; found {depth!r:.40}')
