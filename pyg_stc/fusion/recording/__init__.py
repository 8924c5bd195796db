"""The torch functions that are known to be row-wise and pure, each as a node of an expression.

A handler takes a ``Recorder`` and then the function's own arguments. If those do not fit, or the
handler raises, the function runs on real tensors, and so gives torch's own values and errors.
"""

from pyg_stc.fusion.recording import pointwise, shapes, within_rows
from pyg_stc.fusion.recording.registry import HANDLERS, functions_named, require

__all__ = ["HANDLERS", "functions_named", "pointwise", "require", "shapes", "within_rows"]
