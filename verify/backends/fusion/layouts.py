"""How a loop walks arrays that broadcast."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

RANK = 4

Shape = tuple[int, ...]


class Layout(NamedTuple):
    """Along the fewest axes that can stand for the shape, at least `RANK`, the innermost first."""

    shape: Shape
    lengths: list[int]
    strides: list[list[int]]  # Of each array.
    size: int
    width: int  # Of a row: the elements that one reduction takes, which are walked together.
    reduced: Shape  # With a length of 1 along the reduced axes.


@functools.lru_cache(4096)
def _layout(axes: Shape | None, *given: tuple[Shape, Shape]) -> Layout:
    shape = np.broadcast_shapes(*(own for own, _ in given))
    lengths, columns = list[int](), list[list[int]]()
    for axis in (axis - len(shape) for axis in reversed(_order(shape, axes))):
        steps = [by[axis] if -axis <= len(own) and own[axis] > 1 else 0 for own, by in given]
        if lengths and steps == [step * lengths[-1] for step in columns[-1]]:
            lengths[-1] *= shape[axis]
        elif shape[axis] > 1:
            lengths.append(shape[axis])
            columns.append(steps)
    spare, size = RANK - len(lengths), math.prod(shape)
    strides = list(map(list, zip(*columns, *[[0] * len(given)] * spare, strict=True)))
    reduced = tuple(1 if axes is None or axis in axes else n for axis, n in enumerate(shape))
    return Layout(shape, lengths + [1] * spare, strides, size, size // math.prod(reduced), reduced)


def _order(shape: Shape, axes: Shape | None) -> list[int]:
    return sorted(range(len(shape)), key=lambda axis: axis in (axes or ()))


def laid_out(arrays: Sequence[Any], axes: Shape | None) -> tuple[Sequence[Any], Layout]:
    """In `RANK` axes. The arrays are copied if they would need more. No axes means all."""
    found = _layout(axes, *[(x.shape, x.strides) for x in arrays])
    if len(found.lengths) == RANK:
        return arrays, found
    order = _order(found.shape, axes)

    def copied(x: Any) -> Any:
        whole = np.broadcast_to(x, found.shape).transpose(order).copy(order="C")
        return whole.transpose(np.argsort(order).tolist())

    return laid_out([copied(x) if x.ndim else x for x in arrays], axes)
