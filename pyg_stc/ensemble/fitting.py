"""The steps of a fit, from training data to an ``Ensemble``."""

import warnings
from dataclasses import replace

from pyg_stc.ensemble import selection
from pyg_stc.ensemble.calibration import Calibration
from pyg_stc.ensemble.class_centres import ClassCentres
from pyg_stc.ensemble.folds import HeldOut, Trial
from pyg_stc.ensemble.mixing import GRAPH, Ensemble, Validated, score_in_chunks, stack
from pyg_stc.ensemble.recipe import Recipe
from pyg_stc.ensemble.self_training import can_self_train, with_pseudo_labels
from pyg_stc.ensemble.threads import second_thread
from pyg_stc.scorers.base import Fitted
from pyg_stc.scorers.neural import NeuralScorer
from pyg_stc.text.vectors import Floats
from pyg_stc.training.data import TrainingData
from pyg_stc.training.run import Run


def fit_alone(scorer: NeuralScorer, data: TrainingData, run: Run) -> Ensemble:
    """Train one graph model, and calibrate it on the texts that chose its epoch."""
    data = data.holding_out(scorer.validation_fraction)
    model, targets = scorer.fit(data, run), data.validation_targets
    scores = score_in_chunks(model, data.validation_texts).values[None]
    count = len(targets) if scorer.calibrate else 0
    weight = data.weights_of(data.validation_texts)[:count]
    calibration = Calibration.fit(scores[:, :count], targets[:count], [1.0], weight)
    together = Validated.of(calibration, scores, targets)
    ensemble = Ensemble(data.labels, {GRAPH: model}, together, data.encoder, model.history)
    return replace(ensemble, centres=ClassCentres.fit(data))


def fit_ensemble(recipe: Recipe, data: TrainingData, run: Run) -> Ensemble:
    """Choose and weigh the scorers on held-out texts, and then train them on all texts."""
    held, (graphs, reason) = HeldOut.of(data, recipe), selection.shortlist(data, recipe)
    if data.pool is not None and not any(graph.scorer.reads_pool for graph in graphs):
        warnings.warn(
            "The pool is not used, since only SimpleSTC reads it. Leave it out, or ask for "
            "model='simplestc' (--model simplestc).",
            stacklevel=4,
        )
    if data.encoder:  # before two threads would ask for the same vectors
        data.encoder.encode(data.texts.followed_by(data.validation_texts))
    lead_weight = selection.choose_lead_weight(held, run)
    graphs = [
        graph._replace(scorer=graph.scorer.unless_set(lead_weight=lead_weight)) for graph in graphs
    ]
    partners = {one.kind: one.unless_set(lead_weight=lead_weight) for one in recipe.partners}
    refits = (
        not data.is_split and len(held.targets) and len(data.texts) <= recipe.max_texts_for_refit
    )
    whole = replace(data, is_split=True)

    def final(trial: Trial) -> Fitted:
        return trial.scorer.fit(whole, run, trial.models) if refits else trial.models[0]

    trials, models, prior = {}, {}, [recipe.partner_prior] * len(partners)
    reason = (
        reason
        if graphs
        else f"Used {' and '.join(one.title for one in recipe.partners)} alone, as asked."
    )
    with second_thread(bool(graphs), take_core=True) as start:
        tried = start(
            lambda: {name: Trial(one).on(held.folds, run) for name, one in partners.items()}
        )
        finished = start(lambda: {name: final(trial) for name, trial in tried().items()})
        if graphs:
            trials[GRAPH], prior, reason = selection.choose_graph(graphs, reason, held, tried, run)
        run.reporter.say(reason + f"\nTraining on all {len(data.texts):,} texts" * bool(refits))
        models = {name: final(trial) for name, trial in trials.items()} | finished()
        trials |= tried()

    if graphs and can_self_train(data, recipe):
        run.reporter.say("Pseudo-labelling the unlabelled texts")
        teacher = held.calibrate(_scores(trials), prior)
        students = trials | _self_trained(trials, teacher, held, run)
        new_prior = [recipe.pseudo_label_prior.graph] + [recipe.pseudo_label_prior.partner] * len(
            partners
        )
        before, after = (
            held.losses(_scores(trials), prior),
            held.losses(_scores(students), new_prior),
        )
        if not selection.is_clearly_lower(before, after, recipe.clear_lead):
            trials, prior = students, new_prior
            reason += " The linear model also learned from pseudo-labels of the unlabelled texts."
            wider = with_pseudo_labels(whole, models, teacher, recipe) if refits else None
            for name, one in partners.items():
                models[name] = one.fit(wider, run) if wider else trials[name].models[0]

    def validated(names: list[str], prior: list[float]) -> Validated:
        scores = _scores({name: trials[name] for name in names})
        return Validated.of(held.calibrate(scores, prior), scores, held.targets)

    alone = {
        name: validated([name], [1.0 if name == GRAPH else recipe.partner_prior]) for name in trials
    }
    history = next(iter(trials.values())).models[0].history
    together = validated(list(trials), prior)
    centres = ClassCentres.fit(data)
    return Ensemble(data.labels, models, together, data.encoder, history, alone, reason, centres)


def _self_trained(
    trials: dict[str, Trial], teacher: Calibration, held: HeldOut, run: Run
) -> dict[str, Trial]:
    """Pseudo-label with each fold's own models, which never trained on its held-out texts."""
    folds = [
        with_pseudo_labels(
            fold, {name: t.models[k] for name, t in trials.items()}, teacher, held.recipe
        )
        for k, fold in enumerate(held.folds)
    ]
    return {name: Trial(t.scorer).on(folds, run) for name, t in trials.items() if name != GRAPH}


def _scores(trials: dict[str, Trial]) -> Floats:
    return stack({name: trial.output() for name, trial in trials.items()})
