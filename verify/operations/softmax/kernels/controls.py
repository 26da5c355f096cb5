"""Library softmaxes, and our CPU kernel, which runs NumPy's on blocks of rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from verify.numerics.arrays import row_blocks
from verify.numerics.jit import over_blocks
from verify.operations.rowwise.controls import controls
from verify.operations.softmax.problem import Softmax


def _in_numpy(problem: Softmax, module: Any, sums: Any) -> Callable[[Any], Any]:
    epsilon = float(problem.epsilon or 0)

    def softmax(x: Any) -> Any:
        z = x.astype(sums, order="C", copy=False)
        terms = z - z.max(1, keepdims=True)
        if epsilon:
            terms *= 1 / module.sqrt(module.square(z).mean(1, keepdims=True) + epsilon)
        module.exp(terms, out=terms)
        terms *= 1 / terms.sum(1, keepdims=True)
        return terms.astype(x.dtype, copy=False)

    return softmax


def _in_torch(problem: Softmax, module: Any, sums: Any) -> Callable[[Any], Any]:
    epsilon = float(problem.epsilon or 0)

    def softmax(x: Any) -> Any:
        z = x.to(sums)
        if epsilon:
            z = z * (z.square().mean(1, keepdim=True) + epsilon).rsqrt()
        return z.softmax(1).to(x.dtype)

    return softmax


CONTROLS = controls(_in_numpy, _in_torch)


def on_cpu(x: NDArray[Any], y: NDArray[Any], problem: Softmax) -> None:
    """Each block of rows goes through every phase while it is in the cache.

    The phases are NumPy's vector loops, whose bits depend on the processor.
    """
    phases = _in_numpy(problem, np, np.float64 if problem.arithmetic.is_wide else np.float32)
    source = x.copy() if np.may_share_memory(x, y) else x

    def block(rows: slice) -> None:
        with np.errstate(all="ignore"):
            y[rows] = phases(source[rows])

    over_blocks(block, row_blocks(x), x)
