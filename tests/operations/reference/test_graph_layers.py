"""The layers of PyTorch Geometric, as they are, on Zachary's karate club."""

import copy

import pytest

import verify

torch = pytest.importorskip("torch")
geometric = pytest.importorskip("torch_geometric")

LAYERS = {
    "GCNConv": (20, 7),
    "SGConv": (20, 7, 2),
    "APPNP": (10, 0.1),
    "ChebConv": (20, 7, 3),
    "TAGConv": (20, 7),
    "GATConv": (20, 7, 2),
}


@pytest.mark.parametrize(
    "name", [n if n == "GCNConv" else pytest.param(n, marks=pytest.mark.long) for n in LAYERS]
)
def test_a_layer_passes_with_its_gradients_and_fails_without_one_edge(name):
    torch.manual_seed(0)
    layer = getattr(geometric.nn, name)(*LAYERS[name])
    x, edges = (
        torch.randn(34, 20, requires_grad=True),
        geometric.datasets.KarateClub()[0].edge_index,
    )
    problem = verify.Reference(layer, (x, edges), backward=True)

    def handed(change):
        kernel = copy.deepcopy(layer)
        kernel.register_forward_pre_hook(lambda _, given: (given[0], change(given[1])))
        return verify.check(problem, kernel)

    in_reverse = handed(lambda edges: edges.flip(1))
    assert in_reverse.verdict == "pass"
    assert len(in_reverse.outputs) == 2 + len(list(layer.parameters()))
    assert handed(lambda edges: edges[:, 1:]).verdict == "fail"
