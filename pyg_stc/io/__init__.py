"""Users' files: reading texts and labels, and writing predictions."""

from pyg_stc.io.texts import TextTable, read_texts

__all__ = ["TextTable", "read_texts"]
