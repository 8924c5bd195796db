"""A trained SimpleSTC with its word layers folded into one table."""

import torch
from torch import Tensor, nn

from pyg_stc.models.text_network import TextNetwork
from pyg_stc.nn import TfidfPooling


def with_fixed(features: Tensor, fixed: Tensor | None) -> Tensor:
    return features if fixed is None else torch.cat([features, fixed], dim=1)


class FoldedSimpleSTC(nn.Module):
    """Labels new texts without the word graph. ``SimpleSTC.fold`` makes one.

    Args:
        table: ``[num_words, C]``, whose TF-IDF sums are a text's features, before any fixed ones.
        features: Those of the texts in the graph.
        embedding: Their output of equation 5.
        network: The trained text layers.
    """

    table: Tensor
    features: Tensor
    embedding: Tensor

    def __init__(
        self, table: Tensor, features: Tensor, embedding: Tensor, network: TextNetwork
    ) -> None:
        super().__init__()
        self.register_buffer("table", table)
        self.register_buffer("features", features)
        self.register_buffer("embedding", embedding)
        self.pooling, self.network = TfidfPooling(network.backend), network

    def pool(
        self, edge_index: Tensor, edge_weight: Tensor, num_texts: int, fixed: Tensor | None = None
    ) -> Tensor:
        """Each text's features, from word-to-text edges and their TF-IDF weights."""
        size = (len(self.table), num_texts)
        return with_fixed(self.pooling((self.table, None), edge_index, edge_weight, size), fixed)

    def embed(
        self, edge_index: Tensor, edge_weight: Tensor, num_texts: int, fixed: Tensor | None = None
    ) -> Tensor:
        """One vector per text, from the arguments of ``pool``."""
        new = self.pool(edge_index, edge_weight, num_texts, fixed)
        return self.network.embed_new(new, self.features, self.embedding)

    def forward(
        self, edge_index: Tensor, edge_weight: Tensor, num_texts: int, fixed: Tensor | None = None
    ) -> Tensor:
        """Logits, from the arguments of ``pool``."""
        return self.network.classify(self.embed(edge_index, edge_weight, num_texts, fixed))
