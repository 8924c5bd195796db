"""Reading a pool of unlabelled texts."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from pyg_stc._downloads.resources import WIKITEXT_NAME, is_name, wikitext_leads
from pyg_stc._utils.links import NO_LINKS, Links
from pyg_stc.io.columns import find_column, fold
from pyg_stc.io.rows import as_string
from pyg_stc.io.sources import Source
from pyg_stc.io.splits import SPLITS
from pyg_stc.io.texts import TextColumns


def read_pool(
    pool: Path | Source, text_columns: Sequence[str] | None = None, links: Links = NO_LINKS
) -> Iterator[str]:
    """The texts as they are read, less blank ones and those that a ``split`` column marks test."""
    source = pool if isinstance(pool, Source) else Source(pool)
    if is_name(source.path, WIKITEXT_NAME):
        source = replace(source, path=wikitext_leads(), encoding="utf-8", format="lines")
    with source.open(text_columns or ()) as rows:
        is_bare = rows.columns == ["text"]
        reader = TextColumns(rows, ()) if is_bare else TextColumns(rows, text_columns or (), links)
        split, tests = find_column(rows.columns, ["split"], rows.name), 0
        for record in rows.records:
            if split is not None and SPLITS.get(fold(as_string(record[1][split]))) == "test":
                tests += 1
            elif (text := reader.text(record)).strip():
                yield text
    if tests:
        warnings.warn(f"Left out the {tests:,} test rows of {rows.name}.", stacklevel=2)
