"""Planted faults. Each is a real computation, written as a user's function on NumPy arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np

from verify.checking.protocol.plan import Fault
from verify.numerics.arrays import Floats
from verify.numerics.formats import FLOAT16, FLOAT64
from verify.operations.rowwise.faults import as_function
from verify.operations.softmax.problem import Softmax

_TILE = 256


def _exponentials(x: Any) -> Any:
    return np.exp(x - x.max(axis=1, keepdims=True))


def _over_sum(terms: Any, counted: Any = True) -> Any:
    return terms / (terms * counted).sum(axis=1, keepdims=True)


def _softmax(x: Any) -> Any:
    return _over_sum(_exponentials(x))


def _missing_terms(x: Any) -> Any:
    columns = np.arange(x.shape[1]) - (x.shape[1] + 1) // 2
    return _over_sum(_exponentials(x), (columns < 0) | (columns >= _TILE))


def _missed_tail(x: Any) -> Any:
    """The sum takes whole packs of four alone."""
    return _over_sum(_exponentials(x), np.arange(x.shape[1]) < x.shape[1] // 4 * 4)


def _online(x: Any) -> Any:
    """Each tile subtracts its own maximum, which is NaN if that is -inf."""
    tiles = np.split(x, range(_TILE, x.shape[1], _TILE), axis=1)
    weights = _exponentials(np.stack([tile.max(axis=1) for tile in tiles], axis=1))
    parts = (_exponentials(tile) * weights[:, [n]] for n, tile in enumerate(tiles))
    return _over_sum(np.concatenate(list(parts), axis=1))


def _few_scaled(x: Any) -> Any:
    y = _softmax(x)
    y[-1, np.linspace(0, x.shape[1] - 1, 5).astype(int)] *= 1.003
    return y


def faults(problem: Softmax) -> list[Fault]:
    epsilon, storage = problem.epsilon, problem.storage
    # In long doubles, where there are any, the correct one passes for binary64 at any depth.
    kind = np.longdouble if storage is FLOAT64 else np.float64

    def fault(
        name: str, compute: Callable[[Any], Any], added: float = float(epsilon or 0)
    ) -> Fault:
        def scaled_first(rows: Floats) -> Floats:
            x: Any = rows.astype(kind)
            if epsilon:
                x /= np.sqrt(np.square(x).mean(axis=1, keepdims=True) + added)
            return np.asarray(compute(x), np.float64)

        return Fault(name, as_function(scaled_first, storage), name)

    def in_float16(x: Any) -> Any:
        return _over_sum(FLOAT16.round(_exponentials(x).astype(np.float64)))

    found = [
        fault("no fault", _softmax)._replace(cause=""),
        fault(f"{_TILE} terms missing from the denominator", _missing_terms),
    ]
    if problem.arithmetic.accumulate.precision > FLOAT16.precision:
        found.append(fault("exponentials in float16", in_float16)._replace(is_noise=True))
    return [
        *found,
        fault("no epsilon", _softmax, 0.0) if epsilon else fault("NaN from a masked tile", _online),
        fault("a missed tail", _missed_tail),
        fault("all zeros", np.zeros_like)._replace(cause=""),
        fault("a few elements scaled by 1.003", _few_scaled)._replace(cause=""),
    ]
