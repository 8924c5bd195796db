"""Opening a saved classifier."""

from pyg_stc import storage
from pyg_stc.classifiers.base import Classifier
from pyg_stc.classifiers.hypergat import HyperGATClassifier
from pyg_stc.classifiers.simplestc import SimpleSTCClassifier
from pyg_stc.classifiers.text_classifier import TextClassifier
from pyg_stc.devices import resolve_device
from pyg_stc.graphs.hypergraph_builder import CustomHyperedges
from pyg_stc.text.encoder import Encoder, EncoderSource
from pyg_stc.text.rules import Tokenizer

_ESTIMATORS: dict[str, type[Classifier]] = {
    estimator._saved_as: estimator
    for estimator in (HyperGATClassifier, SimpleSTCClassifier, TextClassifier)
}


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
    resolved = resolve_device(device)
    content = storage.load(folder, "model")
    with storage.restoring(folder, "model"):
        estimator = _ESTIMATORS.get(content["estimator"])
        if estimator is None:
            raise ValueError(
                f"The model in {folder} is a {content['estimator']!r:.60}, which this release "
                "does not have. Upgrade pyg_stc."
            )
        callables = {"tokenizer": tokenizer, "hyperedges": hyperedges}
        given = {name: function for name, function in callables.items() if function is not None}
        if content.get("encoder"):
            encoder = Encoder.from_state(content["encoder"], str(resolved), encoder)
        elif encoder is not None:
            raise ValueError(f"The model in {folder} has no encoder. Load it without {encoder!r}.")
        classifier = estimator._from_saved(content, encoder, device=device, **given)
        classifier._columns, classifier._seen = content["columns"], content["text_fingerprints"]
        return classifier
