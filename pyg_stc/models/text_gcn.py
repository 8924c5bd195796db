"""TextGCN: a corpus graph at the start, and then any texts in, logits out."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn
from torch_geometric.data import HeteroData
from torch_geometric.nn import Linear, SimpleConv

from pyg_stc.nn import TfidfPooling, accelerate
from pyg_stc.ops import dense

PMI_EDGES = ("word", "cooccurs", "word")
TFIDF_EDGES = ("word", "in", "text")


class _TextReader(nn.Module, ABC):
    """Both GCN layers at a text's node, which need only a table of its words."""

    def __init__(
        self, hidden_channels: int, num_classes: int, dropout: float, backend: str | None
    ) -> None:
        super().__init__()
        self.dropout = dropout
        self.pool = TfidfPooling(backend)
        self.classifier = Linear(hidden_channels, num_classes, False, "glorot")

    @abstractmethod
    def word_table(self) -> Tensor:
        """Each word's message to a text in the first layer, and beside it that in the second."""

    def forward(self, graph: HeteroData) -> Tensor:
        """``[num_texts, num_classes]`` logits.

        Args:
            graph: From ``transform`` of the builder that made the corpus. Only its edges from
                words to texts are read.
        """
        logits: Tensor = self.classifier(self.embed(graph))
        return logits

    def embed(self, graph: HeteroData) -> Tensor:
        """One vector per text, from the argument of ``forward``. An empty text has zeros."""
        table = self.word_table()
        _check_graph(graph, "graph", len(table))
        edges, num_texts = graph[TFIDF_EDGES], graph["text"].num_nodes
        degree = _degrees(edges.edge_index[1], edges.edge_weight.detach(), num_texts)[:, None]
        size = len(table), num_texts
        sums = self.pool((table, None), edges.edge_index, edges.edge_weight, size)
        first_layer, from_words = (sums * degree.rsqrt()).chunk(2, dim=1)
        from_itself = dense.dropout(first_layer.relu(), self.dropout, self.training) / degree
        texts: Tensor = from_words + from_itself
        return texts


class TextGCN(_TextReader):
    """Two GCN layers on one-hot input, over the words and texts of a corpus.

    From "Graph Convolutional Networks for Text Classification" (Yao et al., AAAI 2019). With ``A``
    the corpus graph with self-loops, scaled symmetrically by its degrees::

        logits = A relu(A W_0) W_1

    ``W_0`` has a row for each word and text of ``corpus``, so the model holds that graph. The texts
    given to ``forward`` join it as further nodes with no row of their own: each reads from its
    words, and nothing reads from it. So they may be the corpus's own texts or new ones, and no
    text's logits depend on the others.

    Args:
        corpus: The graph of the training texts, from ``CorpusGraphBuilder``.
        num_classes: Number of logits.
        hidden_channels: Width of the first layer.
        dropout: Dropout between the layers.
        backend: See ``pyg_stc.ops.attend``.
    """

    edge_index: Tensor
    edge_weight: Tensor
    word_scale: Tensor

    def __init__(
        self,
        corpus: HeteroData,
        num_classes: int,
        *,
        hidden_channels: int = 200,
        dropout: float = 0.5,
        backend: str | None = None,
    ) -> None:
        super().__init__(hidden_channels, num_classes, dropout, backend)
        _check_graph(corpus, "corpus")
        num_nodes = corpus["word"].num_nodes + corpus["text"].num_nodes
        self.weight = nn.Parameter(torch.empty(num_nodes, hidden_channels))
        self.conv = accelerate(SimpleConv(aggr="sum"), backend=backend)
        edge_index, edge_weight, word_scale = _edges_into_words(corpus)
        self.register_buffer("edge_index", edge_index, persistent=False)
        self.register_buffer("edge_weight", edge_weight, persistent=False)
        self.register_buffer("word_scale", word_scale, persistent=False)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        nn.init.xavier_uniform_(self.weight)
        self.classifier.reset_parameters()

    def word_table(self) -> Tensor:
        """``[num_words, 2 * hidden_channels]``: what each word sends a text in each layer."""
        num_nodes, num_words = len(self.weight), len(self.word_scale)
        x = self.weight  # a one-hot input times the weight
        h = self.conv((x, None), self.edge_index, self.edge_weight, (num_nodes, num_words)).relu()
        h = dense.dropout(h, self.dropout, self.training)
        return torch.cat([x[:num_words], h], dim=1) * self.word_scale[:, None]

    @torch.no_grad()
    def fold(self) -> "FoldedTextGCN":
        """Return a module with the logits of ``eval()``, which no longer needs the corpus."""
        was_training = self.training
        table = self.eval().word_table()
        self.train(was_training)
        folded = FoldedTextGCN(table, self.classifier.out_channels, self.pool.backend)
        folded.to(table.device, table.dtype)
        folded.classifier.load_state_dict(self.classifier.state_dict())
        return folded.eval()


class FoldedTextGCN(_TextReader):
    """A trained ``TextGCN`` with its ``word_table`` computed once."""

    table: Tensor

    def __init__(self, table: Tensor, num_classes: int, backend: str | None = None) -> None:
        super().__init__(table.size(1) // 2, num_classes, 0.0, backend)
        self.register_buffer("table", table)

    def word_table(self) -> Tensor:
        return self.table


def _degrees(node: Tensor, weight: Tensor, num_nodes: int) -> Tensor:
    """The sum of each node's weights, with 1 for its self-loop."""
    return weight.new_ones(num_nodes).index_add_(0, node, weight)


def _edges_into_words(corpus: HeteroData) -> tuple[Tensor, Tensor, Tensor]:
    """Return the words' rows of ``D^-1/2 (A + I) D^-1/2`` as edges, and the words' ``D^-1/2``.

    The texts are numbered after the words.
    """
    pmi, tfidf, num_words = corpus[PMI_EDGES], corpus[TFIDF_EDGES], corpus["word"].num_nodes
    word, text = tfidf.edge_index
    source = torch.cat([pmi.edge_index[0], text + num_words])
    target = torch.cat([pmi.edge_index[1], word])
    weight = torch.cat([pmi.edge_weight, tfidf.edge_weight])
    word_scale = _degrees(target, weight, num_words).rsqrt()
    text_scale = _degrees(text, tfidf.edge_weight, corpus["text"].num_nodes).rsqrt()
    weight *= torch.cat([word_scale, text_scale])[source] * word_scale[target]
    loops = torch.arange(num_words, device=word.device).expand(2, -1)
    edge_index = torch.cat([torch.stack([source, target]), loops], dim=1)
    return edge_index, torch.cat([weight, word_scale.square()]), word_scale


def _check_graph(graph: HeteroData, name: str, num_words: int | None = None) -> None:
    if not isinstance(graph, HeteroData) or not {PMI_EDGES, TFIDF_EDGES} <= {*graph.edge_types}:
        raise ValueError(
            f"{name} is {graph!r:.60}, not a HeteroData with the edge types {PMI_EDGES} and "
            f"{TFIDF_EDGES}. Make it with CorpusGraphBuilder."
        )
    if num_words not in (None, graph["word"].num_nodes):
        raise ValueError(
            f"{name} has {graph['word'].num_nodes} words, but the model's corpus has {num_words}. "
            "Pass all texts to one transform of the builder that made the corpus, and do not "
            "batch its graphs."
        )
