"""What a kernel may lose by taking a recurrence in chunks.

Such a kernel takes differences of running sums, and turns sums of outer products into products of
matrices, on tensor cores. So each element errs by a few roundings at the size of the whole result,
even where the reference gives an exact zero. The factors here are margins, like `rounding.margin`.
"""

import math
from collections import Counter

import numpy as np

from verify.graph.builder import narrowest
from verify.graph.nodes import TRUTHS, Graph, Node, by_structure
from verify.graph.rounding import ALL_FORMATS, Declared
from verify.graph.values import VAST, Value, choose, or_zero, up
from verify.numerics.arrays import Floats, finite_or_zero
from verify.numerics.formats import FLOAT32, INTEGER

_STEPS = 12  # A loop has at least so many additions of one shape, each after the other.
_TO_INTEGERS = (*TRUTHS, "argsort")
_WORST, _EXPECTED = 16, 0.75
_MASKED = 4096  # Times the lower quartile of the sizes.


@by_structure
def units(graph: Graph, declared: Declared) -> list[float]:
    """For each output, the relative size of one such rounding, or 0 if it is no recurrence's."""
    depths, behind_states = graph.depths(), _behind_states(graph)

    def unit(number: int) -> float:
        chain = [graph.nodes[number]]
        while chain[-1].operands:
            chain.append(graph.nodes[max(chain[-1].operands, key=depths.__getitem__)])
        last = next((own for own in chain if own.format or own.primitive in _TO_INTEGERS), None)
        if not last or last.format in (None, INTEGER.name) or last.roundings is not None:
            return 0.0
        steps = Counter(own.shape for own in chain if own.primitive == "add")
        # What holds of the first output holds of the gradients, whose own form may not show it.
        has_products = bool(behind_states & {number, graph.outputs[0]})
        is_scan = any(own.primitive == "cumsum" for own in chain)
        if not (has_products or is_scan or max(steps.values(), default=0) >= _STEPS):
            return 0.0
        names = {graph.nodes[own].format for own in graph.needed([number])} - {INTEGER.name}
        kinds = [ALL_FORMATS[name] for name in names if name]
        widest = max(kinds, key=lambda kind: kind.precision)
        narrow = narrowest(kinds) or declared.matmul
        return narrow.unit if narrow and has_products and widest is FLOAT32 else 4 * widest.unit

    return list(map(unit, graph.outputs))


def _behind_states(graph: Graph) -> set[int]:
    """The nodes that depend on a product of data with a sum of outer products, as q S does."""
    data, outer, summed, found = graph.from_inputs(), set[int](), set[int](), set[int]()
    for number, node in enumerate(graph.nodes):
        name, operands = node.primitive, node.operands
        is_product = name in ("multiply", "matmul") and data.issuperset(operands[:2])
        is_sum, is_kept = name in ("add", "sum", "cumsum"), name in ("multiply", "view", "cast")
        if found.intersection(operands) or (is_product and summed.intersection(operands)):
            found.add(number)
        elif summed.intersection(operands) and (is_sum or is_kept):
            summed.add(number)
        elif outer.intersection(operands) and (is_sum or is_kept):
            (summed if is_sum else outer).add(number)
        elif is_product:
            a, b = (graph.nodes[own] for own in operands[:2])
            has_one_term = name == "multiply" or a.shape[-1] == 1
            if has_one_term and max(_distinct(a), _distinct(b)) < node.size:
                outer.add(number)
    return found


def _distinct(node: Node) -> int:
    if node.primitive != "view":
        return node.size
    return math.prod(n for n, step in zip(node.shape, node.options[1:], strict=True) if step)


def deviation(x: Floats, unit: float) -> Floats:
    """For normal numbers, both quantiles give the RMS. The upper one follows heavy tails, and
    leaves out masks."""
    size = np.abs(finite_or_zero(x))
    ranked, typical = np.sort(size[size > 0]), 0.0
    if len(ranked):
        low = float(ranked[len(ranked) // 4])
        high = float(ranked[int(0.9 * int(np.count_nonzero(ranked / _MASKED < low)))])
        typical = max(3 * low, 0.6 * high)
    found: Floats = _EXPECTED * unit * np.hypot(size, typical)
    return found


def widened(x: Value, unit: float) -> Value:
    largest = float(np.abs(finite_or_zero(x.high)).max())
    worst = choose(np.isfinite(x.high), _WORST * unit * largest, 0.0)
    variance = np.fmin(or_zero(x.variance) + deviation(x.high, unit) ** 2, VAST)
    return x._replace(reach=up(or_zero(x.reach) + worst), variance=variance)
