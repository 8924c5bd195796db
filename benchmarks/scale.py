"""Time and memory as the input grows. Each figure is from a new process, in processor time."""

import argparse
import csv
import io
import random
import tempfile
import time
from collections.abc import Iterator
from contextlib import redirect_stderr, redirect_stdout
from itertools import islice
from pathlib import Path
from typing import Any

from benchmarks import common
from pyg_stc import HyperGATClassifier, TextClassifier, cli
from pyg_stc.classifiers._scorers.per_text.hypergat import HyperGATScorer
from pyg_stc.io.pool import read_pool

_ROWS, _DOCUMENTS, _WORDS = 100_000, 10_000, 100_000  # the smaller sizes; the larger are ten times


def short_texts(data: Path, count: int) -> Iterator[tuple[str, str]]:
    """Each joins the halves of two TagMyNews titles of one class, and has that label."""
    texts, labels, _ = common.read_corpus(data, "tagmynews")
    classes = {label: [text.split() for text in texts[labels == label]] for label in set(labels)}
    rng = random.Random(0)
    for _ in range(count):
        label = rng.choice(labels)
        first, second = rng.choices(classes[label], k=2)
        yield " ".join(first[: len(first) // 2] + second[len(second) // 2 :]), str(label)


def _command(*arguments: object) -> tuple[float, float, str]:
    start, output = time.process_time(), io.StringIO()
    out = io.TextIOWrapper(io.BytesIO())
    with redirect_stdout(out), redirect_stderr(output):
        try:
            cli.main([str(argument) for argument in arguments])
        except SystemExit as stop:
            if stop.code:
                raise RuntimeError(output.getvalue()) from stop
    out.seek(0)
    return time.process_time() - start, common.peak_gigabytes(), out.read()


def _report(task: str, seconds: float, peak: float) -> None:
    common.print_row([task, f"{seconds:.3g} s", f"{peak:.2f} GB"])


def predict(data: Path, folder: Path, share: float) -> None:
    training = zip(*short_texts(data, max(round(_DOCUMENTS * share), 30)), strict=True)
    TextClassifier(verbose=False).fit(*training).save(folder / "model")
    for count in (round(_ROWS * share), round(10 * _ROWS * share)):
        with (folder / "in.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerow(["text", "label"])
            csv.writer(file).writerows(short_texts(data, count))
        arguments = "predict", folder / "model", folder / "in.csv", "--out", folder / "out.csv"
        _report(f"`predict`, {count:,} rows", *common.in_new_process(_command, *arguments)[:2])


def word_graph(data: Path, folder: Path, share: float) -> None:
    """Copies after the first have their words shuffled, so that new pairs keep coming."""
    rng = random.Random(0)
    for copies in (1, 10):
        with (folder / "pool.txt").open("w", encoding="utf-8") as file:
            for copy in range(copies):
                for words in map(str.split, read_pool(data / common.POOL)):
                    print(*rng.sample(words, len(words)) if copy else words, file=file)
        arguments = "word-graph", folder / "pool.txt", "--out", folder / "graph"
        seconds, peak, said = common.in_new_process(_command, *arguments)
        _report(f"`word-graph`, {said.removeprefix('Saved ').rpartition(' to ')[0]}", seconds, peak)


class _TimedScorer(HyperGATScorer):
    def train(self, *arguments: Any, **keywords: Any) -> dict[str, Any]:
        start = time.process_time()
        progress = super().train(*arguments, **keywords)
        progress["history"][-1]["seconds"] = (time.process_time() - start) / len(
            progress["history"]
        )
        return progress


_Timed = common.with_scorer(HyperGATClassifier, _TimedScorer)


def _fit(data: Path, count: int, words: int, epochs: int) -> tuple[float, float, float]:
    """Seconds an epoch, seconds in all, and peak memory, with one further text of ``words``."""
    texts, labels = map(list, zip(*short_texts(data, count), strict=True))
    if words:
        every = (word for text in read_pool(data / common.POOL) for word in text.split())
        texts, labels = [*texts, " ".join(islice(every, words))], [*labels, labels[0]]
    _Timed(epochs=1, verbose=False).fit(texts[:30], labels[:30])  # loads the kernels
    start = time.process_time()
    classifier = _Timed(epochs=epochs, validation_fraction=0, verbose=False).fit(texts, labels)
    return classifier.history_[-1]["seconds"], time.process_time() - start, common.peak_gigabytes()


def epochs(data: Path, folder: Path, share: float) -> None:
    for count in (round(_DOCUMENTS * share), round(10 * _DOCUMENTS * share)):
        seconds, _, peak = common.in_new_process(_fit, data, count, 0, 1)
        _report(f"An epoch of HyperGAT, {count:,} texts", seconds, peak)
    for words in (round(_WORDS * share), round(10 * _WORDS * share)):
        seconds, _, peak = common.in_new_process(_fit, data, 30, words, 5)
        _report(f"An epoch of HyperGAT, 30 texts and one of {words:,} words", seconds, peak)


def million(data: Path, folder: Path, share: float) -> None:
    count = round(10 * _ROWS * share)
    _, seconds, peak = common.in_new_process(_fit, data, count, 0, 1)
    _report(f"HyperGAT from strings to the end of one epoch, {count:,} texts", seconds, peak)


def main(arguments: list[str] | None = None) -> None:
    parts = {part.__name__: part for part in (predict, word_graph, epochs, million)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds TagMyNews and the pool")
    parser.add_argument("--only", nargs="+", choices=parts, default=[*parts])
    parser.add_argument("--share", type=float, default=1.0, help="of each size, for a quick run")
    options = parser.parse_args(arguments)
    print(common.describe_machine())
    common.print_row(["Task", "Time", "Peak memory"], header=True)
    for name in options.only:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](options.data, Path(folder), options.share)


if __name__ == "__main__":
    main()
