"""The clamps and comparisons of a graph, and which of their sides an input seldom takes."""

from collections.abc import Mapping

import numpy as np

from verify.numerics.arrays import Floats
from verify.operations.reference.probes.uses import MASKED, POLES, Uses, work

_SELDOM = 1 / 32  # Of the elements. Fewer may be lost in a mean.
_MOST_WORK = 4e7  # A larger graph is not evaluated.

Side = tuple[int, bool]  # A node, and whether its first operand is the larger.


class Branches:
    def __init__(self, uses: Uses) -> None:
        self._uses, self._nodes = uses, uses.graph.nodes
        self._all = [
            at
            for at in uses.places_of("maximum", "less", "abs")
            if all(own < MASKED for own in self._limits(at))
        ]
        self.guards = set(filter(self._is_guard, self._all))
        self.is_measurable = work(uses.graph) <= _MOST_WORK

    def _limits(self, at: int) -> list[float]:
        return list(self._uses.numbers([self._nodes[at]]).values())

    def _is_guard(self, at: int) -> bool:
        """Whether it only keeps a log, a root, a divisor or an exp finite, or a gate below 1."""
        if self._nodes[at].primitive != "maximum":
            return False
        graph, found = self._uses.graph, self._uses.uses_of(at)
        clamped = graph.nodes[graph.behind(at, "view", "cast", "negate", "maximum")].primitive
        is_gate = clamped == "input" and "multiply" in found and max([0, *self._limits(at)]) <= 1
        return is_gate or clamped in ("log", "log1p") or bool(found & {*POLES, "exp"})

    @property
    def largest_limit(self) -> float:
        return max((own for at in self._all for own in self._limits(at)), default=0.0)

    def untaken(self, values: Mapping[str, Floats]) -> set[Side]:
        """If inputs took these values. Of a large graph, any side may be."""
        if not self.is_measurable or len(self.guards) == len(self._all):
            return {(at, side) for at in self._all for side in (False, True)}
        needed = sorted({own for at in self._all for own in self._nodes[at].operands})
        known, found = dict(zip(needed, self._uses.evaluated(needed, values), strict=True)), set()
        for at in self._all:
            a, b, *_ = *(known[own] for own in self._nodes[at].operands), np.zeros(())
            least = 0 if at in self.guards else _SELDOM
            found |= {
                (at, side) for side, x in ((False, a < b), (True, a > b)) if x.mean() <= least
            }
        return found
