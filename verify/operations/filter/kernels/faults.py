"""Planted faults. Each is a real computation, written as a user's function on NumPy arrays."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from verify.checking.protocol.plan import Fault
from verify.numerics.arrays import Floats
from verify.numerics.formats import BFLOAT16, FLOAT32, TF32, Format
from verify.operations.filter.problem import Filter

Outputs = tuple[Floats, ...]
# Of A, X, C, E and theta, all in binary64.
_Computation = Callable[[Any, Floats, Floats, Any, float], Outputs]
# A correct one, which also takes `hold`.
Rule = Callable[..., Outputs]
# With whether it applies, and whether a diagnosis may name it as the cause.
Listed = tuple[str, _Computation, bool, bool]


def horner(
    a: Any,
    x: Floats,
    c: Floats,
    e: Any,
    theta: float,
    hold: Callable[[Floats], Floats] = np.asarray,
) -> Outputs:
    """`hold` is what happens to a state before it is multiplied."""
    b = a if e is None else a + theta * e
    y, slope = np.zeros(x.shape), np.zeros(x.shape)
    for term in c[::-1]:
        y = hold(y)
        if e is not None:
            slope = b @ hold(slope) + e @ y
        y = b @ y + x @ term.T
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
    y[row] = c[0] @ x[row]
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


def _commuting(a: Any, x: Floats, c: Floats, e: Any, theta: float) -> Outputs:
    """d(B^k) taken as k B^(k-1) E."""
    lowered = c[1:] * np.arange(1, len(c))[:, None, None]
    return *horner(a + theta * e, x, c, None, 0.0), *horner(
        a + theta * e, e @ x, lowered, None, 0.0
    )


def _as_function(compute: _Computation) -> Callable[..., Outputs]:
    def function(A: Any, X: Any, C: Any, E: Any = None, theta: float = 0.0) -> Outputs:
        a, e = (None if matrix is None else matrix.astype(np.float64) for matrix in (A, E))
        with np.errstate(all="ignore"):
            return compute(a, X.astype(np.float64), C.astype(np.float64), e, theta)

    return function


def faults(problem: Filter, rule: Rule = horner, more: Sequence[Listed] = ()) -> list[Fault]:
    def coarser(kind: Format) -> bool:
        return all(kind.precision < own.precision for own in problem.arithmetic.formats)

    listed: list[Listed] = [
        ("no fault", rule, True, False),
        ("a dropped last term", lambda a, x, c, *rest: rule(a, x, c[:-1], *rest), True, True),
        (
            "float32 coefficients",
            lambda a, x, c, *rest: rule(a, x, FLOAT32.round(c), *rest),
            coarser(FLOAT32),
            True,
        ),
        ("one wrong row far from the start", functools.partial(_wrong_row, rule), True, False),
        ("an unwritten last row", functools.partial(_unwritten_row, rule), True, False),
        ("a lost entry in the longest row", functools.partial(_lost_entry, rule), True, True),
        (
            "ignored strides",
            lambda a, x, *rest: rule(a, x.T.reshape(x.shape), *rest),
            True,
            True,
        ),
        (
            "transposed coefficients",
            lambda a, x, c, *rest: rule(a, x, c.swapaxes(1, 2), *rest),
            True,
            True,
        ),
        (
            "a transposed operator",
            lambda a, x, c, e, t: rule(a.T, x, c, e if e is None else e.T, t),
            True,
            True,
        ),
        (
            "coefficients in reverse order",
            lambda a, x, c, *rest: rule(a, x, c[::-1], *rest),
            True,
            True,
        ),
        (
            "a derivative that assumes A and E commute",
            _commuting,
            problem.parts == 2 and rule is horner,
            True,
        ),
        *more,
    ]
    found = [
        Fault(name, _as_function(f), name * named) for name, f, applies, named in listed if applies
    ]
    for kind in filter(coarser, (FLOAT32, TF32, BFLOAT16)):
        cause = f"{kind.name}{' or float16' * (kind is TF32)} precision"
        found.append(
            Fault(f"{kind.name} products", _as_function(_operands_in(rule, kind)), cause, True)
        )
    return found
