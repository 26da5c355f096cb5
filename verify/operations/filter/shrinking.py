"""Parts of a filter on which a function may still fail."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from verify.io.entries import Entries
from verify.numerics.arrays import Indices, Sparse
from verify.operations.filter.polynomial import Polynomial
from verify.operations.filter.problem import Filter


def smaller(problem: Filter, named: Collection[str]) -> Iterator[Filter]:
    """Problems with a term, channels or rows removed. That raises no magnitude and no tail."""
    terms, size = problem.polynomial.matrices(), problem.rows
    if "C" in named:
        if len(terms) > 1:
            yield replace(problem, stages=(Polynomial.of(terms[:-1]),))
        for kept in _without_a_span(problem.channels) if problem.is_narrow else ():
            cut = Polynomial.of([c[np.ix_(kept, kept)] for c in terms])
            yield replace(problem, values=problem.input[:, kept], stages=(cut,))
    for kept in _without_a_span(size):
        operator, e = _restricted(problem.operator, kept), problem.direction
        direction = None if e is None else _restricted(e, kept)
        # A library may not take a matrix with no entries, which would be another failure.
        if operator.nnz and (direction is None or direction.nnz):
            yield replace(
                problem, operator=operator, values=problem.input[kept], direction=direction
            )


def _without_a_span(count: int) -> Iterator[Indices]:
    """The indices left when a long span goes, then one half as long, and so on down to one."""
    span = 1 << (count - 1).bit_length() >> 1
    while span:
        for start in reversed(range(0, count - span + 1, 1 if count < 10 else span)):
            yield np.delete(np.arange(count), slice(start, start + span))
        span //= 2


def _restricted(matrix: Sparse, kept: Indices) -> Sparse:
    return Entries.of(matrix[kept, :][:, kept]).square()
