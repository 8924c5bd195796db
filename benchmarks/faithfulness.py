"""How far a prediction falls without its top words, and without as many words at random."""

import argparse
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks import common
from pyg_stc import HyperGATClassifier, SimpleSTCClassifier, TextClassifier
from pyg_stc.classifiers.base import Classifier
from pyg_stc.explain import Word

MODELS = {"text": TextClassifier, "hypergat": HyperGATClassifier, "simplestc": SimpleSTCClassifier}
_REMOVED = 5


def without(text: str, words: Sequence[Word]) -> str:
    """Blanks every place where one of ``words`` stands."""
    characters = list(text)
    for start, end in (span for word in words for span in word.spans):
        characters[start:end] = " " * (end - start)
    return "".join(characters)


def drops(classifier: Classifier, texts: Sequence[str]) -> tuple[float, float, float]:
    """The mean fall without the top words and without random ones, and the unexplained share."""
    rng, found = np.random.default_rng(0), []
    for text in texts:
        why = classifier.explain(text)
        drawn = [why.words[place] for place in rng.permutation(len(why.words))[:_REMOVED]]
        shorter = [without(text, words) for words in (why.words[:_REMOVED], drawn)]
        left = classifier.predict_proba(shorter)[:, classifier.classes_.tolist().index(why.label)]
        found.append([*(why.probability - left), why.unexplained_share])
    top, at_random, unexplained = np.mean(found, axis=0)
    return top, at_random, unexplained


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="holds corpora/NAME.jsonl.gz; else downloads")
    parser.add_argument("--corpora", nargs="+", default=["mr", "r8"])
    parser.add_argument("--models", nargs="+", choices=MODELS, default=[*MODELS])
    parser.add_argument("--texts", type=int, default=500, help="test texts, drawn at random")
    options = parser.parse_args(arguments)
    warnings.simplefilter("ignore")
    columns = ["Corpus", "Model", "Top words", "Random words", "Ratio", "Not from words"]
    common.print_row(columns, header=True)
    for name in options.corpora:
        texts, labels, is_test = common.read_corpus(options.data, name)
        sample = np.random.default_rng(0).permutation(texts[is_test])[: options.texts]
        for kind in map(MODELS.__getitem__, options.models):
            classifier = kind(verbose=False).fit(texts[~is_test], labels[~is_test])
            top, at_random, unexplained = drops(classifier, sample.tolist())
            figures = f"{top:.3f}", f"{at_random:.3f}", f"{top / at_random:.1f}"
            common.print_row([name.upper(), f"`{kind.__name__}`", *figures, f"{unexplained:.0%}"])


if __name__ == "__main__":
    main()
