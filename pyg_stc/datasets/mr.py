"""The embedded movie review corpus."""

from pathlib import Path

from pyg_stc.datasets.benchmark import Benchmark
from pyg_stc.datasets.corpus import Corpus
from pyg_stc.io import read_texts

MR_FILE = Path(__file__).parent / "embedded" / "mr.jsonl.gz"


class MR(Benchmark):
    """10,662 sentences from movie reviews, "pos" or "neg": 7,108 to train on and 3,554 to test.

    Created and labelled by Bo Pang and Lillian Lee (ACL 2005), under CC BY 4.0. The split is by
    Tang et al. The source is the TextGCN repository; a copy ships with the package, so nothing is
    downloaded.
    """

    _folder = "mr"
    _sources = ()

    @classmethod
    def _parse(cls, paths: list[Path]) -> Corpus:
        table = read_texts(MR_FILE, encoding="utf-8")
        return Corpus(table.texts, [*map(str, table.labels or [])], table.splits or [])


def load_mr(split: str = "train") -> tuple[list[str], list[str]]:
    """The texts and labels of a split of ``MR``.

    Args:
        split: ``"train"`` or ``"test"``.
    """
    if split not in ("train", "test"):
        raise ValueError(f"split={split!r} is unknown. Use 'train' or 'test'.")
    texts, labels, _ = MR.read().select(split)
    return texts, labels
