"""Timing this package against PyG: ``compare`` for your model, and ``pyg-stc benchmark``."""

from pyg_stc.benchmark.comparison import Comparison, Timing, compare

__all__ = ["Comparison", "Timing", "compare"]
