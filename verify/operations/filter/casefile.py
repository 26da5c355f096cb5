"""The keys of a filter's case file."""

from collections.abc import Mapping
from fractions import Fraction
from typing import cast, get_args

import numpy as np

from verify import limits
from verify.arithmetic.outward import LARGEST
from verify.arrays import Floats, Sparse
from verify.errors import InputError, unknown, within
from verify.operations.filter.polynomial import Matrix, Polynomial, require_size
from verify.operations.filter.problem import AT_ZERO, Filter, Order, Theta
from verify.operations.filter.ring import Ring, ring
from verify.protocol import Files
from verify.readers import npy
from verify.readers.matrix_market import read_matrix
from verify.readers.toml import check_keys, exact, field, filled_list

_GENERATED = ("operator", "input", "coefficients", "stages", "direction")
KEYS = (*_GENERATED, "generate", "truncation", "theta", "arithmetic")

Table = Mapping[str, object]


def read_filter(table: Table, files: Files) -> Filter:
    with within("truncation"):
        truncation = exact(table.get("truncation", 0))
        if not 0 <= truncation <= LARGEST:
            raise InputError("the budget must be at least 0, and within the range of binary64")
    arithmetic = field(table, "arithmetic", dict, {})
    with within("arithmetic"):
        order = _order(arithmetic)
    with within("theta"):
        thetas = _thetas(table["theta"]) if "theta" in table else AT_ZERO

    if "generate" in table:
        if clash := next((key for key in _GENERATED if key in table), None):
            raise InputError(f"give 'generate' or {clash!r}, not both")
        recipe = field(table, "generate", dict)
        with within("generate"):
            operator, x, polynomial, direction = _generate(recipe)
        stages: tuple[Polynomial, ...] = (polynomial,)
    else:
        operator = _matrix(table, "operator", files)
        direction = _matrix(table, "direction", files) if "direction" in table else None
        if "input" not in table:
            raise InputError("the key 'input' is missing")
        with within("input"):
            x = _input(table["input"], operator.shape[0], files)
        stages = _stages(table, x.size // len(x), files)

    if direction is None and "theta" in table:
        raise InputError("'theta' needs a 'direction'")
    problem = Filter(operator, x, stages, truncation, direction, thetas, order)
    _check_whole(problem)
    return problem


def _check_whole(problem: Filter) -> None:
    elements = problem.input.size * len(problem.labels())
    limits.require(elements, limits.ELEMENTS, "elements in the outputs")
    with within("the product of the stages"):
        _ = problem.polynomial.words
    if problem.direction is None:
        return
    if problem.direction.shape != problem.operator.shape:
        rows = problem.direction.shape[0]
        raise InputError(f"the direction has {rows:,} rows, but the operator {problem.rows:,}")
    limits.require(len(problem.pencil.a), limits.ENTRIES, "entries in operator and direction")
    if not np.isfinite(problem.pencil.envelope(problem.reach).data).all():
        raise InputError("an entry of |A| + |theta| |E| is larger than binary64 holds")


def _order(arithmetic: Table) -> Order:
    check_keys(arithmetic, ("order",))
    order = field(arithmetic, "order", str, "horner-or-powers")
    if order not in get_args(Order):
        raise unknown("order", order, get_args(Order))
    return cast(Order, order)


def _thetas(value: object) -> tuple[Theta, ...]:
    entries = filled_list(value) if isinstance(value, list) else [value]
    limits.require(len(entries), limits.THETAS, "values")
    values = [exact(entry) for entry in entries]
    if any(abs(theta) > LARGEST for theta in values):
        raise InputError("a value is larger than binary64 holds")
    # A bare 0.1 is not 1/10, and in a certificate text is exact.
    texts = [
        str(theta) if isinstance(entry, float) and theta != Fraction(str(entry)) else str(entry)
        for entry, theta in zip(entries, values, strict=True)
    ]
    return tuple(Theta("".join(text.split()), v) for text, v in zip(texts, values, strict=True))


def _require_shape(rows: int, channels: int) -> None:
    if rows < 1 or channels < 1:
        raise InputError("there must be at least one row and one channel")
    limits.require(rows, limits.ROWS, "rows")
    limits.require(channels, limits.CHANNELS, "channels")
    limits.require(rows * channels, limits.ELEMENTS, "elements")


def _generate(recipe: Table) -> Ring:
    check_keys(recipe, ("family", "rows", "channels", "derivative"))
    if (family := field(recipe, "family", str)) != "ring":
        raise unknown("family", family, ["ring"])
    rows, channels = field(recipe, "rows", int), field(recipe, "channels", int)
    _require_shape(rows, channels)
    return ring(rows, channels, field(recipe, "derivative", bool, False))


def _matrix(table: Table, key: str, files: Files) -> Sparse:
    name = field(table, key, str)
    with within(key):
        path = files(name)
        with within(path):
            return read_matrix(path)


def _input(value: object, rows: int, files: Files) -> Floats:
    if isinstance(value, dict):
        check_keys(value, ("channels", "seed"))
        channels, seed = field(value, "channels", int), field(value, "seed", int, 0)
        _require_shape(rows, channels)
        if seed < 0:
            raise InputError("the seed must not be negative")
        return np.random.default_rng(seed).normal(size=(rows, channels))
    if not isinstance(value, str):
        raise InputError("expected the path of a .npy file, or { channels = 4, seed = 1 }")
    path = files(value)
    with within(path):
        stored = npy.open_array(path)
        if stored.ndim not in (1, 2) or len(stored) != rows:
            raise InputError(
                f"the shape is {stored.shape}, but the operator needs ({rows}, channels) "
                f"or ({rows},)"
            )
        _require_shape(rows, stored.size // rows)
        return npy.finite_floats(stored)


def _stages(table: Table, channels: int, files: Files) -> tuple[Polynomial, ...]:
    if ("coefficients" in table) == ("stages" in table):
        raise InputError("give exactly one of the keys 'coefficients' and 'stages'")
    if "coefficients" in table:
        entries = {"coefficients": table["coefficients"]}
    else:
        with within("stages"):
            listed = filled_list(table["stages"])
            limits.require(len(listed), limits.STAGES, "stages")
        entries = {f"stages[{n}]": stage for n, stage in enumerate(listed)}
    stages = []
    for place, entry in entries.items():
        with within(place):
            stages.append(Polynomial.of(_coefficients(entry, channels, files)))
            _ = stages[-1].words
            limits.require(sum(stage.degree for stage in stages), limits.DEGREE, "as the degree")
    return tuple(stages)


def _coefficients(value: object, channels: int, files: Files) -> list[Matrix]:
    if isinstance(value, str):
        path = files(value)
        with within(path):
            stored = npy.open_array(path)
            if not stored.ndim or not stored.size or stored.shape[1:] not in ((), (channels,) * 2):
                raise InputError(
                    f"the shape is {stored.shape}, but the input needs (degree + 1,) or "
                    f"(degree + 1, {channels}, {channels})"
                )
            require_size(len(stored), stored.shape[-1] if stored.ndim > 1 else 1)
            value = npy.finite_floats(stored).tolist()
    entries = filled_list(value)
    require_size(len(entries), channels if any(isinstance(c, list) for c in entries) else 1)
    matrices: list[Matrix] = []
    for k, entry in enumerate(entries):
        with within(f"C_{k}"):
            if not isinstance(entry, list):
                matrices.append([[exact(entry)]])
            elif len(entry) == channels and all(
                isinstance(row, list) and len(row) == channels for row in entry
            ):
                matrices.append([[exact(number) for number in row] for row in entry])
            else:
                raise InputError(
                    f"expected a number or a {channels} by {channels} matrix, "
                    f"since the input is {channels} wide"
                )
    return matrices
