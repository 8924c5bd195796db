"""What links add to the time of a fit and of prediction, and how that grows with the rows."""

import argparse
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import common
from benchmarks.links.corpora import LINKS, draw, labels_of
from benchmarks.reproduce.runs import Run
from pyg_stc import TextClassifier

_CLASSES, _WORDS = 10, 2000


def on_corpora(data: Path, names: list[str], runs: int) -> None:
    common.print_row(["Times the text alone", "Labels", "Fit", "Predict"], header=True)
    for name, shots in ((name, shots) for name in names for shots in (None, 20)):
        rows = draw(data, Run("links", name, shots=shots))
        models = [TextClassifier(links=links, verbose=False) for links in (LINKS[name], [])]
        y = labels_of(rows.labelled)
        fits = [partial(model.fit, rows.labelled, y, unlabeled=rows.unlabeled) for model in models]
        fit = common.median_seconds(fits, runs)
        predict = common.median_seconds(
            [partial(one.predict, rows.test) for one in models], 3 * runs
        )
        ratios = (f"{linked / alone:.2f}" for linked, alone in (fit, predict))
        common.print_row([name, f"{shots} a class" if shots else "all", *ratios])


def _generated(count: int, links: list[str]) -> tuple[float, float]:
    """Seconds and peak GB to fit and label rows of which half have one customer."""
    rng = np.random.default_rng(0)
    y = rng.integers(_CLASSES, size=count)
    words = rng.integers(_WORDS, size=(count, 6)) * _CLASSES + rng.integers(
        _CLASSES, size=(count, 6)
    )
    words[:, 0] += np.where(rng.random(count) < 0.5, y - words[:, 0] % _CLASSES, 0)
    customer = (rng.integers(count // 100, size=count) + 1) * _CLASSES + y
    spelled = np.array(
        [
            str(word).translate(str.maketrans("0123456789", "aeiobdgkmt"))
            for word in range(_WORDS * _CLASSES)
        ],
        object,
    )
    table: dict[str, Any] = {
        "text": [*map(" ".join, spelled[words])],
        "customer": np.where(rng.random(count) < 0.5, 0, customer),
    }
    model = TextClassifier(model="linear", links=links, verbose=False)
    model.fit({name: cells[:1000] for name, cells in table.items()}, y[:1000])  # loads the kernels
    return common.seconds(lambda: model.fit(table, y).predict(table)), common.peak_gigabytes()


def on_many_rows(counts: list[int]) -> None:
    common.print_row(["Rows", "With links", "Text alone"], header=True)
    for count in counts:
        both = (common.in_new_process(_generated, count, links) for links in (["customer"], []))
        common.print_row([f"{count:,}", *(f"{time:.0f} s, {peak:.1f} GB" for time, peak in both)])


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.links.cost", description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, required=True, help="holds linked/NAME.jsonl.gz")
    add("--corpora", nargs="*", choices=list(LINKS), default=list(LINKS))
    add("--runs", type=int, default=3)
    add("--counts", nargs="*", type=int, default=[100_000, 1_000_000], help="of generated rows")
    options = parser.parse_args(arguments)
    warnings.simplefilter("ignore")
    print(common.describe_machine())
    on_corpora(options.data, options.corpora, options.runs)
    on_many_rows(options.counts)


if __name__ == "__main__":
    main()
