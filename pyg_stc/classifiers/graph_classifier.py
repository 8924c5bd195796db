"""What the two graph classifiers share."""

import warnings
from typing import Any, Self

from pyg_stc.classifiers import presets
from pyg_stc.classifiers.base import Classifier
from pyg_stc.ensemble.mixing import GRAPH
from pyg_stc.text.inputs import check_choice


class GraphClassifier(Classifier):
    """A classifier with one graph model and nothing beside it."""

    @classmethod
    def from_preset(cls, name: str, **overrides: Any) -> Self:
        """Make a classifier with published settings.

        Args:
            name: ``"paper"`` for the equations as printed, or ``"reference"`` for their code.
            **overrides: Arguments of the constructor that replace or add to the preset's.
        """
        check_choice(presets.SETTINGS[cls._kind], preset=str(name))
        if name == "paper" and cls._kind in presets.PAPER_GAPS:
            warnings.warn(presets.PAPER_GAPS[cls._kind], stacklevel=2)
        return cls(**{**presets.SETTINGS[cls._kind][name], **overrides})

    @property
    def model_(self) -> Any:
        return self._graph.model

    @property
    def best_epoch_(self) -> int:
        return int(self._graph.progress.best_epoch)

    @property
    def _graph(self) -> Any:
        return self._ensemble.scorers[GRAPH]
