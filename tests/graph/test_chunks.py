import numpy as np
import pytest

from tests.support.random_graphs import Maker
from verify.graph import formulas
from verify.graph.builder import Builder
from verify.graph.chunks import chunked
from verify.graph.interpreter import enclose
from verify.graph.symbols import Symbol
from verify.numerics.arrays import host
from verify.numerics.formats import FLOAT32


def assert_same(graph, pieces, backend):
    for whole, other in zip(enclose(graph, backend), enclose(pieces, backend), strict=True):
        whole, other = (value.moved(host).filled() for value in (whole, other))
        is_known = (whole[2] < np.inf) & (other[2] < np.inf) & np.isfinite(whole[0])
        with np.errstate(invalid="ignore"):
            assert (~is_known | (abs(whole[0] - other[0]) <= whole[2] + other[2])).all()
        np.testing.assert_array_equal(np.isfinite(whole[0]), np.isfinite(other[0]))


@pytest.mark.parametrize("limit", [1, 6])
def test_a_graph_in_pieces_has_the_same_truth(cpu, limit):
    grown = 0
    for seed in range(120):
        graph = Maker(seed).graph()
        pieces = chunked(graph, limit)
        grown += len(pieces.nodes) > len(graph.nodes)
        assert_same(graph, pieces, cpu)
    assert grown > 40


@pytest.mark.parametrize("limit", [4096, 600])
def test_attention_never_holds_its_scores_whole(backend, limit):
    """With the smaller limit, even one head is cut, by rows."""
    builder, rng = Builder(), np.random.default_rng(0)
    q, k, v, g = (
        Symbol(
            builder,
            builder.input(name, FLOAT32.round(rng.normal(size=(3, 48, 4))), FLOAT32),
            FLOAT32,
        )
        for name in "qkvg"
    )
    p = formulas.softmax(formulas.matmul(q, k.swap(1, 2)), 2)
    scores = formulas.softmax_gradient(formulas.matmul(g, v.swap(1, 2)), p, 2)
    graph = builder.finish([formulas.matmul(p, v).number, formulas.matmul(scores, k).number])
    pieces = chunked(graph, limit)
    assert max(node.size for node in pieces.nodes) <= limit < p.node.size
    assert_same(graph, pieces, backend)
    for whole, other in zip(enclose(graph, backend), enclose(pieces, backend), strict=True):
        np.testing.assert_allclose(host(other.reach), host(whole.reach), rtol=1e-9)
