"""Polynomials with exact matrix coefficients."""

import functools
import hashlib
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Self

import numpy as np
from flint import fmpq_mat

from verify import limits
from verify.errors import InputError
from verify.numerics.arrays import Floats, Indices, Objects
from verify.numerics.outward import LARGEST, quotient_above
from verify.numerics.words import Words, split_all
from verify.operations.filter import caps

Matrix = Sequence[Sequence[Fraction]] | Objects

_REDUCTION_COST = 16  # Reducing a fraction to lowest terms costs this many multiplications.


@dataclass(frozen=True, eq=False)
class Polynomial:
    """C_k = numerators[k] / denominators[k], in lowest terms, and the last is not zero.

    A 1 by 1 coefficient stands for that multiple of the identity.
    """

    numerators: Objects  # Python integers, degree + 1 by height by width.
    denominators: Objects

    @classmethod
    def of(cls, coefficients: Sequence[Matrix]) -> Self:
        count, shape = len(coefficients), max((len(c), len(c[0])) for c in coefficients)
        require_size(count, *shape)
        while count > 1 and not any(map(any, coefficients[count - 1])):
            count -= 1
        numerators = np.zeros((count, *shape), dtype=object)
        denominators = np.ones(count, dtype=object)
        for k, matrix in enumerate(coefficients[:count]):
            common = _common_multiple(c.denominator for row in matrix for c in row)
            whole = [[c.numerator * (common // c.denominator) for c in row] for row in matrix]
            numerators[k] = _widened(np.array(whole, dtype=object), shape[1])
            denominators[k] = common
        return cls(numerators, denominators)

    @property
    def degree(self) -> int:
        return len(self.numerators) - 1

    @property
    def width(self) -> int:
        """The number of products in an element of X C^T."""
        return int(self.numerators.shape[2])

    @property
    def height(self) -> int:
        return int(self.numerators.shape[1])

    @property
    def is_scalar(self) -> bool:
        return self.height == self.width == 1

    def channels_from(self, given: int) -> int:
        """Of X C^T, if X has so many."""
        return given if self.is_scalar else self.height

    @functools.cached_property
    def sizes(self) -> Objects:
        """Decimals that bound the entries of each coefficient."""
        pairs = zip(np.abs(self.numerators).max(axis=(1, 2)), self.denominators, strict=True)
        return np.array([quotient_above(top, bottom) for top, bottom in pairs], dtype=object)

    def matrices(self) -> list[Objects]:
        """The coefficients, as Fractions."""
        pairs = zip(self.numerators, self.denominators, strict=True)
        return [top * Fraction(1, bottom) for top, bottom in pairs]

    def scaled_words(self, exponents: Indices) -> Words:
        """Split each coefficient, times 2 to its own exponent, into binary64 words."""
        scaled = self.numerators << exponents.astype(object)[:, None, None]
        return split_all(scaled, self.denominators[:, None, None])

    @functools.cached_property
    def words(self) -> Words:
        for k, (top, bottom) in enumerate(zip(self.numerators, self.denominators, strict=True)):
            if np.abs(top).max() > int(LARGEST) * bottom:
                raise InputError(f"C_{k} is larger than binary64 holds")
        return split_all(self.numerators, self.denominators[:, None, None])

    def lines(self) -> list[str]:
        """The shape, and then each denominator with its numerators, in hexadecimal."""
        shape = " ".join(f"{n:x}" for n in dict.fromkeys((self.height, self.width)))
        pairs = zip(self.denominators, self.numerators, strict=True)
        return [shape, *(" ".join(f"{n:x}" for n in (d, *c.flat)) for d, c in pairs)]

    def digest(self) -> str:
        return hashlib.sha256("".join(f"{line}\n" for line in self.lines()).encode()).hexdigest()


def times_coefficient(x: Any, c: Any) -> Any:
    """X C^T, for one coefficient as a polynomial holds it."""
    return x * c[0, 0] if c.size == 1 else x @ c.T


def zeros_like_product(x: Floats, c: Floats) -> Floats:
    return np.zeros_like(x, shape=x.shape if c.size == 1 else (len(x), len(c)), order="C")


def require_size(count: int, height: int = 1, width: int = 1) -> None:
    limits.require(count - 1, caps.DEGREE, "degrees")
    limits.require(height, caps.CHANNELS, "channels")
    limits.require(count * height * width, caps.COEFFICIENTS, "numbers in the coefficients")


def compose(stages: Sequence[Polynomial], chebyshev: bool = False) -> Polynomial:
    """The polynomial that equals the stages applied in order.

    A stage with coefficients D after one with C gives A^(i+j) X C_i^T D_j^T, so D stands left.
    In Chebyshev's basis, T_i T_j is the mean of T_(i+j) and T_|i-j|.
    """
    if len(stages) == 1:
        return stages[0]
    width = next((stage.width for stage in stages if not stage.is_scalar), 1)
    count, height, work = 1, width, 0
    for stage in stages:
        count, pairs = count + stage.degree, count * (stage.degree + 1)
        inner, height = height, stage.channels_from(height)
        work += pairs * height * width * (inner + _REDUCTION_COST)
        require_size(count, height, width)
    words = 1 + sum(map(_bits, stages)) // 64
    limits.require(work * words, caps.STAGE_PRODUCTS, "word operations to join the stages")

    product = _matrices(stages[0], width)
    for stage in stages[1:]:
        inner = product[0].nrows()
        shape = stage.channels_from(inner), width
        grown = [fmpq_mat(*shape) for _ in range(len(product) + stage.degree)]
        for j, later in enumerate(_matrices(stage, inner)):
            for i, earlier in enumerate(product):
                if chebyshev:
                    half = later * earlier / 2
                    grown[i + j] += half
                    grown[abs(i - j)] += half
                else:
                    grown[i + j] += later * earlier
        product = grown
    return Polynomial.of(
        [[[Fraction(int(c.p), int(c.q)) for c in row] for row in m.tolist()] for m in product]
    )


def _bits(stage: Polynomial) -> int:
    """About how much longer a stage makes the numbers of a product."""
    top = int(np.abs(stage.numerators).max())
    return max(top, _common_multiple(stage.denominators)).bit_length()


def _common_multiple(denominators: Iterable[int]) -> int:
    common = 1
    for denominator in set(denominators):
        common = math.lcm(common, denominator)
        limits.require(common.bit_length(), caps.DENOMINATOR_BITS, "bits in a common denominator")
    return common


def _widened(matrix: Objects, width: int) -> Objects:
    return matrix[0, 0] * np.eye(width, dtype=object) if matrix.size == 1 else matrix


def _matrices(polynomial: Polynomial, width: int) -> list[fmpq_mat]:
    return [
        fmpq_mat(_widened(matrix, width).tolist()) / denominator
        for matrix, denominator in zip(polynomial.numerators, polynomial.denominators, strict=True)
    ]
