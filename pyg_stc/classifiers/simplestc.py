"""SimpleSTC as a scikit-learn estimator."""

import math
import warnings
from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch_geometric.data import HeteroData

from pyg_stc.classifiers import presets
from pyg_stc.classifiers.base import GraphClassifier, Inference, Job
from pyg_stc.classifiers.targets import ClassWeight
from pyg_stc.graphs import TextGraphBuilder, WordGraph, WordGraphBuilder
from pyg_stc.graphs.tfidf import tfidf_matrix, to_edges
from pyg_stc.graphs.word_graph_builder import Pool, open_pool, stream_pool
from pyg_stc.models import SimpleSTC
from pyg_stc.models.folded import FoldedSimpleSTC
from pyg_stc.models.text_network import TextNetwork
from pyg_stc.text.inputs import check_count, check_number
from pyg_stc.text.rules import Tokenizer
from pyg_stc.text.vectors import VectorSource, load_vectors
from pyg_stc.text.vocabulary import Vocabulary
from pyg_stc.training.optimizer import adam
from pyg_stc.training.sampler import BatchSampler

_POOL_SETTINGS = ("language", "tokenizer", "stop_words", "window", "min_count")
_BUILDER_SETTINGS = (
    "standardize_vectors", "extra_words", "word_neighbors", "normalize_words", "idf", "idf_power",
    "norm",
)  # fmt: skip
_NETWORK_SETTINGS = (
    "hidden_channels", "center", "threshold", "edge_weights", "max_neighbors", "normalize", "relu",
    "dropout",
)  # fmt: skip
_MODEL_SETTINGS = ("embedding_dim", "project", "embedding_dropout", *_NETWORK_SETTINGS)
_STEPS_PER_VALIDATION = 5
_LEAST_COVERAGE = 0.1


class SimpleSTCClassifier(GraphClassifier):
    """Classifies short texts from few labels, with a word graph and a learned text graph.

    ``from_preset("paper")`` and ``from_preset("reference")`` give the published settings. A fitted
    classifier needs neither pool nor vectors.

    Args:
        pool: Unlabelled text to build the word graph from: texts, a file, a
            :class:`~pyg_stc.graphs.WordGraph` or the folder of a saved one. By default, the
            training texts. ``unlabeled`` texts join it, unless it is a built graph.
        vectors: Word vectors: a GloVe, word2vec or fastText file, or gensim ``KeyedVectors``. By
            default they are learned from the pool.
        pool_vectors: The length of the learned vectors that are put beside given ones.
        batch_size: The most texts in a batch. The text graph of a step joins those of its batch.
        epochs: The most epochs. ``"auto"`` is 6, or as many as make 100 steps.
        word_rate: The word layers' share of ``learning_rate``.
        text_rate: The text layers' share. With few labels they overfit at the classifier's rate.
        weight_decay: The L2 penalty. ``"auto"`` is 0.3 divided by the number of training texts.

    The settings from ``language`` to ``min_count`` are those of
    :class:`~pyg_stc.graphs.WordGraphBuilder`, and a built graph keeps its own. Those from
    ``standardize_vectors`` to ``norm`` belong to :class:`~pyg_stc.graphs.TextGraphBuilder`, and
    those from ``embedding_dim`` to ``embedding_dropout`` to :class:`~pyg_stc.models.SimpleSTC`. The
    rest, and the attributes not listed here, are as in :class:`~pyg_stc.HyperGATClassifier`.

    Attributes:
        model_: The trained model, folded into one word table.
        coverage_: The number of distinct ``"words"`` in the training texts, and how many of those
            the ``"pool"`` and the ``"vectors"`` have.
    """

    _saved_as = "simplestc"
    _presets = presets.SIMPLESTC
    _auto_steps = 100

    def __init__(
        self,
        *,
        pool: Pool | WordGraph | None = None,
        vectors: "VectorSource | None" = None,
        language: str | None = "english",
        tokenizer: Tokenizer | None = None,
        stop_words: bool | Iterable[str] = True,
        window: int = 5,
        min_count: int | str = "auto",
        standardize_vectors: bool = True,
        pool_vectors: float = 0.5,
        extra_words: bool = True,
        word_neighbors: int | None = 32,
        normalize_words: bool = True,
        idf: str = "pool",
        idf_power: float = 0.5,
        norm: str | None = "l2",
        embedding_dim: int = 32,
        hidden_channels: int | None = None,
        project: bool = False,
        center: bool = True,
        threshold: float = 0.6,
        edge_weights: str = "margin",
        max_neighbors: int | None = 32,
        normalize: bool = True,
        relu: bool = False,
        dropout: float = 0.15,
        embedding_dropout: float = 0.5,
        learning_rate: float = 0.02,
        word_rate: float = 0.05,
        text_rate: float = 0.001,
        weight_decay: float | str = "auto",
        schedule: str = "linear",
        batch_size: int = 256,
        epochs: int | str = "auto",
        patience: int | None = 30,
        monitor: str = "tempered_loss",
        validation_fraction: float = 0.1,
        class_weight: ClassWeight = None,
        label_smoothing: float = 0.2,
        device: str = "auto",
        random_state: int | None = 0,
        verbose: bool | None = None,
    ) -> None:
        self.pool = pool
        self.vectors = vectors
        self.language = language
        self.tokenizer = tokenizer
        self.stop_words = stop_words
        self.window = window
        self.min_count = min_count
        self.standardize_vectors = standardize_vectors
        self.pool_vectors = pool_vectors
        self.extra_words = extra_words
        self.word_neighbors = word_neighbors
        self.normalize_words = normalize_words
        self.idf = idf
        self.idf_power = idf_power
        self.norm = norm
        self.embedding_dim = embedding_dim
        self.hidden_channels = hidden_channels
        self.project = project
        self.center = center
        self.threshold = threshold
        self.edge_weights = edge_weights
        self.max_neighbors = max_neighbors
        self.normalize = normalize
        self.relu = relu
        self.dropout = dropout
        self.embedding_dropout = embedding_dropout
        self.learning_rate = learning_rate
        self.word_rate = word_rate
        self.text_rate = text_rate
        self.weight_decay = weight_decay
        self.schedule = schedule
        self.batch_size = batch_size
        self.epochs = epochs
        self.patience = patience
        self.monitor = monitor
        self.validation_fraction = validation_fraction
        self.class_weight = class_weight
        self.label_smoothing = label_smoothing
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def _check_settings(self) -> None:
        super()._check_settings()
        optional = self._pick(["hidden_channels", "max_neighbors"]).items()
        check_count(1, **{name: value for name, value in optional if value is not None})
        check_count(1, embedding_dim=self.embedding_dim)
        check_number(word_rate=self.word_rate, text_rate=self.text_rate)
        if self.weight_decay != "auto":
            check_number(weight_decay=self.weight_decay)
        check_number(1, **self._pick(["threshold", "dropout", "embedding_dropout"]))

    def _fit(self, job: Job) -> int:
        builder = self._fit_builder(job)
        builder._move_words(job.device)
        tfidf = builder._tfidf(job.texts)
        data, held_out = builder._to_data(tfidf), builder.transform(job.validation_texts)
        model = self._new_model(builder.num_words_, data).to(job.device)
        sizes = tfidf.getnnz(axis=1)
        sampler = BatchSampler(sizes, self.batch_size)
        self._train(
            job,
            model,
            [self._optimizer(model, job)],
            sampler,
            lambda rows: model(builder._to_data(tfidf[rows])),
            lambda: model(data, held_out),
            # A validation costs half as much as a step, and an epoch of few labels is one step.
            math.ceil(_STEPS_PER_VALIDATION / len(sampler.in_order())),
        )
        self.model_, self.vocabulary_ = model.fold(data), builder.vocabulary_
        self._weighting = self._pick(["idf_power", "norm"])
        return int(np.sum(sizes == 0))

    def _new_model(self, num_words: int, data: HeteroData, **extras: Any) -> SimpleSTC:
        settings = self._pick(_MODEL_SETTINGS) | extras
        return SimpleSTC(
            num_words, len(self.classes_), vector_dim=data["word"].x.size(1), **settings
        )

    def _optimizer(self, model: SimpleSTC, job: Job) -> torch.optim.Optimizer:
        shares: list[tuple[list[torch.nn.Module], float]] = [
            ([model.encoders], self.word_rate),
            ([model.projection, model.network.first, model.network.second], self.text_rate),
            ([model.network.classifier], 1.0),
        ]
        groups = [
            {"params": [*torch.nn.ModuleList(parts).parameters()], "lr": share * self.learning_rate}
            for parts, share in shares
        ]
        decay = 0.3 / len(job.texts) if self.weight_decay == "auto" else float(self.weight_decay)
        return adam(groups, self.learning_rate, decay, job.device)

    def _fit_builder(self, job: Job) -> TextGraphBuilder:
        vectors = None if self.vectors is None else load_vectors(self.vectors)
        graph = self._word_graph(job)
        builder = TextGraphBuilder(
            graph,
            vectors=vectors,
            pool_vectors=1.0 if vectors is None else self.pool_vectors,
            random_state=job.seed,
            **self._pick(_BUILDER_SETTINGS),
        )
        self.coverage_ = builder.fit(job.texts).coverage_
        if vectors is None:  # the learned ones are those of the pool's words
            self.coverage_["vectors"] = self.coverage_["pool"]
        self._report_coverage(job)
        return builder

    def _word_graph(self, job: Job) -> WordGraph:
        pool, builder = self.pool, WordGraphBuilder(**self._pick(_POOL_SETTINGS))
        if pool is None:  # a count meant for a large pool would leave few words
            builder.min_count = "auto"
            return builder.build(job.texts + job.unlabeled)
        pool = open_pool(pool, self.tokenizer)
        if not isinstance(pool, WordGraph):
            job.reporter.say("Building the word graph from the pool")
            return builder.build(chain(stream_pool(pool), job.unlabeled))
        if self.tokenizer is not None and pool.rules.tokenizer is None:
            raise ValueError(
                "The word graph was built with the built-in tokenizer, so tokenizer= would give "
                "other words. Build the graph with your tokenizer, or leave it out."
            )
        if job.unlabeled:
            warnings.warn(
                f"The {len(job.unlabeled):,} unlabeled texts are not used, since the pool is a "
                "built word graph. Add them to its pool and build it again.",
                stacklevel=5,
            )
        return pool

    def _report_coverage(self, job: Job) -> None:
        total, pool, vectors = (self.coverage_[name] for name in ("words", "pool", "vectors"))
        shares = {"pool": pool / max(total, 1), "vectors": vectors / max(total, 1)}
        job.reporter.say(
            f"{job.summary()}, {total:,} words. The pool covers {pool:,} ({shares['pool']:.0%}) "
            f"and the vectors {vectors:,} ({shares['vectors']:.0%})"
        )
        for name in ("pool",) if self.vectors is None else shares:
            if shares[name] >= _LEAST_COVERAGE:
                continue
            message = (
                f"The {name} and the training texts share almost no words: it covers "
                f"{self.coverage_[name]:,} of their {total:,}. Check the language and the "
                f"tokenizer, or train without the {name}."
            )
            if max(shares.values()) < _LEAST_COVERAGE:
                raise ValueError(message)
            warnings.warn(message, stacklevel=5)

    def _infer(self, texts: list[str]) -> Inference:
        tfidf = tfidf_matrix(texts, self.vocabulary_, **self._weighting)
        edge_index, weight = (part.to(self.model_.table.device) for part in to_edges(tfidf))
        embedding = self.model_.embed(edge_index, weight, len(texts))
        logits = self.model_.network.classify(embedding)
        return Inference(embedding, logits, int(np.sum(tfidf.getnnz(axis=1) == 0)))

    def _state(self) -> dict[str, Any]:
        return {
            "vocabulary": self.vocabulary_.state(),
            "coverage": self.coverage_,
            "features_shape": list(self.model_.features.shape),
        }

    def _restore(self, state: dict[str, Any]) -> None:
        self.vocabulary_ = Vocabulary.from_state(state["vocabulary"], self.tokenizer)
        self.coverage_, self._weighting = state["coverage"], self._pick(["idf_power", "norm"])
        num_texts, width = state["features_shape"]
        self.model_ = FoldedSimpleSTC(
            torch.empty(len(self.vocabulary_), width),
            torch.empty(num_texts, width),
            torch.empty(num_texts, self.hidden_channels or width),
            TextNetwork(width, len(self.classes_), **self._pick(_NETWORK_SETTINGS)),
        )
