"""What the plots share."""

import io
from collections import Counter
from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray
from sklearn.manifold import TSNE
from sklearn.preprocessing import normalize

from pyg_stc.io.writing import printable

# Okabe and Ito's colours, which colour-blind readers tell apart.
COLORS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#000000")
BLUE, ORANGE = COLORS[:2]
_MARKERS, _LISTED_CLASSES, _LONGEST = "os^D", 14, 28


class NotebookFigure(Figure):
    """Shows itself in a notebook without pyplot, which would keep every figure alive."""

    def _repr_png_(self) -> bytes:
        file = io.BytesIO()
        self.savefig(file, format="png", dpi=110)
        return file.getvalue()


def new_figure(width: float, height: float) -> Figure:
    return NotebookFigure((width, height), layout="constrained")


def plain(value: object) -> str:
    """Users' text as one short line that matplotlib does not read as mathematics."""
    text = ", ".join(map(str, value)) if isinstance(value, list) else str(value)
    text = printable(" ".join(text.split()))
    return (text if len(text) <= _LONGEST else f"{text[: _LONGEST - 1]}\u2026").replace("$", r"\$")


def project(vectors: NDArray[Any]) -> NDArray[Any]:
    """Two coordinates for each vector, by t-SNE."""
    if len(vectors) < 3:
        raise ValueError(f"There are {len(vectors)} texts, too few to lay out. Give 3 or more.")
    tsne = TSNE(perplexity=min(30, (len(vectors) - 1) / 2), random_state=0, init="random")
    return np.asarray(tsne.fit_transform(normalize(vectors)))


def scatter_classes(axes: Axes, points: NDArray[Any], labels: Sequence[Any]) -> None:
    """The commonest classes in colours and shapes of their own, and the rest in grey."""
    keys = np.array([str(label) for label in labels])
    names = dict(zip(keys.tolist(), map(plain, labels), strict=True))
    listed = [key for key, _ in Counter(keys.tolist()).most_common(_LISTED_CLASSES)]
    handles, captions = [], [names[key] for key in listed]
    for key, color, marker in zip(listed, cycle(COLORS), cycle(_MARKERS)):
        x, y = points[keys == key].T
        handles.append(axes.scatter(x, y, 16, color, marker=marker, lw=0, zorder=3))
    if (rest := ~np.isin(keys, listed)).any():
        x, y = points[rest].T
        handles.append(axes.scatter(x, y, 8, "#bbbbbb", lw=0, zorder=2))
        captions.append("others")
    axes.legend(handles, captions, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    axes.set_axis_off()
