import gzip

import numpy as np
import pytest
from gensim.models import FastText
from gensim.models.fasttext import save_facebook_model

from pyg_stc.text import load_vectors
from pyg_stc.text.rules import TextRules
from pyg_stc.text.vectors import standardize, word_table
from pyg_stc.text.vocabulary import Vocabulary

GLOVE = 'null 1 2 3\n" 0.5 -1e-1 0\ncafé 4 5 6\n# 7 8 9\n'
EXPECTED = {"null": [1, 2, 3], '"': [0.5, -0.1, 0], "café": [4, 5, 6], "#": [7, 8, 9]}


def assert_expected(vectors):
    assert vectors.index_to_key == list(EXPECTED)
    np.testing.assert_allclose([vectors[word] for word in EXPECTED], list(EXPECTED.values()))


def written(tmp_path, text, name="vectors.txt"):
    data = text.encode()
    (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    return tmp_path / name


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("glove.txt", GLOVE),
        ("glove.txt.gz", GLOVE),
        ("word2vec.txt", "4 3\n" + GLOVE),
        ("fasttext.vec", "4 3\n" + GLOVE.replace("\n", " \n")),
        ("windows.txt", "\ufeff" + GLOVE.replace("\n", "\r\n") + "\r\n"),
        ("tabs.txt", GLOVE.replace(" ", "\t")),
        ("spaces.txt", GLOVE.replace(" ", "  ")),
        ("text.bin", "4 3\n" + GLOVE),
        ("glove.bin", GLOVE),
        ("repeated.txt", GLOVE + "null 0 0 0"),
    ],
)
def test_text_formats(tmp_path, name, text):
    assert_expected(load_vectors(written(tmp_path, text, name)))


def test_words_may_hold_spaces(tmp_path):
    assert load_vectors(written(tmp_path, GLOVE + ". . . 3 2 1\n"))[". . ."].tolist() == [3, 2, 1]


@pytest.mark.parametrize("odd", [b"short 1 2", b"long 1 2 3 4", b"caf\xc3 1 2 3"])
def test_an_odd_row_costs_only_itself(tmp_path, odd):
    (tmp_path / "vectors.txt").write_bytes(GLOVE.encode() + odd + b"\n")
    with pytest.warns(UserWarning, match="Skipped 1 rows .* line 5"):
        assert_expected(load_vectors(tmp_path / "vectors.txt"))


@pytest.mark.parametrize("name", ["vectors.bin", "vectors.txt"])
def test_binary_word2vec(tmp_path, name):
    rows = (word.encode() + b" " + np.float32(row).tobytes() for word, row in EXPECTED.items())
    (tmp_path / name).write_bytes(b"4 3\n" + b"\n".join(rows))
    assert_expected(load_vectors(tmp_path / name))


def test_binary_fasttext_covers_unseen_words(tmp_path):
    model = FastText([["cat", "dog"]] * 3, vector_size=4, min_count=1, bucket=50, workers=1)
    save_facebook_model(model, str(tmp_path / "model.bin"))
    np.testing.assert_allclose(load_vectors(tmp_path / "model.bin")["cats"], model.wv["cats"])
    whole = (tmp_path / "model.bin").read_bytes()
    for size in (6, 70, 120, len(whole) // 2):
        (tmp_path / "model.bin").write_bytes(whole[:size])
        with pytest.raises(ValueError, match=r"model.bin: it is cut off"):
            load_vectors(tmp_path / "model.bin")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GLOVE + "short 1 2", r"cut off.*line 5 \('short'\) is not a word and 3 numbers"),
        (GLOVE + "long 1 2 3 4\n" * 2, r"line 5 \('long 1'\) is not a word"),
        (GLOVE + "bad 1 x 3\n" + "more 1 2 3\n", "could not convert string 'x'"),
        (GLOVE + "bad 1 nan 3\n", "finite numbers"),
        ("9 3\n" + GLOVE, "promises 9 vectors, but it ends after 4"),
        ("", "no vectors"),
    ],
)
def test_faults_are_named(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        load_vectors(written(tmp_path, text))


def test_a_stem_gets_the_weighted_mean_of_its_forms(tmp_path):
    vectors = load_vectors(written(tmp_path, "run 3 0\nrunning 0 3\nParis 1 1\n"))
    rules = TextRules(stemmer="english")
    vocabulary = Vocabulary.fit(rules.tokenize(["run run running paris zzz"]), rules)
    table, found = word_table(vectors, vocabulary)
    assert dict(zip(vocabulary.words, table.tolist(), strict=True)) == {
        "run": [2, 1], "pari": [1, 1], "zzz": [0, 0],
    }  # fmt: skip
    assert standardize(table, found).tolist() == [[1, 0], [-1, 0], [0, 0]]


def test_words_that_are_not_utf_8_are_named(tmp_path):
    (tmp_path / "a.bin").write_bytes(b"2 1\ncaf\xe9 \0\0\x80?\ntea \0\0\0@\n")
    with pytest.warns(UserWarning, match="1 words .* not in UTF-8"):
        assert load_vectors(tmp_path / "a.bin")["tea"].tolist() == [2]
    (tmp_path / "a.txt").write_bytes(b"caf\xe9 1\nth\xe9 2\ntea 3\n")
    with pytest.raises(ValueError, match=r"line 1 .* not in UTF-8"):
        load_vectors(tmp_path / "a.txt")
