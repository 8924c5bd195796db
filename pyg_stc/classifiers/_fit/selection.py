"""Choosing the graph model, and the weight of first sentences."""

import warnings
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pyg_stc.classifiers._fit import pseudo_labels
from pyg_stc.classifiers._fit.ensemble import GRAPH
from pyg_stc.classifiers._fit.folds import HeldOut, Trial, scores_of
from pyg_stc.classifiers._fit.recipe import AUTO, Recipe
from pyg_stc.classifiers._scorers.base import Doubles
from pyg_stc.classifiers._scorers.linear.scorer import LinearScorer
from pyg_stc.classifiers._scorers.prototypes.scorer import PrototypeScorer
from pyg_stc.classifiers._settings import updated, values
from pyg_stc.classifiers._training.data import TrainingData
from pyg_stc.classifiers._training.progress import FEWEST_SCORED
from pyg_stc.classifiers._training.run import Run
from pyg_stc.classifiers._training.targets import class_counts, strata
from pyg_stc.text.texts import Texts
from pyg_stc.text.tfidf import first_sentence


def list_candidates(data: TrainingData, recipe: Recipe, run: Run) -> tuple[Recipe, str]:
    """Keep the graph models that are worth trying, the preferred one first, and say why."""
    graphs, reason, prototypes = list(recipe.graphs), "it was asked for", False
    if run.processes.size > 1:
        graphs = [graph for graph in graphs if graph.can_share_processes]
        if not graphs or data.descriptions:
            raise ValueError("This model trains in one process. Start it without torchrun.")
    elif _suits_prototypes(data, recipe):
        given = {"descriptions": data.descriptions, "labels": data.texts}
        counts = " and ".join(f"{len(own):,} {name}" for name, own in given.items() if own)
        reason = f"there are {counts} beside {len(data.unlabeled):,} unlabelled texts"
        graphs, prototypes = [PrototypeScorer(**values(recipe.smoothing))], True
    if len(graphs) > 1:
        words = np.median(np.diff(data.rules.tokenize(_sample(data, recipe), False).text_ptr))
        labels = np.median(class_counts(data.targets, data.num_classes)[strata(data.targets)])
        few, short = labels < recipe.few_labels, words <= recipe.short_words
        reason = (
            f"the texts are {'short' if short else 'long'} and the labels "
            f"{'few' if few else 'many'} (a typical text has {words:,.0f} words, and its class "
            f"{labels:,.0f} texts)"
        )
        graphs.sort(key=lambda graph: (graph.kind == AUTO[-1]) != (few and short))
        if not (few or short) or len(data.texts) > recipe.max_texts_for_rival:
            del graphs[1:]
    for name, remedy in (("pool", "SimpleSTC"), ("vectors", "a graph model that takes them")):
        if getattr(data, name) is not None and not any(graph.reads(name) for graph in graphs):
            warnings.warn(
                f"The {name} will not be used. Leave out {name}=, or ask for {remedy} with model=.",
                stacklevel=5,
            )
    recipe = replace(recipe, graphs=tuple(graphs), prototypes=prototypes)
    return recipe, reason if graphs else "Used the linear model alone, as asked."


def is_misled_by_shared_text(data: TrainingData, recipe: Recipe) -> bool:
    """Many labels show by themselves what counts, unless the graph's groups decide."""
    few = len(data.texts) < recipe.few_labels * data.num_classes
    return recipe.drops_shared_text and (few or _suits_prototypes(data, recipe))


def _suits_prototypes(data: TrainingData, recipe: Recipe) -> bool:
    """Whether the text graph's prototypes suit ``data``. Descriptions can take no other model."""
    is_pretrained = data.encoder is not None or data.vectors is not None
    if data.descriptions and not recipe.prototypes:
        raise ValueError(
            "Descriptions are learned on a text graph of their own. Use TextClassifier, leave out "
            "model=, graph_params= and pool=, and pass a pool's texts as unlabeled=."
        )
    if data.descriptions and not is_pretrained:
        raise ValueError(
            "Learning from class names needs to know what words mean. Supply an encoder, such as "
            "encoder='all-MiniLM-L6-v2', or word vectors with vectors=."
        )
    if not recipe.prototypes or not is_pretrained:
        return False
    fits = len(data.texts) <= min(len(data.unlabeled), recipe.smoothing.max_nodes)
    is_open = len(recipe.graphs) > 1 and not data.labels.is_multi_label
    return bool(data.descriptions) or (fits and is_open)


def _sample(data: TrainingData, recipe: Recipe) -> Texts:
    return data.texts.take(slice(None, None, -(-len(data.texts) // recipe.sampled_texts)))


def with_lead_weight(held: HeldOut, run: Run) -> Recipe:
    """Settle each ``lead_weight`` of ``None``: first sentences count more if that helps an SVM."""
    recipe, chosen = held.recipe, 0.0
    scorers = [recipe.linear, *recipe.graphs]
    is_open = [getattr(scorer, "lead_weight", 0) is None for scorer in scorers]

    def loss(weight: float) -> float:
        trial = Trial(LinearScorer(features=("words",), lead_weight=weight)).on(held.folds, run)
        return float(held.losses(trial.output().values[None], [LinearScorer.logit_scale]).sum())

    if any(is_open) and len(held.targets) and not recipe.prototypes:
        found = [first_sentence(text, held.data.rules) for text in _sample(held.data, recipe)]
        if np.mean([*map(bool, found)]) >= recipe.min_share_with_lead:
            chosen = min((0.0, recipe.lead_weight), key=loss)
    linear, *graphs = (
        updated(scorer, {"lead_weight": chosen}) if wanted else scorer
        for scorer, wanted in zip(scorers, is_open, strict=True)
    )
    return updated(recipe, {"linear": linear, "graphs": tuple(graphs)})


def choose_graph(
    held: HeldOut, reason: str, linear: Callable[[], dict[str, Trial]], run: Run
) -> tuple[Trial, list[float], str]:
    """Try the graph models. If the preferred one leads after half of the folds, the others stop.

    Returns:
        The chosen model's trial, the prior of its mix with the linear model, and the reason.
    """
    data, recipe = held.data, held.recipe
    is_informed = data.vectors is not None or data.pool is not None
    is_informed |= pseudo_labels.are_wanted(data, recipe)
    trials = {graph.title: Trial(graph) for graph in recipe.graphs}
    priors = {
        graph.title: list(graph.prior(is_informed)) if recipe.linear else [graph.logit_scale]
        for graph in recipe.graphs
    }

    def losses_after(count: int) -> dict[str, Doubles]:
        trials.update({name: trial.reported(held, count, run) for name, trial in trials.items()})
        scores = {name: scores_of({GRAPH: trials[name]} | linear(), count) for name in trials}
        return {name: held.first(count).losses(scores[name], priors[name]) for name in trials}

    preferred, total = next(iter(trials)), len(held.folds)
    losses = losses_after(-(-total // 2))
    if total > 1 and any(loss.sum() < losses[preferred].sum() for loss in losses.values()):
        losses = losses_after(total)
    chosen, reason = choose(losses, reason, recipe.clear_lead)
    return trials[chosen].reported(held, total, run), priors[chosen], reason


def choose(losses: dict[str, Doubles], reason: str, margin: float) -> tuple[str, str]:
    """Return the first title in ``losses``, unless another's losses are clearly lower; and why."""
    preferred, best = next(iter(losses)), min(losses, key=lambda name: losses[name].sum())
    chosen, opening = preferred, f"Chose {preferred}, as {reason}."
    if is_clearly_lower(losses[best], losses[preferred], margin):
        chosen, opening = best, f"Chose {best}, as it did clearly better, though {reason}."
    if (count := len(losses[preferred])) < FEWEST_SCORED:
        return chosen, f"{opening} Too few texts were held out to check that well."
    found = " and ".join(f"{loss.mean():.3f} with {name}" for name, loss in losses.items())
    return chosen, f"{opening} On {count:,} held-out texts, the Brier score was {found}."


def is_clearly_lower(losses: Doubles, others: Doubles, standard_errors: float) -> bool:
    """Compare the two text by text, in standard errors of their difference."""
    gain = others - losses
    return len(gain) > 1 and bool(
        gain.mean() > standard_errors * gain.std(ddof=1) / len(gain) ** 0.5
    )
