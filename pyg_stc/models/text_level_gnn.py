"""Text-level GNN: a graph of words for each text in, logits out."""

import torch
from torch import Tensor, nn
from torch_geometric.data import Data
from torch_geometric.nn import SimpleConv, global_add_pool

from pyg_stc.models.word_embedding import WordEmbedding
from pyg_stc.models.word_nodes import text_of_nodes, word_features
from pyg_stc.nn import accelerate
from pyg_stc.ops import dense
from pyg_stc.ops.segments import check_range

# PyG's maximum is slow enough that fusing pays even on a batch of short texts.
_MIN_FUSED_EDGES = 1000


class TextLevelGNN(nn.Module):
    """Gives each word the channel-wise maximum of its weighted neighbours, and sums the words.

    From "Text Level Graph Neural Network for Text Classification" (Huang et al., EMNLP 2019), in
    the form of its released code, where a word is one of its own neighbours::

        h[i]   = max over edges j -> i of weight[pair(j, i)] * embedding[j]
        logits = W relu(sum over words i of h[i]) + b

    All texts share the weight of a pair of words. Build the graphs with
    ``WindowGraphBuilder(self_loops=True, min_pair_count=2)``.

    Args:
        num_words: Size of the vocabulary.
        num_pairs: The builder's ``num_pairs_``.
        num_classes: Number of logits.
        embedding_dim: Width of the embedding.
        dropout: Dropout on the text's vector.
        init_std: Standard deviation of the first embeddings.
        sparse: Give the embedding sparse gradients.
        backend: See ``pyg_stc.ops.attend``.
    """

    def __init__(
        self,
        num_words: int,
        num_pairs: int,
        num_classes: int,
        *,
        embedding_dim: int = 300,
        dropout: float = 0.5,
        init_std: float = 0.01,
        sparse: bool = False,
        backend: str | None = None,
    ) -> None:
        super().__init__()
        self.dropout, self.init_std = dropout, init_std
        self.embedding = WordEmbedding(num_words, embedding_dim, sparse, backend)
        self.pair_weight = nn.Parameter(torch.empty(num_pairs))
        self.conv = accelerate(SimpleConv(aggr="max"), backend=backend, min_edges=_MIN_FUSED_EDGES)
        self.classifier = nn.Linear(embedding_dim, num_classes)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        nn.init.normal_(self.embedding.weight, std=self.init_std)
        nn.init.ones_(self.pair_weight)
        self.classifier.reset_parameters()

    def forward(self, graphs: Data) -> Tensor:
        """``[num_texts, num_classes]`` logits.

        Args:
            graphs: One graph with self-loops and ``edge_pair``, or a ``Batch`` of them.
        """
        logits: Tensor = self.classifier(
            dense.dropout(self.embed(graphs), self.dropout, self.training)
        )
        return logits

    def embed(self, graphs: Data) -> Tensor:
        """One vector per text, from the argument of ``forward``. An empty text has zeros."""
        x = word_features(self.embedding, graphs)
        h = self.conv(x, graphs.edge_index, self._edge_weights(graphs))
        texts: Tensor = global_add_pool(h, *text_of_nodes(graphs))
        return texts.relu()

    def _edge_weights(self, graphs: Data) -> Tensor:
        if "edge_pair" not in graphs:
            raise ValueError(
                f"graphs has only {sorted(graphs.keys())}, and no edge_pair to look up the edges' "
                "weights. Build them with WindowGraphBuilder(self_loops=True, min_pair_count=2)."
            )
        if graphs.edge_pair.is_cpu and not torch.compiler.is_compiling():
            check_range(graphs.edge_pair, len(self.pair_weight), "pair")
        return self.pair_weight.index_select(0, graphs.edge_pair)
