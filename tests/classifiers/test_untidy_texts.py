"""Texts as people have them: with signatures and footers, and nearly the same many times."""

import random
import string

import numpy as np
import pytest

from pyg_stc import HyperGATClassifier, TextClassifier, load, suggest
from pyg_stc.text.near_copies import first_near_copies
from pyg_stc.text.shared_text import SharedText
from tests.corpus import make_corpus, theme_vectors

VECTORS = theme_vectors()
DESCRIPTIONS = {"food": "soup", "space": "rocket", "sport": "tennis"}
FOOTER = "\n\nTennis league medal goal referee,\nStriker racket sprint"  # of one class's words
WORDS = ["".join(random.Random(seed).choices(string.ascii_lowercase, k=6)) for seed in range(3000)]


def random_texts(count, length=12, seed=0, words=WORDS, gap=" "):
    rng = random.Random(seed)
    return [gap.join(rng.choices(words, k=length)) for _ in range(count)]


@pytest.mark.parametrize(
    "changed",
    [
        lambda text, row: f"{text} (ref {row}x{row})",
        lambda text, row: f"RE: {text.upper()}!",
        lambda text, row: " ".join([*text.split()[:7], f"typo{WORDS[row]}", *text.split()[8:]]),
    ],
)
def test_near_copies_are_found_and_other_texts_are_not(changed):
    texts = random_texts(300, 20)
    first = first_near_copies(texts + [changed(text, row) for row, text in enumerate(texts)])
    assert first[:300].tolist() == list(range(300))
    assert first[300:].tolist() == list(range(300))


def test_a_common_footer_makes_no_near_copies_and_an_own_number_hides_none():
    texts = [text + " " + " ".join(WORDS[:40]) for text in random_texts(200, 8)]
    assert first_near_copies(texts).tolist() == list(range(200))
    short = ["refund order 5531", "cancel it", "refund order 7790", "", "?"]
    assert first_near_copies(short).tolist() == [0, 1, 0, 3, 4]


@pytest.mark.parametrize("model", [TextClassifier(model="linear"), HyperGATClassifier(epochs=8)])
def test_near_copies_inflate_neither_validation_nor_confidence_nor_familiarity(model):
    texts, new = random_texts(300, words=WORDS[:400]), random_texts(200, seed=1, words=WORDS[:400])
    labels = np.repeat(np.random.default_rng(0).integers(2, size=300), 3)  # nothing to learn
    model.fit([f"{texts[row // 3]} ref {1000 + row}" for row in range(900)], labels)
    probabilities, familiarity = model.predict_with_familiarity([f"{x} ref 7" for x in new])
    assert model.validation_scores_["accuracy"] < 0.7
    assert probabilities.max(1).mean() < 0.7
    assert (familiarity < 0.05).mean() < 0.15


def test_given_validation_texts_lose_their_near_copies_of_training_texts():
    texts, labels = random_texts(60), [0, 1] * 30
    held = [f"{text} 17" for text in texts[:10]] + random_texts(6, seed=1)
    model = TextClassifier(model="linear").fit(texts, labels, validation=(held, labels[:16]))
    assert model.validation_scores_["num_texts"] == 6


def test_suggest_picks_a_text_once_and_no_near_copy_of_a_labelled_one():
    texts = random_texts(30, words=VECTORS.index_to_key)
    tripled = [f"{texts[row // 3]} #{100 + row}" for row in range(90)]
    picked = suggest(tripled, 20, vectors=VECTORS, labelled=texts[:8]) // 3
    assert (len(set(picked)), picked.min() >= 8) == (20, True)


@pytest.mark.parametrize(
    ("form", "words", "gap"),
    [
        ("Hi team,\n\n{}\n\nThanks,\nAnn\nSent from my iPhone", WORDS, " "),
        ("Ticket {row}: {} Sent from my iPhone", WORDS, " "),
        ("this message is meant only for its addressee {}", WORDS, " "),
        ("Здравствуйте! {}. С уважением, отдел продаж", WORDS, " "),
        ("您好\uff0c{}。谢谢\uff01", [chr(0x4E00 + code) for code in range(2000)], ""),
    ],
)
def test_what_a_quarter_of_the_texts_share_is_left_out(form, words, gap):
    plain = random_texts(400, words=words, gap=gap)
    texts = [text if row % 4 else form.format(text, row=row) for row, text in enumerate(plain)]
    shared = SharedText.find(texts[:300])
    assert [text.strip(" \n.。") for text in shared.removed_from(texts)] == plain


def test_a_text_that_is_all_shared_keeps_its_least_shared_part():
    cores = random_texts(10, 5)
    texts = [f"Dear support team, {cores[row % 10]}. {row}" for row in range(200)]
    assert SharedText.find(texts).removed_from(texts)[3] == f"{cores[3]}."


def test_a_passage_stays_where_labels_tie_it_to_a_class():
    texts = [text + ". Sent by billing" * (row % 2) for row, text in enumerate(random_texts(40))]
    for labels, stays in ((np.arange(40) % 2, True), (np.arange(40) // 20, False)):
        shared = SharedText.find([], texts, np.eye(2, dtype=bool)[labels])
        assert ("billing" in shared.removed_from(texts)[1]) is stays


def test_a_footer_decides_no_class_in_a_saved_model_or_its_explanation(tmp_path):
    texts = [text + FOOTER * (row % 4 == 0) for row, text in enumerate(make_corpus(240)[0])]
    model = TextClassifier(vectors=VECTORS).fit([], [], unlabeled=texts, descriptions=DESCRIPTIONS)
    model.save(tmp_path)
    new, labels = make_corpus(30, seed=1)
    assert load(tmp_path).predict([text + FOOTER for text in new]).tolist() == labels
    text = f"{FOOTER}\nCheese salad with pepper today."
    why = model.explain(text)
    found = {word.word: text[slice(*word.spans[0])] for word in why.words}
    assert (why.label, found["cheese"], "tennis" in found) == ("food", "Cheese", False)


def test_a_class_that_takes_all_and_one_that_gets_none_are_named():
    texts = [text for text, label in zip(*make_corpus(180), strict=True) if label == "food"]
    with pytest.warns(UserWarning, match="'food' takes 100%, and none goes to 'space', 'sport'"):
        TextClassifier(model="linear").fit(*make_corpus(60, seed=1), unlabeled=texts)


def test_names_lose_a_footer_however_many_the_labels():
    texts, labels = make_corpus(240)
    texts = [text + FOOTER * (row % 4 == 0) for row, text in enumerate(texts)]
    model = TextClassifier(vectors=VECTORS, recipe_params={"few_labels": 5})
    model.fit(texts[:60], labels[:60], unlabeled=texts[60:], descriptions=DESCRIPTIONS)
    assert "tennis" not in {
        word.word for word in model.explain(f"Cheese, soup, a fresh salad.{FOOTER}").words
    }
