"""The torch functions that are known to be row-wise and pure, each as a node of an expression.

A handler takes a ``Recorder``, the function, and then the function's own arguments. For a case that
``tests/fusion/function_table.py`` does not prove, it raises ``UnsupportedError``. The function then
runs on real tensors, and so gives torch's own values and errors.
"""

from pyg_stc.fusion.recording import pointwise, shapes, within_rows
from pyg_stc.fusion.recording.axes import on_any_axis
from pyg_stc.fusion.recording.registry import HANDLERS, functions_named, if_it_binds

__all__ = [
    "HANDLERS",
    "functions_named",
    "if_it_binds",
    "on_any_axis",
    "pointwise",
    "shapes",
    "within_rows",
]
