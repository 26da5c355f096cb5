"""How a dense input lies in memory."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

ALIGNMENT = 16  # In bytes: that of the widest load.
# A buffer may have so many times its view's elements, plus so many. Larger gaps are shortened.
_MAX_BUFFER_RATIO, _SMALL_BUFFER = 8, 1 << 20


class Layout(NamedTuple):
    """The input is `buffer[..., offset::step]`, of a buffer in C order."""

    offset: int = 0
    step: int = 1

    def pitch(self, width: int) -> int:
        """The length of the buffer's rows."""
        return self.offset + width * self.step

    def placed(self, array: NDArray[Any], upload: Callable[[NDArray[Any]], Any]) -> Any:
        """A view of an uploaded buffer, whose gaps hold NaN."""
        if self == Layout():
            return upload(array)
        buffer = np.full((*array.shape[:-1], self.pitch(array.shape[-1])), np.nan, array.dtype)
        buffer[..., self.offset :: self.step] = array
        return upload(buffer)[..., self.offset :: self.step]


class Strides(NamedTuple):
    """The strides of a user's array, in elements. The user's function gets the same layout."""

    axes: tuple[int, ...]  # From the slowest to the fastest.
    steps: tuple[int, ...] | None = None  # None means no gaps, which suits any shape.
    offset: int = 0  # From an aligned address to the array's lowest address.

    @classmethod
    def of(cls, array: Any, address: int) -> Self | None:
        """None for an aligned array in C order."""
        shape, size = array.shape, array.itemsize
        steps = [stride // size for stride in array.strides]
        spans = [step * (count - 1) for step, count in zip(steps, shape, strict=True)]
        offset = (address // size + sum(min(span, 0) for span in spans)) % (ALIGNMENT // size)
        if array.flags.c_contiguous and not offset:
            return None
        # Sort the axes by stride. An axis of length 1, or a broadcast one, stays where it is.
        moving = [axis for axis, span in enumerate(spans) if span]
        ranked = iter(sorted(moving, key=lambda axis: -abs(steps[axis])))
        axes = tuple(next(ranked) if span else axis for axis, span in enumerate(spans))
        is_too_sparse = sum(map(abs, spans)) > _MAX_BUFFER_RATIO * array.size + _SMALL_BUFFER
        if is_too_sparse or any(stride % size for stride in array.strides):
            extent = 1  # Shorten each gap, but keep the rows' alignment.
            for axis in filter(moving.__contains__, reversed(axes)):
                gap = max(abs(steps[axis]) - extent, 0)
                step = extent + min(gap, ALIGNMENT + gap % ALIGNMENT)
                steps[axis] = step if steps[axis] > 0 else -step
                extent += step * (shape[axis] - 1)
        return cls(axes, tuple(steps), offset)

    def for_any_shape(self) -> Self:
        return type(self)(self.axes)

    def steps_for(self, shape: Sequence[int]) -> tuple[int, ...]:
        if self.steps is not None:
            return self.steps
        steps, extent = [0] * len(shape), 1
        for axis in reversed(self.axes):
            steps[axis], extent = extent, extent * shape[axis]
        return tuple(steps)
