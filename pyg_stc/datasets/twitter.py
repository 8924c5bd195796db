"""NLTK's sample of tweets."""

import html
import json
import re
import zipfile
from pathlib import Path

from pyg_stc._downloads.fetching import Download, Root
from pyg_stc.datasets.benchmark import Benchmark, lines_of, with_own_split
from pyg_stc.datasets.builders import Builder
from pyg_stc.datasets.corpus import Corpus
from pyg_stc.datasets.text_dataset import Transform

_EMOTICON = re.compile(
    r"[<>]?[:;=][-o*']?\s?(?:[()]+|[\[\]DPpd]+(?!\w))"  # eyes, perhaps a nose, and a mouth
    r"|[()]+[-']?[:;=]"
)


def remove_emoticons(text: str) -> str:
    """Taking one away can leave another, as in ``::((``."""
    while (cleaned := _EMOTICON.sub(" ", text)) != text:
        text = cleaned
    return text


class Twitter(Benchmark):
    """10,000 tweets, "pos" or "neg". No split is standard, so a fixed fifth is test.

    Collected by the NLTK project and labelled by their emoticons, under the Twitter Developer
    Agreement. The source is NLTK's ``twitter_samples.zip``. The emoticons give the label away, so
    they are removed unless ``keep_emoticons`` is set.
    """

    _folder = "twitter"
    _sources = (
        Download(
            "twitter_samples.zip",
            (
                "https://raw.githubusercontent.com/nltk/nltk_data/"
                "5db857e6f7df11eabb5e5665836db9ec8df07e28/packages/corpora/twitter_samples.zip",
            ),
            "md5:02fc79b5adc0357bc1e14747246fd3c1",
        ),
    )

    def __init__(
        self,
        root: Root = None,
        split: str = "train",
        *,
        keep_emoticons: bool = False,
        builder: Builder | None = None,
        transform: Transform = None,
    ) -> None:
        self.keep_emoticons = keep_emoticons
        super().__init__(root, split, builder=builder, transform=transform)

    @classmethod
    def read(cls, root: Root = None, *, keep_emoticons: bool = False) -> Corpus:
        """All ``texts``, ``labels`` and ``splits``, without building any graph.

        Return all texts and labels, without building any graph.
        """
        corpus = super().read(root)
        if keep_emoticons:
            return corpus
        return corpus._replace(texts=[*map(remove_emoticons, corpus.texts)])

    def _corpus(self, root: Root) -> Corpus:
        return self.read(root, keep_emoticons=self.keep_emoticons)

    @classmethod
    def _parse(cls, paths: list[Path]) -> Corpus:
        with zipfile.ZipFile(paths[0]) as archive:
            tweets = [
                (html.unescape(json.loads(line)["text"]), mood[:3])
                for mood in ("positive", "negative")
                for line in lines_of(archive.read(f"twitter_samples/{mood}_tweets.json"))
            ]
        # The split is drawn without the emoticons, so that copies stay together either way.
        corpus = with_own_split([(remove_emoticons(text), label) for text, label in tweets])
        return corpus._replace(texts=[text for text, _ in tweets])
