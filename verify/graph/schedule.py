"""The order in which a graph is run: which steps share a loop, and when each value is freed."""

from collections import defaultdict
from types import ModuleType
from typing import NamedTuple

from verify.graph import chains, one_word
from verify.graph.nodes import PASSED, SAME_AXES, Graph, by_structure
from verify.graph.rounding import Declared, Step
from verify.graph.rules import rule_of

# Smaller steps are fused one by one, with the same bits, so that all graphs share their code.
_CHAINED, _LONGEST = 1 << 16, 24


class Group(NamedTuple):
    steps: list[Step]
    kept: list[Step]  # Those that are used later.
    freed: list[int]  # The earlier nodes that it is the last to use.
    chain: chains.Chain | None  # If its steps are one loop. Otherwise it has one step.


@by_structure
def schedule(graph: Graph, declared: Declared, words: ModuleType, is_fused: bool) -> list[Group]:
    steps = _steps(graph, declared, words)
    groups = _chained(steps) if is_fused else [[step] for step in steps]
    last_use = {n: at for at, own in enumerate(groups) for step in own for n in step.node.operands}
    last_use |= dict.fromkeys(graph.outputs, len(groups))
    found, freed = [], defaultdict[int, list[int]](list)
    for at, group in enumerate(groups):
        kept = {step.number: step for step in group if last_use[step.number] > at}
        for number in kept:
            freed[last_use[number]].append(number)
        chain = chains.chain_of(group, kept) if is_fused and _fuses(group[0]) else None
        found.append(Group(group, list(kept.values()), freed[at], chain))
    return found


def _steps(graph: Graph, declared: Declared, words: ModuleType) -> list[Step]:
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
        steps.append(Step(number, node, declared, words, number in last, follows, number in viewed))
    return steps


def _fuses(step: Step) -> bool:
    name = step.node.primitive
    is_one_word = step.words is one_word or name == "cast"  # A cast leaves its centre alone.
    is_elementwise = name in SAME_AXES or (step.node.operands and rule_of(step.node).is_elementwise)
    return bool(is_elementwise) and is_one_word


def _chained(steps: list[Step]) -> list[list[Step]]:
    """Large elementwise steps of one shape wait until another step needs one of them."""
    groups, chain = list[list[Step]](), dict[int, Step]()
    for step in steps:
        is_link = step.node.size >= _CHAINED and _fuses(step)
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
