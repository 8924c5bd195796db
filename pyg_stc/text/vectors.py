"""Pretrained word vectors."""

import io
import re
import zlib
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pyg_stc.io.decoding import open_binary
from pyg_stc.io.resources import GLOVE_NAME, glove_6b, is_name
from pyg_stc.text.rules import TextRules
from pyg_stc.text.tokenizer import normalize
from pyg_stc.text.vocabulary import UNKNOWN, Vocabulary

if TYPE_CHECKING:
    from gensim.models import KeyedVectors

VectorSource: TypeAlias = "str | PathLike[str] | KeyedVectors"
Floats = NDArray[np.float32]

_MAX_VECTOR_WORDS = 200_000  # files list common words first, and each word adds to a saved model
_FASTTEXT_MAGIC = (793712314).to_bytes(4, "little")


def load_vectors(source: VectorSource) -> "KeyedVectors":
    """Read word vectors as gensim ``KeyedVectors``, or return those that are already.

    Text files may be GloVe's (no header) or word2vec's and fastText's (a line of two counts first).
    Names ending in ``.bin`` are binary word2vec or fastText files. Any of them may be gzipped.
    The name ``"glove-6b"`` downloads those vectors the first time.

    Args:
        source: A file, that name, or ``KeyedVectors``.
    """
    from gensim.models import KeyedVectors

    if isinstance(source, KeyedVectors):
        return source
    if not isinstance(source, (str, PathLike)):
        raise ValueError(
            f"vectors is a {type(source).__name__}. Pass a file name or gensim KeyedVectors, such "
            "as model.wv."
        )
    path = glove_6b() if is_name(Path(source), GLOVE_NAME) else Path(source)
    if not path.is_file():
        raise FileNotFoundError(f"The vector file {path} does not exist. Check its name.")
    try:
        if path.name.lower().removesuffix(".gz").endswith(".bin"):
            return _read_binary(path)
        words, matrix = _read_text(path)
    except (ValueError, EOFError, OSError, zlib.error) as error:
        raise ValueError(
            f"Cannot read word vectors from {path}: {str(error).rstrip('.')}. Each line of a text "
            "file needs a word and the same count of numbers, in UTF-8; a binary file needs a name "
            "ending in .bin. Correct the file or download it again."
        ) from error
    return keyed_vectors(words, matrix)


def keyed_vectors(words: list[str], matrix: Floats) -> "KeyedVectors":
    from gensim.models import KeyedVectors

    vectors = KeyedVectors(matrix.shape[1])
    vectors.index_to_key, vectors.vectors = words, matrix
    vectors.key_to_index = {word: row for row, word in enumerate(words)}
    return vectors


def _read_binary(path: Path) -> "KeyedVectors":
    from gensim.models import KeyedVectors
    from gensim.models.fasttext import load_facebook_vectors

    with open_binary(path) as file:
        is_fasttext = file.read(4) == _FASTTEXT_MAGIC
    if is_fasttext:
        return load_facebook_vectors(str(path.resolve()))
    return KeyedVectors.load_word2vec_format(str(path.resolve()), binary=True)


def _read_text(path: Path) -> tuple[list[str], Floats]:
    """The first row of each word. The width is that of the header, or else of the first row."""
    rows: dict[str, int] = {}
    blocks: list[Floats] = []
    pending: dict[int, str] = {}
    width = promised = seen = 0
    with io.TextIOWrapper(open_binary(path), "utf-8-sig") as file:
        for number, line in enumerate(file, 1):
            word, _, numbers = line.replace("\t", " ").strip(" \n").partition(" ")
            if not word:
                continue
            if not width and re.fullmatch(r"[0-9]+ [0-9]+", f"{word} {numbers}"):
                promised, width = int(word), int(numbers)
                continue
            width = width or len(numbers.split())
            seen += 1
            if numbers.count(" ") != width - 1:
                word, numbers = _split_unusual_row(word, numbers, width, number)
            if word not in rows:
                rows[word] = len(rows)
                pending[number] = numbers
            if len(pending) == 2000:
                blocks.append(_parse(pending))
                pending = {}
    if not rows:
        raise ValueError("it has no vectors")
    if seen < promised:
        raise ValueError(f"its header promises {promised} vectors, but it ends after {seen}")
    return list(rows), np.concatenate([*blocks, _parse(pending)] if pending else blocks)


def _split_unusual_row(word: str, numbers: str, width: int, line: int) -> tuple[str, str]:
    """Allow extra spaces, and words with spaces in them, as GloVe 840B has."""
    fields = numbers.split()
    extra = len(fields) - width
    if (
        not fields
        or extra < 0
        or (extra and re.fullmatch(r"[-+]?\.?\d[\d.eE+-]*", fields[extra - 1]))
    ):
        raise ValueError(
            f"line {line} ({word!r:.40}) has {len(fields)} numbers where the others have {width}"
        )
    return " ".join([word, *fields[:extra]]), " ".join(fields[extra:])


def _parse(lines: dict[int, str]) -> Floats:
    """Rows of numbers, by line number. On a fault, halve them until its line is found."""
    import pyarrow as pa
    from pyarrow.compute import split_pattern

    try:
        numbers = split_pattern(pa.array(lines.values()), " ").flatten().cast(pa.float32())
        matrix: Floats = numbers.to_numpy().reshape(len(lines), -1)
        if np.isfinite(matrix).all():
            return matrix
    except ValueError:
        pass
    items = list(lines.items())
    if len(items) == 1:
        raise ValueError(f"line {items[0][0]} holds something other than finite numbers")
    middle = len(items) // 2
    return np.concatenate([_parse(dict(items[:middle])), _parse(dict(items[middle:]))])


def vector_words(vectors: "KeyedVectors", rules: TextRules) -> list[str]:
    """The first words of ``vectors`` that ``rules`` can find in a text."""
    keys = [str(key) for key in vectors.index_to_key[:_MAX_VECTOR_WORDS]]
    spellings = {*keys, *map(normalize, keys)}
    return [form for form in rules.tokenize(keys, sentences=False).forms if form in spellings]


def word_table(vectors: "KeyedVectors", vocabulary: Vocabulary) -> tuple[Floats, NDArray[np.bool_]]:
    """A vector for each word of ``vocabulary``, and which words have one.

    A stem gets the mean of its forms, weighted by their counts. A form that the vectors lack
    matches the first one that differs only in case.
    """
    folded = {normalize(str(key)): key for key in reversed(vectors.index_to_key)}
    forms = vocabulary.form_counts or dict.fromkeys(vocabulary.words, 1)
    table = np.zeros((len(vocabulary), vectors.vector_size), dtype=np.float32)
    total = np.zeros(len(vocabulary), dtype=np.float32)
    for (form, count), word in zip(forms.items(), vocabulary.lookup(list(forms)), strict=True):
        key = form if form in vectors.key_to_index else folded.get(normalize(form), form)
        if word != UNKNOWN and key in vectors:
            table[word] += count * vectors[key]
            total[word] += count
    return table / total.clip(min=1)[:, None], total > 0


def standardize(table: Floats, found: NDArray[np.bool_], each: bool = True) -> Floats:
    """Centre the rows that were found, and give ``each`` or their mean length 1. Others stay 0."""
    if not found.any():
        return table
    centred = (table - table[found].mean(axis=0)) * found[:, None]
    length = np.linalg.norm(centred, axis=1, keepdims=True)
    centred /= np.maximum(length if each else length[found].mean(), 1e-12)
    return np.asarray(centred, dtype=np.float32)
