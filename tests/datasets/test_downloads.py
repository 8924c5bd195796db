import io
import re
import zipfile

import pytest

from pyg_stc._downloads import resources
from pyg_stc._downloads.fetching import Download, cache_folder, fetch
from pyg_stc.graphs import WordGraphBuilder
from pyg_stc.text import load_vectors
from tests.server import serving, source

DATA = bytes(range(256)) * 64
WIKI = """ 
 = Comet = 
 
 A comet is a well @-@ known body of 1 @,@ 000 @.@ 5 tonnes . 
 = legend = 
 It has a tail . 
 
 = = Orbit = = 
 
 Not the lead . 
 
 = = = Period = = = 
 
 Nor this . 
 
 = Soup = 
 
 Soup is food . 
"""  # noqa: W291, W293


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return buffer.getvalue()


def test_downloads_once_with_progress_and_falls_back_to_a_mirror(tmp_path, capsys):
    with serving({"file": DATA}) as (host, asked):
        wanted = source("a.bin", DATA, f"{host}/gone", f"{host}/cut/file", f"{host}/file")
        paths = [fetch(wanted, tmp_path / "new") for _ in range(2)]
    assert [path.read_bytes() for path in paths] == [DATA, DATA]
    assert asked == ["/gone", "/cut/file", "/file"]
    output = capsys.readouterr()
    assert (output.out, "100%" in output.err) == ("", True)


@pytest.mark.parametrize(
    ("path", "checksum", "cause"),
    [
        ("/cut/file", None, "stopped before the end of the file"),
        ("/file", "md5:" + "0" * 32, "gave a file without the checksum md5:000"),
        ("/gone", None, "answered with status 404"),
    ],
)
def test_failed_download_is_named_and_leaves_nothing(path, checksum, cause, tmp_path):
    with serving({"file": DATA}) as (host, _), pytest.raises(OSError, match=cause) as caught:
        fetch(Download("a.bin", (host + path,), checksum), tmp_path)
    assert host + path in str(caught.value)
    assert list(tmp_path.iterdir()) == []


def test_offline_error_says_which_file_to_put_where(tmp_path):
    with serving({}) as (host, _):
        wanted = source("a.bin", DATA, f"{host}/file")
    place = tmp_path / "a.bin"
    with pytest.raises(OSError, match=f"could not be reached.*put it at {re.escape(str(place))}$"):
        fetch(wanted, tmp_path)
    place.write_bytes(DATA)
    assert fetch(wanted, tmp_path) == place


def test_other_file_put_in_place_is_kept_with_a_warning(tmp_path):
    (tmp_path / "a.bin").write_bytes(b"mine")
    with pytest.warns(UserWarning, match="does not have the published checksum"):
        assert fetch(source("a.bin", DATA), tmp_path).read_bytes() == b"mine"


def test_pool_by_name(monkeypatch):
    data = zipped({"wikitext-103-raw/wiki.train.raw": WIKI, "../outside": ""})
    with serving({"wiki": data}) as (host, _):
        monkeypatch.setattr(resources, "WIKITEXT", source("wiki.zip", data, f"{host}/wiki"))
        assert "tail" in WordGraphBuilder().build("wikitext-103").words
    assert resources.wikitext_leads().read_text().splitlines() == [
        "A comet is a well-known body of 1,000.5 tonnes .",
        "= legend =",
        "It has a tail .",
        "Soup is food .",
    ]
    files = {path.name for path in cache_folder().rglob("*") if path.is_file()}
    assert files == {"wiki.zip", "leads.txt"}


def test_wikitext_comes_from_its_second_source_if_the_first_fails(monkeypatch):
    import pandas as pd

    data = pd.DataFrame({"text": WIKI.splitlines(keepends=True)}).to_parquet()
    with serving({"part": data}) as (host, _):
        monkeypatch.setattr(resources, "WIKITEXT", source("wiki.zip", b"", f"{host}/gone"))
        monkeypatch.setattr(resources, "WIKITEXT_PARTS", [source("a.pq", data, f"{host}/part")])
        assert resources.wikitext_leads().read_text().splitlines()[-1] == "Soup is food ."


def test_leads_of_real_articles(shared_data):
    lines = (shared_data / "pool" / "wikitext-2.valid.sample.txt").read_text("utf-8").split("\n")
    articles = re.split(r"\n \n = [^=\n]+ = \n \n", "\n" + "\n".join(lines))[1:]
    expected = [line for text in articles for line in text.split("\n \n")[0].split("\n")]
    assert len(articles) == 6
    assert [lead[-30:] for lead in resources.leads(lines)] == [
        line.strip().replace(" @-@ ", "-").replace(" @,@ ", ",").replace(" @.@ ", ".")[-30:]
        for line in expected
    ]


def test_vectors_by_name_unless_a_file_has_it(monkeypatch, tmp_path):
    data = zipped({"glove.6B.50d.txt": "cat 9\n", "glove.6B.300d.txt": "cat 1 2\n"})
    monkeypatch.chdir(tmp_path)
    with serving({"glove": data}) as (host, _):
        monkeypatch.setattr(resources, "GLOVE", source("glove.zip", data, f"{host}/glove"))
        assert load_vectors("glove-6b")["cat"].tolist() == [1, 2]
    (tmp_path / "glove-6b").write_text("cat 3 4\n")
    assert load_vectors("glove-6b")["cat"].tolist() == [3, 4]


def test_archive_without_the_member_leaves_no_partial_file(monkeypatch, tmp_path):
    data = zipped({"other.txt": ""})
    monkeypatch.setattr(resources, "GLOVE", source("glove.zip", data))
    (tmp_path / "glove-6b").mkdir()
    (tmp_path / "glove-6b" / "glove.zip").write_bytes(data)
    with pytest.raises(ValueError, match=r"Cannot read .*glove\.zip.*Delete it"):
        resources.glove_6b(tmp_path)
    assert [path.name for path in (tmp_path / "glove-6b").iterdir()] == ["glove.zip"]
