"""What a kernel may lose by taking a reference's loop in chunks.

Such a kernel makes products of matrices out of the steps, on tensor cores, and takes differences of
running sums. So each element errs by a few roundings at the size of the whole result, even where
the loop itself gives an exact zero. The factors here are margins, like `rounding.margin`.
"""

from collections import Counter

import numpy as np

from verify.graph.builder import narrowest
from verify.graph.nodes import Graph
from verify.graph.rounding import ALL_FORMATS, Declared
from verify.graph.values import VAST, Value, choose, or_zero, up
from verify.numerics.arrays import Floats
from verify.numerics.formats import FLOAT32, INTEGER

_STEPS = 12  # A loop has at least so many additions of one shape, each after the other.
_TO_INTEGERS = ("less", "equal", "isnan", "is_max", "argsort")
_WORST, _EXPECTED = 16, 0.5


def units(graph: Graph, declared: Declared) -> list[float]:
    """For each output, the relative size of one such rounding, or 0 if no loop leads to it."""
    depths = graph.depths()
    return [_unit(graph, declared, depths, number) for number in graph.outputs]


def _unit(graph: Graph, declared: Declared, depths: list[int], number: int) -> float:
    chain = [graph.nodes[number]]
    while chain[-1].operands:
        chain.append(graph.nodes[max(chain[-1].operands, key=depths.__getitem__)])
    steps = Counter(node.shape for node in chain if node.primitive == "add")
    last = next((node for node in chain if node.format or node.primitive in _TO_INTEGERS), None)
    if max(steps.values(), default=0) < _STEPS or not last or last.format in (None, INTEGER.name):
        return 0.0
    cone = [graph.nodes[own] for own in graph.needed([number])]
    kinds = {ALL_FORMATS[node.format] for node in cone if node.format} - {INTEGER}
    widest = max(kinds, key=lambda kind: kind.precision)
    has_products = any(node.primitive in ("multiply", "matmul") for node in cone)
    narrow = narrowest(list(kinds)) or declared.matmul
    return narrow.unit if narrow and has_products and widest is FLOAT32 else 4 * widest.unit


def _sizes(x: Floats) -> Floats:
    return choose(np.isfinite(x), np.abs(x), 0.0)


def deviation(x: Floats, unit: float) -> Floats:
    """Three lower quartiles are the RMS of normal numbers, and no mask or outlier moves that."""
    size = _sizes(x)
    ranked = np.sort(size[size > 0])
    typical = 3 * float(ranked[len(ranked) // 4]) if len(ranked) else 0.0
    found: Floats = _EXPECTED * unit * np.hypot(size, typical)
    return found


def widened(x: Value, unit: float) -> Value:
    worst = choose(np.isfinite(x.high), _WORST * unit * float(_sizes(x.high).max()), 0.0)
    variance = np.fmin(or_zero(x.variance) + deviation(x.high, unit) ** 2, VAST)
    return x._replace(reach=up(or_zero(x.reach) + worst), variance=variance)
