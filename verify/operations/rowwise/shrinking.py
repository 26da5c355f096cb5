"""Parts of a probe, on which a function may still fail."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TypeVar

import numpy as np

from verify.operations.rowwise.problem import RowProblem

P = TypeVar("P", bound=RowProblem)


def smaller(problem: P) -> Iterator[P]:
    """Half of the rows; then the leading columns, from few to nearly all."""
    x, rows, width = problem.input, problem.rows, problem.width
    parts = [x[: rows // 2], x[rows // 2 :]] * (rows > 1)
    parts += [x[:, : width - (width >> n)] for n in range(1, width.bit_length())]
    for part in parts:
        shape = shaped_like(problem, *part.shape)
        yield replace(problem, given_input=np.ascontiguousarray(part).reshape(shape))


def shaped_like(problem: RowProblem, rows: int, width: int) -> tuple[int, ...]:
    """With as many axes as the problem's input. A vector stays one row."""
    return ((1,) * len(problem.shape) + (rows, width))[-len(problem.shape) :]
