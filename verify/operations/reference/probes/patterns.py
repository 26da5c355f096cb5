"""Recognises masks, tables and copies among the inputs, by their values."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from verify.numerics.arrays import Floats
from verify.operations.reference.probes.uses import MASKED

_ROWS = 32  # So many show whether an input is normalised.


def is_masked(x: Floats) -> NDArray[np.bool_]:
    return ~np.isfinite(x) | (x <= -MASKED)


def _is_normalised(x: Floats) -> bool:
    """Whether each row is a distribution, the logarithm of one, or of unit length."""
    if x.ndim == 0 or x.shape[-1] < 2:
        return False
    rows = x.reshape(-1, x.shape[-1])[:_ROWS]
    with np.errstate(all="ignore"):
        totals = (own.sum(-1) for own in (np.abs(rows), np.square(rows), np.exp(rows)))
        return any(bool((np.abs(total - 1) < 1 / 50).all()) for total in totals)


def _is_doubled(x: Floats) -> bool:
    """As the angles of a rotary embedding are, by halves or in pairs. A kernel may read half."""
    if x.ndim == 0 or x.shape[-1] % 2 or x.shape[-1] < 4:
        return False
    rows = np.abs(x.reshape(-1, x.shape[-1])[-_ROWS:])
    halves = np.split(rows, 2, -1), (rows[:, ::2], rows[:, 1::2])
    return bool(np.ptp(rows, -1).any()) and any(np.array_equal(*both) for both in halves)


def tables(inputs: Mapping[str, Floats]) -> set[str]:
    """Those whose rows mean something as wholes: normalised or doubled, or cosines beside sines."""
    with np.errstate(all="ignore"):
        found = {name for name, x in inputs.items() if _is_normalised(x) or _is_doubled(x)}
        starts = {name: np.square(x.flat[:1024]) for name, x in inputs.items()}
        for a, b in ((a, b) for a in inputs for b in inputs if a < b):
            if inputs[a].shape == inputs[b].shape:
                is_round = np.ptp(total := starts[a] + starts[b]) < total.mean() / 25
                found |= {a, b} if is_round and np.ptp(starts[a]) > np.ptp(total) else set()
    return found


def is_discrete(x: Floats) -> bool:
    """As a mask is, or quantised numbers."""
    kept = x[~is_masked(x)]
    return len(np.unique(kept[:4096])) < min(4, kept.size) or bool((kept == np.rint(kept)).all())


def is_copy(x: Floats, of: Floats) -> bool:
    """Whether it has the same elements, in that order or transposed."""
    if x.size != of.size or x.flat[-1] != of.flat[-1]:
        return False
    orders = (of, of.swapaxes(-1, -2)) if of.ndim > 1 else (of,)
    return any(np.array_equal(x.ravel(), y.ravel()) for y in orders)


def has_ordered_rows(x: Floats) -> bool:
    """Whether a row's place may matter: it is sorted, symmetric, triangular, masked or padded."""
    if is_masked(x).any() or (x[1:] >= x[:-1]).all() or (x[1:] <= x[:-1]).all():
        return True
    if x.ndim < 2:
        return False
    forms = x.swapaxes(-1, -2), np.tril(x), np.triu(x)
    return any(np.array_equal(x, y) for y in forms) or not x.any(-1).all()


def unmasked_rows(x: Floats, is_float: bool) -> Floats | None:
    """A mask with the diagonal opened in its wholly masked rows, if it has any.

    Such a row is ill-conditioned or NaN, and hides faults in every gradient that it reaches.
    """
    if x.ndim < 2 or not (is_float or (x.shape[-2] > 1 and np.isin(x, (0, 1)).all())):
        return None
    height, width = x.shape[-2:]
    is_diagonal = np.eye(height, width, dtype=bool)
    kept = 0.0 if is_float else float(x[..., is_diagonal].mean() > 1 / 2)
    is_closed = (is_masked(x) if is_float else x != kept).all(-1, keepdims=True) & is_diagonal
    return np.where(is_closed, kept, x) if is_closed.any() else None
