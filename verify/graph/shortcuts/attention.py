"""The roundings of fused attention."""

import functools
import itertools
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from verify.graph.nodes import Graph, Node, Shape, contiguous
from verify.graph.shortcuts.copies import NARROW, Copy, reading

_SCALINGS = ("view", "update", "cast", "negate", "where", "multiply", "divide")
_TO_LOGITS = (*_SCALINGS, "add", "tanh")
_TO_MAXIMA = (*_TO_LOGITS, "shift", "maximum")


class _Softmax(NamedTuple):
    total: int  # The node of its sums.
    top: int | None  # That of its maxima, if it subtracts them.
    products: list[tuple[int, bool]]  # Those that make its logits, and whether each is then scaled.


class Weighing(NamedTuple):
    """A product of attention's weights with its values."""

    number: int
    side: int  # Which operand has the weights.
    cast: Node  # Theirs, to 16 bits.


def _softmaxes(graph: Graph) -> Iterator[_Softmax]:
    """Each sum of exponentials."""
    nodes, is_data = graph.nodes, graph.from_inputs()
    for number, node in enumerate(nodes):
        if node.primitive != "sum":
            continue
        terms = nodes[graph.behind(node.operands[0], "view", "cast", "negate")]
        if terms.primitive == "exp":
            behind = _behind(graph, terms.operands[0], _TO_MAXIMA)
            # Under vmap the axes may be reordered between the maxima and the shift.
            tops, shifts = (
                [n for n in behind if (nodes[n].primitive, nodes[n].shape) == (name, node.shape)]
                for name in ("max", "shift")
            )
            products = list(_products_behind(graph, terms.operands[0], is_data))
            yield _Softmax(number, max(tops or shifts, default=None), products)


def _products_behind(graph: Graph, logits: int, is_data: set[int]) -> Iterator[tuple[int, bool]]:
    """Those that make the logits, each with whether a constant scales it on the way."""
    pending = [(logits, False)]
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


def _behind(graph: Graph, number: int, primitives: Collection[str]) -> set[int]:
    """This node, and all that reach it through such steps alone."""
    found, pending = {number}, [number]
    while pending:
        if (node := graph.nodes[pending.pop()]).primitive in primitives:
            pending += set(node.operands) - found
            found.update(node.operands)
    return found


def _rows(graph: Graph) -> set[int]:
    return {graph.nodes[own.total].size for own in _softmaxes(graph)}


def weighings_of(graph: Graph, forward: Iterable[int]) -> Iterator[Weighing]:
    nodes, rows = graph.nodes, _rows(graph)
    for number, side in itertools.product(forward if rows else (), (0, 1)):
        node = nodes[number]
        if node.primitive == "matmul" and node.size // node.shape[-1 - side] in rows:
            cast = nodes[graph.behind(weights := node.operands[side], "view")]
            steps = {nodes[own].primitive for own in _behind(graph, weights, _SCALINGS)}
            if cast.primitive == "cast" and cast.format in NARROW and "exp" in steps:
                yield Weighing(number, side, cast)


def scaling_queries(graph: Graph) -> Graph:
    """Attention with a 16-bit result may fold its scale into its queries, and round them again."""
    nodes, kinds = graph.nodes, dict[int, str | None]()
    for number, is_scaled in (pair for own in _softmaxes(graph) for pair in own.products):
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
    maxima = {
        total: top
        for total, top, products in _softmaxes(graph)
        if products and top and len(nodes[top].shape) > 2
    }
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


def _swapped(shape: Shape) -> Shape:
    return (*shape[:-2], shape[-1], shape[-2])


def summing_outputs(graph: Graph, count: int) -> Graph:
    """Attention's backward pass takes the row sums of P dP as those of dO O, from its stored O.

    `formulas.softmax_gradient` does so where a softmax meets the values at once. For any other way
    to write it, dP gains the row sums of dO (rounded O - O) on its way to such a sum. They are 0.
    """
    nodes, forward = graph.nodes, set(graph.needed(graph.outputs[:count]))

    def key(values: int, side: int, shape: Shape) -> tuple[int, int, Shape]:
        return side, graph.behind(values, "view", "cast"), shape

    weighings = {
        key(nodes[own.number].operands[1 - own.side], own.side, nodes[own.number].shape): own
        for own in weighings_of(graph, sorted(forward))
    }
    copy, sources, reached = Copy(graph), dict[int, tuple[Weighing, int]](), set[int]()
    for number, node in enumerate(nodes if weighings else ()):
        if node.primitive == "matmul" and number not in forward:
            for side in (0, 1):  # That of dO.
                shape, values = nodes[node.operands[side]].shape, node.operands[1 - side]
                # Either dO is in the weights' place and the values are transposed, or dO is.
                own = weighings.get(key(values, side, shape))
                other = weighings.get(key(values, 1 - side, _swapped(shape)))
                if own and values != nodes[own.number].operands[1 - side]:
                    sources[number] = own, side
                elif other and values == nodes[other.number].operands[side]:
                    sources[number] = other, side
            if number in sources:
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
        ((output, weights_side, cast), side), kind = sources[number], node.format
        shape, d_output = nodes[output].shape, copy.numbers[node.operands[side]]
        exact = copy.add(Node("negate", (copy.numbers[output],), shape))
        error = copy.add(Node("add", (copy.cast(output, cast.format), exact), shape, kind))
        if side != weights_side:
            place, shape = (0, *_swapped(contiguous(shape))), _swapped(shape)
            error = copy.add(Node("view", (error,), shape, None, place))
        terms, axis = (
            copy.add(Node("multiply", (d_output, error), shape, kind)),
            len(shape) - 1 - side,
        )
        total = copy.add(
            Node("sum", (terms,), (*shape[:axis], 1, *shape[axis + 1 :]), kind, (axis,))
        )
        return copy.add(Node("add", (copy.numbers[number], total), node.shape, kind))

    rows = _rows(graph) if sources else set()

    def changed(_: int, node: Node) -> Node:
        is_of_rows = node.primitive == "sum" and node.size in rows
        return reading(node, read) if is_of_rows else copy.plain(node)

    return copy.made(changed) if sources else graph
