"""The two papers' models as scikit-learn estimators, with nothing beside them."""

import warnings
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from pyg_stc.classifiers import presets
from pyg_stc.classifiers._fit.recipe import Recipe, graph_recipe
from pyg_stc.classifiers._scorers.base import Scorer
from pyg_stc.classifiers._scorers.corpus.simplestc import SimpleSTCScorer, SimpleSTCSettings
from pyg_stc.classifiers._scorers.per_text.hypergat import HyperGATScorer, HyperGATSettings
from pyg_stc.classifiers.base import Classifier
from pyg_stc.graphs import WordGraph
from pyg_stc.graphs.word_graph_builder import Pool
from pyg_stc.text.inputs import check_choice
from pyg_stc.text.vocabulary import Vocabulary


@dataclass(kw_only=True, eq=False, repr=False)
class GraphClassifier(Classifier):
    """One graph model, validated on one split."""

    _scorer: ClassVar[type[Scorer]]

    validation_fraction: float = 0.1
    calibrate: bool = True

    @classmethod
    def from_preset(cls, name: str, **overrides: Any) -> Self:
        """Make a classifier with published settings.

        Args:
            name: ``"paper"`` for the equations as printed, or ``"reference"`` for their code.
            **overrides: Arguments of the constructor that replace or add to the preset's.
        """
        check_choice(presets.SETTINGS[cls._kind], preset=str(name))
        if name == "paper" and cls._kind in presets.PAPER_GAPS:
            warnings.warn(presets.PAPER_GAPS[cls._kind], stacklevel=2)
        return cls(**{**presets.SETTINGS[cls._kind][name], **overrides})

    def _recipe(self) -> Recipe:
        return graph_recipe(self._scorer, self.get_params(deep=False))


@dataclass(kw_only=True, eq=False, repr=False)
class HyperGATClassifier(HyperGATSettings, GraphClassifier):
    """Classifies texts with a hypergraph attention network, from raw strings.

    Most arguments are passed on, and are described where they go:

    - [`TextClassifier`][pyg_stc.classifiers.TextClassifier] has `vectors`, `encoder`,
      `encoder_prompt`, `language`, `tokenizer`, `class_weight`, `device`, `random_state` and
      `verbose`, and the fitted attributes. The vectors' width replaces `embedding_dim`.
    - [`HypergraphBuilder`][pyg_stc.graphs.HypergraphBuilder] has `stop_words`, `stem`,
      `min_count`, `sentences`, `topic_words`, `window` and `hyperedges`.
    - [`HyperGAT`][pyg_stc.models.HyperGAT] has `embedding_dim`, `num_layers`, `out_channels`,
      `heads`, `scoring`, `act`, `hyperedge_act`, `project_hyperedges`, `residual`, `pooling`,
      `layer_norm`, `norm_init`, `dropout`, `layer_dropout`, `hyperedge_dropout`,
      `logit_dropout`, `word_dropout`, `init_std` and `init`.
    - [`GraphModel`][pyg_stc.classifiers.GraphModel] has `epochs`, `batch_size`, `learning_rate`,
      `schedule`, `patience`, `monitor`, `label_smoothing` and `weight_decay`.

    Args:
        standardize_vectors: Centre the word vectors, and give each length 1.
        extra_words: Also know the words that only ``vectors`` has, among its first 200,000. They
            keep their vectors, and take two bytes a channel in a saved model.
        lead_weight: Added to the logarithmic count of each word in a text's first sentence, which
            is often a title, unless that is its only sentence. For ``pooling="weighted"``.
            ``None`` chooses it on the validation texts.
        num_topics: LDA topics, each a hyperedge; or ``"classes"`` for one a class.
        optimizer: ``"adam"``; or ``"sparse"``, which is Adam but for the embedding, of which it
            updates only the rows in a batch.
        validation_fraction: Share of the texts that choose the epoch. With 0, the last is kept.
        calibrate: Scale the logits so that the probabilities hold on the validation texts.
    """

    _kind, _scorer = "hypergat", HyperGATScorer


@dataclass(kw_only=True, eq=False, repr=False)
class SimpleSTCClassifier(SimpleSTCSettings, GraphClassifier):
    """Classifies short texts from few labels, with a word graph and a learned text graph.

    A fitted classifier needs neither pool nor vectors, and its `model_` is folded into one word
    table. Most arguments are passed on, and are described where they go:

    - [`TextClassifier`][pyg_stc.classifiers.TextClassifier] has `vectors`, `encoder`,
      `encoder_prompt`, `language`, `tokenizer`, `class_weight`, `device`, `random_state` and
      `verbose`, and the fitted attributes. Without `vectors`, they are learned from the pool.
    - [`WordGraphBuilder`][pyg_stc.graphs.WordGraphBuilder] has `stop_words`, `window` and
      `min_count`. A pool that is a built graph keeps its own.
    - [`TextGraphBuilder`][pyg_stc.graphs.TextGraphBuilder] has `standardize_vectors`,
      `pool_vectors`, `extra_words`, `word_neighbors`, `normalize_words`, `idf`, `idf_power` and
      `norm`.
    - [`SimpleSTC`][pyg_stc.models.SimpleSTC] has `embedding_dim`, `hidden_channels`, `project`,
      `center`, `edge_weights`, `max_neighbors`, `normalize`, `relu`, `dropout` and
      `embedding_dropout`.
    - [`GraphModel`][pyg_stc.classifiers.GraphModel] has `epochs`, `batch_size`, `schedule`,
      `patience`, `monitor` and `label_smoothing`. Here `"auto"` epochs make at least 100 steps,
      and the text graph of a step joins the texts of its batch.

    Args:
        pool: Unlabelled text to build the word graph from: texts, a file, a ``WordGraph`` or the
            folder of a saved one. By default, the training texts. ``unlabeled`` texts join it,
            unless it is a built graph, and the text graph in any case.
        encoder_weight: The length of the encoder's centred vectors among the features of the text
            graph's nodes. That of the word features is about 1.
        max_unlabeled: The most ``unlabeled`` texts that join the text graph, drawn at random.
        threshold: The cosine above which texts are joined. ``"auto"`` is 0.6, or 0.2 where there
            are unlabelled texts.
        learning_rate: The first learning rate of the last, linear layer.
        word_rate: The word layers' share of ``learning_rate``.
        text_rate: The text layers' share. With few labels they overfit at the classifier's rate.
        weight_decay: The L2 penalty. ``"auto"`` is 0.3 divided by the number of training texts.
        validation_fraction: Share of the texts that choose the epoch. With 0, the last is kept.
        calibrate: Scale the logits so that the probabilities hold on the validation texts.

    Attributes:
        coverage_: The number of distinct ``"words"`` in the training texts, and how many of those
            the ``"pool"`` and the ``"vectors"`` have.
    """

    _kind, _scorer = "simplestc", SimpleSTCScorer

    pool: Pool | WordGraph | None = None

    @property
    def coverage_(self) -> dict[str, int]:
        return dict(self._graph.coverage)

    @property
    def vocabulary_(self) -> Vocabulary:
        vocabulary: Vocabulary = self._graph.vocabulary
        return vocabulary


GRAPH_CLASSIFIERS: dict[str, type[GraphClassifier]] = {
    "hypergat": HyperGATClassifier,
    "simplestc": SimpleSTCClassifier,
}
