"""The roundings of values that a kernel stores in 16 bits, and reads again."""

from verify.graph.nodes import FUNCTIONS, PRODUCTS, Graph, Node
from verify.graph.shortcuts.attention import weighings_of
from verify.graph.shortcuts.copies import NARROW, Copy, reading
from verify.numerics.formats import FLOAT16

_ELEMENTWISE = (
    "view",
    "negate",
    "abs",
    "add",
    "multiply",
    "divide",
    "maximum",
    "where",
    "less",
    "cast",
    *(own for own in FUNCTIONS if own not in ("sin", "cos")),  # A rounded angle is a known fault.
)


def storing_products(graph: Graph, count: int) -> Graph:
    """A product of 16-bit numbers may be stored in 16 bits, if all that is made of it is too.

    Only elementwise steps may lie between, as a bias and an activation do behind cuDNN. Among
    gradients, which follow the first outputs, only an addition may.
    """
    nodes, forward = graph.nodes, set(graph.needed(graph.outputs[:count]))
    # For each node, the type that all its uses come to, or None if one of them keeps more bits.
    kinds: dict[int, str | None] = dict.fromkeys(graph.outputs)
    unstored = set[int]()
    for number in reversed(range(len(nodes))):
        node, kind = nodes[number], kinds.get(number)
        if node.primitive == "cast" and node.format in NARROW:
            kind = node.format
        elif node.primitive not in (_ELEMENTWISE if number in forward else ("view", "add")):
            kind = None
        elif node.primitive != "view" or number in unstored:
            unstored.update(node.operands)
        for own in node.operands:
            if number in forward or own not in forward:
                kinds[own] = kind if kinds.get(own, kind) == kind else None
    stored = {
        number: kind
        for number, kind in kinds.items()
        if kind and nodes[number].primitive in PRODUCTS and nodes[number].options[0] == "16-bit"
        if number in unstored or len(nodes[number].operands) == 3
    }
    copy = Copy(graph)

    def changed(number: int, node: Node) -> Node:
        if number not in stored:
            return copy.plain(node)
        a, b, *addend = copy.plain(node).operands
        cast = Node("cast", (copy.add(node._replace(operands=(a, b))),), node.shape, stored[number])
        return Node("add", (copy.add(cast), *addend), node.shape, node.format) if addend else cast

    return copy.made(changed) if stored else graph


def storing_gradients(graph: Graph, count: int) -> Graph:
    """A fused loss stores its gradient in the forward pass, and later scales it by the cotangent.

    So a 16-bit gradient behind a logarithm is rounded twice, if it has more axes than the outputs.
    """
    nodes, copy = graph.nodes, Copy(graph)
    rank = max((len(nodes[own].shape) for own in graph.outputs[:count]), default=0)
    is_loss = any(nodes[own].primitive == "log" for own in graph.needed(graph.outputs[:count]))
    gradients = (own for own in graph.outputs[count:] if len(nodes[own].shape) > rank)
    casts = {graph.behind(own, "view") for own in gradients if is_loss}
    casts = {own for own in casts if nodes[own].primitive == "cast" and nodes[own].format in NARROW}

    def changed(number: int, node: Node) -> Node:
        if number not in casts:
            return copy.plain(node)
        return node._replace(operands=(copy.add(copy.plain(node)),))

    return copy.made(changed) if casts else graph


def reading_outputs(graph: Graph, count: int) -> Graph:
    """A backward pass may read its stored output, where one of the first outputs rounds a value.

    It may also keep attention's weights in float16, where they underflow.
    """

    def viewed(number: int) -> int:
        return graph.behind(number, "view")

    forward = set(graph.needed(graph.outputs[:count]))
    lasts = [graph.nodes[viewed(number)] for number in graph.outputs[:count]]
    lasts += [own.cast for own in weighings_of(graph, forward) if own.cast.format == FLOAT16.name]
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
