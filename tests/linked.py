"""Generated tickets, whose texts tell the class only half of the time."""

import random

from tests.corpus import FILLER, THEMES

CLASSES = list(THEMES)


def make_tickets(size, seed=0, customers=30, loyalty=0.9):
    """A dict of columns, and the labels. A customer mostly has the class of its number."""
    rng, table, labels = random.Random(seed), {"text": [], "customer": []}, []
    for _ in range(size):
        number = rng.randrange(customers)
        label = CLASSES[number % 3] if rng.random() < loyalty else rng.choice(CLASSES)
        theme = label if rng.random() < 0.5 else rng.choice(CLASSES)
        words = rng.sample(THEMES[theme], 3) + rng.sample(FILLER, 5)
        table["text"].append(" ".join(rng.sample(words, 8)))
        table["customer"].append(f"customer-{number}")
        labels.append(label)
    return table, labels


def rows_of(table, rows):
    return {name: cells[rows] for name, cells in table.items()}
