"""The embedded corpus, and ways to split labelled texts."""

from pyg_stc.datasets.mr import load_mr

__all__ = ["load_mr"]
