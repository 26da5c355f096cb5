"""Products over any axes, as products of matrices."""

import math
from collections.abc import Hashable, Sequence

from verify.graph import formulas
from verify.graph.symbols import Symbol

Labels = Sequence[Hashable]  # One for each axis, as in Einstein's notation.


def contracted(a: Symbol, of_a: Labels, b: Symbol, of_b: Labels, wanted: Labels) -> Symbol:
    """Summed over the labels that both have and the result lacks. No operand repeats a label."""
    lengths = dict(zip((*of_a, *of_b), (*a.shape, *b.shape), strict=True))
    batch = [own for own in of_a if own in of_b and own in wanted]
    inner = [own for own in of_a if own not in wanted]
    rows, columns = [k for k in of_a if k not in of_b], [k for k in of_b if k not in of_a]

    def matrices(x: Symbol, labels: Labels, *sides: Labels) -> Symbol:
        groups = (batch, *sides) if batch else sides
        ordered = x.permute(*(labels.index(own) for group in groups for own in group))
        return ordered.reshape(*(math.prod(lengths[own] for own in group) for group in groups))

    a, b = matrices(a, of_a, rows, inner), matrices(b, of_b, inner, columns)
    made = [*batch, *rows, *columns]
    found = (formulas.matmul(a, b) if inner else a * b).reshape(*(lengths[own] for own in made))
    return found.permute(*map(made.index, wanted))


def einsum(operands: Sequence[tuple[Symbol, Labels]], wanted: Labels) -> Symbol:
    """The result's axes of length 1 may be left out. The smallest product is made first."""
    pending = [_distinct(*own) for own in operands]
    lengths = {k: n for x, labels in pending for k, n in zip(labels, x.shape, strict=True)}

    def needed(*taken: int) -> list[Hashable]:
        others = (k for at, (_, labels) in enumerate(pending) if at not in taken for k in labels)
        kept = {*wanted, *others}
        return list(dict.fromkeys(k for at in taken for k in pending[at][1] if k in kept))

    for at, (x, labels) in enumerate(pending):
        kept = needed(at)
        total = x.sum(*(axis for axis, own in enumerate(labels) if own not in kept))
        pending[at] = total.reshape(*(lengths[own] for own in kept)), kept
    while len(pending) > 1:
        pairs = ((i, j) for j in range(len(pending)) for i in range(j))
        i, j = min(pairs, key=lambda pair: math.prod(lengths[own] for own in needed(*pair)))
        kept = needed(i, j)
        pending[i] = contracted(*pending[i], *pending.pop(j), kept), kept
    ((x, labels),) = pending
    return x.permute(*(labels.index(own) for own in wanted if own in labels))


def _distinct(x: Symbol, labels: Labels) -> tuple[Symbol, Labels]:
    """A repeated label takes the diagonal. An axis of length 1 broadcasts, so it is left out."""
    base, offset, strides = x.layout
    lengths, steps = dict[Hashable, int](), dict[Hashable, int]()
    for label, length, stride in zip(labels, x.shape, strides, strict=True):
        if length > 1:
            lengths[label], steps[label] = length, steps.get(label, 0) + stride
    return base.view(tuple(lengths.values()), tuple(steps.values()), offset), list(lengths)
