"""The ``pyg-stc`` command. Commands import torch only when they run, so that help is quick."""

from pyg_stc.cli.app import main

__all__ = ["main"]
