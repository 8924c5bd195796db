"""The steps of a fit with few labels or none, in which the graph teaches its partners."""

from dataclasses import replace

import numpy as np

from pyg_stc.ensemble.calibration import Calibration
from pyg_stc.ensemble.class_centres import ClassCentres
from pyg_stc.ensemble.folds import HeldOut
from pyg_stc.ensemble.mixing import GRAPH, Ensemble, Validated, score_in_chunks, stack
from pyg_stc.ensemble.recipe import Recipe
from pyg_stc.ensemble.self_training import can_self_train
from pyg_stc.few_labels.prototypes import TextGraph
from pyg_stc.scorers.base import Fitted
from pyg_stc.training.data import TrainingData
from pyg_stc.training.run import Run


def has_few_labels(data: TrainingData, recipe: Recipe) -> bool:
    """Whether this is the way to fit ``data``. Descriptions can take no other."""
    is_pretrained = data.encoder is not None or data.vectors is not None
    is_open = data.pool is None and recipe.has_plain_simplestc
    if data.descriptions and not is_pretrained:
        raise ValueError(
            "Learning from class names needs to know what words mean. Supply an encoder, such as "
            "encoder='all-MiniLM-L6-v2' (--encoder), or word vectors with vectors= (--vectors)."
        )
    if data.descriptions and not is_open:
        raise ValueError(
            "Descriptions are learned on SimpleSTC's text graph with its own settings. Leave out "
            "model=, graph_params= and pool=, and pass a pool's texts as unlabeled=."
        )
    few = len(data.texts) <= recipe.smoothing.max_labels * data.num_classes
    return bool(data.descriptions) or (
        few and is_pretrained and is_open and can_self_train(data, recipe)
    )


def fit_few_labels(recipe: Recipe, data: TrainingData, run: Run) -> Ensemble:
    settings = recipe.smoothing
    run.reporter.say("Building the text graph")
    graph = TextGraph.of(data, settings, run.device)

    def fit(part: TrainingData) -> tuple[dict[str, Fitted], bool, TrainingData]:
        teacher, is_smoothed = graph.fit(part)
        wider = _taught(part, teacher, recipe)
        partners = {one.kind: one.fit(wider, run) for one in recipe.partners}
        return {GRAPH: teacher, **partners}, is_smoothed, wider

    models, is_smoothed, taught = fit(data)
    held = HeldOut.of(data, recipe) if data.texts else HeldOut(data, [data], recipe)
    scores, histories = [], []
    for number, fold in enumerate(held.folds, 1):
        is_whole = len(fold.texts) == len(data.texts)
        if not is_whole:
            run.reporter.say(f"Validating, fold {number} of {len(held.folds)}")
        fitted = models if is_whole else fit(fold)[0]
        histories.append(fitted[GRAPH].history)
        scores.append(
            stack({k: score_in_chunks(one, fold.validation_texts) for k, one in fitted.items()})
        )
    joined, is_enough = np.hstack(scores), len(held.targets) >= settings.min_texts_for_calibration
    trust = min(len(taught.texts) / data.num_classes / settings.texts_for_partner, 1)
    priors = [settings.graph_prior, *[trust * settings.partner_prior] * len(recipe.partners)]

    def validated(which: slice) -> Validated:
        prior = np.array(priors[which]) * len(priors) / len(priors[which])
        calibration = Calibration(prior, np.zeros(data.num_classes))
        if is_enough:
            calibration = held.calibrate(joined[which], prior.tolist())
        return Validated.of(calibration, joined[which], held.targets)

    alone = {name: validated(slice(k, k + 1)) for k, name in enumerate(models)}
    reason = _reason(data, len(graph.nodes), is_smoothed, is_enough)
    run.reporter.say(reason)
    together, centres = validated(slice(None)), ClassCentres.fit(taught)
    return Ensemble(
        data.labels, models, together, data.encoder, histories[0], alone, reason, centres
    )


def _taught(data: TrainingData, teacher: Fitted, recipe: Recipe) -> TrainingData:
    """Add the descriptions as texts, and the unlabelled texts with the teacher's labels."""
    texts = data.sample_unlabeled(recipe.max_pseudo_labels)
    guessed = score_in_chunks(teacher, texts).values.argmax(1)
    weight = data.sample_weight.copy()
    weight[texts.rows] = recipe.smoothing.pseudo_label_weight
    return replace(
        data,
        texts=data.texts.followed_by(data.descriptions).followed_by(texts),
        targets=np.concatenate([data.targets, data.description_targets, guessed]),
        sample_weight=weight,
    )


def _reason(data: TrainingData, num_nodes: int, is_smoothed: bool, is_calibrated: bool) -> str:
    given = {"descriptions": len(data.descriptions), "labels": len(data.texts)}
    sources = " and ".join(f"{count:,} {name}" for name, count in given.items() if count)
    reason = f"Spread {sources} over SimpleSTC's graph of {num_nodes:,} texts."
    if not is_smoothed:
        reason = (
            f"Learned from {sources} without the text graph, which does not follow these classes. "
            "Label more texts, or try another encoder: for sentiment, intfloat/e5-small-v2."
        )
    return reason + " With so few labels, the confidence is only rough." * (not is_calibrated)
