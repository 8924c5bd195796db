"""TextING, Text-level GNN and TextGCN by name in TextClassifier."""

import pickle
import re

import numpy as np
import pytest
import torch
from torch import nn
from torch_geometric.nn import global_add_pool

from pyg_stc import GraphModel, TextClassifier, load
from pyg_stc.classifiers._fit.recipe import text_recipe
from pyg_stc.classifiers._scorers import rare_words
from pyg_stc.classifiers._training import checkpoints
from pyg_stc.classifiers._training.loop import Trainer
from pyg_stc.graphs import CorpusGraphBuilder, WindowGraphBuilder
from pyg_stc.models import TextLevelGNN
from pyg_stc.nn import accelerate
from tests.corpus import THEMES, make_corpus, make_mixed_corpus, theme_vectors

TEXTS, LABELS = make_corpus(60)
HELD_OUT = make_corpus(18, seed=2)
NEW, NEW_LABELS = make_corpus(15, seed=1)
QUICK = {
    "texting": {"embedding_dim": 16, "hidden_channels": 16, "epochs": 25, "learning_rate": 0.02},
    "textlevelgnn": {"embedding_dim": 16, "epochs": 20, "learning_rate": 0.01},
    "textgcn": {"hidden_channels": 16, "epochs": 40},
}
every_model = pytest.mark.parametrize("name", QUICK)
window_models = pytest.mark.parametrize("name", ["texting", "textlevelgnn"])


def make(name, settings=None, **arguments):
    arguments = {"linear": False} | arguments
    return TextClassifier(model=name, graph_params=QUICK[name] | (settings or {}), **arguments)


@pytest.fixture(scope="module", params=QUICK)
def fitted(request):
    return make(request.param).fit(TEXTS, LABELS, validation=HELD_OUT)


def test_labels_new_texts_whatever_else_is_in_the_call(fitted):
    assert fitted.predict(NEW).tolist() == NEW_LABELS
    for method in (fitted.predict_proba, fitted.transform):
        alone = np.concatenate([method([text]) for text in NEW])
        np.testing.assert_allclose(method(NEW + TEXTS)[: len(NEW)], alone, atol=1e-5)
    assert fitted.predict_proba([]).shape == (0, 3)


def test_transform_gives_the_input_of_the_last_layer(fitted):
    logits = fitted.model_.classifier(torch.from_numpy(fitted.transform(NEW)))
    assert fitted.classes_[logits.argmax(1)].tolist() == NEW_LABELS


def test_unknown_words_count_for_nothing(fitted):
    with pytest.warns(UserWarning, match="2 of 4 texts are empty or have no known word"):
        found = fitted.predict_proba(["", "zebra", "rocket zebra orbit", "rocket orbit"])
    np.testing.assert_allclose(found[[0, 2]], found[[1, 3]], atol=1e-6)
    assert fitted.explain("").words == []


def test_saving_and_pickling_lose_nothing(fitted, tmp_path):
    fitted.save(tmp_path / "model")
    for twin in (load(tmp_path / "model"), pickle.loads(pickle.dumps(fitted))):
        np.testing.assert_array_equal(twin.predict_proba(NEW), fitted.predict_proba(NEW))
        assert twin.explain(NEW[0]).words == fitted.explain(NEW[0]).words


def test_explanations_add_up_and_name_the_telling_words(fitted):
    explanation = fitted.explain("Today the rocket said zebra: a comet, a comet.")
    parts = {word.word: word.contribution for word in explanation.words}
    assert explanation.label == "space"
    assert explanation.words[0].word in ("rocket", "comet")
    assert parts["zebra"] == 0
    total = sum(parts.values()) + sum(explanation.others.values())
    assert total == pytest.approx(explanation.margin, abs=1e-4)


@window_models
def test_a_fused_layer_gives_the_same_explanation(name):
    classifier = make(name, {"epochs": 3}).fit(TEXTS, LABELS, validation=HELD_OUT)
    plain = {word.word: word.contribution for word in classifier.explain(NEW[0]).words}
    accelerate(classifier.model_, min_edges=0)
    fused = {word.word: word.contribution for word in classifier.explain(NEW[0]).words}
    assert fused == pytest.approx(plain, abs=1e-4)


@every_model
def test_one_seed_gives_one_model_beside_the_linear_one(name):
    def probabilities(seed):
        classifier = make(name, {"epochs": 2}, linear=True, random_state=seed)
        classifier.fit(TEXTS, LABELS, unlabeled=HELD_OUT[0])
        assert classifier.score(NEW, NEW_LABELS) == 1
        return classifier.estimator_.predict_proba(NEW)

    first = probabilities(0)
    assert np.array_equal(first, probabilities(0))
    assert not np.array_equal(first, probabilities(1))


@every_model
def test_several_labels_a_text(name):
    classifier = make(name).fit(*make_mixed_corpus(150), validation=make_mixed_corpus(40, 1))
    assert classifier.score(*make_mixed_corpus(30, 2)) >= 0.9


@every_model
def test_training_never_reads_the_validation_texts(name):
    def losses(texts):
        classifier = make(name, {"epochs": 3}).fit(TEXTS, LABELS, validation=(texts, HELD_OUT[1]))
        return [epoch["loss"] for epoch in classifier.history_]

    assert losses(HELD_OUT[0]) == losses([f"zebra soup {text}" for text in HELD_OUT[0]])


@every_model
def test_a_resumed_fit_gives_the_model_of_an_unbroken_one(name, tmp_path, monkeypatch):
    def fit(**arguments):
        classifier = make(name, {"epochs": 4}, vectors=None if name == "textgcn" else vectors)
        return classifier.fit(TEXTS, LABELS, validation=HELD_OUT, **arguments).predict_proba(NEW)

    def stop_in_the_third_epoch(trainer):
        if len(trainer.history) == 2:
            raise KeyboardInterrupt
        run_epoch(trainer)

    vectors, run_epoch = theme_vectors(), Trainer.run_epoch
    monkeypatch.setattr(checkpoints, "_LEAST_SECONDS", 0)
    monkeypatch.setattr(checkpoints, "_WORK_PER_WRITE", 0)
    monkeypatch.setattr(Trainer, "run_epoch", stop_in_the_third_epoch)
    with pytest.raises(KeyboardInterrupt):
        fit(checkpoints=tmp_path / "state")
    monkeypatch.setattr(Trainer, "run_epoch", run_epoch)
    assert any((tmp_path / "state").glob("*.checkpoint"))
    np.testing.assert_array_equal(fit(checkpoints=tmp_path / "state", resume=True), fit())


@every_model
def test_a_tokenizer_of_ones_own_is_used_and_given_again_to_load(name, tmp_path):
    classifier = make(name, {"epochs": 2}, tokenizer=str.split)
    classifier.fit(TEXTS, LABELS, validation=HELD_OUT).save(tmp_path / "model")
    loaded = load(tmp_path / "model", tokenizer=str.split)
    np.testing.assert_array_equal(loaded.predict_proba(NEW), classifier.predict_proba(NEW))
    assert {word.word for word in loaded.explain("Rocket orbit.").words} == {"Rocket", "orbit."}


@window_models
def test_words_that_only_the_vectors_have_are_known(name, tmp_path):
    unseen = [words[0] for words in THEMES.values()]

    def without_them(texts):
        return [re.sub("|".join(unseen), "", text.lower()) for text in texts]

    classifier = make(name, {"word_rate": 0.1, "epochs": 40}, vectors=theme_vectors())
    classifier.fit(without_them(TEXTS), LABELS, validation=(without_them(NEW), NEW_LABELS))
    assert classifier.builder_.words_[-3:] == unseen
    classifier.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert loaded.predict([f"the {word} today" for word in unseen]).tolist() == list(THEMES)
    np.testing.assert_array_equal(loaded.predict_proba(NEW), classifier.predict_proba(NEW))


def test_the_stems_of_validation_texts_precede_the_other_words_of_the_vectors():
    classifier = make("textlevelgnn", {"epochs": 1}, vectors=theme_vectors())
    classifier.fit(["soup", "goal"], ["food", "sport"], validation=(["medals"], ["sport"]))
    assert classifier.builder_.words_[:3] == ["goal", "soup", "medal"]


@pytest.mark.parametrize("is_frozen", [False, True])
def test_vectors_are_trained_unless_they_are_frozen(is_frozen):
    settings = {"epochs": 2, "freeze_vectors": is_frozen, "vector_length": 2.0}
    classifier = make("texting", settings, vectors=theme_vectors())
    table = classifier.fit(TEXTS, LABELS, validation=HELD_OUT).model_.embedding.weight
    assert torch.allclose(table.norm(dim=1), torch.tensor(2.0), atol=0.01) == is_frozen


@pytest.mark.parametrize("name", ["textlevelgnn", "textgcn"])
def test_rare_words_are_dropped_as_the_corpus_grows(name, monkeypatch):
    texts = [f"{TEXTS[0]} zebra", *TEXTS[1:]]

    def with_and_without_zebra():
        classifier = make(name, {"epochs": 1})
        return classifier.fit(texts, LABELS, validation=HELD_OUT).transform(["zebra soup", "soup"])

    assert not np.array_equal(*with_and_without_zebra())
    monkeypatch.setattr(rare_words, "_TOKENS_PER_COUNT", 400)
    assert np.array_equal(*with_and_without_zebra())


def test_textgcn_says_that_it_reads_no_vectors():
    with pytest.warns(UserWarning, match="vectors will not be used"):
        make("textgcn", vectors=theme_vectors()).fit(TEXTS, LABELS, validation=HELD_OUT)


@pytest.mark.parametrize("setting", ["num_steps", "min_pair_count", "sublinear_tf"])
def test_auto_never_tries_them(setting):
    def kinds(graph_params):
        params = TextClassifier(graph_params=graph_params).get_params()
        return [graph.kind for graph in text_recipe(params).graphs]

    assert kinds(None) == kinds({"window": 4}) == ["hypergat", "simplestc"]
    with pytest.raises(ValueError, match="not all settings of HyperGAT or SimpleSTC"):
        kinds({setting: 1})


@pytest.mark.parametrize(
    ("name", "setting", "value"),
    [("texting", "num_steps", 0), ("textlevelgnn", "dropout", 1), ("textgcn", "norm", "max")],
)
def test_bad_settings_are_named(name, setting, value):
    with pytest.raises(ValueError, match=f"{setting}={value!r}"):
        make(name, {setting: value}).fit(TEXTS, LABELS)


class WeightedWords(nn.Module):
    def __init__(self, builder, num_classes):
        super().__init__()
        self.embedding = nn.Embedding(len(builder.words_), num_classes)
        nn.init.zeros_(self.embedding.weight)

    def forward(self, batch):
        (word, text), weight = batch["in"].edge_index, batch["in"].edge_weight
        messages = weight[:, None] * self.embedding(batch["word"].x)[word]
        return global_add_pool(messages, text, batch.num_graphs)


def small_text_level_gnn(builder, num_classes):
    return TextLevelGNN(len(builder.words_), builder.num_pairs_, num_classes, embedding_dim=16)


@pytest.mark.parametrize(
    ("builder", "make_module"),
    [
        (CorpusGraphBuilder(), WeightedWords),
        (WindowGraphBuilder(self_loops=True, min_pair_count=2), small_text_level_gnn),
    ],
)
def test_the_builders_serve_a_graph_model(builder, make_module, tmp_path):
    model = GraphModel(builder, make_module, epochs=15, learning_rate=0.03)
    classifier = TextClassifier(model=model, linear=False).fit(TEXTS, LABELS, validation=HELD_OUT)
    classifier.save(tmp_path / "model")
    loaded = load(tmp_path / "model", model=model)
    assert loaded.predict(NEW).tolist() == NEW_LABELS
    assert loaded.explain("the new rocket today").words[0].word == "rocket"


@pytest.mark.parametrize("name", ["texting", "textlevelgnn", "hypergat", "simplestc"])
def test_words_that_the_vectors_lack_are_learned(name):
    rng, vectors = np.random.default_rng(0), theme_vectors()
    jargon = ["kubectl", "numpy", "webpack"] * 50
    texts = [" ".join([*rng.choice(vectors.index_to_key, 5), word]) for word in jargon]
    classifier = TextClassifier(
        model=name, linear=False, vectors=vectors, recipe_params={"validation_fraction": 0}
    )
    assert classifier.fit(texts[:120], jargon[:120]).score(texts[120:], jargon[120:]) > 0.8


def test_texting_leaves_rare_words_without_a_vector_near_zero():
    texts = [
        f"{text} {'kubectl' if row % 2 else f'rare{chr(97 + row % 26) * 2}'}"
        for row, text in enumerate(TEXTS[:60])
    ]
    model = TextClassifier(
        model="texting", linear=False, vectors=theme_vectors(), graph_params={"init_std": 0}
    )
    model.fit(texts, ["odd" if row % 2 else "even" for row in range(60)])
    lengths = dict(
        zip(model.builder_.words_, model.model_.embedding.weight.norm(dim=1).tolist(), strict=True)
    )
    assert lengths["rareaa"] == 0 < lengths["kubectl"]
