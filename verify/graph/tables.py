"""Windows and scatters, as gathers from a table of places that is known beforehand."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from verify.graph import formulas
from verify.graph.nodes import Shape, contiguous
from verify.graph.symbols import Symbol, constant
from verify.numerics.arrays import Indices


def window_table(spans: Sequence[Any], extent: Shape) -> tuple[Any, Any]:
    """Flat places, windows by their elements, and which of them lie inside.

    `spans` has for each axis the positions of each window's elements, windows by elements.
    """
    rank, flat, inside = len(spans), np.zeros((), np.int64), np.ones((), bool)
    for axis, (span, length, stride) in enumerate(
        zip(spans, extent, contiguous(extent), strict=True)
    ):
        shape = [1] * (2 * rank)
        shape[axis], shape[rank + axis] = span.shape
        flat, inside = (
            flat + span.reshape(shape) * stride,
            inside & ((span >= 0) & (span < length)).reshape(shape),
        )
    count = math.prod(flat.shape[:rank])
    return np.where(inside, flat, 0).reshape(count, -1), inside.reshape(count, -1)


def windows(x: Symbol, spans: Sequence[Any], fill: float) -> tuple[Symbol, Symbol, Symbol]:
    """Over the last axes. Planes by windows by elements; their places; whether each is inside."""
    extent = x.shape[-len(spans) :]
    flat, inside = window_table(spans, extent)
    places, mask = constant(x.builder, flat[None]), constant(x.builder, inside)
    found = x.reshape(-1, 1, math.prod(extent)).gather(places, 2)
    return found if inside.all() else mask.where(found, fill), places, mask


def folded(terms: Symbol, places: Symbol, extent: Shape) -> Symbol:
    """The transpose of `windows`: each term is added to the place in its plane."""
    zeros = terms.lifted(0).broadcast((terms.shape[0], math.prod(extent)))
    return zeros.scatter_add(places.reshape(1, -1), terms.reshape(terms.shape[0], -1), 1)


def at_the_largest(found: Symbol, terms: Symbol) -> Symbol:
    """Windows of zeros, with each one's term in the place of its largest element.

    That is found anew, so that a near tie is in doubt only in its window.
    """
    chosen, zeros = formulas.argmax(found, 2), found.lifted(0).broadcast(found.shape)
    return zeros.scatter_add(chosen, terms.reshape(*chosen.shape), 2)


def scattered(
    data: Symbol, targets: Indices, terms: Symbol, reduce: str | None, include_self: bool = True
) -> Symbol:
    """Each row of `terms` goes to that row of `data`, by "prod", "amax" or "amin".

    With no reduction the last one stays.
    """
    order, counts = np.argsort(targets, kind="stable"), np.bincount(targets, None, data.shape[0])
    back, ends = np.arange(counts.max() if reduce else 1), np.cumsum(counts)[:, None]
    table = constant(data.builder, order[np.maximum(ends - 1 - back, 0)].reshape(-1, 1))
    rows = terms.gather(table, 0).reshape(len(counts), len(back), -1)
    is_term = constant(data.builder, (back < counts[:, None])[..., None])
    if reduce is None:
        found = rows.reshape(*data.shape)
    elif reduce == "prod":
        found = formulas.product(is_term.where(rows, 1), 1).reshape(*data.shape)
        found = found * data if include_self else found
    else:
        sign = 1 if reduce == "amax" else -1
        found = is_term.where(rows * sign, -math.inf).max(1).reshape(*data.shape)
        found = (found.maximum(data * sign) if include_self else found) * sign
    return constant(data.builder, counts[:, None] > 0).where(found, data)
