"""Which indices a sort, a top-k or an argmax may give at a tie.

A ball around an index holds all that lie between its rivals. So a result's indices are also judged
by the elements that they point to.
"""

import numpy as np
from numpy.typing import NDArray

from verify.backends.cpu import Cpu
from verify.graph import interpreter
from verify.graph.nodes import Graph, Node
from verify.graph.rules.steps import width
from verify.graph.values import PLAUSIBLE, known
from verify.numerics.arrays import Floats, beside, host
from verify.operations.reference.evaluation import Evaluation


def index_deviations(
    evaluation: Evaluation, number: int, deviation: Floats, result: Floats
) -> Floats:
    """0 where this result's index is no rival or is given twice; infinite if that is not known."""
    graph = evaluation.trace.graph
    needed = graph.needed([output := graph.outputs[number]])
    y, truth, own = (
        host(x).reshape(-1)
        for x in (result, evaluation.values[number].high, evaluation.own[number])
    )
    if (y == truth).all() or not any(graph.nodes[n].primitive == "argsort" for n in needed):
        return deviation
    found: Floats = host(deviation).reshape(-1).copy()
    if (order := _order_behind(graph, output)) is None:
        found[(found > 0) & (y != own)] = np.inf
    else:
        found[~_are_rivals(evaluation, output, order, y)] = 0.0
    placed: Floats = beside(found.reshape(deviation.shape), deviation)
    return placed


def _order_behind(graph: Graph, number: int) -> int | None:
    """The `argsort` whose elements this node only moves, negates and adds constants to."""
    from_data = graph.from_inputs()
    while (node := graph.nodes[number]).primitive != "argsort":
        moving = [own for own in node.operands if own in from_data]
        is_move = node.primitive in ("view", "gather", "negate") and moving == [node.operands[0]]
        if not (is_move or (node.primitive == "add" and len(moving) == 1)):
            return None
        (number,) = moving
    return number


def _are_rivals(evaluation: Evaluation, output: int, order: int, y: Floats) -> NDArray[np.bool_]:
    """A kernel's k-th smallest key lies between the k-th smallest of each end of the balls."""
    graph = evaluation.trace.graph
    node = graph.nodes[order]

    def output_for(indices: Floats) -> Floats:
        nodes = [*graph.nodes[:order], Node("constant", (), node.shape), *graph.nodes[order + 1 :]]
        data = graph.data | {order: np.broadcast_to(indices, node.size).reshape(node.shape)}
        (value,) = interpreter.enclose(Graph(nodes, data, [output]), Cpu())
        return value.high.reshape(-1)

    offset, length = output_for(np.zeros(1)), node.shape[-1]
    sign = output_for(np.ones(1)) - offset
    places = ((output_for(np.arange(node.size, dtype=float)) - offset) * sign).astype(np.intp)
    index = (y - offset) * sign
    chosen = places - places % length + np.clip(index, 0, length - 1).astype(np.intp)

    (keys,) = evaluation.enclose(graph._replace(outputs=list(node.operands)))
    _, _, radius, reach, variance = (keys := keys.moved(host)).filled()
    spread = width(keys, np.fmin(PLAUSIBLE * np.sqrt(variance) + radius, reach))
    lower, upper = np.fmax(known(keys.high) - spread, -np.inf), known(keys.high + spread)
    least, most = (np.sort(end, axis=-1).reshape(-1)[places] for end in (lower, upper))
    fits = (lower.reshape(-1)[chosen] <= most) & (upper.reshape(-1)[chosen] >= least)
    takers = np.bincount(np.unique(np.stack([chosen, places]), axis=1)[0])
    found: NDArray[np.bool_] = fits & (takers[chosen] == 1) & (index >= 0) & (index < length)
    return found
