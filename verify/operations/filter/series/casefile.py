"""The keys that make a filter a series."""

from collections.abc import Mapping
from dataclasses import fields
from fractions import Fraction
from typing import Any

import numpy as np

from verify.backends.exchange import is_array, to_host
from verify.errors import InputError, within
from verify.io.arithmetic import require_range
from verify.io.toml import choice, exact
from verify.numerics.outward import LARGEST
from verify.operations.filter.problem import Filter
from verify.operations.filter.series.basis import Basis
from verify.operations.filter.series.functions import FUNCTIONS, Function
from verify.operations.filter.series.problem import Series

KEYS = ("basis", "interval", "function", "t", "alpha")
FUNCTION_BUDGET = "1e-16"

_OWNERS = {"t": "exp", "alpha": "resolvent"}
_NARROWEST = 16  # In roundings of its ends: the least half width of an interval.

Table = Mapping[str, object]


def read_function(table: Table) -> Function | None:
    name = choice(table, "function", tuple(FUNCTIONS)) if "function" in table else None
    for key, owner in _OWNERS.items():
        if key in table and name != owner:
            raise InputError(f'{key!r} needs function = "{owner}"')
        if key not in table and name == owner:
            raise InputError(f'the key {key!r} is missing: function = "{owner}" needs it')
    if name is None:
        return None
    for key in ("coefficients", "stages", "basis", "interval"):
        if key in table:
            raise InputError(f"give 'function' or {key!r}, not both: the planner makes the series")
    with within(key := "t" if name == "exp" else "alpha"):
        function = FUNCTIONS[name](_number(table[key]))
        if key == "alpha" and function.parameter == 1:
            raise InputError("at 1 the factor 1 - alpha is zero; PageRank's damping is below 1")
    return function


def read_basis(table: Table) -> Basis | None:
    if choice(table, "basis", ("monomial", "chebyshev")) == "monomial":
        if "interval" in table:
            raise InputError("'interval' needs basis = \"chebyshev\"")
        return None
    if "interval" not in table:
        raise InputError("the key 'interval' is missing: give [a, b] around the spectrum")
    with within("interval"):
        given: Any = table["interval"]
        ends = to_host(given).tolist() if is_array(given) else given
        if not isinstance(ends, list | tuple) or len(ends) != 2:
            raise InputError("expected two numbers, like [0, 2]")
        low, high = map(_number, ends)
        if low >= high:
            raise InputError(f"its first end, {float(low)}, must be below its second")
    return Basis.chebyshev(low, high)


def _number(value: object) -> Fraction:
    if abs(number := exact(value)) > LARGEST:
        raise InputError("a value is larger than binary64 holds")
    return number


def as_series(problem: Filter, basis: Basis | None, function: Function | None) -> Series:
    if function and not problem.truncation:
        raise InputError("truncation: a function's series never ends, so give a budget above 0")
    if basis:
        ends = np.array(basis.interval, float)
        require_range(ends, problem.arithmetic, "an end of the interval")
        for kind in problem.arithmetic.formats:
            if basis.scale < _NARROWEST * max(kind.unit * float(np.abs(ends).max()), kind.tiny):
                raise InputError(
                    f"interval: it is too narrow to tell its ends apart in {kind.name}"
                )
    shared = {field.name: getattr(problem, field.name) for field in fields(Filter)}
    return Series(**shared, basis=basis, function=function)
