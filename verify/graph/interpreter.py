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
from verify.graph.nodes import PASSED, SAME_AXES, Graph, Shape
from verify.graph.rounding import Declared, Doubts, Step
from verify.graph.rules import rule_of
from verify.graph.values import PLAUSIBLE, Plane, Value
from verify.numerics.arrays import Floats, block_size, in_c_order

T = TypeVar("T")

# Smaller steps are fused one by one, with the same bits, so that all graphs share their code.
_CHAINED, _LONGEST = 1 << 16, 24
_TURNED = 4  # About how many of a step's doubtful elements a trial run moves on purpose.


def enclose(
    graph: Graph,
    backend: Backend,
    declared: Declared = Declared(),  # noqa: B008
    words: ModuleType = one_word,
    doubts: Doubts | None = None,
) -> list[Value]:
    """The outputs' values. `doubts` is filled in, for `trial`."""

    def fuses(step: Step) -> bool:
        name = step.node.primitive
        is_one_word = words is one_word or name == "cast"  # A cast leaves its centre alone.
        is_elementwise = name in SAME_AXES or rule_of(step.node).is_elementwise
        return is_elementwise and is_one_word

    def evaluate(group: list[Step], values: Mapping[int, Value], kept: list[Step]) -> list[Value]:
        step, rule = group[0], rule_of(group[0].node)
        if fuses(step):
            found = chains.enclose(group, values, [own.number for own in kept])
            return [
                x.moved(functools.partial(_shaped, s)) for s, x in zip(kept, found, strict=True)
            ]
        operands = [values[own] for own in step.node.operands]
        if rule.is_elementwise:
            x = _in_blocks(functools.partial(rule.enclose, step), operands, step.node.shape or (1,))
        else:
            x = rule.enclose(step, *operands)
        return [chains.without_zeros(step, x.moved(functools.partial(_shaped, step)))]

    steps = _steps(graph, declared, words, doubts or Doubts())
    values = _run(graph, _chained(steps, fuses), backend, Value, evaluate)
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

    def evaluate(group: list[Step], values: Mapping[int, Floats], _: object) -> list[Floats]:
        step, operands = group[0], [values[own] for own in group[0].node.operands]
        if seed % 2 and step.number in doubts.steps:
            deviation, count = doubts.steps[step.number]
            shape = np.broadcast_shapes(operands[0].shape, np.shape(deviation))
            draw = generator.random(shape) * max(int(count) / _TURNED, 1)
            way = np.where(draw < 0.5, PLAUSIBLE, np.where(draw < 1, -PLAUSIBLE, 0))
            operands[0] = operands[0] + np.where(way == 0, 0.0, way * deviation)
        return [_shaped(step, rule_of(step.node).trial(step, noise, *operands))]

    steps = [[step] for step in _steps(graph, declared, one_word, doubts)]
    found = _run(graph, steps, backend, lambda x: x, evaluate)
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
        makers[number] = follows[0] if node.primitive in chains.TRANSPARENT else node.primitive
        facts = number in last, follows, number in viewed
        steps.append(Step(number, node, declared, words, doubts, *facts))
    return steps


def _shaped(step: Step, plane: Floats) -> Floats:
    shape = step.node.shape or (1,)
    plane = plane if plane.shape == shape else np.broadcast_to(plane, shape)
    return in_c_order(plane) if step.is_viewed else plane


def _chained(steps: list[Step], fuses: Callable[[Step], bool]) -> list[list[Step]]:
    """Large elementwise steps of one shape wait until another step needs one of them."""
    groups, chain = list[list[Step]](), dict[int, Step]()
    for step in steps:
        is_link = step.node.size >= _CHAINED and bool(step.node.operands) and fuses(step)
        if chain and _ends(chain, step, is_link):
            groups.append(list(chain.values()))
            chain = {}
        if is_link:
            chain[step.number] = step
        else:
            groups.append([step])
    return [*groups, list(chain.values())] if chain else groups


def _ends(chain: dict[int, Step], step: Step, is_link: bool) -> bool:
    if is_link:
        return len(chain) == _LONGEST or step.node.shape != next(iter(chain.values())).node.shape
    return not chain.keys().isdisjoint(step.node.operands)


def _run(
    graph: Graph,
    groups: list[list[Step]],
    backend: Backend,
    leaf: Callable[[Floats], T],
    evaluate: Callable[[list[Step], Mapping[int, T], list[Step]], list[T]],
) -> list[T]:
    """`evaluate` takes a group, and gives the values of those of its steps that are used later."""
    needs = [{n for step in group for n in step.node.operands} for group in groups]
    last_use = {number: at for at, numbers in enumerate(needs) for number in numbers}
    last_use |= dict.fromkeys(graph.outputs, len(groups))
    values: dict[int, T] = {}
    with np.errstate(all="ignore"):
        for at, group in enumerate(groups):
            if (number := group[0].number) in graph.data:
                values[number] = leaf(backend.upload(np.atleast_1d(graph.data[number])))
                continue
            kept = [step for step in group if last_use[step.number] > at]
            values.update(zip([s.number for s in kept], evaluate(group, values, kept), strict=True))
            for number in needs[at]:
                if last_use[number] == at:
                    values.pop(number, None)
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
