"""Which elements of its operands an element of a node reads. All indices are flat, in C order."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

Shape = tuple[int, ...]


def contiguous(shape: Shape) -> list[int]:
    strides, size = [], 1
    for length in reversed(shape):
        strides.append(size)
        size *= length
    return strides[::-1]


def broadcast(operand: Shape, shape: Shape) -> list[int]:
    """The operand's strides along the axes of `shape`."""
    padded = (1,) * (len(shape) - len(operand)) + operand
    if any(own not in (1, length) for own, length in zip(padded, shape, strict=True)):
        raise ValueError(f"the shape {operand} does not broadcast to {shape}")
    return [s if own > 1 else 0 for s, own in zip(contiguous(padded), padded, strict=True)]


def replaced(numbers: Sequence[int], axis: int, number: int) -> Shape:
    changed = list(numbers)
    changed[axis] = number
    return tuple(changed)


def mapped(flats: list[int], shape: Shape, strides: Sequence[int], offset: int = 0) -> list[int]:
    """offset + i . strides, for the index i in `shape` of each element."""
    axes = [axis for axis in zip(shape, contiguous(shape), strides, strict=True) if axis[0] > 1]
    if all(own == stride for _, own, stride in axes):
        return [flat + offset for flat in flats] if offset else flats
    found = [offset] * len(flats)
    for length, own, stride in axes:
        if stride:
            pairs = zip(found, flats, strict=True)
            found = [place + flat // own % length * stride for place, flat in pairs]
    return found


def lattice(axes: Iterable[Sequence[int]]) -> list[int]:
    """Every sum of one offset from each axis, in C order."""
    found = [0]
    for offsets in axes:
        found = [start + offset for start in found for offset in offsets]
    return found


def is_nested(shape: Shape, strides: Sequence[int]) -> bool:
    """Whether each stride is longer than the reach of all shorter ones, as in a slice."""
    reach = 0
    for stride, length in sorted(zip(map(abs, strides), shape, strict=True)):
        if length > 1 and stride <= reach:
            return False
        reach += stride * (length - 1)
    return True


def written(flats: Iterable[int], shape: Shape, place: Sequence[int]) -> dict[int, int]:
    """Those that a part with nested strides covers, each with the element that is written there."""
    offset, *strides = place
    axes = [axis for axis in zip(strides, shape, contiguous(shape), strict=True) if axis[1] > 1]
    start = offset + sum(stride * (length - 1) for stride, length, _ in axes if stride < 0)
    left = [(flat, flat - start, 0) for flat in flats if flat >= start]
    for stride, length, own in sorted(axes, key=lambda axis: -abs(axis[0])):
        size = abs(stride)
        first, way = (0, own) if stride > 0 else ((length - 1) * own, -own)
        left = [
            (flat, rest % size, at + first + rest // size * way)
            for flat, rest, at in left
            if rest < size * length
        ]
    return {flat: at for flat, rest, at in left if not rest}


class Convolution:
    """The pairs of elements whose products add up to one element, as `nodes.Convolution` says."""

    def __init__(self, options: Sequence[Any], operands: Sequence[Shape], shape: Shape) -> None:
        self._result, stride, padding, dilation, groups = options
        shapes = list(operands)
        shapes.insert(("x", "w", "y").index(self._result), shape)
        self._shape, self._strides = shape, list(map(contiguous, shapes))
        x, w, y = shapes
        self._axes = list(zip(x[2:], w[2:], y[2:], stride, padding, dilation, strict=True))
        self._batch, self._channels, self._outputs = x[0], w[1], w[0] // groups
        if (x[0], x[1], y[1]) != (y[0], w[1] * groups, w[0]) or w[0] % groups or min(stride) < 1:
            raise ValueError("the shapes of a convolution do not agree")
        free = {"y": w[1:], "x": (self._outputs, *w[2:]), "w": (y[0], *y[2:])}
        self.most_terms = math.prod(free[self._result])

    def pairs(self, flat: int) -> tuple[list[int], list[int]]:
        """The elements of the two operands, term by term."""
        sizes = zip(contiguous(self._shape), self._shape, strict=True)
        first, second, *place = (flat // stride % length for stride, length in sizes)
        (x, w, y), channels, outputs = self._strides, self._channels, self._outputs
        # For each free index, what it adds to the flat indices of x, w and y.
        if self._result == "y":
            start = first * x[0] + second // outputs * channels * x[1]
            axes = [[(start + c * x[1], second * w[0] + c * w[1], 0) for c in range(channels)]]
        elif self._result == "w":
            start = (first // outputs * channels + second) * x[1]
            axes = [[(n * x[0] + start, 0, n * y[0] + first * y[1]) for n in range(self._batch)]]
        else:
            group, c = divmod(second, channels)
            own = range(group * outputs, (group + 1) * outputs)
            axes = [[(0, o * w[0] + c * w[1], first * y[0] + o * y[1]) for o in own]]
        for axis, at in enumerate(place, 2):
            axes.append(
                [(q * x[axis], k * w[axis], p * y[axis]) for q, k, p in self._ties(axis, at)]
            )
        sides = (side for side, name in enumerate("xwy") if name != self._result)
        a, b = (lattice([term[side] for term in axis] for axis in axes) for side in sides)
        return a, b

    def _ties(self, axis: int, at: int) -> list[tuple[int, int, int]]:
        """The indices in x, w and y along one axis, given that of the result."""
        length, taps, count, stride, padding, dilation = self._axes[axis - 2]
        if self._result == "x":
            steps = ((k, *divmod(at + padding - k * dilation, stride)) for k in range(taps))
            return [(at, k, p) for k, p, rest in steps if not rest and 0 <= p < count]
        is_y = self._result == "y"
        free = ((k, at) for k in range(taps)) if is_y else ((at, p) for p in range(count))
        ties = ((p * stride - padding + k * dilation, k, p) for k, p in free)
        return [tie for tie in ties if 0 <= tie[0] < length]
