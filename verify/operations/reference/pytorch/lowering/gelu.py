"""GELU. PyTorch's own definition rounds the constants to binary64, which the truth must not do."""

from __future__ import annotations

from decimal import Context
from fractions import Fraction
from typing import TYPE_CHECKING

from torch import Tensor

from verify.graph.symbols import Symbol
from verify.operations.reference.pytorch.lowering.table import lowers

if TYPE_CHECKING:
    from verify.operations.reference.pytorch.tracer import Tracer

_PI = Fraction("3.141592653589793238462643383279502884197")
_CUBIC = Fraction("0.044715")


def _root(square: Fraction) -> Fraction:
    digits = Context(prec=40)
    return Fraction(digits.sqrt(digits.divide(square.numerator, square.denominator)))


def _times(x: Symbol, factor: Fraction) -> Symbol:
    """The factor is held in two words, as finely as any truth is."""
    return x * (x.lifted(high := float(factor)) + float(factor - Fraction(high)))


def _step(x: Symbol, approximate: str) -> Symbol:
    """It rises from -1 to 1."""
    if approximate == "tanh":
        return _times(x + _times(x * x * x, _CUBIC), _root(2 / _PI)).function("tanh")
    return _times(x, _root(Fraction(1, 2))).function("erf")


@lowers("gelu")
def gelu(t: Tracer, x: Tensor, approximate: str) -> Symbol:
    return t(x) * 0.5 * (1 + _step(t(x), approximate))


@lowers("gelu_backward")
def gelu_backward(t: Tracer, grad_output: Tensor, x: Tensor, approximate: str) -> Symbol:
    step, square = _step(t(x), approximate), t(x) * t(x)
    if approximate == "tanh":
        bell = (1 - step * step) * (1 + _times(square, 3 * _CUBIC))
    else:
        bell = (square * -0.5).function("exp")
    return t(grad_output) * (0.5 * (1 + step) + t(x) * _times(bell, _root(1 / (2 * _PI))))
