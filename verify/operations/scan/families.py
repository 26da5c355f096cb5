"""Generated inputs. docs/scan.md says what each one shows."""

import numpy as np

from verify.numerics.arrays import Floats
from verify.numerics.formats import Format
from verify.operations.rowwise.families import Family, Random, Shape, in_turn


def _drifting(random: Random, shape: Shape, storage: Format) -> Floats:
    """The mean is 1/4, so every carry is far from zero."""
    return random.uniform(-0.5, 1, shape)


def _centred(random: Random, shape: Shape, storage: Format) -> Floats:
    return random.uniform(-1, 1, shape)


def _cancelling(random: Random, shape: Shape, storage: Format) -> Floats:
    """In each run of four, a number up to 64 comes and goes, between two of at most 1."""
    x = _drifting(random, shape, storage)
    x[:, ::4] *= 64
    x[:, 2::4] = -x[:, : shape[1] - 2 : 4] if shape[1] > 2 else 0
    return x


def _subnormal(random: Random, shape: Shape, storage: Format) -> Floats:
    """Their sums cross into the normal range, unless the row is short."""
    return _drifting(random, shape, storage) * (storage.tiny / 8)


def _near_overflow(random: Random, shape: Shape, storage: Format) -> Floats:
    """Every true sum is within the range, and the sum of two neighbours often is not."""
    swing = np.resize([1.0, 0.0, -1.0, 0.0], shape[1]) * random.uniform(0.55, 0.8, shape)
    steps = 2 ** (min(storage.precision, 11) - 1)  # So few that each difference is stored exactly.
    top = 2.0**storage.top_exponent
    sums: Floats = np.rint(swing * 2 * steps) / steps
    return np.diff(sums, prepend=0.0) * top


FAMILIES: dict[str, Family] = {
    "drifting": _drifting,
    "centred": _centred,
    "cancelling": _cancelling,
    "subnormal": _subnormal,
    "near-overflow": _near_overflow,
    "mixed": in_turn(_centred, _drifting, _subnormal),
}
