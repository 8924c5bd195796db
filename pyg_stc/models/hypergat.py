"""HyperGAT: word ids or features and a hypergraph per document in, logits out."""

import math

import torch
from torch import Tensor, nn
from torch_geometric.nn.inits import reset
from torch_geometric.nn.resolver import activation_resolver

from pyg_stc.fusion.state import HasBackend
from pyg_stc.models.word_embedding import WordEmbedding
from pyg_stc.nn import HyperGATConv
from pyg_stc.nn.weighted_sum import WeightedSum, upcast
from pyg_stc.ops import Incidence, dense, spmm
from pyg_stc.ops.incidence import layout, of_groups, without_waiting
from pyg_stc.ops.segments import check_range
from pyg_stc.ops.sparse import is_matrix

POOLINGS = ("weighted", "mean")
INITS = ("glorot", "lazy")
_LAZY_GAIN = 10.0
_RESIDUAL_SCALE = 0.2  # context adjusts a word without drowning it
_GATE_SCALE = 3.0  # embeddings are short, so the gate would otherwise learn slowly


class HyperGAT(HasBackend, nn.Module):
    """Embeds words, passes them through ``HyperGATConv``, pools, and classifies.

    From "Be More with Less: Hypergraph Attention Networks for Inductive Text Classification" (Ding
    et al., EMNLP 2020). The defaults are those of ``HyperGATClassifier``. The first
    layer has no ``W1`` of its own, since on one-hot input that matrix is the embedding.

    Args:
        num_words: Size of the vocabulary.
        num_classes: Number of logits.
        embedding_dim: Width of the embedding, and of every layer but the last.
        num_layers: Number of layers. With 0, the embeddings are pooled as they are.
        out_channels: Width of the last layer; ``embedding_dim`` by default.
        heads: Attention heads, which share a layer's width.
        scoring: ``"paper"`` or ``"gat"``.
        act: Activation after each layer, or ``None``.
        hyperedge_act: Activation between a layer's hops, or ``None``.
        project_hyperedges: Whether each second hop has its ``W2``.
        residual: Add a fifth of a layer's output to its input, where their widths agree.
        pooling: ``"mean"``, as in the paper. Or ``"weighted"``: a word's TF-IDF is its prior in
            node attention and, times a learned gate, its weight in the document.
        layer_norm: Normalise the document vector.
        norm_init: Start that norm's gain and bias uniform within this bound, and not at 1 and 0.
        dropout: Dropout on the document vector.
        layer_dropout: Dropout between layers.
        hyperedge_dropout: Dropout between a layer's hops.
        logit_dropout: Dropout on attention logits.
        word_dropout: Share of words hidden from ``"weighted"`` pooling and attention in training.
        init_std: Standard deviation of the first embeddings.
        init: How the other weights start: ``"glorot"`` or ``"lazy"``. The latter makes each matrix
            orthogonal and large, and scales the input down to match. The matrices then move
            slowly, and the embeddings fit the labels before the layers shrink to a few
            directions. It suits a model with neither ``residual`` nor ``layer_norm``.
        hyperedge_dim: Width of ``hyperedge_attr``, which the first layer reads, if there is one.
        idf: ``[num_words]`` positive weights for ``"weighted"`` pooling; ones by default.
        sparse: Give the embedding sparse gradients.
        backend: See ``pyg_stc.ops.attend``.
    """

    idf: Tensor

    def __init__(
        self,
        num_words: int,
        num_classes: int,
        *,
        embedding_dim: int = 300,
        num_layers: int = 1,
        out_channels: int | None = None,
        heads: int = 1,
        scoring: str = "gat",
        act: str | None = None,
        hyperedge_act: str | None = "relu",
        project_hyperedges: bool = True,
        residual: bool = True,
        pooling: str = "weighted",
        layer_norm: bool = False,
        norm_init: float | None = None,
        dropout: float = 0.3,
        layer_dropout: float = 0.0,
        hyperedge_dropout: float = 0.0,
        logit_dropout: float = 0.0,
        word_dropout: float = 0.2,
        init_std: float = 0.006,
        init: str = "glorot",
        hyperedge_dim: int | None = None,
        idf: Tensor | None = None,
        sparse: bool = False,
        backend: str | None = None,
    ) -> None:
        super().__init__()
        if pooling not in POOLINGS:
            raise ValueError(f"pooling={pooling!r} is unknown. Use one of {POOLINGS}.")
        if init not in INITS:
            raise ValueError(f"init={init!r} is unknown. Use one of {INITS}.")
        widths = [embedding_dim] * num_layers
        widths[-1:] = [out_channels or embedding_dim] if num_layers else []
        if uneven := [width for width in widths if width % heads]:
            raise ValueError(
                f"A layer of width {uneven[0]} cannot be cut into heads={heads}. Choose a number "
                "of heads that divides it."
            )
        self.residual, self.init_std, self.backend = residual, init_std, backend
        self.dropout, self.layer_dropout, self.word_dropout = dropout, layer_dropout, word_dropout
        self.norm_init, self.init = norm_init, init
        self.embedding = WordEmbedding(num_words, embedding_dim, sparse, backend)
        self.register_buffer("idf", torch.ones(num_words) if idf is None else idf.float().clone())
        self.convs = nn.ModuleList(
            HyperGATConv(
                embedding_dim,
                width // heads,
                heads,
                scoring=scoring,
                act=hyperedge_act,
                hyperedge_dim=None if depth else hyperedge_dim,
                backend=backend,
                project_nodes=depth > 0 or width != embedding_dim,
                project_hyperedges=project_hyperedges,
                logit_dropout=logit_dropout,
                hyperedge_dropout=hyperedge_dropout,
                loop_isolated_nodes=False,
            )
            for depth, width in enumerate(widths)
        )
        width = widths[-1] if widths else embedding_dim
        self.act = nn.Identity() if act is None else activation_resolver(act)
        self.gate = nn.Parameter(torch.empty(width)) if pooling == "weighted" else None
        self.norm = nn.LayerNorm(width) if layer_norm else nn.Identity()
        self.classifier = nn.Linear(width, num_classes)
        self.input_scale = _LAZY_GAIN ** -len(self._lazy_matrices()) if init == "lazy" else 1.0
        self.reset_parameters()

    def _lazy_matrices(self) -> list[Tensor]:
        """Each ``W1`` and ``W2``, and the classifier's weight unless a norm resets the scale."""
        named = self.convs.named_parameters()
        matrices: list[Tensor] = [weight for name, weight in named if name.endswith(".lin.weight")]
        return (
            matrices if isinstance(self.norm, nn.LayerNorm) else [*matrices, self.classifier.weight]
        )

    def reset_parameters(self) -> None:
        nn.init.normal_(self.embedding.weight, std=self.init_std)
        if self.gate is not None:
            nn.init.zeros_(self.gate)
        for part in (self.convs, self.act, self.norm, self.classifier):
            reset(part)
        if self.init == "lazy":
            for matrix in self._lazy_matrices():
                nn.init.orthogonal_(matrix, _LAZY_GAIN)
            # More classes need wider gaps between logits.
            self.classifier.weight.data *= math.log(max(self.classifier.out_features, 2)) ** 2
        if self.norm_init is not None:
            for parameter in self.norm.parameters():
                nn.init.uniform_(parameter, -self.norm_init, self.norm_init)

    def forward(
        self,
        x: Tensor,
        hyperedge_index: Tensor | Incidence,
        batch: Tensor | None = None,
        num_hyperedges: int | None = None,
        *,
        word_count: Tensor | None = None,
        batch_size: int | None = None,
        hyperedge_attr: Tensor | None = None,
    ) -> Tensor:
        """``[num_documents, num_classes]`` logits.

        Args:
            x: ``[N]`` word ids, or ``[N, embedding_dim]`` float features. Those take the place of
                the embeddings, and have an IDF of 1.
            hyperedge_index: ``[2, E]``, or an ``Incidence``.
            batch: ``[N]`` document of each node; all one document by default.
            num_hyperedges: Passing it saves reading the largest index.
            word_count: ``[N]`` times each word occurs in its document; once by default.
            batch_size: Number of documents. Pass it if the last ones may be empty.
            hyperedge_attr: ``[M, hyperedge_dim]`` features, such as a sentence encoder's.
        """
        documents = self.embed(
            x,
            hyperedge_index,
            batch,
            num_hyperedges,
            word_count=word_count,
            batch_size=batch_size,
            hyperedge_attr=hyperedge_attr,
        )
        logits: Tensor = self.classifier(dense.dropout(documents, self.dropout, self.training))
        return logits

    def embed(
        self,
        x: Tensor,
        hyperedge_index: Tensor | Incidence,
        batch: Tensor | None = None,
        num_hyperedges: int | None = None,
        *,
        word_count: Tensor | None = None,
        batch_size: int | None = None,
        hyperedge_attr: Tensor | None = None,
    ) -> Tensor:
        """One vector per document, from the arguments of ``forward``."""
        if batch is None:
            batch, batch_size = _one_document(x), 1
        elif batch_size is None:
            batch_size = int(batch.max()) + 1 if len(batch) else 0
        h, weight = self._nodes(x, hyperedge_index, num_hyperedges, word_count, hyperedge_attr)
        documents = of_groups(batch, batch_size, "document")
        pooled: Tensor = self.norm(self._pool(h, weight, documents))
        return pooled

    def trace(
        self,
        x: Tensor,
        hyperedge_index: Tensor | Incidence,
        num_hyperedges: int | None = None,
        *,
        word_count: Tensor | None = None,
        hyperedge_attr: Tensor | None = None,
    ) -> tuple[Tensor, Tensor, list[tuple[Tensor, Tensor]]]:
        """Run ``embed`` on one document, from the arguments of ``forward``, and show its steps.

        Returns:
            The last node features, as a leaf of autograd; their pooled sum before any norm, which
            depends on that leaf alone; and each layer's ``HyperGATConv.attention``.
        """
        attention: list[tuple[Tensor, Tensor]] = []
        with torch.no_grad():
            h, weight = self._nodes(
                x, hyperedge_index, num_hyperedges, word_count, hyperedge_attr, attention
            )
        h, document = h.detach().requires_grad_(), of_groups(_one_document(x), 1, "document")
        return h, self._pool(h, weight, document)[0], attention

    def _nodes(
        self,
        x: Tensor,
        entries: Tensor | Incidence,
        num_hyperedges: int | None,
        word_count: Tensor | None,
        hyperedge_attr: Tensor | None,
        attention: list[tuple[Tensor, Tensor]] | None = None,
    ) -> tuple[Tensor, Tensor | None]:
        """Each node's last vector, and its weight in the document unless all are equal.

        Each layer's weights are added to ``attention``, if it is given.
        """
        h = self._features(x)
        if self.input_scale != 1.0:
            h = h * self.input_scale
            hyperedge_attr = None if hyperedge_attr is None else hyperedge_attr * self.input_scale
        weight = None if self.gate is None else self._word_weights(x, word_count)
        if self.convs:
            h = self._convolve(h, entries, num_hyperedges, weight, hyperedge_attr, attention)
        if weight is not None and self.gate is not None:
            weight = weight * torch.sigmoid(_GATE_SCALE * (h @ self.gate))
        return h, weight

    def _features(self, x: Tensor) -> Tensor:
        table = self.embedding
        if x.is_floating_point() and x.shape[1:] == (table.embedding_dim,):
            return (x.to_dense() if is_matrix(x) else x).to(table.weight.dtype)
        if x.is_floating_point() or x.dtype == torch.bool or x.dim() != 1:
            raise ValueError(
                f"x has shape {list(x.shape)} and dtype {x.dtype}. Pass a vector of integer word "
                f"ids, or float features of shape [num_nodes, {table.embedding_dim}]. For features "
                "of another width, build the model with that embedding_dim."
            )
        if x.is_cpu and not torch.compiler.is_compiling():  # on a GPU this would wait for it
            check_range(x, table.num_embeddings, "word")
        h: Tensor = table(x.long())
        return h

    def _word_weights(self, x: Tensor, word_count: Tensor | None) -> Tensor:
        weight = self.idf.new_ones(x.size(0)) if x.is_floating_point() else self.idf[x.long()]
        if word_count is not None:
            weight = weight * (1 + word_count.to(weight.dtype).log())
        return dense.dropout(weight, self.word_dropout, self.training)

    def _convolve(
        self,
        h: Tensor,
        entries: Tensor | Incidence,
        num_hyperedges: int | None,
        weight: Tensor | None,
        hyperedge_attr: Tensor | None,
        attention: list[tuple[Tensor, Tensor]] | None,
    ) -> Tensor:
        hop = self.get_submodule("convs.0.node_attention")
        assert isinstance(hop, WeightedSum)
        if num_hyperedges is None:
            num_hyperedges = hop.count_targets(entries, None, None)
        if not h.is_cpu and isinstance(entries, Tensor) and not is_matrix(entries):
            entries = without_waiting(entries, (len(h), num_hyperedges))
        entries = hop.prepare(entries, len(h), num_hyperedges)
        prior = None if weight is None else weight.log()[hop.as_tensor(entries)[0]]
        for depth, conv in enumerate(self.convs):
            given = dense.dropout(h, self.layer_dropout if depth else 0.0, self.training)
            attr = None if depth else hyperedge_attr
            if attention is not None:
                assert isinstance(conv, HyperGATConv)
                attention.append(conv.attention(given, entries, num_hyperedges, attr, prior))
            out = self.act(conv(given, entries, num_hyperedges, attr, prior))
            adds = self.residual and out.size(1) == h.size(1)
            h = h.add(out, alpha=_RESIDUAL_SCALE) if adds else out
        return h

    def _pool(self, h: Tensor, weight: Tensor | None, documents: Incidence) -> Tensor:
        def total(values: Tensor, weight: Tensor | None = None) -> Tensor:
            return spmm(upcast(values), weight, documents, backend=self.backend)

        if weight is None:
            return (total(h) / layout(documents)[0].ptr.diff().clamp(min=1)[:, None]).to(h.dtype)
        squares = total(upcast(weight).square().unsqueeze(1))
        return (total(h, weight) * (squares + 1e-12).rsqrt()).to(h.dtype)


def _one_document(x: Tensor) -> Tensor:
    return torch.zeros(x.size(0), dtype=torch.long, device=x.device)
