"""For each function: how fast it can change, and how well a kernel's library evaluates it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from verify.graph.values import Plane
from verify.numerics.arrays import Floats


class Accuracy(NamedTuple):
    """Of a library, as a worst case."""

    ulps: float
    ulps_for_each: float = 0.0  # Further ulps, times the argument's size.
    absolute: float = 0.0  # In units of u.


class Function(NamedTuple):
    # A bound on |f'| within a distance w of x. The caller pads w for the roundings of x - w.
    slope: Callable[[Floats, Plane], Plane]
    # A bound on its change when x moves by r, given that slope. It serves where r is large.
    cap: Callable[[Plane, Plane], Plane]
    accuracy: Accuracy
    fast: Accuracy | None = None  # In float32, under `fast_math`.
    inside: Callable[[Floats], Floats] | None = None  # How far x is from the edge of its domain.


def _from_zero(x: Floats, w: Plane) -> Plane:
    return np.maximum(np.abs(x) - w, 0.0)


def _over(distance: Floats) -> Floats:
    return 1 / np.maximum(distance, 0.0)


def _growth(x: Floats, w: Plane) -> Plane:
    return np.exp(x + w)


def _rise(r: Plane, slope: Plane) -> Plane:
    """e^(x + r) - e^x is e^(x + r) (1 - e^-r)."""
    return -np.expm1(-r) * slope


def _wave(derivative: Callable[[Floats], Floats]) -> Function:
    """The derivative is 1-Lipschitz, and its library errs by less than 2^-40."""

    def slope(x: Floats, w: Plane) -> Plane:
        return np.minimum(np.abs(derivative(x)) + w + 2.0**-40, 1.0)

    return Function(slope, lambda *_: 2.0, Accuracy(2), Accuracy(2, 1, 2**2.81))


# The accuracies are those of the CUDA C++ Programming Guide's tables. Two are wider. Kernels make
# a sigmoid from the fast exp, and PyTorch's erf on a CPU has only an absolute accuracy.
_FAST_EXP, _FAST_LOG = Accuracy(2, 1.173), Accuracy(3, 0, 2**2.59)
FUNCTIONS = {
    "exp": Function(_growth, _rise, Accuracy(2), _FAST_EXP),
    "expm1": Function(_growth, _rise, Accuracy(2), Accuracy(2, 1.173, 4)),
    "log": Function(
        lambda x, w: _over(x - w), lambda *_: np.inf, Accuracy(1), _FAST_LOG, lambda x: x
    ),
    "log1p": Function(
        lambda x, w: _over(1 + x - (w + 2.0**-51)),
        lambda *_: np.inf,
        Accuracy(1),
        _FAST_LOG,
        lambda x: 1 + x,
    ),
    "sqrt": Function(
        lambda x, w: np.sqrt(_over(x - w)) / 2,
        lambda r, _: np.sqrt(r),
        Accuracy(1),
        None,
        lambda x: x,
    ),
    # sech^2 d is at most 4 e^(-2d), and the sigmoid's slope at most e^-d.
    "tanh": Function(
        lambda x, w: np.minimum(4 * np.exp(-2 * _from_zero(x, w)), 1.0),
        lambda *_: 2.0,
        Accuracy(2),
        Accuracy(2**12, 0, 4),
    ),
    "sigmoid": Function(
        lambda x, w: np.minimum(np.exp(-_from_zero(x, w)), 0.25), lambda *_: 1.0, Accuracy(3, 1.173)
    ),
    # Rounding d^2 changes its exponential by at most 746 u, before that underflows.
    "erf": Function(
        lambda x, w: 1.1284 * np.exp(-(_from_zero(x, w) ** 2)), lambda *_: 2.0, Accuracy(2, 0, 4)
    ),
    "sin": _wave(np.cos),
    "cos": _wave(np.sin),
}
# Near zero, their textbook formulas in terms of exp and log have only an absolute accuracy.
CANCELLING = {"expm1", "log1p", "tanh"}
