"""What is known of a node's elements: the truth, the worst case and the expected error."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from verify.backends.fusion import fused, usually
from verify.graph.one_word import Centre
from verify.numerics.arrays import Floats

Plane: TypeAlias = Any  # An array, or the number 0 for an array of zeros.

# An error of more than so many deviations is taken never to happen.
PLAUSIBLE = 6
# Variances stop here, so that a zero slope still makes them zero.
VAST = 1e300


class Value(NamedTuple):
    """Each plane has the node's shape and at least one axis. None is a plane of zeros.

    An infinity or a NaN in `high` is the exact truth if its radius is 0. An infinite radius means
    that nothing is known.
    """

    high: Floats
    low: Floats | None = None
    radius: Floats | None = None  # Proved: the truth is within this of high + low.
    reach: Floats | None = None  # Proved: so is what a correct kernel holds. It is no less.
    variance: Floats | None = None  # A model, of that kernel's error.

    @property
    def centre(self) -> Centre:
        return Centre(self.high, self.low)

    def moved(self, move: Callable[[Floats], Floats]) -> "Value":
        high, *others = self
        return Value(move(high), *(None if plane is None else move(plane) for plane in others))

    def filled(self) -> tuple[Plane, ...]:
        return tuple(map(or_zero, self))


def or_zero(plane: Floats | None) -> Plane:
    return 0.0 if plane is None else plane


def without_zeros(value: Value) -> Value:
    """Exact values skip most of the work of later rules."""
    high, *others = value
    if all(own is None for own in others):
        return value
    pairs = zip(others, _are_nonzero(*others), strict=True)
    return Value(high, *(own if is_nonzero else None for own, is_nonzero in pairs))


@fused
def _are_nonzero(*planes: Floats | None) -> tuple[Any, ...]:
    return tuple(own is not None and usually(own.any()) for own in planes)


def choose(condition: Any, a: Plane, b: Plane) -> Floats:
    """`np.where`, whose condition CuPy takes only as an array."""
    where: Callable[..., Floats] = np.where
    if isinstance(condition, bool | np.bool_):
        found: Floats = a if condition else b
        return found
    return where(condition, a, b)


def combined(values: Sequence[Value], combine: Callable[..., Floats]) -> Value:
    """Apply a move of several operands to each plane in turn."""
    planes: list[Any] = [
        None if all(own is None for own in each) else combine(*map(or_zero, each))
        for each in zip(*values, strict=True)
    ]
    return Value(*planes)


def up(bound: Plane) -> Plane:
    """Pays for the roundings in working out a bound, and for second words left out of sizes.

    The factor is 8,192 u. No formula here loses more than 2,000 u: see `functions` for the worst.
    """
    return bound * (1 + 2.0**-40)


def known(bound: Plane) -> Plane:
    """A NaN, as from an infinite radius times zero, proves nothing."""
    return np.fmin(bound, np.inf)


def difference(a: Centre, b: Centre) -> tuple[Floats, Floats]:
    """An estimate of a - b, and a lower bound on a - b times the estimate's sign.

    Equal infinities differ by 0, and a NaN is infinitely far from everything. Each subtraction errs
    by at most u times its result.
    """
    found = choose(a.high == b.high, 0.0, a.high - b.high)
    slack: Plane = 0.0
    if a.low is not None or b.low is not None:
        rest = or_zero(a.low) - or_zero(b.low)
        found, slack = found + rest, np.abs(rest) * 2.0**-50
    return found, known(np.abs(found) * (1 - 2.0**-50) - slack)
