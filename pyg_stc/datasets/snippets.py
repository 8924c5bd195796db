"""Web search snippets."""

from pathlib import Path

from pyg_stc._downloads.fetching import Download
from pyg_stc.datasets.benchmark import STCKA, Benchmark, lines_of
from pyg_stc.datasets.corpus import Corpus

_TRAINING_LINES = 10_060


class Snippets(Benchmark):
    """12,340 search snippets in 8 domains: 10,060 to train on and 2,280 to test.

    Collected and labelled by Phan, Nguyen and Horiguchi (WWW 2008). No terms are stated. The source
    is ``snippets.txt``, from the STCKA repository. The texts have no capitals or sentences.
    """

    _folder = "snippets"
    _sources = (
        Download(
            "snippets.txt",
            (f"{STCKA}/dataset/snippets.txt",),
            "sha256:39998438b25f501fb8361afbc4f01668f2efc2899ecae843edf5526fb816e093",
        ),
    )

    @classmethod
    def _parse(cls, paths: list[Path]) -> Corpus:
        rows = (line.strip().rsplit(" ", 1) for line in lines_of(paths[0].read_bytes()))
        return Corpus._of(
            (text.strip(), label, "train" if row < _TRAINING_LINES else "test")
            for row, (text, label) in enumerate(rows)
        )
