"""TagMyNews."""

import html
from pathlib import Path

from pyg_stc._downloads.fetching import Download
from pyg_stc.datasets.benchmark import STCKA, Benchmark, lines_of, with_own_split
from pyg_stc.datasets.corpus import Corpus


class TagMyNews(Benchmark):
    """32,602 news titles in 7 sections. A fixed fifth is for testing, as no split is standard.

    Collected and labelled by Vitale, Ferragina and Scaiella (ECIR 2012). No terms are stated. The
    source is ``tagmynews.tsv``, from the STCKA repository, less its two empty titles.
    """

    _folder = "tagmynews"
    _sources = (
        Download(
            "tagmynews.tsv",
            (f"{STCKA}/dataset/tagmynews.tsv",),
            "sha256:99e7567fe8e3b27d7295b928b6905a9b572119aff9b9f7e3e7ee0d9d8c9b3a0d",
        ),
    )

    @classmethod
    def _parse(cls, paths: list[Path]) -> Corpus:
        rows = (line.split("\t") for line in lines_of(paths[0].read_bytes()))
        titles = [(html.unescape(title).strip(), label.strip()) for title, _, label in rows]
        return with_own_split([(title, label) for title, label in titles if title])
