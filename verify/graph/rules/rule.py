"""What each primitive gives to the interpreters."""

from collections.abc import Callable
from typing import NamedTuple

from verify.graph.values import Plane, Value
from verify.numerics.arrays import Floats

# Draws normal numbers like an array, each with its own deviation.
Noise = Callable[[Floats, Plane], Floats]


class Rule(NamedTuple):
    enclose: Callable[..., Value]  # From the `Step` and its operands' values.
    # From the `Step`, the `Noise` and plain arrays: the value in binary64, with an error of the
    # expected size for the kernel's rounding.
    trial: Callable[..., Floats]
    is_elementwise: bool = False  # So it may be evaluated a block at a time.
    drops_zeros: bool = False  # It gives None for each plane that is zero throughout.
