"""An encoder: frozen under logistic regression, and fine-tuned by SetFit."""

import tempfile
from typing import Any

import numpy as np
import torch

from benchmarks.baselines.linear import logistic
from benchmarks.baselines.tuning import Examples, Fitted, Task, best
from pyg_stc.text.encoder import Encoder

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
PROMPTS = {"intfloat/e5-small-v2": "query: "}


def accelerate(model: Any) -> None:
    """Puts ``model`` under bfloat16 autocast, on processors where that halves its time."""
    if torch.cpu._is_avx512_bf16_supported():
        model[0].forward = torch.autocast("cpu", torch.bfloat16)(model[0].forward)


class BenchmarkEncoder(Encoder):
    """With its usual prompt, and in bfloat16 where that is faster."""

    def __init__(self, name: str = MODEL, cache: bool = True) -> None:
        super().__init__(name, prompt=PROMPTS.get(name), cache=cache)
        accelerate(self.model)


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
