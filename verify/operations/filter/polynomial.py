"""Polynomials with exact matrix coefficients."""

import functools
import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Self

import numpy as np
from flint import fmpq_mat

from verify import limits
from verify.arithmetic.words import Words, split_all
from verify.arrays import Objects
from verify.errors import InputError

Matrix = Sequence[Sequence[Fraction]]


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
            common = denominators[k] = _common_denominator(matrix)
            whole = [[c.numerator * (common // c.denominator) for c in row] for row in matrix]
            numerators[k] = _widened(np.array(whole, dtype=object), width)
        return cls(numerators, denominators)

    @property
    def degree(self) -> int:
        return len(self.numerators) - 1

    @property
    def width(self) -> int:
        """The number of products in an element of X C^T."""
        return int(self.numerators.shape[1])

    def scaled_words(self, exponent: int) -> Words:
        """Of each coefficient times 2**exponent."""
        return split_all(self.numerators << exponent, self.denominators[:, None, None])

    @functools.cached_property
    def words(self) -> Words:
        try:
            return self.scaled_words(0)
        except OverflowError:
            raise InputError("a coefficient is larger than binary64 holds") from None

    def digest(self) -> str:
        """SHA-256 of the width, and of each denominator with its numerators, in hexadecimal."""
        state = hashlib.sha256(f"{self.width:x}\n".encode())
        for denominator, matrix in zip(self.denominators, self.numerators, strict=True):
            state.update((" ".join(f"{n:x}" for n in (denominator, *matrix.flat)) + "\n").encode())
        return state.hexdigest()


def require_size(count: int, width: int) -> None:
    limits.require(count - 1, limits.DEGREE, "as the degree")
    limits.require(count * width * width, limits.COEFFICIENTS, "numbers in the coefficients")


def compose(stages: Sequence[Polynomial]) -> Polynomial:
    """The polynomial that equals the stages applied in order.

    A stage with coefficients D after one with C gives A^(i+j) X C_i^T D_j^T, so D stands left.
    """
    if len(stages) == 1:
        return stages[0]
    width = max(stage.width for stage in stages)
    count, pairs = 1, 0
    for stage in stages:
        count, pairs = count + stage.degree, pairs + count * (stage.degree + 1)
    require_size(count, width)
    limits.require(pairs * width**3, limits.STAGE_PRODUCTS, "multiplications to join the stages")

    product = _matrices(stages[0], width)
    for stage in stages[1:]:
        grown = [fmpq_mat(width, width) for _ in range(len(product) + stage.degree)]
        for j, later in enumerate(_matrices(stage, width)):
            for i, earlier in enumerate(product):
                grown[i + j] += later * earlier
        product = grown
    return Polynomial.of(
        [[[Fraction(int(c.p), int(c.q)) for c in row] for row in m.tolist()] for m in product]
    )


def _common_denominator(matrix: Matrix) -> int:
    common = 1
    for denominator in {entry.denominator for row in matrix for entry in row}:
        common = math.lcm(common, denominator)
        limits.require(common.bit_length(), limits.DENOMINATOR_BITS, "bits in a common denominator")
    return common


def _widened(matrix: Objects, width: int) -> Objects:
    return matrix if len(matrix) == width else matrix[0, 0] * np.eye(width, dtype=object)


def _matrices(polynomial: Polynomial, width: int) -> list[fmpq_mat]:
    return [
        fmpq_mat(_widened(matrix, width).tolist()) / denominator
        for matrix, denominator in zip(polynomial.numerators, polynomial.denominators, strict=True)
    ]
