"""Adds the roundings that real kernels make where a reference keeps more bits."""

from verify.graph.nodes import Graph
from verify.graph.shortcuts.attention import saving_logsumexp, scaling_queries, summing_outputs
from verify.graph.shortcuts.stores import reading_outputs, storing_products


def with_shortcuts(graph: Graph, is_narrow: bool, returned: int | None) -> Graph:
    """`is_narrow` says that the result has at most 16 bits. Gradients follow the first `returned`
    outputs, unless that is None."""
    if is_narrow:
        graph = storing_products(scaling_queries(graph))
    if returned is None:
        return graph
    return saving_logsumexp(reading_outputs(summing_outputs(graph, returned), returned))
