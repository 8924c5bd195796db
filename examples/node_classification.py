"""HyperGATConv among PyG's layers, classifying the nodes of a hypergraph that is not text.

The shop is made up. Products have noisy features, baskets are hyperedges that mostly keep to one
department, and "viewed next" links are ordinary edges.
"""

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.nn import MLP, LayerNorm, SAGEConv, Sequential

from pyg_stc.data import Hypergraph
from pyg_stc.nn import HyperGATConv

PRODUCTS, DEPARTMENTS, FEATURES = 2000, 5, 16


def make_shop() -> Hypergraph:
    y = torch.arange(PRODUCTS) % DEPARTMENTS
    x = 0.3 * torch.randn(DEPARTMENTS, FEATURES)[y] + torch.randn(PRODUCTS, FEATURES)

    def groups(count: int, size: int, strays: float) -> Tensor:
        products = torch.randint(PRODUCTS, (count, size))
        moved = products - y[products] + y[products[:, :1]]  # into the first one's department
        return torch.where(torch.rand(count, size) < strays, products, moved)

    baskets, views = groups(1500, 6, strays=0.25), groups(3000, 2, strays=0.6)
    return Hypergraph.from_node_sets(baskets.tolist(), x, y=y, edge_index=views.t())


def score(model: torch.nn.Module, y: Tensor, *inputs: object) -> float:
    """Trains on a tenth of the products, and tests on the others."""
    labelled = torch.arange(PRODUCTS) < PRODUCTS // 10
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=0.01)
    for _ in range(100):
        optimizer.zero_grad()
        F.cross_entropy(model(*inputs)[labelled], y[labelled]).backward()
        optimizer.step()
    return float((model.eval()(*inputs).argmax(1) == y)[~labelled].float().mean())


def main() -> None:
    torch.manual_seed(0)
    shop = make_shop()
    gnn = Sequential(
        "x, baskets, views",
        [
            (HyperGATConv(-1, 16, heads=2, scoring="gat"), "x, baskets -> x"),
            LayerNorm(32, mode="node"),
            torch.nn.ELU(),
            (SAGEConv(32, 32), "x, views -> x"),
            torch.nn.ELU(),
            (HyperGATConv(32, DEPARTMENTS, act=None), "x, baskets -> x"),
        ],
    )
    mlp = MLP([FEATURES, 32, DEPARTMENTS], dropout=0.5, norm=None)
    print(f"MLP on the features alone: {score(mlp, shop.y, shop.x):.1%}")
    accuracy = score(gnn, shop.y, shop.x, shop.incidence(), shop.edge_index)
    print(f"HyperGATConv and SAGEConv: {accuracy:.1%}")


if __name__ == "__main__":  # PyG's Sequential imports this file again
    main()
