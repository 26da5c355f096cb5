"""Encloses a chain of elementwise steps in one fused loop."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from verify.backends.fusion import fused
from verify.graph.rounding import Doubts, Step
from verify.graph.rules import rule_of
from verify.graph.values import Value
from verify.numerics.arrays import Floats

TRANSPARENT = ("view", "negate")


class _Link(NamedTuple):
    step: Step
    operands: tuple[int, ...]  # Among the chain's operands, and then its links.
    is_kept: bool


def without_zeros(step: Step, value: Value) -> Value:
    """Exact values skip most of the work of later rules."""
    if step.node.primitive in TRANSPARENT:
        return value
    high, *others = value
    if all(own is None for own in others):
        return value
    pairs = zip(others, _are_nonzero(*others), strict=True)
    return Value(high, *(own if is_nonzero else None for own, is_nonzero in pairs))


@fused
def _are_nonzero(*planes: Floats | None) -> tuple[Any, ...]:
    return tuple(own is not None and own.any() for own in planes)


@fused
def _enclose(*given: Value, links: Sequence[_Link]) -> tuple[Any, ...]:
    values, doubts = list(given), Doubts()
    for number, (step, operands, _) in enumerate(links):
        step = step._replace(number=number, doubts=doubts)
        found = rule_of(step.node).enclose(step, *(values[own] for own in operands))
        values.append(without_zeros(step, found))
    kept = (own for own, link in zip(values[len(given) :], links, strict=True) if link.is_kept)
    return tuple(kept), doubts.may_overflow, tuple(doubts.steps.items())


def enclose(
    steps: Sequence[Step], values: Mapping[int, Value], kept: Collection[int]
) -> list[Value]:
    """The values of those that are kept, in order. All the steps have one shape."""
    own, doubts = [step.number for step in steps], steps[0].doubts
    given = list({n: None for step in steps for n in step.node.operands if n not in own})
    places, links = {number: at for at, number in enumerate(given + own)}, []
    for step in steps:
        operands = tuple([places[n] for n in step.node.operands])
        links.append(_Link(step.bare, operands, step.number in kept))
    found, may_overflow, turned = _enclose(*[values[n] for n in given], links=tuple(links))
    doubts.may_overflow |= may_overflow
    doubts.steps.update((own[at], doubt) for at, doubt in turned)
    return list(found)
