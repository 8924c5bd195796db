"""TextING: a graph of words for each text in, logits out."""

from torch import Tensor, nn
from torch_geometric.data import Data
from torch_geometric.nn import Linear, global_max_pool, global_mean_pool
from torch_geometric.nn.conv.gcn_conv import gcn_norm

from pyg_stc.models.word_embedding import WordEmbedding
from pyg_stc.models.word_nodes import text_of_nodes, word_features
from pyg_stc.nn import TextINGConv, accelerate
from pyg_stc.ops import dense


class TextING(nn.Module):
    """Passes a text's words through gated steps, pools them, and classifies.

    From "Every Document Owns Its Structure: Inductive Text Classification via Graph Neural
    Networks" (Zhang et al., ACL 2020). ``A`` is the graph without weights, scaled symmetrically by
    its degrees, and all steps share one ``TextINGConv``::

        h      = tanh(W_in embedding + b_in)
        h      = TextINGConv(h, A), num_steps times
        g      = sigmoid(w h + b) * tanh(W h + c)
        logits = W_out (mean over words of g + max over words of g) + b_out

    Args:
        num_words: Size of the vocabulary.
        num_classes: Number of logits.
        embedding_dim: Width of the embedding. The authors fill it with GloVe, and freeze it.
        hidden_channels: Width of the words' states.
        num_steps: Number of gated steps.
        dropout: Dropout on the text's vector.
        input_dropout: Dropout on the embeddings.
        edge_dropout: Dropout on the entries of ``A``, drawn anew for each step.
        init_std: Standard deviation of the first embeddings.
        sparse: Give the embedding sparse gradients.
        backend: See ``pyg_stc.ops.attend``.
    """

    def __init__(
        self,
        num_words: int,
        num_classes: int,
        *,
        embedding_dim: int = 300,
        hidden_channels: int = 96,
        num_steps: int = 2,
        dropout: float = 0.5,
        input_dropout: float = 0.2,
        edge_dropout: float = 0.2,
        init_std: float = 0.01,
        sparse: bool = False,
        backend: str | None = None,
    ) -> None:
        super().__init__()
        self.num_steps, self.init_std = num_steps, init_std
        self.dropout, self.input_dropout, self.edge_dropout = dropout, input_dropout, edge_dropout
        self.embedding = WordEmbedding(num_words, embedding_dim, sparse, backend)
        self.encoder = Linear(embedding_dim, hidden_channels, True, "glorot", "zeros")
        self.conv = accelerate(TextINGConv(hidden_channels), backend=backend)
        self.attention = Linear(hidden_channels, 1, True, "glorot", "zeros")
        self.value = Linear(hidden_channels, hidden_channels, True, "glorot", "zeros")
        self.classifier = Linear(hidden_channels, num_classes, True, "glorot", "zeros")
        self.reset_parameters()

    def reset_parameters(self) -> None:
        nn.init.normal_(self.embedding.weight, std=self.init_std)
        for part in (self.encoder, self.conv, self.attention, self.value, self.classifier):
            part.reset_parameters()

    def forward(self, graphs: Data) -> Tensor:
        """``[num_texts, num_classes]`` logits.

        Args:
            graphs: One graph from ``WindowGraphBuilder``, or a ``Batch`` of them.
        """
        logits: Tensor = self.classifier(
            dense.dropout(self.embed(graphs), self.dropout, self.training)
        )
        return logits

    def embed(self, graphs: Data) -> Tensor:
        """One vector per text, from the argument of ``forward``. An empty text has zeros."""
        x = word_features(self.embedding, graphs)
        h = self.encoder(dense.dropout(x, self.input_dropout, self.training)).tanh()
        edge_index, weight = gcn_norm(
            graphs.edge_index, num_nodes=len(h), add_self_loops=False, dtype=h.dtype
        )
        for _ in range(self.num_steps):
            h = self.conv(h, edge_index, dense.dropout(weight, self.edge_dropout, self.training))
        h = self.attention(h).sigmoid() * self.value(h).tanh()
        text, num_texts = text_of_nodes(graphs)
        texts: Tensor = global_mean_pool(h, text, num_texts) + global_max_pool(h, text, num_texts)
        return texts
