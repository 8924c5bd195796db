"""A prediction's evidence, as data, as a page and in a terminal."""

from pyg_stc.explain.evidence import Hyperedge, Link, Neighbor, Word
from pyg_stc.explain.explanation import Explanation

__all__ = ["Explanation", "Hyperedge", "Link", "Neighbor", "Word"]
