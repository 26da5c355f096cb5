"""Our softmax on the CPU: each block of rows goes through every phase while it is in the cache.

The phases are NumPy's vector loops, whose bits depend on the processor.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from verify.numerics.arrays import row_blocks
from verify.numerics.jit import over_blocks
from verify.operations.softmax.kernels.controls import in_numpy
from verify.operations.softmax.problem import Softmax


def softmax(x: NDArray[Any], y: NDArray[Any], problem: Softmax) -> None:
    phases = in_numpy(problem, np, np.float64 if problem.arithmetic.is_wide else np.float32)
    source = x.copy() if np.may_share_memory(x, y) else x

    def block(rows: slice) -> None:
        with np.errstate(all="ignore"):
            y[rows] = phases(source[rows])

    over_blocks(block, row_blocks(x), x)
