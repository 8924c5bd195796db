"""Scoring with SimpleSTC, over a word graph and a learned graph of the training texts."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Literal, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.data import HeteroData

from pyg_stc.classifiers._scorers import half_table
from pyg_stc.classifiers._scorers.base import Doubles, Fitted, Output, Prior
from pyg_stc.classifiers._scorers.corpus.cached_text_graph import CachedTextGraph
from pyg_stc.classifiers._scorers.labelled_nodes import LabelledNodes
from pyg_stc.classifiers._scorers.neural import (
    FittedNeural,
    NeuralScorer,
    saved_progress,
    with_weights,
)
from pyg_stc.classifiers._settings import Count, Share, accepted, values
from pyg_stc.classifiers._training.data import Context, TrainingData
from pyg_stc.classifiers._training.loop import TrainingSettings, seeded
from pyg_stc.classifiers._training.run import Run
from pyg_stc.classifiers._training.sampler import BatchSampler
from pyg_stc.data.ragged import Ints
from pyg_stc.explain.attribution import per_token
from pyg_stc.explain.evidence import Evidence
from pyg_stc.graphs import TextGraphBuilder, WordGraph, WordGraphBuilder
from pyg_stc.graphs.text_graph_builder import word_text_graph
from pyg_stc.graphs.tfidf import tfidf_matrix, to_edges
from pyg_stc.graphs.word_graph_builder import EmptyPoolError, stream_pool
from pyg_stc.models import SimpleSTC
from pyg_stc.models.folded import FoldedSimpleSTC
from pyg_stc.models.text_network import TextNetwork
from pyg_stc.models.word_encoder import WordEncoder
from pyg_stc.nn.optimizer import adam
from pyg_stc.ops.segments import move
from pyg_stc.text.encoder import CentredEncoder
from pyg_stc.text.rules import Located
from pyg_stc.text.texts import Texts
from pyg_stc.text.vocabulary import Vocabulary

_MIN_COVERAGE = 0.1  # below it, a pool or vectors are taken to be in another language


@dataclass(kw_only=True, eq=False, repr=False)
class SimpleSTCSettings(TrainingSettings):
    """``SimpleSTCClassifier`` describes these."""

    encoder_weight: float = 1.5
    max_unlabeled: int = 20_000
    stop_words: bool | Iterable[str] = True
    window: Count = 5
    min_count: Count | Literal["auto"] = "auto"
    standardize_vectors: bool = True
    pool_vectors: float = 0.5
    extra_words: bool = True
    word_neighbors: Count | None = 32
    normalize_words: bool = True
    idf: str = "pool"
    idf_power: float = 0.5
    norm: str | None = "l2"
    embedding_dim: Count = 32
    hidden_channels: Count | None = None
    project: bool = False
    center: bool = True
    threshold: Share | Literal["auto"] = "auto"
    edge_weights: str = "margin"
    max_neighbors: Count | None = 32
    normalize: bool = True
    relu: bool = False
    dropout: Share = 0.15
    embedding_dropout: Share = 0.5
    learning_rate: float = 0.02
    word_rate: float = 0.05
    text_rate: float = 0.001
    weight_decay: float | Literal["auto"] = "auto"
    batch_size: Count = 256
    patience: Count | None = 30
    label_smoothing: Share = 0.2


@dataclass(kw_only=True, eq=False)
class SimpleSTCScorer(SimpleSTCSettings, NeuralScorer):
    kind, title = "simplestc", "SimpleSTC"

    auto_steps: Count = 100
    auto_threshold: Share = 0.6  # the paper's
    auto_threshold_with_unlabeled: Share = 0.2  # lower, so that labels spread to more texts
    auto_weight_decay: float = 0.3  # divided by the number of texts, as a fixed prior would be
    steps_per_validation: Count = 5  # a validation costs half a step, and an epoch may be one step

    def reads(self, resource: str) -> bool:
        return True

    def prior(self, is_informed: bool) -> Prior:
        return Prior(1.3, 0.5) if is_informed else Prior(0.5, 4.0)

    def fit(self, data: TrainingData, run: Run, folds: Sequence[Any] = ()) -> Fitted:
        builder = self.fit_builder(data, run)
        unlabeled = data.sample_unlabeled(self.max_unlabeled)
        nodes = data.texts.followed_by(unlabeled)
        texts = nodes.followed_by(data.validation_texts)
        tfidf = tfidf_matrix(texts, builder.vocabulary_, self.idf_power, self.norm)
        encoder = CentredEncoder.fit(data.encoder, nodes) if data.encoder else None
        encoded = (
            None if encoder is None else torch.from_numpy(self.encoder_weight * encoder(texts))
        )
        words = builder.transform([]).to(run.device)
        edges = words["word", "cooccurs", "word"]

        def graph(rows: Ints | slice) -> HeteroData:
            part = word_text_graph(
                words["word"].x, edges.edge_index, edges.edge_weight, tfidf[rows]
            )
            part["text"].x = None if encoded is None else move(encoded[rows], run.device)
            return part

        whole, held_out = graph(slice(len(nodes))), graph(slice(len(nodes), None))
        with seeded(run.device, data.seed):
            model = self.new_module(builder.num_words_, whole, data).to(run.device)
        cast(WordEncoder, model.encoders["word"]).has_fixed_graph = True
        sampler = BatchSampler(tfidf.getnnz(axis=1)[: len(data.texts)], self.batch_size)
        cached = CachedTextGraph(model, whole) if unlabeled else None
        progress = self.train(
            cached or model,
            [self.new_optimizer(model, data, run)],
            sampler,
            lambda rows: (cached or model)(graph(rows)),
            lambda: cached(held_out) if cached else model(whole, held_out),
            data,
            run,
            folds,
            self.steps_per_validation,
        )
        folded, vocabulary = model.fold(whole), builder.vocabulary_
        folded.table = half_table.rounded(folded.table)
        parts = vocabulary, encoder, builder.coverage_, LabelledNodes(data.texts.rows, data.targets)
        return FittedSimpleSTC(self, vocabulary.rules, folded, *parts, **progress)

    def restore(self, state: dict[str, Any], context: Context, device: torch.device) -> Fitted:
        vocabulary = Vocabulary.from_state(state["vocabulary"], context.tokenizer)
        encoder = CentredEncoder.restore(context.encoder, state["encoder_mean"])
        num_texts, width = state["features_shape"]
        settings = accepted(TextNetwork, values(self) | {"threshold": state["threshold"]})
        model = with_weights(
            lambda: FoldedSimpleSTC(
                torch.empty(len(vocabulary), width - (len(encoder.mean) if encoder else 0)),
                torch.empty(num_texts, width),
                torch.empty(num_texts, self.hidden_channels or width),
                TextNetwork(width, context.num_classes, **settings),
            ),
            state["weights"] | {"table": half_table.unpack(state["table"])},
            device,
        )
        labelled = LabelledNodes.restore(state, context, num_texts)
        parts = vocabulary, encoder, state["coverage"], labelled
        return FittedSimpleSTC(self, vocabulary.rules, model, *parts, **saved_progress(state))

    def new_module(
        self, num_words: int, graph: HeteroData, data: TrainingData, **extras: Any
    ) -> SimpleSTC:
        has_unlabeled = data.unlabeled and self.max_unlabeled
        auto = self.auto_threshold_with_unlabeled if has_unlabeled else self.auto_threshold
        threshold = auto if self.threshold == "auto" else float(self.threshold)
        return SimpleSTC(
            num_words,
            data.num_classes,
            vector_dim=graph["word"].x.size(1),
            text_dim=data.encoder.width if data.encoder else 0,
            **accepted(SimpleSTC, values(self) | {"threshold": threshold}),
            **extras,
        )

    def new_optimizer(
        self, model: SimpleSTC, data: TrainingData, run: Run
    ) -> torch.optim.Optimizer:
        shares: list[tuple[list[nn.Module], float]] = [
            ([model.encoders], self.word_rate),
            ([model.projection, model.network.first, model.network.second], self.text_rate),
            ([model.network.classifier], 1.0),
        ]
        groups = [
            {"params": [*nn.ModuleList(parts).parameters()], "lr": share * self.learning_rate}
            for parts, share in shares
        ]
        auto = self.auto_weight_decay / len(data.texts)
        decay = auto if self.weight_decay == "auto" else float(self.weight_decay)
        return adam(groups, self.learning_rate, decay, run.device)

    def fit_builder(self, data: TrainingData, run: Run) -> TextGraphBuilder:
        learned = 1.0 if data.vectors is None else self.pool_vectors
        builder = TextGraphBuilder(
            self._word_graph(data, run),
            vectors=data.vectors,
            random_state=data.seed,
            **accepted(TextGraphBuilder, values(self) | {"pool_vectors": learned}),
        ).fit(data.texts)
        if data.vectors is None:  # the learned ones are those of the pool's words
            builder.coverage_["vectors"] = builder.coverage_["pool"]
        _report_coverage(builder.coverage_, data, run)
        return builder

    def _word_graph(self, data: TrainingData, run: Run) -> WordGraph:
        own = {"stop_words": self.stop_words, "window": self.window, "min_count": self.min_count}
        pool, builder = (
            data.pool,
            WordGraphBuilder(**accepted(WordGraphBuilder, own | values(data))),
        )
        if pool is None:  # a count meant for a large pool would leave few words
            builder.min_count, texts = "auto", data.texts.followed_by(data.unlabeled)
            try:
                return builder.build(texts)
            except EmptyPoolError:  # texts such as "yes" and "not now"
                builder.stop_words = False
                return builder.build(texts)
        if isinstance(pool, WordGraph):
            if data.tokenizer is not None and pool.rules.tokenizer is None:
                raise ValueError(
                    "The word graph was built with the built-in tokenizer, so tokenizer= would "
                    "give other words. Build the graph with your tokenizer, or leave it out."
                )
            return pool

        def build() -> WordGraph:
            run.reporter.say("Building the word graph from the pool")
            return builder.build(chain(stream_pool(pool), data.unlabeled))

        return data.texts.store.once("word graph", build)  # for all folds


def _report_coverage(coverage: dict[str, int], data: TrainingData, run: Run) -> None:
    total = coverage["words"]
    given = {"pool": data.pool, "vectors": data.vectors}
    shares = {name: coverage[name] / max(total, 1) for name in given}
    found = [
        f"The {name} {verb} {coverage[name]:,} ({shares[name]:.0%})"
        for name, verb in (("pool", "covers"), ("vectors", "cover"))
        if given[name] is not None
    ]
    run.reporter.say(". ".join([f"{data.summary()}, {total:,} words", *found]))
    for name in ("pool",) if data.vectors is None else shares:
        if shares[name] >= _MIN_COVERAGE:
            continue
        message = (
            f"The {name} and the training texts share almost no words: it covers "
            f"{coverage[name]:,} of their {total:,}. Check the language and the "
            f"tokenizer, or train without the {name}."
        )
        if max(shares.values()) < _MIN_COVERAGE and not data.encoder:
            raise ValueError(message)
        warnings.warn(message, stacklevel=2)


@dataclass(eq=False)
class FittedSimpleSTC(FittedNeural):
    scorer: SimpleSTCScorer
    vocabulary: Vocabulary
    encoder: CentredEncoder | None
    coverage: dict[str, int]
    labelled: LabelledNodes

    def text_graph(self, rows: Ints) -> tuple[Tensor, Tensor, Tensor]:
        """Return all nodes' features, and the edges and their weights into those ``rows``."""
        features = self.model.features
        return features, *self.model.network.edges(features, features[rows])

    def inputs(self, texts: list[str]) -> tuple[Tensor, Tensor, int, Tensor | None]:
        """Return the model's arguments for ``texts``."""
        scorer, device = self.scorer, self.model.table.device
        edge_index, weight = to_edges(
            tfidf_matrix(texts, self.vocabulary, scorer.idf_power, scorer.norm)
        )
        encoded = None
        if self.encoder:
            encoded = torch.from_numpy(scorer.encoder_weight * self.encoder(texts)).to(device)
        return edge_index.to(device), weight.to(device), len(texts), encoded

    @torch.no_grad()
    def read(self, texts: Texts, embedding: bool = False) -> Output:
        inputs = self.inputs(texts)
        is_empty = np.bincount(inputs[0][1].numpy(force=True), minlength=len(texts)) == 0
        if self.encoder:
            is_empty = np.array([not text.strip() for text in texts], bool)
        return Output(
            (self.model.embed if embedding else self.model)(*inputs).numpy(force=True), is_empty
        )

    def evidence(self, text: Texts, tokens: list[Located], direction: Doubles) -> Evidence:
        """Gradient times input at the text's features. Its edges count as constants."""
        model, network = self.model, self.model.network
        edge_index, weight, _, encoded = self.inputs(text)
        new = model.pool(edge_index, weight.requires_grad_(), 1, encoded).requires_grad_()
        embedding = network.embed_along(
            network.edges(model.features, new.detach()), new, model.embedding
        )
        logits = network.classify(torch.cat([embedding, torch.zeros_like(embedding)]))
        margin, bias = logits @ logits.new_tensor(direction.tolist())
        by_weight, by_feature = torch.autograd.grad(margin, [weight, new])
        by_feature = (by_feature * new)[0]
        others = {
            "bias": bias.item(),
            "neighbors": (margin - bias).item() - by_feature.sum().item(),
        }
        if self.encoder:
            others["encoder"] = by_feature[model.table.size(1) :].sum().item()
        token_words = self.vocabulary.lookup([token.form for token in tokens])
        parts = per_token(by_weight * weight, edge_index[0], token_words)
        centre = model.features.mean(0) * network.center
        return Evidence(parts, others, neighbors=self.labelled.nearest(model.features, new, centre))

    def state(self) -> dict[str, Any]:
        state = super().state() | self.labelled._asdict()
        return state | {
            "table": half_table.pack(state["weights"].pop("table")),
            "vocabulary": self.vocabulary.state(),
            "coverage": self.coverage,
            "features_shape": list(self.model.features.shape),
            "threshold": self.model.network.threshold,
            "encoder_mean": self.encoder.mean if self.encoder else None,
        }
