"""Learning from the held-out rows how far to trust each link."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from pyg_stc.classifiers._fit.calibration import Calibration
from pyg_stc.classifiers._fit.folds import HeldOut
from pyg_stc.classifiers._fit.metrics import score_labels
from pyg_stc.classifiers._scorers.base import Doubles, Output
from pyg_stc.classifiers._scorers.links.scorer import FittedLinks, LinkScorer
from pyg_stc.classifiers._training.progress import FEWEST_SCORED
from pyg_stc.classifiers._training.targets import Targets, indicator
from pyg_stc.text.inputs import first_few
from pyg_stc.text.vectors import Floats

_LEAST_GAIN = 2.0  # in log-likelihood, which a useless link reaches about once in forty fits
_PENALTY, _TEXT_PENALTY = 0.5, 4.0  # keep a link's weight near 0, and the text's near 1
_GIVEN_AWAY = 0.06  # a link's errors over those of the commonest label, that get a warning


@dataclass(frozen=True)
class HeldOutMessages:
    """What the text and each link say of the held-out rows."""

    calibration: Calibration  # for one matrix of scores
    text: Doubles
    messages: Doubles  # links by rows by classes
    is_known: NDArray[np.bool_]  # links by rows
    targets: Targets
    weight: Doubles

    @classmethod
    def of(
        cls, models: list[FittedLinks], held: HeldOut, calibration: Calibration, scores: Floats
    ) -> "HeldOutMessages":
        """From each fold's model of the links, and the other scorers' held-out ``scores``."""
        messages, is_known = [], []
        for model, fold in zip(models, held.folds, strict=True):
            found = [one for _, one in model.messages(fold.validation_texts)]
            messages.append([one.by_row() for one in found])
            is_known.append([np.isin(np.arange(one.num_rows), one.rows) for one in found])
        return cls(
            replace(calibration, weights=np.ones(1)),
            np.tensordot(calibration.weights, scores, 1),
            np.concatenate(messages, axis=1, dtype=np.float64),
            np.concatenate(is_known, axis=1),
            held.targets,
            held.weights,
        )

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

    def output(self, scorer: LinkScorer) -> Output:
        """What the fitted scorer would give for these rows."""
        is_known: Any = self.is_known[np.flatnonzero(scorer.trust)].any(0)
        return Output(np.tensordot(scorer.trust, self.messages, 1), ~is_known)

    def verdict(self, scorer: LinkScorer) -> str:
        used: list[str] = []
        useless: list[str] = []
        unknown: list[str] = []
        for name, trust, is_known in zip(scorer.names, scorer.trust, self.is_known, strict=True):
            if trust:
                used.append(f"{name!r} {trust:.2f}")
            else:
                (useless if is_known.any() else unknown).append(repr(name))
        sentences = {
            "The links have the weights {}.": used,
            "Left out {}, which did not clearly help on the held-out rows.": useless,
            "Left out {}, where no held-out row shares a value with a training row.": unknown,
        }
        return " ".join(form.format(first_few(names)) for form, names in sentences.items() if names)

    def warn_if_given_away(self, scorer: LinkScorer) -> None:
        """Of a link that alone is nearly always right, on at least half of the held-out rows."""
        for k in np.flatnonzero(scorer.trust).tolist():
            told, true = self.messages[k, self.is_known[k]], self.targets[self.is_known[k]]
            if len(true) < max(len(self.targets) / 2, FEWEST_SCORED):
                continue
            scores = score_labels(true, told > 0 if true.ndim == 2 else told.argmax(1))
            if 1 - scores["accuracy"] <= _GIVEN_AWAY * (1 - scores["majority_share"]):
                warnings.warn(
                    f"The link {scorer.names[k]!r} alone gives the label of "
                    f"{scores['accuracy']:.0%} of the held-out rows whose value it knows. If it is "
                    "filled in only after a row is labelled, new rows will lack it, so leave "
                    "it out.",
                    stacklevel=6,
                )
