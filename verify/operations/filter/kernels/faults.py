"""Planted faults. Each is a real computation, written as a user's function on NumPy arrays."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from verify.checking.protocol.plan import Fault
from verify.numerics.arrays import Floats
from verify.numerics.formats import BFLOAT16, FLOAT32, TF32, Format
from verify.operations.filter.polynomial import times_coefficient, zeros_like_product
from verify.operations.filter.problem import Filter

Outputs = tuple[Floats, ...]
# A function of A, X, C, E and theta, all in binary64.
_Computation = Callable[[Any, Floats, Floats, Any, float], Outputs]
# A correct computation. It also takes `hold`, as `horner` does.
Rule = Callable[..., Outputs]


def horner(
    a: Any,
    x: Floats,
    c: Floats,
    e: Any,
    theta: float,
    hold: Callable[[Floats], Floats] = np.asarray,
) -> Outputs:
    """The correct computation. `hold` rounds a state before it is multiplied."""
    b = a if e is None else a + theta * e
    y, slope = (zeros_like_product(x, c.sum(axis=0)) for _ in range(2))
    for term in c[::-1]:
        y = hold(y)
        if e is not None:
            slope = b @ hold(slope) + e @ y
        y = b @ y + times_coefficient(x, term)
    return (y,) if e is None else (y, slope)


def _rounded(matrix: Any, kind: Format) -> Any:
    if matrix is None:
        return None
    copy = matrix.copy()
    copy.data = kind.round(copy.data)
    return copy


def _operands_in(rule: Rule, kind: Format) -> _Computation:
    def compute(a: Any, x: Floats, c: Floats, e: Any, theta: float) -> Outputs:
        held = _rounded(a, kind), kind.round(x), kind.round(c), _rounded(e, kind)
        return tuple(map(FLOAT32.round, rule(*held, theta, kind.round)))

    return compute


def _wrong_row(rule: Rule, a: Any, x: Floats, c: Floats, e: Any, theta: float) -> Outputs:
    """A row past the middle misses the last step's sparse product."""
    y, *rest = rule(a, x, c, e, theta)
    filled = np.flatnonzero(np.diff(a.indptr))
    row = filled[len(filled) * 5 // 8] if len(filled) else 0
    y[row] = times_coefficient(x[row], c[0])
    return y, *rest


def _unwritten_row(rule: Rule, a: Any, x: Floats, c: Floats, e: Any, theta: float) -> Outputs:
    outputs = rule(a, x, c, e, theta)
    for output in outputs:
        output[-1] = 0.0
    return outputs


def _lost_entry(rule: Rule, a: Any, x: Floats, c: Floats, e: Any, theta: float) -> Outputs:
    short = a.copy()
    end = a.indptr[np.diff(a.indptr).argmax() + 1]
    short.data[end - 1 : end] = 0.0
    return rule(short, x, c, e, theta)


def _by_columns(c: Floats) -> Floats:
    return c.swapaxes(1, 2).reshape(c.shape)


def _commuting(a: Any, x: Floats, c: Floats, e: Any, theta: float) -> Outputs:
    """d(B^k) taken as k B^(k-1) E."""
    lowered = c[1:] * np.arange(1, len(c))[:, None, None]
    b = a + theta * e
    return *horner(b, x, c, None, 0.0), *horner(b, e @ x, lowered, None, 0.0)


def planted(name: str, compute: _Computation, diagnosable: bool = True) -> Fault:
    """Wrap a computation as a user's function. A diagnosis may name it, if `diagnosable`."""

    def function(A: Any, X: Any, C: Any, E: Any = None, theta: float = 0.0) -> Outputs:
        a, e = (None if matrix is None else matrix.astype(np.float64) for matrix in (A, E))
        with np.errstate(all="ignore"):
            c = (C if C.ndim == 3 else C[:, None, None]).astype(np.float64)
            return compute(a, X.astype(np.float64), c, e, theta)

    return Fault(name, function, name if diagnosable else "")


def with_coefficients(rule: Rule, change: Callable[[Floats], Floats]) -> _Computation:
    return lambda a, x, c, e, theta: rule(a, x, change(c), e, theta)


def faults(problem: Filter, rule: Rule = horner, more: Sequence[Fault] = ()) -> list[Fault]:
    def coarser(kind: Format) -> bool:
        return all(kind.precision < own.precision for own in problem.arithmetic.formats)

    def transposed(a: Any, x: Floats, c: Floats, e: Any, theta: float) -> Outputs:
        return rule(a.T, x, c, None if e is None else e.T, theta)

    found = [
        planted("no fault", rule, diagnosable=False),
        planted("a dropped last term", with_coefficients(rule, lambda c: c[:-1])),
    ]
    if coarser(FLOAT32):
        found.append(planted("float32 coefficients", with_coefficients(rule, FLOAT32.round)))
    found += [
        planted("one wrong row far from the start", partial(_wrong_row, rule), diagnosable=False),
        planted("an unwritten last row", partial(_unwritten_row, rule), diagnosable=False),
        planted("a lost entry in the longest row", partial(_lost_entry, rule)),
        planted("ignored strides", lambda a, x, *rest: rule(a, x.T.reshape(x.shape), *rest)),
        planted("transposed coefficients", with_coefficients(rule, _by_columns)),
        planted("a transposed operator", transposed),
        planted("coefficients in reverse order", with_coefficients(rule, lambda c: c[::-1])),
    ]
    if problem.parts == 2 and rule is horner:
        found.append(planted("a derivative that assumes A and E commute", _commuting))
    found += more
    for kind in filter(coarser, (FLOAT32, TF32, BFLOAT16)):
        names = f"{kind.name} or float16" if kind is TF32 else kind.name
        fault = planted(f"{kind.name} products", _operands_in(rule, kind))
        found.append(fault._replace(cause=f"{names} precision", is_noise=True))
    return found
