"""A trained SimpleSTC with its word layers folded into one table."""

from torch import Tensor, nn

from pyg_stc.models.text_network import TextNetwork
from pyg_stc.nn import TfidfPooling


class FoldedSimpleSTC(nn.Module):
    """Labels new texts without the word graph. :meth:`SimpleSTC.fold` makes one.

    Args:
        table: ``[num_words, C]``, whose TF-IDF sums are a text's features.
        features: ``[num_training_texts, C]``.
        embedding: The training texts' output of equation 5.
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

    def embed(self, edge_index: Tensor, edge_weight: Tensor, num_texts: int) -> Tensor:
        """One vector per text, from word-to-text edges and their TF-IDF weights."""
        size = (len(self.table), num_texts)
        new = self.pooling((self.table, None), edge_index, edge_weight, size)
        return self.network.embed_new(new, self.features, self.embedding)

    def forward(self, edge_index: Tensor, edge_weight: Tensor, num_texts: int) -> Tensor:
        """Logits, from the arguments of :meth:`embed`."""
        return self.network.classify(self.embed(edge_index, edge_weight, num_texts))
