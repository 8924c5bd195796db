"""SimpleSTC's text graph, its layers and the classifier (equations 4 to 6)."""

import torch
from torch import Tensor, nn

from pyg_stc.fusion.state import HasBackend
from pyg_stc.nn import TextGraphConv, cosine_graph
from pyg_stc.nn.weighted_sum import upcast
from pyg_stc.ops import dense, spmm
from pyg_stc.ops.incidence import without_waiting

EDGE_WEIGHTS = ("cosine", "margin", "cubed")


class TextNetwork(HasBackend, nn.Module):
    """From text features to logits. ``SimpleSTC`` describes the arguments."""

    def __init__(
        self,
        in_channels: int,
        num_classes: int,
        *,
        hidden_channels: int | None,
        center: bool,
        threshold: float,
        edge_weights: str,
        max_neighbors: int | None,
        normalize: bool,
        relu: bool,
        dropout: float,
        backend: str | None = None,
    ) -> None:
        super().__init__()
        if edge_weights not in EDGE_WEIGHTS:
            raise ValueError(
                f"edge_weights={edge_weights!r} is unknown. Use one of {EDGE_WEIGHTS}."
            )
        self.threshold, self.edge_weights, self.max_neighbors = (
            threshold,
            edge_weights,
            max_neighbors,
        )
        self.normalize, self.dropout, self.backend = normalize, dropout, backend
        self.center = center
        self.starts_as_identity = hidden_channels is None
        hidden_channels = hidden_channels or in_channels
        self.first = TextGraphConv(in_channels, hidden_channels, normalize, backend)
        self.act = nn.ReLU() if relu else nn.Identity()
        self.second = TextGraphConv(hidden_channels, hidden_channels, normalize, backend)
        self.classifier = nn.Linear(hidden_channels, num_classes)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        for conv in (self.first, self.second):
            conv.reset_parameters()
            if self.starts_as_identity:
                nn.init.eye_(conv.lin.weight)
        self.classifier.reset_parameters()

    def edges(self, x: Tensor, new: Tensor | None = None) -> tuple[Tensor, Tensor]:
        if self.center:
            mean = x.mean(0)
            x, new = x - mean, None if new is None else new - mean
        edge_index, margin = cosine_graph(x, new, self.threshold, self.max_neighbors)
        if self.edge_weights == "margin":
            return edge_index, margin
        cosine = margin + self.threshold
        return edge_index, cosine**3 if self.edge_weights == "cubed" else cosine

    def embed(self, x: Tensor) -> Tensor:
        """Equation 5 over the graph of these texts."""
        edge_index, weight = self.edges(x)
        graph = without_waiting(edge_index, (len(x), len(x)))
        hidden = self.act(self.first(self._drop(x), graph, weight))
        out: Tensor = self.second(hidden, graph, weight)
        return out

    def embed_new(self, new: Tensor, x: Tensor, embedding: Tensor) -> Tensor:
        """The inductive rule, from the training texts' features ``x`` and their ``embedding``."""
        return self.embed_along(self.edges(x, new), new, embedding)

    def embed_along(self, edges: tuple[Tensor, Tensor], new: Tensor, embedding: Tensor) -> Tensor:
        """The inductive rule, along given edges from the training texts to the new ones."""
        edge_index, weight = edges
        graph = without_waiting(edge_index, (len(embedding), len(new)))
        own: Tensor = self.second.lin(self.act(self.first.lin(self._drop(new))))
        out = spmm(upcast(embedding), weight, graph, backend=self.backend) + own
        if self.normalize:
            ones = torch.ones_like(embedding[:, :1], dtype=out.dtype)
            out = out / (spmm(ones, weight, graph, backend=self.backend) + 1)
        return out.to(torch.promote_types(embedding.dtype, own.dtype))

    def classify(self, embedding: Tensor) -> Tensor:
        logits: Tensor = self.classifier(self._drop(embedding))
        return logits

    def _drop(self, x: Tensor) -> Tensor:
        return dense.dropout(x, self.dropout, self.training)
