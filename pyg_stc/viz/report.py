"""An evaluation as one page."""

import base64
import warnings
from typing import Any

from pyg_stc.classifiers import scores
from pyg_stc.explain import html
from pyg_stc.viz.results import plot_confusion, plot_embeddings, plot_history


def evaluation_page(
    classifier: Any, texts: list[str], true: list[Any], predicted: list[Any]
) -> str:
    classes = [
        (label, *(f"{own[name]:.1%}" for name in ("precision", "recall", "f1")), own["num_texts"])
        for label, own in scores.score_classes(true, predicted).items()
    ]
    confusions = [[*pair.values()] for pair in scores.commonest_confusions(true, predicted)]
    summary = scores.describe(scores.score_labels(true, predicted))
    parts = [
        f"<h1>Evaluation</h1><p>{html.escape(summary)}</p>",
        html.table("Labels", ["Label", "Precision", "Recall", "F1", "Texts"], classes),
        html.table("Commonest confusions", ["True", "Predicted", "Texts"], confusions),
    ]
    with warnings.catch_warnings(action="ignore"):  # of glyphs and empty texts, which tables cover
        if not isinstance(true[0], list):
            parts.append(_image("Confusion matrix", plot_confusion(true, predicted)))
        if len(texts) >= 3:
            parts.append(
                _image("Embeddings by true label", plot_embeddings(classifier, texts, true))
            )
        parts.append(_image("Training", plot_history(classifier)))
    return html.page("Evaluation", "".join(parts))


def _image(title: str, figure: Any) -> str:
    data = base64.b64encode(figure._repr_png_()).decode()
    return f'<h2>{title}</h2><img alt="{title}" src="data:image/png;base64,{data}">'
