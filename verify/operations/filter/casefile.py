"""The keys of a filter's case file. From Python, arrays may stand in place of files."""

import os
from collections.abc import Mapping
from fractions import Fraction
from typing import Any, get_args

import numpy as np

from verify import limits
from verify.backends.exchange import is_array, to_host
from verify.backends.layout import Strides
from verify.errors import InputError, within
from verify.io import arithmetic as declared
from verify.io.npy import finite_floats
from verify.io.sources import Sources
from verify.io.toml import check_keys, choice, exact, field, filled_list, read_seed
from verify.numerics.arrays import Floats
from verify.numerics.formats import FLOAT64, Format, format_of
from verify.numerics.outward import LARGEST
from verify.operations.filter import caps
from verify.operations.filter.families import FAMILIES, PER_ROW, generate
from verify.operations.filter.graphs import TRANSFORMS, transformed
from verify.operations.filter.polynomial import Matrix, Polynomial, require_size
from verify.operations.filter.problem import AT_ZERO, AsStored, Filter, Graph, Order, Theta
from verify.operations.filter.ring import Generated
from verify.operations.filter.series import casefile as series

_GENERATED = ("operator", "input", "coefficients", "stages", "direction")
_ARITHMETIC = (*declared.KEYS, "order")
KEYS = (
    *_GENERATED,
    *series.KEYS,
    "transform",
    "generate",
    "truncation",
    "theta",
    "storage",
    "arithmetic",
)
NESTED_KEYS = dict.fromkeys(_ARITHMETIC, "arithmetic")

Table = Mapping[str, object]


def load(table: Table, sources: Sources) -> Filter:
    storage, claims = declared.read_format(table, "storage"), field(table, "arithmetic", dict, {})
    if misplaced := next((key for key in claims if key in KEYS), None):
        raise InputError(f"the key {misplaced!r} belongs above [arithmetic]")
    function, basis = series.read_function(table), series.read_basis(table)
    transform = choice(table, "transform", TRANSFORMS) if "transform" in table else None
    with within("truncation"):
        truncation = exact(table.get("truncation", series.FUNCTION_BUDGET if function else 0))
        if not 0 <= truncation <= LARGEST:
            raise InputError("the budget must be at least 0, and within the range of binary64")
    with within("theta"):
        thetas = _thetas(table["theta"]) if "theta" in table else AT_ZERO

    if "generate" in table:
        if clash := next((key for key in _GENERATED if key in table), None):
            raise InputError(f"give 'generate' or {clash!r}, not both")
        recipe = field(table, "generate", dict)
        with within("generate"):
            operator, x, polynomial, direction = _generate(recipe)
        storage, as_stored = storage or FLOAT64, AsStored()
        x, stages = storage.round(x), [] if function else [polynomial]
    else:
        if missing := next((key for key in ("operator", "input") if key not in table), None):
            raise InputError(f"the key {missing!r} is missing")
        with within("operator"):
            operator, of_operator = sources.matrix(table["operator"])
        with within("direction"):
            direction, of_direction = None, None
            if "direction" in table:
                direction, of_direction = sources.matrix(table["direction"], operator)
        with within("input"):
            x, storage, strides = _input(table["input"], operator.shape[0], storage, sources)
        as_stored = AsStored(None if transform else of_operator, of_direction, strides)
        stages = [] if function else _stages(table, x.size // len(x), sources)
    graph = Graph(operator, transform) if transform else None
    if transform:
        with within("transform"):
            operator = transformed(operator, transform, sources.notes.append)

    if direction is None and "theta" in table:
        raise InputError("'theta' needs a 'direction'")
    with within("arithmetic"):
        check_keys(claims, _ARITHMETIC)
        order = choice(claims, "order", get_args(Order))
        arithmetic = declared.read_arithmetic(claims, storage)
    given = (operator, x, tuple(stages), truncation, direction, thetas, order, arithmetic)
    problem = Filter(*given, graph, as_stored)
    if basis or function:
        problem = series.as_series(problem, basis, function)
    _check_whole(problem)
    return problem


def _check_whole(problem: Filter) -> None:
    elements = problem.input.size * len(problem.outputs)
    limits.require(elements, limits.ELEMENTS, "elements in the outputs")
    with within("the product of the stages"):
        numbers = {"a coefficient": problem.polynomial.words.high} if problem.stages else {}
    numbers |= {f"a coefficient of stage {n}": s.words.high for n, s in enumerate(problem.stages)}
    numbers |= {"the input": problem.input, "the operator": problem.operator.data}
    if problem.direction is not None:
        if problem.direction.shape != problem.operator.shape:
            rows = problem.direction.shape[0]
            raise InputError(f"the direction has {rows:,} rows, but the operator {problem.rows:,}")
        limits.require(len(problem.pencil.a), limits.ENTRIES, "entries in operator and direction")
        numbers |= {"the direction": problem.direction.data, "theta": np.array([problem.reach])}
        numbers["|A| + |theta| |E|"] = problem.pencil.envelope(problem.reach).data
    if problem.has_repeats:
        sizes = problem.magnitudes.pencil
        numbers["the sum of a repeated entry's sizes"] = np.append(sizes.a, sizes.e)
    for what, values in numbers.items():
        declared.require_range(values, problem.arithmetic, what)


def _thetas(value: Any) -> tuple[Theta, ...]:
    value = to_host(value).tolist() if is_array(value) else value
    entries = filled_list(value) if isinstance(value, list | tuple) else [value]
    limits.require(len(entries), caps.THETAS, "values")
    values = [exact(entry) for entry in entries]
    if any(abs(theta) > LARGEST for theta in values):
        raise InputError("a value is larger than binary64 holds")
    # A bare 0.1 is not 1/10, and in a certificate text is exact.
    texts = [
        entry if isinstance(entry, str) else _exact_text(v)
        for entry, v in zip(entries, values, strict=True)
    ]
    return tuple(Theta("".join(text.split()), v) for text, v in zip(texts, values, strict=True))


def _exact_text(value: Fraction) -> str:
    decimal = repr(float(value)).removesuffix(".0")
    return decimal if Fraction(decimal) == value else str(value)


def _require_shape(rows: int, channels: int) -> None:
    if rows < 1 or channels < 1:
        raise InputError("there must be at least one row and one channel")
    limits.require(rows, limits.ROWS, "rows")
    limits.require(channels, caps.CHANNELS, "channels")
    limits.require(rows * channels, limits.ELEMENTS, "elements")


def _generate(recipe: Table) -> Generated:
    check_keys(recipe, ("family", "rows", "channels", "derivative", "seed"))
    field(recipe, "family", str)
    family = choice(recipe, "family", FAMILIES)
    rows, channels = field(recipe, "rows", int), field(recipe, "channels", int)
    _require_shape(rows, channels)
    limits.require(rows * PER_ROW * (family != "ring"), limits.ENTRIES, "entries")
    return generate(
        family, rows, channels, field(recipe, "derivative", bool, False), read_seed(recipe)
    )


def _input(
    value: object, rows: int, storage: Format | None, sources: Sources
) -> tuple[Floats, Format, Strides | None]:
    if isinstance(value, dict) and not {"file", "variable"} & value.keys():
        check_keys(value, ("channels", "seed", "file"))
        channels, seed = field(value, "channels", int), read_seed(value)
        _require_shape(rows, channels)
        storage = storage or FLOAT64
        x = np.random.default_rng(seed).normal(size=(rows, channels))
        return storage.round(x), storage, None
    stored = sources.array(value, rows, storage)
    with sources.within(value):
        if stored.ndim not in (1, 2) or len(stored) != rows:
            raise InputError(
                f"the shape is {stored.shape}, but the operator needs ({rows}, channels) "
                f"or ({rows},)"
            )
        _require_shape(rows, stored.size // rows)
        strides = sources.strides(value, stored)
        if strides and stored.ndim == 1:  # A function gets a vector as one column.
            strides = Strides((0, 1), (*strides.steps_for(stored.shape), 1), strides.offset)
        return finite_floats(stored), storage or format_of(stored), strides


def _stages(table: Table, channels: int, sources: Sources) -> list[Polynomial]:
    if ("coefficients" in table) == ("stages" in table):
        raise InputError("give exactly one of the keys 'coefficients', 'stages' and 'function'")
    if "coefficients" in table:
        entries = {"coefficients": table["coefficients"]}
    else:
        with within("stages"):
            listed = filled_list(table["stages"])
            limits.require(len(listed), caps.STAGES, "stages")
        entries = {f"stages[{n}]": stage for n, stage in enumerate(listed)}
    stages = []
    for place, entry in entries.items():
        with within(place):
            stages.append(Polynomial.of(_coefficients(entry, channels, sources)))
            _ = stages[-1].words
            limits.require(sum(stage.degree for stage in stages), caps.DEGREE, "degrees")
    return stages


def _stored_coefficients(value: object, channels: int, sources: Sources) -> object:
    """Scalars in a vector, row or column; matrices in a stack, or one below another."""
    stored, square = sources.array(value), (channels, channels)
    with sources.within(value):
        if stored.ndim == 2 and stored.shape[1] == channels > 1 and len(stored) % channels == 0:
            stored = stored.reshape(-1, *square)
        elif stored.ndim == 2 and 1 in stored.shape:
            stored = stored.reshape(-1)
        if not stored.ndim or not stored.size or stored.shape[1:] not in ((), square):
            raise InputError(
                f"the shape is {stored.shape}, but the input needs (degree + 1,) or "
                f"(degree + 1, {channels}, {channels})"
            )
        require_size(len(stored), stored.shape[-1] if stored.ndim > 1 else 1)
        return finite_floats(stored).tolist()


def _coefficients(value: object, channels: int, sources: Sources) -> list[Matrix]:
    if getattr(value, "dtype", None) == np.dtype(object):
        value = np.asarray(value).tolist()
    elif isinstance(value, str | os.PathLike | dict) or is_array(value):
        value = _stored_coefficients(value, channels, sources)
    entries: list[Any] = filled_list(value)
    require_size(len(entries), 1)
    entries = [to_host(entry).tolist() if is_array(entry) else entry for entry in entries]
    require_size(len(entries), channels if any(isinstance(c, list | tuple) for c in entries) else 1)
    matrices: list[Matrix] = []
    for k, entry in enumerate(entries):
        with within(f"C_{k}"):
            if not isinstance(entry, list | tuple):
                matrices.append([[exact(entry)]])
            elif len(entry) == channels and all(
                isinstance(row, list | tuple) and len(row) == channels for row in entry
            ):
                matrices.append([[exact(number) for number in row] for row in entry])
            else:
                raise InputError(
                    f"expected a number or a {channels} by {channels} matrix, "
                    f"since the input is {channels} wide"
                )
    return matrices
