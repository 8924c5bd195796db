"""Scoring with TextING, over a graph of each text's words."""

from dataclasses import dataclass
from typing import Any

from pyg_stc.classifiers._scorers.per_text.window import WindowScorer
from pyg_stc.classifiers._settings import Count, Share, accepted
from pyg_stc.models import TextING


@dataclass(kw_only=True, eq=False)
class TextINGScorer(WindowScorer):
    kind, title = "texting", "TextING"

    freeze_vectors: bool = True
    vector_length: float = 8.0
    hidden_channels: Count = 96
    num_steps: Count = 2
    dropout: Share = 0.5
    input_dropout: Share = 0.2
    edge_dropout: Share = 0.2
    learning_rate: float = 0.005
    auto_epochs: Count = 14

    def new_network(self, builder: Any, num_classes: int, settings: dict[str, Any]) -> TextING:
        return TextING(len(builder.words_), num_classes, **accepted(TextING, settings))
