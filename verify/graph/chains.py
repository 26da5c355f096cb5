"""Encloses a chain of elementwise steps in one fused loop."""

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from verify.backends.fusion import fused
from verify.graph.rounding import Doubts, Step
from verify.graph.rules import rule_of
from verify.graph.values import Value, without_zeros

TRANSPARENT = ("view", "negate")


class _Link(NamedTuple):
    step: Step
    operands: tuple[int, ...]  # Among the chain's operands, and then its links.
    is_kept: bool


class Chain(NamedTuple):
    numbers: list[int]  # Of its steps.
    given: list[int]  # The nodes that it reads.
    function: Callable[..., tuple[Any, ...]]


def tidied(step: Step, value: Value) -> Value:
    is_tidy = step.node.primitive in TRANSPARENT or rule_of(step.node).drops_zeros
    return value if is_tidy else without_zeros(value)


def _enclose(links: Sequence[_Link], *given: Value) -> tuple[Any, ...]:
    values, doubts = list(given), Doubts()
    for number, (step, operands, _) in enumerate(links):
        step = step._replace(number=number, doubts=doubts)
        found = rule_of(step.node).enclose(step, *(values[own] for own in operands))
        values.append(tidied(step, found))
    kept = (own for own, link in zip(values[len(given) :], links, strict=True) if link.is_kept)
    return tuple(kept), doubts.may_overflow, tuple(doubts.steps.items())


def chain_of(steps: Sequence[Step], kept: Collection[int]) -> Chain:
    """All the steps have one shape."""
    own = [step.number for step in steps]
    given = list({n: None for step in steps for n in step.node.operands if n not in own})
    places = {number: at for at, number in enumerate(given + own)}
    links = (
        _Link(step.bare, tuple(places[n] for n in step.node.operands), step.number in kept)
        for step in steps
    )
    return Chain(own, given, _shared(tuple(links)))


@functools.lru_cache(4096)
def _shared(links: tuple[_Link, ...]) -> Callable[..., tuple[Any, ...]]:
    return fused(functools.partial(_enclose, links))


def enclose(chain: Chain, values: Mapping[int, Value], doubts: Doubts) -> list[Value]:
    """The values of the steps that are kept, in order."""
    found, may_overflow, turned = chain.function(*[values[n] for n in chain.given])
    doubts.may_overflow |= may_overflow
    for at, doubt in turned:
        doubts.steps[chain.numbers[at]] = doubt
    return list(found)
