"""From NumPy's functions to the graph's primitives, a file for each family."""

from verify.operations.reference.numpy.lowering import (  # noqa: F401 (they fill the tables)
    elementwise,
    indexing,
    moves,
    products,
    reductions,
)
from verify.operations.reference.numpy.lowering.table import DEFINITIONS, LOWERINGS, VIEWING

__all__ = ["DEFINITIONS", "LOWERINGS", "VIEWING"]
