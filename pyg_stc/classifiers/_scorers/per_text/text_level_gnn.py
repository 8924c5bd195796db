"""Scoring with Text-level GNN, over a graph of each text's words."""

from dataclasses import dataclass
from typing import Any, Literal

from pyg_stc.classifiers._scorers.per_text.window import WindowScorer
from pyg_stc.classifiers._settings import Count, Share, accepted
from pyg_stc.classifiers._training.data import Context
from pyg_stc.graphs import WindowGraphBuilder
from pyg_stc.models import TextLevelGNN


@dataclass(kw_only=True, eq=False)
class TextLevelGNNScorer(WindowScorer):
    kind, title = "textlevelgnn", "Text-level GNN"

    window: Count = 7
    min_count: Count | Literal["auto"] = "auto"
    min_pair_count: Count = 2
    stem: bool = True
    dropout: Share = 0.5
    word_rate: float = 5.0
    label_smoothing: Share = 0.0
    auto_epochs: Count = 8

    def new_builder(self, context: Context) -> WindowGraphBuilder:
        builder = super().new_builder(context)
        builder.self_loops = True
        return builder

    def new_network(self, builder: Any, num_classes: int, settings: dict[str, Any]) -> TextLevelGNN:
        sizes = len(builder.words_), builder.num_pairs_, num_classes
        return TextLevelGNN(*sizes, **accepted(TextLevelGNN, settings))
