"""A kind of hyperedge of your own: each negation with the words that it governs."""

import re
import tempfile

from pyg_stc import HyperGATClassifier, load
from pyg_stc.datasets import load_mr

NEGATION = re.compile(r"\b(?:not|no|never|hardly|without|\w+n't)(?: +\w+){1,3}", re.IGNORECASE)


def negations(text: str) -> list[list[str]]:
    return [match.split() for match in NEGATION.findall(text)]


train, test = load_mr("train"), load_mr("test")
plain = HyperGATClassifier(verbose=False).fit(*train)
print(f"Sentences and topics: {plain.score(*test):.1%}")
custom = HyperGATClassifier(hyperedges={"negation": negations}, verbose=False).fit(*train)
print(f"With negations too: {custom.score(*test):.1%}")

with tempfile.TemporaryDirectory() as folder:
    custom.save(folder)
    loaded = load(folder, hyperedges={"negation": negations})  # code is never saved

explanation = loaded.explain("The plot is a mess, and the jokes are never very funny.")
print(f"\n{explanation.text} {explanation.label} ({explanation.probability:.0%})")
for hyperedge in explanation.hyperedges[:3]:
    print(f"  attention {hyperedge.attention:.2f} on {hyperedge.kind}: {' '.join(hyperedge.words)}")
