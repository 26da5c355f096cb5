"""What each block of a library's memory holds, as symbols.

Views and updates in place need no rules of their own: a tensor is read and written by its strides.
"""

import copy
import functools
import math
from typing import NamedTuple

import numpy as np

from verify.graph.nodes import Shape
from verify.graph.symbols import Symbol
from verify.numerics.arrays import Indices, strided

BAND = 1024  # Elements after each argument, so that a read just past its end stays in our memory.
_GAP = 16  # Elements between rows. So many keep the alignment of each row.


class Place(NamedTuple):
    shape: Shape
    strides: Shape
    offset: int

    @property
    def order(self) -> list[int]:
        """The axes, from the longest stride to the shortest."""
        return sorted(range(len(self.shape)), key=lambda axis: -self.strides[axis])

    @property
    def squeezed(self) -> tuple[int, list[tuple[int, int]]]:
        return self.offset, [
            own for own in zip(self.shape, self.strides, strict=True) if own[0] > 1
        ]

    def covers(self, size: int) -> bool:
        """Whether it has each element of such a block once."""
        return _covers(self, size)


@functools.lru_cache(4096)
def place_of(shape: Shape, strides: Shape, offset: int) -> Place:
    return Place(
        shape, tuple(step * (n > 1) for step, n in zip(strides, shape, strict=True)), offset
    )


@functools.lru_cache(4096)
def _covers(place: Place, size: int) -> bool:
    long = [axis for axis in place.order if place.shape[axis] > 1]
    inner = [math.prod(place.shape[a] for a in long[at + 1 :]) for at in range(len(long))]
    return math.prod(place.shape) == size and inner == [place.strides[axis] for axis in long]


def strides_for(old: Shape, strides: Shape, new: Shape, layout: str | None) -> Shape:
    """For a probe of the new shape. Its axes lie in the old order, unless a layout says not."""
    if new == old and not layout:
        return strides
    order = sorted(range(len(old)), key=lambda axis: (abs(strides[axis]), -axis))
    order = [axis for axis in order if strides[axis]]
    if layout == "transposed":
        order[:2] = order[1::-1]
    found, step = [0] * len(old), 1
    for axis in order:
        found[axis] = step
        step = step * new[axis] + (_GAP if layout and axis == order[0] else 0)
    return tuple(found)


class Block:
    """A vector, and the writes made to it since. They are merged only when a read needs that, so
    a loop that fills an output a step at a time does not copy it at each step."""

    def __init__(self, vector: Symbol) -> None:
        self.is_written = False
        self._start(vector)

    def _start(self, vector: Symbol, whole: tuple[Place, Symbol] | None = None) -> None:
        self._vector, self._whole = vector, whole
        self._writes: list[tuple[Place, Symbol]] = []
        self._writers = np.zeros(0, np.int32)  # For each element, the number of its last write.

    @property
    def has_parts(self) -> bool:
        return bool(self._writes)

    def write(self, place: Place, value: Symbol, size: int) -> None:
        self.is_written = True
        if place.covers(size):
            long = [axis for axis in place.order if place.shape[axis] > 1]
            is_plain = long == sorted(long)
            self._start(value if is_plain else value.permute(*place.order), (place, value))
            return
        if not self._writes:
            self._writers = np.zeros(size, np.int32)
        self._writes.append((place, value))
        self._marks(place)[...] = len(self._writes)

    def read(self, place: Place) -> Symbol:
        if self._writes and (last := int((marks := self._marks(place)).max())):
            written, value = self._writes[last - 1]
            if written.squeezed == place.squeezed and marks.min() == last:
                return value.reshape(*place.shape)
            parts = [(value, at.offset, at.strides) for at, value in self._writes]
            self._start(self._vector.reshape(-1).update(parts))
        if self._whole and self._whole[0] == place:
            return self._whole[1]
        return self._vector.strided(*place)

    def copy(self) -> "Block":
        found = copy.copy(self)
        found.is_written, found._writes, found._writers = (
            True,
            [*self._writes],
            self._writers.copy(),
        )
        return found

    @property
    def lone_part(self) -> tuple[Place, Symbol] | None:
        """If it is zero everywhere else."""
        return self._writes[0] if len(self._writes) == 1 and self._vector.is_zeros else None

    def _marks(self, place: Place) -> Indices:
        marks: Indices = strided(self._writers[place.offset :], place.shape, place.strides)
        return marks
