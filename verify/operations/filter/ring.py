"""The ring family, as defined by the K GraphFuse study of precision GPU graph filters."""

from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from verify.io.entries import assemble
from verify.numerics.arrays import Floats, Sparse, sparse
from verify.operations.filter.polynomial import Polynomial

_SEED = 20261010
_DEGREE = 48


class Generated(NamedTuple):
    operator: Sparse
    input: Floats
    polynomial: Polynomial
    direction: "Sparse | None"


def ring(rows: int, channels: int, derivative: bool, seed: int = 0) -> Generated:
    """A directed cycle whose weights alternate, so that it is far from normal."""
    index = np.arange(rows, dtype=np.int32)
    even = index % 2 == 0
    operator = assemble(
        rows,
        np.concatenate([index, index]),
        np.concatenate([index, (index + 1) % rows]),
        np.concatenate([np.where(even, -0.2, -0.1), np.where(even, 1.0, 1 / 64)]),
    )
    random = np.random.default_rng(_SEED + rows + channels + derivative + seed)
    return with_study_data(operator, channels, derivative, random)


def with_study_data(
    operator: Sparse, channels: int, derivative: bool, random: Generator
) -> Generated:
    """The study's input, coefficients and direction, for any operator."""
    index = np.arange(rows := operator.shape[0])
    x = random.normal(size=(rows, channels))
    coefficients = [[[Fraction(1)]]]
    for k in range(1, _DEGREE + 1):
        draw = random.integers(-2, 3, (channels, channels)).tolist()
        coefficients.append([[Fraction(entry, 10 * 3**k) for entry in row] for row in draw])
    signs = (
        sparse(np.where(index % 2, -1.0, 1.0), index, np.arange(rows + 1)) if derivative else None
    )
    return Generated(operator, x, Polynomial.of(coefficients), signs)
