"""Adding the links to the text's scorers, each as far as the held-out rows bear it out.

A held-out row is read as a new one is. It is in no hyperedge, so its label cannot come back to it.
"""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from pyg_stc.classifiers._fit.calibration import Calibration
from pyg_stc.classifiers._fit.ensemble import LINKS, Ensemble, Validation, stack
from pyg_stc.classifiers._fit.folds import HeldOut, Trial
from pyg_stc.classifiers._fit.metrics import score_links
from pyg_stc.classifiers._scorers.base import Doubles, Fitted, Output
from pyg_stc.classifiers._scorers.links.scorer import FittedLinks, LinkScorer
from pyg_stc.classifiers._training.data import TrainingData
from pyg_stc.classifiers._training.progress import FEWEST_SCORED
from pyg_stc.classifiers._training.run import Run
from pyg_stc.classifiers._training.targets import Targets, indicator
from pyg_stc.text.inputs import first_few

_LEAST_GAIN = 2.0  # in log-likelihood, which a useless link reaches about once in forty fits
_PENALTY, _TEXT_PENALTY = 0.5, 4.0  # keep a link's weight near 0, and the text's near 1
_GIVEN_AWAY = 0.97  # the accuracy of one link alone that gets a warning


@dataclass(frozen=True)
class Hearing:
    """What the text and each link say of the held-out rows."""

    calibration: Calibration  # for one matrix of scores
    text: Doubles
    messages: Doubles  # links by rows by classes
    is_known: NDArray[np.bool_]  # links by rows
    targets: Targets
    weight: Doubles

    def scores(self, links: list[int], factors: Doubles) -> Doubles:
        """``factors`` has the text's, and then one for each of ``links``."""
        of_text = np.where(self.is_known[links].any(0), factors[0], 1)[:, None]
        return of_text * self.text + np.tensordot(factors[1:], self.messages[links], 1)

    def best(self, links: list[int], most: float = np.inf) -> tuple[Doubles, float]:
        """The factors with the least penalised log-loss, and that loss."""
        start, truth = np.eye(1, 1 + len(links))[0], indicator(self.targets, self.text.shape[1])
        penalty = np.where(start, _TEXT_PENALTY, _PENALTY)

        def loss(factors: Doubles) -> float:
            p = self.calibration.probabilities(self.scores(links, factors)[None])
            chances = np.where(truth, p, 1 - p if self.targets.ndim == 2 else 1)
            fit = self.weight @ np.log(chances + 1e-12).sum(1)
            return float(penalty @ (factors - start) ** 2 / 2 - fit)

        bounds = [(0.1, np.inf), *[(0, most)] * len(links)]
        found = minimize(loss, start, bounds=bounds, method="L-BFGS-B", tol=1e-6)
        return found.x, float(found.fun)

    def trusting(self, scorer: LinkScorer) -> LinkScorer:
        """Weigh together the links that each do clearly better than the text alone."""
        trust = np.zeros(len(scorer.names))
        gains = [self.best([k], most=0)[1] - self.best([k])[1] for k in range(len(trust))]
        kept = [k for k, gain in enumerate(gains) if gain > _LEAST_GAIN]
        (text_weight, *trust[kept]), _ = self.best(kept)
        return replace(scorer, trust=trust.tolist(), text_weight=float(text_weight))


def with_links(
    ensemble: Ensemble, held: HeldOut, trials: Mapping[str, Trial], run: Run
) -> Ensemble:
    if (scorer := held.recipe.links) is None:
        return ensemble
    calibration = ensemble.validation.calibration
    if not len(held.targets):
        return _remarked(
            ensemble,
            "No labelled row could be held out to weigh the links, so they are left out.",
            run,
        )
    run.reporter.say("Weighing the links")
    folds = [
        _with_logits(fold, {name: one.models[k] for name, one in trials.items()}, calibration, held)
        for k, fold in enumerate(held.folds)
    ]
    outputs = {name: trial.output() for name, trial in trials.items()}
    text = np.tensordot(calibration.weights, stack(outputs), 1)
    # Unlabelled rows pass messages on only once it is known which links to trust.
    for _ in range(2 if folds[0].unlabeled else 1):
        models = [scorer.fit(fold, run) for fold in folds]
        parts = [_heard(model, fold) for model, fold in zip(models, folds, strict=True)]
        messages, is_known = (np.concatenate(own, axis=1) for own in zip(*parts, strict=True))
        single = replace(calibration, weights=np.ones(1))
        hearing = Hearing(single, text, messages, is_known, held.targets, held.weights)
        scorer = hearing.trusting(scorer)
    _warn_if_given_away(hearing, scorer)
    ensemble = _remarked(ensemble, _verdict(scorer, hearing), run)
    if not any(scorer.trust):
        return ensemble

    told = np.tensordot(scorer.trust, messages, 1)
    outputs[LINKS] = Output(told, np.asarray(~is_known[np.flatnonzero(scorer.trust)].any(0)))
    linked = replace(calibration, weights=np.append(calibration.weights, 1))
    scores = stack(outputs, scorer.text_weight)
    with_them, without = (
        (own.decide(own.probabilities(x)) == held.targets).reshape(len(text), -1).all(1)
        for own, x in ((linked, scores), (single, text[None]))
    )
    # Messages pass as they did in the folds, for which the weights were found.
    whole = models[0].scorer.fit(_with_logits(held.whole, ensemble.scorers, calibration, held), run)
    metrics = Validation.of(linked, scores, held.targets).metrics
    return replace(
        ensemble,
        scorers=ensemble.scorers | {LINKS: whole.weighted(scorer)},
        validation=replace(ensemble.validation, calibration=linked, metrics=metrics),
        by_scorer=ensemble.by_scorer or dict.fromkeys(trials, ensemble.validation),
        link_scores=score_links(with_them, without, ~outputs[LINKS].is_empty),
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


def _heard(model: FittedLinks, fold: TrainingData) -> tuple[Doubles, NDArray[np.bool_]]:
    found, rows = dict(model.messages(fold.validation_texts)).values(), len(fold.validation_texts)
    is_known = [np.isin(np.arange(rows), one.rows) for one in found]
    return np.array([one.by_row() for one in found], np.float64), np.array(is_known)


def _verdict(scorer: LinkScorer, hearing: Hearing) -> str:
    links = [*zip(scorer.names, scorer.trust, map(any, hearing.is_known), strict=True)]
    kinds = {
        "The links have the weights {}.": [
            f"{name!r} {trust:.2f}" for name, trust, _ in links if trust
        ],
        "Left out {}, which did not clearly help on the held-out rows.": [
            repr(name) for name, trust, is_known in links if is_known and not trust
        ],
        "Left out {}, where no held-out row shares a value with a training row.": [
            repr(name) for name, _, is_known in links if not is_known
        ],
    }
    return " ".join(sentence.format(first_few(own)) for sentence, own in kinds.items() if own)


def _remarked(ensemble: Ensemble, remark: str, run: Run) -> Ensemble:
    run.reporter.say(remark)
    return replace(ensemble, reason=f"{ensemble.reason} {remark}")


def _warn_if_given_away(hearing: Hearing, scorer: LinkScorer) -> None:
    """Of a link that alone is nearly always right, on at least half of the held-out rows."""
    truth = indicator(hearing.targets, hearing.text.shape[1])
    for name, messages, is_known in zip(
        scorer.names, hearing.messages, hearing.is_known, strict=True
    ):
        if is_known.sum() < max(len(truth) / 2, FEWEST_SCORED):
            continue
        told, true = messages[is_known], truth[is_known]
        chosen = told > 0 if hearing.targets.ndim == 2 else indicator(told.argmax(1), true.shape[1])
        if (right := (chosen == true).all(1).mean()) >= _GIVEN_AWAY:
            warnings.warn(
                f"The link {name!r} alone gives the label of {right:.0%} of the held-out rows "
                "whose value it knows. If it is filled in only after a row is labelled, new rows "
                "will lack it, so leave it out.",
                stacklevel=6,
            )
