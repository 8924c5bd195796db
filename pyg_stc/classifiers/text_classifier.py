"""The default classifier: a graph model chosen from the data, beside a linear model."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pyg_stc.classifiers import settings
from pyg_stc.classifiers.base import Classifier
from pyg_stc.classifiers.graph_classifier import GraphClassifier
from pyg_stc.classifiers.hypergat import HyperGATClassifier
from pyg_stc.classifiers.model import TEXT
from pyg_stc.classifiers.simplestc import SimpleSTCClassifier
from pyg_stc.ensemble.mixing import GRAPH
from pyg_stc.graphs import WordGraph
from pyg_stc.graphs.word_graph_builder import Pool
from pyg_stc.text.encoder import EncoderSource
from pyg_stc.text.rules import Tokenizer
from pyg_stc.text.vector_files import VectorSource
from pyg_stc.training.targets import ClassWeight

GRAPH_CLASSIFIERS: dict[str, type[GraphClassifier]] = {
    "hypergat": HyperGATClassifier,
    "simplestc": SimpleSTCClassifier,
}


class TextClassifier(Classifier):
    """Classifies texts with the graph model that suits them, and a linear model beside it.

    On held-out training texts it checks its choice of model, weighs the two models, and calibrates
    the probabilities. It then trains on all texts. With ``validation`` given, it uses those
    texts and never trains on them.

    Args:
        model: ``"auto"``; ``"hypergat"`` or ``"simplestc"`` to skip the choice; or ``"linear"``
            for no graph model, which is quickest. ``transform`` then gives the linear scores.
        graph_params: Arguments of ``HyperGATClassifier`` or ``SimpleSTCClassifier`` for the graph
            model, such as ``{"heads": 4}``. Only a model that has all of them is chosen.
        recipe_params: Settings of the folds, the choice and the linear model by name, such as
            ``{"num_folds": 5, "linear__max_cost": 1.0}``. The manual lists them.
        vectors: Word vectors for the graph: a GloVe, word2vec or fastText file, or gensim
            ``KeyedVectors``.
        encoder: The name or folder of a sentence-transformers model, which stays frozen and feeds
            both models.
        encoder_prompt: What the encoder expects before each text, such as ``"query: "`` for e5.
        pool: Unlabelled text for SimpleSTC's word graph: texts, a file, or a saved word graph.
        language: Chooses stop words and stemmer: a name, a code such as ``"de"``, or ``"none"``.
        tokenizer: Maps a string to a list of strings, in place of the built-in tokenizer.
        class_weight: ``None``, ``"balanced"``, or a dict from label to weight.
        device: ``"auto"`` takes CUDA where there is one.
        random_state: Seeds the splits and training.
        verbose: Show progress on standard error. ``None`` does so in a terminal or notebook.

    Attributes:
        classes_: The labels, sorted, in the order of the columns of ``predict_proba``.
        estimator_: The graph model, a fitted ``HyperGATClassifier`` or
            ``SimpleSTCClassifier``. It is ``None`` for ``model="linear"``.
        reason_: What was chosen and why, in words.
        weights_: The factors of the ``"graph"`` and the ``"linear"`` scores in the logits.
        history_: The graph model's loss and validation scores for each epoch, on the first fold.
        validation_scores_: Scores on the held-out texts, or ``None`` if there were none.
    """

    _kind = TEXT

    def __init__(
        self,
        *,
        model: str = "auto",
        graph_params: Mapping[str, Any] | None = None,
        recipe_params: Mapping[str, Any] | None = None,
        vectors: "VectorSource | None" = None,
        encoder: "EncoderSource | None" = None,
        encoder_prompt: str | None = None,
        pool: Pool | WordGraph | None = None,
        language: str | None = "english",
        tokenizer: Tokenizer | None = None,
        class_weight: ClassWeight = None,
        device: str = "auto",
        random_state: int | None = 0,
        verbose: bool | None = None,
    ) -> None:
        self._keep_arguments(locals())

    @property
    def reason_(self) -> str:
        return self._ensemble.reason

    @property
    def weights_(self) -> dict[str, float]:
        weights = self._ensemble.together.calibration.weights.tolist()
        return {GRAPH: 0.0} | dict(zip(self._ensemble.scorers, weights, strict=True))

    @property
    def estimator_(self) -> GraphClassifier | None:
        if GRAPH not in self._ensemble.scorers:
            return None
        scorer = self._ensemble.scorers[GRAPH].scorer
        estimator = GRAPH_CLASSIFIERS[scorer.kind]()
        given = scorer.settings() | self.get_params(deep=False)
        params = {name: given[name] for name in estimator.get_params()}
        saved = settings.to_json(scorer.settings()) | self.fitted_.params
        estimator.set_params(**params).fitted_ = replace(
            self.fitted_,
            kind=scorer.kind,
            params={name: saved[name] for name in params if name in saved},
            ensemble=self._ensemble.only(GRAPH),
        )
        return estimator
