"""The default classifier: a graph model chosen from the data, beside a linear model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pyg_stc._utils.links import LinkSpec
from pyg_stc.classifiers._fit.ensemble import GRAPH, LINEAR
from pyg_stc.classifiers._fit.recipe import Recipe, text_recipe
from pyg_stc.classifiers._settings import accepted, to_json, values
from pyg_stc.classifiers.base import Classifier
from pyg_stc.classifiers.graph_classifiers import GRAPH_CLASSIFIERS
from pyg_stc.classifiers.graph_model import GraphModel
from pyg_stc.graphs import WordGraph
from pyg_stc.graphs.word_graph_builder import Pool


@dataclass(kw_only=True, eq=False, repr=False)
class TextClassifier(Classifier):
    """Classifies texts with the graph model that suits them, and a linear model beside it.

    On held-out training texts it checks its choice of model, weighs the two models, and calibrates
    the probabilities. It then trains on all texts. With ``validation`` given, it uses those
    texts and never trains on them.

    Args:
        model: ``"auto"`` chooses the graph model. A name, such as ``"hypergat"`` or
            ``"simplestc"``, or your own ``GraphModel`` skips that choice. ``"linear"`` has no
            graph model, which is quickest, and ``transform`` then gives the linear scores.
        linear: Mix the graph model with the linear one. With ``False``, it is trained alone.
        graph_params: Settings of the graph model, such as ``{"heads": 4}``: those of its own
            classifier, or of ``GraphModel``. Only a model that has all of them is chosen.
        recipe_params: Settings of the folds, the choice and the linear model by name, such as
            ``{"num_folds": 5, "linear__max_cost": 1.0}``. "Recipe settings" lists them.
        vectors: Word vectors for the graph: a GloVe, word2vec or fastText file, or gensim
            ``KeyedVectors``.
        encoder: The name or folder of a sentence-transformers model, which stays frozen and feeds
            both models.
        encoder_prompt: What the encoder expects before each text, such as ``"query: "`` for e5.
        pool: Unlabelled text for SimpleSTC's word graph: texts, a file, or a saved word graph.
        links: The columns of a table that link its rows, such as ``["authors", ("id", "cites")]``.
            Rows that share a value form a hyperedge. The columns of a tuple share their values.
        link_separator: What stands between the values of a link cell that has several.
        text_column: The table's column of texts, or several to join. With ``links``, it is by
            default one with an obvious name such as ``text``.
        language: Chooses stop words and stemmer: a name, a code such as ``"de"``, or ``"none"``.
        tokenizer: Maps a string to a list of strings, in place of the built-in tokenizer.
        class_weight: ``None``, ``"balanced"``, or a dict from label to weight.
        device: ``"auto"`` takes CUDA where there is one.
        random_state: Seeds the splits and training.
        verbose: Show progress on standard error. ``None`` does so in a terminal or notebook.

    Attributes:
        classes_: The labels, sorted, in the order of the columns of ``predict_proba``.
        estimator_: The graph model as a fitted classifier of its own: a ``HyperGATClassifier``, a
            ``SimpleSTCClassifier``, or else one with ``linear=False``. It is ``None`` for
            ``model="linear"``.
        reason_: What was chosen and why, in words.
        weights_: The factors of the ``"graph"`` and the ``"linear"`` scores in the logits.
        link_weights_: The factor of each link's messages, which is 0 for one that did not help.
        link_scores_: The accuracy ``"with_links"`` and ``"without_links"`` on ``"all"`` held-out
            rows, and on those with ``"known"`` and ``"unknown"`` values. ``None`` if none helped.
        history_: The graph model's loss and validation scores for each epoch, on the first fold.
        validation_scores_: Scores on the held-out texts, or ``None`` if there were none.
    """

    _kind = "text"

    model: str | GraphModel = "auto"
    linear: bool = True
    graph_params: Mapping[str, Any] | None = None
    recipe_params: Mapping[str, Any] | None = None
    pool: Pool | WordGraph | None = None
    links: LinkSpec | None = None
    link_separator: str | None = None
    text_column: str | Sequence[str] | None = None

    @property
    def reason_(self) -> str:
        return self._ensemble.reason

    @property
    def weights_(self) -> dict[str, float]:
        weights = self._ensemble.validation.calibration.weights.tolist()
        own = dict(zip(self._ensemble.scorers, weights, strict=True))
        return {name: own.get(name, 0.0) for name in (GRAPH, LINEAR)}

    @property
    def link_weights_(self) -> dict[str, float]:
        if links := self._ensemble.links:
            return dict(zip(links.scorer.names, links.scorer.trust, strict=True))
        return dict.fromkeys(self.fitted_.reader.links.names, 0.0)

    @property
    def link_scores_(self) -> dict[str, dict[str, float]] | None:
        return self._ensemble.link_scores

    @property
    def estimator_(self) -> Classifier | None:
        if GRAPH not in self._ensemble.scorers:
            return None
        scorer = self._graph.scorer
        kind = scorer.kind if scorer.kind in GRAPH_CLASSIFIERS else self._kind
        make = GRAPH_CLASSIFIERS.get(kind, TextClassifier)
        own = values(scorer) | {"linear": False, "links": None}
        estimator = make(**accepted(make, self.get_params(deep=False) | own))
        params, ensemble = accepted(make, self.fitted_.params | to_json(own)), self._ensemble
        estimator.fitted_ = replace(
            self.fitted_, kind=kind, params=params, ensemble=ensemble.only(GRAPH)
        )
        return estimator

    def _recipe(self) -> Recipe:
        return text_recipe(self.get_params(deep=False))
