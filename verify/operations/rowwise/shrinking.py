"""Probes of a problem, and parts of one on which a function may still fail."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TypeVar

import numpy as np

from verify.backends.layout import Layout
from verify.numerics.arrays import Floats
from verify.operations.rowwise.problem import RowProblem

P = TypeVar("P", bound=RowProblem)


def smaller(problem: P) -> Iterator[P]:
    """Half of the rows; then the leading columns, from few to nearly all."""
    x, rows, width = problem.input, problem.rows, problem.width
    parts = [x[: rows // 2], x[rows // 2 :]] if rows > 1 else []
    parts += [x[:, : width - (width >> n)] for n in range(1, width.bit_length())]
    for part in parts:
        shape = shaped_like(problem, *part.shape)
        yield replace(problem, values=np.ascontiguousarray(part).reshape(shape))


def shaped_like(problem: RowProblem, rows: int, width: int) -> tuple[int, ...]:
    """A shape with as many axes as the input has. Its first is above 1 if the rows divide."""
    axes = len(problem.shape)
    if axes < 3:
        return (rows, width)[-axes:]
    first = next((n for n in (2, 3, 7) if not rows % n), 1)
    return (first, *(1,) * (axes - 3), rows // first, width)


def on_other_input(problem: P, x: Floats) -> P:
    """Make a probe. It drops the declared depth, which was for another width."""
    x = x[: 1 if len(problem.shape) == 1 else None].reshape(shaped_like(problem, *x.shape))
    layout = Layout(problem.layout.offset % 64, min(problem.layout.step, 7))
    strides = problem.given_strides and problem.given_strides.for_any_shape()
    return replace(
        problem, values=x, depth=None, layout=layout, is_stored=True, given_strides=strides
    )
