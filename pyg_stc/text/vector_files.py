"""Reading files of word vectors."""

import io
import re
import warnings
from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from pyg_stc._downloads.resources import GLOVE_NAME, glove_6b, is_name

if TYPE_CHECKING:
    from gensim.models import KeyedVectors

VectorSource: TypeAlias = "str | PathLike[str] | KeyedVectors"

_FASTTEXT_MAGIC = (793712314).to_bytes(4, "little")
_HEADER = re.compile(rb"(\xef\xbb\xbf)?\d+ \d+ *\r?\n")
_NOT_TEXT = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_ENDS_IN_NUMBER = re.compile(r"\s[-+]?\.?\d[\d.eE+-]*$")
_NOT_UTF8 = "is not in UTF-8, in which the file should be saved"
_ODD_SHARE = 0.01  # of the rows; more of another width mean that the file is not what it seems


def load_vectors(source: VectorSource) -> "KeyedVectors":
    """Read word vectors as gensim ``KeyedVectors``, or return those that are already.

    Text files may be GloVe's (no header) or word2vec's and fastText's (a line of two counts first).
    Binary word2vec and fastText files are known by their content. Any of them may be gzipped.
    A row of text that cannot be read is skipped, with a warning.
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
        vectors = _read(str(path.resolve()))
        if not vectors.vectors.size or not np.isfinite(vectors.vectors).all():
            raise ValueError("it has no vectors of finite numbers")
    except MemoryError:
        raise
    except Exception as error:  # gensim has a different kind for each place where a file may end
        raise ValueError(
            f"Cannot read word vectors from {path}: it is cut off or damaged ({error!s:.160}). "
            "Each line of a text file needs a word and the same count of numbers. Correct "
            "the file or download it again."
        ) from error
    return vectors


def _read(name: str) -> "KeyedVectors":
    from gensim import utils
    from gensim.models import KeyedVectors
    from gensim.models.fasttext import load_facebook_vectors

    with utils.open(name, "rb") as file:
        top = file.read(512)
    if top.startswith(_FASTTEXT_MAGIC):
        return load_facebook_vectors(name)
    header = _HEADER.match(top)
    if header and _NOT_TEXT.search(top):  # word2vec cuts long words within a character
        vectors = KeyedVectors.load_word2vec_format(name, binary=True, unicode_errors="replace")
        if broken := [word for word in vectors.index_to_key if "\ufffd" in word]:
            warnings.warn(
                f"{len(broken):,} words match no text, since a word such as "
                f"{broken[0]!r:.40} {_NOT_UTF8}.",
                stacklevel=3,
            )
        return vectors
    words: dict[str, int] = {}
    with io.TextIOWrapper(utils.open(name, "rb"), "utf-8-sig", "replace") as file:
        promised, width = map(int, next(file).split()) if header else (0, 0)
        rows = _rows(enumerate(file, 1 + bool(header)), promised, width, words)
        matrix = np.loadtxt(rows, np.float32, comments=None, ndmin=2)
    vectors = KeyedVectors(matrix.shape[1])
    vectors.index_to_key, vectors.key_to_index, vectors.vectors = list(words), words, matrix
    return vectors


def _rows(
    lines: Iterable[tuple[int, str]], promised: int, width: int, words: dict[str, int]
) -> Iterator[str]:
    """Yield the numbers of each new word, and add it to ``words``.

    gensim's reader of text refuses published files, whose words may hold or be white space.
    """
    seen, odd = 0, []
    for number, line in lines:
        if line.isspace():
            continue
        width, seen = width or len(line.split()) - 1, seen + 1
        word, *numbers = line.rsplit(maxsplit=width)
        if len(numbers) < width or _ENDS_IN_NUMBER.search(word) or "\ufffd" in word:
            fault = _NOT_UTF8 if "\ufffd" in word else f"is not a word and {width} numbers"
            odd.append(f"line {number} ({word!r:.40}) {fault}")
            if not line.endswith("\n"):
                raise ValueError(odd[-1])
        elif (word := word.strip(" ")) not in words:
            words[word] = len(words)
            yield " ".join(numbers)
    if not words or not width or len(odd) > max(_ODD_SHARE * seen, 1):
        raise ValueError(odd[0] if odd else "it has no vectors")
    if seen < promised:
        raise ValueError(f"its header promises {promised} vectors, but it ends after {seen}")
    if odd:
        warnings.warn(f"Skipped {len(odd):,} rows of the word vectors: {odd[0]}.", stacklevel=4)
