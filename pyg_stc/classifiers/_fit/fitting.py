"""The steps of every fit, from training data to an ``Ensemble``."""

from dataclasses import dataclass, field, replace
from functools import partial

from pyg_stc.classifiers._fit import pseudo_labels, selection
from pyg_stc.classifiers._fit.ensemble import GRAPH, LINEAR, Ensemble, Validation
from pyg_stc.classifiers._fit.familiarity import ClassCentres
from pyg_stc.classifiers._fit.folds import HeldOut, Trial, scores_of
from pyg_stc.classifiers._fit.linking import with_links
from pyg_stc.classifiers._fit.recipe import Recipe
from pyg_stc.classifiers._fit.threads import second_thread
from pyg_stc.classifiers._scorers.base import Fitted
from pyg_stc.classifiers._scorers.linear.scorer import LinearScorer
from pyg_stc.classifiers._training.data import TrainingData
from pyg_stc.classifiers._training.run import Run


@dataclass(frozen=True)
class Draft:
    """What the steps so far have settled."""

    held: HeldOut
    trials: dict[str, Trial]
    prior: list[float]  # a factor on each trial's scores
    reason: str
    models: dict[str, Fitted] = field(default_factory=dict)
    taught: TrainingData | None = None  # with the pseudo-labels


def fit_ensemble(recipe: Recipe, data: TrainingData, run: Run) -> Ensemble:
    recipe, reason = selection.list_candidates(data, recipe, run)
    held = hold_out(data, recipe, run)
    draft = try_candidates(held, reason, run)
    draft = train_on_all(draft, run)
    draft = pseudo_label(draft, run)
    return with_links(calibrate(draft), draft.held, draft.trials, run)


def hold_out(data: TrainingData, recipe: Recipe, run: Run) -> HeldOut:
    held = HeldOut.of(data, recipe)
    if data.encoder:  # before two threads would ask for the same vectors
        data.encoder.encode(data.texts.followed_by(data.validation_texts))
    return replace(held, recipe=selection.with_lead_weight(held, run))


def try_candidates(held: HeldOut, reason: str, run: Run) -> Draft:
    """The linear model trains beside the graph models, so it draws none of torch's numbers."""
    recipe, trials, prior = held.recipe, {}, [LinearScorer.logit_scale]
    with second_thread(bool(recipe.graphs and recipe.linear)) as start:
        linear = start(partial(_try_linear, held, run))
        if recipe.graphs:
            trials[GRAPH], prior, reason = selection.choose_graph(held, reason, linear, run)
        trials |= linear()
    if len(recipe.graphs) > 1 or recipe.linear:
        run.reporter.say(reason)
    if len(held.targets) and len(held.unseen_classes):
        names = held.data.labels.classes[held.unseen_classes].tolist()
        remark = f"The validation scores leave out the classes without labels: {names!r:.200}."
        run.reporter.say(remark)
        reason += f" {remark}"
    return Draft(held.with_share_ratios(trials, prior), trials, prior, reason)


def _try_linear(held: HeldOut, run: Run) -> dict[str, Trial]:
    return {LINEAR: Trial(held.recipe.linear).on(held.folds, run)} if held.recipe.linear else {}


def train_on_all(draft: Draft, run: Run) -> Draft:
    held, ((name, first), *others) = draft.held, draft.trials.items()
    if not held.refits:
        return replace(draft, models={key: one.models[0] for key, one in draft.trials.items()})
    run.reporter.say(f"Training on all {len(held.data.texts):,} texts")
    with second_thread(bool(others)) as start:
        rest = {key: start(partial(trial.refit, held.whole, run)) for key, trial in others}
        models = {name: first.refit(held.whole, run)} | {key: wait() for key, wait in rest.items()}
    return replace(draft, models=models)


def pseudo_label(draft: Draft, run: Run) -> Draft:
    """Teach the linear model the unlabelled texts, unless that clearly makes it worse."""
    held, trials = draft.held, draft.trials
    if len(trials) < 2 or not pseudo_labels.are_wanted(held.data, held.recipe):
        return draft
    run.reporter.say("Pseudo-labelling the unlabelled texts")
    teacher = pseudo_labels.Teacher(held, held.calibrate(scores_of(trials), draft.prior))
    folds = teacher.folds(trials)
    student = Trial(trials[LINEAR].scorer).on(folds, run)
    new_trials = trials | {LINEAR: student}
    prior = teacher.student_prior(folds[0], {k: one.models[0] for k, one in new_trials.items()})
    losses = held.losses(scores_of(trials), draft.prior), held.losses(scores_of(new_trials), prior)
    if held.can_calibrate and selection.is_clearly_lower(*losses, held.recipe.clear_lead):
        return draft
    taught = teacher.labelled(held.whole, draft.models) if held.refits else folds[0]
    model = student.scorer.fit(taught, run) if held.refits else student.models[0]
    remark = "The linear model also learned from pseudo-labels of the unlabelled texts."
    models = draft.models | {LINEAR: model}
    return Draft(held, new_trials, prior, f"{draft.reason} {remark}", models, taught)


def calibrate(draft: Draft) -> Ensemble:
    """Weigh the scorers together, and each by itself, on their held-out scores."""
    held, trials = draft.held, draft.trials
    alone = {
        name: _validation(held, {name: trial}, [trial.scorer.logit_scale])
        for name, trial in trials.items()
        if len(trials) > 1
    }
    # With a handful of labels, the pseudo-labels tell better where a class lies.
    known = (draft.taught if held.recipe.prototypes else None) or held.data
    return Ensemble(
        context=held.data.context(),
        scorers=draft.models,
        validation=_validation(held, trials, draft.prior),
        by_scorer=alone,
        history=next(iter(trials.values())).models[0].history,
        reason=draft.reason,
        centres=ClassCentres.fit(known.adding(known.descriptions, known.description_targets, 1.0)),
    )


def _validation(held: HeldOut, trials: dict[str, Trial], prior: list[float]) -> Validation:
    scores = scores_of(trials)
    return Validation.of(held.calibrate(scores, prior), scores, held.targets)
