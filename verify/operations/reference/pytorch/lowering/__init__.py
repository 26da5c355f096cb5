"""From ATen's operators to the graph's primitives, a file for each family."""

from verify.operations.reference.pytorch.lowering import (  # noqa: F401 (they fill the table)
    cells,
    elementwise,
    gelu,
    indexing,
    interpolation,
    losses,
    moves,
    norms,
    pooling,
    products,
    reductions,
    segments,
)
from verify.operations.reference.pytorch.lowering.table import LOWERINGS

__all__ = ["LOWERINGS"]
