"""A graph layer of PyTorch Geometric is the reference for a faster one. Run it with pytest."""

import torch
from torch_geometric.datasets import KarateClub
from torch_geometric.nn import GCNConv
from torch_geometric.nn.conv.gcn_conv import gcn_norm

import verify


class SparseGCN(GCNConv):
    """The kernel under test: one sparse product in place of a message for each edge."""

    def forward(self, x, edge_index):
        edge_index, weights = gcn_norm(edge_index, num_nodes=len(x), dtype=x.dtype)
        shape = len(x), len(x)
        a = torch.sparse_coo_tensor(edge_index.flip(0), weights, shape, check_invariants=True)
        return torch.sparse.mm(a, self.lin(x)) + self.bias


def test_sparse_gcn():
    torch.manual_seed(0)
    edge_index, x = KarateClub()[0].edge_index, torch.randn(34, 1433, requires_grad=True)
    reference, kernel = GCNConv(1433, 16), SparseGCN(1433, 16)
    kernel.load_state_dict(reference.state_dict())
    verify.assert_accurate(verify.Reference(reference, (x, edge_index), backward=True), kernel)
