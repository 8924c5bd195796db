"""The papers' settings. A preset lists every one, so that new defaults never change it."""

from typing import Any

_HYPERGAT_PAPER: dict[str, Any] = {
    "stop_words": True,
    "stem": False,
    "min_count": 5,
    "sentences": True,
    "num_topics": "classes",
    "topic_words": 10,
    "window": None,
    "standardize_vectors": False,
    "extra_words": False,
    "embedding_dim": 300,
    "num_layers": 2,
    "out_channels": 100,
    "heads": 1,
    "scoring": "paper",
    "act": "tanh",
    "hyperedge_act": "tanh",
    "project_hyperedges": True,
    "residual": False,
    "pooling": "mean",
    "layer_norm": False,
    "norm_init": None,
    "dropout": 0.3,
    "layer_dropout": 0.3,
    "hyperedge_dropout": 0.3,
    "logit_dropout": 0.0,
    "word_dropout": 0.0,
    "init_std": 0.001,
    "init": "lazy",
    "optimizer": "adam",
    "learning_rate": 1e-3,
    "weight_decay": 1e-6,
    "schedule": "constant",
    "batch_size": 8,
    "epochs": 100,
    "patience": 5,
    "monitor": "accuracy",
    "validation_fraction": 0.1,
    "class_weight": None,
    "label_smoothing": 0.0,
    "lead_weight": 0.0,
    "calibrate": False,
}

_HYPERGAT = {
    "paper": _HYPERGAT_PAPER,
    "reference": {
        **_HYPERGAT_PAPER,
        "stem": True,
        "scoring": "gat",
        "act": "elu",
        "hyperedge_act": None,
        "project_hyperedges": False,
        "layer_norm": True,
        "norm_init": 0.1,
        "dropout": 0.0,
        "logit_dropout": 0.3,
        "init_std": 0.06,
        "init": "glorot",
        "schedule": "step",
        "epochs": 10,
        "patience": None,
        "class_weight": "balanced",
    },
}

_SIMPLESTC_PAPER: dict[str, Any] = {
    "stop_words": True,
    "window": 5,
    "min_count": 10,
    "standardize_vectors": False,
    "pool_vectors": 0.0,
    "extra_words": False,
    "word_neighbors": None,
    "normalize_words": True,
    "idf": "texts",
    "idf_power": 1.0,
    "norm": "l2",
    "embedding_dim": 200,
    "hidden_channels": 200,
    "project": False,
    "center": False,
    "threshold": 0.6,
    "edge_weights": "margin",
    "max_neighbors": 256,  # with batch_size, no limit at the paper's sizes, and bounded beyond
    "normalize": True,
    "relu": True,
    "dropout": 0.0,
    "embedding_dropout": 0.9,
    "learning_rate": 1e-3,
    "word_rate": 1.0,
    "text_rate": 1.0,
    "weight_decay": 0.0,
    "schedule": "constant",
    "batch_size": 2048,
    "epochs": 1000,
    "patience": 100,
    "monitor": "accuracy",
    "validation_fraction": 0.1,
    "class_weight": None,
    "label_smoothing": 0.0,
    "encoder_weight": 1.0,
    "max_unlabeled": 20_000,
    "calibrate": False,
}

_SIMPLESTC = {
    "paper": _SIMPLESTC_PAPER,
    "reference": {
        **_SIMPLESTC_PAPER,
        "idf": "pool",
        "norm": "l1",
        "project": True,
        "threshold": 0.65,
        "edge_weights": "cosine",
        "normalize_words": False,
        "relu": False,
        "dropout": 0.9,
        "learning_rate": 3e-3,
        "weight_decay": 1e-4,
        "patience": None,
    },
}

SETTINGS = {"hypergat": _HYPERGAT, "simplestc": _SIMPLESTC}
# Where `paper` is over 3 points below `reference`. docs/results.md has the figures.
PAPER_GAPS = {
    "simplestc": (
        "SimpleSTC as printed scored 4 to 5 points below its authors' code on Snippets and "
        "TagMyNews, largely from the ReLU in equation 5. from_preset('reference') follows that "
        "code."
    )
}
