"""HyperGATClassifier's accuracy on the standard splits, and its cost beside a linear SVM's."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.model_selection import KFold

from benchmarks import common
from pyg_stc import HyperGATClassifier
from pyg_stc.text import load_vectors

CORPORA = ("r8", "r52", "ohsumed", "mr")


def accuracies(
    make: Callable[..., Any], corpus: common.Corpus, runs: int, tune: bool
) -> list[float]:
    """One score per seed on the test split or, with ``tune``, per fold of the training split."""
    train, test = np.flatnonzero(~corpus.is_test), np.flatnonzero(corpus.is_test)
    splits = [(train, test)] * runs
    if tune:
        folds = KFold(5, shuffle=True, random_state=0).split(train)
        splits = [(train[kept], train[held]) for kept, held in folds][:runs]
    return [
        make(random_state=seed)
        .fit(corpus.texts[fit], corpus.labels[fit])
        .score(corpus.texts[scored], corpus.labels[scored])
        for seed, (fit, scored) in enumerate(splits)
    ]


def report_accuracy(make: Callable[..., Any], options: argparse.Namespace) -> None:
    corpora = [common.read_corpus(options.data, name) for name in options.corpora]
    common.print_row(
        ["Validation folds" if options.tune else "Test", *options.corpora], header=True
    )
    for row in options.rows:
        maker = common.linear_svm if row == "svm" else make
        if row == "vectors":
            maker = partial(make, vectors=load_vectors(options.data / common.VECTORS))
        scores = (accuracies(maker, corpus, options.runs, options.tune) for corpus in corpora)
        common.print_row([row, *map(common.mean_and_spread, scores)])


def fit_cost(make: Callable[..., Any], data: Path, runs: int) -> tuple[float, float, float]:
    """Median seconds for our fit and for the SVM's on Ohsumed, taken in turn, and peak memory."""
    corpus = common.read_corpus(data, "ohsumed")
    texts, labels = corpus.texts[~corpus.is_test].tolist(), corpus.labels[~corpus.is_test]
    make().set_params(epochs=1).fit(texts[::10], labels[::10])  # compiles the kernels
    common.linear_svm().fit(texts, labels)
    fits = [partial(maker().fit, texts, labels) for maker in (make, common.linear_svm)]
    ours, baseline = common.median_seconds(fits, runs)
    return ours, baseline, common.peak_gigabytes()


def main(arguments: list[str] | None = None) -> None:
    parser = common.argument_parser(__doc__)
    parser.add_argument("--only", choices=["accuracy", "cost"])
    parser.add_argument("--corpora", nargs="+", default=CORPORA)
    rows = ["svm", "no-vectors", "vectors"]
    parser.add_argument("--rows", nargs="+", choices=rows, default=rows)
    parser.add_argument("--runs", type=int, default=3, help="seeds, folds or timings")
    parser.add_argument(
        "--tune",
        action="store_true",
        help="score fifths of the training split, never the test split",
    )
    options = parser.parse_args(arguments)
    make = common.maker(HyperGATClassifier, options)

    print(common.describe_machine(), options.preset or "defaults", dict(options.set) or "")
    if options.only != "cost":
        report_accuracy(make, options)
    if options.only != "accuracy":
        ours, baseline, peak = common.in_new_process(fit_cost, make, options.data, options.runs)
        print(
            f"Fit on Ohsumed: {ours:.1f} s, {ours / baseline:.1f} times the SVM's {baseline:.2f} s."
            f" Peak memory {peak:.2f} GB."
        )


if __name__ == "__main__":
    main()
