"""Classify linked texts: which package of Python's standard library is a docstring from?

Each row is a function. Its name and the names that it calls link it to others, as a paper's ID and
citations do. The rows come from your own Python, so nothing is downloaded.
"""

import ast
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import rich
from sklearn.model_selection import train_test_split

from pyg_stc import TextClassifier
from pyg_stc.data import Hypergraph

PACKAGES = ("asyncio", "email", "http", "importlib", "logging", "unittest", "urllib", "xml")


def functions(package: str) -> Iterator[dict[str, Any]]:
    for file in sorted(Path(sysconfig.get_path("stdlib"), package).rglob("*.py")):
        if "test" in file.parts:
            continue
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.FunctionDef) and " " in (
                docstring := ast.get_docstring(node) or ""
            ):
                called = (call.func for call in ast.walk(node) if isinstance(call, ast.Call))
                calls = [one.attr for one in called if isinstance(one, ast.Attribute)]
                text = docstring.splitlines()[0]
                yield {"text": text, "name": node.name, "calls": calls, "label": package}


rows = [row for package in PACKAGES for row in functions(package)]
train, test = train_test_split(rows, random_state=0)  # a list of dicts serves as a table
labels, true = ([row["label"] for row in part] for part in (train, test))

graph = Hypergraph.from_links(train, [("name", "calls")])
print(f"{graph.num_nodes:,} functions, in {graph.num_hyperedges:,} hyperedges")

alone = TextClassifier(text_column="text", verbose=False).fit(train, labels)
linked = TextClassifier(links=[("name", "calls")], verbose=False).fit(train, labels)
print(f"Text alone: {alone.score(test, true):.1%}\nWith links: {linked.score(test, true):.1%}\n")

# The first function that only its links get right.
pairs = zip(test, alone.predict(test), linked.predict(test), strict=True)
rich.print(linked.explain(next(row for row, old, new in pairs if old != new == row["label"])))
