"""Polynomials with exact matrix coefficients."""

import functools
import hashlib
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Self

import numpy as np
from flint import fmpq_mat

from verify import limits
from verify.errors import InputError
from verify.numerics.arrays import Indices, Objects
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

    numerators: Objects  # Python integers, degree + 1 by width by width.
    denominators: Objects

    @classmethod
    def of(cls, coefficients: Sequence[Matrix]) -> Self:
        width, count = max(map(len, coefficients)), len(coefficients)
        require_size(count, width)
        while count > 1 and not any(map(any, coefficients[count - 1])):
            count -= 1
        numerators = np.zeros((count, width, width), dtype=object)
        denominators = np.ones(count, dtype=object)
        for k, matrix in enumerate(coefficients[:count]):
            common = _common_multiple(c.denominator for row in matrix for c in row)
            whole = [[c.numerator * (common // c.denominator) for c in row] for row in matrix]
            numerators[k], denominators[k] = _widened(np.array(whole, dtype=object), width), common
        return cls(numerators, denominators)

    @property
    def degree(self) -> int:
        return len(self.numerators) - 1

    @property
    def width(self) -> int:
        """The number of products in an element of X C^T."""
        return int(self.numerators.shape[1])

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
        """The width, and then each denominator with its numerators, in hexadecimal."""
        pairs = zip(self.denominators, self.numerators, strict=True)
        return [f"{self.width:x}", *(" ".join(f"{n:x}" for n in (d, *c.flat)) for d, c in pairs)]

    def digest(self) -> str:
        return hashlib.sha256("".join(f"{line}\n" for line in self.lines()).encode()).hexdigest()


def require_size(count: int, width: int) -> None:
    limits.require(count - 1, caps.DEGREE, "degrees")
    limits.require(count * width * width, caps.COEFFICIENTS, "numbers in the coefficients")


def compose(stages: Sequence[Polynomial], chebyshev: bool = False) -> Polynomial:
    """The polynomial that equals the stages applied in order.

    A stage with coefficients D after one with C gives A^(i+j) X C_i^T D_j^T, so D stands left.
    In Chebyshev's basis, T_i T_j is the mean of T_(i+j) and T_|i-j|.
    """
    if len(stages) == 1:
        return stages[0]
    width = max(stage.width for stage in stages)
    count, pairs = 1, 0
    for stage in stages:
        count, pairs = count + stage.degree, pairs + count * (stage.degree + 1)
    require_size(count, width)
    words = 1 + sum(map(_bits, stages)) // 64
    work = pairs * words * width**2 * (width + _REDUCTION_COST)
    limits.require(work, caps.STAGE_PRODUCTS, "word operations to join the stages")

    product = _matrices(stages[0], width)
    for stage in stages[1:]:
        grown = [fmpq_mat(width, width) for _ in range(len(product) + stage.degree)]
        for j, later in enumerate(_matrices(stage, width)):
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
    return matrix if len(matrix) == width else matrix[0, 0] * np.eye(width, dtype=object)


def _matrices(polynomial: Polynomial, width: int) -> list[fmpq_mat]:
    return [
        fmpq_mat(_widened(matrix, width).tolist()) / denominator
        for matrix, denominator in zip(polynomial.numerators, polynomial.denominators, strict=True)
    ]
