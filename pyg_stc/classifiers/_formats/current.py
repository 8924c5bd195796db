"""Saving a fitted classifier in the newest format, and opening one of any format."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from pyg_stc._utils import storage
from pyg_stc._utils.devices import resolve_device
from pyg_stc.classifiers._fit.calibration import Calibration
from pyg_stc.classifiers._fit.ensemble import Ensemble, Validation
from pyg_stc.classifiers._fit.familiarity import ClassCentres
from pyg_stc.classifiers._fit.state import FittedState
from pyg_stc.classifiers._formats.migrations import migrated
from pyg_stc.classifiers._scorers.base import Fitted, Scorer
from pyg_stc.classifiers._scorers.linear.scorer import LinearScorer
from pyg_stc.classifiers._scorers.links.scorer import LinkScorer
from pyg_stc.classifiers._scorers.per_text.user import UserScorer
from pyg_stc.classifiers._scorers.prototypes.scorer import PrototypeScorer
from pyg_stc.classifiers._scorers.table import GRAPH_MODELS
from pyg_stc.classifiers._settings import accepted, check, from_json, to_json, values
from pyg_stc.classifiers._training.data import Context
from pyg_stc.classifiers._training.targets import LabelSpace
from pyg_stc.text.encoder import Encoder
from pyg_stc.text.shared_text import SharedText

_OTHER_SCORERS = {one.kind: one for one in (LinearScorer, LinkScorer, PrototypeScorer, UserScorer)}
_CODE = {"hyperedges": "hyperedges", "make_module": "model"}  # and the argument that brings it


def save_state(folder: storage.Folder, fitted: FittedState) -> None:
    ensemble, (labels, encoder) = fitted.ensemble, (fitted.ensemble.labels, fitted.ensemble.encoder)
    content = values(fitted) | {
        "ensemble": {
            "classes": labels.classes.tolist(),
            "label_form": labels.form,
            "encoder": encoder and encoder.state(),
            "shared_text": ensemble.context.shared_text.state(),
            "scorers": {name: _saved_scorer(one) for name, one in ensemble.scorers.items()},
            "validation": asdict(ensemble.validation),
            "by_scorer": {name: asdict(one) for name, one in ensemble.by_scorer.items()},
            "history": ensemble.history,
            "reason": ensemble.reason,
            "centres": ensemble.centres and ensemble.centres.state(),
            "link_scores": ensemble.link_scores,
        }
    }
    storage.save(folder, "model", content)


def open_state(folder: storage.Folder, device: str, encoder: Any, **code: Any) -> FittedState:
    """``code`` has the user's tokenizer, hyperedges, builder and module, which are never saved."""
    resolved, content = resolve_device(device), storage.load(folder, "model")
    with storage.restoring(folder, "model"):
        content = migrated(content)
        saved = content["ensemble"]
        if saved["encoder"]:
            encoder = Encoder.from_state(saved["encoder"], str(resolved), encoder)
        elif encoder is not None:
            raise ValueError(f"The model in {folder} has no encoder. Load it without {encoder!r}.")
        labels = LabelSpace(np.array(saved["classes"]), saved["label_form"])
        storage.require(labels.classes.ndim == 1, "its classes are no list of labels")
        language, tokenizer = content["params"]["language"], code["tokenizer"]
        context = Context(labels=labels, language=language, tokenizer=tokenizer, encoder=encoder)
        if "shared_text" in saved:
            context = replace(context, shared_text=SharedText.restore(saved["shared_text"]))
        parts = sorted(saved["scorers"].items())  # the graph comes first, and the links last
        scorers = {name: _scorer(part, code) for name, part in parts}
        for name, argument in _CODE.items():
            if code.get(name) and not any(name in values(one) for one in scorers.values()):
                raise ValueError(f"This model takes no {argument}. Load it without {argument}=.")
        ensemble = Ensemble(
            context=context,
            scorers={k: scorers[k].restore(part["state"], context, resolved) for k, part in parts},
            validation=_validation(saved["validation"], len(scorers), labels),
            by_scorer={k: _validation(one, 1, labels) for k, one in saved["by_scorer"].items()},
            history=saved["history"],
            reason=saved["reason"],
            centres=saved["centres"] and ClassCentres.restore(saved["centres"], context),
            link_scores=saved.get("link_scores"),
        )
        return FittedState(**accepted(FittedState, content | {"ensemble": ensemble}))


def _saved_scorer(fitted: Fitted) -> dict[str, Any]:
    scorer = fitted.scorer
    if type(scorer) is not (GRAPH_MODELS | _OTHER_SCORERS).get(scorer.kind):
        raise ValueError(
            f"{type(scorer).__name__} would load as another model, so it was not saved. Build a "
            "variant with GraphModel."
        )
    return {"kind": scorer.kind, "settings": to_json(values(scorer)), "state": fitted.state()}


def _scorer(saved: dict[str, Any], code: dict[str, Any]) -> Scorer:
    kind = (GRAPH_MODELS | _OTHER_SCORERS).get(saved["kind"])
    if kind is None:
        raise ValueError(
            f"The model holds a {saved['kind']!r:.60}, which this release lacks. Upgrade pyg_stc."
        )
    if kind is UserScorer and "make_module" not in code:
        raise ValueError(
            "This model is a GraphModel, and code is never saved. Pass the same one again in "
            "Python: load(folder, model=GraphModel(builder, make_module))."
        )
    scorer = kind(**accepted(kind, code | from_json(saved["settings"])))
    check(scorer)
    return scorer


def _validation(saved: dict[str, Any], num_scorers: int, labels: LabelSpace) -> Validation:
    calibration = Calibration(**saved["calibration"])
    calibration.check(num_scorers, len(labels.classes), labels.is_multi_label)
    return Validation(calibration, saved["metrics"], saved["usual_top"])
