"""Which runs there are, as the tables that show them."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from benchmarks.baselines import encoder as encoders
from benchmarks.few_labels.corpora import EVEN, SKEWED
from benchmarks.reproduce.runs import Run
from benchmarks.reproduce.tables import Cell, Table

MINILM, E5, VECTORS = encoders.MODEL, "intfloat/e5-small-v2", "vectors"
SEEDS = 5
COUNTS = (0, 2, 5, 10, 20, 50, 100)  # labels a class; 0 stands for the class names
_MOST = {"ohsumed-skewed": 20, "clinc150": 10}  # more would leave too few texts unlabelled
_WITHOUT_SETFIT = ("ohsumed-skewed", "clinc150")  # its training grows with the number of labels
# The method, how it picks, its name and its counts.
CURVES = {
    True: [
        ("ours", "random", "Ours", COUNTS),
        ("ours", "suggested", "Ours, suggested", (2, 5, 10)),
        ("ours", "equal", "Ours, the same number of each class", (2, 10, 50)),
        ("simple", "random", "The nearest name, or logistic regression", COUNTS),
        ("setfit", "random", "SetFit", (2, 5)),
    ],
    False: [
        ("ours", "equal", "Ours", COUNTS),
        ("ours", "suggested", "Ours, suggested", (2, 5)),
        ("simple", "equal", "The nearest name, or logistic regression", COUNTS),
        ("setfit", "equal", "SetFit", (2, 5)),
    ],
}
# What runs with every encoder, and makes the summary.
ENCODERS = (MINILM, E5, VECTORS)
COMPARED = [
    ("ours", "Ours", (0, 2, 10, 50)),
    ("with-names", "Ours, with the names", (2, 10, 50)),
    ("signed", "Ours, on signed texts", (0,)),
    ("simple", "The nearest name, or logistic regression", (0, 2, 10, 50)),
]


def cell(
    method: str, corpus: str, shots: int | None, picks: str | None = None,
    field: str = "accuracy", seeds: int = SEEDS, encoder: str = MINILM,
) -> Cell | str:  # fmt: skip
    """The runs of one point, or an empty string for a point that is left out."""
    if (shots or 0) > _MOST.get(corpus, 100) or (method == "setfit" and corpus in _WITHOUT_SETFIT):
        return ""
    options = {"encoder": encoder} | ({"picks": picks} if shots else {})
    count = 1 if method == "setfit" else seeds
    runs = [Run(method, corpus, seed, shots, options=options) for seed in range(count)]
    return Cell(runs, field, digits=2 if field == "calibration_error" else 1)


def _line(corpora: Iterable[str], method: str, *arguments: Any, **options: Any) -> list[Cell | str]:
    return [cell(method, corpus, *arguments, **options) for corpus in corpora]


def _curve(name: str, title: str, is_skewed: bool, field: str) -> Table:
    corpora, lines = SKEWED if is_skewed else EVEN, {}
    for method, picks, label, counts in CURVES[is_skewed]:
        for shots in counts if method == "ours" or field != "calibration_error" else ():
            lines[f"{label}: {shots or 'names'}"] = _line(corpora, method, shots, picks, field)
    return Table(name, title, [*corpora.values()], {**lines})


def _by_encoder(encoder: str) -> Table:
    """Every corpus, with and without the names beside the labels."""
    lines, name = {}, Path(encoder).name
    for method, label, counts in COMPARED:
        for shots in counts:
            lines[f"{label}: {shots or 'names'}"] = [
                cell(method, corpus, shots, usual_picks(corpus), encoder=encoder)
                for corpus in (*SKEWED, *EVEN)
            ]
    corpora = [*(f"{title}, skewed" for title in SKEWED.values()), *EVEN.values()]
    return Table(f"few-labels-{name}", f"Test accuracy, {name}", corpora, {**lines})


def usual_picks(corpus: str) -> str:
    return "random" if corpus in SKEWED else "equal"


def _tables() -> list[Table]:
    more = {
        "2 suggested labels a class, and the names": _line(
            EVEN, "with-names", 2, "suggested", seeds=2
        ),
    }
    choice = {}
    for encoder in ENCODERS:
        name, given = Path(encoder).name, {"seeds": 2, "encoder": encoder}
        choice[f"{name}: names"] = _line(EVEN, "ours", 0, **given)
        choice[f"{name}: 5 labels a class"] = _line(EVEN, "ours", 5, "suggested", **given)
    sentiment = {
        "20 labels a class": [cell("ours", "mr", 20, "equal", encoder=E5)],
        "The same, with logistic regression": [cell("simple", "mr", 20, "equal", encoder=E5)],
        "The same, with SetFit": [cell("setfit", "mr", 20, "equal", encoder=E5)],
        "All labels of the standard split": [cell("whole", "mr", None, seeds=3, encoder=E5)],
        "All, with logistic regression": [cell("whole-simple", "mr", None, seeds=1, encoder=E5)],
        "All, with SetFit": [cell("setfit", "mr", None, encoder=E5)],
    }
    titles = {
        "accuracy": "Test accuracy",
        "macro_f1": "Macro-F1",
        "calibration_error": "Expected calibration error",
    }
    curves = [
        _curve(f"curve-{kind}-{field}", title, kind == "skewed", field)
        for kind in ("skewed", "even")
        for field, title in titles.items()
    ]
    return [
        *curves,
        *map(_by_encoder, ENCODERS),
        Table("few-labels-more", "Test accuracy", [*EVEN.values()], {**more}),
        Table("few-labels-encoders", "Test accuracy", [*EVEN.values()], {**choice}),
        Table("few-labels-sentiment", "e5-small-v2", ["MR"], {**sentiment}),
    ]


TABLES = _tables()
