"""Runs a graph, a node at a time, and frees each value after its last use. It knows no primitive's
mathematics: that is in `rules`."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import Any, TypeVar

import numpy as np

from verify.backends.base import Backend
from verify.graph import one_word, recurrences
from verify.graph.nodes import PASSED, Graph, Shape
from verify.graph.rounding import Declared, Doubts, Step
from verify.graph.rules import rule_of
from verify.graph.values import PLAUSIBLE, Plane, Value
from verify.numerics.arrays import Floats, block_size, in_c_order

T = TypeVar("T")

_TRANSPARENT = ("view", "negate")
_TURNED = 4  # About how many of a step's doubtful elements a trial run moves on purpose.


def enclose(
    graph: Graph,
    backend: Backend,
    declared: Declared = Declared(),  # noqa: B008
    words: ModuleType = one_word,
    doubts: Doubts | None = None,
) -> list[Value]:
    """The outputs' values. `doubts` is filled in, for `trial`."""

    def evaluate(step: Step, operands: list[Value]) -> Value:
        rule, shape = rule_of(step.node), step.node.shape or (1,)
        if rule.is_elementwise:
            found = _in_blocks(functools.partial(rule.enclose, step), operands, shape)
        else:
            found = rule.enclose(step, *operands)
        found = found.moved(lambda plane: _shaped(step, plane))
        return found if step.node.primitive in _TRANSPARENT else _without_zeros(found)

    steps = _steps(graph, declared, words, doubts or Doubts())
    values = _run(graph, steps, backend, Value, evaluate)
    pairs = zip(values, recurrences.units(graph, declared), strict=True)
    with np.errstate(all="ignore"):
        return [recurrences.widened(x, unit) if unit else x for x, unit in pairs]


def trial(
    graph: Graph, backend: Backend, declared: Declared, doubts: Doubts, seed: int
) -> list[Floats]:
    """The outputs in binary64, with seeded noise of the expected size at each rounding.

    A step that rounding seldom turns would be missed by a few runs, and yet met by a kernel. So
    every second run also moves a few of its doubtful elements as far as is plausible.
    """
    generator = backend.xp.random.default_rng(seed)

    def noise(like: Floats, deviation: Plane) -> Floats:
        found: Floats = generator.standard_normal(like.shape, dtype=np.float32) * deviation
        return found

    def evaluate(step: Step, operands: list[Floats]) -> Floats:
        if seed % 2 and step.number in doubts.steps:
            deviation, count = doubts.steps[step.number]
            shape = np.broadcast_shapes(operands[0].shape, np.shape(deviation))
            draw = generator.random(shape) * max(count / _TURNED, 1)
            way = np.where(draw < 0.5, PLAUSIBLE, np.where(draw < 1, -PLAUSIBLE, 0))
            operands[0] = operands[0] + np.where(way == 0, 0.0, way * deviation)
        return _shaped(step, rule_of(step.node).trial(step, noise, *operands))

    found = _run(graph, _steps(graph, declared, one_word, doubts), backend, lambda x: x, evaluate)
    pairs = zip(found, recurrences.units(graph, declared), strict=True)
    with np.errstate(all="ignore"):
        return [x + noise(x, recurrences.deviation(x, unit)) if unit else x for x, unit in pairs]


def _steps(graph: Graph, declared: Declared, words: ModuleType, doubts: Doubts) -> list[Step]:
    needed, last, makers = graph.needed(graph.outputs), set(graph.outputs), dict[int, str]()
    for number in reversed(needed):
        node = graph.nodes[number]
        if number in last and node.primitive in PASSED:
            last.update(node.operands[PASSED[node.primitive]])
    nodes, steps = (graph.nodes[number] for number in needed), []
    viewed = {node.operands[0] for node in nodes if node.primitive == "view"}
    for number in needed:
        node = graph.nodes[number]
        follows = tuple(makers[operand] for operand in node.operands)
        makers[number] = follows[0] if node.primitive in _TRANSPARENT else node.primitive
        facts = number in last, follows, number in viewed
        steps.append(Step(number, node, declared, words, doubts, *facts))
    return steps


def _shaped(step: Step, plane: Floats) -> Floats:
    shape = step.node.shape or (1,)
    plane = plane if plane.shape == shape else np.broadcast_to(plane, shape)
    return in_c_order(plane) if step.is_viewed else plane


def _run(
    graph: Graph,
    steps: list[Step],
    backend: Backend,
    leaf: Callable[[Floats], T],
    evaluate: Callable[[Step, list[T]], T],
) -> list[T]:
    last_use = {operand: step.number for step in steps for operand in step.node.operands}
    last_use |= dict.fromkeys(graph.outputs, -1)
    values: dict[int, T] = {}
    with np.errstate(all="ignore"):
        for step in steps:
            number, operands = step.number, step.node.operands
            if number in graph.data:
                values[number] = leaf(backend.upload(np.atleast_1d(graph.data[number])))
            else:
                values[number] = evaluate(step, [values[operand] for operand in operands])
            for operand in set(operands):
                if last_use[operand] == number:
                    del values[operand]
    return [values[number] for number in graph.outputs]


def _without_zeros(value: Value) -> Value:
    """Exact values skip most of the work of later rules."""
    high, *others = value
    return Value(high, *(None if own is None or not own.any() else own for own in others))


def _in_blocks(rule: Callable[..., Value], operands: Sequence[Value], shape: Shape) -> Value:
    """So that the rule's many temporary arrays are small."""
    size = (
        4 * block_size(operands[0].high)
        if not isinstance(operands[0].high, np.ndarray)
        else 1 << 15
    )
    if math.prod(shape) <= 2 * size:
        return rule(*operands)
    planes: list[Any] = [None] * len(Value._fields)
    for block in _blocks(shape, size):
        found = rule(*(own.moved(functools.partial(_part, block=block)) for own in operands))
        for number, part in enumerate(found):
            if part is not None:
                if planes[number] is None:
                    planes[number] = np.zeros_like(part, shape=shape, order="C")
                planes[number][block] = part
    return Value(*planes)


def _blocks(shape: Shape, size: int) -> Iterator[tuple[slice, ...]]:
    inner = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    steps = [max(size // count, 1) for count in inner]
    cuts = (
        [slice(at, at + step) for at in range(0, n, step)]
        for n, step in zip(shape, steps, strict=True)
    )
    return itertools.product(*cuts)


def _part(x: Floats, block: tuple[slice, ...]) -> Floats:
    """An axis that broadcasts is kept whole."""
    own = zip(block[len(block) - x.ndim :], x.shape, strict=True)
    return x[tuple(cut if length > 1 else slice(None) for cut, length in own)]
