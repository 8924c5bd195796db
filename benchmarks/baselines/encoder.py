"""An encoder: frozen under logistic regression, and fine-tuned by SetFit."""

import hashlib
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from benchmarks.baselines.linear import logistic
from benchmarks.baselines.tuning import Examples, Fitted, Task, best
from pyg_stc.text.encoder import Encoder

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
PROMPTS = {"intfloat/e5-small-v2": "query: "}


def accelerate(model: Any) -> None:
    """Puts ``model`` under bfloat16 autocast, on processors where that halves its time."""
    if torch.cpu._is_avx512_bf16_supported():
        model[0].forward = torch.autocast("cpu", torch.bfloat16)(model[0].forward)


class StoredEncoder(Encoder):
    """Encodes each text once, and then reads it from a database in ``folder``."""

    def __init__(self, folder: Path, name: str = MODEL) -> None:
        super().__init__(name, prompt=PROMPTS.get(name))
        accelerate(self.model)
        folder.mkdir(parents=True, exist_ok=True)
        self._path = folder / f"{Path(name).name}.sqlite"

    def _encode(self, texts: list[str]) -> list[NDArray[np.float32]]:
        with closing(sqlite3.connect(self._path, timeout=120)) as database:
            database.execute("CREATE TABLE IF NOT EXISTS texts (key BLOB PRIMARY KEY, rows BLOB)")

            def stored(text: str) -> Any:
                query = "SELECT rows FROM texts WHERE key = ?"
                return database.execute(query, [_key(text)]).fetchone()

            if new := [text for text in texts if not stored(text)]:
                rows = zip(map(_key, new), map(bytes, super()._encode(new)), strict=True)
                with database:
                    database.executemany("INSERT OR REPLACE INTO texts VALUES (?, ?)", rows)
            flat = (np.frombuffer(stored(text)[0], np.float32) for text in texts)
            return [numbers.reshape(-1, self.width) for numbers in flat]


def _key(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()


def frozen(task: Task, encoder: Encoder) -> Fitted:
    return best(logistic(task, encoder.text_vectors, model=MODEL))


def set_fit(task: Task, num_iterations: int = 20) -> Fitted:
    """SetFit's own training, with its head's regularisation chosen as the frozen model's is."""
    model = trained_set_fit(task.train, task.seed, num_iterations)
    return best(logistic(task, model.encode, model=MODEL, num_iterations=num_iterations))


def trained_set_fit(
    train: Examples, seed: int, num_iterations: int, name: str = MODEL, max_steps: int = -1
) -> Any:
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    model = SetFitModel.from_pretrained(name, device="cpu")
    accelerate(model.model_body)
    ids = np.unique(train.labels, return_inverse=True)[1]
    with tempfile.TemporaryDirectory() as folder:
        arguments = TrainingArguments(
            folder,
            num_iterations=num_iterations,
            max_steps=max_steps,
            seed=seed,
            save_strategy="no",
            report_to="none",
            show_progress_bar=False,
        )
        examples = Dataset.from_dict({"text": train.texts, "label": ids.tolist()})
        Trainer(model, arguments, examples).train()
    return model
