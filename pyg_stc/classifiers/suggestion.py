"""``suggest``: from raw texts to those most worth labelling."""

import warnings
from collections.abc import Iterable

import numpy as np
from sklearn.utils.validation import check_is_fitted

from pyg_stc._utils.devices import resolve_device
from pyg_stc.classifiers._fit.ensemble import Ensemble
from pyg_stc.classifiers._fit.picking import pick
from pyg_stc.classifiers._scorers.base import Doubles
from pyg_stc.classifiers._scorers.prototypes.features import Features
from pyg_stc.classifiers._scorers.prototypes.smoothing import SmoothingSettings
from pyg_stc.classifiers.base import Classifier
from pyg_stc.data.ragged import Ints
from pyg_stc.datasets.splits import fingerprints
from pyg_stc.text.encoder import EncoderSource, open_encoder
from pyg_stc.text.inputs import check_count, seed_from
from pyg_stc.text.linked_texts import TableReader
from pyg_stc.text.near_copies import first_near_copies
from pyg_stc.text.rules import TextRules
from pyg_stc.text.shared_text import COUNTED_TEXTS, SharedText
from pyg_stc.text.texts import Texts
from pyg_stc.text.vector_files import VectorSource, load_vectors


def suggest(
    texts: Iterable[str],
    n: int,
    encoder: "EncoderSource | None" = None,
    vectors: "VectorSource | None" = None,
    classifier: Classifier | None = None,
    random_state: int | None = 0,
    *,
    labelled: Iterable[str] = (),
    encoder_prompt: str | None = None,
    language: str | None = "english",
    device: str = "auto",
) -> Ints:
    """Return the positions of the ``n`` texts that are most worth labelling, the best first.

    Each is typical of a group of similar texts. Blank texts, labelled texts and near copies are
    skipped. Of more than 20,000 texts, that many are drawn.

    Args:
        texts: Raw strings, or a table if the classifier reads one.
        n: How many to pick. Start with two to five for each class that you expect.
        encoder: The name or folder of a sentence-transformers model; the classifier's by default.
        vectors: Word vectors, as ``TextClassifier`` takes them.
        classifier: The last round's model. Its training texts count as labelled, and groups that it
            is unsure of come first.
        random_state: Seeds the draw and the grouping.
        labelled: Further texts that have a label already.
        encoder_prompt: What the encoder expects before each text.
        language: Chooses the stop words.
        device: Where the encoder runs; ``"auto"`` takes CUDA where there is one.
    """
    check_count(1, n=n)
    if classifier is not None:
        if not isinstance(classifier, Classifier):
            raise ValueError(f"classifier is {classifier!r:.60}. Pass a fitted one of pyg_stc.")
        check_is_fitted(classifier)
    read = (classifier.fitted_.reader if classifier else TableReader.of({})).read
    strings, done = read(texts, "texts", strict=False), read(labelled, "labelled", strict=False)
    seed, settings = seed_from(random_state), SmoothingSettings()
    ensemble = classifier.fitted_.ensemble if classifier else None
    has_label, strings = np.arange(len(strings + done)) >= len(strings), strings + done
    if classifier is not None:
        has_label |= np.isin(fingerprints(strings), classifier.fitted_.fingerprints)
    first = first_near_copies(strings)
    is_labelled = np.isin(first, first[has_label])

    rows = np.random.default_rng(seed).permutation(np.unique(first))
    rows = rows[[bool(strings[row].strip()) for row in rows]]
    free = rows[~is_labelled[rows]]
    if len(free) <= n:
        if len(free) < n:
            warnings.warn(f"Only {len(free):,} distinct texts have no label yet.", stacklevel=2)
        return np.sort(free)
    rows = np.append(free[: max(settings.max_nodes, n)], rows[is_labelled[rows]][: len(free)])
    drawn = Texts.of(strings[row] for row in rows)
    cleaned = SharedText.find(drawn[:COUNTED_TEXTS]).removed_from(drawn)

    opened = open_encoder(encoder, resolve_device(device), language, encoder_prompt)
    opened = opened or (ensemble.encoder if ensemble else None)
    if opened is None and vectors is None and ensemble is None:
        warnings.warn(
            "Without an encoder or word vectors, texts are grouped only by the words that they "
            "share. Supply encoder='all-MiniLM-L6-v2' for better picks.",
            stacklevel=2,
        )
    rules = TextRules.for_language(language, None, stop_words=True, stem=False)
    loaded = None if vectors is None else load_vectors(vectors)
    features, uncentred = Features.fit(cleaned, rules, opened, loaded, settings, seed)
    doubt = _doubt(ensemble, drawn) if ensemble else np.ones(len(drawn))
    return np.asarray(rows[pick(features(cleaned), uncentred, n, is_labelled[rows], doubt, seed)])


def _doubt(ensemble: Ensemble, texts: Texts) -> Doubles:
    """The chance that a text's prediction is wrong."""
    return 1 - ensemble.confidence(ensemble.probabilities(texts).values)
