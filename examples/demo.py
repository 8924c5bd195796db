"""Train on the embedded movie reviews, save the model, load it, and label new sentences."""

from pyg_stc import TextClassifier, load
from pyg_stc.datasets import load_mr
from pyg_stc.ops import default_backend

FOLDER = "demo-model"
SENTENCES = [
    "A warm, funny film with a wonderful cast.",
    "The plot is a mess and the jokes fall flat.",
    "Two dull hours that I will never get back.",
    "Quietly moving, and beautifully shot.",
]

classifier = TextClassifier(verbose=True).fit(*load_mr("train"))
print(f"Test accuracy on MR: {classifier.score(*load_mr('test')):.1%}")
if graph := classifier.estimator_:
    print(f"Attention back end: {default_backend(next(graph.model_.parameters()).device)}")

classifier.save(FOLDER)
loaded = load(FOLDER)
print(f"Saved to {FOLDER}/ and loaded again:")
confidences = loaded.predict_proba(SENTENCES).max(axis=1)
for label, confidence, text in zip(loaded.predict(SENTENCES), confidences, SENTENCES, strict=True):
    print(f"  {label} ({confidence:.0%})  {text}")
