"""What is to be computed: named inputs and outputs, each with its own shape and type."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from verify.backends.fusion import fused
from verify.backends.layout import Layout, Strides
from verify.checking.certificate import label_of, place_of
from verify.checking.functions.address import Imported
from verify.numerics.arrays import Floats, Sparse, digest, finite_or_zero
from verify.numerics.formats import FLOAT64, Arithmetic, Format
from verify.numerics.outward import Interval, is_moderate, sum_of_squares, summed_squares


class Input(NamedTuple):
    """An array of any rank, or a sparse matrix. A kernel gets its values rounded to `format`."""

    values: Any  # `Floats` or `Sparse`.
    format: Format
    layout: Layout | Strides = Layout()  # Of an array, in memory.
    as_given: "Sparse | None" = None  # The user's own CSR, if it is unsorted or has repeats.


class OutputSpec(NamedTuple):
    """The judge sees an output as a matrix, whose columns are its last axis."""

    name: str
    shape: tuple[int, ...]
    arithmetic: Arithmetic  # Its `storage` is the output's type.
    axes: tuple[str, ...] = ()  # Their names, if they have any.
    theta: str | None = None  # If the output is computed at several values of a parameter.
    is_vector: bool = False  # It has one column, and the user sees it with one axis.

    @property
    def format(self) -> Format:
        return self.arithmetic.storage

    @property
    def matrix(self) -> tuple[int, int]:
        return math.prod(self.shape[:-1]), math.prod(self.shape[-1:])

    @property
    def users_shape(self) -> tuple[int, ...]:
        return self.shape[:1] if self.is_vector else self.shape

    @property
    def label(self) -> str:
        return label_of(self.name, self.theta)

    def index_of(self, flat: int) -> list[int]:
        return list(map(int, np.unravel_index(flat, self.shape)))

    def place(self, flat: int) -> str:
        return place_of(self.index_of(flat), self.axes)

    def row_name(self, row: int) -> str:
        if len(self.shape) <= 2:
            return f"row {row}"
        return f"row [{', '.join(map(str, self.index_of(row * self.shape[-1])[:-1]))}, :]"


class Result(NamedTuple):
    """One output, rows by columns, and the type that it came in."""

    values: Floats
    kind: Format = FLOAT64


class Problem(ABC):
    # The user's function that defines it, if one does. Its outputs then have the declared `result`.
    reference: Imported | None = None

    @property
    @abstractmethod
    def inputs(self) -> Mapping[str, Input]:
        """By the names of a function's arguments."""

    @property
    @abstractmethod
    def outputs(self) -> Sequence[OutputSpec]:
        """In the order in which a function returns them."""

    @property
    def scalars(self) -> Mapping[str, float]:
        """Further arguments of a function, which are numbers."""
        return {}

    @property
    def aligned_input(self) -> Floats | None:
        """An input with the rows and columns of every output, if there is one.

        A witness then holds its rows beside theirs, and an audit gives errors over their norm.
        """
        return None

    @property
    def has_own_columns(self) -> bool:
        """Whether only the rows of that input are aligned. They are then taken whole."""
        return False

    @functools.cached_property
    def input_norm(self) -> Interval:
        """Errors are given over this: the Frobenius norm of the dense inputs together."""
        if self.aligned_input is not None:
            return finite_norm([self.aligned_input])
        return finite_norm(x for x, *_ in self.inputs.values() if not isinstance(x, csr_array))

    def describe(self) -> str:
        return ", ".join(f"{name} {_described(own)}" for name, own in self.inputs.items())

    def hashes(self) -> dict[str, str]:
        return {
            name: digest(x.indptr, x.indices, x.data) if isinstance(x, csr_array) else digest(x)
            for name, (x, *_) in self.inputs.items()
        }

    def settings(self) -> dict[str, str]:
        """With the hashes, all that defines it. The gate is red when any of it changes."""
        found = {f"{name}.type": _described(own) for name, own in self.inputs.items()}
        found |= {name: repr(value) for name, value in self.scalars.items()}
        for output in self.outputs:
            found |= {f"{output.name}.{k}": v for k, v in output.arithmetic.settings().items()}
        return found

    @property
    def rows(self) -> int:
        """Of the output that has the most."""
        return max(output.matrix[0] for output in self.outputs)

    def as_handed(self) -> "Problem":
        """As it is handed to a kernel, if that form rounds less than the user's own."""
        return self

    def notable_rows(self) -> Sequence[int]:
        """Rows that deserve an audit whatever the output."""
        return ()


@fused
def _finite_squares(x: Floats) -> tuple[Any, Any]:
    return np.abs(finite := finite_or_zero(x)).max(), np.square(finite).sum()


def finite_norm(arrays: Iterable[Floats]) -> Interval:
    """Of all of them together. Masks do not count."""

    def squares(x: Floats) -> Interval:
        largest, total = _finite_squares(x)
        if is_moderate(largest):
            return summed_squares(total, x.size)
        return sum_of_squares(finite_or_zero(x))

    # The bound on a sum grows with its length.
    flat = ((x.reshape(-1), 1 << 16 if isinstance(x, np.ndarray) else 1 << 24) for x in arrays)
    blocks = (x[at : at + size] for x, size in flat for at in range(0, x.size, size))
    return Interval.sum(map(squares, blocks)).root()


def _described(given: Input) -> str:
    return f"{given.format.name}{list(given.values.shape)}"
