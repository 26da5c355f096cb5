"""The roundings of values that a kernel stores in 16 bits, and reads again."""

from verify.graph.nodes import PRODUCTS, Graph, Node
from verify.graph.shortcuts.attention import weighings_of
from verify.graph.shortcuts.copies import NARROW, Copy, reading
from verify.numerics.formats import FLOAT16


def storing_products(graph: Graph) -> Graph:
    """Where a 16-bit product and an addend are rounded to 16 bits, so may the product be first.

    cuDNN adds a bias so, and cuBLAS does at some sizes.
    """
    nodes, copy = graph.nodes, Copy(graph)

    def is_product(number: int) -> bool:
        node = nodes[graph.behind(number, "view")]
        return node.primitive in PRODUCTS and node.options[0] == "16-bit"

    casts = (node for node in nodes if node.primitive == "cast" and node.format in NARROW)
    kinds = {graph.behind(node.operands[0], "view"): node.format for node in casts}
    kinds = {
        at: kind
        for at, kind in kinds.items()
        if (is_product(at) and len(nodes[at].operands) == 3)
        or (nodes[at].primitive == "add" and any(map(is_product, nodes[at].operands)))
    }

    def changed(number: int, node: Node) -> Node:
        if (kind := kinds.get(number)) is None:
            return copy.plain(node)
        if node.primitive == "add":
            terms = (
                copy.cast(n, kind) if is_product(n) else copy.numbers[n] for n in node.operands
            )
            return node._replace(operands=tuple(terms))
        *factors, addend = copy.plain(node).operands
        product = copy.add(node._replace(operands=tuple(factors)))
        stored = copy.add(Node("cast", (product,), node.shape, kind))
        return Node("add", (stored, addend), node.shape, node.format)

    return copy.made(changed) if kinds else graph


def reading_outputs(graph: Graph, count: int) -> Graph:
    """A backward pass may read its stored output, where one of the first outputs rounds a value.

    It may also keep attention's weights in float16, where they underflow.
    """

    def viewed(number: int) -> int:
        return graph.behind(number, "view")

    forward = set(graph.needed(graph.outputs[:count]))
    lasts = [graph.nodes[viewed(number)] for number in graph.outputs[:count]]
    lasts += [cast for _, cast in weighings_of(graph, forward) if cast.format == FLOAT16.name]
    stored = {
        viewed(node.operands[0]): node.format
        for node in lasts
        if node.primitive == "cast" and node.format in NARROW
    }
    # In a softmax that is written out, the gradient uses exp(x). A kernel has only its quotient.
    softmaxes = {
        node.operands[0]: number
        for number, node in ((number, graph.nodes[number]) for number in stored)
        if node.primitive == "divide"
        and graph.nodes[node.operands[0]].primitive == "exp"
        and graph.nodes[viewed(node.operands[1])][:2] == ("sum", node.operands[:1])
    }
    copy, casts = Copy(graph), dict[int, int]()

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

    return copy.made(lambda at, node: copy.plain(node) if at in forward else reading(node, read))
