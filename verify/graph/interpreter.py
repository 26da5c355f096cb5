"""Runs a graph, a node or a chain at a time, and frees each value after its last use. It knows no
primitive's mathematics: that is in `rules`."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import ModuleType
from typing import Any, TypeVar

import numpy as np

from verify.backends.base import Backend
from verify.graph import chains, one_word, recurrences
from verify.graph.nodes import Graph, Shape, contiguous
from verify.graph.rounding import Declared, Doubts, Step
from verify.graph.rules import rule_of
from verify.graph.schedule import Group, schedule
from verify.graph.values import PLAUSIBLE, Plane, Value
from verify.numerics.arrays import Floats, block_size, in_c_order

T = TypeVar("T")

_TURNED = 4  # About how many of a step's doubtful elements a trial run moves on purpose.


def enclose(
    graph: Graph,
    backend: Backend,
    declared: Declared = Declared(),  # noqa: B008
    words: ModuleType = one_word,
    doubts: Doubts | None = None,
) -> list[Value]:
    """The outputs' values. `doubts` is filled in, for `trial`."""
    doubts = doubts or Doubts()

    def evaluate(group: Group, values: Mapping[int, Value]) -> list[Value]:
        if group.chain:
            found = zip(group.kept, chains.enclose(group.chain, values, doubts), strict=True)
            return [_whole(step, x) for step, x in found]
        step = group.steps[0]._replace(doubts=doubts)
        rule, operands = rule_of(step.node), [values[own] for own in step.node.operands]
        if rule.is_elementwise:
            x = _in_blocks(functools.partial(rule.enclose, step), operands, step.node.shape or (1,))
        else:
            x = rule.enclose(step, *operands)
        return [chains.tidied(step, _whole(step, x))]

    values = _run(graph, schedule(graph, declared, words, True), backend, Value, evaluate)
    pairs = zip(values, recurrences.units(graph, declared), strict=True)
    with np.errstate(all="ignore"):
        return [recurrences.widened(x, unit) if unit else x for x, unit in pairs]


def trial(
    graph: Graph,
    backend: Backend,
    declared: Declared,
    doubts: Doubts,
    seed: int,
    held: dict[int, Floats] | None = None,
) -> list[Floats]:
    """The outputs in binary64, with seeded noise of the expected size at each rounding.

    A step that rounding seldom turns would be missed by a few runs, and yet met by a kernel. So
    every second run also moves a few of its doubtful elements as far as is plausible.
    Runs that share `held` all take such steps as the first of them did.
    """
    generator = backend.xp.random.default_rng(seed)

    def noise(like: Floats, deviation: Plane) -> Floats:
        found: Floats = generator.standard_normal(like.shape, dtype=np.float32) * deviation
        return found

    def evaluate(group: Group, values: Mapping[int, Floats]) -> list[Floats]:
        step = group.steps[0]
        operands = [values[own] for own in step.node.operands]
        if seed % 2 and step.number in doubts.steps:
            deviation, count = doubts.steps[step.number]
            shape = np.broadcast_shapes(operands[0].shape, np.shape(deviation))
            draw = generator.random(shape) * max(int(count) / _TURNED, 1)
            way = np.where(draw < 0.5, PLAUSIBLE, np.where(draw < 1, -PLAUSIBLE, 0))
            operands[0] = operands[0] + np.where(way == 0, 0.0, way * deviation)
        found = _shaped(step, rule_of(step.node).trial(step, noise, *operands))
        if held is not None and step.number in doubts.steps:
            found = held.setdefault(step.number, found)
        return [found]

    found = _run(graph, schedule(graph, declared, one_word, False), backend, lambda x: x, evaluate)
    pairs = zip(found, recurrences.units(graph, declared), strict=True)
    with np.errstate(all="ignore"):
        return [x + noise(x, recurrences.deviation(x, unit)) if unit else x for x, unit in pairs]


def _shaped(step: Step, plane: Floats) -> Floats:
    shape = step.node.shape or (1,)
    plane = plane if plane.shape == shape else np.broadcast_to(plane, shape)
    return in_c_order(plane) if step.is_viewed else plane


def _whole(step: Step, x: Value) -> Value:
    shape = step.node.shape or (1,)
    if step.is_viewed or any(own is not None and own.shape != shape for own in x):
        return x.moved(functools.partial(_shaped, step))
    return x


def _run(
    graph: Graph,
    groups: list[Group],
    backend: Backend,
    leaf: Callable[[Floats], T],
    evaluate: Callable[[Group, Mapping[int, T]], list[T]],
) -> list[T]:
    """`evaluate` gives the values of a group's steps that are kept."""
    values: dict[int, T] = {}
    with np.errstate(all="ignore"):
        for group in groups:
            if (number := group.steps[0].number) in graph.data:
                data = graph.data[number]
                values[number] = leaf(backend.upload(data if data.ndim else data.reshape(1)))
                continue
            for step, value in zip(group.kept, evaluate(group, values), strict=True):
                values[step.number] = value
            del value
            for number in group.freed:
                del values[number]
    return [values[number] for number in graph.outputs]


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
    steps = [max(size // count, 1) for count in contiguous(shape)]
    cuts = (
        [slice(at, at + step) for at in range(0, n, step)]
        for n, step in zip(shape, steps, strict=True)
    )
    return itertools.product(*cuts)


def _part(x: Floats, block: tuple[slice, ...]) -> Floats:
    """An axis that broadcasts is kept whole."""
    own = zip(block[len(block) - x.ndim :], x.shape, strict=True)
    return x[tuple(cut if length > 1 else slice(None) for cut, length in own)]
