"""A node of a graph that is being built, with NumPy's operators, so that formulas read as such."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from verify.graph.builder import Builder, Facts
from verify.graph.nodes import Node, Shape, contiguous
from verify.numerics.arrays import Floats
from verify.numerics.formats import FLOAT32, FLOAT64, INTEGER, Format

Operand: TypeAlias = "Symbol | float"
_STEPS = ("floor", "less", "equal")


def working(kind: Format) -> Format:
    """The format in which arithmetic on this type is done."""
    return kind if kind in (INTEGER, FLOAT64) else FLOAT32


def constant(builder: Builder, values: Any, kind: Format = INTEGER) -> "Symbol":
    """Its truth is the numbers as they are given. A kernel may round them to the format."""
    if kind is FLOAT32 and isinstance(values, float) and _is_complement(values):
        return 1 - constant(builder, 1 - values, kind)
    number = builder.constant(np.array(values, np.float64, order="C"))
    return Symbol(builder, number, kind).to(kind)._stepped()


def _is_complement(x: float) -> bool:
    """Python has worked out 1 - 0.999 before the trace sees it, but a kernel rounds 0.999 first."""
    return 0 < x < 0.5 and 1 - (1 - x) == x and len(str(1 - x)) + 8 < len(str(x))


@dataclass(frozen=True)
class Symbol:
    builder: Builder
    number: int
    kind: Format  # Of arithmetic on it: integer, float32 or float64.

    @property
    def node(self) -> Node:
        return self.builder.nodes[self.number]

    @property
    def facts(self) -> Facts:
        return self.builder.facts[self.number]

    @property
    def shape(self) -> Shape:
        return self.node.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def known(self) -> Floats | None:
        """Its numbers, if it is a constant that no kernel rounds."""
        return self.builder.known(self.number)

    def at(self, number: int) -> "Symbol":
        return Symbol(self.builder, number, self.kind)

    def lifted(self, other: Operand) -> "Symbol":
        return other if isinstance(other, Symbol) else constant(self.builder, other, self.kind)

    def apply(
        self,
        primitive: str,
        *others: Operand,
        shape: Shape | None = None,
        options: tuple[Any, ...] = (),
        rounds: bool = False,
        kind: Format | None = None,
    ) -> "Symbol":
        """The result is of the widest kind among the operands, unless another is given."""
        operands = [self, *map(self.lifted, others)]
        kind = kind or max((own.kind for own in operands), key=(INTEGER, FLOAT32, FLOAT64).index)
        if primitive in _STEPS and all(own.facts.is_whole for own in operands):
            operands = [own._whole() for own in operands]
        if shape is None:
            shapes = {own.shape for own in operands}
            shape = self.shape if len(shapes) == 1 else np.broadcast_shapes(*shapes)
        numbers = [own.number for own in operands]
        number = self.builder.add(primitive, numbers, shape, kind if rounds else None, options)
        found = Symbol(self.builder, number, kind)
        return found._stepped() if rounds else found

    def _stepped(self) -> "Symbol":
        narrow = self.builder.stepwise
        return self.to(narrow) if narrow and self.kind is FLOAT32 else self

    def _whole(self) -> "Symbol":
        """A whole number, such as floor(x) + 1, lies on a step. Saying so keeps it out of doubt."""
        return self.apply("rint") if self.kind is not INTEGER and self.facts.is_computed else self

    def to(self, kind: Format, again: bool = False) -> "Symbol":
        """A kernel may round it here. `again` allows that even if it has been rounded before."""
        number = self.number
        if kind is not INTEGER and (again or kind not in self.facts.held):
            number = self.builder.add("cast", [number], self.shape, kind)
        return Symbol(self.builder, number, working(kind))

    # Arithmetic.

    def __add__(self, other: Operand) -> "Symbol":
        return self if other == 0 else self.apply("add", other, rounds=True)

    def __sub__(self, other: Operand) -> "Symbol":
        return self + -other

    def __rsub__(self, other: float) -> "Symbol":
        return -self + other

    def __mul__(self, other: Operand) -> "Symbol":
        if other in (1, -1):
            return self if other == 1 else -self
        return self.apply("multiply", other, rounds=True)

    def __truediv__(self, other: Operand) -> "Symbol":
        return self if other == 1 else self.apply("divide", other, rounds=True)

    def __rtruediv__(self, other: float) -> "Symbol":
        return self.lifted(other) / self

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Symbol":
        is_negated = self.node.primitive == "negate"
        return self.at(self.node.operands[0]) if is_negated else self.apply("negate")

    def __abs__(self) -> "Symbol":
        return self.apply("abs")

    def function(self, name: str, may_cancel: bool = False) -> "Symbol":
        return self.apply(name, options=(True,) if may_cancel else (), rounds=True)

    def maximum(self, other: Operand) -> "Symbol":
        return self.apply("maximum", other)

    def minimum(self, other: Operand) -> "Symbol":
        return -(-self).maximum(-other)

    # Truth values.

    def __lt__(self, other: Operand) -> "Symbol":
        return self.apply("less", other, kind=INTEGER)

    def __gt__(self, other: Operand) -> "Symbol":
        return self.lifted(other) < self

    def __invert__(self) -> "Symbol":
        return self.where(0, 1)

    def __and__(self, other: "Symbol") -> "Symbol":
        return self.where(other, 0)

    def __or__(self, other: "Symbol") -> "Symbol":
        return self.where(1, other)

    def isnan(self) -> "Symbol":
        return self.apply("isnan", kind=INTEGER)

    def where(self, a: Operand, b: Operand) -> "Symbol":
        """This is the condition."""
        like = next((own for own in (a, b) if isinstance(own, Symbol)), self)
        return self.apply("where", like.lifted(a), like.lifted(b))

    # Along axes. Reductions keep them.

    def reduced(self, primitive: str, axes: Sequence[int]) -> "Symbol":
        long = tuple(sorted({axis % self.ndim for axis in axes if self.shape[axis] > 1}))
        if not long:
            return self
        shape = tuple(1 if axis in long else length for axis, length in enumerate(self.shape))
        return self.apply(primitive, shape=shape, options=long, rounds=primitive == "sum")

    def sum(self, *axes: int) -> "Symbol":
        return self.reduced("sum", axes)

    def max(self, *axes: int) -> "Symbol":
        return self.reduced("max", axes)

    def cumsum(self, axis: int) -> "Symbol":
        return self.apply("cumsum", options=(axis % self.ndim,), rounds=True)

    def gather(self, index: "Symbol", axis: int) -> "Symbol":
        axis %= self.ndim
        others = (*self.shape[:axis], 1, *self.shape[axis + 1 :])
        shape = np.broadcast_shapes(others, index.shape)
        return self.apply("gather", index, shape=shape, options=(axis,))

    def scatter_add(self, index: "Symbol", terms: "Symbol", axis: int) -> "Symbol":
        options = (axis % self.ndim,)
        return self.apply(
            "scatter_add", index, terms, shape=self.shape, options=options, rounds=True
        )

    # Views. A view of a view is one node, wherever strides can say it.

    @property
    def layout(self) -> tuple["Symbol", int, Shape]:
        """The node that it views, an offset and strides."""
        if self.node.primitive != "view":
            return self, 0, contiguous(self.shape)
        return self.at(self.node.operands[0]), self.node.options[0], self.node.options[1:]

    @property
    def is_reshaped(self) -> bool:
        """Whether it views all of another node, in order."""
        base, _, strides = self.layout
        is_whole = base != self and base.node.size == self.node.size
        return is_whole and _is_contiguous(self.shape, strides)

    @property
    def is_zeros(self) -> bool:
        return self.layout[0].number == self.builder.constant(np.zeros(()))

    def strided(self, shape: Shape, strides: Shape, offset: int = 0) -> "Symbol":
        """By flat indices into this one."""
        base, start, own = self.layout
        if not _is_contiguous(self.shape, own):
            base, start = self, 0
        return base.view(shape, strides, start + offset)

    def view(self, shape: Shape, strides: Shape, offset: int) -> "Symbol":
        if shape == self.shape and not offset and _is_contiguous(shape, strides):
            return self
        place = (offset, *(stride * (n > 1) for stride, n in zip(strides, shape, strict=True)))
        return self.apply("view", shape=shape, options=place)

    def reshape(self, *shape: int) -> "Symbol":
        if shape == self.shape:
            return self
        shape = tuple(self.node.size // -math.prod(shape) if n < 0 else n for n in shape)
        base, offset, strides = self.layout
        if [n for n in shape if n > 1] != [n for n in self.shape if n > 1]:
            return self.strided(shape, contiguous(shape))
        long = (stride for stride, n in zip(strides, self.shape, strict=True) if n > 1)
        return base.view(shape, tuple(next(long) if n > 1 else 0 for n in shape), offset)

    def permute(self, *axes: int) -> "Symbol":
        base, offset, strides = self.layout
        shape = tuple(self.shape[axis] for axis in axes)
        return base.view(shape, tuple(strides[axis] for axis in axes), offset)

    def swap(self, first: int, second: int) -> "Symbol":
        axes = list(range(self.ndim))
        axes[first], axes[second] = axes[second], axes[first]
        return self.permute(*axes)

    def broadcast(self, shape: Shape) -> "Symbol":
        if shape == self.shape:
            return self
        padded = self.reshape(*[1] * (len(shape) - self.ndim), *self.shape)
        base, offset, strides = padded.layout
        steps = tuple(stride * (n > 1) for stride, n in zip(strides, padded.shape, strict=True))
        return base.view(tuple(shape), steps, offset)

    def narrow(self, axis: int, start: int, length: int, step: int = 1) -> "Symbol":
        base, offset, strides = self.layout
        shape = tuple(length if at == axis % self.ndim else n for at, n in enumerate(self.shape))
        steps = tuple(
            own * step if at == axis % self.ndim else own for at, own in enumerate(strides)
        )
        return base.view(shape, steps, offset + start * strides[axis])

    def update(self, parts: Sequence[tuple["Symbol", int, Shape]]) -> "Symbol":
        """With each part written at its offset and strides."""
        places = tuple((offset, *strides) for _, offset, strides in parts)
        return self.apply("update", *(part[0] for part in parts), shape=self.shape, options=places)


def _is_contiguous(shape: Shape, strides: Shape) -> bool:
    return all(n == 1 or a == b for n, a, b in zip(shape, strides, contiguous(shape), strict=True))
