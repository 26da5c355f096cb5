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
    forward = set(graph.needed(graph.outputs[:count]))
    nodes, new, casts = list[Node](), list[int](), dict[int, int]()

    def read(number: int) -> int:
        if number not in forward or (kind := stored.get(viewed(number))) is None:
            return new[number]
        if number not in casts:
            casts[number] = len(nodes)
            nodes.append(Node("cast", (new[number],), graph.nodes[number].shape, kind))
        return casts[number]

    for number, node in enumerate(graph.nodes):
        operands = tuple(map(new.__getitem__ if number in forward else read, node.operands))
        new.append(len(nodes))
        nodes.append(node._replace(operands=operands))
    data = {new[number]: values for number, values in graph.data.items()}
    return Graph(nodes, data, [new[number] for number in graph.outputs])
