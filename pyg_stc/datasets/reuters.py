"""R8 and R52, the single-topic stories of Reuters-21578."""

import html
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pyg_stc._downloads.fetching import Download, tar_members
from pyg_stc.datasets.benchmark import Benchmark
from pyg_stc.datasets.corpus import Corpus

_R8_TOPICS = {"acq", "crude", "earn", "grain", "interest", "money-fx", "ship", "trade"}
_STORY = re.compile(
    r'<REUTERS TOPICS="YES" LEWISSPLIT="(TRAIN|TEST)"[^>]* NEWID="(\d+)">(.*?)</REUTERS>', re.DOTALL
)


class Story(NamedTuple):
    split: str
    number: int
    topics: list[str]
    text: str


def _element(name: str, markup: str) -> str:
    found = re.search(rf"<{name}\b[^>]*>(.*?)</{name}>", markup, re.DOTALL)
    return found[1] if found else ""


def _plain(markup: str) -> str:
    return html.unescape(re.sub(r"&#\d+;", " ", markup)).strip()


def stories(archive: Path) -> Iterator[Story]:
    """The stories of the ModApte split, each with all its topics."""
    for parts, data in tar_members(archive):
        markup = data.decode("latin-1") if parts[-1].endswith(".sgm") else ""
        for split, number, story in _STORY.findall(markup):
            names = ["TEXT"] if '<TEXT TYPE="UNPROC">' in story else ["TITLE", "BODY"]
            text = "\n\n".join(filter(None, (_plain(_element(name, story)) for name in names)))
            topics = re.findall(r"<D>(.*?)</D>", _element("TOPICS", story))
            yield Story(split.lower(), int(number), topics, text)


class _Reuters(Benchmark):
    _folder = "reuters"
    _sources = (
        Download(
            "reuters21578.tar.gz",
            (
                "https://archive.ics.uci.edu/ml/machine-learning-databases/reuters21578-mld/"
                "reuters21578.tar.gz",
            ),
            "sha256:3bae43c9b14e387f76a61b6d82bf98a4fb5d3ef99ef7e7075ff2ccbcf59f9d30",
        ),
    )

    @classmethod
    def _topics(cls, single: list[Story]) -> set[str]:
        """Those with both a training and a test story."""
        train, test = (
            {story.topics[0] for story in single if story.split == split}
            for split in ("train", "test")
        )
        return train & test

    @classmethod
    def _parse(cls, paths: list[Path]) -> Corpus:
        single = [story for story in stories(paths[0]) if len(story.topics) == 1]
        single.sort(key=lambda story: (story.split == "test", story.number))
        kept = cls._topics(single)
        return Corpus._of((s.text, s.topics[0], s.split) for s in single if s.topics[0] in kept)


class R52(_Reuters):
    """9,100 news stories on 52 topics: 6,532 to train on and 2,568 to test.

    From "Reuters-21578, Distribution 1.0" by David Lewis, written and labelled at Reuters Ltd. and
    Carnegie Group; the subset is Ana Cardoso-Cachopo's. For research only. The source is
    ``reuters21578.tar.gz``, from the UCI repository. A text is title, blank line and body.
    """


class R8(_Reuters):
    """7,674 news stories on 8 topics: 5,485 to train on and 2,189 to test.

    From "Reuters-21578, Distribution 1.0" by David Lewis, written and labelled at Reuters Ltd. and
    Carnegie Group; the subset is Ana Cardoso-Cachopo's. For research only. The source is that of
    ``R52``, and one download serves both.
    """

    @classmethod
    def _topics(cls, single: list[Story]) -> set[str]:
        return _R8_TOPICS
