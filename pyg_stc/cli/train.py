"""``pyg-stc train``."""

from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from pyg_stc.cli import options
from pyg_stc.cli.descriptions import has_catch_all, read_classes
from pyg_stc.cli.output import is_leader, note, show
from pyg_stc.cli.reader_flags import second_file, with_reader_flags
from pyg_stc.cli.reading import note_reading
from pyg_stc.cli.tables import Columns, Examples, examples, examples_to_use, read_labelled, rows_of
from pyg_stc.io.decoding import name_of
from pyg_stc.io.labels import label_key
from pyg_stc.io.pool import read_pool
from pyg_stc.io.writing import check_page

if TYPE_CHECKING:
    from pyg_stc.classifiers.base import Classifier

_FEW_ROWS = 5  # of a class
_NO_LABELS_YET = (
    "With no labels yet, run `pyg-stc suggest`, or pass --classes with --encoder or --vectors."
)


class Preset(StrEnum):
    paper = "paper"
    reference = "reference"


@with_reader_flags
def train(
    data: options.Data,
    out: Annotated[Path, Option(help="The folder to save the model in.")],
    model: Annotated[
        str,
        Option(
            help="auto; the graph model hypergat, simplestc, texting, textlevelgnn or textgcn; or "
            "linear for no graph."
        ),
    ] = "auto",
    linear: Annotated[
        bool, Option(help="Mix the graph model with a linear one, or train it alone.")
    ] = True,
    preset: Annotated[
        Preset | None, Option(help="Train --model as its paper did, and so alone.")
    ] = None,
    text_columns: options.TextColumns = None,
    label_column: options.LabelColumn = None,
    label_separator: options.LabelSeparator = None,
    link_columns: options.LinkColumns = None,
    link_separator: options.LinkSeparator = None,
    test_file: Annotated[
        Path | None,
        Option("--test", help="Test rows, as from suggest --random: left out, and then scored."),
    ] = None,
    test_size: Annotated[
        float | None, Option(help="Hold out this share of the rows, and report the score on them.")
    ] = None,
    report: Annotated[
        Path | None, Option(help="Write the classes and the test scores as this .html page.")
    ] = None,
    classes: Annotated[
        str | None,
        Option(help="Learn from class names: a list between commas, or a file."),
    ] = None,
    vectors: options.Vectors = None,
    encoder: options.Encoder = None,
    pool: Annotated[
        Path | None,
        Option(help="For SimpleSTC: a file of texts, a saved word graph, or wikitext-103."),
    ] = None,
    unlabeled: Annotated[
        Path | None, Option(help="Further texts without labels. Test rows are left out of them.")
    ] = None,
    encoder_prompt: options.EncoderPrompt = None,
    class_weight: Annotated[
        list[str] | None, Option(help="balanced, or LABEL=WEIGHT, repeated for several labels.")
    ] = None,
    language: options.Language = "english",
    batch_size: Annotated[
        int | None, Option(min=1, help="Texts in a step, over all processes. Needs --model.")
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Go on with an interrupted run.")] = False,
    seed: options.Seed = 0,
    device: options.Device = "auto",
) -> None:
    """Train a classifier on labelled texts, or on class names, and save it."""
    for flag, value in (("--preset", preset), ("--batch-size", batch_size)):
        if value and model in ("auto", "linear"):
            raise ValueError(f"{flag} {value} belongs to one graph model. Name it with --model.")
    if preset and link_columns:
        raise ValueError(f"--preset {preset} trains on the text alone. Drop that or --link-column.")
    if pool and model not in ("auto", "simplestc"):
        raise ValueError(f"--pool {pool} is read only by SimpleSTC. Use --model simplestc.")
    if test_size is not None and not 0 < test_size < 1:
        raise ValueError(f"--test-size {test_size} is not a share. Use a value such as 0.2.")
    if test_file and test_size:
        raise ValueError(
            f"--test {test_file} and --test-size {test_size} both choose the test rows. Give one."
        )
    if report:
        check_page(report)
    flags = Columns.of_flags(
        text_columns, label_column, label_separator, link_columns, link_separator
    )
    advice = "--test-size needs labels to score." if classes else _NO_LABELS_YET
    table, columns = read_labelled(data, flags, needs_labels=not classes, advice=advice)
    test_texts = [table.texts[row] for row in rows_of(table, "test", data.path)]
    if test_size and test_texts:
        raise ValueError(
            f"{data.path} marks test rows already. Leave out --test-size, and score them with "
            "`pyg-stc evaluate`."
        )
    training = examples_to_use(table, "train", data.path, not classes or bool(test_size), advice)
    validation = examples(table, rows_of(table, "validation", data.path))
    unsupervised = [table.texts[row] for row in rows_of(table, "unsupervised", data.path)]
    note_reading(table, name_of(data.path), training, len(test_texts))
    if further := training.unlabeled + validation.unlabeled + unsupervised:
        note(f"{len(further):,} rows have no label, and are used as unlabelled text.")
    if unlabeled:
        with second_file(unlabeled, data) as source:
            further += read_pool(source, text_columns, columns.links)
    descriptions = read_classes(classes, data.encoding, training.labels) if classes else None

    import numpy as np

    from pyg_stc._utils import storage
    from pyg_stc.classifiers._training import checkpoints
    from pyg_stc.cli import held_out
    from pyg_stc.cli.evaluation import rare_classes
    from pyg_stc.cli.labelling import processes_for

    storage.check_destination(out, "model")
    test = None
    if test_size:
        training, test = held_out.hold_out(training, test_size, seed)
        test_texts += test.texts
    elif test_file:
        test = examples(*held_out.read_test_file(test_file, data, columns))
        test_texts += test.texts + test.unlabeled
        training = held_out.labelled_without(training, test_texts, "training")
        validation = held_out.labelled_without(validation, test_texts, "validation")
    further = held_out.unlabelled_without(further, test_texts)
    if report and not (further or (test and test.texts)):
        if test_file:
            raise ValueError(
                f"--report {report} needs labels to score, and {test_file} has none. Fill them "
                "in, or leave out --report."
            )
        raise ValueError(
            f"--report {report} needs rows to test on. Add --test-size 0.2, or --test FILE."
        )
    if test_file and not training.texts and not (classes and further):
        raise ValueError(
            f"--test {test_file} holds every text that {data.path} gives to train on. Give a file "
            "of only the test rows, such as `pyg-stc suggest --random` writes."
        )
    settings: dict[str, Any] = {
        "vectors": vectors,
        "encoder": encoder,
        "pool": held_out.pool_without(pool, test_texts) if pool and test_texts else pool,
        "language": language,
        "random_state": seed,
        "device": device,
        "verbose": True,
        "encoder_prompt": encoder_prompt,
        "class_weight": _class_weight(class_weight, [*training.labels, *(descriptions or ())]),
    }
    settings = {name: value for name, value in settings.items() if value is not None}
    if links := columns.links:
        named = [link if link[1:] else link[0] for link in links.columns]
        settings |= {"links": named, "link_separator": links.separator, "text_column": columns.text}
    folder = out.resolve().with_name(f"{out.resolve().name}.checkpoints")
    if resume and not folder.exists():
        note(f"There is no checkpoint in {folder}, so training starts from the beginning.")
    classifier = _classifier(model, linear, preset, batch_size, settings)
    with processes_for(data.path):
        try:
            classifier.fit(
                *training[:2],
                validation=(validation.texts, validation.labels) if validation.texts else None,
                unlabeled=further,
                descriptions=descriptions,
                checkpoints=folder,
                resume=resume,
                keep_checkpoints=True,
                distributed=True,
            )
        except KeyboardInterrupt:
            note("Interrupted. The same command with --resume goes on from the last checkpoint.")
            raise
    if not classes and (few := rare_classes(training.labels, [], _FEW_ROWS)):
        note(f"warning: {few} training rows. Label more, merge them, or check their spelling.")
    if classes and not has_catch_all(classifier.classes_.tolist()):
        note("If some texts fit none of these classes, add one named 'other' to --classes.")
    if test and test.unlabeled:
        note(f"{len(test.unlabeled):,} rows of {test_file} have no label yet, and are not scored.")
    if is_leader():
        lines = np.array(training.lines, np.int64)
        classifier.fitted_ = replace(classifier.fitted_, columns=columns.state(), row_numbers=lines)
        classifier.save(out)
        checkpoints.remove(folder)
        note(f"Saved the model to {out}")
        _report(classifier, training._replace(unlabeled=further), test, report, table.label_column)


def _class_weight(flags: list[str] | None, labels: list[Any]) -> str | dict[str, float] | None:
    if not flags or flags == ["balanced"]:
        return "balanced" if flags else None
    classes = {
        label_key(one): one for row in labels for one in (row if isinstance(row, list) else [row])
    }
    weights = {}
    for flag in flags:
        label, _, weight = flag.rpartition("=")
        try:
            weights[classes[label_key(label)]] = float(weight)
        except (KeyError, ValueError) as error:
            raise ValueError(
                f"--class-weight {flag!r} is not usable. Give balanced alone, or LABEL=WEIGHT with "
                f"a number and one of the labels {sorted(classes.values())!r:.200}."
            ) from error
    return weights


def _classifier(
    model: str, linear: bool, preset: Preset | None, batch_size: int | None, shared: dict[str, Any]
) -> "Classifier":
    from pyg_stc.classifiers import TextClassifier
    from pyg_stc.classifiers.graph_classifiers import GRAPH_CLASSIFIERS

    own: dict[str, Any] = {"batch_size": batch_size} if batch_size else {}
    if not preset:
        return TextClassifier(model=model, linear=linear, graph_params=own or None, **shared)
    if model not in GRAPH_CLASSIFIERS:
        names = " or ".join(GRAPH_CLASSIFIERS)
        raise ValueError(f"--model {model} has no --preset. Leave that out, or use {names}.")
    return GRAPH_CLASSIFIERS[model].from_preset(preset, **own, **shared)


def _report(
    classifier: "Classifier",
    training: Examples,
    test: Examples | None,
    page: Path | None,
    label_column: str | None,
) -> None:
    from pyg_stc.classifiers._fit.metrics import describe
    from pyg_stc.classifiers._training.distributed import ALONE
    from pyg_stc.classifiers._training.progress import FEWEST_SCORED
    from pyg_stc.cli import overview
    from pyg_stc.cli.evaluation import Evaluation, guessing_warning, link_table, save_page
    from pyg_stc.cli.labelling import Labeller
    from pyg_stc.explain import html

    classes = overview.of_unlabelled(classifier, training.unlabeled)
    scores = held_out = classifier.validation_scores_
    if scores and scores["num_texts"] < FEWEST_SCORED:
        scores = held_out = None
    if test and test.texts:
        evaluation = Evaluation.of(Labeller(classifier, ALONE), test)
        show(f"Test: {describe(evaluation.facts)}\n")
        show(link_table(evaluation.facts["links"]))
        held_out = evaluation.facts
        if page:
            evaluation.write_page(page, evaluation.with_label_issues(training), classes)
    elif page:
        save_page(page, html.render("overview.html", "Classes", overview=classes, standalone=True))
    show(f"Validation: {describe(scores) if scores else 'too few labelled texts for a score'}\n")
    show(link_table(classifier.fitted_.ensemble.link_scores if scores else None))
    show(overview.as_text(classes))
    if held_out and (warning := guessing_warning(held_out, label_column)):
        note(f"warning: {warning}")
