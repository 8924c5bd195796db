"""SimpleSTC as a scikit-learn estimator."""

import math
import warnings
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch_geometric.data import HeteroData

from pyg_stc import storage
from pyg_stc.classifiers import attribution, presets
from pyg_stc.classifiers.calibration import Doubles
from pyg_stc.classifiers.graph_classifier import GraphClassifier
from pyg_stc.classifiers.job import Job
from pyg_stc.classifiers.targets import ClassWeight, Targets
from pyg_stc.classifiers.text_graph import RememberedGraph
from pyg_stc.data.ragged import Ints
from pyg_stc.explain.evidence import Evidence
from pyg_stc.graphs import TextGraphBuilder, WordGraph, WordGraphBuilder
from pyg_stc.graphs.tfidf import tfidf_matrix, to_edges
from pyg_stc.graphs.word_graph_builder import EmptyPoolError, Pool, open_pool, stream_pool
from pyg_stc.models import SimpleSTC
from pyg_stc.models.folded import FoldedSimpleSTC
from pyg_stc.models.text_network import TextNetwork
from pyg_stc.ops.segments import move
from pyg_stc.text.encoder import EncoderSource, centred
from pyg_stc.text.inputs import check_count, check_number
from pyg_stc.text.rules import Located, TextRules, Tokenizer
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
    "hidden_channels", "center", "edge_weights", "max_neighbors", "normalize", "relu",
    "dropout",
)  # fmt: skip
_MODEL_SETTINGS = ("embedding_dim", "project", "embedding_dropout", *_NETWORK_SETTINGS)
_STEPS_PER_VALIDATION = 5
_LEAST_COVERAGE = 0.1
_THRESHOLD, _THRESHOLD_WITH_UNLABELED = 0.6, 0.2


class SimpleSTCClassifier(GraphClassifier):
    """Classifies short texts from few labels, with a word graph and a learned text graph.

    ``from_preset("paper")`` and ``from_preset("reference")`` give the published settings. A fitted
    classifier needs neither pool nor vectors.

    Args:
        pool: Unlabelled text to build the word graph from: texts, a file, a
            ``WordGraph`` or the folder of a saved one. By default, the
            training texts. ``unlabeled`` texts join it, unless it is a built graph, and the text
            graph in any case.
        vectors: Word vectors: a GloVe, word2vec or fastText file, or gensim ``KeyedVectors``. By
            default they are learned from the pool.
        encoder: The name or folder of a sentence-transformers model. It stays frozen, and its
            vectors join the features of the text graph's nodes.
        encoder_weight: Their length, after centring. That of the word features is about 1.
        max_unlabeled: The most ``unlabeled`` texts that join the text graph, drawn at random.
        threshold: The cosine above which texts are joined. ``"auto"`` is 0.6, or 0.2 where there
            are unlabelled texts.
        pool_vectors: The length of the learned vectors that are put beside given ones.
        batch_size: The most texts in a batch. The text graph of a step joins those of its batch.
        epochs: The most epochs. ``"auto"`` is 6, or as many as make 100 steps.
        word_rate: The word layers' share of ``learning_rate``.
        text_rate: The text layers' share. With few labels they overfit at the classifier's rate.
        weight_decay: The L2 penalty. ``"auto"`` is 0.3 divided by the number of training texts.

    The settings from ``language`` to ``min_count`` are those of
    ``WordGraphBuilder``, and a built graph keeps its own. Those from
    ``standardize_vectors`` to ``norm`` belong to ``TextGraphBuilder``, and
    those from ``embedding_dim`` to ``embedding_dropout`` to ``SimpleSTC``. The
    rest, and the attributes not listed here, are as in ``HyperGATClassifier``.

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
        encoder: "EncoderSource | None" = None,
        encoder_weight: float = 1.5,
        max_unlabeled: int = 20_000,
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
        threshold: float | str = "auto",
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
        calibrate: bool = True,
        device: str = "auto",
        random_state: int | None = 0,
        verbose: bool | None = None,
    ) -> None:
        self.pool = pool
        self.vectors = vectors
        self.encoder = encoder
        self.encoder_weight = encoder_weight
        self.max_unlabeled = max_unlabeled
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
        self.calibrate = calibrate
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
        if self.threshold != "auto":
            check_number(1, threshold=self.threshold)
        check_number(1, **self._pick(["dropout", "embedding_dropout"]))
        check_number(encoder_weight=self.encoder_weight)
        check_count(0, max_unlabeled=self.max_unlabeled)

    def _fit(self, job: Job) -> int:
        builder = self._fit_builder(job)
        builder._move_words(job.device)
        joined = job.some_unlabeled(self.max_unlabeled)
        texts = job.texts + joined
        self._encoder_mean = job.encoder.text_vectors(texts).mean(0) if job.encoder else None
        texts += job.validation_texts
        tfidf, fixed = builder._tfidf(texts), self._encoded(texts, torch.device("cpu"))

        def graph(rows: Ints | slice) -> HeteroData:
            data = builder._to_data(tfidf[rows])
            data["text"].x = None if fixed is None else move(fixed[rows], job.device)
            return data

        num_nodes = len(job.texts) + len(joined)
        data, held_out = graph(slice(num_nodes)), graph(slice(num_nodes, None))
        model = self._new_model(builder.num_words_, data, bool(joined)).to(job.device)
        sizes = tfidf.getnnz(axis=1)[: len(job.texts)]
        sampler = BatchSampler(sizes, self.batch_size)
        remembered = RememberedGraph(model, data) if joined else None
        self._train(
            job,
            remembered or model,
            [self._optimizer(model, job)],
            sampler,
            lambda rows: (remembered or model)(graph(rows)),
            lambda: remembered(held_out) if remembered else model(data, held_out),
            # A validation costs half as much as a step, and an epoch of few labels is one step.
            math.ceil(_STEPS_PER_VALIDATION / len(sampler.in_order())),
        )
        self.model_, self.vocabulary_ = model.fold(data), builder.vocabulary_
        self._weighting = self._pick(["idf_power", "norm"])
        self._rows: Ints | None = job.rows
        self._targets: Targets | None = job.targets
        return int(np.sum(self._is_empty(job.texts, sizes)))

    @property
    def _text_dim(self) -> int:
        return self._encoder.width if self._encoder else 0

    def _encoded(self, texts: list[str], device: torch.device) -> Tensor | None:
        if self._encoder is None or self._encoder_mean is None:
            return None
        vectors = centred(self._encoder.text_vectors(texts), self._encoder_mean)
        weight: float = self._fitted_settings["encoder_weight"]
        return torch.from_numpy(weight * vectors).to(device)

    def _is_empty(self, texts: list[str], sizes: Ints) -> NDArray[np.bool_]:
        return np.array([not text.strip() for text in texts], bool) if self._encoder else sizes == 0

    def _new_model(
        self, num_words: int, data: HeteroData, joined: bool = False, **extras: Any
    ) -> SimpleSTC:
        settings = self._pick(_MODEL_SETTINGS) | extras
        settings["text_dim"] = self._text_dim
        threshold = _THRESHOLD_WITH_UNLABELED if joined else _THRESHOLD
        settings["threshold"] = threshold if self.threshold == "auto" else self.threshold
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
            try:
                return builder.build(job.texts + job.unlabeled)
            except EmptyPoolError:  # texts such as "yes" and "not now"
                builder.stop_words = False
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
            if max(shares.values()) < _LEAST_COVERAGE and not job.encoder:
                raise ValueError(message)
            warnings.warn(message, stacklevel=5)

    def _read(self, texts: list[str]) -> tuple[Tensor, Tensor, NDArray[np.bool_]]:
        tfidf = tfidf_matrix(texts, self.vocabulary_, **self._weighting)
        device = self.model_.table.device
        edge_index, weight = (part.to(device) for part in to_edges(tfidf))
        embedding = self.model_.embed(edge_index, weight, len(texts), self._encoded(texts, device))
        is_empty = self._is_empty(texts, tfidf.getnnz(axis=1))
        return embedding, self.model_.network.classify(embedding), is_empty

    @property
    def _rules(self) -> TextRules:
        return self.vocabulary_.rules

    def _evidence(self, text: str, tokens: list[Located], directions: Doubles) -> Evidence:
        return attribution.of_simplestc(self, text, tokens, directions[0])

    def _renumber(self, numbers: Sequence[int]) -> None:
        self._rows = np.asarray(numbers)[self._rows]

    def _state(self) -> dict[str, Any]:
        return {
            "vocabulary": self.vocabulary_.state(),
            "coverage": self.coverage_,
            "features_shape": list(self.model_.features.shape),
            "threshold": self.model_.network.threshold,
            "encoder_mean": self._encoder_mean,
            "rows": self._rows,
            "targets": self._targets,
        }

    def _restore(self, state: dict[str, Any]) -> None:
        self.vocabulary_ = Vocabulary.from_state(state["vocabulary"], self.tokenizer)
        self.coverage_, self._weighting = state["coverage"], self._pick(["idf_power", "norm"])
        self._encoder_mean = state.get("encoder_mean")
        self._rows, self._targets = state.get("rows"), state.get("targets")
        num_texts, width = state["features_shape"]
        if self._encoder:
            storage.check_array(self._encoder_mean, "encoder mean", (self._text_dim,))
        if self._rows is not None:
            storage.check_array(self._rows, "rows", (len(self._rows[:num_texts]),), below=2**62)
            several, classes = self._labels.is_multi_label, len(self.classes_)
            shape = (len(self._rows), classes)[: 1 + several]
            storage.check_array(self._targets, "targets", shape, below=classes)
        network = self._pick(_NETWORK_SETTINGS)
        network["threshold"] = state.get("threshold", self.threshold)
        self.model_ = FoldedSimpleSTC(
            torch.empty(len(self.vocabulary_), width - self._text_dim),
            torch.empty(num_texts, width),
            torch.empty(num_texts, self.hidden_channels or width),
            TextNetwork(width, len(self.classes_), **network),
        )
