"""Products of matrices, and convolutions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from verify.errors import InputError
from verify.graph import formulas
from verify.graph.contractions import contracted
from verify.graph.nodes import Convolution, Shape
from verify.graph.symbols import Symbol
from verify.numerics.formats import INTEGER
from verify.operations.reference.jax.lowering.moves import padded
from verify.operations.reference.jax.lowering.table import lowers

if TYPE_CHECKING:
    from verify.operations.reference.jax.interpreter import Interpreter


def _factors(t: Interpreter, *operands: Symbol) -> list[Symbol]:
    """In the result's type, if that is narrower or they are integers."""
    if t.result.dtype == bool or (t.kind is INTEGER and {x.kind for x in operands} != {INTEGER}):
        raise InputError(f"a product in {t.result.dtype} is not covered with these operands")
    return [own.to(t.kind) for own in operands]


@lowers("dot_general")
def dot_general(t: Interpreter, a: Symbol, b: Symbol, *, dimension_numbers: Any) -> Symbol:
    (inner_a, inner_b), (batch_a, batch_b) = dimension_numbers
    shared = dict(zip((*inner_b, *batch_b), (*inner_a, *batch_a), strict=True))
    of_a, of_b = range(a.ndim), [shared.get(axis, a.ndim + axis) for axis in range(b.ndim)]
    wanted = [*batch_a, *(own for own in (*of_a, *of_b) if own not in shared.values())]
    a, b = _factors(t, a, b)
    return contracted(a, of_a, b, of_b, wanted)


@lowers("conv_general_dilated")
def convolution(
    t: Interpreter,
    x: Symbol,
    w: Symbol,
    *,
    window_strides: Shape,
    padding: Sequence[Shape],
    lhs_dilation: Shape,
    rhs_dilation: Shape,
    dimension_numbers: Any,
    feature_group_count: int,
    batch_group_count: int,
) -> Symbol:
    if not 1 <= x.ndim - 2 <= 3:
        raise InputError("only convolutions in one to three axes are covered")
    of_x, of_w, of_y = dimension_numbers
    x, w = _factors(t, x.permute(*of_x), w.permute(*of_w))
    shape, lows = tuple(t.result.shape[axis] for axis in of_y), [int(own[0]) for own in padding]
    # The result's shape says where the padding ends.
    cuts = [
        (min(low, 0), max(-low, 0), step - 1) for low, step in zip(lows, lhs_dilation, strict=True)
    ]
    x = padded(x, x.lifted(0), [(0, 0, 0), (0, 0, 0), *cuts])
    stride, dilation = tuple(map(int, window_strides)), tuple(map(int, rhs_dilation))
    tie = Convolution(
        "y", stride, tuple(max(low, 0) for low in lows), dilation, feature_group_count
    )
    is_wide = feature_group_count == 1 and math.prod(w.shape[2:]) > math.prod(shape[2:])
    if batch_group_count > 1 or is_wide:  # As a weight's gradient is, with its axes exchanged.
        tie = Convolution("w", dilation, tie.padding, stride, batch_group_count)
        swapped = (shape[1], shape[0], *shape[2:])
        y = formulas.convolution(tie, swapped, x.swap(0, 1), w.swap(0, 1)).swap(0, 1)
    else:
        y = formulas.convolution(tie, shape, x, w)
    return y.permute(*map(of_y.index, range(y.ndim)))
