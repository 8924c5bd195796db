"""Runs the learning curves, skipping runs that have a row. Start several to use more cores."""

import argparse
import hashlib
import json
import sys
import warnings
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path
from typing import Any

from benchmarks import common
from benchmarks.baselines.encoder import BenchmarkEncoder
from benchmarks.few_labels import corpora
from benchmarks.few_labels.figure import draw_curves
from benchmarks.few_labels.methods import METHODS, Draw
from benchmarks.few_labels.summary import summary
from benchmarks.few_labels.tables import E5, MINILM, SEEDS, TABLES, VECTORS
from benchmarks.reproduce.classifier_runs import calibration_error
from benchmarks.reproduce.runs import Results, Row, Run
from benchmarks.reproduce.tables import fill_page
from pyg_stc.classifiers._fit.metrics import score_labels
from pyg_stc.text import load_vectors

_read = cache(corpora.read)


@cache
def _inputs(data: Path, name: str) -> dict[str, Any]:
    if name == VECTORS:
        return {"vectors": load_vectors(data / common.VECTORS)}
    return {"encoder": BenchmarkEncoder(name)}


def measure(run: Run, data: Path, tuned: dict[str, Any] | None) -> Row:
    corpus, name = _read(data, run.corpus), run.options["encoder"]
    if run.shots is None:
        pool, test = corpora.standard_split(corpus)
    else:
        pool, test = corpora.split(corpus, run.corpus, run.seed, tuned is not None)
    picks, inputs = run.options.get("picks", ""), _inputs(data, name)
    draw = Draw(pool, test, run.seed, run.shots or 0, picks, name, inputs, tuned or {})
    labels, confidence = METHODS[run.method](draw)
    scores = score_labels(test.labels, labels)
    row = {field: scores[field] for field in ("accuracy", "macro_f1")}
    if confidence is not None:
        row["calibration_error"] = calibration_error(confidence, labels == test.labels)
    return row | {"labelled_classes": len(set(pool.labels[draw.rows]))}


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks.few_labels", description=__doc__)
    add, names = parser.add_argument, [*corpora.SKEWED, *corpora.EVEN]
    add("--data", type=Path, required=True, help="holds corpora/NAME.jsonl.gz")
    add("--rows", type=Path, default=Path("results/few-labels.jsonl"), help="one row per run")
    add("--page", type=Path, nargs="+", default=[], help="pages whose marked tables to rewrite")
    add("--figure", type=Path, help="draw the curves into this .png file")
    add("--methods", nargs="*", choices=list(METHODS), default=list(METHODS))
    add("--corpora", nargs="+", choices=names, default=names)
    add("--encoders", nargs="+", default=[MINILM, E5, VECTORS])
    add("--seeds", type=int, default=SEEDS)
    add("--most", type=int, default=100, help="skip runs with more labels a class")
    add("--tune", type=json.loads, metavar="JSON", help="score recipe_params on reserved rows")
    return parser


def main(arguments: list[str] | None = None) -> None:
    options = make_parser().parse_args(arguments)
    warnings.simplefilter("ignore")
    tune = options.tune is not None
    digest = hashlib.sha256(json.dumps(options.tune).encode()).hexdigest()[:8]
    results = Results(options.rows, f"tune-{digest}" if tune else "test")
    runs = {run.key: run for table in TABLES for run in table.runs()}.values()
    for run in sorted(runs, key=lambda run: run.seed):
        is_wanted = run.method in options.methods and run.corpus in options.corpora
        is_wanted &= run.options["encoder"] in options.encoders and run.seed < options.seeds
        is_wanted &= not tune if run.shots is None else run.shots <= options.most
        if not is_wanted or results.get(run):
            continue
        with results.claim(run) as is_ours, redirect_stdout(sys.stderr):
            if is_ours:
                results.add(run, row := measure(run, options.data, options.tune))
                print(f"{run}: {row['accuracy']:.1%}", flush=True)
    results.reload()
    tables = [*TABLES, summary(results)]
    print("\n\n".join(table.markdown(results) for table in tables))
    for page in options.page:
        page.write_text(fill_page(page.read_text("utf-8"), tables, results), "utf-8")
    if options.figure:
        draw_curves(results, options.figure)


if __name__ == "__main__":
    main()
