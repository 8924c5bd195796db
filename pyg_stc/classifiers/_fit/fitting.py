"""The steps of every fit, from training data to an ``Ensemble``."""

from dataclasses import replace

from pyg_stc.classifiers._fit import pseudo_labels, selection
from pyg_stc.classifiers._fit.ensemble import GRAPH, LINEAR, Ensemble, Validation
from pyg_stc.classifiers._fit.familiarity import ClassCentres
from pyg_stc.classifiers._fit.folds import HeldOut, Trial, scores_of
from pyg_stc.classifiers._fit.recipe import Recipe
from pyg_stc.classifiers._fit.threads import second_thread
from pyg_stc.classifiers._scorers.base import Fitted
from pyg_stc.classifiers._scorers.linear.scorer import LinearScorer
from pyg_stc.classifiers._training.data import TrainingData
from pyg_stc.classifiers._training.run import Run


def fit_ensemble(recipe: Recipe, data: TrainingData, run: Run) -> Ensemble:
    """Choose and weigh the scorers on held-out texts, and then train them on all texts."""
    recipe, reason = selection.shortlist(data, recipe, run)
    held = HeldOut.of(data, recipe)
    if data.encoder:  # before two threads would ask for the same vectors
        data.encoder.encode(data.texts.followed_by(data.validation_texts))
    held = replace(held, recipe=(recipe := selection.with_lead_weight(held, run)))
    is_partial = not data.is_split and len(held.targets) > 0
    refits = is_partial and len(data.texts) <= recipe.max_texts_for_refit
    whole = replace(data, is_split=True)

    def final(trial: Trial) -> Fitted:
        return trial.scorer.fit(whole, run, trial.models) if refits else trial.models[0]

    # The linear model trains beside the graph model, so it must not draw torch's random numbers.
    trials, prior, linear = {}, [LinearScorer.logit_scale], recipe.linear
    with second_thread(bool(recipe.graphs and linear)) as start:
        tried = start(lambda: {LINEAR: Trial(linear).on(held.folds, run)} if linear else {})
        finished = start(lambda: {name: final(trial) for name, trial in tried().items()})
        if recipe.graphs:
            trials[GRAPH], prior, reason = selection.choose_graph(held, reason, tried, run)
        if len(recipe.graphs) > 1 or linear:
            run.reporter.say(reason)
        if refits:
            run.reporter.say(f"Training on all {len(data.texts):,} texts")
        models = {name: final(trial) for name, trial in trials.items()} | finished()
        trials |= tried()
    if GRAPH in models and (remark := models[GRAPH].remark):
        run.reporter.say(remark)
        reason += f" {remark}"

    if len(held.targets) and len(held.unseen_classes):
        names = data.labels.classes[held.unseen_classes].tolist()
        remark = f"The validation scores leave out the classes without labels: {names!r:.200}."
        run.reporter.say(remark)
        reason += f" {remark}"

    held = held.with_share_ratios(trials, prior)
    if len(trials) > 1 and pseudo_labels.are_wanted(data, recipe):
        run.reporter.say("Pseudo-labelling the unlabelled texts")
        teacher = pseudo_labels.Teacher(held, held.calibrate(scores_of(trials), prior))
        taught = teacher.folds(trials)
        student = Trial(trials[LINEAR].scorer).on(taught, run)
        new_trials = trials | {LINEAR: student}
        first_models = {name: trial.models[0] for name, trial in new_trials.items()}
        new_prior = teacher.student_prior(taught[0], first_models)
        before = held.losses(scores_of(trials), prior)
        after = held.losses(scores_of(new_trials), new_prior)
        is_worse = selection.is_clearly_lower(before, after, recipe.clear_lead)
        if not (is_worse and held.can_calibrate):
            trials, prior = new_trials, new_prior
            reason += " The linear model also learned from pseudo-labels of the unlabelled texts."
            whole = teacher.labelled(whole, models) if refits else taught[0]
            models[LINEAR] = student.scorer.fit(whole, run) if refits else student.models[0]

    def validation(names: list[str], prior: list[float]) -> Validation:
        scores = scores_of({name: trials[name] for name in names})
        return Validation.of(held.calibrate(scores, prior), scores, held.targets)

    scales = {name: trial.scorer.logit_scale for name, trial in trials.items() if len(trials) > 1}
    return Ensemble(
        context=data.context(),
        scorers=models,
        validation=validation(list(trials), prior),
        by_scorer={name: validation([name], [scale]) for name, scale in scales.items()},
        history=next(iter(trials.values())).models[0].history,
        reason=reason,
        centres=ClassCentres.fit(pseudo_labels.for_centres(data, whole, recipe)),
    )
