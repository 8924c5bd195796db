"""A small generated corpus whose classes follow from their words."""

import random

THEMES = {
    "food": ["bread", "butter", "cheese", "soup", "pepper", "oven", "salad", "noodle"],
    "space": ["orbit", "rocket", "planet", "comet", "galaxy", "lunar", "meteor", "probe"],
    "sport": ["goal", "striker", "referee", "league", "tennis", "racket", "sprint", "medal"],
}
FILLER = ["the", "a", "today", "again", "people", "said", "new", "with", "report", "yesterday"]


def make_corpus(size, seed=0):
    rng = random.Random(seed)
    labels = [list(THEMES)[row % 3] for row in range(size)]

    def sentence(label):
        words = rng.choices(THEMES[label], k=3) + rng.choices(FILLER, k=4)
        rng.shuffle(words)
        return " ".join(words).capitalize() + "."

    return [" ".join(sentence(label) for _ in range(rng.randint(1, 3))) for label in labels], labels


def make_mixed_corpus(size, seed=0):
    """Texts on one theme or two, with a sorted list of labels each."""
    rng = random.Random(seed)
    labels = [sorted(rng.sample(list(THEMES), rng.randint(1, 2))) for _ in range(size)]
    words = [[word for theme in row for word in rng.sample(THEMES[theme], 4)] for row in labels]
    return [" ".join(row + rng.choices(FILLER, k=3)) for row in words], labels


def theme_vectors(width=12):
    """gensim vectors in which the words of a theme lie close together."""
    import numpy as np
    from gensim.models import KeyedVectors

    rng = np.random.default_rng(0)
    vectors = KeyedVectors(width)
    for words in (*THEMES.values(), FILLER):
        vectors.add_vectors(
            words, rng.normal(size=width) + 0.3 * rng.normal(size=(len(words), width))
        )
    return vectors
