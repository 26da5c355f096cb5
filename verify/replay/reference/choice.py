"""Which witnessed elements a replay recomputes.

The prover makes the same walk, to learn which nodes and leaves to store. So a witness that lacks
one is damaged, and one that gives up on an element holds enough to show that it does not fit.
"""

from collections.abc import Callable, Sequence

from verify.replay.reference.cones import Cones
from verify.replay.reference.decimals import FUNCTION_COSTS, Decimals
from verify.replay.reference.steps import Span, number
from verify.replay.reference.values import Values
from verify.replay.reference.walk import Node
from verify.replay.shapes import GRAPH_LEAF_WORK, GRAPH_NODE_WORK, GRAPH_WORK

_LARGEST_BATCH = 64  # Elements are unfolded together, as that is faster.


class Choice:
    """The leading elements of one output whose whole cones fit its even share of the cap."""

    def __init__(
        self,
        node: Callable[[int], Node],
        leaves: Callable[[int, Sequence[int]], list[float]],
        output: int,
        wanted: list[int],
        output_count: int,
    ) -> None:
        numbers = Decimals()
        costs = FUNCTION_COSTS | {"source": GRAPH_LEAF_WORK, "node": GRAPH_NODE_WORK}
        self._values = Values(numbers, lambda *at: [number(numbers, x) for x in leaves(*at)])
        self._cones = cones = Cones(node, self._indices, costs, GRAPH_WORK // output_count)
        count = needed = 0
        while batch := wanted[count : count + min(max(count, 1), _LARGEST_BATCH)]:
            if not cones.fits(output, batch):
                break
            count, needed = count + len(batch), len(cones.steps)
        self.steps = cones.steps[:needed]
        self._slots = {flat: cones.reached[output][flat] for flat in wanted[:count]}

    def _indices(self, _node: int, _flats: list[int], slots: list[int]) -> list[Span | None]:
        self._values.run(self._cones.steps)
        return list(map(self._values.span, slots))

    def truths(self) -> dict[int, Span | None]:
        """By flat index. None where the intervals grew too wide to say anything."""
        self._values.run(self.steps)
        return {flat: self._values.truth(slot) for flat, slot in self._slots.items()}
