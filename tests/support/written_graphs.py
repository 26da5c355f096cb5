"""Graphs that are written out node by node, and their values in each system of numbers."""

import math
from fractions import Fraction

import numpy as np

from verify.graph.audit import Auditor
from verify.graph.audit_cones import taken
from verify.graph.audit_numbers import ArbBalls, MpmathPoints
from verify.graph.interpreter import enclose
from verify.graph.nodes import Graph, Node
from verify.numerics.precise import arb_precision
from verify.replay.reference.cones import Cones
from verify.replay.reference.decimals import Decimals
from verify.replay.reference.steps import number
from verify.replay.reference.values import Values

SYSTEMS = {"arb": ArbBalls, "mpmath": MpmathPoints, "decimals": Decimals}


class WrittenGraph:
    """An operand that is no node's number becomes an input."""

    def __init__(self):
        self.graph = Graph([], {}, [])

    def leaf(self, data):
        self.graph.data[len(self.graph.nodes)] = data = np.asarray(data, float)
        self.graph.nodes.append(Node("input", (), data.shape, "float64", ("x",)))
        return len(self.graph.nodes) - 1

    def __call__(self, primitive, *operands, shape=None, options=()):
        operands = tuple(x if type(x) is int else self.leaf(x) for x in operands)
        if shape is None:
            shape = np.broadcast_shapes(*(self.graph.nodes[n].shape for n in operands))
        self.graph.nodes.append(Node(primitive, operands, shape, "float64", options))
        return len(self.graph.nodes) - 1

    def fuzzy(self, data):
        """The same numbers, as intervals that are not points."""
        return self("multiply", self("divide", data, 7.0), 7.0)

    def results(self, system):
        """Of the last node: for each element a span, an infinity or NaN, or None."""
        graph, numbers, last = self.graph, SYSTEMS[system](), len(self.graph.nodes) - 1

        def read(node, flats):
            return [
                number(numbers, x) for x in taken(graph.data[node], graph.nodes[node].shape, flats)
            ]

        def indices(_node, _flats, slots):
            values.run(cones.steps)
            return list(map(values.span, slots))

        values, cones = Values(numbers, read), Cones(graph.nodes.__getitem__, indices, {}, 10**7)
        flats = list(range(graph.nodes[last].size))
        with arb_precision(256):
            for batch in np.array_split(np.random.default_rng(0).permutation(flats), 3):
                assert cones.fits(last, batch.tolist())
            values.run(cones.steps)
            slots = (cones.reached[last][flat] for flat in flats)
            return [x if type(x := values.slots[s]) is float else values.span(s) for s in slots]

    def auditor(self, cpu, spoil=lambda value: value):
        def balls(graph):
            return [spoil(value) for value in enclose(graph, cpu)]

        return Auditor(self.graph, len(self.graph.nodes) - 1, balls)


def assert_exactly(found, expected):
    expected = np.ravel(expected).astype(float).tolist()
    assert list(map(str, found)) == [
        str((Fraction(x), Fraction(x)) if math.isfinite(x) else x) for x in expected
    ]


def quarters(*shape, seed=0):
    """Their sums and products are exact in binary64, so NumPy gives the truth."""
    return np.random.default_rng([seed, *shape]).integers(-9, 10, shape) / 4
