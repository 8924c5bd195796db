"""Accuracy from class names, and from a few labels that `suggest` picks, beside the baselines."""

import argparse
import hashlib
import json
import sys
import warnings
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.preprocessing import normalize

from benchmarks import common
from benchmarks.baselines import encoder as encoders
from benchmarks.baselines.tuning import Examples
from benchmarks.reproduce.runs import Results, Run
from benchmarks.reproduce.tables import Cell, Table, fill_page
from pyg_stc import TextClassifier, suggest
from pyg_stc.io.download import cache_folder
from pyg_stc.text import load_vectors

CORPORA = {"snippets": "Snippets", "tagmynews": "TagMyNews", "mr": "MR", "clinc150": "CLINC150"}
MINILM, E5, MPNET = (
    encoders.MODEL,
    "intfloat/e5-small-v2",
    "sentence-transformers/all-mpnet-base-v2",
)
VECTORS = "vectors"
_SAMPLE, _UNLABELLED, _SEEDS = 7000, 4000, 5
_SPELLED = {"pos": "positive", "neg": "negative"}


@dataclass
class Draw:
    """Unlabelled texts, whose labels a method sees only for those that it picks, and test texts."""

    pool: Examples
    test: Examples
    seed: int
    shots: int
    name: str  # of the encoder
    inputs: dict[str, Any]  # the encoder or vectors, as arguments
    recipe: dict[str, Any]

    @cached_property
    def names(self) -> dict[str, str]:
        spaced = str.maketrans("_-", "  ")
        labels = np.unique(self.pool.labels).tolist()
        return {label: _SPELLED.get(label, label).translate(spaced) for label in labels}

    def rows(self, rows: Any) -> Examples:
        return Examples([self.pool.texts[row] for row in rows], self.pool.labels[rows])

    def random_rows(self) -> Any:
        """The same number from each class, which a user could not draw."""
        order = np.random.default_rng(self.seed).permutation(len(self.pool.texts))
        return np.concatenate(
            [order[self.pool.labels[order] == k][: self.shots] for k in self.names]
        )

    def suggested(self, shots: int, classifier: Any = None) -> Any:
        given: dict[str, Any] = self.inputs | {"classifier": classifier, "random_state": self.seed}
        return suggest(self.pool.texts, shots * len(self.names), **given)

    def fit(self, rows: Any, names: bool = False, **recipe: Any) -> Any:
        if not names and len(set(self.pool.labels[rows])) == 1:  # a user would have to label more
            return DummyClassifier().fit(*self.rows(rows))
        rest = np.delete(np.array(self.pool.texts, object), rows)
        return TextClassifier(
            **self.inputs, recipe_params=self.recipe | recipe, random_state=self.seed, verbose=False
        ).fit(
            *self.rows(rows),
            unlabeled=rest,
            descriptions=self.names if names or not len(rows) else None,
            validation=([], []),
        )


def ours(draw: Draw, names: bool = False, **recipe: Any) -> Any:
    rows = draw.suggested(draw.shots) if draw.shots else np.array([], int)
    return draw.fit(rows, names, **recipe).predict(draw.test.texts)


def two_rounds(draw: Draw) -> Any:
    first = draw.suggested(2)
    second = draw.suggested(draw.shots - 2, draw.fit(first, len(set(draw.pool.labels[first])) == 1))
    return draw.fit(np.append(first, second)).predict(draw.test.texts)


def simple(draw: Draw) -> Any:
    """The nearest class name, or logistic regression, on centred vectors."""
    encode = draw.inputs["encoder"].text_vectors
    mean = encode(draw.pool.texts).mean(0)

    def x(texts: list[str]) -> Any:
        return normalize(encode(texts) - mean)

    if not draw.shots:
        nearest = (x(draw.test.texts) @ x(list(draw.names.values())).T).argmax(1)
        return np.array(list(draw.names))[nearest]
    texts, labels = draw.rows(draw.random_rows())
    return LogisticRegression(C=10).fit(x(texts), labels).predict(x(draw.test.texts))


def set_fit(draw: Draw) -> Any:
    """On the labels that `suggest` picks; at 20 a class, on random ones; or else on all."""
    texts, labels = draw.pool
    if draw.shots:
        rows = draw.suggested(draw.shots) if draw.shots < 20 else draw.random_rows()
        texts, labels = draw.rows(rows)
    prompt = encoders.PROMPTS.get(draw.name, "")
    train = Examples([prompt + text for text in texts], labels)
    # SetFit needs two classes to make pairs. With fewer, its head could give only one label anyway.
    if len(classes := np.unique(labels)) == 1:
        return classes.repeat(len(draw.test.texts))
    iterations = min(max(2000 // len(texts), 1), 20)  # bounds the time
    steps = -1 if draw.shots else 250
    model = encoders.trained_set_fit(train, draw.seed, iterations, draw.name, steps)
    return classes[np.asarray(model.predict([prompt + text for text in draw.test.texts]))]


def whole_split(draw: Draw) -> Any:
    classifier = TextClassifier(**draw.inputs, random_state=draw.seed, verbose=False)
    return classifier.fit(*draw.pool).predict(draw.test.texts)


def whole_split_simple(draw: Draw) -> Any:
    encode = draw.inputs["encoder"].text_vectors
    mean, (texts, labels) = encode(draw.pool.texts).mean(0), draw.pool
    model = LogisticRegressionCV(max_iter=500).fit(normalize(encode(texts) - mean), labels)
    return model.predict(normalize(encode(draw.test.texts) - mean))


METHODS: dict[str, Callable[[Draw], Any]] = {
    "ours": ours,
    "with-names": lambda draw: ours(draw, names=True),
    "no-graph": lambda draw: ours(draw, smoothing__max_steps=0, smoothing__own_weight=1e3),
    "random": lambda draw: draw.fit(draw.random_rows()).predict(draw.test.texts),
    "two-rounds": two_rounds,
    "simple": simple,
    "setfit": set_fit,
    "whole": whole_split,
    "whole-simple": whole_split_simple,
}


def _line(method: str, shots: int | None, seeds: int = _SEEDS, encoder: str = MINILM) -> list[Any]:
    options = {"encoder": encoder}
    return [
        Cell([Run(method, corpus, seed, shots, options=options) for seed in range(seeds)], digits=1)
        for corpus in CORPORA
    ]


def _tables() -> list[Table]:
    main = {
        "**Class names only**": _line("ours", 0),
        "Names, without the graph": _line("no-graph", 0),
        "The nearest class name": _line("simple", 0),
    }
    for k in (2, 5):
        main |= {
            f"**{k} labels a class, chosen by `suggest`**": _line("ours", k),
            f"Those {k}, without the graph": _line("no-graph", k),
            f"Those {k}, with SetFit": _line("setfit", k, 1),
            f"{k} at random, with logistic regression": _line("simple", k),
        }
    more = {
        "2 labels a class, and the names": _line("with-names", 2, 3),
        "2 labels a class at random": _line("random", 2, 3),
        "5 labels a class, in rounds of 2 and 3": _line("two-rounds", 5, 3),
    }
    choice = {}
    for encoder in (MINILM, E5, MPNET, VECTORS):
        name = Path(encoder).name
        choice[f"{name}: names"] = _line("ours", 0, 3, encoder)
        choice[f"{name}: 5 labels a class"] = _line("ours", 5, 3, encoder)
    sentiment = {
        "20 random labels a class": _line("random", 20, _SEEDS, E5)[2:3],
        "The same, with logistic regression": _line("simple", 20, _SEEDS, E5)[2:3],
        "The same, with SetFit": _line("setfit", 20, 1, E5)[2:3],
        "All labels of the standard split": _line("whole", None, 3, E5)[2:3],
        "All, with logistic regression": _line("whole-simple", None, 1, E5)[2:3],
        "All, with SetFit": _line("setfit", None, 1, E5)[2:3],
    }
    columns = [*CORPORA.values()]
    return [
        Table("few-labels", "Test accuracy", columns, {**main}),
        Table("few-labels-more", "Test accuracy", columns, {**more}),
        Table("few-labels-encoders", "Test accuracy", columns, {**choice}),
        Table("few-labels-sentiment", "e5-small-v2", ["MR"], {**sentiment}),
    ]


TABLES = _tables()


def split(corpus: common.Corpus, seed: int, tune: bool) -> tuple[Examples, Examples]:
    """With ``tune``, the test texts are reserved rows, on which no reported figure is scored."""
    corpus = common.Corpus(*(part[corpus.labels != "oos"] for part in corpus))
    reserved = min(common.TUNING_ROWS, len(corpus.texts) // 5)
    rest = common.few_shot_rows(corpus, reserved)
    sample = np.random.default_rng(0).permutation(len(rest.texts))[:_SAMPLE]
    cut = len(sample) * _UNLABELLED // _SAMPLE
    parts = np.split(np.random.default_rng(seed).permutation(sample), [cut])
    pool, test = (Examples(rest.texts[rows].tolist(), rest.labels[rows]) for rows in parts)
    tuning = common.few_shot_rows(corpus, reserved, tune=True)
    return pool, Examples(tuning.texts.tolist(), tuning.labels) if tune else test


def standard_split(corpus: common.Corpus) -> tuple[Examples, Examples]:
    texts, labels, is_test = corpus
    train, test = (Examples(texts[rows].tolist(), labels[rows]) for rows in (~is_test, is_test))
    return train, test


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, required=True, help="holds corpora/NAME.jsonl.gz")
    add("--rows", type=Path, default=Path("results/few-labels.jsonl"), help="one row per run")
    add("--page", type=Path, nargs="+", default=[], help="pages whose marked tables to rewrite")
    add("--methods", nargs="*", choices=list(METHODS), default=list(METHODS))
    add("--corpora", nargs="+", choices=list(CORPORA), default=list(CORPORA))
    add("--encoders", nargs="+", default=[MINILM, E5, MPNET, VECTORS])
    add("--seeds", type=int, default=_SEEDS)
    add("--tune", type=json.loads, metavar="JSON", help="score recipe_params on reserved rows")
    options = parser.parse_args(arguments)
    warnings.simplefilter("ignore")
    tune = options.tune is not None
    digest = hashlib.sha256(json.dumps(options.tune).encode()).hexdigest()[:8]
    results = Results(options.rows, f"tune-{digest}" if tune else "test")
    opened: dict[str, dict[str, Any]] = {}
    corpora = {name: common.read_corpus(options.data, name) for name in options.corpora}
    for run in sorted((run for table in TABLES for run in table.runs()), key=lambda run: run.seed):
        name = run.options["encoder"]
        is_wanted = run.method in options.methods and run.corpus in corpora
        is_wanted &= not (tune and run.shots is None)
        if not is_wanted or name not in options.encoders or run.seed >= options.seeds:
            continue
        with results.claim(run) as is_ours, redirect_stdout(sys.stderr):
            if not is_ours:
                continue
            if name not in opened:
                opened[name] = (
                    {"vectors": load_vectors(options.data / common.VECTORS)}
                    if name == VECTORS
                    else {"encoder": encoders.StoredEncoder(cache_folder() / "benchmarks", name)}
                )
            corpus = corpora[run.corpus]
            parts = standard_split(corpus) if run.shots is None else split(corpus, run.seed, tune)
            draw = Draw(*parts, run.seed, run.shots or 0, name, opened[name], options.tune or {})
            accuracy = float(np.mean(METHODS[run.method](draw) == draw.test.labels))
            results.add(run, {"accuracy": accuracy})
            print(f"{run}: {accuracy:.1%}", flush=True)
    results.reload()
    print("\n\n".join(table.markdown(results) for table in TABLES))
    for page in options.page:
        page.write_text(fill_page(page.read_text("utf-8"), TABLES, results), "utf-8")


if __name__ == "__main__":
    main()
