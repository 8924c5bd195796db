"""all-MiniLM-L6-v2: frozen under logistic regression, and fine-tuned by SetFit."""

import hashlib
import sqlite3
import tempfile
from contextlib import closing
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.baselines.linear import logistic
from benchmarks.baselines.tuning import Fitted, Task, best

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
_CHUNK = 512  # texts encoded between writes to the cache


@cache
def _model() -> Any:
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(MODEL, device="cpu")


def _key(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()


def encode(folder: Path, texts: list[str]) -> NDArray[np.float32]:
    """Each text is encoded once, and then read from a database in ``folder``."""
    folder.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(folder / f"{Path(MODEL).name}.sqlite", timeout=120)) as database:
        database.execute(
            "CREATE TABLE IF NOT EXISTS encodings (text BLOB PRIMARY KEY, vector BLOB)"
        )

        def stored(text: str) -> Any:
            query = "SELECT vector FROM encodings WHERE text = ?"
            return database.execute(query, [_key(text)]).fetchone()

        new = sorted({text for text in texts if not stored(text)}, key=len)
        for start in range(0, len(new), _CHUNK):
            chunk = new[start : start + _CHUNK]
            vectors = _model().encode(chunk, batch_size=8 if len(chunk[0]) > 300 else 64)
            with database:
                rows = zip(map(_key, chunk), map(np.ndarray.tobytes, vectors), strict=True)
                database.executemany("INSERT OR REPLACE INTO encodings VALUES (?, ?)", rows)
        return np.stack([np.frombuffer(stored(text)[0], np.float32) for text in texts])


def frozen(task: Task, folder: Path) -> Fitted:
    return best(logistic(task, partial(encode, folder), model=MODEL))


def set_fit(task: Task, num_iterations: int = 20) -> Fitted:
    """SetFit's own training, with its head's regularisation chosen as the frozen model's is."""
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    model = SetFitModel.from_pretrained(MODEL, device="cpu")
    ids = np.unique(task.train.labels, return_inverse=True)[1]
    with tempfile.TemporaryDirectory() as folder:
        arguments = TrainingArguments(
            folder,
            num_iterations=num_iterations,
            seed=task.seed,
            save_strategy="no",
            report_to="none",
            show_progress_bar=False,
        )
        examples = Dataset.from_dict({"text": task.train.texts, "label": ids.tolist()})
        Trainer(model, arguments, examples).train()
    return best(logistic(task, model.encode, model=MODEL, num_iterations=num_iterations))
