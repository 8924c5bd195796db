"""SimpleSTC: a word graph and its texts in, logits out."""

import copy
from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.nn import Linear
from torch_geometric.nn.inits import reset

from pyg_stc.models.folded import FoldedSimpleSTC, with_fixed
from pyg_stc.models.text_network import TextNetwork
from pyg_stc.models.word_encoder import WordEncoder
from pyg_stc.nn import TfidfPooling
from pyg_stc.ops import Incidence, dense
from pyg_stc.ops.incidence import without_waiting
from pyg_stc.ops.segments import check_range_without_waiting


class SimpleSTC(nn.Module):
    """Embeds words over a word graph, pools them into texts, and learns a graph of the texts.

    From "Simplified Graph Learning for Inductive Short Text Classification" (Zheng et al., EMNLP
    2022).

    It takes the ``HeteroData`` of ``TextGraphBuilder``: the edge types
    ``("word", "cooccurs", "word")`` and ``("word", "in", "text")``, each with ``edge_weight``, and
    optionally fixed word vectors as ``data["word"].x`` and fixed text features as
    ``data["text"].x``.

    Args:
        num_words: Words with a learned embedding. Words after them count by their vector alone.
        num_classes: Number of logits.
        vector_dim: Width of the fixed vectors, summed over all graphs. ``-1`` infers it.
        text_dim: Width of the fixed text features, such as a sentence encoder's.
        extra_graphs: Further word-level graphs, as node counts by name, such as ``{"tag": 45}``.
            Each needs the same two edge types under its own name.
        embedding_dim: Width of the word layers.
        hidden_channels: Width of the text layers. ``None`` keeps that of the features and starts
            the layers as the identity; it needs ``vector_dim``.
        project: Put a linear layer to ``hidden_channels`` before the cosine.
        center: Take cosines about the mean training text, so that what all share joins none.
        threshold: Texts are joined when their cosine is above it.
        edge_weights: ``"margin"`` is the cosine less the threshold, ``"cosine"`` all of it, and
            ``"cubed"`` its cube.
        max_neighbors: The most neighbours that a text has.
        normalize: Divide each text's edge weights by their sum.
        relu: Put a ReLU between the text layers.
        dropout: Dropout before and after the text layers.
        embedding_dropout: Dropout on the output of the word layers.
        backend: See ``pyg_stc.ops.attend``.
    """

    def __init__(
        self,
        num_words: int,
        num_classes: int,
        *,
        vector_dim: int = -1,
        text_dim: int = 0,
        extra_graphs: Mapping[str, int] | None = None,
        embedding_dim: int = 64,
        hidden_channels: int | None = 200,
        project: bool = True,
        center: bool = False,
        threshold: float = 0.6,
        edge_weights: str = "margin",
        max_neighbors: int | None = 32,
        normalize: bool = True,
        relu: bool = False,
        dropout: float = 0.5,
        embedding_dropout: float = 0.5,
        backend: str | None = None,
    ) -> None:
        super().__init__()
        sizes = {"word": num_words, **(extra_graphs or {})}
        self.sizes, self.embedding_dropout = sizes, embedding_dropout
        self.encoders = nn.ModuleDict(
            {name: WordEncoder(size, embedding_dim, backend) for name, size in sizes.items()}
        )
        self.pooling = TfidfPooling(backend)
        width = -1 if vector_dim < 0 else len(sizes) * embedding_dim + vector_dim
        if hidden_channels is None and width < 0:
            raise ValueError(
                "hidden_channels=None needs the width of the features. Pass vector_dim."
            )
        projected = (hidden_channels or width) if project else width
        self.projection = Linear(width, projected, bias=False) if project else nn.Identity()
        self.network = TextNetwork(
            projected if projected < 0 else projected + text_dim,
            num_classes,
            hidden_channels=hidden_channels,
            center=center,
            threshold=threshold,
            edge_weights=edge_weights,
            max_neighbors=max_neighbors,
            normalize=normalize,
            relu=relu,
            dropout=dropout,
            backend=backend,
        )

    def reset_parameters(self) -> None:
        for part in self.children():
            reset(part)

    def forward(self, data: HeteroData, new: HeteroData | None = None) -> Tensor:
        """Logits for the texts of ``data`` or, if given, for those of ``new``.

        A new text is joined to the texts of ``data`` only, and changes none of their embeddings.
        """
        if new is None:
            return self.network.classify(self.network.embed(*self.text_features(data)))
        x, x_new = self.text_features(data, new)
        return self.network.classify(self.network.embed_new(x_new, x, self.network.embed(x)))

    def text_graph(self, data: HeteroData) -> Data:
        """The learned graph: text features ``x``, and ``edge_weight`` before any normalising.

        Args:
            data: The word graph and the training texts, as for ``forward``.
        """
        (x,) = self.text_features(data)
        edge_index, edge_weight = self.network.edges(x)
        return Data(x=x, edge_index=edge_index, edge_weight=edge_weight)

    @torch.no_grad()
    def fold(self, data: HeteroData) -> FoldedSimpleSTC:
        """A model that labels new texts as ``self.eval()(data, new)`` does, from one word table.

        Args:
            data: The word graph and the training texts, as for ``forward``.
        """
        if len(self.encoders) > 1:
            raise ValueError(
                f"Only the word graph folds, but this model has {list(self.encoders)}. "
                "Predict with model(data, new)."
            )
        texts, size = data["word", "in", "text"], (data["word"].num_nodes, data["text"].num_nodes)
        words = torch.arange(size[0], device=texts.edge_index.device)
        table = self.projection(self._word_table(data, "word", words, training=False))
        features = self.pooling((table, None), texts.edge_index, texts.edge_weight, size)
        features = with_fixed(features, data["text"].get("x"))
        network = copy.deepcopy(self.network).eval()
        return FoldedSimpleSTC(table, features, network.embed(features), network).eval()

    def _word_table(self, data: HeteroData, name: str, words: Tensor, training: bool) -> Tensor:
        graph = data[name, "cooccurs", name]
        table = self.encoders[name](graph.edge_index, graph.edge_weight, words)
        table = dense.dropout(table, self.embedding_dropout, training)
        return torch.cat([table, data[name].x[words]], dim=1) if "x" in data[name] else table

    def text_features(self, *text_sets: HeteroData) -> list[Tensor]:
        """Equation 3 for each of ``text_sets``, with one pass over the word graph of the first."""
        pooled = []
        for name in self.encoders:
            self._check(name, text_sets)
            on_cpu = text_sets[0][name, "in", "text"].edge_index.is_cpu
            pooled.append(
                (self._pool_used_words if on_cpu else self._pool_all_words)(name, text_sets)
            )
        return [
            with_fixed(self.projection(torch.cat(parts, dim=1)), texts["text"].get("x"))
            for texts, *parts in zip(text_sets, *pooled, strict=True)
        ]

    def _pool_used_words(self, name: str, text_sets: tuple[HeteroData, ...]) -> list[Tensor]:
        """Embedding only the words that the texts use saves most of the second layer."""
        stores = [texts[name, "in", "text"] for texts in text_sets]
        words = torch.cat([store.edge_index[0] for store in stores]).unique()
        table, pooled = self._word_table(text_sets[0], name, words, self.training), []
        for texts, store in zip(text_sets, stores, strict=True):
            word, text = store.edge_index
            edges = torch.stack([torch.searchsorted(words, word.contiguous()), text])
            inc = Incidence(edges, (len(words), texts["text"].num_nodes))
            pooled.append(self.pooling((table, None), inc, store.edge_weight))
        return pooled

    def _pool_all_words(self, name: str, text_sets: tuple[HeteroData, ...]) -> list[Tensor]:
        """A GPU embeds all words, since counting the used ones would mean waiting for it."""
        graph, fixed = text_sets[0][name, "cooccurs", name], text_sets[0][name].get("x")
        table = self.encoders[name](graph.edge_index, graph.edge_weight, None)
        tables = [dense.dropout(table, self.embedding_dropout, self.training)]
        if fixed is not None:
            tables = [F.pad(tables[0], (0, 0, 0, len(fixed) - len(table))), fixed]
        pooled = []
        for texts in text_sets:
            store = texts[name, "in", "text"]
            inc = without_waiting(store.edge_index, (len(tables[0]), texts["text"].num_nodes))
            parts = [self.pooling((part, None), inc, store.edge_weight) for part in tables]
            pooled.append(torch.cat(parts, dim=1))
        return pooled

    def _check(self, name: str, text_sets: tuple[HeteroData, ...]) -> None:
        if any(isinstance(texts, Batch) and texts.num_graphs > 1 for texts in text_sets):
            raise ValueError(
                "The data is a batch, in which each graph has its own copy of the words. Join the "
                "texts to one word graph with builder.transform(texts)."
            )
        needed = [(text_sets[0], (name, "cooccurs", name))]
        for data, edge_type in needed + [(texts, (name, "in", "text")) for texts in text_sets]:
            if edge_type not in data.edge_types or "edge_weight" not in data[edge_type]:
                raise ValueError(
                    f"The data has no edge type {edge_type} with an edge_weight. Make it with "
                    "TextGraphBuilder, and add both edge types for each further graph."
                )
        nodes = text_sets[0][name]
        known = len(nodes.x) if "x" in nodes else self.sizes[name]
        for texts in text_sets:
            check_range_without_waiting(texts[name, "in", "text"].edge_index[0], known, name)
