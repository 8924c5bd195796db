"""Scoring with TextGCN, over one graph of the training texts and their words."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from scipy.sparse import csr_matrix
from torch_geometric.data import HeteroData

from pyg_stc.classifiers._scorers import half_table
from pyg_stc.classifiers._scorers.base import Doubles, Fitted, Output
from pyg_stc.classifiers._scorers.neural import (
    FittedNeural,
    NeuralScorer,
    saved_progress,
    with_weights,
)
from pyg_stc.classifiers._scorers.rare_words import least_count
from pyg_stc.classifiers._settings import Count, Share, accepted, values
from pyg_stc.classifiers._training.data import Context, TrainingData
from pyg_stc.classifiers._training.loop import seeded
from pyg_stc.classifiers._training.run import Run
from pyg_stc.classifiers._training.sampler import BatchSampler
from pyg_stc.explain.attribution import per_token
from pyg_stc.explain.evidence import Evidence
from pyg_stc.graphs import CorpusGraphBuilder
from pyg_stc.graphs.text_graph_builder import word_text_graph
from pyg_stc.graphs.tfidf import tfidf_matrix
from pyg_stc.models.text_gcn import TFIDF_EDGES, FoldedTextGCN, TextGCN
from pyg_stc.nn.optimizer import adam
from pyg_stc.text.rules import Located
from pyg_stc.text.texts import Texts
from pyg_stc.text.vocabulary import Vocabulary

_MAX_ENTRIES = 5_000_000  # of TF-IDF in a batch


@dataclass(kw_only=True, eq=False)
class TextGCNScorer(NeuralScorer):
    kind, title = "textgcn", "TextGCN"

    window: Count = 20
    min_pmi: float = 0.0
    max_neighbors: Count | None = 8
    sublinear_tf: bool = True
    norm: Literal["l1", "l2"] | None = "l2"
    stop_words: bool | Iterable[str] = False
    stem: bool = True
    min_count: Count | Literal["auto"] = "auto"
    auto_min_count: Count = 5  # what "auto" means in a large corpus
    max_unlabeled: int = 20_000  # texts that join the graph
    hidden_channels: Count = 200
    dropout: Share = 0.5
    learning_rate: float = 0.05
    label_smoothing: Share = 0.0
    weight_decay: float = 0.0
    batch_size: Count = 10_000  # every step reads the whole graph, so small batches save little
    auto_steps: Count = 100
    patience: Count | None = 20
    steps_per_validation: Count = 2  # a validation costs a third of a step

    def fit(self, data: TrainingData, run: Run, folds: Sequence[Any] = ()) -> Fitted:
        nodes = data.texts.followed_by(data.sample_unlabeled(self.max_unlabeled))
        min_count = least_count(self.min_count, nodes, data.rules, self.auto_min_count)
        settings = values(self) | values(data) | {"min_count": min_count}
        builder = CorpusGraphBuilder(**accepted(CorpusGraphBuilder, settings))
        corpus, vocabulary = builder.fit_transform(nodes), builder.vocabulary_
        run.reporter.say(f"{data.summary()}, {len(vocabulary):,} words")
        with seeded(run.device, data.seed):
            model = TextGCN(corpus, data.num_classes, **accepted(TextGCN, values(self)))
        del builder, corpus  # the model holds its own copy of the edges
        model.to(run.device)
        tfidf = self.tfidf(data.texts, vocabulary)
        held_out = _text_graph(self.tfidf(data.validation_texts, vocabulary), run.device)
        progress = self.train(
            model,
            [adam(model.parameters(), self.learning_rate, self.weight_decay, run.device)],
            BatchSampler(tfidf.getnnz(axis=1), self.batch_size, _MAX_ENTRIES),
            lambda rows: model(_text_graph(tfidf[rows], run.device)),
            lambda: model(held_out),
            data,
            run,
            folds,
            self.steps_per_validation,
        )
        folded = model.fold()
        folded.table = half_table.rounded(folded.table)
        return FittedTextGCN(self, vocabulary.rules, folded, vocabulary, **progress)

    def restore(self, state: dict[str, Any], context: Context, device: torch.device) -> Fitted:
        vocabulary = Vocabulary.from_state(state["vocabulary"], context.tokenizer)
        shape = len(vocabulary), 2 * self.hidden_channels
        model = with_weights(
            lambda: FoldedTextGCN(torch.empty(shape), context.num_classes), state["weights"], device
        )
        return FittedTextGCN(self, vocabulary.rules, model, vocabulary, **saved_progress(state))

    def tfidf(self, texts: Texts, vocabulary: Vocabulary) -> csr_matrix:
        return tfidf_matrix(texts, vocabulary, norm=self.norm, sublinear=self.sublinear_tf)


def _text_graph(tfidf: csr_matrix, device: torch.device) -> HeteroData:
    """The graph of some texts, without the edges between words, which they do not read."""
    no_edges = torch.empty(2, 0, dtype=torch.long, device=device)
    return word_text_graph(None, no_edges, torch.empty(0, device=device), tfidf)


@dataclass(eq=False)
class FittedTextGCN(FittedNeural):
    scorer: TextGCNScorer
    vocabulary: Vocabulary

    @torch.no_grad()
    def read(self, texts: Texts, embedding: bool = False) -> Output:
        tfidf = self.scorer.tfidf(texts, self.vocabulary)
        graph = _text_graph(tfidf, self.model.table.device)
        out = self.model.embed(graph) if embedding else self.model(graph)
        return Output(out.numpy(force=True), np.diff(tfidf.indptr) == 0)

    def evidence(self, text: Texts, tokens: list[Located], direction: Doubles) -> Evidence:
        """Gradient times input at the TF-IDF weights. The text's degree counts as a constant."""
        graph = _text_graph(self.scorer.tfidf(text, self.vocabulary), self.model.table.device)
        edges = graph[TFIDF_EDGES]
        weight = edges.edge_weight.requires_grad_()
        logits = self.model(graph)[0]
        (gradient,) = torch.autograd.grad(logits @ logits.new_tensor(direction.tolist()), weight)
        token_words = self.vocabulary.lookup([token.form for token in tokens])
        return Evidence(per_token(gradient * weight, edges.edge_index[0], token_words), {})

    def state(self) -> dict[str, Any]:
        state = super().state()
        state["weights"]["table"] = half_table.narrowed(state["weights"]["table"])
        return state | {"vocabulary": self.vocabulary.state()}
