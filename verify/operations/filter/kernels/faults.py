"""Planted faults. Each is a real computation, written as a user's function on NumPy arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np

from verify.arithmetic.formats import BFLOAT16, FLOAT32, Format
from verify.arrays import Floats
from verify.operations.filter.problem import Filter
from verify.protocol import Fault

Outputs = tuple[Floats, ...]
# Of A, X, C, E and theta, all in binary64.
_Computation = Callable[[Any, Floats, Floats, Any, float], Outputs]

_TF32 = Format("TF32", 11, 127)


def _horner(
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


def _operands_in(kind: Format) -> _Computation:
    def compute(a: Any, x: Floats, c: Floats, e: Any, theta: float) -> Outputs:
        held = _rounded(a, kind), kind.round(x), kind.round(c), _rounded(e, kind)
        return tuple(map(FLOAT32.round, _horner(*held, theta, kind.round)))

    return compute


def _wrong_row(a: Any, x: Floats, c: Floats, e: Any, theta: float) -> Outputs:
    """A row past the middle misses the last step's sparse product."""
    y, *rest = _horner(a, x, c, e, theta)
    filled = np.flatnonzero(np.diff(a.indptr))
    row = filled[len(filled) * 5 // 8] if len(filled) else 0
    y[row] = c[0] @ x[row]
    return y, *rest


def _unwritten_row(a: Any, x: Floats, c: Floats, e: Any, theta: float) -> Outputs:
    outputs = _horner(a, x, c, e, theta)
    for output in outputs:
        output[-1] = 0.0
    return outputs


def _lost_entry(a: Any, x: Floats, c: Floats, e: Any, theta: float) -> Outputs:
    short = a.copy()
    end = a.indptr[np.diff(a.indptr).argmax() + 1]
    short.data[end - 1 : end] = 0.0
    return _horner(short, x, c, e, theta)


def _commuting(a: Any, x: Floats, c: Floats, e: Any, theta: float) -> Outputs:
    """d(B^k) taken as k B^(k-1) E."""
    lowered = c[1:] * np.arange(1, len(c))[:, None, None]
    return *_horner(a + theta * e, x, c, None, 0.0), *_horner(
        a + theta * e, e @ x, lowered, None, 0.0
    )


def _as_function(compute: _Computation) -> Callable[..., Outputs]:
    def function(A: Any, X: Any, C: Any, E: Any = None, theta: float = 0.0) -> Outputs:
        a, e = (None if matrix is None else matrix.astype(np.float64) for matrix in (A, E))
        with np.errstate(all="ignore"):
            return compute(a, X.astype(np.float64), C.astype(np.float64), e, theta)

    return function


def faults(problem: Filter) -> list[Fault]:
    def coarser(kind: Format) -> bool:
        return all(kind.precision < own.precision for own in problem.arithmetic.formats)

    # Each with whether it applies, and whether a diagnosis may name it as the cause.
    listed: list[tuple[str, _Computation, bool, bool]] = [
        ("no fault", _horner, True, False),
        ("a dropped last term", lambda a, x, c, *rest: _horner(a, x, c[:-1], *rest), True, True),
        (
            "float32 coefficients",
            lambda a, x, c, *rest: _horner(a, x, FLOAT32.round(c), *rest),
            coarser(FLOAT32),
            True,
        ),
        ("one wrong row far from the start", _wrong_row, True, False),
        ("an unwritten last row", _unwritten_row, True, False),
        ("a lost entry in the longest row", _lost_entry, True, True),
        (
            "ignored strides",
            lambda a, x, *rest: _horner(a, x.T.reshape(x.shape), *rest),
            True,
            True,
        ),
        (
            "transposed coefficients",
            lambda a, x, c, *rest: _horner(a, x, c.swapaxes(1, 2), *rest),
            True,
            True,
        ),
        (
            "a transposed operator",
            lambda a, x, c, e, t: _horner(a.T, x, c, e if e is None else e.T, t),
            True,
            True,
        ),
        (
            "coefficients in reverse order",
            lambda a, x, c, *rest: _horner(a, x, c[::-1], *rest),
            True,
            True,
        ),
        ("a derivative that assumes A and E commute", _commuting, problem.parts == 2, True),
    ]
    found = [
        Fault(name, _as_function(f), name * named) for name, f, applies, named in listed if applies
    ]
    for kind in filter(coarser, (FLOAT32, _TF32, BFLOAT16)):
        cause = f"{kind.name}{' or float16' * (kind is _TF32)} precision"
        found.append(Fault(f"{kind.name} products", _as_function(_operands_in(kind)), cause, True))
    return found
