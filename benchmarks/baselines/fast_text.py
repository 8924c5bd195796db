"""fastText's supervised classifier, without pretrained vectors."""

import tempfile
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.baselines.tuning import Fitted, Task, best
from pyg_stc.text import tokenize

_PREFIX = "__label__"


def _line(text: str) -> str:
    return " ".join(tokenize(text.replace(_PREFIX, " ")))


def fast_text(task: Task) -> Fitted:
    import fasttext

    classes, ids = np.unique(task.train.labels, return_inverse=True)
    order = np.random.default_rng(task.seed).permutation(len(ids))  # it reads the file in order
    lines = (f"{_PREFIX}{ids[row]} {_line(task.train.texts[row])}\n" for row in order)

    def candidate(path: Path, epochs: int, longest: int) -> Fitted:
        settings = {"epoch": epochs, "wordNgrams": longest, "lr": 1.0, "dim": 50, "bucket": 500_000}
        model = fasttext.train_supervised(
            str(path), thread=1, seed=task.seed, verbose=0, **settings
        )

        def predict(texts: list[str]) -> object:
            labels, _ = model.predict([*map(_line, texts)])
            return classes[[int(label.removeprefix(_PREFIX)) for (label,) in labels]]

        return Fitted(predict, settings, task.score(predict(task.validation.texts)))

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "train.txt"
        path.write_text("".join(lines), encoding="utf-8")
        grid = product((25, 200) if task.is_small else (5, 25, 75), (1, 2))
        return best(candidate(path, *settings) for settings in grid)
