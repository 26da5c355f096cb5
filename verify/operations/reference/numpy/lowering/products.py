"""Products of matrices, Einstein's sums and convolutions."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from verify.graph import contractions, formulas
from verify.graph.nodes import Convolution
from verify.numerics.formats import INTEGER
from verify.operations.reference.arrays.copies import Array, format_of
from verify.operations.reference.numpy.lowering.table import defines, lowers
from verify.operations.reference.numpy.traced import plain

if TYPE_CHECKING:
    from verify.operations.reference.numpy.tracer import Tracer

_Labelled = tuple[Any, Sequence[Hashable]]


def _einsum(t: Tracer, y: Array, operands: Sequence[_Labelled], wanted: Sequence[Hashable]) -> Any:
    if y.dtype == bool:
        return NotImplemented
    found = contractions.einsum([(t(x, y.dtype), labels) for x, labels in operands], wanted)
    t.keep_in_range(found, y.dtype)
    return found


def _rank(x: Any) -> int:
    return np.ndim(plain(x))


@lowers(np.matmul)
def matmul(t: Tracer, y: Array, a: Any, b: Any, *, dtype: Any = None) -> Any:
    """The axes of a batch are counted from its end, so that they broadcast."""
    of_a = [*range(2 - _rank(a), 0), "row", "inner"][-_rank(a) :]
    of_b = [*range(2 - _rank(b), 0), "inner", "column"][: _rank(b)]
    wanted = [*range(2 - max(_rank(a), _rank(b)), 0), "row", "column"]
    return _einsum(t, y, [(a, of_a), (b, of_b)], wanted)


@lowers(np.tensordot)
def tensordot(t: Tracer, y: Array, a: Any, b: Any, axes: Any = 2) -> Any:
    ranks = _rank(a), _rank(b)
    inner = (range(-axes, 0), range(axes)) if isinstance(axes, int | np.integer) else axes
    in_a, in_b = (normalize_axis_tuple(*pair) for pair in zip(inner, ranks, strict=True))
    of_b = [dict(zip(in_b, in_a, strict=True)).get(at, ranks[0] + at) for at in range(ranks[1])]
    wanted = [own for own in (*range(ranks[0]), *of_b) if own not in in_a]
    return _einsum(t, y, [(a, range(ranks[0])), (b, of_b)], wanted)


@lowers(np.dot)
def dot(t: Tracer, y: Array, a: Any, b: Any) -> Any:
    return tensordot(t, y, a, b, (-1, -min(_rank(b), 2)) if _rank(a) and _rank(b) else 0)


@lowers(np.inner)
def inner(t: Tracer, y: Array, a: Any, b: Any) -> Any:
    return tensordot(t, y, a, b, (-1, -1) if _rank(a) and _rank(b) else 0)


@lowers(np.outer)
def outer(t: Tracer, y: Array, a: Any, b: Any) -> Any:
    return tensordot(t, y, a, b, 0)


@defines(np.vdot)
def vdot(t: Tracer, a: Any, b: Any) -> Any:
    return np.dot(np.ravel(a), np.ravel(b))


@lowers(np.vecdot)
def vecdot(t: Tracer, y: Array, a: Any, b: Any, *, axis: int = -1) -> Any:
    moved = [np.moveaxis(own, axis, -1) for own in (a, b)]
    return _einsum(t, y, [(x, range(-x.ndim, 0)) for x in moved], range(-y.ndim - 1, -1))


@lowers(np.einsum)
def einsum(t: Tracer, y: Array, *args: Any, optimize: Any = False, dtype: Any = None) -> Any:
    terms: list[list[Any]]
    if isinstance(args[0], str):
        inputs, arrow, output = args[0].replace(" ", "").replace("...", ".").partition("->")
        arrays, texts = args[1:], [*inputs.split(","), *([output] if arrow else [])]
        terms = [[... if letter == "." else letter for letter in text] for text in texts]
    else:
        arrays = args[: len(args) // 2 * 2 : 2]
        terms = [list(own) for own in (*args[1::2], *args[2 * len(arrays) :])]
    letters = [own for term in terms[: len(arrays)] for own in term if own is not ...]
    implied = [..., *sorted(own for own in letters if letters.count(own) == 1)]

    def labels(term: list[Any], rank: int) -> list[Hashable]:
        """Those that an ellipsis stands for are counted from its end."""
        dots = range(len(term) - 1 - rank, 0)
        return [label for own in term for label in (dots if own is ... else [own])]

    operands = [(x, labels(term, _rank(x))) for x, term in zip(arrays, terms, strict=False)]
    return _einsum(t, y, operands, labels(terms[-1] if terms[len(arrays) :] else implied, y.ndim))


@lowers(np.convolve)
def convolve(t: Tracer, y: Array, a: Any, v: Any, mode: str = "full") -> Any:
    if format_of(y) is INTEGER:
        return NotImplemented
    x, w = sorted((t(own, y.dtype).reshape(1, 1, -1) for own in (a, v)), key=lambda x: -x.node.size)
    before = {"full": w.node.size - 1, "same": w.node.size // 2, "valid": 0}[mode]
    tie = Convolution("y", (1,), (before,), (1,), 1)
    return formulas.convolution(tie, (1, 1, y.size), x, formulas.flip(w, 2))
