"""HyperGAT as a scikit-learn estimator."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pyg_stc import storage
from pyg_stc.classifiers import attribution, presets
from pyg_stc.classifiers.calibration import Doubles
from pyg_stc.classifiers.documents import Documents
from pyg_stc.classifiers.graph_classifier import GraphClassifier
from pyg_stc.classifiers.job import Job
from pyg_stc.classifiers.targets import ClassWeight
from pyg_stc.data.packed import PackedHypergraphs
from pyg_stc.explain.evidence import Evidence
from pyg_stc.graphs import HypergraphBuilder
from pyg_stc.graphs.hypergraph_builder import CustomHyperedges
from pyg_stc.models import HyperGAT
from pyg_stc.text.encoder import EncoderSource
from pyg_stc.text.inputs import check_choice, check_count, check_number
from pyg_stc.text.rules import Located, TextRules, Tokenizer
from pyg_stc.text.vectors import VectorSource, load_vectors, standardize, word_table
from pyg_stc.training.optimizer import RowSGD, adam
from pyg_stc.training.sampler import BatchSampler

_BUILDER_SETTINGS = (
    "language", "tokenizer", "stop_words", "stem", "min_count", "sentences", "topic_words",
    "window", "hyperedges",
)  # fmt: skip
_DROPOUTS = ("dropout", "layer_dropout", "hyperedge_dropout", "logit_dropout", "word_dropout")
_MODEL_SETTINGS = (
    "num_layers", "out_channels", "heads", "scoring", "act", "hyperedge_act", "project_hyperedges",
    "residual", "pooling", "layer_norm", "norm_init", "init_std", "init", *_DROPOUTS,
)  # fmt: skip

_MOST_LAYERS = 1000


class HyperGATClassifier(GraphClassifier):
    """Classifies texts with a hypergraph attention network, from raw strings.

    ``from_preset("paper")`` and ``from_preset("reference")`` give the published settings.

    Args:
        vectors: Word vectors to start from: a GloVe, word2vec or fastText file, or gensim
            ``KeyedVectors``. Their width replaces ``embedding_dim``.
        standardize_vectors: Centre them, and give each length 1.
        encoder: The name or folder of a sentence-transformers model. It stays frozen, and its
            vectors become the features of the sentence hyperedges.
        lead_weight: Added to the logarithmic count of each word in a text's first sentence, which
            is often a title, unless that is its only sentence. For ``pooling="weighted"``.
        device: ``"auto"`` takes CUDA where there is one.
        random_state: Seeds the split, the topics and training.
        verbose: Show progress on standard error. ``None`` does so in a terminal or notebook.
        num_topics: A number, or ``"classes"`` for as many as there are classes.
        optimizer: ``"adam"``; or ``"sparse"``, which is Adam but for the embedding, of which it
            updates only the rows in a batch.
        learning_rate: The first learning rate.
        weight_decay: L2 penalty on the weights that Adam trains.
        schedule: ``"linear"`` decay to zero, ``"constant"``, or ``"step"``: a tenth every 3 epochs.
        batch_size: The most texts in a batch. Batches of very long texts hold fewer.
        epochs: The most epochs. ``"auto"`` is 6, or as many as make 400 steps on a small corpus.
        patience: Stop after this many epochs without a better validation score, if not ``None``.
        monitor: The validation score that chooses the epoch: ``"accuracy"``, ``"loss"``, or
            ``"tempered_loss"``, which is the loss after softening overconfident probabilities.
        validation_fraction: Share of the texts set aside for that. With 0, the last epoch is kept.
        class_weight: ``None``, ``"balanced"``, or a dict from label to weight.
        label_smoothing: Share of each target spread over all classes.
        calibrate: Scale the logits so that the probabilities hold on the validation texts.

    The settings from ``language`` to ``hyperedges`` are those of
    ``HypergraphBuilder``, and those from ``embedding_dim`` to ``init``
    are those of ``HyperGAT``.

    Attributes:
        classes_: The labels, sorted, in the order of the columns of ``predict_proba``.
        builder_: The fitted ``HypergraphBuilder``.
        model_: The trained ``HyperGAT``.
        history_: Loss and validation scores for each epoch.
        best_epoch_: The epoch whose weights were kept, counting from 1.
        validation_scores_: ``accuracy``, ``macro_f1``, ``majority_share`` and ``num_texts`` on the
            validation texts, or ``None`` if there were none.
    """

    _saved_as = "hypergat"
    _presets = presets.HYPERGAT
    _auto_steps = 400
    _model_class = HyperGAT

    def __init__(
        self,
        *,
        vectors: "VectorSource | None" = None,
        standardize_vectors: bool = True,
        encoder: "EncoderSource | None" = None,
        lead_weight: float = 0.0,
        language: str | None = "english",
        tokenizer: Tokenizer | None = None,
        stop_words: bool | Iterable[str] = False,
        stem: bool = True,
        min_count: int = 1,
        sentences: bool = True,
        num_topics: int | str = 10,
        topic_words: int = 10,
        window: int | None = None,
        hyperedges: CustomHyperedges | None = None,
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
        optimizer: str = "sparse",
        learning_rate: float = 1e-3,
        weight_decay: float = 0.0,
        schedule: str = "linear",
        batch_size: int = 32,
        epochs: int | str = "auto",
        patience: int | None = 3,
        monitor: str = "tempered_loss",
        validation_fraction: float = 0.1,
        class_weight: ClassWeight = None,
        label_smoothing: float = 0.1,
        calibrate: bool = True,
        device: str = "auto",
        random_state: int | None = 0,
        verbose: bool | None = None,
    ) -> None:
        self.vectors = vectors
        self.standardize_vectors = standardize_vectors
        self.encoder = encoder
        self.lead_weight = lead_weight
        self.language = language
        self.tokenizer = tokenizer
        self.stop_words = stop_words
        self.stem = stem
        self.min_count = min_count
        self.sentences = sentences
        self.num_topics = num_topics
        self.topic_words = topic_words
        self.window = window
        self.hyperedges = hyperedges
        self.embedding_dim = embedding_dim
        self.num_layers = num_layers
        self.out_channels = out_channels
        self.heads = heads
        self.scoring = scoring
        self.act = act
        self.hyperedge_act = hyperedge_act
        self.project_hyperedges = project_hyperedges
        self.residual = residual
        self.pooling = pooling
        self.layer_norm = layer_norm
        self.norm_init = norm_init
        self.dropout = dropout
        self.layer_dropout = layer_dropout
        self.hyperedge_dropout = hyperedge_dropout
        self.logit_dropout = logit_dropout
        self.word_dropout = word_dropout
        self.init_std = init_std
        self.init = init
        self.optimizer = optimizer
        self.learning_rate = learning_rate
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
        check_count(0, num_layers=self.num_layers)
        check_count(1, embedding_dim=self.embedding_dim, heads=self.heads)
        if self.out_channels is not None:
            check_count(1, out_channels=self.out_channels)
        check_number(1, **self._pick(_DROPOUTS))
        check_number(init_std=self.init_std, weight_decay=self.weight_decay)
        check_number(lead_weight=self.lead_weight)
        if self.encoder is not None and not (self.sentences and self.num_layers):
            raise ValueError(
                f"encoder={self.encoder!r} feeds the sentence hyperedges, which this model does "
                "not read. Set sentences=True and num_layers to 1 or more."
            )
        if self.norm_init is not None:
            check_number(norm_init=self.norm_init)
        check_choice(("sparse", "adam"), optimizer=self.optimizer)

    def _new_builder(self, seed: int) -> HypergraphBuilder:
        num_topics: Any = len(self.classes_) if self.num_topics == "classes" else self.num_topics
        settings = self._pick(_BUILDER_SETTINGS)
        return HypergraphBuilder(num_topics=num_topics, random_state=seed, **settings)

    def _new_model(self, embedding_dim: int) -> HyperGAT:
        vocabulary = self.builder_.vocabulary_
        return self._model_class(
            len(vocabulary),
            len(self.classes_),
            embedding_dim=embedding_dim,
            hyperedge_dim=self._encoder.width if self._encoder else None,
            idf=torch.from_numpy(vocabulary.idf()),
            sparse=self.optimizer == "sparse",
            **self._pick(_MODEL_SETTINGS),
        )

    def _fit(self, job: Job) -> int:
        vectors = None if self.vectors is None else load_vectors(self.vectors)
        self.builder_ = self._new_builder(job.seed)
        graphs = self.builder_.fit_transform(job.texts + job.unlabeled)
        documents = self._documents(job.texts, graphs)
        held_out = self._documents(job.validation_texts)
        sizes = documents.sizes()
        job.reporter.say(f"{job.summary()}, {len(self.builder_.words_):,} words")
        self.model_ = self._new_model(
            self.embedding_dim if vectors is None else vectors.vector_size
        )
        if vectors is not None:
            self._start_from(vectors, job)
        self.model_.to(job.device)

        self._train(
            job,
            self.model_,
            self._optimizers(),
            BatchSampler(sizes, self.batch_size),
            lambda rows: self.model_(**documents.inputs(rows, job.device)),
            lambda: self.model_.classifier(self._embed(held_out)),
        )
        return int(np.sum(sizes == 0))

    def _start_from(self, vectors: Any, job: Job) -> None:
        table, found = word_table(vectors, self.builder_.vocabulary_)
        if not found.any():
            raise ValueError(
                f"The vectors cover none of the {len(found):,} words in the texts, such as "
                f"{self.builder_.words_[0]!r:.40}. Use vectors for the texts' language, or none."
            )
        job.reporter.say(f"The vectors cover {found.sum():,} of them ({found.mean():.0%})")
        table = standardize(table, found) if self.standardize_vectors else table
        self.model_.embedding.weight.data[torch.from_numpy(found)] = torch.from_numpy(table[found])

    def _optimizers(self) -> list[torch.optim.Optimizer]:
        table, parameters = self.model_.embedding.weight, list(self.model_.parameters())
        optimizers: list[torch.optim.Optimizer] = []
        if self.optimizer == "sparse":
            # More classes need wider gaps between logits. With few, long steps only overfit.
            rate = self.learning_rate * math.log(len(self.classes_)) ** 2 / 2
            optimizers.append(RowSGD([table], rate))
            parameters = [parameter for parameter in parameters if parameter is not table]
        return [*optimizers, adam(parameters, self.learning_rate, self.weight_decay, table.device)]

    def _documents(self, texts: list[str], graphs: PackedHypergraphs | None = None) -> Documents:
        return Documents(
            self.builder_.transform(texts) if graphs is None else graphs,
            len(texts),
            self._encoder.encode(texts) if self._encoder else None,
            self._encoder.width if self._encoder else 0,
            self._fitted_settings.get("lead_weight", 0.0),
        )

    def _embed(self, documents: Documents) -> Tensor:
        sampler = BatchSampler(documents.sizes(), max_texts=1024, max_entries=8192)
        batches, device = sampler.in_order() or [np.arange(0)], self.model_.idf.device
        return torch.cat([self.model_.embed(**documents.inputs(rows, device)) for rows in batches])

    def _read(self, texts: list[str]) -> tuple[Tensor, Tensor, NDArray[np.bool_]]:
        documents = self._documents(texts)
        embedding = self._embed(documents)
        return embedding, self.model_.classifier(embedding), documents.sizes() == 0

    @property
    def _rules(self) -> TextRules:
        return self.builder_.vocabulary_.rules

    def _evidence(self, text: str, tokens: list[Located], directions: Doubles) -> Evidence:
        return attribution.of_hypergat(self, text, tokens, directions[0])

    def _state(self) -> dict[str, Any]:
        return {
            "builder": self.builder_._state(),
            "embedding_dim": self.model_.embedding.embedding_dim,
        }

    def _restore(self, state: dict[str, Any]) -> None:
        self.builder_ = self._new_builder(seed=0)._restore(state["builder"])
        storage.require(self.num_layers <= _MOST_LAYERS, f"it has {self.num_layers} layers")
        self.model_ = self._new_model(state["embedding_dim"])
