"""The corpora, pool and vectors, from a folder or from the dataset classes."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from benchmarks import common
from benchmarks.baselines.encoder import BenchmarkEncoder
from benchmarks.baselines.tuning import Examples, Task
from benchmarks.reproduce.runs import Run
from pyg_stc import datasets
from pyg_stc._downloads.fetching import cache_folder, fetch
from pyg_stc.datasets.reuters import stories
from pyg_stc.datasets.splits import holdout_split
from pyg_stc.graphs import WordGraph, WordGraphBuilder
from pyg_stc.io.pool import read_pool
from pyg_stc.text import load_vectors

_TOY_TEXTS, _TOY_SHOTS = 200, 3


@dataclass
class Inputs:
    """``folder`` is laid out as benchmarks/README.md describes. ``toy`` cuts everything down."""

    folder: Path | None
    tagger: Path | None = None
    toy: bool = False
    _corpora: dict[str, common.Corpus] = field(default_factory=dict)
    _graph: tuple[int, WordGraph] | None = None

    @cached_property
    def name(self) -> str:
        """Tells rows from different inputs apart. Files that no experiment reads do not count."""
        name = "downloads"
        if self.folder is not None:
            files = [self.folder / common.POOL, self.folder / common.VECTORS]
            files += sorted(
                self.folder / "corpora" / f"{name}.jsonl.gz" for name in datasets._BY_NAME
            )
            digest = hashlib.sha256(b"".join(path.read_bytes() for path in files if path.exists()))
            name = f"folder-{digest.hexdigest()[:8]}"
        return f"toy-{name}" if self.toy else name

    @property
    def cache(self) -> Path:
        return cache_folder() / "benchmarks"

    @cached_property
    def vectors(self) -> Any:
        return load_vectors(self.folder / common.VECTORS if self.folder else datasets.glove_6b())

    @cached_property
    def encoder(self) -> BenchmarkEncoder:
        return BenchmarkEncoder()

    @cached_property
    def pool(self) -> list[str]:
        texts = list(
            read_pool(self.folder / common.POOL if self.folder else datasets.wikitext_leads())
        )
        return texts[: 5 * _TOY_TEXTS] if self.toy else texts

    def word_graph(self, min_count: int = 10) -> WordGraph:
        if self._graph is None or self._graph[0] != min_count:
            path = self.cache / self.name / f"word-graph-{min_count}"
            path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(path.with_suffix(".lock")):
                if not path.exists():
                    WordGraphBuilder(min_count=min_count).build(self.pool).save(path)
            self._graph = min_count, WordGraph.load(path)
        return self._graph[1]

    def corpus(self, name: str) -> common.Corpus:
        if name not in self._corpora:
            self._corpora[name] = common.read_corpus(self.folder, name)
        return self._corpora[name]

    def reuters(self) -> list[tuple[list[str], list[list[str]]]]:
        """Texts and topics of the ModApte split, for the topics that both its parts have."""
        if self.folder is None:
            archive = fetch(datasets.R8._sources[0], cache_folder() / "reuters" / "raw")
        else:
            archive = self.folder / common.REUTERS
        found = list(stories(archive))
        parts = [[story for story in found if story.split == split] for split in ("train", "test")]
        parts = [part[:_TOY_TEXTS] for part in parts] if self.toy else parts
        shared = set.intersection(*({t for story in part for t in story.topics} for part in parts))
        parts = [[story for story in part if shared.intersection(story.topics)] for part in parts]
        return [
            ([s.text for s in part], [sorted(shared.intersection(s.topics)) for s in part])
            for part in parts
        ]

    def split(self, run: Run) -> tuple[Task, Examples]:
        """The same for every method, given the corpus, the seed and the number of labels."""
        corpus, rng = self.corpus(run.corpus), np.random.default_rng(run.seed)
        parts: Sequence[Any]
        if run.shots is None:
            rows = np.flatnonzero(~corpus.is_test)
            size = max(round(run.share * len(rows)), min(len(rows), 30))
            rows = np.sort(rng.permutation(rows)[: min(size, _TOY_TEXTS) if self.toy else size])
            kept, held = holdout_split(
                corpus.texts[rows].tolist(), corpus.labels[rows], 0.1, run.seed, near=False
            )
            parts = rows[kept], rows[held], np.flatnonzero(corpus.is_test)
        else:
            corpus = common.few_shot_rows(corpus, 0 if self.toy else common.TUNING_ROWS)
            shots = min(run.shots, _TOY_SHOTS) if self.toy else run.shots
            parts = datasets.k_shot_split(corpus.texts, corpus.labels, shots, random_state=run.seed)
        if self.toy:
            parts = *parts[:2], rng.permutation(parts[2])[:_TOY_TEXTS]
        train, validation, test = (
            Examples(corpus.texts[rows].tolist(), corpus.labels[rows]) for rows in parts
        )
        return Task(train, validation, run.seed), test
