"""Value and derivative as one filter: [[B, 0], [E, B]] on Y over dY, for B = A + theta E."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import block_array

from verify.numerics.arrays import Floats, Indices, Sparse, sparse
from verify.numerics.balls import add_product, finish
from verify.numerics.jit import compiled
from verify.numerics.lanes import WIDTH, load, splat, store
from verify.numerics.outward import ETA, above
from verify.numerics.words import Words
from verify.operations.filter.plan.underflow import entry_losses
from verify.operations.filter.problem import Filter, Pencil, Theta

# While every factor and term is above this, nothing made from their low words underflows.
_SAFE = 2.0**-800


class System(NamedTuple):
    indptr: Indices
    indices: Indices
    entries: Words  # `low` and `rest` are empty if `high` is exact.
    envelope: Floats  # Bounds the entries with |A| + |theta| |E| in place of B.
    loss: Floats  # Bounds what a kernel's entries lose to underflow; empty if nothing.


def system(problem: Filter, theta: Theta) -> System:
    pencil, none = problem.pencil, np.empty(0)
    envelope = pencil.envelope(theta.size()).data
    losses = entry_losses(problem, theta)
    if problem.direction is None:
        loss = none if losses is None else losses[0]
        return System(pencil.indptr, pencil.indices, Words(pencil.a, none, none), envelope, loss)

    e = problem.direction
    indptr, indices, source = arrangement(pencil.indptr, pencil.indices, e)

    def arranged(of_b: Floats, of_e: Floats) -> Floats:
        return np.concatenate([of_b, of_e])[source]

    b, zeros = entries_at(pencil, theta), np.zeros(e.nnz)
    inexact = b.low.any() or b.rest.any()
    low, rest = (arranged(word, zeros) if inexact else none for word in (b.low, b.rest))
    return System(
        indptr,
        indices,
        Words(arranged(b.high, e.data), low, rest),
        arranged(envelope, np.abs(e.data)),
        none if losses is None else arranged(losses[0], losses[1][pencil.e != 0]),
    )


def arrangement(indptr: Indices, indices: Indices, e: Sparse) -> tuple[Indices, Indices, Indices]:
    """The pattern of the blocks, and each entry's place among those of B and then those of E."""
    count = len(indices)
    b_numbers = sparse(np.arange(1.0, count + 1), indices, indptr)
    e_numbers = sparse(np.arange(count + 1.0, count + 1 + e.nnz), e.indices, e.indptr)
    empty = sparse(np.empty(0), np.empty(0, np.int32), np.zeros(len(indptr), np.int32))
    block = block_array([[b_numbers, empty], [e_numbers, b_numbers]], format="csr")
    source = block.data.astype(np.intp) - 1
    return block.indptr.astype(np.int32), block.indices.astype(np.int32), source


def entries_at(pencil: Pencil, theta: Theta) -> Words:
    """Enclose each a + theta e in a ball. Its radius is zero where two words hold it exactly."""
    out = np.empty((3, len(pencil.a)))
    words = theta.words()
    _add_along(pencil.a, pencil.e, *words, out)
    if theta.value:
        least = min(abs(word) for word in words if word)
        with np.errstate(over="ignore"):
            is_a_small = (pencil.a != 0) & (np.abs(pencil.a) < _SAFE)
            small = (np.abs(pencil.e) * least < _SAFE) | is_a_small
        exposed = small & (pencil.e != 0)
        out[2, exposed] = above(out[2, exposed] + 8 * ETA)  # The floor that `finish` was not given.
    return Words(*out)


@compiled
def _add_along(a: Floats, e: Floats, high: float, low: float, rest: float, out: Floats) -> None:
    count, zero, theta = len(a), splat(0.0), (splat(high), splat(low), splat(rest))
    for at in range(0, count, WIDTH):
        start = (load(a, at, count - at), zero, zero, zero)
        ball = finish(add_product(start, load(e, at, count - at), theta), 1.0, 1.0, 0.0)
        for plane in range(3):
            store(out, plane * count + at, count - at, ball[plane])
