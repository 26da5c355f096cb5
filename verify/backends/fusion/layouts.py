"""How a loop walks arrays that broadcast, and how the reductions of its pieces are joined."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from verify.backends.fusion.programs import Program
from verify.numerics.arrays import Floats

RANK = 4

Shape = tuple[int, ...]


class Layout(NamedTuple):
    """Along the fewest axes that can stand for the shape, at least `RANK`, the innermost first."""

    shape: Shape
    lengths: list[int]
    strides: list[list[int]]  # Of each array.


@functools.lru_cache(4096)
def _layout(*given: tuple[Shape, Shape]) -> Layout:
    shape = np.broadcast_shapes(*(own for own, _ in given))
    lengths, columns = list[int](), list[list[int]]()
    for axis in range(-1, -len(shape) - 1, -1):
        steps = [by[axis] if -axis <= len(own) and own[axis] > 1 else 0 for own, by in given]
        if lengths and steps == [step * lengths[-1] for step in columns[-1]]:
            lengths[-1] *= shape[axis]
        elif shape[axis] > 1:
            lengths.append(shape[axis])
            columns.append(steps)
    spare = RANK - len(lengths)
    columns += [[0] * len(given)] * spare
    return Layout(shape, lengths + [1] * spare, list(map(list, zip(*columns, strict=True))))


def laid_out(arrays: Sequence[Any]) -> tuple[Sequence[Any], Layout]:
    """In `RANK` axes. The arrays are copied if they would need more."""
    found = _layout(*[(x.shape, x.strides) for x in arrays])
    if len(found.lengths) == RANK:
        return arrays, found
    return laid_out([np.broadcast_to(x, found.shape).copy() if x.ndim else x for x in arrays])


def joined(program: Program, pieces: Floats) -> list[float]:
    """Each row has the reductions of one piece, and the pieces are in order."""
    if len(pieces) == 1:
        only: list[float] = pieces[0].tolist()
        return only
    found, tops = [], {}
    with np.errstate(all="ignore"):
        totals, firsts = np.add.reduce(pieces).tolist(), pieces.argmax(axis=0).tolist()
    for at, (name, x) in enumerate(program.reductions):
        if name == "max":
            tops[x] = firsts[at]
        found.append(totals[at] if name == "sum" else pieces.item(tops[x], at))
    return found
