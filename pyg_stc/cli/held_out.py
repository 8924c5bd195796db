"""Test rows: reading them, drawing them, and keeping them out of training."""

from collections.abc import Sequence
from itertools import compress
from pathlib import Path

import numpy as np

from pyg_stc.cli import copies
from pyg_stc.cli.output import note
from pyg_stc.cli.reader_flags import second_file
from pyg_stc.cli.tables import Columns, Examples, open_rows, rows_to_use
from pyg_stc.io import TextTable
from pyg_stc.io.pool import read_pool
from pyg_stc.io.sources import Source


def read_test_file(path: Path, data: Source, like: Columns) -> tuple[TextTable, list[int]]:
    """The table that ``--test`` names, and the rows of it that ``evaluate`` would take."""
    with (
        second_file(path, data) as source,
        open_rows(source, Columns(), like) as (rows, columns),
    ):
        table = columns.read(rows)
    if not table.texts:
        raise ValueError(f"--test {path} has no rows. Draw some with `pyg-stc suggest --random`.")
    return table, rows_to_use(table, "test", path)


def draw(texts: Sequence[str], count: int, labelled: Sequence[str], seed: int) -> list[int]:
    """Rows in random order, less blank ones and copies of a drawn or labelled text."""
    is_free = ~copies.are_copies(texts, labelled) & np.array([bool(t.strip()) for t in texts], bool)
    order = np.random.default_rng(seed).permutation(np.flatnonzero(is_free))
    first = np.unique(copies.keys(texts)[order], return_index=True)[1]
    if 0 < len(first) < count:
        note(f"warning: only {len(first):,} distinct texts have no label yet, and all are drawn.")
    return list(order[np.sort(first)[:count]].tolist())


def hold_out(whole: Examples, share: float, seed: int) -> tuple[Examples, Examples]:
    from pyg_stc.classifiers._training.targets import LabelSpace, strata
    from pyg_stc.datasets.splits import holdout_split

    count = len(whole.texts)
    targets = LabelSpace.of(whole.labels, count).encode(whole.labels, count)
    kept, held = (
        _take(whole, rows.tolist())
        for rows in holdout_split(whole.texts, strata(targets), share, seed)
    )
    if not held.texts:
        raise ValueError(
            f"--test-size {share} holds out none of the {count} rows, since near copies stay "
            "together and every class keeps a row. Raise it, or add distinct texts."
        )
    return kept, held


def labelled_without(rows: Examples, tests: Sequence[str], role: str) -> Examples:
    kept = np.flatnonzero(~copies.are_copies(rows.texts, tests)).tolist()
    if dropped := len(rows.texts) - len(kept):
        note(f"Left out {dropped:,} {role} rows that are among the test texts.")
    return _take(rows, kept)


def unlabelled_without(texts: list[str], tests: Sequence[str]) -> list[str]:
    kept = list(compress(texts, ~copies.are_copies(texts, tests)))
    if dropped := len(texts) - len(kept):
        note(f"Left out {dropped:,} unlabelled texts that are among the test texts.")
    return kept


def pool_without(pool: Path, tests: Sequence[str]) -> Path | list[str]:
    if pool.is_dir():
        note(f"warning: The word graph {pool} is used as it is. Build it without the test texts.")
    return unlabelled_without([*read_pool(pool)], tests) if pool.is_file() else pool


def _take(whole: Examples, rows: list[int]) -> Examples:
    return Examples(
        [whole.texts[row] for row in rows],
        [whole.labels[row] for row in rows],
        [whole.lines[row] for row in rows],
        [],
    )
