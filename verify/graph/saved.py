"""A kernel's backward pass may read its stored output, where the reference kept more bits."""

from verify.graph.nodes import Graph, Node
from verify.numerics.formats import BFLOAT16, FLOAT16


def reading_outputs(graph: Graph, count: int) -> Graph:
    """With a cast wherever a gradient uses a value that one of the first outputs rounds."""

    def viewed(number: int) -> int:
        while graph.nodes[number].primitive == "view":
            number = graph.nodes[number].operands[0]
        return number

    stored = {
        viewed(node.operands[0]): node.format
        for node in (graph.nodes[viewed(number)] for number in graph.outputs[:count])
        if node.primitive == "cast" and node.format in (FLOAT16.name, BFLOAT16.name)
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
    nodes, new, casts = list[Node](), list[int](), dict[int, int]()

    def read(number: int) -> int:
        if number not in forward or number in casts:
            return casts.get(number, new[number])
        if kind := stored.get(viewed(number)):
            nodes.append(Node("cast", (new[number],), graph.nodes[number].shape, kind))
        elif number in softmaxes:
            quotient = graph.nodes[softmaxes[number]]
            operands = read(softmaxes[number]), new[quotient.operands[1]]
            nodes.append(quotient._replace(primitive="multiply", operands=operands))
        else:
            return new[number]
        return casts.setdefault(number, len(nodes) - 1)

    for number, node in enumerate(graph.nodes):
        operands = tuple(map(new.__getitem__ if number in forward else read, node.operands))
        new.append(len(nodes))
        nodes.append(node._replace(operands=operands))
    data = {new[number]: values for number, values in graph.data.items()}
    return Graph(nodes, data, [new[number] for number in graph.outputs])
