"""What a replay needs to recompute elements of a reference: the nodes and leaves in their cones."""

import base64
import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from verify.graph.audit_cones import taken
from verify.graph.nodes import Graph, Node
from verify.replay.reference.choice import Choice


def graph_evidence(graph: Graph, wanted: list[list[int]]) -> dict[str, Any]:
    """`wanted` has flat indices for each output, the most wanted first, or is empty."""
    nodes, leaves = dict[int, Node](), dict[int, set[int]]()

    def node(number: int) -> Node:
        return nodes.setdefault(number, graph.nodes[number])

    def read(number: int, flats: Sequence[int]) -> list[float]:
        leaves.setdefault(number, set()).update(flats)
        return taken(graph.data[number], graph.nodes[number].shape, flats)

    for output, flats in zip(graph.outputs, wanted, strict=False):
        node(output)
        for step in Choice(node, read, output, flats, len(wanted)).steps:
            if step.name == "source":
                leaves.setdefault(step.node, set()).update(step.operands[0])

    def packed(number: int) -> dict[str, Any]:
        flats = sorted(leaves[number])
        values = base64.b64encode(np.array(read(number, flats), "<f8").tobytes()).decode()
        return {"gaps": np.diff(flats, prepend=-1).tolist(), "values": values}

    # A node's format is left out, since only the allowance depends on it.
    listed = {n: [own.primitive, own.operands, own.shape, own.options] for n, own in nodes.items()}
    return {
        "outputs": list(graph.outputs),
        "nodes": json.loads(json.dumps(listed, sort_keys=True)),
        "leaves": {str(number): packed(number) for number in sorted(leaves)},
    }
