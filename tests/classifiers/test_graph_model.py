"""A user's own GNN gets what the built-in ones get."""

import pickle

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.special import softmax
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from torch import nn
from torch_geometric.nn import MLP, global_mean_pool

from pyg_stc import TextClassifier
from pyg_stc.graphs import HypergraphBuilder
from tests.classifiers.own_models import (
    LABELS,
    NEW,
    RAW,
    TEXTS,
    TRUTH,
    WIDTH,
    Chains,
    Guess,
    Net,
    alone,
    batch_of,
    logits_of,
    own,
)
from tests.corpus import make_corpus, make_mixed_corpus, theme_vectors

TEXT = "Soup, soup and a rocket. The bread xylophone!"


@pytest.fixture(scope="module")
def fitted():
    return alone(own(), RAW).fit(TEXTS, LABELS)


def test_probabilities_are_the_softmax_of_the_module(fitted):
    assert isinstance(fitted.model_, Net)
    assert not fitted.model_.training
    assert fitted.score(NEW, TRUTH) > 0.9
    expected = softmax(logits_of(fitted, NEW), axis=1)
    np.testing.assert_allclose(fitted.predict_proba(NEW), expected, atol=1e-6)
    assert fitted.weights_ == {"graph": 1.0, "linear": 0.0}


def test_the_default_fit_mixes_it_with_the_linear_model():
    model = own(epochs=3)
    classifier = TextClassifier(model=model).fit(TEXTS, LABELS)
    assert min(classifier.weights_.values()) > 0
    assert "your model" in classifier.reason_
    assert classifier.score(NEW, TRUTH) > 0.9
    assert classifier.builder_.vocabulary_.num_texts == len(TEXTS)
    assert not hasattr(model.builder, "vocabulary_")
    why, graph = classifier.explain(TEXT), classifier.estimator_
    total = sum(word.contribution for word in why.words) + sum(why.others.values())
    assert total == pytest.approx(why.margin, abs=1e-4)
    assert graph.linear is False
    assert graph.model is model
    assert (graph.predict(NEW) == graph.classes_[logits_of(classifier, NEW).argmax(1)]).all()


def test_a_seed_gives_one_model_and_leaves_torchs_generator(fitted):
    state = torch.get_rng_state()
    same, other = (alone(own(), RAW, random_state=seed).fit(TEXTS, LABELS) for seed in (0, 1))
    assert torch.equal(state, torch.get_rng_state())
    assert np.array_equal(same.predict_proba(NEW), fitted.predict_proba(NEW))
    assert not np.allclose(other.predict_proba(NEW), fitted.predict_proba(NEW))


def test_held_out_texts_choose_the_epoch_and_stop_training():
    held, wrong = [f"{text} zebra" for text in NEW], TRUTH[1:] + TRUTH[:1]
    model = own(epochs=20, patience=2, monitor="loss", label_smoothing=0.0)
    classifier = alone(model, RAW).fit(TEXTS, LABELS, validation=(held, wrong))
    losses = [epoch["validation_loss"] for epoch in classifier.history_]
    assert len(losses) == classifier.best_epoch_ + 2 < 20
    assert classifier.best_epoch_ == np.argmin(losses) + 1
    assert "zebra" not in classifier.builder_.words_
    chances = classifier.predict_proba(held)[range(30), classifier.classes_.searchsorted(wrong)]
    assert -np.log(chances).mean() == pytest.approx(min(losses), rel=1e-4)
    assert classifier.validation_scores_["accuracy"] == classifier.score(held, wrong)


def test_several_labels():
    (texts, labels), (new, truth) = make_mixed_corpus(90), make_mixed_corpus(30, 1)
    classifier = alone(own(epochs=10), RAW).fit(texts, labels)
    expected = 1 / (1 + np.exp(-logits_of(classifier, new)))
    np.testing.assert_allclose(classifier.predict_proba(new), expected, atol=1e-6)
    assert classifier.score(new, truth) > 0.8
    assert classifier.explain(new[0]).rival is None


@pytest.mark.parametrize(
    ("class_weight", "sample_weight", "share"),
    [(None, None, 1 / 4), ("balanced", None, 1 / 2), ({"a": 9}, None, 3 / 4), (None, 2, 2 / 5)],
)
def test_weights_shift_the_learned_shares(class_weight, sample_weight, share):
    model = own(Guess, Chains(), epochs=60, learning_rate=0.15, label_smoothing=0.0)
    classifier = alone(model, RAW | {"validation_fraction": 0.0}, class_weight=class_weight)
    classifier.fit(TEXTS[:8], [*"aabbbbbb"], sample_weight=[sample_weight or 1] * 2 + [1] * 6)
    assert classifier.predict_proba(NEW[:1])[0, 0] == pytest.approx(share, abs=0.02)


def test_calibration_meets_the_held_out_accuracy():
    held, labels = make_corpus(180, 2)
    noisy = [labels[row - 1] if row % 10 < 3 else labels[row] for row in range(180)]
    model = own(epochs=8, monitor="accuracy", label_smoothing=0.0)
    raw, calibrated = (
        alone(model, {"calibrate": on}).fit(TEXTS, LABELS, validation=(held, noisy))
        for on in (False, True)
    )
    errors = [abs(c.predict_proba(held).max(1).mean() - 0.7) for c in (raw, calibrated)]
    assert errors[1] < 0.05 < errors[0]
    expected = softmax(calibrated.weights_["graph"] * logits_of(calibrated, NEW), axis=1)
    np.testing.assert_allclose(calibrated.predict_proba(NEW), expected, atol=1e-5)


def test_familiarity_tells_stray_texts(fitted):
    assert fitted.familiarity(["The invoice for my mortgage is overdue."])[0] < 0.05
    assert np.median(fitted.familiarity(NEW)) > 0.2


def test_empty_graphs_never_reach_the_module(fitted):
    with pytest.warns(UserWarning, match="2 of 3 texts are empty"):
        found = fitted.predict_proba(["", NEW[0], "xylophone"])
    np.testing.assert_allclose(found[[0, 2]], 1 / 3)
    np.testing.assert_allclose(found[1], fitted.predict_proba(NEW)[0], atol=1e-6)
    assert fitted.transform([]).shape == (0, WIDTH)
    assert fitted.explain("").words == []
    assert fitted.explain("xylophone").margin == 0


def test_training_passes_over_batches_of_empty_graphs():
    classifier = alone(own(Normed, batch_size=2, epochs=1), {"validation_fraction": 0.0})
    classifier.fit(TEXTS[:3] + ["-" * length for length in range(1, 13)], LABELS[:15])
    assert classifier.model_.head[0].num_batches_tracked == 8
    assert np.isfinite(classifier.predict_proba(TEXTS[:3])).all()


class MlpHead(Net):
    def __init__(self, builder, num_classes):
        super().__init__(builder, num_classes)
        self.head = MLP([WIDTH, 5, num_classes], norm=None)

    def forward(self, batch):
        return F.log_softmax(super().forward(batch), dim=1)


class OwnEmbedding(Net):
    def embed(self, batch):
        return global_mean_pool(self.embedding(batch.x), batch.batch)


class NodeLogits(Net):
    def forward(self, batch):
        return global_mean_pool(self.head(self.embedding(batch.x)), batch.batch)


@pytest.mark.parametrize(
    ("make_module", "formula"),
    [
        (Net, lambda net, b: net.pooled(net.embedding(b.x), b)),
        (MlpHead, lambda net, b: net.head.lins[0](net.pooled(net.embedding(b.x), b)).relu()),
        (OwnEmbedding, lambda net, b: global_mean_pool(net.embedding(b.x), b.batch)),
        (NodeLogits, lambda net, b: net(b)),
    ],
)
def test_transform_gives_what_the_logits_are_read_from(make_module, formula):
    classifier = alone(own(make_module, epochs=1)).fit(TEXTS, LABELS)
    expected = formula(classifier.model_, batch_of(classifier, NEW)).detach()
    np.testing.assert_allclose(classifier.transform(NEW), expected, atol=1e-6)
    assert len(classifier.get_feature_names_out()) == expected.size(1)


def test_clone_and_pickle(fitted):
    twin = clone(fitted)
    assert not hasattr(twin, "classes_")
    assert twin.model.builder is not fitted.model.builder
    for other in (twin.fit(TEXTS, LABELS), pickle.loads(pickle.dumps(fitted))):
        assert np.array_equal(other.predict_proba(NEW), fitted.predict_proba(NEW))


def test_grid_search_reaches_the_model_and_its_builder():
    grid = {"model__learning_rate": [1e-9, 0.1], "model__builder__window": [2]}
    search = GridSearchCV(alone(own(epochs=4)), grid, cv=2, error_score="raise").fit(TEXTS, LABELS)
    assert search.best_params_["model__learning_rate"] == 0.1
    assert search.best_score_ > 0.8
    assert search.best_estimator_.builder_.kinds_ == ("sentence", "window")
    assert search.estimator.model.builder.window is None


class Normed(Net):
    def __init__(self, builder, num_classes):
        super().__init__(builder, num_classes)
        self.head = nn.Sequential(nn.BatchNorm1d(WIDTH), nn.Linear(WIDTH, num_classes))


def test_batch_norm_survives_a_last_batch_of_one_text():
    classifier = alone(own(Normed), {"validation_fraction": 0.0}).fit(TEXTS[:49], LABELS[:49])
    assert classifier.model_.head[0].num_batches_tracked == 6 * 4
    assert classifier.score(NEW, TRUTH) > 0.9
    singly = np.concatenate([classifier.predict_proba([text]) for text in NEW[:3]])
    np.testing.assert_allclose(singly, classifier.predict_proba(NEW)[:3], atol=1e-6)


def with_vectors(builder, num_classes, vectors):
    net = Net(builder, num_classes, vectors.size(1))
    net.embedding = nn.Embedding.from_pretrained(vectors)
    return net


def test_word_vectors_come_as_a_row_for_each_word():
    vectors, builder = theme_vectors(), HypergraphBuilder(num_topics=0, keep_unseen=True)
    classifier = alone(own(with_vectors, builder), vectors=vectors)
    classifier.fit([f"{text} zebra" for text in TEXTS], LABELS)
    expected = [vectors[w] if w in vectors else np.zeros(12) for w in classifier.builder_.words_]
    np.testing.assert_allclose(classifier.model_.embedding.weight, expected, atol=1e-6)
    assert classifier.score(NEW, TRUTH) > 0.9


def test_vectors_that_the_module_does_not_take_give_a_warning(fitted):
    with pytest.warns(UserWarning, match="vectors will not be used"):
        classifier = alone(own(), RAW, vectors=theme_vectors()).fit(TEXTS, LABELS)
    assert np.array_equal(classifier.predict_proba(NEW), fitted.predict_proba(NEW))


def test_a_sparse_embedding_is_trained():
    def sparse(builder, num_classes):
        net = Net(builder, num_classes)
        net.embedding = nn.Embedding(len(builder.words_), WIDTH, sparse=True)
        nn.init.zeros_(net.embedding.weight)
        return net

    assert alone(own(sparse)).fit(TEXTS, LABELS).score(NEW, TRUTH) > 0.9


def test_an_optimizer_of_ones_own_takes_the_steps():
    model = own(Guess, Chains(), epochs=1, label_smoothing=0.0)
    model.set_params(make_optimizer=lambda net: torch.optim.SGD(net.parameters(), 2.0))
    classifier = alone(model, {"validation_fraction": 0.0}).fit(TEXTS[:4], [*"abbb"])
    gradient = np.array([0.5 - 0.25, 0.5 - 0.75])
    np.testing.assert_allclose(classifier.model_.bias.detach(), -2.0 * gradient, atol=1e-6)


def test_a_module_that_make_module_shares_is_not_trained():
    shared = Guess(None, 3)
    classifier = alone(own(lambda builder, num_classes: shared)).fit(TEXTS, LABELS)
    assert not shared.bias.any()
    assert classifier.model_.bias.any()


def test_a_table_that_make_module_shares_is_not_trained():
    table = torch.zeros(99, WIDTH)

    def make_module(builder, num_classes):
        net = Net(builder, num_classes)
        net.embedding = nn.Embedding.from_pretrained(table, freeze=False)
        return net

    assert alone(own(make_module)).fit(TEXTS, LABELS).score(NEW, TRUTH) > 0.9
    assert not table.any()


class Closure(Net):
    """A copy's function would still call the original's layers."""

    def __init__(self, builder, num_classes):
        super().__init__(builder, num_classes)
        self.run = lambda batch: Net.forward(self, batch)

    def forward(self, batch):
        return self.run(batch)


def test_a_module_that_refers_to_itself_is_trained(fitted):
    classifier = alone(own(Closure), RAW).fit(TEXTS, LABELS)
    assert np.array_equal(classifier.predict_proba(NEW), fitted.predict_proba(NEW))


def test_the_builder_takes_the_classifiers_language_and_tokenizer():
    classifier = alone(own(epochs=1), language="de", tokenizer=str.split).fit(TEXTS, LABELS)
    assert classifier.builder_.language == "de"
    assert "The" in classifier.builder_.words_
