"""The default classifier: a graph model chosen from the data, beside a linear path."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pyg_stc import storage
from pyg_stc.classifiers import attribution, selection
from pyg_stc.classifiers.base import Classifier, Inference
from pyg_stc.classifiers.calibration import Calibration, Doubles
from pyg_stc.classifiers.graph_classifier import GraphClassifier
from pyg_stc.classifiers.hypergat import HyperGATClassifier
from pyg_stc.classifiers.job import Job
from pyg_stc.classifiers.linear import LinearPath
from pyg_stc.classifiers.simplestc import SimpleSTCClassifier
from pyg_stc.classifiers.targets import ClassWeight
from pyg_stc.explain.evidence import Evidence
from pyg_stc.graphs import WordGraph
from pyg_stc.graphs.word_graph_builder import Pool
from pyg_stc.text.encoder import EncoderSource
from pyg_stc.text.inputs import check_choice
from pyg_stc.text.rules import Located, TextRules, Tokenizer
from pyg_stc.text.tfidf import lead
from pyg_stc.text.vectors import Floats, VectorSource, load_vectors
from pyg_stc.training.progress import Reporter

_GRAPHS: dict[str, type[GraphClassifier]] = {
    kind._saved_as: kind for kind in (HyperGATClassifier, SimpleSTCClassifier)
}
_SHARED = ("encoder", "language", "tokenizer", "class_weight", "device", "random_state", "verbose")
_PATHS = ("graph", "linear")
_PRIORS = {"hypergat": (0.5, 2.0), "simplestc": (0.5, 4.0)}  # their weights before any validation
_PRIOR_WITH_SOURCES = (1.3, 0.5)  # SimpleSTC's, when it has read what the linear path has not
_PRIOR_WITH_GUESSES, _MOST_GUESSES = (0.7, 3.0), 20_000
_LINEAR_PRIOR = 3.0
_LEAD_WEIGHT, _LEAST_WITH_LEAD = 2.0, 0.5
_MOST_TEXTS_FOR_REFIT = 40_000  # beyond, the held-out ones are too small a share to matter


@dataclass(frozen=True)
class _Trial:
    """One way of scoring, tried on every fold."""

    models: list[Any]  # one a fold
    scores: Floats  # [paths, held-out texts, classes]
    share_of_epochs: float = 1.0

    @property
    def first(self) -> Any:
        return self.models[0]

    @classmethod
    def of_linear(cls, paths: list[LinearPath], folds: list[Job]) -> "_Trial":
        scores = [
            path.scores(fold.validation_texts, fold.encoder)[0]
            for path, fold in zip(paths, folds, strict=True)
        ]
        return cls(paths, np.concatenate(scores)[None])


class TextClassifier(Classifier):
    """Classifies texts with the graph model that suits them, and a linear model beside it.

    On held-out training texts it checks its choice of model, weighs the two paths, and calibrates
    the probabilities. It then trains again on all texts. With ``validation`` given, it uses those
    texts and never trains on them.

    Args:
        model: ``"auto"``, or ``"hypergat"`` or ``"simplestc"`` to skip the choice.
        vectors: Word vectors for the graph: a GloVe, word2vec or fastText file, or gensim
            ``KeyedVectors``.
        encoder: The name or folder of a sentence-transformers model, which stays frozen and feeds
            both paths.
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
            ``SimpleSTCClassifier``.
        reason_: What was chosen and why, in words.
        weights_: The factors of the ``"graph"`` and the ``"linear"`` scores in the logits.
        history_: The graph model's loss and validation scores for each epoch, on the first fold.
        validation_scores_: Scores on the held-out texts, or ``None`` if there were none.
    """

    _saved_as = "text"
    _num_paths = 2
    _linear: LinearPath
    estimator_: GraphClassifier

    def __init__(
        self,
        *,
        model: str = "auto",
        vectors: "VectorSource | None" = None,
        encoder: "EncoderSource | None" = None,
        pool: Pool | WordGraph | None = None,
        language: str | None = "english",
        tokenizer: Tokenizer | None = None,
        class_weight: ClassWeight = None,
        device: str = "auto",
        random_state: int | None = 0,
        verbose: bool | None = None,
    ) -> None:
        self.model = model
        self.vectors = vectors
        self.encoder = encoder
        self.pool = pool
        self.language = language
        self.tokenizer = tokenizer
        self.class_weight = class_weight
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    @property
    def weights_(self) -> dict[str, float]:
        return dict(zip(_PATHS, self._calibration.weights.tolist(), strict=True))

    def _check_settings(self) -> None:
        check_choice(("auto", *_GRAPHS), model=self.model)

    def _learn(self, job: Job) -> None:
        rules = TextRules.for_language(self.language, self.tokenizer, stop_words=False, stem=False)
        models, reason = selection.shortlist(job, rules, self.model)
        held = selection.HeldOut.of(job, self.class_weight)
        sources = self._open_sources(job, "simplestc" in models)

        linear = self._try_linear(held, rules)
        graphs = {
            name: self._try_graph(name, held.folds, sources, linear.first.lead_weight)
            for name in models
        }
        scores = {name: np.concatenate([graphs[name].scores, linear.scores]) for name in models}
        mixes = {name: held.calibrate(scores[name], self._prior(name, job)) for name in models}
        losses = {name: mixes[name].losses(scores[name], held.targets) for name in models}
        chosen, self.reason_ = selection.choose(losses, reason)

        graph, mix, guesser = graphs[chosen], mixes[chosen], None
        if LinearPath.gains_from_guesses(job):
            taught = self._try_guesses(held.folds, graph, linear, mix)
            both = np.concatenate([graph.scores, taught.scores])
            new_mix = held.calibrate(both, _PRIOR_WITH_GUESSES)
            if not selection.is_clearly_lower(losses[chosen], new_mix.losses(both, held.targets)):
                linear, mix, guesser = taught, new_mix, mix
                self.reason_ += " The linear path also learned from guesses at unlabelled texts."
        job.reporter.say(self.reason_)

        self.estimator_, self._linear = graph.first, linear.first
        self.history_ = graph.first.history_
        if not job.is_split and len(held.targets) and len(job.texts) <= _MOST_TEXTS_FOR_REFIT:
            whole = replace(job, is_split=True, share_of_epochs=graph.share_of_epochs)
            self._refit(whole, chosen, sources, rules)
            if guesser is not None:
                self._linear = self._teach(whole, self.estimator_, self._linear, guesser)
        self.estimator_._calibration = Calibration.fit(graph.scores, held.targets, [1.0])
        self._linear_alone = held.calibrate(linear.scores, [_LINEAR_PRIOR])
        for name in sources.keys() & self.estimator_.get_params().keys():
            setattr(self.estimator_, name, getattr(self, name))  # lets go of what was read
        empty = sum(not text.strip() for text in job.texts), len(job.texts)
        self._conclude(mix, np.concatenate([graph.scores, linear.scores]), held.targets, empty)

    def _prior(self, name: str, job: Job) -> tuple[float, float]:
        has_sources = self.vectors is not None or self.pool is not None
        if name == "simplestc" and (has_sources or LinearPath.gains_from_guesses(job)):
            return _PRIOR_WITH_SOURCES
        return _PRIORS[name]

    def _refit(self, job: Job, name: str, sources: dict[str, Any], rules: TextRules) -> None:
        job.reporter.say(f"Training again on all {len(job.texts):,} texts")
        lead_weight = self._linear.lead_weight
        self.estimator_ = self._new_graph(name, sources, lead_weight)._run(job)
        tfidf = LinearPath.features_for(job, rules)
        self._linear = LinearPath.fit(job, tfidf, lead_weight, self.class_weight)

    def _open_sources(self, job: Job, needs_pool: bool) -> dict[str, Any]:
        """The vectors and the word graph, read once for all the fits."""
        sources = {"vectors": None if self.vectors is None else load_vectors(self.vectors)}
        if needs_pool and self.pool is not None:
            reader = SimpleSTCClassifier(**self._pick(["pool", "language", "tokenizer"]))
            sources["pool"] = reader._word_graph(job)
        elif self.pool is not None:
            warnings.warn(
                "The pool is not used, since only SimpleSTC reads it. Leave it out, or ask for "
                "model='simplestc' (--model simplestc).",
                stacklevel=5,
            )
        return sources

    def _new_graph(self, name: str, sources: dict[str, Any], lead_weight: float) -> GraphClassifier:
        own = {"pool": sources.get("pool")} if name == "simplestc" else {"lead_weight": lead_weight}
        return _GRAPHS[name](vectors=sources["vectors"], **self._pick(_SHARED), **own)

    def _try_linear(self, held: selection.HeldOut, rules: TextRules) -> _Trial:
        """With more weight on first sentences, if the texts have several and that helps."""
        folds = held.folds
        sample = selection.sample(folds[0].texts)
        has_leads = np.mean([bool(lead(text, rules)) for text in sample]) >= _LEAST_WITH_LEAD
        folds[0].reporter.say("Fitting the linear path")
        features = [LinearPath.features_for(fold, rules) for fold in folds]
        trials = []
        for lead_weight in (0.0, _LEAD_WEIGHT) if has_leads else (0.0,):
            paths = [
                LinearPath.fit(fold, tfidf, lead_weight, self.class_weight)
                for fold, tfidf in zip(folds, features, strict=True)
            ]
            trials.append(_Trial.of_linear(paths, folds))

        def loss(trial: _Trial) -> float:
            calibration = held.calibrate(trial.scores, [_LINEAR_PRIOR])
            return float(calibration.losses(trial.scores, held.targets).sum())

        return min(trials, key=loss)

    def _try_graph(
        self, name: str, folds: list[Job], sources: dict[str, Any], lead_weight: float
    ) -> _Trial:
        graphs, scores = [], []
        for number, fold in enumerate(folds, 1):
            if len(folds) > 1:  # many small fits, a line each
                fold.reporter.say(f"Trying {selection.NAMES[name]}, fold {number} of {len(folds)}")
                fold = replace(fold, reporter=Reporter(False))
            graphs.append(self._new_graph(name, sources, lead_weight)._run(fold))
            scores.append(graphs[-1]._scores(fold.validation_texts))
        share = float(np.mean([graph._share_of_epochs for graph in graphs]))
        return _Trial(graphs, np.concatenate(scores, axis=1), share)

    def _try_guesses(
        self, folds: list[Job], graph: _Trial, linear: _Trial, mix: Calibration
    ) -> _Trial:
        """Each fold guesses with its own models, which never trained on its held-out texts."""
        folds[0].reporter.say("Guessing the labels of the unlabelled texts")
        parts = zip(folds, graph.models, linear.models, strict=True)
        return _Trial.of_linear([self._teach(*part, mix) for part in parts], folds)

    def _teach(
        self, job: Job, graph: GraphClassifier, linear: LinearPath, mix: Calibration
    ) -> LinearPath:
        """Self-training: the linear path learns the labels that both paths give together."""
        texts = job.some_unlabeled(_MOST_GUESSES)
        scores = np.concatenate([graph._scores(texts), linear.scores(texts, job.encoder)[0][None]])
        return linear.with_guesses(job, texts, mix.logits(scores).argmax(1), self.class_weight)

    def _infer(self, texts: list[str]) -> Inference:
        graph = self.estimator_._infer(texts)
        linear, is_empty = self._linear.scores(texts, self._encoder)
        # A graph that knows no word of a text would only drown the character n-grams.
        scores = np.stack([graph.scores[0] * ~graph.is_empty[:, None], linear])
        return Inference(graph.embedding, scores, graph.is_empty & is_empty)

    @property
    def _rules(self) -> TextRules:
        return self._linear.tfidf.rules

    def _evidence(self, text: str, tokens: list[Located], directions: Doubles) -> Evidence:
        is_heard = not self.estimator_._infer([text]).is_empty[0]
        graph = self.estimator_._evidence(text, tokens, directions[:1] * is_heard)
        return graph.add(
            attribution.of_linear(self._linear, self._encoder, text, tokens, directions[1])
        )

    def _renumber(self, numbers: Sequence[int]) -> None:
        self.estimator_._renumber(numbers)

    def _own_content(self) -> dict[str, Any]:
        return {
            "graph": self.estimator_._content(),
            "linear": self._linear.state(),
            "reason": self.reason_,
            "history": self.history_,
        }

    def _restore_own(self, content: dict[str, Any]) -> None:
        kind, given = _GRAPHS[content["graph"]["estimator"]], self._pick(["device", "tokenizer"])
        self.estimator_ = kind._from_saved(content["graph"], self._encoder, **given)
        self._linear = LinearPath.from_state(content["linear"], self.tokenizer)
        self._linear.check(len(self.classes_), self._encoder.width if self._encoder else 0)
        storage.require(
            np.array_equal(self.estimator_.classes_, self.classes_), "its classes differ"
        )
        self.reason_, self.history_ = content["reason"], content["history"]
