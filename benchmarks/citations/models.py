"""The networks that are compared. Each takes sparse features and a ``hyperedge_index``."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.nn import HypergraphConv, Linear

from pyg_stc.models import NodeHyperGAT
from pyg_stc.nn import AllSetConv, EDHNNConv, UniGCNIIConv, accelerate
from pyg_stc.ops import spmm
from pyg_stc.ops.stored_incidence import incidence_of

_INPUT_DROPOUT, _DROPOUT = 0.75, 0.5


class PyGHypergraphConv(nn.Module):
    """Two of PyG's layers, which need a hypergraph with self-loops."""

    def __init__(self, features: int, hidden: int, classes: int) -> None:
        super().__init__()
        self.first, self.second = HypergraphConv(features, hidden), HypergraphConv(hidden, classes)
        accelerate(self)  # the same values, sooner

    def forward(self, x: Tensor, index: Tensor) -> Tensor:
        dropped = torch.zeros(x.shape)
        dropped[tuple(x.indices())] = F.dropout(x.values(), _INPUT_DROPOUT, self.training)
        hidden = F.dropout(self.first(dropped, index).relu(), _DROPOUT, self.training)
        logits: Tensor = self.second(hidden, index)
        return logits


class Stack(nn.Module):
    """A linear map of the features, the hypergraph layers, and a linear classifier."""

    def __init__(self, features: int, hidden: int, classes: int, convs: list[nn.Module]) -> None:
        super().__init__()
        self.lin_in = Linear(features, hidden, True, "glorot", "zeros")
        self.convs = accelerate(nn.ModuleList(convs))
        self.dropout, self.lin_out = nn.Dropout(_DROPOUT), nn.Linear(hidden, classes)

    def forward(self, x: Tensor, index: Tensor) -> Tensor:
        words_of_nodes = incidence_of(x.indices(), (x.size(0), x.size(1))).t()
        values = F.dropout(x.values(), _INPUT_DROPOUT, self.training)
        projected = spmm(self.lin_in.weight.t(), values, words_of_nodes) + self.lin_in.bias
        logits: Tensor = self.lin_out(self.dropout(self.convolve(projected, index)))
        return logits

    def convolve(self, x: Tensor, index: Tensor) -> Tensor:
        x = x_0 = x.relu()
        for conv in self.convs:
            x = conv(self.dropout(x), index, x_0=x_0).relu()
        return x


class AllSetTransformer(Stack):
    def __init__(self, features: int, hidden: int, classes: int, heads: int = 4) -> None:
        super().__init__(features, hidden, classes, [AllSetConv(hidden, hidden // heads, heads)])

    def convolve(self, x: Tensor, index: Tensor) -> Tensor:
        """No activation comes first, since the paper's layer reads the features themselves."""
        return F.relu(self.convs[0](self.dropout(x), index))


def edhnn(features: int, hidden: int, classes: int) -> Stack:
    """With its authors' settings for Cora, which leave out two of the three MLPs."""
    conv = EDHNNConv(hidden, hidden, alpha=0.0, mlp_layers=(0, 0, 1), layer_norm=True, aggr="mean")
    return Stack(features, hidden, classes, [conv])


def unigcnii(features: int, hidden: int, classes: int) -> Stack:
    return Stack(features, hidden, classes, [UniGCNIIConv(hidden, hidden, layer=n) for n in (1, 2)])


def without_attention(features: int, hidden: int, classes: int) -> NodeHyperGAT:
    model = NodeHyperGAT(features, hidden, classes)
    model.conv.requires_grad_(False)  # scores stay zero, so both hops take means
    return model


def without_self_loops(features: int, hidden: int, classes: int) -> NodeHyperGAT:
    model = NodeHyperGAT(features, hidden, classes)
    model.conv.add_self_loops = model.conv.loop_isolated_nodes = False
    return model
