"""Predicting hyperedges on Cora: did one author write all the papers of this set?

A set is scored by how much its members' embeddings differ. Their mean, however it is weighted,
cannot tell a coherent set from a mixed one. The first run downloads 0.5 MB.
"""

import sys

import torch
import torch.nn.functional as F
from sklearn.metrics import roc_auc_score
from torch import Tensor
from torch_geometric.utils import scatter

from pyg_stc.datasets import CitationHypergraph
from pyg_stc.models import NodeHyperGAT


def with_fakes(entries: Tensor, num_nodes: int) -> tuple[Tensor, Tensor]:
    """These sets, then a copy of each with every other member drawn at random, and their labels."""
    node, (_, group, sizes) = entries[0], entries[1].unique(return_inverse=True, return_counts=True)
    place = torch.arange(len(node)) - (sizes.cumsum(0) - sizes)[group]  # entries come set by set
    is_swapped = (place + torch.randint(2, (len(sizes),))[group]) % 2 == 1
    fake = torch.where(is_swapped, torch.randint_like(node, num_nodes), node)
    sets = torch.stack([torch.cat([node, fake]), torch.cat([group, group + len(sizes)])])
    return sets, torch.tensor([1.0, 0.0]).repeat_interleave(len(sizes))


class HyperedgePredictor(torch.nn.Module):
    def __init__(self, in_channels: int, channels: int = 64) -> None:
        super().__init__()
        self.encoder = NodeHyperGAT(in_channels, channels, channels)
        self.scale, self.bias = (torch.nn.Parameter(torch.tensor(5.0)) for _ in range(2))

    def forward(self, x: Tensor, known: Tensor, sets: Tensor) -> Tensor:
        members = F.normalize(self.encoder(x, known), dim=1)[sets[0]]
        deviation = members - scatter(members, sets[1], reduce="mean")[sets[1]]
        variance = scatter(deviation.square().sum(1), sets[1]) / (sets[1].bincount() - 1)
        logits: Tensor = self.bias - self.scale * variance
        return logits


def main() -> None:
    torch.manual_seed(0)
    try:
        graph = CitationHypergraph(name="cora-coauthorship")[0]
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")
    x, index = graph.x.to_sparse(), graph.hyperedge_index

    def hold_out(entries: Tensor, share: float) -> tuple[Tensor, Tensor]:
        is_held = (torch.rand(graph.num_hyperedges) < share)[entries[1]]
        return entries[:, ~is_held], entries[:, is_held]

    train, test = hold_out(index, 0.2)
    model = HyperedgePredictor(graph.num_features)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-4)
    for _ in range(100):
        known, hidden = hold_out(train, 0.3)  # the layers must not see the sets to be predicted
        sets, is_real = with_fakes(hidden, graph.num_nodes)
        optimizer.zero_grad()
        F.binary_cross_entropy_with_logits(model(x, known, sets), is_real).backward()
        optimizer.step()

    sets, is_real = with_fakes(test, graph.num_nodes)
    scores = model.eval()(x, train, sets).detach()
    print(f"AUC on {len(scores) // 2} held-out authors: {roc_auc_score(is_real, scores):.1%}")


if __name__ == "__main__":
    main()
