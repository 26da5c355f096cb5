"""A filter as a user's kernel gets it: as arguments, or as files."""

from fractions import Fraction
from typing import Any

import numpy as np

from verify.checking.protocol.plan import Argument
from verify.checking.protocol.problem import Input
from verify.numerics.arrays import Floats
from verify.operations.filter.polynomial import Polynomial
from verify.operations.filter.problem import Filter

_MOST_LISTED = 4096  # More numbers go into a file, if binary64 holds them.


def planned_coefficients(problem: Filter, degree: int) -> Floats:
    """The coefficients up to this degree, in binary64."""
    high = problem.polynomial.words.high[: degree + 1]
    return scalars_as_handed(problem, high.ravel()) if problem.polynomial.is_scalar else high


def scalars_as_handed(problem: Filter, scalars: Floats) -> Floats:
    """As multiples of the identity, unless that would be large."""
    return (
        np.multiply.outer(scalars, np.eye(problem.channels)) + 0.0 if problem.is_narrow else scalars
    )


def calls(problem: Filter, c: Floats | None, **more: Argument) -> list[dict[str, Argument]]:
    """The arguments of a user's function at each theta. `c` is None if it gets no C."""
    shared = {**problem.inputs, **({} if c is None else {"C": Input(c, problem.storage)}), **more}
    if problem.direction is None:
        return [shared]
    return [shared | {"theta": float(theta.value)} for theta in problem.thetas]


def exported(problem: Filter, c: Floats | None) -> tuple[dict[str, object], dict[str, Any]]:
    """The keys and files of an exported case. `c` holds the planned coefficients, or is None."""
    arithmetic, x = problem.arithmetic, problem.given_input
    keys: dict[str, object] = {
        "operator": "A.mtx",
        "input": "X.npy",
        "storage": problem.storage.name,
    }
    arrays: dict[str, Any] = {
        "X.npy": problem.storage.store(x) if problem.storage.holds(x) else x,
        "X.mtx": problem.input,
    }
    if c is not None:
        arrays |= {"C.npy": c, "C.mtx": c.reshape(-1, c.shape[-1] if c.ndim > 1 else 1)}
    for name, matrix in (("A", problem.operator), ("E", problem.direction)):
        if matrix is not None:
            parts = {"indptr": matrix.indptr, "indices": matrix.indices, "data": matrix.data}
            arrays |= {f"{name}.mtx": matrix} | {f"{name}_{k}.npy": v for k, v in parts.items()}
    if problem.graph:
        arrays["W.mtx"] = problem.graph.weights
        keys |= {"operator": "W.mtx", "transform": problem.graph.transform}
    if problem.direction is not None:
        keys |= {"direction": "E.mtx", "theta": [theta.text for theta in problem.thetas]}
        arrays["theta.npy"] = np.array([float(theta.value) for theta in problem.thetas])
    stages: list[object] = []
    for n, stage in enumerate(problem.stages):
        high, low, rest = stage.words
        if high.size <= _MOST_LISTED or stage.is_scalar or low.any() or rest.any():
            stages.append(_listed(stage))
        else:
            stages.append(name := f"stage{n}.npy")
            arrays[name] = high
    keys["truncation"] = number(problem.truncation)
    if stages:
        keys |= {"stages": stages} if len(stages) > 1 else {"coefficients": stages[0]}
    keys["arithmetic"] = {
        "accumulate": arithmetic.accumulate.name,
        "flush": arithmetic.flush,
        "order": problem.order,
    }
    return keys, arrays


def _listed(polynomial: Polynomial) -> list[object]:
    matrices = [[list(map(number, row)) for row in c] for c in polynomial.matrices()]
    return [c[0][0] if polynomial.is_scalar else c for c in matrices]


def number(value: Fraction) -> str | float:
    """Write a rational exactly: as a float or as a fraction, whichever is shorter."""
    text, near = str(value), float(value)
    return near if near == value and len(repr(near)) < len(text) else text
