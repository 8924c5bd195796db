"""Plots of training and of predictions."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from sklearn.utils.validation import check_is_fitted

from pyg_stc.text.inputs import as_texts
from pyg_stc.viz.style import BLUE, ORANGE, new_figure, plain, project, scatter_classes


def plot_embeddings(
    classifier: Any,
    texts: Iterable[str],
    labels: Iterable[Any] | None = None,
    max_texts: int = 1000,
) -> Figure:
    """t-SNE of the texts' embeddings, coloured by ``labels`` or else by prediction.

    Args:
        classifier: A fitted classifier.
        texts: Raw strings.
        labels: One for each text.
        max_texts: The most to draw, chosen at random.
    """
    texts = as_texts(texts, "texts")
    given = None if labels is None else list(labels)
    if given is not None and len(given) != len(texts):
        raise ValueError(
            f"There are {len(texts)} texts but {len(given)} labels. Pass one per text."
        )
    rows = np.sort(np.random.default_rng(0).permutation(len(texts))[:max_texts])
    sample = [texts[row] for row in rows]
    shown = list(classifier.predict(sample)) if given is None else [given[row] for row in rows]
    figure = new_figure(7, 5)
    axes = figure.subplots()
    scatter_classes(axes, project(classifier.transform(sample)), shown)
    axes.set_title(f"Embeddings of {len(rows):,} texts (t-SNE)")
    return figure


def plot_history(classifier: Any) -> Figure:
    """The graph model's losses and validation accuracy by epoch.

    Args:
        classifier: A fitted classifier.
    """
    check_is_fitted(classifier)
    if not classifier.history_:
        raise ValueError("model='linear' is not trained in epochs. Plot a model with a graph.")

    def draw(axes: Any, field: str, **style: Any) -> None:
        records = [record for record in classifier.history_ if field in record]
        if records:
            axes.plot([r["epoch"] for r in records], [r[field] for r in records], **style)
        axes.set_xlabel("Epoch")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))

    figure = new_figure(7, 3)
    loss, accuracy = figure.subplots(1, 2, sharex=True)
    draw(loss, "loss", color=BLUE, label="training")
    draw(loss, "validation_loss", color=ORANGE, label="validation", marker=".", ls="--")
    draw(accuracy, "validation_accuracy", color=ORANGE, marker=".", ls="--")
    loss.set_title("Loss of the graph model")
    loss.legend(frameon=False)
    accuracy.set_title("Its validation accuracy")
    accuracy.yaxis.set_major_formatter(PercentFormatter(1))
    return figure


def plot_confusion(true: Iterable[Any], predicted: Iterable[Any], max_classes: int = 25) -> Figure:
    """Counts of texts, shaded by their share of each true class. Rare classes share a row.

    Args:
        true: Each text's label.
        predicted: Each text's prediction.
        max_classes: The most rows and columns.
    """
    true, predicted = list(true), list(predicted)
    if len(true) != len(predicted) or not true or np.ndim(true[0]) or np.ndim(predicted[0]):
        raise ValueError(
            f"There are {len(true)} true and {len(predicted)} predicted items. Pass one label per "
            "text in each; a confusion matrix has no place for several."
        )
    ranked = [label for label, _ in Counter(true + predicted).most_common()]
    kept = sorted(ranked[: max_classes - (len(ranked) > max_classes)], key=str)
    place, names = {label: k for k, label in enumerate(kept)}, [*map(plain, kept)]
    names += ["others"] * (len(kept) < len(ranked))
    counts = np.zeros((len(names), len(names)), int)
    np.add.at(
        counts, tuple([place.get(label, -1) for label in side] for side in (true, predicted)), 1
    )
    shares = counts / counts.sum(1, keepdims=True).clip(min=1)
    side = 2.5 + 0.06 * max(map(len, names)) + 0.28 * len(names)
    figure = new_figure(side, side)
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for row, column in np.argwhere(counts):
        color = "white" if shares[row, column] > 0.55 else "black"
        axes.text(column, row, str(counts[row, column]), ha="center", va="center", c=color, size=8)
    axes.set_xticks(range(len(names)), names, rotation=45, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="Predicted", ylabel="True")
    return figure
