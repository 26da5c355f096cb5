"""Universal functions of NumPy and SciPy, and other elementwise ones."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from verify.errors import InputError
from verify.graph import elementary, formulas
from verify.graph.symbols import Symbol
from verify.numerics.formats import INTEGER
from verify.operations.reference.arrays.copies import Array, format_of
from verify.operations.reference.numpy.lowering.table import LOWERINGS, defines, lowers
from verify.operations.reference.numpy.traced import plain

if TYPE_CHECKING:
    from verify.operations.reference.numpy.tracer import Tracer

_Formula = Callable[..., Symbol]
_UNARY, _BINARY, _LOGIC = elementary.UNARY, elementary.BINARY, elementary.LOGIC
_SAME = (
    *("exp", "expm1", "exp2", "log", "log1p", "log2", "log10", "sqrt", "reciprocal"),
    *("sin", "cos", "tan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
    *("floor", "ceil", "trunc"),
)


def _log_expit(x: Symbol) -> Symbol:
    return x.minimum(0) - (-abs(x)).function("exp").function("log1p", may_cancel=True)


def _times_a_logarithm(name: str, x: Symbol, y: Symbol) -> Symbol:
    return (formulas.is_zero(x) & ~y.isnan()).where(0, x * y.function(name))


# These hold for integers too.
_EXACT: dict[Any, _Formula] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.negative: operator.neg,
    np.positive: lambda x: x,
    np.conjugate: lambda x: x,
    np.absolute: abs,
    np.square: lambda x: x * x,
    np.sign: elementary.sign,
    **{getattr(np, name): _BINARY[name] for name in ("maximum", "minimum", "fmax", "fmin")},
}
_REAL: dict[Any, _Formula] = {
    **{getattr(np, name): _UNARY[name] for name in _SAME},
    **{getattr(special, name): _UNARY[name] for name in ("erf", "erfc", "expm1", "log1p", "exp2")},
    np.divide: operator.truediv,
    np.floor_divide: lambda a, b: (a / b).apply("floor"),
    np.fabs: abs,
    np.rint: lambda x: x.apply("rint"),
    np.power: elementary.raised,
    np.float_power: elementary.raised,
    np.hypot: _BINARY["hypot"],
    np.logaddexp: formulas.logaddexp,
    special.expit: _UNARY["sigmoid"],
    special.log_expit: _log_expit,
    special.logit: lambda x: (x / (1 - x)).function("log"),
    special.ndtr: lambda x: (1 + (x / x.lifted(2).function("sqrt")).function("erf")) * 0.5,
    special.xlogy: functools.partial(_times_a_logarithm, "log"),
    special.xlog1py: functools.partial(_times_a_logarithm, "log1p"),
}
_COMPARISONS = {
    np.less: "lt",
    np.greater: "gt",
    np.less_equal: "le",
    np.greater_equal: "ge",
    np.equal: "eq",
    np.not_equal: "ne",
}
_TESTS: dict[Any, _Formula] = {
    np.isnan: Symbol.isnan,
    np.isfinite: elementary.is_finite,
    np.isinf: lambda x: ~(elementary.is_finite(x) | x.isnan()),
}
_CONNECTIVES = {
    **{getattr(np, f"logical_{name}"): _LOGIC[name] for name in _LOGIC},
    **{getattr(np, f"bitwise_{name}"): _LOGIC[name] for name in _LOGIC},
}


def _universal(
    ufunc: np.ufunc, t: Tracer, y: Array, *operands: Any, dtype: Any = None, **options: Any
) -> Any:
    if extra := options.keys() - {"casting", "order", "subok", "where"}:
        raise InputError(f"{extra.pop()!r} is not covered")
    is_whole = format_of(y) is INTEGER
    if ufunc in _COMPARISONS:
        numbers = [np.asarray(x) if type(x) in (list, tuple) else x for x in plain(operands)]
        common = np.result_type(*numbers)
        wide = None if common.kind in "biu" else common  # Integers are compared exactly.
        return elementary.compared(_COMPARISONS[ufunc], *(t(own, wide) for own in operands))
    if ufunc in _TESTS:
        return _TESTS[ufunc](t(*operands))
    if (is_whole and ufunc not in _EXACT) and not (y.dtype == bool and ufunc in _CONNECTIVES):
        return NotImplemented
    given = [t(own, y.dtype) for own in operands]
    if ufunc in (np.remainder, np.fmod):
        return elementary.remainder(given[0], given[1], t.recording.kind(y.dtype), ufunc is np.fmod)
    found = (_CONNECTIVES.get(ufunc) or _EXACT.get(ufunc) or _REAL[ufunc])(*given)
    if y.itemsize < 8 or ufunc in (np.multiply, np.square):
        t.keep_in_range(found, y.dtype)
    return found > 0 if y.dtype == bool and ufunc is np.add else found


def _outer(t: Tracer, a: Any, b: Any, *, function: Any, **options: Any) -> Any:
    a, b = (t.apply(np.asarray, (own,), {}) for own in (a, b))
    return function.__self__(a[(..., *[None] * b.ndim)], b, **options)


for _ufunc in (*_EXACT, *_REAL, *_COMPARISONS, *_TESTS, *_CONNECTIVES, np.remainder, np.fmod):
    LOWERINGS[_ufunc] = functools.partial(_universal, _ufunc)
    defines(_ufunc.outer)(_outer)


@defines(np.where)
def where(t: Tracer, condition: Any, *cases: Any) -> Any:
    if not cases:
        return t.apply(np.nonzero, (np.not_equal(condition, 0),), {})
    return t.apply(_chosen, (condition, *cases), {})


def _chosen(condition: Any, a: Any, b: Any) -> Any:
    return np.where(condition, a, b)


@lowers(_chosen)
def chosen(t: Tracer, y: Array, condition: Any, a: Any, b: Any) -> Symbol:
    return t(condition, np.dtype(bool)).where(t(a, y.dtype), t(b, y.dtype))


@lowers(np.clip)
def clip(
    t: Tracer,
    y: Array,
    a: Any,
    a_min: Any = None,
    a_max: Any = None,
    *,
    min: Any = None,
    max: Any = None,
) -> Symbol:
    found = t(a, y.dtype)
    for limit, keep in ((a_min, "maximum"), (min, "maximum"), (a_max, "minimum"), (max, "minimum")):
        if limit is not None:
            found = _BINARY[keep](found, t(limit, None if found.kind is INTEGER else y.dtype))
    return found


@lowers(np.round, np.around)
def round_(t: Tracer, y: Array, a: Any, decimals: int = 0) -> Any:
    if format_of(y) is INTEGER:
        return NotImplemented
    scale, kind = 10.0 ** abs(decimals), t.recording.kind(y.dtype)
    if decimals < 0:
        return (t(a) / scale).to(kind).apply("rint") * scale
    return (t(a) * scale).to(kind).apply("rint") / scale


@defines(np.nan_to_num)
def nan_to_num(t: Tracer, x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    if format_of(x) is INTEGER:
        return x.copy()
    largest = format_of(x).largest
    found = np.where(x == math.inf, largest if posinf is None else posinf, x)
    found = np.where(x == -math.inf, -largest if neginf is None else neginf, found)
    return np.where(np.isnan(x), nan, found).astype(x.dtype)
