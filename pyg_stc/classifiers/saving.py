"""Saving a model in the newest format, and opening one of any format."""

from pyg_stc import storage
from pyg_stc.classifiers import format_1, format_2
from pyg_stc.classifiers.model import Model
from pyg_stc.devices import resolve_device
from pyg_stc.graphs.hypergraph_builder import CustomHyperedges
from pyg_stc.text.encoder import Encoder, EncoderSource
from pyg_stc.text.rules import Tokenizer


def save_model(folder: storage.Folder, model: Model) -> None:
    storage.save(folder, "model", format_2.write(model))


def open_model(
    folder: storage.Folder,
    device: str,
    encoder: "EncoderSource | None" = None,
    tokenizer: Tokenizer | None = None,
    hyperedges: CustomHyperedges | None = None,
) -> Model:
    resolved, content = resolve_device(device), storage.load(folder, "model")
    with storage.restoring(folder, "model"):
        if content["format_version"] == 1:
            content = format_1.migrate(content)
        if content["encoder"]:
            encoder = Encoder.from_state(content["encoder"], str(resolved), encoder)
        elif encoder is not None:
            raise ValueError(f"The model in {folder} has no encoder. Load it without {encoder!r}.")
        return format_2.read(content, resolved, encoder, tokenizer, hyperedges)
