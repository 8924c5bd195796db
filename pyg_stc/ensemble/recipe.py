"""Every choice that ``TextClassifier`` makes, as named fields."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple

from pyg_stc.ensemble.calibration import CalibrationSettings
from pyg_stc.few_labels.settings import FewLabelSettings
from pyg_stc.scorers.base import Scorer
from pyg_stc.scorers.hypergat import HyperGATScorer
from pyg_stc.scorers.linear import LinearScorer
from pyg_stc.scorers.simplestc import SimpleSTCScorer
from pyg_stc.text.inputs import check_choice, check_count, check_number


class Prior(NamedTuple):
    """The factors on the scores before any validation. Few held-out texts move them little."""

    graph: float
    partner: float


class Graph(NamedTuple):
    """A graph model that may be chosen."""

    scorer: Scorer
    prior: Prior
    informed_prior: Prior | None = None  # if it has read vectors, a pool or unlabelled texts
    for_few_short_texts: bool = False  # the favourite there, and else the rival


@dataclass(frozen=True, kw_only=True)
class Recipe:
    # One of these is chosen. Beside the linear model, a longer or wider HyperGAT adds nothing.
    graphs: tuple[Graph, ...] = (
        Graph(
            HyperGATScorer(auto_epochs=4, auto_steps=350, embedding_dim=128, learning_rate=2e-3),
            Prior(0.5, 2.0),
        ),
        Graph(SimpleSTCScorer(), Prior(0.5, 4.0), Prior(1.3, 0.5), for_few_short_texts=True),
    )
    # All of these are mixed with it. They train on a second thread, so they must not seed torch.
    partners: tuple[Scorer, ...] = (LinearScorer(),)
    partner_prior: float = 3.0  # with no graph; an SVM's margins are about a third of logits

    few_labels: int = 100  # a class; with fewer, learning from the labels alone is weak
    short_words: int = 60  # a text; a longer one has sentences enough for a hypergraph
    max_texts_for_rival: int = 5000  # SimpleSTC's cost grows with the square of their number
    sampled_texts: int = 500  # enough to tell the texts' length, and whether they have titles

    held_out_share: float = 0.1  # as in both papers
    min_held_out: int = 300  # fewer calibrate badly, so small corpora take several folds
    max_held_out: int = 2000  # more calibrate no better
    num_folds: int = 4  # each still trains on three quarters of the texts
    clear_lead: float = 2.0  # standard errors by which a rival must win, as chance rarely does
    max_texts_for_refit: int = 40_000  # beyond, the held-out ones are too few to matter

    lead_weight: float = 2.0  # tried on first sentences, which are often titles
    min_share_with_lead: float = 0.5  # of texts with a second sentence, for that to be tried
    lead_probe: Scorer = field(default=LinearScorer(features=("words",)))  # quick, and decides it

    pseudo_label_ratio: float = 3.0  # all pseudo-labels' weight over all true labels' weight
    max_pseudo_labels: int = 20_000  # bounds the refit's time
    pseudo_label_prior: Prior = field(default=Prior(0.7, 3.0))  # partners have learned the graph's

    calibration: CalibrationSettings = field(default_factory=CalibrationSettings)
    smoothing: FewLabelSettings = field(default_factory=FewLabelSettings)

    def __post_init__(self) -> None:
        for one in fields(self):
            if one.type is int:
                check_count(1 + (one.name == "num_folds"), **{one.name: getattr(self, one.name)})
            elif one.type is float:
                check_number(**{one.name: getattr(self, one.name)})

    @property
    def scorers(self) -> dict[str, Scorer]:
        every = [*(graph.scorer for graph in self.graphs), *self.partners]
        return {scorer.kind: scorer for scorer in every}

    @property
    def has_plain_simplestc(self) -> bool:
        """Whether SimpleSTC may be chosen, and the user has set nothing of it."""
        return any(graph.scorer == SimpleSTCScorer() for graph in self.graphs)

    def only(self, model: str) -> "Recipe":
        """Keep the graph named ``model``, or the partner of that name alone, or all for "auto"."""
        check_choice(("auto", *self.scorers), model=model)
        graphs = tuple(graph for graph in self.graphs if model in ("auto", graph.scorer.kind))
        partners = self.partners if graphs else (self.scorers[model],)
        return replace(self, graphs=graphs, partners=partners)

    def with_graph_params(self, params: Mapping[str, Any]) -> "Recipe":
        """Apply ``params`` to the graphs that have all of them, and drop the other graphs."""
        graphs = tuple(
            graph._replace(scorer=graph.scorer.with_any(**params))
            for graph in self.graphs
            if params.keys() <= graph.scorer.settings().keys()
        )
        if params and not graphs:
            names = (
                " or ".join(graph.scorer.title for graph in self.graphs) or "a model with no graph"
            )
            raise ValueError(
                f"graph_params has {list(params)}, which are not all settings of {names}. Check "
                "their spelling and model=. Pass TextClassifier's own arguments to it directly."
            )
        return replace(self, graphs=graphs)

    def with_params(self, params: Mapping[str, Any]) -> "Recipe":
        """Change numbers by name. ``linear__passes`` is ``passes`` of the partner ``linear``."""
        parts: dict[str, Any] = {
            "": self,
            "calibration": self.calibration,
            "smoothing": self.smoothing,
        }
        parts |= {scorer.kind: scorer for scorer in self.partners}
        for key, value in params.items():
            owner, _, name = str(key).rpartition("__")
            old = getattr(parts.get(owner), name, None)
            if not isinstance(old, (int, float, Prior)) and not (owner and isinstance(old, tuple)):
                raise ValueError(
                    f"recipe_params has {key!r}, which is no setting. Use a field of "
                    "pyg_stc/ensemble/recipe.py, such as 'num_folds' or 'linear__max_cost'."
                )
            value = Prior(*value) if isinstance(old, Prior) else value
            parts[owner] = replace(parts[owner], **{name: value})
        partners = tuple(parts[scorer.kind] for scorer in self.partners)
        nested = {name: parts[name] for name in ("calibration", "smoothing")}
        recipe: Recipe = replace(parts[""], partners=partners, **nested)
        return recipe
