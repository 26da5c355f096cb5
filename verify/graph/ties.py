"""Finds where two computed values are one and the same number, however it was rounded.

Balls cannot tell that, so a comparison of the two would always be in doubt. A clipped objective
compares a r with a clamp(r), and a top-k filter compares each element with the k-th of them.
"""

import numpy as np

from verify.graph import formulas
from verify.graph.symbols import Symbol, constant
from verify.numerics.formats import INTEGER

_DEPTH = 8
# These round one way only. A function has several paths in a library, and a sum may be contracted.
_ELEMENTWISE = ("multiply", "cast", "abs")


def coincide(a: Symbol, b: Symbol) -> Symbol | None:
    """True only where they are the same number. None if their formulas show no such place."""
    if not (a.facts.is_data and b.facts.is_data):
        return None
    for x, other in ((a, b), (b, a)):
        if x.facts.is_computed and x != other and (origins := _origins(other, x, _DEPTH)):
            return formulas.equal(origins, _numbered(x))
    return _unclipped(a, b, _DEPTH) or _unclipped(b, a, _DEPTH)


def _numbered(x: Symbol) -> Symbol:
    return constant(x.builder, np.arange(x.node.size).reshape(x.shape))


def _origins(moved: Symbol, x: Symbol, depth: int) -> Symbol | None:
    """For each element, its flat index in x, if only moves and sorts lie between them."""
    if moved.number == x.number:
        return _numbered(x)
    primitive, operands, shape, _, options, _ = moved.node
    if not depth or primitive not in ("view", "gather", "sort"):
        return None
    if not (found := _origins(source := moved.at(operands[0]), x, depth - 1)):
        return None
    if primitive == "sort":
        return found.gather(source.apply("argsort", options=(True,), kind=INTEGER), -1)
    return found.apply(primitive, *map(found.at, operands[1:]), shape=shape, options=options)


def _unclipped(a: Symbol, b: Symbol, depth: int) -> Symbol | None:
    """Where b is a, because each maximum that b has beyond a's steps passes its operand on."""
    if a.number == b.number:
        return constant(a.builder, 1)
    if not depth:
        return None
    primitive, operands = b.node.primitive, list(map(b.at, b.node.operands))
    if primitive == "negate":
        return _unclipped(-a, operands[0], depth - 1)
    if primitive == "maximum":
        for kept, limit in (operands, operands[::-1]):
            if found := _unclipped(a, kept, depth - 1):
                return found & (limit < kept)
    if primitive not in _ELEMENTWISE or a.node._replace(operands=()) != b.node._replace(
        operands=()
    ):
        return None
    found = constant(a.builder, 1)
    for mine, theirs in zip(map(a.at, a.node.operands), operands, strict=True):
        if not (part := _unclipped(mine, theirs, depth - 1)):
            return None
        found = found & part
    return found
