"""The sparse structures that the kernels are timed on."""

import gzip
import json
import re
from collections import Counter
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch

from pyg_stc.data import Hypergraph

EMBEDDED = ("documents", "uniform", "power-law")
FROM_DATA = ("ohsumed", "word-graph")
_WORD = re.compile(r"\w+")


class DocumentGraphs(NamedTuple):
    word: Tensor  # of each node
    of_node: Tensor
    of_hyperedge: Tensor
    num_documents: int
    num_words: int


@dataclass(frozen=True)
class Structure:
    """Entries from sources to targets, which in a hypergraph are nodes and hyperedges."""

    edge_index: Tensor
    size: tuple[int, int]
    documents: DocumentGraphs | None = None

    def t(self) -> "Structure":
        documents = self.documents
        if documents is not None:
            documents = documents._replace(
                of_node=documents.of_hyperedge, of_hyperedge=documents.of_node
            )
        return Structure(self.edge_index.flip(0), self.size[::-1], documents)

    def by_target(self) -> "Structure":
        source, target = self.edge_index
        order = (target * self.size[0] + source).argsort()
        return Structure(self.edge_index[:, order], self.size, self.documents)


def build(name: str, entries: int, device: torch.device, data: Path | None = None) -> Structure:
    """A seeded structure of about so many entries. The word graph has a size of its own."""
    if name in ("uniform", "power-law"):
        return synthetic(name, entries, (max(entries // 4, 1), max(entries // 16, 1)), device)
    if name == "documents":
        return _batch(*_embedded_documents(), entries, device)
    assert data is not None
    if name == "ohsumed":
        return _batch(*_ohsumed(data), entries, device)
    return _word_graph(data, device)


def synthetic(name: str, entries: int, size: tuple[int, int], device: torch.device) -> Structure:
    """Entries in no order. Under the power law, degrees go as ``rank ** (-2 / 3)``."""
    generator, power = torch.Generator().manual_seed(0), 1 if name == "uniform" else 3
    rows = []
    for count in size:
        rank = torch.rand(entries, generator=generator, dtype=torch.float64) ** power * count
        rows.append(torch.randperm(count, generator=generator)[rank.long()])
    return Structure(torch.stack(rows).to(device), size)


def _batch(
    graphs: list[Hypergraph], num_words: int, entries: int, device: torch.device
) -> Structure:
    """Shuffled documents up to so many entries; the corpus repeats if it is too small."""
    sizes = np.array([graph.hyperedge_index.size(1) for graph in graphs])
    order = np.resize(np.random.default_rng(0).permutation(len(graphs)), entries)
    chosen = [graphs[i] for i in order[: np.searchsorted(sizes[order].cumsum(), entries) + 1]]
    batch = Batch.from_data_list(chosen).to(device)
    counts = torch.tensor([graph.num_hyperedges for graph in chosen], device=device)
    of_hyperedge = torch.repeat_interleave(counts)
    documents = DocumentGraphs(batch.x, batch.batch, of_hyperedge, len(chosen), num_words)
    return Structure(batch.hyperedge_index, (len(batch.x), batch.num_hyperedges), documents)


@cache
def _embedded_documents() -> tuple[list[Hypergraph], int]:
    """MR with sentence hyperedges. Ten sets of ten common words stand for topics."""
    packed = files("pyg_stc").joinpath("datasets/embedded/mr.jsonl.gz").read_bytes()
    texts = [row["text"] for row in _read_rows(packed)]
    counts = Counter(word for text in texts for word in _WORD.findall(text) if len(word) > 3)
    common = [word for word, _ in counts.most_common(100)]
    topics = [set(common[first::10]) for first in range(10)]
    ids: dict[str, int] = {}
    graphs = []
    for text in texts:
        nodes = {word: node for node, word in enumerate(dict.fromkeys(_WORD.findall(text)))}
        sentences = [set(_WORD.findall(sentence)) for sentence in text.split(" . ")]
        groups = [words for group in sentences + topics if (words := group & nodes.keys())]
        pairs = sorted((at, nodes[word]) for at, words in enumerate(groups) for word in words)
        graphs.append(
            Hypergraph(
                x=torch.tensor([ids.setdefault(word, len(ids)) for word in nodes]),
                hyperedge_index=torch.tensor(pairs).t().flip(0),
                num_hyperedges=len(groups),
            )
        )
    return graphs, len(ids)


@cache
def _ohsumed(data: Path) -> tuple[list[Hypergraph], int]:
    """The training split, as the ``reference`` preset builds it."""
    from pyg_stc.graphs import HypergraphBuilder

    rows = _read_rows((data / "corpora" / "ohsumed.jsonl.gz").read_bytes())
    topics = len({row["label"] for row in rows})
    builder = HypergraphBuilder(stop_words=True, stem=True, min_count=5, num_topics=topics)
    texts = [row["text"] for row in rows if row["split"] == "train"]
    return list(builder.fit_transform(texts)), len(builder.words_)


@cache
def _word_graph(data: Path, device: torch.device) -> Structure:
    from pyg_stc.graphs import WordGraphBuilder

    graph = WordGraphBuilder().build(data / "pool" / "wikipedia_leads.txt.gz")
    return Structure(graph.edge_index.to(device), (graph.num_nodes, graph.num_nodes))


def _read_rows(packed: bytes) -> list[dict[str, str]]:
    return [json.loads(line) for line in gzip.decompress(packed).splitlines()]
