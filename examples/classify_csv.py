"""Classify your own CSV, then save, load and explain: python examples/classify_csv.py [FILE]

The file needs columns named text and label. Without one, 3,000 movie reviews stand in.
"""

import csv
import sys
import tempfile
from itertools import islice
from pathlib import Path

import rich
from sklearn.model_selection import train_test_split

from pyg_stc import TextClassifier, load
from pyg_stc.datasets import load_mr
from pyg_stc.io import read_texts


def write_sample(path: Path) -> Path:
    rows = sorted(zip(*load_mr("train"), strict=True), key=lambda row: row[0][::-1])
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *islice(rows, 3000)])
    return path


folder = Path(tempfile.mkdtemp(prefix="pyg_stc-"))
table = read_texts(sys.argv[1] if sys.argv[1:] else write_sample(folder / "reviews.csv"))
rows = [row for row in zip(table.texts, table.labels or [], strict=False) if row[1] is not None]
if not rows:
    sys.exit("The file has no labels. Give one with columns named text and label.")
train, test = (list(zip(*part, strict=True)) for part in train_test_split(rows, random_state=0))

classifier = TextClassifier(verbose=False).fit(*train)
print(classifier.reason_)
classifier.save(folder / "model")

loaded = load(folder / "model")
print(f"Accuracy on {len(test[0]):,} held-out texts: {loaded.score(*test):.1%}\n")
explanation = loaded.explain(test[0][0])
rich.print(explanation)
explanation.save(folder / "why.html")
print(f"\nThe model and the page why.html are in {folder}")
