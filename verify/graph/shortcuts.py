"""Adds the roundings that fused kernels make where a reference keeps more bits."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from verify.graph.nodes import Graph, Node
from verify.numerics.formats import BFLOAT16, FLOAT16

_NARROW = (BFLOAT16.name, FLOAT16.name)
_TO_LOGITS = ("view", "cast", "negate", "where", "add", "multiply", "divide", "tanh")


class _Copy:
    """A graph that is copied a node at a time, so that more can go between."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self.nodes, self.numbers = graph, list[Node](), list[int]()

    def add(self, node: Node) -> int:
        self.nodes.append(node)
        return len(self.nodes) - 1

    def cast(self, number: int, kind: str | None) -> int:
        return self.add(
            Node("cast", (self.numbers[number],), self._graph.nodes[number].shape, kind)
        )

    def made(self, operands: Callable[[int, Node], tuple[int, ...]]) -> Graph:
        for number, node in enumerate(self._graph.nodes):
            self.numbers.append(self.add(node._replace(operands=operands(number, node))))
        data = {self.numbers[number]: values for number, values in self._graph.data.items()}
        return Graph(self.nodes, data, [self.numbers[number] for number in self._graph.outputs])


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
    copy = _Copy(graph)

    def operands_of(number: int, node: Node) -> tuple[int, ...]:
        found = [copy.numbers[own] for own in node.operands]
        if kinds.get(number) in _NARROW:
            found[0] = copy.cast(node.operands[0], kinds[number])
        return tuple(found)

    return copy.made(operands_of) if kinds else graph


def saving_logsumexp(graph: Graph) -> Graph:
    """Attention's backward pass makes its weights anew, as exp(x - logsumexp(x)).

    Their sum then no longer cancels a rounding at the size m of the largest logit. So it is
    multiplied by exp(m - m), which is 1.
    """
    nodes = graph.nodes
    maxima = {own.total: own.top for own in _attentions(graph) if len(nodes[own.top].shape) > 2}
    copy, totals = _Copy(graph), dict[int, int]()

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

    return copy.made(lambda _, node: tuple(map(read, node.operands))) if maxima else graph


def reading_outputs(graph: Graph, count: int) -> Graph:
    """A backward pass may read its stored output, where one of the first outputs rounds a value."""

    def viewed(number: int) -> int:
        return graph.behind(number, "view")

    stored = {
        viewed(node.operands[0]): node.format
        for node in (graph.nodes[viewed(number)] for number in graph.outputs[:count])
        if node.primitive == "cast" and node.format in _NARROW
    }
    # In a softmax that is written out, the gradient uses exp(x). A kernel has only its quotient.
    softmaxes = {
        node.operands[0]: number
        for number, node in ((number, graph.nodes[number]) for number in stored)
        if node.primitive == "divide"
        and graph.nodes[node.operands[0]].primitive == "exp"
        and graph.nodes[viewed(node.operands[1])][:2] == ("sum", node.operands[:1])
    }
    forward = set(graph.needed(graph.outputs[:count]))
    copy, casts = _Copy(graph), dict[int, int]()

    def read(number: int) -> int:
        if number not in forward or number in casts:
            return casts.get(number, copy.numbers[number])
        if kind := stored.get(viewed(number)):
            casts[number] = copy.cast(number, kind)
        elif number in softmaxes:
            quotient = graph.nodes[softmaxes[number]]
            operands = read(softmaxes[number]), copy.numbers[quotient.operands[1]]
            casts[number] = copy.add(quotient._replace(primitive="multiply", operands=operands))
        return casts.get(number, copy.numbers[number])

    def operands_of(number: int, node: Node) -> tuple[int, ...]:
        return tuple(map(copy.numbers.__getitem__ if number in forward else read, node.operands))

    return copy.made(operands_of)
