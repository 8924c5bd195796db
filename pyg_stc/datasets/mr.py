"""The embedded movie review corpus."""

from pathlib import Path

from pyg_stc.io import read_texts

MR_FILE = Path(__file__).parent / "embedded" / "mr.jsonl.gz"


def load_mr(split: str = "train") -> tuple[list[str], list[str]]:
    """The texts and labels (``"pos"`` or ``"neg"``) of MR: 7,108 to train on and 3,554 to test.

    Sentences from movie reviews, created and labelled by Bo Pang and Lillian Lee (ACL 2005), under
    CC BY 4.0. The split is by Tang et al. It ships with the package, so nothing is downloaded.
    """
    if split not in ("train", "test"):
        raise ValueError(f"split={split!r} is unknown. Use 'train' or 'test'.")
    table = read_texts(MR_FILE, encoding="utf-8")
    assert table.labels is not None
    assert table.splits is not None
    rows = [row for row, name in enumerate(table.splits) if name == split]
    return [table.texts[row] for row in rows], [str(table.labels[row]) for row in rows]
