"""What all classifiers share: scikit-learn's methods, over a ``FittedState``."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import check_is_fitted

from pyg_stc._utils import storage
from pyg_stc._utils.devices import resolve_device
from pyg_stc.classifiers._fit.ensemble import GRAPH, Ensemble
from pyg_stc.classifiers._fit.recipe import Recipe
from pyg_stc.classifiers._fit.state import FittedState, fit_state, warn_of_empty
from pyg_stc.classifiers._formats.current import save_state
from pyg_stc.classifiers._scorers.base import Output
from pyg_stc.classifiers._training.checkpoints import Checkpoints
from pyg_stc.classifiers._training.data import TrainingData
from pyg_stc.classifiers._training.distributed import joined
from pyg_stc.classifiers._training.progress import Reporter
from pyg_stc.classifiers._training.run import Run
from pyg_stc.classifiers._training.targets import ClassWeight
from pyg_stc.explain.explanation import Explanation
from pyg_stc.text.encoder import EncoderSource
from pyg_stc.text.inputs import as_python
from pyg_stc.text.linked_texts import TableReader, as_table
from pyg_stc.text.rules import Tokenizer
from pyg_stc.text.vector_files import VectorSource
from pyg_stc.text.vectors import Floats

Rows = Iterable[Any]  # texts, or a table


@dataclass(kw_only=True, eq=False, repr=False)
class Classifier(ClassifierMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A classifier of raw strings. ``TextClassifier`` describes the arguments that all share."""

    _kind: ClassVar[str]

    vectors: "VectorSource | None" = None
    encoder: "EncoderSource | None" = None
    encoder_prompt: str | None = None
    language: str | None = "english"
    tokenizer: Tokenizer | None = None
    class_weight: ClassWeight = None
    device: str = "auto"
    random_state: int | None = 0
    verbose: bool | None = None

    if TYPE_CHECKING:
        fitted_: FittedState = field(init=False)  # all that it has learned, which is internal

    def fit(
        self,
        X: Rows,
        y: Any,
        *,
        sample_weight: Any = None,
        validation: tuple[Rows, Any] | None = None,
        unlabeled: Rows | None = None,
        descriptions: Mapping[Any, str | Iterable[str]] | Iterable[str] | None = None,
        checkpoints: storage.Folder | None = None,
        resume: bool = False,
        keep_checkpoints: bool = False,
        distributed: bool = False,
    ) -> Self:
        """Train on texts and their labels. A fit that fails leaves the classifier as it was.

        Args:
            X: Raw strings, or a table of them with their links.
            y: One label per text, a string or a whole number. For several labels a text, a list of
                labels per text, or a matrix of zeros and ones with a column per label.
            sample_weight: How much each text counts, relative to the others. 0 leaves it out.
            validation: ``(texts, labels)`` on which to make choices and to calibrate. By default,
                some of ``X`` serves.
            unlabeled: Further texts, for what is learned without labels. Never pass test texts.
            descriptions: For ``TextClassifier`` with an encoder or vectors: class names, or a dict
                from each label to one or several descriptions. ``X`` and ``y`` may then be empty.
            checkpoints: A folder in which a long fit keeps its state until it is done.
            resume: Go on from that state, to the model that an unbroken fit would give.
            keep_checkpoints: Leave that state in its folder, in case saving the model fails.
            distributed: Share each batch among the processes that ``torchrun`` started. All of
                them must make this call, with the same data.
        """
        if resume and checkpoints is None:
            raise ValueError("resume=True has nothing to go on from. Pass checkpoints=folder too.")
        params, recipe = self.get_params(deep=False), self._recipe()
        read = TableReader.of(params).read
        further = [] if unlabeled is None else read(unlabeled, "unlabeled", strict=False)
        if isinstance(validation, Sequence) and len(validation) == 2:
            validation = read(validation[0], "validation texts"), validation[1]
        data = TrainingData.of(read(X), y, validation, further, sample_weight, descriptions)
        with joined(distributed) as processes:
            reporter, folder = Reporter(False if processes.rank else self.verbose), None
            if checkpoints is not None:
                folder = Checkpoints(Path(checkpoints), resume, processes, reporter)
            run = Run(resolve_device(processes.device(self.device)), reporter, processes, folder)
            self.fitted_ = fit_state(self._kind, params, recipe, data, run)
        if folder and not (keep_checkpoints or processes.rank):
            folder.remove()
        return self

    def predict(self, X: Rows) -> Any:
        """Return each text's likeliest label, or its labels in the form that ``fit`` was given.

        Args:
            X: Raw strings, or a table of them with their links.
        """
        ensemble = self._ensemble
        probabilities = _values(ensemble.probabilities(self._reader.read(X)))
        return ensemble.labels.decode(ensemble.validation.calibration.decide(probabilities))

    def predict_proba(self, X: Rows) -> NDArray[np.float64]:
        """Return a probability for each text and class. With several labels, they are independent.

        Args:
            X: Raw strings, or a table of them with their links.
        """
        return _values(self._ensemble.probabilities(self._reader.read(X)))

    def familiarity(self, X: Rows) -> NDArray[np.float64]:
        """Return how much each text is like the training texts, from 0 to 1.

        It is roughly the share of texts from the known classes that are less familiar, so a text
        below 0.05 probably fits no class.

        Args:
            X: Raw strings, or a table of them with their links.
        """
        return self._ensemble.familiarity(self._reader.read(X, strict=False))

    def predict_with_familiarity(self, X: Rows) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return ``predict_proba(X)`` and ``familiarity(X)``, reading each text only once.

        Args:
            X: Raw strings, or a table of them with their links.
        """
        found = self._ensemble.predict(self._reader.read(X), with_familiarity=True)
        return _values(Output(found.probabilities, found.is_empty)), found.familiarity

    def transform(self, X: Rows) -> Floats:
        """Return each text's embedding: the vector from which the graph model reads its class.

        Args:
            X: Raw strings, or a table of them with their links.
        """
        return _values(self._ensemble.embed(self._reader.read(X, strict=False)))

    def fit_transform(self, X: Rows, y: Any = None, **fit_params: Any) -> Floats:
        """``fit``, and then ``transform`` the same texts.

        Args:
            X: Raw strings, or a table of them with their links.
            y: Their labels.
            **fit_params: Further arguments of ``fit``.
        """
        texts = TableReader.of(self.get_params(deep=False)).read(X)
        return _values(self.fit(texts, y, **fit_params).fitted_.ensemble.embed(texts))

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """Name the columns of ``transform`` for ``set_output``: the class's name and a number.

        Args:
            input_features: Ignored; scikit-learn passes it.
        """
        width = self._ensemble.embed([""]).values.shape[1]
        return np.array([f"{type(self).__name__.lower()}{n}" for n in range(width)], dtype=object)

    def explain(self, text: Any, label: Any = None) -> Explanation:
        """Return the prediction for one text, and the evidence for it.

        Args:
            text: A raw string or, with links, a table of one row or a dict of its cells.
            label: Explain this class, and not the likeliest.
        """
        ensemble = self._ensemble
        text, label = (v.as_py() if hasattr(v, "as_py") else v for v in (text, label))  # Arrow's
        rows = self._reader.read(
            [text] if isinstance(text, str) else as_table(text), "text", strict=False
        )
        if len(rows) != 1:
            raise ValueError(f"text has {len(rows):,} rows. Pass one; explain rows one by one.")
        return ensemble.explain(rows[0], label, self.fitted_.row_numbers)

    def score(self, X: Rows, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy. With several labels, a text counts if all of them are right.

        Args:
            X: Raw strings, or a table of them with their links.
            y: Their true labels, in the form that ``fit`` was given.
            sample_weight: How much each text counts; all the same by default.
        """
        predicted, y, sample_weight = self.predict(X), as_python(y), as_python(sample_weight)
        if self._ensemble.labels.form != "lists":
            return float(accuracy_score(y, predicted, sample_weight=sample_weight))
        right = [set(true) == set(labels) for true, labels in zip(y, predicted, strict=True)]
        return float(np.average(right, weights=sample_weight))

    def save(self, folder: storage.Folder) -> None:
        """Write the model, for ``load`` to open.

        Args:
            folder: A new or empty folder, or a saved model to replace.
        """
        check_is_fitted(self)
        save_state(folder, self.fitted_)

    @property
    def classes_(self) -> NDArray[Any]:
        return self._ensemble.labels.classes

    @property
    def history_(self) -> list[dict[str, float]]:
        return self._ensemble.history

    @property
    def validation_scores_(self) -> dict[str, float] | None:
        return self._ensemble.validation.metrics

    @property
    def thresholds_(self) -> NDArray[np.float64] | None:
        """The probability from which each label is given, or ``None`` for one label a text."""
        return self._ensemble.validation.calibration.thresholds

    @property
    def model_(self) -> Any:
        """The graph model's trained torch module."""
        return self._graph.model

    @property
    def builder_(self) -> Any:
        """The fitted builder of a model that has a graph for each text."""
        return self._graph.builder

    @property
    def best_epoch_(self) -> int:
        """The epoch whose weights were kept, counting from 1."""
        return int(self._graph.best_epoch)

    @property
    def _graph(self) -> Any:
        return self._ensemble.scorers.get(GRAPH)

    @property
    def _ensemble(self) -> Ensemble:
        check_is_fitted(self)
        return self.fitted_.ensemble

    @property
    def _reader(self) -> TableReader:
        check_is_fitted(self)
        return self.fitted_.reader

    def _recipe(self) -> Recipe:
        raise NotImplementedError

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = True
        tags.input_tags.two_d_array = False
        tags.classifier_tags.multi_label = True
        tags.transformer_tags.preserves_dtype = []
        return tags


def _values(output: Output) -> NDArray[Any]:
    warn_of_empty(int(output.is_empty.sum()), len(output.values))
    return output.values
