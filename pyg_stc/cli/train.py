"""``pyg-stc train``."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from pyg_stc.cli import options
from pyg_stc.cli.output import note, show
from pyg_stc.cli.tables import examples, read_table, rows_of, rows_to_use
from pyg_stc.io.pool import read_pool


class Model(StrEnum):
    auto = "auto"
    hypergat = "hypergat"
    simplestc = "simplestc"


class Preset(StrEnum):
    paper = "paper"
    reference = "reference"


def train(
    data: options.Data,
    out: Annotated[Path, Option(help="The folder to save the model in.")],
    model: Annotated[Model, Option(help="The kind of model; auto is hypergat.")] = Model.auto,
    preset: Annotated[
        Preset | None, Option(help="A paper's settings in place of the defaults. Needs --model.")
    ] = None,
    text_columns: options.TextColumns = None,
    label_column: options.LabelColumn = None,
    test_size: Annotated[
        float | None, Option(help="Hold out this share of the rows, and report the score on them.")
    ] = None,
    vectors: Annotated[
        Path | None, Option(help="Word vectors: a GloVe, word2vec or fastText file, or glove-6b.")
    ] = None,
    pool: Annotated[
        Path | None,
        Option(help="For simplestc: a file of texts, a saved word graph, or wikitext-103."),
    ] = None,
    unlabeled: Annotated[
        Path | None, Option(help="Further texts without labels. Never give test texts.")
    ] = None,
    language: options.Language = "english",
    seed: Annotated[int, Option(min=0, max=2**32 - 1, help="Seeds splits and training.")] = 0,
    device: options.Device = "auto",
    encoding: options.Encoding = None,
) -> None:
    """Train a classifier on labelled texts and save it."""
    if preset and model is Model.auto:
        raise ValueError(f"--preset {preset} belongs to one model. Name it with --model.")
    if pool and model is not Model.simplestc:
        raise ValueError(f"--pool {pool} is read only by SimpleSTC. Add --model simplestc.")
    if test_size is not None and not 0 < test_size < 1:
        raise ValueError(f"--test-size {test_size} is not a share. Use a value such as 0.2.")
    table = read_table(data, text_columns, label_column, encoding)
    if test_size and rows_of(table, "test", data):
        raise ValueError(
            f"{data} marks test rows in its split column already. Leave out --test-size, and score "
            "them with `pyg-stc evaluate`."
        )
    texts, labels = examples(table, rows_to_use(table, "train", data), data)
    validation = examples(table, rows_of(table, "validation", data), data)
    further = list(read_pool(unlabeled, text_columns, encoding)) if unlabeled else None

    from pyg_stc import storage
    from pyg_stc.classifiers import HyperGATClassifier, SimpleSTCClassifier
    from pyg_stc.classifiers.scores import describe, score_labels

    storage.check_destination(out, "model")
    test = None
    if test_size:
        (texts, labels), test = _hold_out(texts, labels, test_size, seed)

    settings: dict[str, Any] = {
        "vectors": vectors,
        "language": language,
        "device": device,
        "random_state": seed,
        "verbose": True,
    }
    if pool:
        settings["pool"] = pool
    estimator = SimpleSTCClassifier if model is Model.simplestc else HyperGATClassifier
    classifier = estimator.from_preset(preset, **settings) if preset else estimator(**settings)
    classifier.fit(
        texts, labels, validation=validation if validation[0] else None, unlabeled=further
    )
    classifier._columns = {"text": table.text_columns, "label": table.label_column}
    classifier.save(out)
    note(f"Saved the model to {out}")

    if test:
        show(f"Test: {describe(score_labels(test[1], classifier.predict(test[0])))}\n")
    scores = classifier.validation_scores_
    show(f"Validation: {describe(scores) if scores else 'too few texts to set any aside'}\n")


def _hold_out(
    texts: list[str], labels: list[str], share: float, seed: int
) -> list[tuple[list[str], list[str]]]:
    import numpy as np

    from pyg_stc.datasets.splits import holdout_split

    parts = holdout_split(texts, np.array(labels), share, seed)
    if not len(parts[1]):
        raise ValueError(
            f"--test-size {share} holds out none of the {len(texts)} rows, since copies stay "
            "together and every class keeps a row. Raise it, or add distinct texts."
        )
    return [([texts[row] for row in rows], [labels[row] for row in rows]) for rows in parts]
