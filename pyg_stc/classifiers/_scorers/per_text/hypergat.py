"""Scoring with HyperGAT, over a hypergraph of each text."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pyg_stc._utils import storage
from pyg_stc.classifiers._scorers import half_table
from pyg_stc.classifiers._scorers.base import Doubles
from pyg_stc.classifiers._scorers.per_text.base import FittedGraph, GraphScorer
from pyg_stc.classifiers._scorers.per_text.documents import Documents
from pyg_stc.classifiers._settings import Count, Share, accepted, values
from pyg_stc.classifiers._training.data import Context, TrainingData
from pyg_stc.classifiers._training.loop import TrainingSettings
from pyg_stc.classifiers._training.run import Run
from pyg_stc.explain.attribution import per_token
from pyg_stc.explain.evidence import Evidence, Hyperedge
from pyg_stc.graphs import HypergraphBuilder
from pyg_stc.graphs.hypergraph_builder import CustomHyperedges, with_new_vocabulary
from pyg_stc.models import HyperGAT
from pyg_stc.text.rules import Located
from pyg_stc.text.texts import Texts
from pyg_stc.text.tokenizer import sentence_spans
from pyg_stc.text.vectors import standardize, vector_words, word_table

_MAX_LAYERS = 1000  # in a saved model
_TEXTS_FOR_JARGON = 5  # that have a word without a vector; a rarer one would only add noise


@dataclass(kw_only=True, eq=False, repr=False)
class HyperGATSettings(TrainingSettings):
    """``HyperGATClassifier`` describes these."""

    standardize_vectors: bool = True
    extra_words: bool = True
    lead_weight: float | None = 0.0
    stop_words: bool | Iterable[str] = False
    stem: bool = True
    min_count: Count = 1
    sentences: bool = True
    num_topics: int | Literal["classes"] = 10
    topic_words: Count = 10
    window: Count | None = None
    hyperedges: CustomHyperedges | None = None
    embedding_dim: Count = 300
    num_layers: int = 1
    out_channels: Count | None = None
    heads: Count = 1
    scoring: str = "gat"
    act: str | None = None
    hyperedge_act: str | None = "relu"
    project_hyperedges: bool = True
    residual: bool = True
    pooling: str = "weighted"
    layer_norm: bool = False
    norm_init: float | None = None
    dropout: Share = 0.3
    layer_dropout: Share = 0.0
    hyperedge_dropout: Share = 0.0
    logit_dropout: Share = 0.0
    word_dropout: Share = 0.2
    init_std: float = 0.006
    init: str = "glorot"
    optimizer: Literal["sparse", "adam"] = "sparse"
    weight_decay: float = 0.0


@dataclass(eq=False)
class FittedHyperGAT(FittedGraph):
    scorer: "HyperGATScorer"
    num_extra_words: int = 0  # the last ones, which have only their pretrained vectors

    def graphs(self, texts: Texts) -> Documents:
        return Documents.of(texts, self.builder, self.context.encoder, self.scorer.lead_weight)

    def evidence(self, text: Texts, tokens: list[Located], direction: Doubles) -> Evidence:
        """Gradient times input at the last node features. Pooling weights count as constants."""
        model, documents = self.model, self.graphs(text)
        inputs = documents.inputs(np.arange(1), model.idf.device)
        del inputs["batch"], inputs["batch_size"]
        nodes, pooled, attention = model.trace(**inputs)
        logits = model.classifier(_with_fixed_variance(model.norm, pooled))
        margin = logits @ logits.new_tensor(direction.tolist())
        (gradient,) = torch.autograd.grad(margin, nodes, retain_graph=True)
        parts = (gradient * nodes).sum(1).detach()
        token_words = self.builder.vocabulary_.lookup([token.form for token in tokens])
        bias = margin.item() - parts.sum().item()
        evidence = Evidence(per_token(parts, inputs["x"], token_words), {"bias": bias})
        node, hyperedge = inputs["hyperedge_index"].edge_index
        if not attention or not len(node):
            return evidence

        alpha, beta = (weights.mean(1) for weights in attention[-1])
        pooling_weight = torch.autograd.grad(pooled[0], nodes)[0][:, 0]
        on_hyperedges = torch.bincount(hyperedge, pooling_weight[node] * beta)
        on_hyperedges /= on_hyperedges.sum()
        on_words = torch.bincount(node, on_hyperedges[hyperedge] * alpha, len(nodes))
        evidence.attention = per_token(on_words, inputs["x"], token_words)
        # A hyperedge lists its words in the order and spelling of their first tokens.
        first = {word: place for place, word in reversed(list(enumerate(token_words.tolist())))}
        members: list[dict[str, float]] = [{} for _ in on_hyperedges]
        entries = zip(inputs["x"][node].tolist(), hyperedge.tolist(), alpha.tolist(), strict=True)
        for word, edge, weight in sorted(entries, key=lambda e: first.get(e[0], len(tokens))):
            name = tokens[first[word]].form if word in first else self.builder.words_[word]
            members[edge][name] = weight
        graphs, spans = documents.graphs, sentence_spans(text[0], self.rules.sentence_pattern)
        for edge in on_hyperedges.argsort(descending=True).tolist():
            kind, number = graphs.kinds[graphs.hyperedge_type[edge]], graphs.hyperedge_number[edge]
            span = spans[number] if kind == "sentence" else None
            share = float(on_hyperedges[edge])
            evidence.hyperedges.append(Hyperedge(kind, int(number), span, share, members[edge]))
        return evidence

    def state(self) -> dict[str, Any]:
        state, num_trained = super().state(), len(self.builder.words_) - self.num_extra_words
        trained, extra = np.split(state["weights"]["embedding.weight"], [num_trained])
        state["weights"]["embedding.weight"] = trained
        return state | {"extra_embeddings": half_table.narrowed(extra)}


@dataclass(kw_only=True, eq=False)
class HyperGATScorer(HyperGATSettings, GraphScorer):
    kind, title, fitted_class = "hypergat", "HyperGAT", FittedHyperGAT

    refit_share: float = 0.25  # of the epochs, for a refit that goes on from a fold's weights

    def beside_linear(self) -> "HyperGATScorer":
        """A longer or wider HyperGAT would add nothing."""
        return replace(self, auto_epochs=4, auto_steps=350, embedding_dim=128, learning_rate=2e-3)

    def new_builder(self, context: Context) -> HypergraphBuilder:
        topics = context.num_classes if self.num_topics == "classes" else self.num_topics
        given = values(self) | values(context) | {"num_topics": topics}
        return HypergraphBuilder(**accepted(HypergraphBuilder, given), random_state=context.seed)

    def new_module(self, builder: Any, context: Context, vectors: Tensor | None) -> HyperGAT:
        width = self.embedding_dim if vectors is None else vectors.size(1)
        module = HyperGAT(
            len(builder.words_),
            context.num_classes,
            hyperedge_dim=context.encoder.width if context.encoder else None,
            idf=builder.idf_,
            sparse=self.optimizer == "sparse",
            **accepted(HyperGAT, values(self) | {"embedding_dim": width}),
        )
        if vectors is not None and not vectors.is_meta:
            table, found = vectors.numpy(), vectors.any(1)
            table = standardize(table, found.numpy()) if self.standardize_vectors else table
            weight = module.embedding.weight.data
            weight[found] = torch.from_numpy(table)[found]
            # From near zero, a word would never catch up with the vectors. It starts as long.
            counts = torch.from_numpy(builder.vocabulary_.document_frequency)
            is_jargon = ~found & (counts >= _TEXTS_FOR_JARGON) & self.standardize_vectors
            weight[is_jargon] = F.normalize(weight[is_jargon])
        return module

    def fit(self, data: TrainingData, run: Run, folds: Sequence[Any] = ()) -> Any:
        if data.encoder and not (self.sentences and self.num_layers):
            raise ValueError(
                f"encoder={data.encoder.name!r} feeds the sentence hyperedges, which this model "
                "does not read. Set sentences=True and num_layers to 1 or more."
            )
        if len(folds) == 1:  # which has seen most of the texts
            fitted = self._continued(folds[0], data, run)
        else:
            fitted = super().fit(data, run, folds)
        if data.vectors is not None and self.extra_words:
            return self._with_vector_words(fitted, data.vectors)
        return fitted

    def restore(self, state: dict[str, Any], context: Context, device: torch.device) -> Any:
        storage.require(self.num_layers <= _MAX_LAYERS, f"it has {self.num_layers} layers")
        weights, extra = dict(state["weights"]), state["extra_embeddings"]
        weights["embedding.weight"] = np.concatenate([weights["embedding.weight"], extra])
        fitted = super().restore(state | {"weights": weights}, context, device)
        return replace(fitted, num_extra_words=len(extra))

    def _continued(self, fold: FittedHyperGAT, data: TrainingData, run: Run) -> Any:
        """Go on from a fold's weights, with the further words of all texts."""
        builder = with_new_vocabulary(fold.builder, data.texts.followed_by(data.unlabeled))
        fitted = self.untrained(builder, data, run)
        words = fold.builder.words_[: len(fold.builder.words_) - fold.num_extra_words]
        table = fitted.model.embedding.weight.data
        weights = dict(fold.model.state_dict(), idf=fitted.model.idf)
        rows = [builder.vocabulary_.index[word] for word in words]
        table[rows] = weights["embedding.weight"][: len(rows)]
        fitted.model.load_state_dict(weights | {"embedding.weight": table})
        return self.trained(fitted, data, run, share_of_epochs=self.refit_share)

    def _with_vector_words(self, fitted: FittedHyperGAT, vectors: Any) -> Any:
        """Add the words that only the vectors have, as they would have started."""
        module, seen, wider = fitted.model, fitted.builder.vocabulary_, copy.copy(fitted.builder)
        forms = [f for f in vector_words(vectors, seen.rules) if f not in seen.form_counts]
        wider.vocabulary_ = seen.with_unseen(forms)
        table, found = word_table(vectors, wider.vocabulary_)
        rows = torch.from_numpy(table[len(seen) :])
        if self.standardize_vectors:
            mean = table[: len(seen)][found[: len(seen)]].mean(0)
            rows = F.normalize(rows - torch.from_numpy(mean))
        trained = module.embedding.weight.data
        rows = half_table.rounded(rows).to(trained.device)
        module.embedding.weight = nn.Parameter(torch.cat([trained, rows]))
        module.embedding.num_embeddings = len(wider.words_)
        module.idf = wider.idf_.to(trained.device)
        return replace(fitted, builder=wider, num_extra_words=len(rows))


def _with_fixed_variance(norm: nn.Module, x: Tensor) -> Tensor:
    """``norm(x)`` with the variance as a constant, so that a LayerNorm is linear in ``x``."""
    if not isinstance(norm, nn.LayerNorm):
        return x
    deviation = (x.detach().var(correction=0) + norm.eps).sqrt()
    return (x - x.mean()) / deviation * norm.weight + norm.bias
