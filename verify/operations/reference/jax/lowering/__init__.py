"""From JAX's primitives to the graph's, a file for each family."""

from verify.operations.reference.jax.lowering import (  # noqa: F401 (they fill the tables)
    control,
    elementwise,
    indexing,
    moves,
    products,
    reductions,
)
from verify.operations.reference.jax.lowering.table import CONTROL, LOWERINGS

__all__ = ["CONTROL", "LOWERINGS"]
