"""A frozen sentence-transformers model."""

import hashlib
import threading
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike, fspath
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray

from pyg_stc._utils import storage
from pyg_stc._utils.devices import PicklesOnCpu, naming_full
from pyg_stc.text.languages import sentence_pattern
from pyg_stc.text.texts import Texts
from pyg_stc.text.tokenizer import SENTENCE_PATTERN, sentence_spans
from pyg_stc.text.vector_cache import VectorCache, size_limit

EncoderSource: TypeAlias = "str | PathLike[str] | Encoder"
Floats = NDArray[np.float32]

_PROBE = "The same words give the same vector."
_CHUNK = 64  # texts whose token vectors are held at a time
_BATCH_CHARACTERS = 8000
_FIRST_CUT = 8000  # characters of a long text that are tried first
# A fast tokenizer keeps the settings of its last call, so threads take turns.
_TURN = threading.Lock()


class Encoder(PicklesOnCpu):
    """Gives a text's vector and those of its sentences, from one pass over the text.

    A sentence's vector is the mean of its tokens' vectors. Sentences past the model's greatest
    length have none. Where the tokenizer tells no offsets, each has its text's vector.
    """

    def __init__(
        self,
        name: str | PathLike[str],
        device: str = "cpu",
        revision: str | None = None,
        sentence_pattern: str = SENTENCE_PATTERN,
        prompt: str | None = None,
        cache: bool = True,
    ) -> None:
        self.name = fspath(Path(name).resolve() if Path(name).is_dir() else name)
        self.model = _open(self.name, device, revision)
        self.revision = revision or self.model.model_card_data.base_model_revision
        self.sentence_pattern, self.prompt, self.cache = sentence_pattern, prompt, cache
        with naming_full(device):
            self._probe: Floats = self.model.encode(_PROBE, normalize_embeddings=True)
        self.width = len(self._probe)

    def __repr__(self) -> str:
        return f"Encoder({self.name!r})"

    def encode(self, texts: Sequence[str]) -> list[Floats]:
        """A matrix for each text: its own vector, and then its sentences', each of length 1.

        ``Texts`` keep their vectors, and so does the cache on disk, so no text is encoded twice.
        """
        known: dict[str, Floats] = texts.store.once(self, dict) if isinstance(texts, Texts) else {}
        new = sorted({text for text in texts if text not in known}, key=lambda t: (len(t), t))
        cache = VectorCache(self._identity()) if new and self.cache and size_limit() else None
        if cache:
            known |= {text: rows.reshape(-1, self.width) for text, rows in cache.read(new).items()}
            new = [text for text in new if text not in known]
        for start in range(0, len(new), _CHUNK):
            chunk = new[start : start + _CHUNK]
            with _TURN:
                known |= (found := dict(zip(chunk, self._encode(chunk), strict=True)))
            if cache:
                cache.write(found)
        return [known[text] for text in texts]

    def text_vectors(self, texts: Sequence[str]) -> Floats:
        vectors = [matrix[0] for matrix in self.encode(texts)]
        return np.array(vectors, np.float32).reshape(len(texts), self.width)

    def _identity(self) -> bytes:
        """A hash of all that decides a text's vectors."""
        model = self.model
        own = type(self).__name__, self.name, self.revision, self.sentence_pattern, self.prompt
        reading = model.max_seq_length, model.prompts, model.default_prompt_name
        return hashlib.sha256(self._model_hash + ascii([own, reading]).encode()).digest()

    @cached_property
    def _model_hash(self) -> bytes:
        """A folder may be trained again under its name, or have its tokenizer changed."""
        files = sorted(Path(self.name).rglob("*.json"))
        digest = hashlib.sha256(b"".join(map(Path.read_bytes, files)))
        for weight in self.model.state_dict().values():
            digest.update(weight.float().contiguous().numpy(force=True).data)
        return digest.digest()

    def _encode(self, texts: list[str]) -> list[Floats]:
        texts = [text.encode(errors="replace").decode() for text in texts]
        texts = [self._readable_part(unicodedata.normalize("NFC", text)) for text in texts]
        batch_size = max(_BATCH_CHARACTERS // max(*map(len, texts), 1), 8)
        outputs = self.model.encode(
            texts,
            prompt=self.prompt,
            batch_size=batch_size,
            output_value=None,
            show_progress_bar=False,
        )
        return [self._pool(text, output) for text, output in zip(texts, outputs, strict=True)]

    def _readable_part(self, text: str) -> str:
        """Drop the end of a long text, once its start has twice the tokens that the model reads."""
        tokenizer, end = self.model.tokenizer, _FIRST_CUT
        enough = 2 * (self.model.max_seq_length or len(text))
        if getattr(tokenizer, "truncation_side", None) != "right":
            return text
        while end < len(text) and len(tokenizer(text[:end], verbose=False).input_ids) < enough:
            end *= 4
        return text[:end]

    def _pool(self, text: str, output: dict[str, Any]) -> Floats:
        whole = output["sentence_embedding"]
        starts = [start for start, _ in sentence_spans(text, self.sentence_pattern)]
        rows = [whole] * (1 + len(starts))
        tokens: Any = output.get("token_embeddings")
        has_tokens = tokens is not None and tokens.size(1) == self.width
        if len(starts) > 1 and has_tokens and getattr(self.model.tokenizer, "is_fast", False):
            prompt = self.prompt
            if prompt is None:
                prompt = self.model.prompts.get(self.model.default_prompt_name) or ""
            tokens = tokens[output["attention_mask"].bool()]
            spans = self.model.tokenizer(
                prompt + text, truncation=True, max_length=len(tokens), return_offsets_mapping=True
            )["offset_mapping"]
            ends = np.array([end for _, end in spans]) - len(prompt)
            sentence = np.searchsorted(starts, ends) - 1  # -1 for the prompt and special tokens
            members = torch.from_numpy(np.arange(sentence.max() + 1)[:, None] == sentence)
            rows = [whole, *(members.to(tokens) @ tokens[len(tokens) - len(spans) :])]
        return torch.nn.functional.normalize(torch.stack(rows).float()).numpy(force=True)

    def state(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "revision": self.revision,
            "sentence_pattern": self.sentence_pattern,
            "prompt": self.prompt,
            "probe": self._probe,
        }

    @classmethod
    def from_state(
        cls, state: dict[str, Any], device: str, source: "EncoderSource | None" = None
    ) -> "Encoder":
        """The saved encoder, from its recorded name or from ``source``."""
        saved = f"{state['name']!r}" + (f" at {state['revision']}" if state["revision"] else "")
        name, revision = (state["name"], state["revision"]) if source is None else (source, None)
        try:
            if not isinstance(name, Encoder):
                name = cls(name, device, revision, state["sentence_pattern"], state.get("prompt"))
        except ValueError as error:
            raise ValueError(
                f"The model needs the encoder {saved}, which is missing. {error} A copy of it can "
                "be named with encoder= as the model is loaded."
            ) from error
        probe = state["probe"] / np.linalg.norm(state["probe"])  # it may have been rounded
        if name.width != len(probe) or name._probe @ probe < 0.999:
            raise ValueError(
                f"The encoder {name.name!r} gives other vectors than {saved} did in training. Name "
                "a copy of that one with encoder= as the model is loaded, or train again."
            )
        return name


@dataclass(frozen=True, eq=False)
class CentredEncoder:
    """Gives each text's vector less the mean of the training texts, scaled to length 1."""

    encoder: Encoder
    mean: Floats

    @classmethod
    def fit(cls, encoder: Encoder, texts: Sequence[str]) -> "CentredEncoder":
        return cls(encoder, encoder.text_vectors(texts).mean(0))

    @classmethod
    def restore(cls, encoder: Encoder | None, mean: Any) -> "CentredEncoder | None":
        if encoder is None:
            return None
        storage.check_array(mean, "encoder mean", (encoder.width,))
        return cls(encoder, mean)

    def __call__(self, texts: Sequence[str]) -> Floats:
        vectors = self.encoder.text_vectors(texts) - self.mean
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-6)
        return vectors


def open_encoder(
    source: "EncoderSource | None",
    device: torch.device,
    language: str | None,
    prompt: str | None = None,
) -> Encoder | None:
    if prompt is not None and not (isinstance(prompt, str) and isinstance(source, str | PathLike)):
        raise ValueError(
            f"encoder_prompt={prompt!r:.60} is not usable. Pass a string, together with the name "
            "or folder of an encoder."
        )
    if source is None or isinstance(source, Encoder):
        return source
    if not isinstance(source, (str, PathLike)) or not fspath(source).strip():
        raise ValueError(
            f"encoder={source!r:.60} is not usable. Pass the name or folder of a "
            "sentence-transformers model, such as 'all-MiniLM-L6-v2'."
        )
    return Encoder(source, str(device), None, sentence_pattern(language), prompt)


def _open(name: str, device: str, revision: str | None) -> Any:
    try:
        from sentence_transformers import SentenceTransformer, __version__
    except ImportError as error:
        raise ValueError(
            f"The encoder {name!r} needs sentence-transformers. Run "
            "pip install 'sentence-transformers>=6'."
        ) from error
    if int(__version__.partition(".")[0]) < 6:
        raise ValueError(
            f"sentence-transformers {__version__} can run code that a model's folder names, so "
            f"{name!r} was not opened. Run pip install 'sentence-transformers>=6'."
        )
    try:
        with naming_full(device):
            # In half precision, a text's vector would depend on the others in its batch.
            return SentenceTransformer(name, device=device, revision=revision).float()
    except MemoryError:
        raise
    except Exception as error:  # the hub, the network and each file format have their own kinds
        cause = (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
        raise ValueError(
            f"Cannot open the encoder {name!r} ({cause:.200}). Check its name or folder, and that "
            "the model hub can be reached."
        ) from error
