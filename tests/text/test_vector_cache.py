"""An encoder's vectors on disk, with a tiny random transformer."""

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from pyg_stc.text.encoder import Encoder
from pyg_stc.text.vector_cache import SIZE_VARIABLE, VectorCache
from tests.encoders import save_encoder

TEXTS = ["Soup bread. Rocket orbit.", "tennis referee", ""]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture
def file():
    return Path(os.environ["PYG_STC_CACHE"], "encodings", "vectors.sqlite")


@pytest.fixture
def computed(monkeypatch):
    seen, encode = [], Encoder._encode
    monkeypatch.setattr(Encoder, "_encode", lambda e, texts: seen.extend(texts) or encode(e, texts))
    return seen


def test_a_later_encoder_reads_the_vectors_and_the_file_holds_no_text(folder, computed, file):
    first, second = Encoder(folder).encode(TEXTS), Encoder(folder).encode([*TEXTS, "goal"])
    assert sorted(computed) == sorted([*TEXTS, "goal"])
    assert all(map(np.array_equal, first, second))
    assert b"referee" not in file.read_bytes()
    assert file.parent.stat().st_mode & 0o077 == 0


def test_another_prompt_or_other_weights_under_the_same_name_encode_again(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "encoder")
    plain = Encoder(copy).text_vectors(TEXTS)
    prompted = Encoder(copy, prompt="goal ")
    for encoder in (prompted, Encoder(save_encoder(copy, seed=1))):
        expected = encoder.model.encode(TEXTS, prompt=encoder.prompt, normalize_embeddings=True)
        np.testing.assert_allclose(encoder.text_vectors(TEXTS), expected, atol=1e-5)
        assert np.abs(expected - plain).max() > 0.01


@pytest.mark.parametrize("damage", ["zeroblob(length(numbers))", "NULL", "'words'", "7"])
def test_a_damaged_entry_is_computed_again_and_replaced(damage, folder, computed, file):
    encoder = Encoder(folder)
    expected = encoder.text_vectors(TEXTS)
    with closing(sqlite3.connect(file)) as database, database:
        database.execute(f"UPDATE vectors SET numbers = {damage} WHERE rowid = 2")
    for _ in range(2):
        np.testing.assert_allclose(encoder.text_vectors(TEXTS), expected, atol=1e-6)
    assert len(computed) == len(TEXTS) + 1


def test_a_damaged_file_is_started_anew(folder, computed, file):
    file.parent.mkdir()
    file.write_bytes(b"not a database" * 500)
    for _ in range(2):
        Encoder(folder).encode(TEXTS)
    assert len(computed) == len(TEXTS)


def test_a_folder_that_cannot_be_written_only_costs_time(folder, computed, file):
    file.parent.write_text("a file in its place")
    assert np.array_equal(Encoder(folder).text_vectors(TEXTS), Encoder(folder).text_vectors(TEXTS))
    assert len(computed) == 2 * len(TEXTS)


def test_the_oldest_entries_go_when_it_is_full(monkeypatch, file):
    monkeypatch.setenv(SIZE_VARIABLE, "1")
    cache = VectorCache(b"encoder")
    for number in range(30):
        cache.write({str(number): np.full(25_000, number, np.float32)})
    found = cache.read(["0", "29"])
    assert (list(found), set(found["29"])) == (["29"], {29})
    assert 500_000 < file.stat().st_size <= 1_000_000


def test_it_can_be_turned_off(folder, monkeypatch, file):
    monkeypatch.setenv(SIZE_VARIABLE, "0")
    Encoder(folder).encode(TEXTS)
    assert not file.parent.exists()
    monkeypatch.setenv(SIZE_VARIABLE, "2 GB")
    with pytest.raises(ValueError, match=r"'2 GB' is not a size.*megabytes"):
        Encoder(folder).encode(TEXTS)
