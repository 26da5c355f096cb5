"""What a loop does for one element, as plain data."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from verify.numerics.arrays import Floats

FLOAT, BOOL, BITS = "float", "bool", "bits"  # The last is an integer of 64 bits.
DTYPES: dict[str, np.dtype[Any]] = {FLOAT: np.dtype(np.float64), BOOL: np.dtype(np.bool_)}

# From a program's inputs: the arrays that it stores, and its reductions.
Compiled = Callable[[Sequence[Any]], tuple[list[Any], Sequence[float]]]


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
