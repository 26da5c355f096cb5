"""The keys of a filter's case file. From Python, arrays may stand in place of files."""

from fractions import Fraction
from typing import Any

import msgspec
import numpy as np

from verify import limits
from verify.backends.exchange import as_list, is_array
from verify.backends.layout import Strides
from verify.errors import InputError, unknown, within
from verify.io.arithmetic import ArithmeticKeys, read_format, require_range
from verify.io.keys import Keys, NonNegative, Positive, convert, exact, filled_list
from verify.io.npy import finite_floats, require_finite
from verify.io.sources import Sources, names_a_file, widened
from verify.numerics.arrays import Floats, Sparse
from verify.numerics.formats import FLOAT64, Format
from verify.numerics.kept import kept
from verify.numerics.outward import LARGEST
from verify.operations.filter import caps
from verify.operations.filter.families import FAMILIES, PER_ROW, generate
from verify.operations.filter.graphs import Transform, transformed
from verify.operations.filter.polynomial import Matrix, Polynomial, require_size
from verify.operations.filter.problem import AT_ZERO, AsStored, Filter, Graph, Order, Theta
from verify.operations.filter.ring import Generated
from verify.operations.filter.series import casefile as series


class FilterArithmetic(ArithmeticKeys):
    order: Order = "horner-or-powers"


class GenerateKeys(Keys):
    family: str
    rows: Positive
    channels: Positive
    derivative: bool = False
    seed: NonNegative = 0


class RandomInput(Keys):
    channels: Positive
    seed: NonNegative = 0
    file: None = None  # Never set. It is here so that a misspelling of it gets a suggestion.


class FilterKeys(series.SeriesKeys):
    operator: Any = None
    input: Any = None
    direction: Any = None
    transform: Transform | None = None
    generate: GenerateKeys | None = None
    truncation: Fraction | None = None
    theta: Any = None
    storage: Any = None
    arithmetic: FilterArithmetic = msgspec.field(default_factory=FilterArithmetic)


def load(keys: FilterKeys, sources: Sources) -> Filter:
    storage, transform = read_format("storage", keys.storage), keys.transform
    function, basis = series.read_function(keys), series.read_basis(keys)
    if (truncation := keys.truncation) is None:
        truncation = series.FUNCTION_BUDGET if function else Fraction(0)
    if not 0 <= truncation <= LARGEST:
        raise InputError(
            "truncation: the budget must be at least 0, and within the range of binary64"
        )
    with within("theta"):
        thetas = AT_ZERO if keys.theta is None else _thetas(keys.theta)

    if keys.generate:
        if clash := keys.given("operator", "input", "coefficients", "stages", "direction"):
            raise InputError(f"give 'generate' or {clash[0]!r}, not both")
        with within("generate"):
            operator, x, polynomial, direction = _generate(keys.generate)
        storage, as_stored = storage or FLOAT64, AsStored()
        x, stages = storage.round(x), [] if function else [polynomial]
    else:
        if missing := [key for key in ("operator", "input") if not keys.given(key)]:
            raise InputError(f"the key {missing[0]!r} is missing")
        with within("operator"):
            operator, operator_listing = sources.matrix(keys.operator)
        direction, direction_listing = None, None
        if keys.direction is not None:
            with within("direction"):
                direction, direction_listing = sources.matrix(keys.direction, operator)
        with within("input"):
            x, storage, strides = _input(keys.input, operator.shape[0], storage, sources)
        as_stored = AsStored(None if transform else operator_listing, direction_listing, strides)
        stages = [] if function else _stages(keys, x.size // len(x), sources)
    graph = Graph(operator, transform) if transform else None
    if transform:
        with within("transform"):
            operator = _transformed(operator, transform, sources)

    if direction is None and keys.theta is not None:
        raise InputError("'theta' needs a 'direction'")
    order, arithmetic = keys.arithmetic.order, keys.arithmetic.read(storage)
    given = (operator, x, tuple(stages), truncation, direction, thetas, order, arithmetic)
    problem = Filter(*given, graph, as_stored)
    if basis or function:
        problem = series.as_series(problem, basis, function)
    _check_limits(problem)
    return problem


def _transformed(weights: Sparse, transform: Transform, sources: Sources) -> Sparse:
    def make() -> tuple[Sparse, list[str]]:
        notes = list[str]()
        return transformed(weights, transform, notes.append), notes

    operator, notes = kept(weights, transform, make)
    sources.notes += notes
    return operator


def _check_limits(problem: Filter) -> None:
    def largest() -> Floats:
        return np.array([np.abs(problem.operator.data).max(initial=0.0)])

    elements = problem.rows * max(problem.widths) * len(problem.outputs)
    limits.require(elements, limits.ELEMENTS, "elements in the outputs")
    with within("the product of the stages"):
        numbers = {"a coefficient": problem.polynomial.words.high} if problem.stages else {}
    numbers |= {f"a coefficient of stage {n}": s.words.high for n, s in enumerate(problem.stages)}
    numbers |= {"the input": problem.values, "the operator": problem.kept("largest", largest)}
    if problem.direction is not None:
        if problem.direction.shape != problem.operator.shape:
            rows = problem.direction.shape[0]
            raise InputError(f"the direction has {rows:,} rows, but the operator {problem.rows:,}")
        limits.require(len(problem.pencil.a), limits.ENTRIES, "entries in operator and direction")
        numbers |= {"the direction": problem.direction.data, "theta": np.array([problem.reach])}
        numbers["|A| + |theta| |E|"] = problem.pencil.envelope(problem.reach).data
    if problem.has_repeats:
        sizes = problem.magnitudes.pencil
        numbers["the sum of a repeated entry's absolute values"] = np.append(sizes.a, sizes.e)
    for what, values in numbers.items():
        require_range(values, problem.arithmetic, what)


def _thetas(value: Any) -> tuple[Theta, ...]:
    value = as_list(value)
    entries = filled_list(value) if isinstance(value, list | tuple) else [value]
    limits.require(len(entries), caps.THETAS, "values")
    values = [series.in_binary64_range(entry) for entry in entries]
    # A certificate's text is exact, so a bare 0.1, which is not 1/10, needs another spelling.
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


def _generate(keys: GenerateKeys) -> Generated:
    if keys.family not in FAMILIES:
        raise unknown("family", keys.family, FAMILIES)
    _require_shape(keys.rows, keys.channels)
    if keys.family != "ring":
        limits.require(keys.rows * PER_ROW, limits.ENTRIES, "entries")
    return generate(keys.family, keys.rows, keys.channels, keys.derivative, keys.seed)


def _input(
    value: object, rows: int, storage: Format | None, sources: Sources
) -> tuple[Floats, Format, Strides | None]:
    if isinstance(value, dict) and not {"file", "variable"} & value.keys():
        keys, storage = convert(value, RandomInput), storage or FLOAT64
        _require_shape(rows, keys.channels)
        x = np.random.default_rng(keys.seed).normal(size=(rows, keys.channels))
        return storage.round(x), storage, None
    stored, given = sources.array_there(value, rows, storage)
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
        return require_finite(widened(stored, given)), storage or given, strides


def _stages(keys: FilterKeys, channels: int, sources: Sources) -> list[Polynomial]:
    if len(keys.given("coefficients", "stages")) != 1:
        raise InputError("give exactly one of the keys 'coefficients', 'stages' and 'function'")
    if keys.stages is None:
        entries = {"coefficients": keys.coefficients}
    else:
        with within("stages"):
            listed = filled_list(keys.stages)
            limits.require(len(listed), caps.STAGES, "stages")
        entries = {f"stages[{n}]": stage for n, stage in enumerate(listed)}
    stages = []
    for place, entry in entries.items():
        with within(place):
            stages.append(Polynomial.of(_coefficients(entry, channels, sources)))
            _ = stages[-1].words  # Refuses a coefficient that binary64 cannot hold.
            limits.require(sum(stage.degree for stage in stages), caps.DEGREE, "degrees")
        channels = stages[-1].channels_from(channels)
    return stages


def _stored_coefficients(value: object, channels: int, sources: Sources) -> object:
    """Scalars in a vector, row or column; matrices in a stack, or if square one below another."""
    stored = sources.array(value)
    with sources.within(value):
        if stored.ndim == 2 and stored.shape[1] == channels > 1 and len(stored) % channels == 0:
            stored = stored.reshape(-1, channels, channels)
        elif stored.ndim == 2 and 1 in stored.shape:
            stored = stored.reshape(-1)
        if not stored.size or (stored.ndim != 1 and stored.shape[2:] != (channels,)):
            raise InputError(
                f"the shape is {stored.shape}, but the input needs (degree + 1,) or "
                f"(degree + 1, channels out, {channels})"
            )
        require_size(*stored.shape)
        return finite_floats(stored).tolist()


def _coefficients(value: object, channels: int, sources: Sources) -> list[Matrix]:
    if getattr(value, "dtype", None) == np.dtype(object):
        value = np.asarray(value).tolist()
    elif names_a_file(value) or is_array(value):
        value = _stored_coefficients(value, channels, sources)
    entries: list[Any] = filled_list(value)
    require_size(len(entries))
    entries = [as_list(entry) for entry in entries]
    heights = [len(c) for c in entries if isinstance(c, list | tuple)]
    height = max(heights[0], 1) if heights else channels
    require_size(len(entries), *((height, channels) if heights else ()))
    matrices: list[Matrix] = []
    for k, entry in enumerate(entries):
        with within(f"C_{k}"):
            is_matrix = isinstance(entry, list | tuple)
            rows = list(map(as_list, entry)) if is_matrix else []
            if not is_matrix and height == channels:
                matrices.append([[exact(entry)]])
            elif len(rows) == height and all(
                isinstance(row, list | tuple) and len(row) == channels for row in rows
            ):
                matrices.append([[exact(number) for number in row] for row in rows])
            else:
                number = "a number or " if height == channels or k == 0 < len(rows) else ""
                raise InputError(
                    f"expected {number}a {height} by {channels} matrix, since the input is "
                    f"{channels} wide; a matrix has a row for each channel of the result"
                )
    return matrices
