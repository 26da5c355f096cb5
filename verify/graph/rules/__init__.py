"""One rule for each primitive. It gives, side by side, every meaning that the primitive has."""

from verify.graph.rules import casts, elementwise, moves, orders, steps, sums
from verify.graph.rules.rule import Rule

RULES: dict[str, Rule] = (
    moves.RULES | casts.RULES | elementwise.RULES | steps.RULES | orders.RULES | sums.RULES
)
