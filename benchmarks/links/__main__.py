"""Runs the benchmark of linked texts, skipping runs that have a row."""

import argparse
import warnings
from functools import partial
from pathlib import Path
from typing import Any

from scipy.sparse import hstack
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import LinearSVC

from benchmarks.links.corpora import LINKS, USELESS, Draw, draw, labels_of
from benchmarks.links.messages import NetworkClassifier
from benchmarks.reproduce.classifier_runs import calibration_error
from benchmarks.reproduce.runs import Results, Row, Run
from benchmarks.reproduce.tables import Cell, Table, fill_page
from pyg_stc import TextClassifier
from pyg_stc._utils.links import Links

_ONE_HOT_WEIGHTS = (0.5, 1, 2)


def ours(
    rows: Draw, run: Run, make: Any = TextClassifier, own: bool = True, useless: bool = False
) -> Row:
    links = LINKS[run.corpus] * own + USELESS * useless
    model = make(links=links, random_state=run.seed, verbose=False)
    model.fit(rows.labelled, labels_of(rows.labelled), unlabeled=rows.unlabeled)
    probabilities = model.predict_proba(rows.test)
    is_right = model.classes_[probabilities.argmax(1)] == labels_of(rows.test)
    error = calibration_error(probabilities.max(1), is_right)
    return {"accuracy": float(is_right.mean()), "calibration_error": error}


def one_hot_svm(rows: Draw, run: Run) -> Row:
    """Words and a column for each link value. It gets the weight that is best on the test rows."""
    links, every = Links.of(LINKS[run.corpus]), rows.labelled + rows.unlabeled + rows.test

    def encoded(vectorizer: Any, cells: list[Any]) -> Any:
        return vectorizer.fit(cells[: -len(rows.test)]).transform(cells)

    words = encoded(TfidfVectorizer(sublinear_tf=True), [row["text"] for row in every])
    values = zip(*map(links.of_row, every), strict=True)
    one_hot = [encoded(TfidfVectorizer(analyzer=list, use_idf=False), [*own]) for own in values]
    scores = []
    for weight in _ONE_HOT_WEIGHTS:
        x = hstack([words, *(weight * part for part in one_hot)], "csr")
        model = LinearSVC(C=0.5, random_state=0).fit(
            x[: len(rows.labelled)], labels_of(rows.labelled)
        )
        scores.append(model.score(x[-len(rows.test) :], labels_of(rows.test)))
    return {"accuracy": max(scores)}


METHODS: dict[str, Any] = {
    "links": ours,
    "text": partial(ours, own=False),
    "svm": one_hot_svm,
    "useless": partial(ours, own=False, useless=True),
    "links-and-useless": partial(ours, useless=True),
    "averages": partial(ours, make=partial(NetworkClassifier, attends=False)),
    "attention": partial(ours, make=NetworkClassifier),
}


def _line(method: str, shots: int | None, field: str = "accuracy", **options: bool) -> list[Cell]:
    runs = (
        [Run(method, name, seed, shots, options=options) for seed in range(5)] for name in LINKS
    )
    return [Cell(own, field, 1 if field == "accuracy" else 3) for own in runs]


def _accuracy(name: str, title: str, shots: int | None) -> Table:
    lines: dict[str, Any] = {
        "SVM on words and one-hot links": _line("svm", shots),
        "Ours, text alone": _line("text", shots),
        "Ours, with links": _line("links", shots),
        "Ours, with two useless columns": _line("useless", shots),
        "Ours, with links and those two": _line("links-and-useless", shots),
        "Calibration error with links": _line("links", shots, "calibration_error"),
    }
    return Table(name, title, [*LINKS], lines)


_MESSAGES = {
    "Plain averages": "averages",
    "HyperGAT's attention": "attention",
    "Class shares, as built": "links",
}
TABLES = [
    _accuracy("links-all-labels", "All labels", None),
    _accuracy("links-few-labels", "20 labels a class", 20),
    Table(
        "links-messages",
        "Accuracy on reserved rows",
        [*LINKS],
        {title: _line(method, None, reserved=True) for title, method in _MESSAGES.items()},
    ),
]


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.links", description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, required=True, help="holds linked/NAME.jsonl.gz")
    add("--rows", type=Path, default=Path("results/links.jsonl"), help="one row per run")
    add("--page", type=Path, nargs="+", default=[], help="pages whose marked tables to rewrite")
    add("--methods", nargs="*", choices=list(METHODS), default=list(METHODS))
    add("--corpora", nargs="+", choices=list(LINKS), default=list(LINKS))
    add("--seeds", type=int, default=5)
    options = parser.parse_args(arguments)
    warnings.simplefilter("ignore")
    results = Results(options.rows, "test")
    for run in sorted((run for table in TABLES for run in table.runs()), key=lambda run: run.seed):
        if (
            run.method in options.methods
            and run.corpus in options.corpora
            and run.seed < options.seeds
        ):
            with results.claim(run) as is_ours:
                if is_ours:
                    results.add(run, METHODS[run.method](draw(options.data, run), run))
    results.reload()
    print("\n\n".join(table.markdown(results) for table in TABLES))
    for page in options.page:
        page.write_text(fill_page(page.read_text("utf-8"), TABLES, results), "utf-8")


if __name__ == "__main__":
    main()
