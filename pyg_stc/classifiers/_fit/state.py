"""From a classifier's arguments to all that it learns."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from pyg_stc.classifiers._fit.ensemble import Ensemble
from pyg_stc.classifiers._fit.fitting import fit_ensemble
from pyg_stc.classifiers._fit.lopsided import warn_if_lopsided
from pyg_stc.classifiers._fit.recipe import Recipe
from pyg_stc.classifiers._fit.selection import is_misled_by_shared_text
from pyg_stc.classifiers._settings import to_json, values
from pyg_stc.classifiers._training.data import TrainingData
from pyg_stc.classifiers._training.run import Run
from pyg_stc.data.ragged import Ints
from pyg_stc.datasets.splits import fingerprints
from pyg_stc.graphs import WordGraph
from pyg_stc.graphs.builder_state import builder_settings
from pyg_stc.graphs.hypergraph_builder import by_kind
from pyg_stc.graphs.word_graph_builder import open_pool, stream_pool
from pyg_stc.text.encoder import open_encoder
from pyg_stc.text.inputs import seed_from
from pyg_stc.text.languages import warn_unless_english
from pyg_stc.text.linked_texts import TableReader, warn_of_separator
from pyg_stc.text.vector_files import load_vectors


@dataclass(frozen=True, eq=False)
class FittedState:
    """All that a saved folder holds."""

    kind: str  # of the classifier
    params: dict[str, Any]  # its arguments, as JSON
    ensemble: Ensemble
    fingerprints: NDArray[np.int64]  # of the training and validation texts
    unlabeled_fingerprints: NDArray[np.int64]  # of the unlabelled texts
    columns: dict[str, Any] | None = None  # of the file that the command line trained on
    row_numbers: Ints | None = None  # each training text's line in that file

    @property
    def reader(self) -> TableReader:
        return TableReader.of(self.params)

    def count_seen(self, texts: Sequence[str]) -> int:
        """Count the ``texts`` that were among the training and validation texts."""
        return int(np.isin(fingerprints(texts), self.fingerprints).sum())

    def count_unlabeled(self, texts: Sequence[str]) -> int:
        """Count the ``texts`` that were among the unlabelled texts."""
        return int(np.isin(fingerprints(texts), self.unlabeled_fingerprints).sum())


def fit_state(
    kind: str, params: Mapping[str, Any], recipe: Recipe, data: TrainingData, run: Run
) -> FittedState:
    """Open the resources that ``params`` names, and follow ``recipe``."""
    vectors, pool, language = params["vectors"], params.get("pool"), params["language"]
    data = replace(
        data,
        seed=run.processes.broadcast(seed_from(params["random_state"])),
        encoder=open_encoder(params["encoder"], run.device, language, params["encoder_prompt"]),
        vectors=None if vectors is None else load_vectors(vectors),
        pool=None if pool is None else open_pool(pool, params["tokenizer"]),
        **{name: params[name] for name in ("class_weight", "language", "tokenizer")},
    )
    warn_unless_english(data.texts or data.unlabeled, language)
    warn_of_separator(data.texts.links, TableReader.of(params).links)
    if run.checkpoints:
        if not isinstance(data.pool, str | PathLike | WordGraph | None):  # to hash its texts
            data = replace(data, pool=list(stream_pool(data.pool)))
        graphs = [_described(graph, data) for graph in recipe.graphs]
        run.checkpoints.open(data.fingerprint([to_json(params), run.processes.size, graphs]))
    clean = data.distinct()
    if is_misled_by_shared_text(clean, recipe):
        clean = clean.without_shared_text()
    with torch.inference_mode(False):
        ensemble = fit_ensemble(recipe, clean, run)
    warn_if_lopsided(ensemble, data.unlabeled)
    warn_of_empty(sum(not text.strip() for text in data.texts), len(data.texts), "training texts")
    seen, further = map(fingerprints, (data.texts + data.validation_texts, data.unlabeled))
    return FittedState(kind, to_json(params), ensemble, np.unique(seen), np.unique(further))


def _described(graph: Any, data: TrainingData) -> list[Any]:
    """A scorer's settings, and what its hyperedge functions give, since code has no stable hash."""
    own = values(graph)
    functions = by_kind(own.get("hyperedges")).items()
    groups = [[[*map(sorted, find(text))] for text in data.texts[:1000]] for _, find in functions]
    return [to_json(own), to_json(builder_settings(own.get("builder"))), groups]


def warn_of_empty(count: int, total: int, what: str = "texts") -> None:
    if count:
        warnings.warn(
            f"{count:,} of {total:,} {what} are empty or have no known word, so they all get the "
            "same probabilities.",
            stacklevel=4,
        )
