"""20 Newsgroups."""

from pathlib import Path

from pyg_stc._downloads.fetching import Download, tar_members
from pyg_stc.datasets.benchmark import Benchmark
from pyg_stc.datasets.corpus import Corpus

_SPLITS = {"20news-bydate-train": "train", "20news-bydate-test": "test"}


class TwentyNewsgroups(Benchmark):
    """18,846 posts in 20 newsgroups, with their headers: 11,314 to train on and 7,532 to test.

    Collected by Ken Lang, and split by date by Jason Rennie. No terms are stated. The source is
    ``20news-bydate.tar.gz``, from scikit-learn's mirror or Rennie's page.
    """

    _folder = "20ng"
    _sources = (
        Download(
            "20news-bydate.tar.gz",
            (
                "https://ndownloader.figshare.com/files/5975967",
                "http://qwone.com/~jason/20Newsgroups/20news-bydate.tar.gz",
            ),
            "sha256:8f1b2514ca22a5ade8fbb9cfa5727df95fa587f4c87b786e15c759fa66d95610",
        ),
    )

    @classmethod
    def _parse(cls, paths: list[Path]) -> Corpus:
        posts = [
            (_SPLITS[parts[-3]], parts[-2], int(parts[-1]), data.decode("latin-1"))
            for parts, data in tar_members(paths[0])
            if len(parts) >= 3 and parts[-3] in _SPLITS and parts[-1].isdigit()
        ]
        posts.sort(key=lambda post: (post[0] == "test", *post[1:3]))
        return Corpus._of((text, group, split) for split, group, _, text in posts)
