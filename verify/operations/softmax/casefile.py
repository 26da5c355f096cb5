"""The keys of a softmax's case file."""

from fractions import Fraction
from typing import Literal

import msgspec
import numpy as np

from verify import limits
from verify.errors import InputError
from verify.io.keys import NonNegative
from verify.io.npy import refuse_elements, require_finite
from verify.io.sources import Sources
from verify.numerics.arrays import Floats, host
from verify.operations.rowwise import casefile
from verify.operations.softmax.families import FAMILIES
from verify.operations.softmax.problem import EMPTY_MERGES, Softmax

# Within these, the enclosure's mean square neither overflows nor feels underflow.
_LARGEST_INPUT, _EPSILONS = 1e140, (Fraction(1, 10**100), 10**100)


class SoftmaxArithmetic(casefile.RowArithmetic):
    exp_ulps: Fraction = Fraction(4)
    rescales: NonNegative | Literal["any"] | None = None


class SoftmaxKeys(casefile.RowKeys):
    arithmetic: SoftmaxArithmetic = msgspec.field(default_factory=SoftmaxArithmetic)
    epsilon: Fraction | None = None


def load(keys: SoftmaxKeys, sources: Sources) -> Softmax:
    epsilon, ulps, rescales = keys.epsilon, keys.arithmetic.exp_ulps, keys.arithmetic.rescales
    if keys.operation == "rms-softmax":
        epsilon = Fraction("1e-5") if epsilon is None else epsilon
        if not _EPSILONS[0] <= epsilon <= _EPSILONS[1]:
            raise InputError("epsilon: it must be from 1e-100 to 1e100")
    elif epsilon is not None:
        raise InputError("the key 'epsilon' belongs to the operation \"rms-softmax\"")
    families = {name: draw for name, draw in FAMILIES.items() if not epsilon or name != "masked"}
    rows = casefile.read_rows(keys, sources, families, _scalable if epsilon else _maskable)
    sums = rows.arithmetic.accumulate
    if epsilon and epsilon > sums.largest:
        raise InputError(f"epsilon is more than {sums.name} holds")
    most = 2 ** (sums.precision - 3)
    if not Fraction(1, 2) <= ulps <= most:
        raise InputError(f"arithmetic: exp_ulps: in {sums.name} it must be from 1/2 to {most:,}")
    if rescales == "any":
        rescales = (rows.depths.outer or rows.depths.passing) + EMPTY_MERGES
    elif rescales is not None:
        rescales = min(rescales, 2 * limits.ELEMENTS)
    return Softmax(**rows.fields(), epsilon=epsilon, exp_ulps=ulps, rescales=rescales)


def _scalable(x: Floats) -> Floats:
    if max(require_finite(x).max(), -x.min()) > _LARGEST_INPUT:
        why = f"and the limit is {_LARGEST_INPUT:g} in size"
        refuse_elements(x, np.abs(x) > _LARGEST_INPUT, why)
    return x


def _maskable(x: Floats) -> Floats:
    tops = np.atleast_1d(host(x.max(axis=-1)))
    if not tops.max() < np.inf:
        refuse_elements(x, ~(x < np.inf), "which is neither finite nor a mask of -inf")
    if (empty := np.argwhere(tops == -np.inf)).size:
        place = empty[0].tolist() if x.ndim > 2 else empty[0, 0]
        raise InputError(
            f"row {place} is wholly masked: every element is -inf, so it has no softmax"
        )
    return x
