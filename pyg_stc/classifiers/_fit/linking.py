"""Adding the links to the text's scorers, each as far as the held-out rows bear it out.

A held-out row is read as a new one is. It is in no hyperedge, so its label cannot come back to it.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from pyg_stc.classifiers._fit.calibration import Calibration
from pyg_stc.classifiers._fit.ensemble import LINKS, Ensemble, Validation, stack
from pyg_stc.classifiers._fit.folds import HeldOut, Trial, scores_of
from pyg_stc.classifiers._fit.link_trust import HeldOutMessages
from pyg_stc.classifiers._fit.metrics import score_labels, score_links
from pyg_stc.classifiers._scorers.base import Fitted, Output
from pyg_stc.classifiers._scorers.links.scorer import FittedLinks
from pyg_stc.classifiers._training.data import TrainingData
from pyg_stc.classifiers._training.run import Run
from pyg_stc.classifiers._training.targets import Targets


def with_links(
    ensemble: Ensemble, held: HeldOut, trials: Mapping[str, Trial], run: Run
) -> Ensemble:
    if (scorer := held.recipe.links) is None:
        return ensemble
    if not len(held.targets):
        remark = "No labelled row could be held out to weigh the links, so they are left out."
        return _remarked(ensemble, remark, run)
    run.reporter.say("Weighing the links")
    calibration = ensemble.validation.calibration
    folds = [
        _with_logits(fold, {name: one.models[k] for name, one in trials.items()}, calibration, held)
        for k, fold in enumerate(held.folds)
    ]
    # Unlabelled rows pass messages on only once it is known which links to trust.
    for _ in range(2 if folds[0].unlabeled else 1):
        models = [scorer.fit(fold, run) for fold in folds]
        messages = HeldOutMessages.of(models, held, calibration, scores_of(trials))
        scorer = messages.trusting(scorer)
    messages.warn_if_given_away(scorer)
    ensemble = _remarked(ensemble, messages.verdict(scorer), run)
    if not any(scorer.trust):
        return ensemble
    # Messages pass as they did in the folds, for which the weights were found.
    whole = models[0].scorer.fit(_with_logits(held.whole, ensemble.scorers, calibration, held), run)
    return _joined(ensemble, whole.weighted(scorer), messages.output(scorer), trials, held.targets)


def _joined(
    ensemble: Ensemble,
    links: FittedLinks,
    told: Output,
    trials: Mapping[str, Trial],
    targets: Targets,
) -> Ensemble:
    """The text's calibration stays as it is, so a row without links is scored as before."""
    alone = ensemble.validation.calibration
    linked = replace(alone, weights=np.append(alone.weights, 1))
    outputs = {name: trial.output() for name, trial in trials.items()}
    chosen = linked.decide(
        linked.probabilities(stack(outputs | {LINKS: told}, links.scorer.text_weight))
    )
    with_them, without = (
        (own == targets).reshape(len(targets), -1).all(1)
        for own in (chosen, alone.decide(alone.probabilities(stack(outputs))))
    )
    return replace(
        ensemble,
        scorers=ensemble.scorers | {LINKS: links},
        validation=Validation(linked, score_labels(targets, chosen), ensemble.validation.usual_top),
        by_scorer=ensemble.by_scorer or dict.fromkeys(trials, ensemble.validation),
        link_scores=score_links(with_them, without, ~told.is_empty),
    )


def _with_logits(
    data: TrainingData, models: Mapping[str, Fitted], calibration: Calibration, held: HeldOut
) -> TrainingData:
    """Keep the unlabelled rows that have links, with what ``models`` make of their texts."""
    drawn = data.sample_unlabeled(held.recipe.max_pseudo_labels)
    texts = drawn.take(np.flatnonzero([*map(any, drawn.links)]))
    outputs = {name: model.scores(texts) for name, model in models.items() if texts}
    logits = calibration.logits(stack(outputs)) if texts else None
    return replace(data, unlabeled=texts, unlabeled_logits=logits)


def _remarked(ensemble: Ensemble, remark: str, run: Run) -> Ensemble:
    run.reporter.say(remark)
    return replace(ensemble, reason=f"{ensemble.reason} {remark}")
