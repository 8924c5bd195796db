"""TextClassifier's time, beside that of word TF-IDF and LinearSVC in the same run."""

import argparse
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import common
from pyg_stc import SimpleSTCClassifier, TextClassifier, load
from pyg_stc.datasets import k_shot_split
from pyg_stc.io.writing import write_table
from pyg_stc.text.encoder import Encoder

_ENCODED = 500  # texts


def _report(task: str, ours: float, theirs: float | None) -> None:
    beside = ["", ""] if theirs is None else [f"{theirs:.3g} s", f"{ours / theirs:.3g}"]
    common.print_row([task, f"{ours:.3g} s", *beside])


def _python(*arguments: object) -> None:
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def _report_saved(task: str, model: Any, folder: Path, runs: int) -> None:
    model.save(folder)
    size = sum(path.stat().st_size for path in folder.iterdir())
    (seconds,) = common.median_seconds([partial(load, folder)], runs)
    _report(f"{task} of {size / 1e6:.0f} MB", seconds, None)


def measure_simplestc(data: Path, runs: int) -> None:
    texts, labels, _ = common.read_corpus(data, "snippets")
    train, _, _ = k_shot_split(texts, labels, 20, random_state=0)
    for name, pool in (("vectors", None), ("vectors and pool", data / common.POOL)):
        model = SimpleSTCClassifier(vectors=data / common.VECTORS, pool=pool, verbose=False)
        model.fit(texts[train], labels[train])
        with tempfile.TemporaryDirectory() as folder:
            _report_saved(f"SimpleSTC with {name}: load the model", model, Path(folder), runs)


def measure(data: Path, name: str, runs: int, encoder: Encoder | None) -> None:
    """A corpus with no standard split is fitted whole, and its first 5,000 texts are predicted."""
    texts, labels, is_test = common.read_corpus(data, name)
    train, y = texts[~is_test].tolist(), labels[~is_test]
    new = (texts[is_test] if is_test.any() else texts[:5000]).tolist()
    ours, svm = TextClassifier(verbose=False), common.linear_svm()
    fits = [partial(model.fit, train, y) for model in (ours, svm)]
    _report(f"{name}: fit {len(train):,} texts", *common.median_seconds(fits, runs))
    for task, batch, repeats in (
        (f"{len(new):,} texts", new, runs),
        ("one text", new[:1], 20 * runs),
    ):
        predictions = [partial(model.predict, batch) for model in (ours, svm)]
        _report(f"{name}: predict {task}", *common.median_seconds(predictions, repeats))
    with tempfile.TemporaryDirectory() as folder:
        _report_saved(f"{name}: load the model", ours, Path(folder), runs)
        write_table(row := Path(folder, "row.csv"), ["text"], [new[:1]])
        commands = [
            ["-m", "pyg_stc", "predict", folder, str(row)],
            ["-c", "import torch_geometric"],
        ]
        calls = [partial(_python, *command) for command in commands]
        task = f"{name}: `pyg-stc predict` on one row, beside importing torch and PyG"
        _report(task, *common.median_seconds(calls, 2 * runs - 1))
    if encoder is not None:
        some = new[:: max(len(new) // _ENCODED, 1)][:_ENCODED]
        _report(
            f"{name}: encode {len(some)} texts", common.seconds(partial(encoder.encode, some)), None
        )


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds corpora/NAME.jsonl.gz")
    parser.add_argument("--corpora", nargs="+", default=["ohsumed", "tagmynews"])
    parser.add_argument("--runs", type=int, default=3, help="of which the median counts")
    parser.add_argument(
        "--encoder", type=partial(Encoder, cache=False), help="also time this model's encoding"
    )
    options = parser.parse_args(arguments)
    warnings.simplefilter("ignore")
    TextClassifier(verbose=False).fit(["a b. c d", "e f. g h"], [0, 1])  # compiles the kernels
    print(common.describe_machine())
    common.print_row(["Task", "Ours", "Baseline", "Ratio"], header=True)
    for name in options.corpora:
        measure(options.data, name, options.runs, options.encoder)
    measure_simplestc(options.data, options.runs)


if __name__ == "__main__":
    main()
