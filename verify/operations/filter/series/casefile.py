"""The keys that say what a filter applies: a polynomial, a Chebyshev series or a function."""

from fractions import Fraction
from typing import Any, Literal

import numpy as np

from verify.backends.exchange import as_list
from verify.checking.case import CaseKeys
from verify.errors import InputError, within
from verify.io.arithmetic import require_range
from verify.io.keys import exact
from verify.numerics.outward import LARGEST
from verify.operations.filter.problem import Filter
from verify.operations.filter.series.basis import Basis
from verify.operations.filter.series.functions import FUNCTIONS, Function
from verify.operations.filter.series.problem import Series

FUNCTION_BUDGET = Fraction("1e-16")

_PARAMETERS = {name: kind.key for name, kind in FUNCTIONS.items()}
_NARROWEST = 16  # An interval's half width must be at least so many roundings of its ends.


class SeriesKeys(CaseKeys):
    coefficients: Any = None
    stages: Any = None
    basis: Literal["monomial", "chebyshev"] | None = None
    interval: Any = None
    function: Literal["exp", "resolvent"] | None = None
    t: Fraction | None = None
    alpha: Fraction | None = None


def read_function(keys: SeriesKeys) -> Function | None:
    for name, key in _PARAMETERS.items():
        if keys.given(key) and keys.function != name:
            raise InputError(f'{key!r} needs function = "{name}"')
        if not keys.given(key) and keys.function == name:
            raise InputError(f'the key {key!r} is missing: function = "{name}" needs it')
    if keys.function is None:
        return None
    if clash := keys.given("coefficients", "stages", "basis", "interval"):
        raise InputError(f"give 'function' or {clash[0]!r}, not both: the planner makes the series")
    with within(key := _PARAMETERS[keys.function]):
        if keys.alpha == 1:
            raise InputError("at 1 the factor 1 - alpha is zero; PageRank's damping is below 1")
        return FUNCTIONS[keys.function](in_binary64_range(getattr(keys, key)))


def read_basis(keys: SeriesKeys) -> Basis | None:
    if keys.basis != "chebyshev":
        if keys.interval is not None:
            raise InputError("'interval' needs basis = \"chebyshev\"")
        return None
    if keys.interval is None:
        raise InputError("the key 'interval' is missing: give [a, b] around the spectrum")
    with within("interval"):
        if not isinstance(ends := as_list(keys.interval), list | tuple) or len(ends) != 2:
            raise InputError("expected two numbers, like [0, 2]")
        low, high = map(in_binary64_range, ends)
        if low >= high:
            raise InputError(f"its first end, {float(low)}, must be below its second")
    return Basis.chebyshev(low, high)


def in_binary64_range(value: object) -> Fraction:
    """The exact number, which must be no larger than the largest binary64."""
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
    return Series(**problem.filter_fields(), basis=basis, function=function)
