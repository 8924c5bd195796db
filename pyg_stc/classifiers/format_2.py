"""Format 2 of a saved model: to and from the content that ``storage`` writes."""

from typing import Any

import numpy as np
import torch

from pyg_stc import storage
from pyg_stc.classifiers import settings
from pyg_stc.classifiers.model import TEXT, Model
from pyg_stc.ensemble.calibration import Calibration
from pyg_stc.ensemble.class_centres import ClassCentres
from pyg_stc.ensemble.mixing import Ensemble, Validated
from pyg_stc.ensemble.recipe import Recipe
from pyg_stc.graphs.hypergraph_builder import CustomHyperedges
from pyg_stc.scorers.base import Environment
from pyg_stc.text.encoder import Encoder
from pyg_stc.text.rules import Tokenizer
from pyg_stc.training.targets import LabelSpace


def write(model: Model) -> dict[str, Any]:
    ensemble = model.ensemble
    return {
        "estimator": model.kind,
        "settings": model.params,
        "classes": ensemble.labels.classes.tolist(),
        "label_form": ensemble.labels.form,
        "encoder": ensemble.encoder.state() if ensemble.encoder else None,
        "order": list(ensemble.scorers),
        "scorers": {
            name: {
                "kind": fitted.scorer.kind,
                "settings": settings.to_json(fitted.scorer.settings()),
                "state": fitted.state(),
            }
            for name, fitted in ensemble.scorers.items()
        },
        "together": _write_validated(ensemble.together),
        "alone": {name: _write_validated(found) for name, found in ensemble.alone.items()},
        "history": ensemble.history,
        "reason": ensemble.reason,
        "centres": ensemble.centres.state() if ensemble.centres else None,
        "text_fingerprints": model.fingerprints,
        "columns": model.columns,
        "row_numbers": model.row_numbers,
    }


def read(
    content: dict[str, Any],
    device: torch.device,
    encoder: Encoder | None,
    tokenizer: Tokenizer | None,
    hyperedges: CustomHyperedges | None,
) -> Model:
    labels = LabelSpace(np.array(content["classes"]), content["label_form"])
    storage.require(labels.classes.ndim == 1, "its classes are no list of labels")
    environment = Environment(labels, device, encoder, content["settings"]["language"], tokenizer)
    parts, known = {name: content["scorers"][name] for name in content["order"]}, Recipe().scorers
    for kind in (content["estimator"], *(part["kind"] for part in parts.values())):
        if kind not in (TEXT, *known):
            raise ValueError(
                f"The model holds a {kind!r:.60}, which this release lacks. Upgrade pyg_stc."
            )
    scorers = {
        name: type(known[part["kind"]])(**settings.from_json(part["settings"]))
        .with_any(hyperedges=hyperedges)
        .restore(part["state"], environment)
        for name, part in parts.items()
    }
    if hyperedges and not any("hyperedges" in one.scorer.settings() for one in scorers.values()):
        raise ValueError("This model takes no hyperedges. Load it without them.")
    ensemble = Ensemble(
        labels=labels,
        scorers=scorers,
        together=_read_validated(content["together"], len(scorers), labels),
        encoder=encoder,
        history=content["history"],
        alone={name: _read_validated(part, 1, labels) for name, part in content["alone"].items()},
        reason=content["reason"],
        centres=content.get("centres") and ClassCentres.restore(content["centres"], environment),
    )
    return Model(
        kind=content["estimator"],
        params=content["settings"],
        ensemble=ensemble,
        fingerprints=content["text_fingerprints"],
        columns=content["columns"],
        row_numbers=content["row_numbers"],
    )


def _write_validated(found: Validated) -> dict[str, Any]:
    calibration = found.calibration
    return {
        "weights": calibration.weights,
        "shift": calibration.shift,
        "thresholds": calibration.thresholds,
        "at_least_one": calibration.at_least_one,
        "scale": calibration.scale,
        "softening": calibration.softening,
        "validation_scores": found.metrics,
        "usual_top": found.usual_top,
    }


def _read_validated(saved: dict[str, Any], num_scorers: int, labels: LabelSpace) -> Validated:
    calibration = Calibration(
        weights=saved["weights"],
        shift=saved["shift"],
        thresholds=saved["thresholds"],
        at_least_one=saved["at_least_one"],
        scale=saved["scale"],
        softening=saved["softening"],
    )
    calibration.check(num_scorers, len(labels.classes), labels.is_multi_label)
    return Validated(calibration, saved["validation_scores"], saved.get("usual_top"))
