"""The clamps and comparisons of a graph, and which of their sides an input seldom takes."""

from collections.abc import Mapping

import numpy as np

from verify.graph.nodes import FUNCTIONS, PRODUCTS
from verify.numerics.arrays import Floats
from verify.operations.reference.probes.uses import MASKED, POLES, Uses, work

_SELDOM = 1 / 32  # Of the elements. Fewer may be lost in a mean.
_MOST_WORK = 4e7  # A larger graph is not evaluated.
_FARTHEST = 65504  # The end of float16. A limit beyond it stands for infinity.
_CLAMPING = ("view", "cast", "negate", "maximum")

Side = tuple[int, bool]  # A node, and whether its first operand is the larger.


class Branches:
    def __init__(self, uses: Uses) -> None:
        self._uses, self._nodes = uses, uses.graph.nodes
        # Only without these can inputs be as large as any limit, and nothing else overflow.
        self.is_elementwise = not uses.steps_of("sum", "cumsum", *PRODUCTS, *FUNCTIONS)
        self._all = list(filter(self._is_in_reach, uses.places_of("maximum", "less", "abs")))
        clamps = [at for at in self._all if self._nodes[at].primitive == "maximum"]
        # What may be a gate: it has a limit in (0, 1], and none below 0.
        self._shares = {self._clamped(at) for at in clamps if 0 < self._limit(at) <= 1}
        self._shares -= {self._clamped(at) for at in clamps if self._has_negative_floor(at)}
        self.guards = set(filter(self._is_guard, self._all))
        self.is_measurable = work(uses.graph) <= _MOST_WORK

    def _limit(self, at: int) -> float:
        """The size of the number with which it compares, or else 0."""
        return max(self._uses.numbers([self._nodes[at]]).values(), default=0.0)

    def _is_in_reach(self, at: int) -> bool:
        limit, is_clamp = self._limit(at), self._nodes[at].primitive == "maximum"
        return limit < MASKED or (is_clamp and self.is_elementwise and limit <= _FARTHEST)

    def _clamped(self, at: int) -> int:
        return self._uses.graph.behind(at, *_CLAMPING)

    def _has_negative_floor(self, at: int) -> bool:
        """Whether it is max(x, c) with c < 0. An upper limit is -max(-x, -c)."""
        x, c = self._nodes[at].operands
        limit = self._uses.graph.data.get(self._uses.source(c))
        return limit is not None and self._sign(x) > 0 > self._sign(c) * float(limit.min())

    def _sign(self, at: int) -> int:
        """-1 if what it clamps is negated on the way."""
        primitive, operands, *_ = self._nodes[at]
        if primitive not in _CLAMPING:
            return 1
        return self._sign(operands[0]) * (-1 if primitive == "negate" else 1)

    def _is_guard(self, at: int) -> bool:
        """Whether it only keeps a log, a root, a divisor or an exp finite, or a gate in [0, 1]."""
        if self._nodes[at].primitive != "maximum":
            return False
        found, clamped = self._uses.uses_of(at), self._nodes[self._clamped(at)].primitive
        is_share = self._clamped(at) in self._shares and self._limit(at) <= 1
        is_gate = clamped == "input" and "multiply" in found and is_share
        return is_gate or clamped in ("log", "log1p") or bool(found & {*POLES, "exp"})

    @property
    def largest_limit(self) -> float:
        return max(map(self._limit, self._all), default=0.0)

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
