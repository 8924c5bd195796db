"""From texts without labels to a checked classifier: names, suggest, label, train, evaluate.

It needs the extra `encoder`, and downloads e5-small-v2. The corpus's labels stand in for a person.
"""

import sys
from importlib.util import find_spec

import numpy as np

from pyg_stc import TextClassifier, suggest
from pyg_stc.datasets import load_mr

if not find_spec("sentence_transformers"):
    sys.exit("This example needs an encoder. Run pip install '.[encoder]'.")

ENCODER, PROMPT = "intfloat/e5-small-v2", "query: "  # the best of ours for sentiment
DESCRIPTIONS = {"neg": "a bad, boring film", "pos": "a good, enjoyable film"}

reviews, answers = map(np.array, load_mr("train"))
rows = np.random.default_rng(0).permutation(len(reviews))
texts, hidden = reviews[rows[:600]], answers[rows[:600]]
test = reviews[rows[-200:]], answers[rows[-200:]]

classifier = TextClassifier(encoder=ENCODER, encoder_prompt=PROMPT, verbose=False)
classifier.fit([], [], unlabeled=texts, descriptions=DESCRIPTIONS)
print(f"From descriptions alone: {classifier.score(*test):.1%}")

picked = suggest(texts, 10, classifier=classifier)
print("Label these first:", *texts[picked[:3]], sep="\n  ")
classifier.fit(texts[picked], hidden[picked], unlabeled=texts, descriptions=DESCRIPTIONS)
is_right = classifier.predict(test[0]) == test[1]
print(f"With 10 labels too: {is_right.mean():.1%}")

is_sure = classifier.predict_proba(test[0]).max(1) >= 0.9
print(f"It is sure of {is_sure.mean():.0%}, and right on {is_right[is_sure].mean():.1%} of those.")
new = ["A warm, funny film.", "How do I reset my password?"]
for text, familiarity in zip(new, classifier.familiarity(new), strict=True):
    print(f"Familiarity {familiarity:.2f}: {text}")
