"""How a dense input lies in memory."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

ALIGNMENT = 16  # In bytes: that of the widest load.
_MOST_SPREAD, _SMALL_BUFFER = 8, 1 << 20  # A buffer is at most so many times its view, plus this.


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
    """Those of a user's own array, which the user's function is handed again. In elements."""

    axes: tuple[int, ...]  # From the slowest to the fastest.
    steps: tuple[int, ...] | None = None  # With None it has no gaps, so it fits any shape.
    offset: int = 0  # Of the lowest address, from an aligned one.

    @classmethod
    def of(cls, array: Any, address: int) -> Self | None:
        """None for an aligned array in C order."""
        shape, size = array.shape, array.itemsize
        steps = [stride // size for stride in array.strides]
        spans = [step * (count - 1) for step, count in zip(steps, shape, strict=True)]
        offset = (address // size + sum(min(span, 0) for span in spans)) % (ALIGNMENT // size)
        if array.flags.c_contiguous and not offset:
            return None
        # An axis of one element, or of one that is repeated, has no place in the order.
        moving = [axis for axis, span in enumerate(spans) if span]
        ranked = iter(sorted(moving, key=lambda axis: -abs(steps[axis])))
        axes = tuple(next(ranked) if span else axis for axis, span in enumerate(spans))
        is_vast = sum(map(abs, spans)) > _MOST_SPREAD * array.size + _SMALL_BUFFER
        if is_vast or any(stride % size for stride in array.strides):
            reach = 1  # Each gap is cut short, and rows stay as aligned as they were.
            for axis in filter(moving.__contains__, reversed(axes)):
                gap = max(abs(steps[axis]) - reach, 0)
                step = reach + min(gap, ALIGNMENT + gap % ALIGNMENT)
                steps[axis] = step if steps[axis] > 0 else -step
                reach += step * (shape[axis] - 1)
        return cls(axes, tuple(steps), offset)

    def for_any_shape(self) -> Self:
        return type(self)(self.axes)

    def steps_for(self, shape: Sequence[int]) -> tuple[int, ...]:
        if self.steps is not None:
            return self.steps
        steps, reach = [0] * len(shape), 1
        for axis in reversed(self.axes):
            steps[axis], reach = reach, reach * shape[axis]
        return tuple(steps)
