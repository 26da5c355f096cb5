"""A softmax problem, and the keys of its case file."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from verify import limits
from verify.errors import InputError, within
from verify.io.npy import finite_floats, real_floats
from verify.io.sources import Sources
from verify.io.toml import exact
from verify.numerics.arrays import Floats
from verify.operations.rowwise import casefile
from verify.operations.rowwise.problem import RowProblem
from verify.operations.softmax.families import FAMILIES

_CLAIMS = ("exp_ulps", "rescales")
KEYS = (*casefile.KEYS, "epsilon")
NESTED_KEYS = dict.fromkeys((*casefile.ARITHMETIC, *_CLAIMS), "arithmetic")

# Within these, the enclosure's mean square neither overflows nor feels underflow.
_LARGEST_INPUT, _EPSILONS = 1e140, (Fraction(1, 10**100), 10**100)

# A merge with a lane that has no term adds nothing, but it still rescales by exp(0).
EMPTY_MERGES = 64


class Order(NamedTuple):
    """The most additions, and online rescales, that a term of the denominator meets."""

    depth: int
    rescales: int


@dataclass(frozen=True, eq=False)
class Softmax(RowProblem):
    epsilon: Fraction | None = None  # With one, rows are scaled by their root mean square.
    exp_ulps: Fraction = Fraction(4)
    rescales: int | None = None

    @property
    def orders(self) -> tuple[Order, Order | None]:
        """That within which an error passes; and, if it is another, that past which it fails.

        Undeclared, one rescale passes, and one beside each addition does not fail.
        """
        passing, outer = self.depths
        deepest = passing if outer is None else outer
        fewest, most = (
            (1, deepest + EMPTY_MERGES) if self.rescales is None else (self.rescales,) * 2
        )
        first, second = Order(passing, fewest), Order(deepest, most)
        return first, None if first == second else second

    def describe(self) -> str:
        return super().describe() + (f", epsilon {float(self.epsilon):g}" if self.epsilon else "")

    def settings(self) -> dict[str, str]:
        rescales = "undeclared" if self.rescales is None else str(self.rescales)
        own = {"exp_ulps": str(self.exp_ulps), "rescales": rescales}
        return super().settings() | own | ({"epsilon": str(self.epsilon)} if self.epsilon else {})

    def exported(self) -> tuple[dict[str, object], dict[str, Any]]:
        keys, arrays = casefile.exported(self)
        keys["arithmetic"]["exp_ulps"] = str(self.exp_ulps)
        keys["arithmetic"] |= {} if self.rescales is None else {"rescales": self.rescales}
        return ({"epsilon": str(self.epsilon)} if self.epsilon else {}) | keys, arrays


def load(table: Mapping[str, object], sources: Sources) -> Softmax:
    epsilon = None
    if table["operation"] == "rms-softmax":
        with within("epsilon"):
            epsilon = exact(table.get("epsilon", "1e-5"))
            if not _EPSILONS[0] <= epsilon <= _EPSILONS[1]:
                raise InputError("it must be from 1e-100 to 1e100")
    elif "epsilon" in table:
        raise InputError("the key 'epsilon' belongs to the operation \"rms-softmax\"")
    families = {name: draw for name, draw in FAMILIES.items() if not epsilon or name != "masked"}
    rows = casefile.read_rows(
        table, sources, families, _CLAIMS, _scalable if epsilon else _maskable
    )
    sums, claims = rows.arithmetic.accumulate, cast(dict[str, object], table.get("arithmetic", {}))
    if epsilon and epsilon > sums.largest:
        raise InputError(f"epsilon is more than {sums.name} holds")
    with within("arithmetic"):
        with within("exp_ulps"):
            ulps, most = exact(claims.get("exp_ulps", 4)), 2 ** (sums.precision - 3)
            if not Fraction(1, 2) <= ulps <= most:
                raise InputError(f"in {sums.name} it must be from 1/2 to {most:,}")
        with within("rescales"):
            rescales = _rescales(claims.get("rescales"), rows.depths.outer or rows.depths.passing)
    return Softmax(**rows.fields(), epsilon=epsilon, exp_ulps=ulps, rescales=rescales)


def _rescales(given: object, depth: int) -> int | None:
    if given is None or (isinstance(given, str) and given == "any"):
        return None if given is None else depth + EMPTY_MERGES
    if isinstance(given, bool) or not isinstance(given, int | np.integer) or given < 0:
        raise InputError(f'expected an integer of at least 0, or "any"; found {given!r:.40}')
    return min(int(given), 2 * limits.ELEMENTS)


def _refuse(x: Floats, wrong: NDArray[np.bool_], why: str) -> None:
    if wrong.any():
        place = np.unravel_index(wrong.argmax(), x.shape)
        raise InputError(f"element {list(map(int, place))} is {x[place]}, {why}")


def _scalable(stored: NDArray[Any]) -> Floats:
    x = finite_floats(stored)
    if max(x.max(), -x.min()) > _LARGEST_INPUT:
        _refuse(x, np.abs(x) > _LARGEST_INPUT, f"and the limit is {_LARGEST_INPUT:g} in size")
    return x


def _maskable(stored: NDArray[Any]) -> Floats:
    x = real_floats(stored)
    _refuse(x, ~(x < np.inf), "which is neither finite nor a mask of -inf")
    if (empty := np.argwhere(np.atleast_1d(x.max(axis=-1)) == -np.inf)).size:
        place = empty[0].tolist() if x.ndim > 2 else empty[0, 0]
        raise InputError(
            f"row {place} is wholly masked: every element is -inf, so it has no softmax"
        )
    return x
