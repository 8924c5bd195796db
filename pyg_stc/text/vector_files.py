"""Reading files of word vectors."""

import io
import re
import warnings
import zlib
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pyg_stc.io.decoding import open_binary
from pyg_stc.io.resources import GLOVE_NAME, glove_6b, is_name

if TYPE_CHECKING:
    from gensim.models import KeyedVectors

VectorSource: TypeAlias = "str | PathLike[str] | KeyedVectors"
Floats = NDArray[np.float32]

_FASTTEXT_MAGIC = (793712314).to_bytes(4, "little")
_ODD_SHARE = 0.01  # of the rows; more of an odd width mean that the file is not what it seems


def load_vectors(source: VectorSource) -> "KeyedVectors":
    """Read word vectors as gensim ``KeyedVectors``, or return those that are already.

    Text files may be GloVe's (no header) or word2vec's and fastText's (a line of two counts first).
    Binary word2vec and fastText files are known by their content. Any of them may be gzipped.
    A row whose word cannot be read is skipped, with a warning.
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
        with open_binary(path) as file:
            top = file.read(4096)
        if top.startswith(_FASTTEXT_MAGIC) or _is_binary_word2vec(top):
            return _read_binary(path, top.startswith(_FASTTEXT_MAGIC))
        words, matrix = _read_text(path)
    except (ValueError, EOFError, OSError, zlib.error) as error:
        raise ValueError(
            f"Cannot read word vectors from {path}: {str(error).rstrip('.')}. Each line of a text "
            "file needs a word and the same count of numbers, in UTF-8. Correct the file or "
            "download it again."
        ) from error
    return keyed_vectors(words, matrix)


def keyed_vectors(words: list[str], matrix: Floats) -> "KeyedVectors":
    from gensim.models import KeyedVectors

    vectors = KeyedVectors(matrix.shape[1])
    vectors.index_to_key, vectors.vectors = words, matrix
    vectors.key_to_index = {word: row for row, word in enumerate(words)}
    return vectors


def _is_binary_word2vec(top: bytes) -> bool:
    """Both forms start with two counts and a word. In text, printable characters follow."""
    start = re.match(rb"\d+ \d+ *\r?\n[^ \t]*[ \t]", top)
    numbers = top[start.end() :] if start else b""
    has_control = re.search(rb"[\x00-\x08\x0e-\x1f]", numbers[:64])
    return bool(start and not re.match(rb"[-+.\deE \t]{3,}?(\r?\n|$)", numbers)) and bool(
        has_control or len(numbers.decode(errors="ignore").encode()) < len(numbers) * 0.9
    )


def _read_binary(path: Path, is_fasttext: bool) -> "KeyedVectors":
    from gensim.models import KeyedVectors
    from gensim.models.fasttext import load_facebook_vectors

    name = str(path.resolve())
    try:
        if is_fasttext:
            vectors = load_facebook_vectors(name)
        else:
            vectors = KeyedVectors.load_word2vec_format(name, binary=True, unicode_errors="replace")
    except MemoryError:
        raise
    except Exception as error:  # gensim has a different kind for each place where a file may end
        raise ValueError(f"it is cut off or damaged ({error!r:.100})") from error
    if not np.isfinite(vectors.vectors).all():
        raise ValueError("it holds something other than finite numbers")
    return vectors


def _read_text(path: Path) -> tuple[list[str], Floats]:
    """The first row of each word. The width is that of the header, or else of the first row."""
    rows: dict[str, int] = {}
    blocks: list[Floats] = []
    pending: dict[int, str] = {}
    skipped: list[int] = []
    faults: list[str] = []
    width = promised = seen = 0
    with io.TextIOWrapper(open_binary(path), "utf-8-sig", "replace") as file:
        for number, line in enumerate(file, 1):
            word, _, numbers = line.replace("\t", " ").strip(" \n").partition(" ")
            if not word:
                continue
            if not width and re.fullmatch(r"[0-9]+ [0-9]+", f"{word} {numbers}"):
                promised, width = int(word), int(numbers)
                continue
            width = width or len(numbers.split())
            seen += 1
            if not numbers or numbers.count(" ") != width - 1:
                count = len(numbers.split())
                is_blank = line[0] in " \t" and count == width - 1  # the word is white space
                fault = f"line {number} ({word!r:.40}) has {count} numbers "
                fault += f"where the others have {width}"
                word, numbers = ("", "") if is_blank else _split_unusual_row(word, numbers, width)
                if not word and not is_blank:
                    faults.append(fault)
                    if not line.endswith("\n"):
                        raise ValueError(f"it is cut off: {fault}")
            if not word or "\ufffd" in word:
                skipped.append(number)
            elif word not in rows:
                rows[word] = len(rows)
                pending[number] = numbers
            if len(pending) == 2000:
                blocks.append(_parse(pending))
                pending = {}
    if len(faults) > max(_ODD_SHARE * seen, 1) or (faults and len(rows) < 2):
        raise ValueError(faults[0])
    if not rows:
        raise ValueError("it has no vectors")
    if seen < promised:
        raise ValueError(f"its header promises {promised} vectors, but it ends after {seen}")
    if skipped:
        warnings.warn(
            f"Skipped {len(skipped):,} rows of {path} that are not a word in UTF-8 and {width} "
            f"numbers, the first at line {skipped[0]}.",
            stacklevel=3,
        )
    return list(rows), np.concatenate([*blocks, _parse(pending)] if pending else blocks)


def _split_unusual_row(word: str, numbers: str, width: int) -> tuple[str, str]:
    """Allow extra spaces, and words with spaces, as GloVe 840B has. Other rows give no word."""
    fields = numbers.split()
    extra = len(fields) - width
    ends_in_number = extra > 0 and re.fullmatch(r"[-+]?\.?\d[\d.eE+-]*", fields[extra - 1])
    if not fields or extra < 0 or ends_in_number:
        return "", ""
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
