"""Carrying out a run. Times are seconds of processor time."""

import time
from collections.abc import Callable
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.manifold import TSNE
from sklearn.metrics import silhouette_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize

from benchmarks import common
from benchmarks.baselines.tuning import Examples, Fitted, Task
from benchmarks.reproduce import classifier_runs, methods
from benchmarks.reproduce.inputs import Inputs
from benchmarks.reproduce.runs import Row, Run
from pyg_stc import SimpleSTCClassifier
from pyg_stc.benchmark.measure import peak_bytes
from pyg_stc.classifiers._fit.metrics import score_labels
from pyg_stc.classifiers._scorers.per_text.documents import Documents
from pyg_stc.classifiers._scorers.per_text.hypergat import HyperGATScorer
from pyg_stc.classifiers._settings import updated
from pyg_stc.classifiers._training.data import TrainingData
from pyg_stc.graphs.tfidf import tfidf_matrix

_PACKAGES = (
    "pyg-stc", "torch", "torch-geometric", "numba", "scikit-learn", "fasttext-community",
    "sentence-transformers", "setfit",
)  # fmt: skip
_PLOTTED_TEXTS = 1200
_WEIGHED_BATCHES = 50


def _timed(function: Callable[[], Any]) -> tuple[Any, float]:
    start = time.process_time()
    return function(), round(time.process_time() - start, 4)


def _scored(fit: Callable[[], Fitted], test: Examples) -> Row:
    fitted, fit_seconds = _timed(fit)
    predicted, predict_seconds = _timed(partial(fitted.predict, test.texts))
    return {
        **score_labels(test.labels, predicted),
        "validation_accuracy": fitted.validation_accuracy,
        "fit_seconds": fit_seconds,
        "predict_seconds": predict_seconds,
        **fitted.details,
        "settings": fitted.settings,
    }


def _hypergat(task: Task, test: Examples, inputs: Inputs, **options: Any) -> Row:
    return _scored(partial(methods.fit, methods.new_hypergat(task, inputs, **options), task), test)


def _simplestc(
    task: Task, test: Examples, inputs: Inputs, pool_share: float | None = None, **options: Any
) -> Row:
    """With ``pool_share``, half of the test texts leave the test, and a pool is drawn from them."""
    if pool_share is not None:
        spare, kept = np.array_split(
            np.random.default_rng(task.seed).permutation(len(test.texts)), 2
        )
        options["own_pool"] = [
            test.texts[row] for row in spare[: round(2 * pool_share * len(spare))]
        ]
        test = Examples([test.texts[row] for row in kept], test.labels[kept])
    classifier = methods.new_simplestc(task, inputs, **options)
    row = _scored(partial(methods.fit, classifier, task), test)
    if type(classifier) is SimpleSTCClassifier:
        row |= _edges_per_text(classifier, test.texts[:2000])
    return row | ({} if options.get("own_pool") else {"words": classifier.pool.num_nodes})


def _standard_model(model: str, task: Task, test: Examples, inputs: Inputs, **options: Any) -> Row:
    """A whole training split gets a process of its own, so that its memory can be told."""
    if task.is_small and not inputs.toy:  # a toy split is small, and must have the same fields
        return _standard_model_scores(model, task, test, inputs, options)
    fresh = Inputs(inputs.folder, inputs.tagger, inputs.toy)
    return common.in_new_process(_standard_model_with_peak, model, task, test, fresh, options)


def _standard_model_scores(
    model: str, task: Task, test: Examples, inputs: Inputs, options: dict[str, Any]
) -> Row:
    classifier = methods.new_standard_model(model, task, inputs, **options)
    return _scored(partial(methods.fit, classifier, task), test)


def _standard_model_with_peak(*arguments: Any) -> Row:
    return _standard_model_scores(*arguments) | {"peak_gb": common.peak_gigabytes()}


@torch.no_grad()
def _edges_per_text(classifier: SimpleSTCClassifier, texts: list[str]) -> Row:
    model = classifier.model_
    tfidf = tfidf_matrix(texts, classifier.vocabulary_, classifier.idf_power, classifier.norm)
    new = torch.from_numpy(tfidf @ model.table.numpy())
    source, target = model.network.edges(model.features)[0]
    return {
        "training_edges": int((source != target).sum()) / len(model.features),
        "test_edges": model.network.edges(model.features, new)[0].size(1) / len(new),
    }


def _hypergat_memory(task: Task, test: Examples, inputs: Inputs, **options: Any) -> Row:
    """What a training step holds: weights, their gradients and Adam's state, and the rest."""
    classifier = methods.new_hypergat(task, inputs, **options)
    scorer, data = updated(HyperGATScorer(), classifier.get_params()), TrainingData.of(*task.train)
    builder = scorer.new_builder(data).set_params(random_state=task.seed)
    graphs = builder.fit_transform(task.train.texts)
    model = scorer.new_module(builder, data, None)
    model.embedding.sparse = True  # its dense gradient is counted with the weights
    order = np.random.default_rng(task.seed).permutation(len(graphs))

    def step(rows: Any) -> None:
        logits = model(**Documents(graphs).inputs(rows, torch.device("cpu")))
        F.cross_entropy(logits, torch.zeros(len(rows), dtype=torch.long)).backward()
        model.zero_grad()

    batches = np.array_split(order, len(order) // classifier.batch_size)[:_WEIGHED_BATCHES]
    for rows in batches:  # compiles the kernels
        step(rows)
    peak = max(peak_bytes(partial(step, rows), torch.device("cpu")) for rows in batches)
    weights = sum(parameter.nbytes for parameter in model.parameters())
    return {
        "batch_mb": peak / 1e6,
        "weights_mb": weights / 1e6,
        "total_mb": (peak + 4 * weights) / 1e6,
    }


def _simplestc_cost(task: Task, test: Examples, inputs: Inputs, **options: Any) -> Row:
    inputs.word_graph(options.get("min_count", 10))  # built here, so that the child only loads it
    fresh = Inputs(inputs.folder, inputs.tagger, inputs.toy)
    return common.in_new_process(_cost_in_process, task, test, fresh, options)


def _cost_in_process(task: Task, test: Examples, inputs: Inputs, options: dict[str, Any]) -> Row:
    classifier = methods.new_simplestc(task, inputs, **options)
    predictors = methods.fit(classifier, task).predict, common.linear_svm().fit(*task.train).predict
    times = [[_timed(partial(predict, test.texts))[1] for predict in predictors] for _ in range(3)]
    ours, svm = np.median(times, axis=0) / len(test.texts) * 1e6
    return {"peak_gb": common.peak_gigabytes(), "microseconds": ours, "svm_microseconds": svm}


def _coverage(task: Task, test: Examples, inputs: Inputs) -> Row:
    graph = inputs.word_graph()
    texts = task.train.texts + task.validation.texts + test.texts
    words = set(graph.rules.tokenize(texts, sentences=False).forms) - graph.rules.stop_words
    covered = len(words & set(graph.words))
    return {"words": len(words), "covered": covered, "covered_share": covered / len(words)}


def _embedding(task: Task, test: Examples, inputs: Inputs, **options: Any) -> Row:
    """t-SNE of test documents, as HyperGAT embeds them and as TF-IDF reduced to as many numbers."""
    rows = np.random.default_rng(task.seed).permutation(len(test.texts))[:_PLOTTED_TEXTS]
    texts, labels = [test.texts[row] for row in rows], test.labels[rows]
    classifier = methods.new_hypergat(task, inputs, **options)
    settings = methods.fit(classifier, task).settings
    svd = TruncatedSVD(5 if inputs.toy else 100, random_state=task.seed)
    lsa = make_pipeline(TfidfVectorizer(sublinear_tf=True, stop_words="english"), svd)
    row: Row = {"labels": labels.tolist(), "settings": settings}
    for name, model in (("hypergat", classifier), ("tfidf", lsa.fit(task.train.texts))):
        vectors = normalize(model.transform(texts))
        tsne = TSNE(perplexity=min(30, len(texts) - 1), random_state=task.seed)
        row[f"{name}_points"] = tsne.fit_transform(vectors).astype(float).round(1).tolist()
        row[f"{name}_silhouette"] = float(silhouette_score(vectors, labels))
    return row


MEASUREMENTS: dict[str, Callable[..., Row]] = {
    "hypergat": _hypergat,
    "simplestc": _simplestc,
    "texting": partial(_standard_model, "texting"),
    "textlevelgnn": partial(_standard_model, "textlevelgnn"),
    "textgcn": partial(_standard_model, "textgcn"),
    "hypergat-memory": _hypergat_memory,
    "simplestc-cost": _simplestc_cost,
    "text": classifier_runs.text_classifier,
    "coverage": _coverage,
    "embedding": _embedding,
}


def _versions() -> dict[str, str]:
    found = {}
    for package in _PACKAGES:
        try:
            found[package] = version(package)
        except PackageNotFoundError:
            continue
    return found


def carry_out(run: Run, inputs: Inputs) -> Row:
    if run.method == "multi-label":
        row = classifier_runs.multi_label(inputs, run.seed, **run.options)
    elif run.method in methods.BASELINES:
        task, test = inputs.split(run)
        row = _scored(partial(methods.BASELINES[run.method], task, inputs), test)
    else:
        row = MEASUREMENTS[run.method](*inputs.split(run), inputs, **run.options)
    return {**row, "threads": torch.get_num_threads(), "versions": _versions()}
