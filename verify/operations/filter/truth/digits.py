"""Arrays of balls of many digits, for an audit of the whole graph. `digit_sums` has their form.

They are integers, and share no arithmetic with the enclosure. See docs/error-analysis/truth.md.
"""

import itertools
import math
from fractions import Fraction
from typing import NamedTuple, cast

import numpy as np

from verify.backends.base import Backend, Gpu
from verify.numerics.arrays import DeviceArray, Indices, Objects, Sparse
from verify.numerics.jit import THREADS, over_blocks
from verify.operations.filter.truth.digit_sums import BASE, BITS, MARGIN, ZERO, Balls, add_rows

_LONG_ROW = 256
_THREADS = 128
_LEAST_SHARE = 10_000  # Of terms, for a task of a CPU's thread.


def of_floats(x: DeviceArray, count: int = 3) -> DeviceArray:
    """Exactly, along a new last axis, on the device that holds them. Three digits are enough."""
    exponent = (np.frexp(x)[1] - 1) // BITS
    found, rest = np.zeros_like(x, np.int32, shape=(*x.shape, 2 + count), order="C"), x
    found[..., 0], shift = np.where(x == 0, ZERO, exponent), -BITS * exponent
    for at in range(3):
        rest = np.ldexp(rest, shift)
        found[..., 2 + at] = digit = np.trunc(rest)
        rest, shift = rest - digit, BITS
    return found


def _of_a_fraction(x: Fraction, count: int) -> list[int]:
    """Its exponent, and its digits, cut toward zero."""
    size = abs(x)
    exponent = (size.numerator.bit_length() - size.denominator.bit_length()) // BITS
    exponent -= size < Fraction(BASE) ** exponent
    whole = int(size * Fraction(BASE) ** (count - 1 - exponent))
    digits = [(whole >> (BITS * at)) % BASE for at in reversed(range(count))]
    return [exponent, *(own if x > 0 else -own for own in digits)]


def as_integers(balls: Balls) -> tuple[Objects, Objects, Objects]:
    """Each centre and radius, and the power of two by which both are multiplied."""
    count = balls.shape[-1] - 2
    powers = np.array([BASE**at for at in reversed(range(count))], object)
    last = np.where(balls[..., 0] == ZERO, 0, BITS * (balls[..., 0].astype(np.int64) - count + 1))
    return balls[..., 2:].astype(object) @ powers, balls[..., 1].astype(object), last.astype(object)


class Matrix(NamedTuple):
    """A long row is the sum of its parts, which are rows of their own after the matrix's.

    The enclosure's `units_of` is not used, so that a fault in it cannot reach the audit too.
    """

    begins: DeviceArray
    ends: DeviceArray
    indices: DeviceArray
    weights: DeviceArray
    rows: int  # Without the parts.
    work: Indices  # On the host: the running count of rows and their entries.

    @classmethod
    def of(cls, matrix: Sparse, backend: Backend) -> "Matrix":
        rows, indptr = matrix.shape[0], matrix.indptr.astype(np.int64)
        begins, ends = indptr[:-1].copy(), indptr[1:].copy()
        long = np.flatnonzero(ends - begins > _LONG_ROW)
        steps = np.sqrt(ends[long] - begins[long]).astype(np.int64)
        counts = -((begins[long] - ends[long]) // steps)
        firsts, owners = np.cumsum(counts) - counts, np.repeat(np.arange(len(long)), counts)
        starts = begins[long][owners] + (np.arange(len(owners)) - firsts[owners]) * steps[owners]
        stops = np.minimum(starts + steps[owners], ends[long][owners])
        begins[long], ends[long] = matrix.nnz + firsts, matrix.nnz + firsts + counts
        begins, ends = np.append(begins, starts), np.append(ends, stops)
        indices = np.append(matrix.indices, np.arange(rows, len(begins), dtype=np.int32))
        weights = of_floats(backend.upload(np.append(matrix.data, np.ones(len(owners)))))
        work, upload = np.append(0, np.cumsum(ends - begins + 1)), backend.upload
        return cls(upload(begins), upload(ends), upload(indices), weights.ravel(), rows, work)


class States:
    """Arrays of balls, rows by channels, each in a numbered slot. All start as zeros."""

    def __init__(self, backend: Backend, slots: int, rows: int, channels: int, count: int) -> None:
        """There must be rows for the parts of each matrix, too."""
        self._backend, self._count = backend, count
        shape = slots, rows, channels, 2 + count
        self._flat = backend.xp.zeros(math.prod(shape) + 2 * MARGIN, np.int32)
        self.pool = self._flat[MARGIN:-MARGIN].reshape(shape)
        self.pool[..., 0] = ZERO

    def terms(self, *terms: tuple[Fraction, int]) -> DeviceArray:
        """For `step`: each is a factor and a slot. That slot stands where a radius would."""
        listed = [(_of_a_fraction(x, self._count + 2), slot) for x, slot in terms if x]
        rows = [[exponent, slot, *own] for (exponent, *own), slot in listed]
        return self._backend.upload(np.array(rows, np.int32).reshape(-1, self._count + 4))

    def step(self, target: int, matrix: Matrix, source: int, terms: DeviceArray) -> None:
        """The matrix times the source, plus the terms. The target is not the source."""
        self._add(source, matrix, source, terms[:0], matrix.rows, len(matrix.begins))
        self._add(target, matrix, source, terms, 0, matrix.rows)

    def _add(
        self, target: int, matrix: Matrix, source: int, terms: DeviceArray, first: int, last: int
    ) -> None:
        if first == last:
            return
        _, rows, channels, _ = self.pool.shape
        if self._backend.name == "cpu":
            work = matrix.work[first : last + 1] - matrix.work[first]
            shares = min(int(work[-1]) * channels // _LEAST_SHARE + 1, 4 * THREADS)
            cuts = np.searchsorted(work, work[-1] * np.arange(shares + 1) // shares).tolist()
            given = (
                matrix[:4],
                terms,
                self._flat,
                (first, rows, channels, self._count, source, target),
            )
            over_blocks(
                lambda span: add_rows(span[0], span[1], *given), [*itertools.pairwise(cuts)], work
            )
            return
        gpu = cast(Gpu, self._backend)
        launch = gpu.kernel("filter/digits.cu", "step", _THREADS, digits=self._count)
        sizes = first, last, rows, channels, len(terms)
        launch((last - first) * channels, *matrix[:4], terms, self.pool, *sizes, source, target)
