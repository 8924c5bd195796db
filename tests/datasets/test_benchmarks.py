"""The parsers, on small files in each download's layout and on the real ones where present."""

import gzip
import io
import json
import re
import shutil
import tarfile
import zipfile

import pytest

from pyg_stc import datasets
from pyg_stc.cli import main
from pyg_stc.datasets import R8, R52, Ohsumed, Snippets, TagMyNews, TwentyNewsgroups, Twitter
from pyg_stc.datasets.twitter import remove_emoticons
from tests.corpus import make_corpus
from tests.server import serving, source

pytestmark = pytest.mark.filterwarnings("ignore:.*published checksum")


def tarred(members):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, data in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


def place(kind, root, *files):
    folder = root / kind._folder / "raw"
    folder.mkdir(parents=True, exist_ok=True)
    for wanted, data in zip(kind._sources, files, strict=True):
        (folder / wanted.name).write_bytes(data)
    return root


def rows(kind, root, *files, **options):
    return list(zip(*kind.read(place(kind, root, *files), **options), strict=True))


def test_newsgroups(tmp_path):
    archive = {
        "20news-bydate-test/sci.med/7": b"caf\xe9\n",
        "20news-bydate-train/sci.med/10": b"ten",
        "20news-bydate-train/sci.med/9": b"nine",
        "20news-bydate-train/sci.med/.DS_Store": b"",
        "../escaped": b"",
    }
    assert rows(TwentyNewsgroups, tmp_path / "root", tarred(archive)) == [
        ("nine", "sci.med", "train"),
        ("ten", "sci.med", "train"),
        ("café\n", "sci.med", "test"),
    ]
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["20news-bydate.tar.gz"]


def story(number, split, topics, text, marked="YES"):
    listed = "".join(f"<D>{topic}</D>" for topic in topics)
    return (
        f'<REUTERS TOPICS="{marked}" LEWISSPLIT="{split}" OLDID="1" NEWID="{number}">\n'
        f"<TOPICS>{listed}</TOPICS><PLACES><D>usa</D></PLACES>\n{text}</REUTERS>\n"
    )


def test_reuters(tmp_path):
    plain = (
        "<TEXT>&#2;<TITLE>A &lt;B></TITLE><DATELINE>X</DATELINE><BODY>c&#5;d\n&#3;</BODY></TEXT>"
    )
    stories = [
        story(1, "TEST", ["earn"], '<TEXT TYPE="BRIEF">**<TITLE>Brief\n</TITLE>Blah</TEXT>'),
        story(10, "TRAIN", ["tin"], '<TEXT TYPE="UNPROC">&#2;\nRaw\n&#3;</TEXT>'),
        story(2, "TRAIN", ["earn"], plain),
        story(3, "TEST", ["tin"], plain),
        story(4, "TRAIN", ["earn", "tin"], plain),
        story(5, "NOT-USED", ["earn"], plain),
        story(6, "TRAIN", ["earn"], plain, marked="NO"),
        story(7, "TRAIN", ["rye"], plain),
    ]
    archive, text = tarred({"reut2-000.sgm": "".join(stories).encode()}), "A <B>\n\nc d"
    earn = [(text, "earn", "train"), ("Brief", "earn", "test")]
    assert rows(R8, tmp_path, archive) == earn
    tin = [("Raw", "tin", "train"), (text, "tin", "test")]
    assert rows(R52, tmp_path, archive) == [earn[0], tin[0], earn[1], tin[1]]


def test_ohsumed_takes_the_listed_abstracts(tmp_path):
    names = ["test/C01/0000001", "training/C02/0000002", "training/C01/0000003"]
    archive = tarred({f"ohsumed-first-20000-docs/{name}": name[-1].encode() for name in names})
    index = "".join(f"data/ohsumed_single_23/{name}\tsplit\tclass\n" for name in names[:2])
    assert rows(Ohsumed, tmp_path, archive, index.encode()) == [
        ("2", "C02", "train"),
        ("1", "C01", "test"),
    ]
    with pytest.raises(ValueError, match="1 listed abstracts are missing, such as test/C09/4"):
        rows(Ohsumed, tmp_path, archive, f"{index}data/test/C09/4\ttest\tC09".encode())


def test_twitter_loses_its_emoticons_unless_asked(tmp_path):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for label, text in (("positive", "tea &amp; cake :-)"), ("negative", "rain:(again")):
            archive.writestr(f"twitter_samples/{label}_tweets.json", json.dumps({"text": text}))
    root = place(Twitter, tmp_path, buffer.getvalue())
    assert Twitter.read(root)[:2] == (["tea & cake  ", "rain again"], ["pos", "neg"])
    assert Twitter(root, "all", keep_emoticons=True).texts == ["tea & cake :-)", "rain:(again"]


def test_emoticons_go_and_other_text_stays():
    assert remove_emoticons("a :) b >:(( c ;-P d : ( e (: f ::((").split() == [*"abcdef", ":"]
    kept = "note: details at http://t.co/x 10:30 (today)"
    assert remove_emoticons(kept) == kept


def test_tagmynews_has_a_fixed_stratified_test_fifth(tmp_path):
    lines = [f"q&amp;a {row}\tNone\t{'ab'[row % 2]}\r\n" for row in range(50)] + ["\tNone\ta\n"]
    found = rows(TagMyNews, tmp_path, "".join(lines).encode())
    assert [text for text, _, _ in found] == [f"q&a {row}" for row in range(50)]
    assert sorted(label for _, label, split in found if split == "test") == ["a"] * 5 + ["b"] * 5


@pytest.mark.parametrize("kind", [TwentyNewsgroups, R8, Twitter, TagMyNews])
@pytest.mark.parametrize(
    "data", [b"", b"<html>Moved</html>", tarred({"a": bytes(9999)})[:60]], ids=range(3)
)
def test_damaged_download_is_named(kind, data, tmp_path):
    with pytest.raises(ValueError, match=f"Cannot read .*{kind._sources[0].name}.*Delete it"):
        rows(kind, tmp_path, data)


def test_command_line_takes_a_name(tmp_path, monkeypatch, capsys):
    data = "".join(
        f"{text}\tNone\t{label}\n" for text, label in zip(*make_corpus(150), strict=True)
    )
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(list(arguments))
        return stop.value.code, capsys.readouterr()

    with serving({"news": data.encode()}) as (host, asked):
        monkeypatch.setattr(TagMyNews, "_sources", [source("n.tsv", data.encode(), f"{host}/news")])
        assert run("train", "TagMyNews", "--out", "tagmynews")[0] == 0
        scores = json.loads(run("evaluate", "tagmynews", "tagmynews", "--json")[1].out)
    assert (scores["num_texts"], scores["accuracy"], asked) == (30, 1.0, ["/news"])
    code, output = run("train", "r9", "--out", "model")
    assert (code, "one of 20ng, r8" in " ".join(output.err.split())) == (1, True)


def published(shared_data, name):
    with gzip.open(shared_data / "corpora" / f"{name}.jsonl.gz") as file:
        return [tuple(json.loads(line).values()) for line in file]


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("mr", []),
        ("r8", ["reuters/reuters21578.repacked.tar.gz"]),
        ("r52", ["reuters/reuters21578.repacked.tar.gz"]),
        ("snippets", ["snippets/snippets.txt"]),
        ("tagmynews", ["tagmynews/tagmynews.tsv"]),
    ],
)
def test_whole_real_source_gives_the_published_corpus(name, files, shared_data, tmp_path):
    kind, expected = datasets._BY_NAME[name], published(shared_data, name)
    found = rows(
        kind, tmp_path, *((shared_data / "upstream" / file).read_bytes() for file in files)
    )
    assert [row[: len(expected[0])] for row in found] == expected
    assert f"{len(found):,} " in kind.__doc__


@pytest.mark.parametrize(("name", "count"), [("20ng", 44), ("ohsumed", 46), ("twitter", 40)])
def test_real_sample_is_in_the_published_corpus_in_order(name, count, shared_data, tmp_path):
    (sample,) = (shared_data / "upstream" / name).glob("*.sample.*")
    files, options = [sample.read_bytes()], {"keep_emoticons": True} if name == "twitter" else {}
    if name == "ohsumed":
        with tarfile.open(sample) as archive:
            present = {member.split("/", 1)[-1] for member in archive.getnames()}
        index = (sample.parent / "ohsumed.txt").read_text().splitlines(keepends=True)
        files.append(
            "".join(x for x in index if x.split("\t")[0].split("/", 2)[2] in present).encode()
        )
    expected = published(shared_data, name)
    found = [
        row[: len(expected[0])]
        for row in rows(datasets._BY_NAME[name], tmp_path, *files, **options)
    ]
    remaining = iter(expected)
    assert [row for row in found if row not in remaining] == []
    assert len(found) == count


def test_no_real_tweet_keeps_its_label(shared_data):
    texts = [remove_emoticons(text) for text, _ in published(shared_data, "twitter")]
    assert [text for text in texts if re.search(r":-?\s?[()]", text)] == []


def test_addresses_and_checksums_are_the_listed_ones(shared_data):
    listed = json.loads((shared_data / "upstream" / "SOURCES.json").read_text())
    known = {entry["url"]: entry for group in listed.values() for entry in group["downloads"]}
    for kind in datasets._BY_NAME.values():
        for wanted in kind._sources:
            first, *_ = (known[url] for url in wanted.urls)
            sums = [f"{name}:{first[name]}" for name in ("sha256", "md5") if name in first]
            assert [wanted.checksum] == (sums or [None])


def test_real_snippets_share_one_builder_between_splits(shared_data, tmp_path):
    folder = tmp_path / "snippets" / "raw"
    folder.mkdir(parents=True)
    shutil.copy(shared_data / "upstream" / "snippets" / "snippets.txt", folder)
    train, test = Snippets(tmp_path), Snippets(tmp_path, split="test")
    assert (len(train), len(test), test.num_classes) == (10_060, 2_280, 8)
    assert (test.builder.words_, test.builder.topics_) == (
        train.builder.words_,
        train.builder.topics_,
    )
