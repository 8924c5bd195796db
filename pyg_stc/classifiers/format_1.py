"""Format 1 of a saved model, migrated to format 2."""

from typing import Any

import numpy as np

from pyg_stc.scorers import half_table

# Format 1 kept these among a graph model's settings. Format 2 has them once, for all scorers.
_SHARED = ("vectors", "pool", "encoder", "language", "class_weight", "random_state")
_UNCALIBRATED = {
    "weights": np.ones(1),
    "shift": np.zeros(1),
    "thresholds": None,
    "at_least_one": False,
    "scale": 1.0,
    "softening": 0.0,
}


def migrate(old: dict[str, Any]) -> dict[str, Any]:
    graph = old.get("graph", old)
    scorers = {"graph": _graph(graph)}
    if "linear" in old:
        own = {"lead_weight": old["linear"]["lead_weight"]}
        scorers["linear"] = {"kind": "linear", "settings": own, "state": old["linear"]}
    return (
        {"label_form": "single", "encoder": None, "reason": "", "row_numbers": None}
        | old
        | {
            "order": list(scorers),
            "scorers": scorers,
            "together": _validated(old),
            "alone": {"graph": _validated(graph)} if "graph" in old else {},
        }
    )


def _graph(old: dict[str, Any]) -> dict[str, Any]:
    settings = {name: value for name, value in old["settings"].items() if name not in _SHARED}
    state = old["state"] | {name: old[name] for name in ("weights", "history", "best_epoch")}
    if old["estimator"] == "simplestc":
        absent = dict.fromkeys(("encoder_mean", "rows", "targets"))
        state = absent | {"threshold": settings["threshold"]} | state
        state["table"] = half_table.pack(old["weights"]["table"])
    return {"kind": old["estimator"], "settings": settings, "state": state}


def _validated(old: dict[str, Any]) -> dict[str, Any]:
    calibration: dict[str, Any] = old.get("calibration", {})
    return _UNCALIBRATED | calibration | {"validation_scores": old["validation_scores"]}
