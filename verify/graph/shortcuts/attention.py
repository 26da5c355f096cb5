"""The roundings of fused attention."""

import functools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from verify.graph.nodes import Graph, Node
from verify.graph.shortcuts.copies import NARROW, Copy, reading

_SCALINGS = ("view", "update", "cast", "negate", "where", "multiply", "divide")
_TO_LOGITS = (*_SCALINGS, "add", "tanh")


class _Softmax(NamedTuple):
    total: int  # The node of its sums.
    top: int  # That of its maxima.
    products: list[tuple[int, bool]]  # Those that make its logits, and whether each is then scaled.


def _attentions(graph: Graph) -> Iterator[_Softmax]:
    """Each softmax of a product."""
    nodes, is_data = graph.nodes, graph.from_inputs()

    def behind(number: int) -> int:
        return graph.behind(number, "view", "cast", "negate", "shift")

    for number, node in enumerate(nodes):
        if node.primitive != "sum" or nodes[terms := behind(node.operands[0])].primitive != "exp":
            continue
        *logits, top = nodes[behind(nodes[terms].operands[0])].operands or (number,)
        is_shifted = nodes[top := behind(top)].primitive == "max" and nodes[top].shape == node.shape
        if is_shifted and (products := list(_products_behind(graph, logits, is_data))):
            yield _Softmax(number, top, products)


def _products_behind(
    graph: Graph, logits: list[int], is_data: set[int]
) -> Iterator[tuple[int, bool]]:
    """Those that make the logits, each with whether a constant scales it on the way."""
    pending = [(own, False) for own in logits]
    seen = set(pending)
    while pending:
        number, is_scaled = pending.pop()
        primitive, operands, *_ = graph.nodes[number]
        if primitive == "matmul":
            yield number, is_scaled
        elif primitive in _TO_LOGITS:
            is_scaled |= primitive in ("multiply", "divide") and not is_data.issuperset(operands)
            pending += (found := {(own, is_scaled) for own in operands} - seen)
            seen |= found


def _scaled(graph: Graph, number: int) -> set[int]:
    """This node, and all that reach it by moves, masks and factors alone."""
    found, pending = {number}, [number]
    while pending:
        if (node := graph.nodes[pending.pop()]).primitive in _SCALINGS:
            pending += set(node.operands) - found
            found.update(node.operands)
    return found


def weighings_of(graph: Graph, forward: Iterable[int]) -> Iterator[tuple[int, Node]]:
    """Each product of attention's weights with its values, and the weights' cast to 16 bits."""
    nodes = graph.nodes
    rows = {nodes[own.total].size for own in _attentions(graph)}
    for number in forward if rows else ():
        if (node := nodes[number]).primitive == "matmul" and node.size // node.shape[-1] in rows:
            cast = nodes[graph.behind(node.operands[0], "view")]
            steps = {nodes[own].primitive for own in _scaled(graph, node.operands[0])}
            if cast.primitive == "cast" and cast.format in NARROW and "exp" in steps:
                yield number, cast


def scaling_queries(graph: Graph) -> Graph:
    """Attention with a 16-bit result may fold its scale into its queries, and round them again."""
    nodes, kinds = graph.nodes, dict[int, str | None]()
    for number, is_scaled in (pair for own in _attentions(graph) for pair in own.products):
        query = nodes[nodes[number].operands[0]]
        while query.format is None and query.operands:
            query = nodes[query.operands[0]]
        # One that is computed is rounded already.
        if is_scaled and nodes[number].options == ("16-bit",) and query.primitive == "input":
            kinds[number] = query.format
    copy = Copy(graph)

    def changed(number: int, node: Node) -> Node:
        if kinds.get(number) not in NARROW:
            return copy.plain(node)
        query = copy.cast(node.operands[0], kinds[number])
        return node._replace(operands=(query, *copy.plain(node).operands[1:]))

    return copy.made(changed) if kinds else graph


def saving_logsumexp(graph: Graph) -> Graph:
    """Attention's backward pass makes its weights anew, as exp(x - logsumexp(x)).

    Their sum then no longer cancels a rounding at the size m of the largest logit. So it is
    multiplied by exp(m - m), which is 1.
    """
    nodes = graph.nodes
    maxima = {own.total: own.top for own in _attentions(graph) if len(nodes[own.top].shape) > 2}
    copy, totals = Copy(graph), dict[int, int]()

    def read(number: int) -> int:
        if number in maxima and number not in totals:
            _, _, shape, kind, *_ = nodes[number]
            shift = copy.add(Node("shift", (copy.numbers[maxima[number]],), shape))
            zero = copy.add(
                Node("add", (shift, copy.add(Node("negate", (shift,), shape))), shape, kind)
            )
            one = copy.add(Node("exp", (zero,), shape, kind))
            totals[number] = copy.add(Node("multiply", (copy.numbers[number], one), shape, kind))
        return totals.get(number, copy.numbers[number])

    return copy.made(lambda _, node: reading(node, read)) if maxima else graph


def summing_outputs(graph: Graph, count: int) -> Graph:
    """Attention's backward pass takes the row sums of P dP as those of dO O, from its stored O.

    `formulas.softmax_gradient` does so where a softmax meets the values at once. For any other way
    to write it, dP gains the row sums of dO (rounded O - O) on its way to such a sum. They are 0.
    """
    nodes, forward = graph.nodes, set(graph.needed(graph.outputs[:count]))
    weighings = {
        (graph.behind(nodes[own].operands[1], "view", "cast"), nodes[own].shape): (own, cast.format)
        for own, cast in weighings_of(graph, sorted(forward))
    }
    copy, sources, reached = Copy(graph), dict[int, tuple[int, str | None]](), set[int]()
    for number, node in enumerate(nodes if weighings else ()):
        if node.primitive == "matmul" and number not in forward:
            d_output, values = node.operands[:2]
            found = weighings.get((graph.behind(values, "view", "cast"), nodes[d_output].shape))
            if found and values != nodes[found[0]].operands[1]:  # They are transposed.
                sources[number] = found
                reached.add(number)
        elif node.primitive in (*_SCALINGS, "add") and reached.intersection(node.operands):
            reached.add(number)

    @functools.cache
    def read(number: int) -> int:
        node = nodes[number]
        if number not in reached:
            return copy.numbers[number]
        if number not in sources:
            return copy.add(reading(node, read))
        (output, stored), d_output, kind = sources[number], node.operands[0], node.format
        exact = copy.add(Node("negate", (copy.numbers[output],), shape := nodes[output].shape))
        error = copy.add(Node("add", (copy.cast(output, stored), exact), shape, kind))
        terms = copy.add(Node("multiply", (copy.numbers[d_output], error), shape, kind))
        total = copy.add(Node("sum", (terms,), (*shape[:-1], 1), kind, (len(shape) - 1,)))
        return copy.add(Node("add", (copy.numbers[number], total), node.shape, kind))

    def changed(_: int, node: Node) -> Node:
        is_of_rows = node.primitive == "sum" and node.options == (len(node.shape) - 1,)
        return reading(node, read) if is_of_rows else copy.plain(node)

    return copy.made(changed) if sources else graph
