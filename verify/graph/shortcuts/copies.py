"""Copies a graph without its data, a node at a time, so that more can go between."""

from collections.abc import Callable

from verify.graph.nodes import Graph, Node
from verify.numerics.formats import BFLOAT16, FLOAT16

NARROW = (BFLOAT16.name, FLOAT16.name)


def reading(node: Node, read: Callable[[int], int]) -> Node:
    return node._replace(operands=tuple(map(read, node.operands)))


class Copy:
    def __init__(self, graph: Graph) -> None:
        self._graph, self.nodes, self.numbers = graph, list[Node](), list[int]()

    def add(self, node: Node) -> int:
        self.nodes.append(node)
        return len(self.nodes) - 1

    def cast(self, number: int, kind: str | None) -> int:
        return self.add(
            Node("cast", (self.numbers[number],), self._graph.nodes[number].shape, kind)
        )

    def plain(self, node: Node) -> Node:
        return reading(node, self.numbers.__getitem__)

    def made(self, changed: Callable[[int, Node], Node]) -> Graph:
        for number, node in enumerate(self._graph.nodes):
            self.numbers.append(self.add(changed(number, node)))
        return Graph(self.nodes, {}, [self.numbers[number] for number in self._graph.outputs])
