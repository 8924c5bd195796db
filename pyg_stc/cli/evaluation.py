"""Scoring a model on labelled rows, as ``evaluate`` and ``train --test-size`` report it."""

import warnings
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from pyg_stc._utils.atomic import replacing
from pyg_stc.classifiers import find_label_issues
from pyg_stc.classifiers._fit import metrics
from pyg_stc.classifiers.base import Classifier
from pyg_stc.cli import advice, copies
from pyg_stc.cli.labelling import Labeller
from pyg_stc.cli.output import note
from pyg_stc.cli.tables import Examples
from pyg_stc.io.labels import label_key
from pyg_stc.io.rows import as_string
from pyg_stc.io.writing import printable, unescaped
from pyg_stc.text.inputs import first_few
from pyg_stc.text.texts import Texts

_LISTED = 25  # mistakes, and doubtful labels
_LEAST_DOUBT = 0.5  # with few rows, much below it is only the model's noise
_FEW_TEST_ROWS = 10  # of a class; one row then moves its recall by ten points
_LINK_ROWS = {"all": "all", "known": "with a known value", "unknown": "with no known value"}


@dataclass(frozen=True)
class Evaluation:
    classifier: Classifier
    rows: Examples
    predicted: list[Any]
    confidence: list[float]
    familiarity: list[float] | None  # models of format 1 have none
    min_familiarity: float | None
    links: dict[str, Any] | None  # the accuracy with and without them

    @classmethod
    def of(
        cls, labeller: Labeller, rows: Examples, min_familiarity: float | None = None
    ) -> "Evaluation":
        classifier = labeller.classifier
        wanted = min_familiarity is not None or classifier.fitted_.ensemble.centres is not None
        labeller = replace(labeller, with_familiarity=wanted)
        answers = [answer for _, answer in labeller.label((text, None) for text in rows.texts)]
        classes = classifier.classes_.tolist()
        true, predicted = _comparable(rows.labels, [one.label for one in answers], classes)
        _warn_of_unknown(true, classes)
        confidence = [one.confidence for one in answers]
        familiarity = [one.familiarity for one in answers] if wanted else None
        links = None
        if scorer := classifier.fitted_.ensemble.links:
            plain = replace(labeller, with_familiarity=False).label(
                (str(t), None) for t in rows.texts
            )
            with warnings.catch_warnings(action="ignore"):  # said above already
                alone = _comparable(rows.labels, [one.label for _, one in plain], classes)[1]
            with_them, without = (advice.are_right(true, own) for own in (predicted, alone))
            links = metrics.score_links(
                with_them, without, ~scorer.scores(Texts.of(rows.texts)).is_empty
            )
        rows = rows._replace(labels=true)
        return cls(classifier, rows, predicted, confidence, familiarity, min_familiarity, links)

    @cached_property
    def facts(self) -> dict[str, Any]:
        """What ``--json`` prints."""
        true, predicted = self.rows.labels, self.predicted
        is_right = advice.are_right(true, predicted)
        mistakes = [
            {
                "line": self.rows.lines[row],
                "text": self.rows.texts[row],
                "true": true[row],
                "predicted": predicted[row],
                "confidence": self.confidence[row],
            }
            for row in advice.confident_mistakes(is_right, self.confidence, _LISTED)
        ]
        fitted, least = self.classifier.fitted_, self.min_familiarity
        is_stray = advice.are_strays(true, {*map(as_string, self.classifier.classes_.tolist())})
        tried = {
            threshold: advice.familiarity_row(is_right, is_stray, self.familiarity, threshold)
            for threshold in sorted({*advice.USUAL_FAMILIARITIES, least or 0.0})
            if self.familiarity is not None
        }
        return metrics.score_labels(true, predicted) | {
            "accuracy_interval": advice.accuracy_interval(is_right),
            "classes": metrics.score_classes(true, predicted),
            "confusions": metrics.commonest_confusions(true, predicted),
            "thresholds": advice.threshold_table(is_right, self.confidence),
            "mistakes": mistakes,
            "num_trained_on": copies.count_known(fitted.count_seen, self.rows.texts),
            "num_among_unlabeled": copies.count_known(fitted.count_unlabeled, self.rows.texts),
            "num_strays": int(is_stray.sum()),
            "familiarity_thresholds": list(tried.values()) or None,
            "min_familiarity": None if least is None else tried[least],
            "links": self.links,
        }

    @property
    def warnings(self) -> list[str]:
        found, count = [], len(self.rows.texts)
        if seen := self.facts["num_trained_on"]:
            found.append(
                f"The model was trained on {seen:,} of these {count:,} texts, so the scores are "
                "too high for new ones. Evaluate on texts that it has not seen."
            )
        if (met := self.facts["num_among_unlabeled"]) and seen < count:
            found.append(
                f"{met:,} of these {count:,} texts were among the model's unlabelled texts, so its "
                "scores and their familiarity may be higher than for new ones. Train again, and "
                "pass this file as --test."
            )
        names = map(as_string, self.classifier.classes_.tolist())
        if few := rare_classes(self.rows.labels, names, _FEW_TEST_ROWS):
            found.append(f"{few} rows to test on, so their scores are rough. Label more of those.")
        return found

    def with_label_issues(self, training: Examples | None) -> dict[str, Any]:
        if training is None:
            return self.facts | {"label_issues": None}
        if len({*map(str, training.labels)}) < 2:  # as after a fit from class names
            return self.facts | {"label_issues": []}
        note(f"Checking the labels of {len(training.texts):,} training rows")
        model = self.classifier.fitted_
        found = find_label_issues(
            *training[:2], encoder=model.ensemble.encoder, language=model.params["language"]
        )
        issues = [
            {
                "line": training.lines[one.row],
                "text": training.texts[one.row],
                "label": one.label,
                "suggested": one.suggested,
                "doubt": one.doubt,
            }
            for one in found[:_LISTED]
            if one.doubt >= _LEAST_DOUBT
        ]
        return self.facts | {"label_issues": issues}

    def write_page(self, path: Path, facts: dict[str, Any], overview: Iterable[Any] = ()) -> None:
        from pyg_stc.viz.report import evaluation_page

        texts, true = self.rows[:2]
        remarks = self.warnings, familiarity_verdict(facts)
        facts = facts | {"overview": list(overview), "link_rows": _LINK_ROWS}
        page = evaluation_page(self.classifier, texts, true, self.predicted, facts, *remarks)
        save_page(path, page)


def save_page(path: Path, page: str) -> None:
    with replacing(path) as file:
        file.write(page.encode())
    note(f"Wrote {path}")


def rare_classes(labels: list[Any], classes: Iterable[str], least: int) -> str | None:
    """The start of a sentence on the classes with fewer than ``least`` rows, if there are any."""
    counts = Counter(dict.fromkeys(classes, 0))
    counts.update(one for row in labels for one in (row if isinstance(row, list) else [row]))
    rare = [f"{name!r:.40} ({n})" for name, n in counts.most_common()[::-1] if n < least]
    return f"The classes {first_few(rare)} have fewer than {least}" if rare else None


def guessing_warning(scores: dict[str, Any], label_column: str | None) -> str | None:
    """If the accuracy is within a standard error of always giving the commonest label, or below."""
    accuracy, share, count = scores["accuracy"], scores["majority_share"], scores["num_texts"]
    if accuracy == 1 or accuracy > share + (share * (1 - share) / count) ** 0.5:
        return None
    return (
        f"the model did no better than guessing: it is right on {accuracy:.1%} of {count:,} "
        f"held-out texts, and the commonest label on {share:.1%}. Check that {label_column!r} is "
        "the column of classes and that the texts tell them apart, or label more texts."
    )


def familiarity_verdict(facts: dict[str, Any]) -> str | None:
    """What ``--min-familiarity`` does to the rows, if it was given."""
    if (row := facts["min_familiarity"]) is None:
        return None
    left, strays = row["num_left_unlabeled"], facts["num_strays"]
    rest = "" if row["accuracy"] is None else f", and {row['accuracy']:.1%} of the rest are right"
    caught = f"It catches {row['num_strays_caught']:,} of the {strays:,} strays, whose label is"
    return (
        f"--min-familiarity {row['threshold']:g} leaves {left:,} of {facts['num_texts']:,} rows "
        f"unlabelled{rest}. {caught if strays else 'No row has a label that is'} no class of the "
        "model."
    )


def _familiarity_lines(facts: dict[str, Any]) -> list[str]:
    if verdict := familiarity_verdict(facts):
        return ["", verdict]
    if not facts["familiarity_thresholds"]:
        return []
    strays = facts["num_strays"]
    lines = ["", "Familiarity  Unlabelled  Coverage  Accuracy" + "  Strays caught" * bool(strays)]
    for row in facts["familiarity_thresholds"]:
        accuracy = "-" if row["accuracy"] is None else f"{row['accuracy']:.1%}"
        caught = f"{row['num_strays_caught']:,} of {strays:,}".rjust(15) if strays else ""
        lines.append(
            f"{row['threshold']:11.2f} {row['num_left_unlabeled']:11,} {row['coverage']:9.1%} "
            f"{accuracy:>9}{caught}"
        )
    return lines


def link_table(scores: dict[str, Any] | None) -> str:
    if not scores:
        return ""
    lines = ["With links  Text alone     Rows"]
    for name, own in scores.items():
        shares = f"{own['with_links']:10.1%} {own['without_links']:11.1%}"
        lines.append(f"{shares} {own['num_texts']:8,}  {_LINK_ROWS[name]}")
    return "".join(f"{line}\n" for line in lines)


def as_text(facts: dict[str, Any]) -> str:
    def name(label: Any) -> str:
        return printable(" ".join(str(label).split()))

    lines = [metrics.describe(facts), "", "Precision  Recall      F1    Texts  Label"]
    for label, own in facts["classes"].items():
        shares = f"{own['precision']:9.1%} {own['recall']:7.1%} {own['f1']:7.1%}"
        lines.append(f"{shares} {own['num_texts']:8,}  {name(label)}")
    lines += ["", "Commonest confusions"] if facts["confusions"] else []
    for pair in facts["confusions"]:
        lines.append(
            f"{pair['num_texts']:9,}  {name(pair['true'])} taken for {name(pair['predicted'])}"
        )
    low, high = facts["accuracy_interval"]
    lines += ["", f"The accuracy's 95% interval is {low:.1%} to {high:.1%}."]
    lines += ["", "Confidence  Coverage  Accuracy"]
    for row in facts["thresholds"]:
        lines.append(f"{row['threshold']:10.2f} {row['coverage']:9.1%} {row['accuracy']:9.1%}")
    lines += ["", *link_table(facts["links"]).splitlines()] if facts["links"] else []
    lines += _familiarity_lines(facts)
    lines += ["", "Training rows whose labels may be wrong"] if facts["label_issues"] else []
    for row in (facts["label_issues"] or [])[:10]:
        change = f"{name(row['label'])} may be {name(row['suggested'])}"
        lines.append(f"  line {row['line']}: {change}: {name(row['text']):.60}")
    return "".join(f"{line}\n" for line in lines)


def _comparable(true: list[Any], predicted: list[Any], classes: list[Any]) -> list[list[Any]]:
    """Both as strings in the model's spelling, and both as lists if either is."""
    known = {as_string(label) for label in classes}
    spelling = {label_key(unescaped(label)): label for label in known}

    def spelled(row: Any) -> list[str]:
        labels = map(as_string, row if isinstance(row, list) else [row])
        return [
            label if label in known else spelling.get(label_key(label), label) for label in labels
        ]

    several = isinstance(true[0], list) or isinstance(predicted[0], list)
    both = [[*map(spelled, rows)] for rows in (true, predicted)]
    return both if several else [[row[0] for row in rows] for rows in both]


def _warn_of_unknown(true: list[Any], classes: list[Any]) -> None:
    known = {*map(as_string, classes)}
    rows = (row if isinstance(row, list) else [row] for row in true)
    if unknown := [sorted(set(row) - known) for row in rows if not known.issuperset(row)]:
        note(
            f"warning: {len(unknown):,} rows have a label that the model never saw, such as "
            f"{unknown[0][0]!r:.40}. They count as errors."
        )
