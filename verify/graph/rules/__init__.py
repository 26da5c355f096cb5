"""One rule for each primitive. It gives, side by side, every meaning that the primitive has."""

from verify.graph.nodes import Node
from verify.graph.rules import casts, counted, elementwise, moves, orders, steps, sums
from verify.graph.rules.rule import Rule

RULES: dict[str, Rule] = (
    moves.RULES | casts.RULES | elementwise.RULES | steps.RULES | orders.RULES | sums.RULES
)


def rule_of(node: Node) -> Rule:
    return (RULES if node.roundings is None else counted.RULES)[node.primitive]
