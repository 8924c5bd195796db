"""Familiarity, the list of likely wrong labels, and the cost of few labels on many texts."""

import argparse
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict
from sklearn.neighbors import NearestNeighbors
from sklearn.svm import LinearSVC

from benchmarks import common
from benchmarks.baselines.encoder import BenchmarkEncoder
from benchmarks.scale import short_texts
from pyg_stc import TextClassifier, find_label_issues, suggest
from pyg_stc.io import read_texts

_FLIPPED, _NOISY_TEXTS = 0.05, 4000
_logistic = partial(LogisticRegression, max_iter=300)


def _encoder() -> BenchmarkEncoder:
    return BenchmarkEncoder()


def _features(texts: list[str], encoder: BenchmarkEncoder | None) -> Any:
    return (
        encoder.text_vectors if encoder else TfidfVectorizer(sublinear_tf=True).fit(texts).transform
    )


def familiarity(data: Path) -> None:
    """Trains on CLINC150's intents. Each baseline takes its best `C` on the validation split."""
    table = read_texts(data / "corpora" / "clinc150.jsonl.gz", encoding="utf-8")
    texts, labels = np.array(table.texts, object), np.array(table.labels)
    splits, fits = np.array(table.splits), labels != "oos"
    train, held, test = (splits == "train") & fits, splits == "validation", splits == "test"
    header = ["AUROC", "`familiarity`", "SVM's margin", "Logistic regression", "Nearest text"]
    common.print_row(header, header=True)
    for name, encoder in (("Words", None), ("Encoder", _encoder())):
        known, y = texts[train].tolist(), labels[train]
        x = _features(known, encoder)(texts.tolist())
        nearest = NearestNeighbors(n_neighbors=1, metric="cosine").fit(x[train])
        ours = TextClassifier(encoder=encoder, verbose=False).fit(known, y)
        candidates = [
            [ours.familiarity(texts)],
            [LinearSVC(C=c).fit(x[train], y).decision_function(x).max(1) for c in (0.1, 0.3, 1)],
            [_logistic(C=c).fit(x[train], y).predict_proba(x).max(1) for c in (1, 10, 100)],
            [-nearest.kneighbors(x)[0][:, 0]],
        ]
        chosen = [max(own, key=lambda s: roc_auc_score(fits[held], s[held])) for own in candidates]
        common.print_row([name, *(f"{roc_auc_score(fits[test], s[test]):.3f}" for s in chosen)])


def label_issues(data: Path, corpora: list[str], seeds: int, tune: bool) -> None:
    """The share of flipped labels in cleanlab's list, and in as many from the top of ours."""
    from cleanlab.filter import find_label_issues as cleanlab_issues

    def precisions(corpus: common.Corpus, encoder: Any, seed: int) -> tuple[float, float]:
        rng = np.random.default_rng(seed)
        rows = rng.permutation(np.flatnonzero(corpus.labels != "oos"))[:_NOISY_TEXTS]
        classes, y = np.unique(corpus.labels[rows], return_inverse=True)
        texts, flipped = corpus.texts[rows].tolist(), rng.random(len(rows)) < _FLIPPED
        y = (y + flipped * rng.integers(1, len(classes), len(y))) % len(classes)
        x = _features(texts, encoder)(texts)
        chances = cross_val_predict(_logistic(C=10), x, y, method="predict_proba")
        theirs = cleanlab_issues(y, chances, n_jobs=1)
        ours = [issue.row for issue in find_label_issues(texts, y, encoder=encoder)][: theirs.sum()]
        return flipped[ours].sum() / theirs.sum(), flipped[theirs].mean()

    common.print_row(["Precision, ours / cleanlab's", *corpora], header=True)
    for name, encoder in (("Words", None), ("Encoder", _encoder())):
        cells = []
        for key in corpora:
            corpus = common.few_shot_rows(common.read_corpus(data, key), common.TUNING_ROWS, tune)
            means = np.mean([precisions(corpus, encoder, seed) for seed in range(seeds)], 0)
            cells.append(" / ".join(f"{100 * mean:.1f}" for mean in means))
        common.print_row([name, *cells])


def _cost(data: Path, task: str, count: int) -> tuple[float, float]:
    texts, labels = zip(*short_texts(data, count), strict=True)
    encoder = _encoder()
    tasks: dict[str, Any] = {
        "fit": partial(
            TextClassifier(encoder=encoder, verbose=False).fit,
            texts[:35], labels[:35], unlabeled=texts[35:], descriptions=sorted(set(labels)),
        ),
        "suggest": partial(suggest, texts, 35, encoder),
    }  # fmt: skip
    TextClassifier(encoder=encoder, verbose=False).fit(
        [], [], unlabeled=texts[:500], descriptions=sorted(set(labels))
    )  # loads the kernels
    return common.seconds(tasks[task]), common.peak_gigabytes()


def cost(data: Path, counts: tuple[int, int], tasks: list[str]) -> None:
    """Each runs twice in a new process. The second reads the first one's encodings from disk."""
    common.print_row(["Cost", *(f"{count:,} texts" for count in counts), "Ratio"], header=True)
    for task in tasks:
        found = [[common.in_new_process(_cost, data, task, n) for _ in range(2)][1] for n in counts]
        cells = [f"{seconds:.1f} s, {peak:.2f} GB" for seconds, peak in found]
        common.print_row([f"`{task}`", *cells, f"{found[1][0] / found[0][0]:.1f}"])


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("part", choices=["familiarity", "label-issues", "cost"])
    add("--data", type=Path, required=True, help="holds corpora/NAME.jsonl.gz")
    add("--corpora", nargs="+", default=["snippets", "tagmynews", "mr", "clinc150"])
    add("--seeds", type=int, default=2)
    add("--tune", action="store_true", help="flip labels in the rows reserved for tuning")
    add("--tasks", nargs="+", choices=["fit", "suggest"], default=["fit", "suggest"])
    add("--texts", type=int, nargs=2, default=(10_000, 100_000))
    options = parser.parse_args(arguments)
    warnings.simplefilter("ignore")
    print(common.describe_machine())
    if options.part == "familiarity":
        familiarity(options.data)
    elif options.part == "label-issues":
        label_issues(options.data, options.corpora, options.seeds, options.tune)
    else:
        cost(options.data, options.texts, options.tasks)


if __name__ == "__main__":
    main()
