"""SimpleSTCClassifier's accuracy with 20 labels a class."""

import argparse
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import common
from pyg_stc import SimpleSTCClassifier
from pyg_stc.datasets import k_shot_split
from pyg_stc.graphs import WordGraph, WordGraphBuilder
from pyg_stc.text import load_vectors

CORPORA = ("twitter", "mr", "snippets", "tagmynews")
SHOTS = 20
_POOL_SETTINGS = ("stop_words", "min_count", "window")


def accuracy(classifier: Any, corpus: common.Corpus, draw: int) -> float:
    texts, labels = corpus.texts, corpus.labels
    train, held, test = k_shot_split(texts, labels, SHOTS, random_state=draw)
    own = isinstance(classifier, SimpleSTCClassifier)
    classifier.fit(
        texts[train], labels[train], **({"validation": (texts[held], labels[held])} if own else {})
    )
    return float(classifier.score(texts[test], labels[test]))


def classifier_maker(options: argparse.Namespace) -> Callable[..., Any]:
    if options.svm:
        return common.linear_svm
    settings, saved = dict(options.set), options.word_graph
    builder = WordGraphBuilder()
    builder.set_params(**{key: settings[key] for key in _POOL_SETTINGS if key in settings})
    inputs = {
        "pool": WordGraph.load(saved) if saved else builder.build(options.data / common.POOL),
        "vectors": load_vectors(options.data / common.VECTORS),
    }
    return partial(common.maker(SimpleSTCClassifier, options), **inputs | settings)


def main(arguments: list[str] | None = None) -> None:
    parser = common.argument_parser(__doc__)
    parser.add_argument("--corpora", nargs="+", default=CORPORA)
    parser.add_argument("--draws", type=int, default=5)
    parser.add_argument(
        "--word-graph", type=Path, help="the pool's saved graph, to save building it"
    )
    parser.add_argument("--svm", action="store_true", help="score TF-IDF and a linear SVM instead")
    parser.add_argument(
        "--tuning-rows", type=int, default=common.TUNING_ROWS, help="rows kept out of the results"
    )
    parser.add_argument("--tune", action="store_true", help="draw from and score those rows only")
    options = parser.parse_args(arguments)
    warnings.filterwarnings("ignore", ".* no known word")

    make = classifier_maker(options)
    print(common.describe_machine(), options.preset or "defaults", dict(options.set) or "")
    common.print_row(["Corpus", "Tuning rows" if options.tune else "Test"], header=True)
    for name in options.corpora:
        whole = common.read_corpus(options.data, name)
        corpus = common.few_shot_rows(whole, options.tuning_rows, options.tune)
        scores = [accuracy(make(random_state=draw), corpus, draw) for draw in range(options.draws)]
        common.print_row([name, common.mean_and_spread(scores)])


if __name__ == "__main__":
    main()
