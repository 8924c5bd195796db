"""Opening a saved classifier."""

from typing import Any

from pyg_stc import storage
from pyg_stc.classifiers import settings
from pyg_stc.classifiers.base import Classifier
from pyg_stc.classifiers.model import TEXT, Model
from pyg_stc.classifiers.saving import open_model
from pyg_stc.classifiers.text_classifier import GRAPH_CLASSIFIERS, TextClassifier
from pyg_stc.graphs.hypergraph_builder import CustomHyperedges
from pyg_stc.text.encoder import EncoderSource
from pyg_stc.text.rules import Tokenizer


def load(
    folder: storage.Folder,
    *,
    device: str = "auto",
    tokenizer: Tokenizer | None = None,
    hyperedges: CustomHyperedges | None = None,
    encoder: "EncoderSource | None" = None,
) -> Classifier:
    """Open a classifier that ``save`` wrote. No code is read from the folder.

    Args:
        folder: The saved model.
        device: Where to predict: ``"auto"``, ``"cpu"``, ``"cuda"`` and so on.
        tokenizer: Your own tokenizer, if the model was trained with one.
        hyperedges: Your own hyperedge functions, if the model was trained with any.
        encoder: A copy of the model's encoder, if that is no longer under its recorded name.
    """
    model = open_model(folder, device, encoder, tokenizer, hyperedges)
    with storage.restoring(folder, "model"):
        return as_classifier(model, device, tokenizer, hyperedges)


def as_classifier(
    model: Model,
    device: str = "auto",
    tokenizer: Tokenizer | None = None,
    hyperedges: CustomHyperedges | None = None,
) -> Classifier:
    params: dict[str, Any] = settings.from_json(model.params) | {
        "device": device,
        "tokenizer": tokenizer,
    }
    if hyperedges and model.kind == TEXT:
        params["graph_params"] |= {"hyperedges": hyperedges}
    elif hyperedges:
        params["hyperedges"] = hyperedges
    kinds: dict[str, Any] = {TEXT: TextClassifier, **GRAPH_CLASSIFIERS}
    classifier: Classifier = kinds[model.kind](**params)
    classifier.fitted_ = model
    return classifier
