"""Adds the roundings that real kernels make where a reference keeps more bits."""

from verify.graph.nodes import Graph, by_structure
from verify.graph.shortcuts.attention import saving_logsumexp, scaling_queries, summing_outputs
from verify.graph.shortcuts.stores import reading_outputs, storing_gradients, storing_products


def with_shortcuts(graph: Graph, count: int, is_narrow: bool, has_gradients: bool) -> Graph:
    """The function returns the first outputs. `is_narrow` says that one has at most 16 bits."""
    found = _rewritten(graph, count, is_narrow, has_gradients)
    leaves = (number for number, node in enumerate(found.nodes) if not node.operands)
    data = (graph.data[number] for number in sorted(graph.data))
    return found._replace(data=dict(zip(leaves, data, strict=True)))


@by_structure
def _rewritten(graph: Graph, count: int, is_narrow: bool, has_gradients: bool) -> Graph:
    """It has the same inputs and constants, in the same order."""
    graph = storing_products(scaling_queries(graph) if is_narrow else graph, count)
    if not has_gradients:
        return graph
    graph = reading_outputs(summing_outputs(graph, count), count)
    return storing_gradients(saving_logsumexp(graph), count)
