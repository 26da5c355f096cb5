"""Library softmaxes."""

from collections.abc import Callable
from typing import Any

from verify.operations.rowwise.controls import controls
from verify.operations.softmax.problem import Softmax


def in_numpy(problem: Softmax, module: Any, sums: Any) -> Callable[[Any], Any]:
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


CONTROLS = controls(in_numpy, _in_torch)
