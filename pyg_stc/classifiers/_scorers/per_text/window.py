"""What the scorers over a ``WindowGraphBuilder`` share."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn

from pyg_stc.classifiers._scorers import half_table
from pyg_stc.classifiers._scorers.per_text.base import FittedGraph, GraphScorer
from pyg_stc.classifiers._scorers.rare_words import least_count
from pyg_stc.classifiers._settings import Count, accepted, values
from pyg_stc.classifiers._training.data import Context, TrainingData
from pyg_stc.classifiers._training.run import Run
from pyg_stc.graphs import WindowGraphBuilder
from pyg_stc.nn.optimizer import adam
from pyg_stc.text.vectors import standardize, vector_words, word_table

_TEXTS_FOR_JARGON = 10  # that have a word without a vector; by rarer ones it would memorise texts


@dataclass(eq=False)
class FittedWindow(FittedGraph):
    def weights(self) -> dict[str, Any]:
        weights = super().weights()
        return weights | {"embedding.weight": half_table.narrowed(weights["embedding.weight"])}


@dataclass(kw_only=True, eq=False)
class WindowScorer(GraphScorer):
    """Its module has an ``embedding``, which starts from the vectors if there are any."""

    fitted_class = FittedWindow

    window: Count = 3
    stop_words: bool | Iterable[str] = False
    stem: bool = False
    min_count: Count | Literal["auto"] = 1
    auto_min_count: Count = 3  # what "auto" means in a large corpus
    extra_words: bool = True  # also know the words that only the vectors have
    freeze_vectors: bool = False  # frequent words that they lack are learned in any case
    vector_length: float = 1.0  # of each vector, once they are centred
    embedding_dim: Count = 300  # without vectors
    init_std: float = 0.01  # of the embeddings that no vector fills
    word_rate: float = 1.0  # the embedding's learning rate, as a multiple of learning_rate
    patience: Count | None = 50  # with few texts, an epoch is only a step or two

    @abstractmethod
    def new_network(self, builder: Any, num_classes: int, settings: dict[str, Any]) -> Any:
        """Return the module, from those of ``settings`` that it takes."""

    def new_builder(self, context: Context) -> WindowGraphBuilder:
        return WindowGraphBuilder(**accepted(WindowGraphBuilder, values(self) | values(context)))

    def new_module(self, builder: Any, context: Context, vectors: Tensor | None) -> Any:
        width = self.embedding_dim if vectors is None else vectors.size(1)
        settings = values(self) | {"embedding_dim": width}
        module = self.new_network(builder, context.num_classes, settings)
        if vectors is not None and not vectors.is_meta:
            found = vectors.any(1)
            table = torch.from_numpy(standardize(vectors.numpy(), found.numpy()))
            module.embedding.weight.data[found] = table[found].mul_(self.vector_length)
        return module

    def new_optimizers(self, module: Any, num_classes: int) -> list[torch.optim.Optimizer]:
        table, rate = module.embedding.weight, self.word_rate * self.learning_rate
        decay = 0.0 if self.freeze_vectors else self.weight_decay
        groups = [
            {"params": [table], "lr": rate, "weight_decay": decay},
            {"params": [weight for weight in module.parameters() if weight is not table]},
        ]
        return [adam(groups, self.learning_rate, self.weight_decay, table.device)]

    def fit(self, data: TrainingData, run: Run, folds: Sequence[Any] = ()) -> Any:
        builder, texts = self.new_builder(data), data.texts.followed_by(data.unlabeled)
        builder.min_count = least_count(self.min_count, texts, data.rules, self.auto_min_count)
        rules = builder.fit(texts).vocabulary_.rules
        forms = set(rules.tokenize(data.texts.followed_by(data.validation_texts)).forms)
        if data.vectors is not None and self.extra_words:
            # Those of the validation texts come first, so that training needs no later row.
            extra, needed = vector_words(data.vectors, rules), set(rules.words(forms))
            word_of = dict(zip(extra, rules.words(extra), strict=True))
            builder.add_words(sorted(extra, key=lambda form: word_of[form] not in needed))
        num_rows = int(builder.vocabulary_.lookup([*forms]).max(initial=0)) + 1
        fitted = self.untrained(builder, data, run)
        embedding = fitted.model.embedding
        with _first_rows(embedding, num_rows):
            if data.vectors is not None and self.freeze_vectors:
                is_frozen = word_table(data.vectors, builder.vocabulary_)[1]
                is_frozen |= builder.vocabulary_.document_frequency < _TEXTS_FOR_JARGON
                _freeze_rows(
                    embedding.weight, torch.from_numpy(is_frozen[:num_rows]).to(run.device)
                )
            fitted = self.trained(fitted, data, run, folds)
        embedding.weight.data = half_table.rounded(embedding.weight.data)
        return fitted


def _freeze_rows(table: Any, is_frozen: Tensor) -> None:
    if is_frozen.all():
        table.requires_grad_(False)
    else:
        table.register_hook(lambda gradient: gradient.masked_fill(is_frozen[:, None], 0))


@contextmanager
def _first_rows(embedding: nn.Embedding, count: int) -> Iterator[None]:
    """Hide the other rows within the block. Adam would go through all of them at every step."""
    whole = embedding.weight
    embedding.weight = nn.Parameter(whole.data[:count].clone(), whole.requires_grad)
    embedding.num_embeddings = count
    yield
    whole.data[:count] = embedding.weight.data
    embedding.weight, embedding.num_embeddings = whole, len(whole)
