"""What an output is held to: the derived allowance, or the user's own limits."""

import math
from collections.abc import Mapping
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from verify.checking.protocol.problem import OutputSpec
from verify.checking.protocol.truth import DOWNWARD, UPWARD, AnyOrder, ReferenceOutput
from verify.errors import InputError
from verify.io.keys import Keys, convert
from verify.numerics.arrays import Floats, Indices, host
from verify.numerics.formats import Format
from verify.numerics.outward import (
    LARGEST,
    TINY,
    UP,
    above,
    float_above,
    float_below,
    frobenius,
    root,
    upward,
)


class Accept(Keys, frozen=True):  # type: ignore[misc]
    """The table `[accept]`. Every limit that is given must hold."""

    frobenius: Fraction | None = None
    relative: Fraction | None = None
    max_abs: Fraction | None = None
    max_ulp: Fraction | None = None

    def __post_init__(self) -> None:
        if not self.given(*self.__struct_fields__):
            raise InputError(f"give at least one of {', '.join(self.__struct_fields__)}")
        for key in self.given(*self.__struct_fields__):
            if getattr(self, key) < 0:
                raise InputError(f"{key}: a limit must be at least 0")

    @classmethod
    def read(cls, table: Mapping[str, object]) -> Self:
        return convert(table, cls)

    def table(self) -> dict[str, str]:
        return {key: str(getattr(self, key)) for key in self.given(*self.__struct_fields__)}

    @property
    def by_element(self) -> bool:
        return self.max_abs is not None or self.max_ulp is not None

    def element_limits(
        self, ulp_low: Floats, ulp_high: Floats, scale: int
    ) -> tuple[Floats, Floats]:
        """Bounds on each element's limit, given bounds on its ulp. All are times 2**scale."""
        ends = [LARGEST, np.inf]
        if self.max_abs is not None:
            ends = [way(self.max_abs * 2**scale) for way in (float_below, float_above)]
        least, most = (np.zeros_like(ulp_low) + (0.0 if self.max_ulp == 0 else x) for x in ends)
        if self.max_ulp:  # An ulp is a power of two, so a normal product is exact.
            low, high = float_below(self.max_ulp) * ulp_low, float_above(self.max_ulp) * ulp_high
            least = np.minimum(least, np.where(low > TINY, low, 0.0))
            most = np.minimum(most, np.maximum(high, TINY))
        return least, most


class Criterion(NamedTuple):
    kind: Format  # Of the result: it sets the ulp, and what counts as correctly rounded.
    accept: Accept | None
    spec: OutputSpec


def narrowed(reference: ReferenceOutput, spec: OutputSpec, result: Format) -> ReferenceOutput:
    """Allow for one more rounding, if the result's type cannot hold every stored number."""
    if result.contains(spec.format):
        return reference
    high, low, radius, scale = reference.balls
    underflow = spec.arithmetic.underflow(result)
    with np.errstate(all="ignore"), upward():
        size = above(np.abs(high) + np.abs(low) + radius)

        def widened(allowance: Floats) -> Floats:
            reach = above(size + allowance)
            found = above(allowance + result.unit * reach + math.ldexp(underflow, scale))
            return np.where(np.isnan(found), np.inf, found)

        any_order = reference.any_order
        norm = frobenius(size).scaled(-scale).high + reference.norm_allowance
        extra = Decimal(result.unit) * norm + Decimal(underflow) * root(Decimal(size.size))
        most = any_order.outer if any_order else reference.allowance
        reach = above(size + most)
        beyond = ~(np.ldexp(reach, -scale) <= result.largest)
        allowance, unshared = widened(reference.allowance), reference.unshared
        if unshared is not None:
            unshared = above(unshared + result.unit * reach + math.ldexp(underflow, scale))

    if beyond.any():
        reference = _with_overflow(reference, beyond, most, result, spec)
    if any_order:
        inner, needed = reference.allowance, any_order.needed

        def needed_before_it(at: Indices, errors: Floats) -> str:
            granted = host(allowance.reshape(-1)[at] - inner.reshape(-1)[at])
            return needed(at, errors - granted)

        with np.errstate(all="ignore"):
            any_order = AnyOrder(widened(any_order.outer), needed_before_it)
    return reference._replace(
        allowance=allowance,
        norm_allowance=UP.add(reference.norm_allowance, extra),
        any_order=any_order,
        unshared=unshared,
    )


def _with_overflow(
    reference: ReferenceOutput,
    beyond: NDArray[np.bool_],
    allowance: Floats,
    result: Format,
    spec: OutputSpec,
) -> ReferenceOutput:
    """These elements may round to infinity: of their truth's sign, unless that is in doubt."""
    high, _, radius, _ = reference.balls
    with np.errstate(all="ignore"):
        doubt = 2 * (allowance + radius)
        ways = UPWARD * ~(high < -doubt) + DOWNWARD * ~(high > doubt)
    overflow_signs = (ways * beyond).astype(np.int8)
    if reference.overflow_signs is not None:
        return reference._replace(overflow_signs=overflow_signs | reference.overflow_signs)
    reason = (
        f"at {spec.place(int(beyond.argmax()))}, a correct result may overflow {result.name}, "
        "so its error has no bound; scale the input down, or declare a wider result"
    )
    reason = reference.overflow_reason if reference.overflow else reason
    return reference._replace(overflow_signs=overflow_signs, overflow_reason=reason)
