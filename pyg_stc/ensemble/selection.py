"""Choosing the graph model, and the weight of first sentences."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pyg_stc.ensemble.folds import HeldOut, Trial
from pyg_stc.ensemble.mixing import GRAPH, stack
from pyg_stc.ensemble.recipe import Graph, Recipe
from pyg_stc.ensemble.self_training import can_self_train
from pyg_stc.scorers.base import Doubles
from pyg_stc.text.texts import Texts
from pyg_stc.text.tfidf import lead
from pyg_stc.training.data import TrainingData
from pyg_stc.training.run import Run
from pyg_stc.training.targets import class_counts, strata


class Choice(NamedTuple):
    trial: Trial
    prior: list[float]  # for the graph and then each partner
    reason: str


def _sample(texts: Texts, recipe: Recipe) -> Texts:
    return texts.take(slice(None, None, -(-len(texts) // recipe.sampled_texts)))


def choose_lead_weight(held: HeldOut, run: Run) -> float:
    """Weigh first sentences more, if the texts have several and that helps a quick model."""
    recipe, rules = held.recipe, held.data.rules
    has_lead = [bool(lead(text, rules)) for text in _sample(held.data.texts, recipe)]
    if np.mean(has_lead) < recipe.min_share_with_lead:
        return 0.0

    def loss(weight: float) -> float:
        trial = Trial(recipe.lead_probe.with_any(lead_weight=weight)).on(held.folds, run)
        return float(held.losses(trial.output().values[None], [recipe.partner_prior]).sum())

    return min((0.0, recipe.lead_weight), key=loss)


def shortlist(data: TrainingData, recipe: Recipe) -> tuple[list[Graph], str]:
    """Return the graphs to try, the favourite first, and why it is the favourite."""
    if len(recipe.graphs) < 2:
        return list(recipe.graphs), "it was asked for"
    words = np.median(np.diff(data.rules.tokenize(_sample(data.texts, recipe), False).text_ptr))
    labels = np.median(class_counts(data.targets, data.num_classes)[strata(data.targets)])
    few, short = labels < recipe.few_labels, words <= recipe.short_words
    reason = (
        f"the texts are {'short' if short else 'long'} and the labels {'few' if few else 'many'} "
        f"(a typical text has {words:,.0f} words, and its class {labels:,.0f} texts)"
    )
    graphs = sorted(recipe.graphs, key=lambda graph: graph.for_few_short_texts != (few and short))
    is_open = (few or short) and len(data.texts) <= recipe.max_texts_for_rival
    return graphs if is_open else graphs[:1], reason


def choose_graph(
    graphs: list[Graph],
    reason: str,
    held: HeldOut,
    partners: Callable[[], dict[str, Trial]],
    run: Run,
) -> Choice:
    """Try ``graphs`` beside the partners. Rivals that trail after half of the folds stop."""
    data, recipe = held.data, held.recipe
    is_informed = data.vectors is not None or data.pool is not None or can_self_train(data, recipe)
    trials, priors = {}, {}
    for graph in graphs:
        prior = graph.informed_prior if is_informed and graph.informed_prior else graph.prior
        trials[graph.scorer.title] = Trial(graph.scorer)
        priors[graph.scorer.title] = [prior.graph, *[prior.partner] * len(recipe.partners)]

    def losses_after(count: int, names: list[str]) -> dict[str, Doubles]:
        trials.update({name: trials[name].reported(held, count, run) for name in names})
        others = {name: trial.output(count) for name, trial in partners().items()}
        scores = {name: stack({GRAPH: trials[name].output(count)} | others) for name in names}
        return {name: held.first(count).losses(scores[name], priors[name]) for name in names}

    favourite, total = next(iter(trials)), len(held.folds)
    losses = losses_after(-(-total // 2), list(trials))
    if total > 1 and any(loss.sum() < losses[favourite].sum() for loss in losses.values()):
        losses = losses_after(total, list(trials))
    chosen, reason = choose(losses, reason, recipe.clear_lead)
    return Choice(trials[chosen].reported(held, total, run), priors[chosen], reason)


def choose(losses: dict[str, Doubles], reason: str, clear_lead: float) -> tuple[str, str]:
    """Return the first title in ``losses``, unless another's losses are clearly lower; and why."""
    favourite, best = next(iter(losses)), min(losses, key=lambda name: losses[name].sum())
    chosen, opening = favourite, f"Chose {favourite}, as {reason}."
    if is_clearly_lower(losses[best], losses[favourite], clear_lead):
        chosen, opening = best, f"Chose {best}, as it did clearly better, though {reason}."
    if not (count := len(losses[favourite])):
        return chosen, f"{opening} There were too few texts to check that."
    found = " and ".join(f"{loss.mean():.3f} with {name}" for name, loss in losses.items())
    return chosen, f"{opening} On {count:,} held-out texts, the Brier score was {found}."


def is_clearly_lower(losses: Doubles, others: Doubles, standard_errors: float) -> bool:
    """Compare the two text by text, in standard errors of their difference."""
    gain = others - losses
    return len(gain) > 1 and bool(
        gain.mean() > standard_errors * gain.std(ddof=1) / len(gain) ** 0.5
    )
