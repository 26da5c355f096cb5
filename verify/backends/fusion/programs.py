"""What a loop does for one element, as plain data."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from verify.numerics.arrays import Floats

FLOAT, BOOL, BITS = "float", "bool", "bits"  # The last is an integer of 64 bits.
DTYPES: dict[str, np.dtype[Any]] = {FLOAT: np.dtype(np.float64), BOOL: np.dtype(np.bool_)}

# From a program's inputs: the arrays that it stores, and its reductions. Those are numbers, unless
# axes are given. Along axes they are arrays, and nothing may be stored.
Compiled = Callable[[Sequence[Any], tuple[int, ...] | None], tuple[list[Any], Sequence[Any]]]


class Instruction(NamedTuple):
    name: str
    type: str  # Of its result.
    operands: tuple[int, ...]  # Earlier instructions.
    detail: int | str = 0  # The number of an input or a constant, an integer, or a function.


class Program(NamedTuple):
    inputs: list[str]  # Their types.
    constants: Floats  # The code reads them as it runs, so new ones compile nothing.
    instructions: list[Instruction]
    stores: list[int]
    # Each is "sum", "max" or "argmax", and the instruction that it reduces. As in NumPy, a NaN is
    # the largest, and the first of equals counts. An "argmax" follows the "max" that it goes with.
    reductions: list[tuple[str, int]]

    def maxima(self) -> list[int]:
        """For each reduction, the number of the "max" that decides it, or -1 for a sum."""
        each = self.reductions
        return [-1 if name == "sum" else each.index(("max", x)) for name, x in each]
