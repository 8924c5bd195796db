"""The embedded corpus, and ways to split labelled texts."""

from pyg_stc.datasets.mr import load_mr
from pyg_stc.datasets.splits import k_shot_split

__all__ = ["k_shot_split", "load_mr"]
