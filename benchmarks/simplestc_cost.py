"""SimpleSTC's time and memory, each beside a baseline in the same run."""

import argparse
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path

import torch
import torch.nn.functional as F
from sklearn.feature_extraction.text import CountVectorizer
from torch import Tensor
from torch_geometric.data import HeteroData

from benchmarks import common
from benchmarks.simplestc import SHOTS
from pyg_stc import SimpleSTCClassifier
from pyg_stc.datasets import k_shot_split
from pyg_stc.graphs import TextGraphBuilder, WordGraph, WordGraphBuilder
from pyg_stc.io.pool import read_pool
from pyg_stc.models import SimpleSTC
from pyg_stc.text import load_vectors

PAPER_MODEL = {
    "embedding_dim": 200, "project": False, "max_neighbors": None, "normalize": False,
    "relu": True, "dropout": 0.0, "embedding_dropout": 0.0,
}  # fmt: skip


def _report(
    task: str, ours: float, baseline: str, theirs: float, peak: float | None = None
) -> None:
    memory = "" if peak is None else f"{peak:.2f} GB"
    common.print_row(
        [task, f"{ours:.3g} s", baseline, f"{theirs:.3g} s", f"{ours / theirs:.3g}", memory]
    )


def dense_logits(model: SimpleSTC, words: Tensor, tfidf: Tensor, vectors: Tensor) -> Tensor:
    """Equations 2 to 6 with the model's weights, where ``words`` is ``C + I`` as a dense matrix."""
    w1, w2 = (model.get_parameter(f"encoders.word.{n}.lin.weight").t() for n in ("first", "second"))
    network = model.network
    x = tfidf @ torch.cat([words @ ((words @ w1).relu() @ w2), vectors], dim=1)
    unit = F.normalize(x, dim=1)
    a = (unit @ unit.t() - network.threshold).relu()
    logits: Tensor = network.classifier(a @ network.second.lin((a @ network.first.lin(x)).relu()))
    return logits


def _dense(data: HeteroData, edge_type: tuple[str, str, str]) -> Tensor:
    source, target = data[edge_type].edge_index
    matrix = torch.zeros(data[edge_type[2]].num_nodes, data[edge_type[0]].num_nodes)
    return matrix.index_put_((target, source), data[edge_type].edge_weight)


def epoch_seconds(data_folder: Path, graph: Path, runs: int) -> list[float]:
    """Forward, backward and Adam step of the printed model on the whole graph; and densely."""
    corpus = common.read_corpus(data_folder, "snippets")
    rows = k_shot_split(corpus.texts, corpus.labels, SHOTS, random_state=0)[0]
    builder = TextGraphBuilder(WordGraph.load(graph), vectors=data_folder / common.VECTORS)
    data = builder.fit(corpus.texts[rows]).transform(corpus.texts[rows])
    classes = sorted(set(corpus.labels))
    target = torch.tensor([classes.index(label) for label in corpus.labels[rows]])
    model = SimpleSTC(builder.num_words_, len(classes), **PAPER_MODEL)  # type: ignore[arg-type]
    words = _dense(data, ("word", "cooccurs", "word")).fill_diagonal_(1)
    tfidf = _dense(data, ("word", "in", "text"))

    def densely() -> Tensor:
        return dense_logits(model, words, tfidf, data["word"].x)

    with torch.no_grad():
        ours, theirs = model(data), densely()
    torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-3 * float(theirs.abs().max()))
    optimizer = torch.optim.Adam(model.parameters(), 1e-3, fused=True)

    def epoch(logits: Callable[[], Tensor]) -> None:
        optimizer.zero_grad()
        F.cross_entropy(logits(), target).backward()
        optimizer.step()

    epoch(lambda: model(data))
    return common.median_seconds([lambda: epoch(lambda: model(data)), lambda: epoch(densely)], runs)


def _warm_up(texts: list[str], labels: list[str]) -> None:
    SimpleSTCClassifier(epochs=1).fit(texts, labels)


def few_shot_seconds(data: Path, graph: Path, runs: int) -> tuple[float, list[float], float]:
    """A whole default fit from files; prediction beside the SVM's; and peak memory."""
    warnings.simplefilter("ignore")
    texts, labels, _ = common.read_corpus(data, "snippets")
    train, held, test = k_shot_split(texts, labels, SHOTS, random_state=0)
    _warm_up(list(texts[train]), list(labels[train]))
    classifier = SimpleSTCClassifier(pool=graph, vectors=data / common.VECTORS)
    validation = (texts[held], labels[held])
    fit = common.seconds(lambda: classifier.fit(texts[train], labels[train], validation=validation))
    svm, new = common.linear_svm().fit(texts[train], labels[train]), list(texts[test])
    predictions = [lambda: classifier.predict(new), lambda: svm.predict(new)]
    return fit, common.median_seconds(predictions, 3 * runs), common.peak_gigabytes()


def large_fit_seconds(data: Path, graph: Path) -> tuple[float, float, float]:
    warnings.simplefilter("ignore")
    texts, labels, _ = common.read_corpus(data, "tagmynews")
    classifier = SimpleSTCClassifier(pool=graph, vectors=load_vectors(data / common.VECTORS))
    ours = common.seconds(lambda: classifier.fit(texts, labels))
    return (
        ours,
        common.seconds(lambda: common.linear_svm().fit(texts, labels)),
        common.peak_gigabytes(),
    )


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="as for benchmarks.simplestc")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", choices=["epoch", "few-shot", "large"], help="after the build")
    options = parser.parse_args(arguments)
    data, runs = options.data, options.runs
    print(common.describe_machine())
    common.print_row(["Task", "Ours", "Baseline", "Its time", "Ratio", "Peak memory"], header=True)

    pool, built = list(read_pool(data / common.POOL)), []
    build, count = common.median_seconds(
        [lambda: built.append(WordGraphBuilder().build(pool)), lambda: CountVectorizer().fit(pool)],
        runs,
    )
    counting = "`CountVectorizer().fit` on the pool"
    _report("Build the word graph", build, counting, count)
    with tempfile.TemporaryDirectory() as folder:
        graph = Path(folder)
        built.pop().save(graph)
        built.clear()
        if options.only in (None, "epoch"):
            ours, dense = common.in_new_process(epoch_seconds, data, graph, runs)
            _report("Training epoch", ours, "Dense word graph", dense)
        if options.only in (None, "few-shot"):
            fit, (ours, svm), peak = common.in_new_process(few_shot_seconds, data, graph, runs)
            _report("Default fit on Snippets", fit, counting, count, peak)
            _report("Predict its test texts", ours, "TF-IDF and `LinearSVC`", svm)
        if options.only in (None, "large"):
            ours, svm, peak = common.in_new_process(large_fit_seconds, data, graph)
            _report("Default fit on all of TagMyNews", ours, "TF-IDF and `LinearSVC`", svm, peak)


if __name__ == "__main__":
    main()
