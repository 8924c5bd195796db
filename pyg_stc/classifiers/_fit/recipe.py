"""Every choice that a fit makes, as named fields. ``docs/api/recipe.md`` describes them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pyg_stc._utils.links import Links
from pyg_stc.classifiers._fit.calibration import CalibrationSettings
from pyg_stc.classifiers._scorers.base import Prior, Scorer
from pyg_stc.classifiers._scorers.linear.scorer import LinearScorer
from pyg_stc.classifiers._scorers.links.scorer import LinkScorer
from pyg_stc.classifiers._scorers.per_text.user import UserScorer
from pyg_stc.classifiers._scorers.prototypes.smoothing import SmoothingSettings
from pyg_stc.classifiers._scorers.table import GRAPH_MODELS
from pyg_stc.classifiers._settings import Count, Share, accepted, check, updated, values
from pyg_stc.classifiers.graph_model import GraphModel
from pyg_stc.text.inputs import check_choice, check_count

AUTO = ("hypergat", "simplestc")  # what "auto" tries. The last is preferred for few short texts.


@dataclass(kw_only=True)
class Recipe:
    graphs: tuple[Scorer, ...] = ()  # the candidates, of which one is chosen
    linear: LinearScorer | None = field(default_factory=LinearScorer)
    links: LinkScorer | None = None
    prototypes: bool = True  # whether they may serve, and once the candidates are listed, do
    smoothing: SmoothingSettings = field(default_factory=SmoothingSettings)  # of their graph
    drops_shared_text: bool = True  # the papers' models read every word

    few_labels: Count = 100
    short_words: Count = 60
    max_texts_for_rival: Count = 5000
    sampled_texts: Count = 500
    clear_lead: float = 2.0

    validation_fraction: Share | None = None  # one such split, in place of the next four
    held_out_share: float = 0.1
    min_held_out: Count = 300
    max_held_out: Count = 2000
    num_folds: Count = 4
    max_texts_for_refit: int = 40_000

    lead_weight: float = 2.0
    min_share_with_lead: float = 0.5

    pseudo_label_ratio: float = 3.0
    max_pseudo_labels: Count = 20_000
    pseudo_label_prior: Prior = field(default=Prior(0.7, 3.0))

    calibrate: bool = True
    calibration: CalibrationSettings = field(default_factory=CalibrationSettings)

    def checked(self) -> "Recipe":
        for settings in (self, *self.graphs):
            check(settings)
        check_count(2, num_folds=self.num_folds)
        return self


def graph_recipe(scorer: type[Scorer], params: Mapping[str, Any]) -> Recipe:
    """The recipe of a graph classifier: one model, one split, and no refit."""
    return Recipe(
        graphs=(scorer(**accepted(scorer, params)),),
        linear=None,
        prototypes=False,
        drops_shared_text=False,
        validation_fraction=params["validation_fraction"],
        max_texts_for_refit=0,
        calibrate=params["calibrate"],
        calibration=CalibrationSettings(class_prior_spread=0.0),
    ).checked()


def text_recipe(params: Mapping[str, Any]) -> Recipe:
    """The recipe that the arguments of a ``TextClassifier`` describe."""
    for name in ("graph_params", "recipe_params"):
        if not isinstance(params[name], Mapping | None):
            raise ValueError(f"{name} is {params[name]!r:.60}. Pass a dict of settings by name.")
    model, graph_params = params["model"], dict(params["graph_params"] or {})
    check_choice((True, False), linear=params["linear"])
    if model == "linear" and not params["linear"]:
        raise ValueError("model='linear' and linear=False leave no model. Drop one.")
    recipe = _with_params(Recipe(), params["recipe_params"] or {})
    if model not in ("auto", "simplestc") or graph_params or params["pool"] is not None:
        recipe.prototypes = False
    for name in graph_params.keys() & {"validation_fraction", "calibrate"}:
        setattr(recipe, name, graph_params.pop(name))
    graphs = _candidates(model)
    if params["linear"]:
        graphs = [updated(graph.beside_linear(), {"lead_weight": None}) for graph in graphs]
    suited = [graph for graph in graphs if graph_params.keys() <= values(graph).keys()]
    if graph_params and not suited:
        titles = " or ".join(graph.title for graph in graphs) or "a model with no graph"
        raise ValueError(
            f"graph_params has {list(graph_params)}, which are not all settings of {titles}. Check "
            "their spelling and model=. Pass TextClassifier's own arguments to it directly."
        )
    recipe.graphs = tuple(updated(graph, graph_params) for graph in suited)
    if names := Links.of(params["links"], params["link_separator"]).names:
        recipe.links = LinkScorer(names=names, trust=[0.0] * len(names))
    recipe.linear = recipe.linear if params["linear"] else None
    return recipe.checked()


def _candidates(model: Any) -> list[Scorer]:
    if isinstance(model, GraphModel):
        return [UserScorer(**values(model))]
    if not isinstance(model, str):
        raise ValueError(
            f"model is a {type(model).__name__}. Pass the name of a model, or your own as "
            "GraphModel(builder, make_module)."
        )
    check_choice(("auto", *GRAPH_MODELS, "linear"), model=model)
    names = {"auto": AUTO, "linear": ()}.get(model, (model,))
    return [GRAPH_MODELS[name]() for name in names]


def _with_params(recipe: Recipe, params: Mapping[str, Any]) -> Recipe:
    """Change numbers by name. ``linear__passes`` is ``passes`` of the field ``linear``."""
    for key, value in params.items():
        part, _, name = str(key).rpartition("__")
        owner: Any = getattr(recipe, part, None) if part else recipe
        if not hasattr(owner, "__dataclass_fields__") or name not in number_names(owner):
            gone = " The method's own were removed, so leave them out." * (part == "smoothing")
            raise ValueError(
                f"recipe_params has {key!r}, which is no setting.{gone} The "
                "manual's page 'Recipe settings' lists them, such as 'num_folds'."
            )
        changed = updated(owner, {name: Prior(*value) if name == "pseudo_label_prior" else value})
        recipe = updated(recipe, {part: changed}) if part else changed
    return recipe


def number_names(settings: Any) -> set[str]:
    parts = {"graphs", "linear", "links", "smoothing", "calibration"}
    return values(settings).keys() - parts - {"prototypes", "drops_shared_text"}
