"""Training, saving and explaining any module that reads one graph for each text."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from pyg_stc.classifiers._scorers.base import Doubles, Output
from pyg_stc.classifiers._scorers.neural import (
    FittedNeural,
    NeuralScorer,
    saved_progress,
    with_weights,
)
from pyg_stc.classifiers._scorers.per_text.batches import GraphList, Graphs, device_of
from pyg_stc.classifiers._training.data import Context, TrainingData
from pyg_stc.classifiers._training.loop import seeded
from pyg_stc.classifiers._training.run import Run
from pyg_stc.classifiers._training.sampler import BatchSampler
from pyg_stc.explain import attribution
from pyg_stc.explain.evidence import Evidence
from pyg_stc.graphs.any_builder import graphs_of, tokens_of
from pyg_stc.graphs.builder_state import builder_state, restore_builder
from pyg_stc.nn.optimizer import RowSGD, adam
from pyg_stc.text.inputs import in_chunks
from pyg_stc.text.rules import Located, TextRules
from pyg_stc.text.texts import Texts
from pyg_stc.text.vectors import word_table
from pyg_stc.text.vocabulary import Vocabulary


@dataclass(eq=False)
class FittedGraph(FittedNeural):
    scorer: "GraphScorer"
    builder: Any
    context: Context
    vector_width: int | None = None  # of the word vectors that the module was made with
    embedding_width: int = 0

    def graphs(self, texts: Texts) -> Graphs:
        graphs = graphs_of(self.builder, texts)
        return GraphList(graphs, self.context.num_classes, self.embedding_width)

    @torch.no_grad()
    def outputs(self, graphs: Graphs, embedding: bool = False) -> Tensor:
        batches = BatchSampler(graphs.sizes, max_texts=1024, max_entries=8192).in_order()
        parts = [graphs.run(self.model, rows, embedding) for rows in batches or [np.arange(0)]]
        return torch.cat(parts)

    def read(self, texts: Texts, embedding: bool = False) -> Output:
        graphs = self.graphs(texts)
        return Output(self.outputs(graphs, embedding).numpy(force=True), graphs.sizes == 0)

    def evidence(self, text: Texts, tokens: list[Located], direction: Doubles) -> Evidence:
        """Gradient times input or, where that tells little, the effect of taking a word out."""

        def margins(texts: Iterable[str]) -> Doubles:
            outputs = (self.read(Texts.of(chunk)) for chunk in in_chunks(texts))
            return np.asarray(Output.joined(outputs).values @ direction)

        (margin,), parts = margins(text), self._gradient_times_input(text, tokens, direction)
        # A LayerNorm on the input, as in a transformer, leaves the gradient nearly nothing to tell.
        if parts is None or abs(margin - parts.sum()) > np.abs(parts).sum():
            parts = attribution.by_removal(margins, text[0], tokens)
        return Evidence(parts, {"remainder": float(margin - parts.sum())})

    def _gradient_times_input(
        self, text: Texts, tokens: list[Located], direction: Doubles
    ) -> Doubles | None:
        graphs = self.graphs(text)
        if not (
            isinstance(graphs, GraphList) and graphs.sizes[0] and hasattr(self.builder, "tokens")
        ):
            return None
        batch = graphs.batch(np.arange(1), device_of(self.model))
        by_node = attribution.gradient_times_input(self.model, batch, direction)
        if by_node is None:
            return None
        node, start, end = tokens_of(self.builder, text)
        values = attribution.per_token(by_node, np.arange(len(by_node)), node)
        return attribution.at_spans(values, start, end, text[0], tokens)

    def state(self) -> dict[str, Any]:
        return super().state() | {
            "builder": builder_state(self.builder),
            "rules": self.rules.state(),
            "vector_width": self.vector_width,
            "embedding_width": self.embedding_width,
        }


@dataclass(kw_only=True, eq=False)
class GraphScorer(NeuralScorer):
    """A graph model gives its builder and its module. All else has a default."""

    fitted_class: ClassVar[type[FittedGraph]] = FittedGraph
    can_share_processes = True

    weight_decay: float = 0.0

    @abstractmethod
    def new_builder(self, context: Context) -> Any:
        """Return an unfitted builder."""

    @abstractmethod
    def new_module(self, builder: Any, context: Context, vectors: Tensor | None) -> nn.Module:
        """``vectors`` has a row for each of the builder's words, of zeros where one is missing."""

    def reads(self, resource: str) -> bool:
        return resource == "vectors"

    def new_optimizers(self, module: nn.Module, num_classes: int) -> list[torch.optim.Optimizer]:
        """Adam, but for embeddings with sparse gradients, which it cannot train."""
        tables = (nn.Embedding, nn.EmbeddingBag)
        sparse = {one.weight for one in module.modules() if isinstance(one, tables) and one.sparse}
        rows = [weight for weight in module.parameters() if weight in sparse]
        dense = [weight for weight in module.parameters() if weight not in sparse]
        # More classes need wider gaps between logits. With few, long steps only overfit.
        rate = self.learning_rate * math.log(num_classes) ** 2 / 2
        return [
            *([RowSGD(rows, rate)] if rows else []),
            *(
                [adam(dense, self.learning_rate, self.weight_decay, dense[0].device)]
                if dense
                else []
            ),
        ]

    def fit(self, data: TrainingData, run: Run, folds: Sequence[Any] = ()) -> Any:
        builder = self.new_builder(data)
        builder.fit(data.texts.followed_by(data.unlabeled))
        return self.trained(self.untrained(builder, data, run), data, run, folds)

    def untrained(self, builder: Any, data: TrainingData, run: Run) -> Any:
        """Return the model as it starts, for a fitted ``builder``."""
        words = f", {len(builder.words_):,} words" if hasattr(builder, "words_") else ""
        run.reporter.say(data.summary() + words)
        is_given = data.vectors is not None and self.reads("vectors")
        vectors = _word_vectors(builder, data, run) if is_given else None
        with seeded(run.device, data.seed):
            module = self.new_module(builder, data, vectors).to(run.device).eval()
        width = None if vectors is None else vectors.size(1)
        return self.fitted_class(self, data.rules, module, builder, data.context(), width)

    def trained(
        self,
        fitted: Any,
        data: TrainingData,
        run: Run,
        folds: Sequence[Any] = (),
        share_of_epochs: float = 1.0,
    ) -> Any:
        module = fitted.model
        graphs, held_out = fitted.graphs(data.texts), fitted.graphs(data.validation_texts)
        if not graphs.sizes.any():
            raise ValueError(
                f"{type(fitted.builder).__name__} gave an empty graph for each of the "
                f"{len(data.texts):,} training texts. Check its transform, and the texts."
            )
        sampler = BatchSampler(graphs.sizes, self.batch_size)
        with seeded(run.device, data.seed), torch.no_grad():  # lazy layers get their weights here
            first = np.flatnonzero(graphs.sizes)[: min(self.batch_size, 4)]
            graphs.run(module, first)
            fitted.embedding_width = graphs.run(module, first, embedding=True).size(1)
        epochs = max(round(share_of_epochs * self.count_epochs(sampler)), 1)
        progress = replace(self, epochs=epochs).train(
            module,
            self.new_optimizers(module, data.num_classes),
            sampler,
            lambda rows: graphs.run(module, rows),
            lambda: fitted.outputs(held_out),
            data,
            run,
            folds,
        )
        return replace(fitted, **progress)

    def restore(self, state: dict[str, Any], context: Context, device: torch.device) -> Any:
        builder = restore_builder(self.new_builder(context), state["builder"])
        widths = state["vector_width"], state["embedding_width"]

        def make() -> nn.Module:
            vectors = widths[0] and torch.zeros(len(builder.words_), widths[0])
            return self.new_module(builder, context, vectors)

        module = self.restore_module(make, state["weights"], device)
        rules = TextRules.from_state(state["rules"], context.tokenizer)
        progress = saved_progress(state)
        return self.fitted_class(self, rules, module, builder, context, *widths, **progress)

    def restore_module(
        self, make: Callable[[], nn.Module], weights: dict[str, Any], device: torch.device
    ) -> nn.Module:
        return with_weights(make, weights, device)


def _word_vectors(builder: Any, data: TrainingData, run: Run) -> Tensor:
    if not hasattr(builder, "words_"):
        raise ValueError(
            f"{type(builder).__name__} has no words_, so its words cannot get their vectors. Set "
            "words_ in its fit, to the list of words in the order of their ids."
        )
    words = list(builder.words_)
    vocabulary = getattr(builder, "vocabulary_", None)  # ours know the forms of each stem
    if not isinstance(vocabulary, Vocabulary):
        vocabulary = Vocabulary(TextRules(), words, np.zeros(len(words), np.int64), 0)
    table, found = word_table(data.vectors, vocabulary)
    if not found.any():
        raise ValueError(
            f"The vectors cover none of the {len(words):,} words in the texts, such as "
            f"{words[0]!r:.40}. Use vectors for the texts' language, or none."
        )
    run.reporter.say(f"The vectors cover {found.sum():,} of them ({found.mean():.0%})")
    return torch.from_numpy(np.pad(table, [(0, len(words) - len(table)), (0, 0)]))
