"""Saving a user's GNN without its code, and resuming its fit."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from sklearn.feature_extraction.text import CountVectorizer
from torch import nn
from torch_geometric.data import Data
from torch_geometric.nn import SAGEConv

from pyg_stc import TextClassifier, load
from pyg_stc.classifiers._scorers.per_text.base import GraphScorer
from pyg_stc.classifiers._scorers.table import GRAPH_MODELS
from pyg_stc.classifiers._training import checkpoints
from pyg_stc.graphs import HypergraphBuilder
from pyg_stc.nn import accelerate
from tests.classifiers.own_models import (
    LABELS,
    NEW,
    TEXTS,
    WIDTH,
    ChainNet,
    Chains,
    LocatedChains,
    Net,
    StarNet,
    Stars,
    alone,
    own,
)
from tests.corpus import theme_vectors


class Hidden(Chains):
    """Its index is no plain data."""

    def fit(self, texts):
        super().fit(texts)
        self.index = defaultdict(int, self.index)


class Stateful(Hidden):
    def state_dict(self):
        return {"words": tuple(self.words_)}

    def load_state_dict(self, state):
        self.fit(state["words"])


class Counts:
    """One node a text, from a part that is fitted itself."""

    def __init__(self):
        self.vectorizer = CountVectorizer()

    def fit(self, texts):
        self.vectorizer.fit(texts)
        self.lengths = Counter(map(len, texts))

    def transform(self, texts):
        counts = torch.tensor(self.vectorizer.transform(texts).toarray()).float()
        return [Data(x=row[None]) for row in counts]


@dataclass(frozen=True)
class Letters:
    alphabet: str = "abcdefghijklmnopqrstuvwxyz"

    def fit(self, texts):
        return self

    def transform(self, texts):
        return [Data(x=torch.tensor([[*map(t.count, self.alphabet)]]).float()) for t in texts]


class Dense(nn.Module):
    def __init__(self, builder, num_classes):
        super().__init__()
        self.layers = nn.Sequential(nn.LazyBatchNorm1d(), nn.LazyLinear(num_classes))
        self.never_run = nn.ModuleList([nn.LazyLinear(2), SAGEConv(-1, 2)])

    def forward(self, batch):
        return self.layers(batch.x)


class SparseBuffer(Net):
    def __init__(self, builder, num_classes):
        super().__init__(builder, num_classes)
        self.register_buffer("mixing", torch.rand(num_classes, num_classes).to_sparse())

    def forward(self, batch):
        return (self.mixing @ super().forward(batch).t()).t()


def with_vectors(builder, num_classes, vectors):
    net = ChainNet(builder, num_classes)
    net.embedding = nn.Sequential(nn.Embedding.from_pretrained(vectors), nn.LazyLinear(WIDTH))
    return net


def pairs(text):
    return [text.split()[:2]]


MODELS = {
    "hypergraphs": lambda: own(Net, HypergraphBuilder(num_topics=2, window=2, hyperedges=pairs)),
    "unseen words": lambda: own(Net, HypergraphBuilder(num_topics=0, keep_unseen=True)),
    "attributes": lambda: own(ChainNet, LocatedChains()),
    "state_dict": lambda: own(ChainNet, Stateful()),
    "hetero and lazy": lambda: own(StarNet, Stars()),
    "a fitted part and batch norm": lambda: own(Dense, Counts()),
    "a frozen builder": lambda: own(Dense, Letters()),
    "a sparse buffer": lambda: own(SparseBuffer),
    "bfloat16": lambda: own(lambda b, n: ChainNet(b, n).bfloat16(), LocatedChains()),
    "accelerated": lambda: own(lambda b, n: accelerate(ChainNet(b, n), min_edges=0), Chains()),
    "vectors": lambda: own(with_vectors, Chains()),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_loaded_model_gives_the_same_values(name, tmp_path):
    vectors = theme_vectors() if name == "vectors" else None
    classifier = alone(MODELS[name]().set_params(epochs=2), vectors=vectors).fit(TEXTS, LABELS)
    classifier.save(tmp_path)
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".json", ".safetensors"]
    loaded, new = load(tmp_path, model=MODELS[name]()), [*NEW, "Soup with a xylophone."]
    for method in ("predict_proba", "transform", "familiarity"):
        assert np.array_equal(getattr(loaded, method)(new), getattr(classifier, method)(new))
    assert loaded.explain(new[-1]) == classifier.explain(new[-1])
    assert (loaded.history_, loaded.best_epoch_) == (classifier.history_, classifier.best_epoch_)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("saved"), own(epochs=2)
    model.builder.window = 2
    classifier = TextClassifier(model=model).fit(TEXTS, LABELS, validation=(TEXTS[:9], LABELS[:9]))
    classifier.save(folder)
    return folder, classifier


def test_the_builders_settings_are_saved_and_the_given_one_is_left_alone(saved, tmp_path):
    (folder, classifier), model = saved, own()
    loaded = load(folder, model=model)
    assert loaded.builder_.window == 2
    assert loaded.model is model
    assert model.builder.window is None
    assert not hasattr(model.builder, "vocabulary_")
    assert np.array_equal(loaded.predict_proba(NEW), classifier.predict_proba(NEW))
    assert json.loads((folder / "manifest.json").read_text())["format_version"] == 3
    loaded.estimator_.save(tmp_path)
    expected = classifier.estimator_.predict_proba(NEW)
    assert np.array_equal(load(tmp_path, model=model).predict_proba(NEW), expected)


class OtherFormula(Net):
    def pooled(self, x, batch):
        return 2 * super().pooled(x, batch)


WRONG_CODE = {
    r"code is never saved.*load\(folder, model=GraphModel\(": None,
    r"model is <class.*Pass a GraphModel": Net,
    r"does not fit.*size mismatch for embedding.weight.*model=": own(lambda b, n: Net(b, n, 4)),
    r"does not fit.*Unexpected key.*embedding.weight.*model=": own(Dense),
    r"does not fit.*Chains.*model=": own(Net, Chains()),
    r"a test text gets other scores.*model=": own(OtherFormula),
}


@pytest.mark.parametrize("message", WRONG_CODE)
def test_loading_with_the_wrong_code_says_what_to_pass(message, saved):
    with pytest.raises(ValueError, match=message):
        load(saved[0], model=WRONG_CODE[message])


def test_a_built_in_model_takes_no_code(tmp_path):
    TextClassifier(model="linear").fit(TEXTS, LABELS).save(tmp_path)
    with pytest.raises(ValueError, match="Load it without model="):
        load(tmp_path, model=own())


class Forgetful(Net):
    """Draws a tensor that its ``state_dict`` lacks."""

    def __init__(self, builder, num_classes):
        super().__init__(builder, num_classes)
        self.offset = torch.randn(num_classes)

    def forward(self, batch):
        return super().forward(batch) + self.offset


class ExtraState(Net):
    def get_extra_state(self):
        return range(3)

    def set_extra_state(self, state):
        pass


class OddState(Stateful):
    def state_dict(self):
        return {"index": self.index}


UNSAVED = {
    r"not saved.*'index' is no plain data.*load_state_dict": own(ChainNet, Hidden()),
    r"OddState cannot be saved: a defaultdict is no plain data": own(ChainNet, OddState()),
    r"not saved.*module's state_dict\(\)": own(Forgetful),
    r"ExtraState cannot be saved: a range is no plain data": own(ExtraState),
}


@pytest.mark.parametrize("message", UNSAVED)
def test_what_would_not_load_is_not_saved(message, tmp_path):
    classifier = alone(UNSAVED[message].set_params(epochs=1)).fit(TEXTS, LABELS)
    with pytest.raises(ValueError, match=message):
        classifier.save(tmp_path / "model")
    assert not (tmp_path / "model").exists()


class Fragile(StarNet):
    """Counts its training steps, and is interrupted at one of them."""

    steps, limit = 0, None

    def __init__(self, builder, num_classes):
        super().__init__(builder, num_classes)
        self.head = nn.Sequential(nn.Dropout(0.3), nn.BatchNorm1d(WIDTH), self.head)

    def forward(self, batch):
        Fragile.steps += self.training
        if Fragile.steps == Fragile.limit:
            raise KeyboardInterrupt
        return super().forward(batch)


@pytest.mark.parametrize("limit", [8, 15], ids=["in the fold", "in the refit"])
def test_a_resumed_fit_gives_the_unbroken_model(limit, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "_LEAST_SECONDS", 0)
    monkeypatch.setattr(checkpoints, "_WORK_PER_WRITE", 0)
    monkeypatch.setattr(Fragile, "steps", 0)
    folder, refit = tmp_path / "state", {"max_texts_for_refit": 99}

    def fit(rate=0.05, **arguments):
        Fragile.steps, model = 0, own(Fragile, Stars(), epochs=3, learning_rate=rate)
        return alone(model, refit).fit(TEXTS, LABELS, **arguments)

    whole, all_steps = fit(), Fragile.steps
    assert all_steps == 3 * 3 + 3 * 4
    monkeypatch.setattr(Fragile, "limit", limit)
    with pytest.raises(KeyboardInterrupt):
        fit(checkpoints=folder)
    Fragile.limit = None
    with pytest.raises(ValueError, match="other data, settings"):
        fit(0.01, checkpoints=folder, resume=True)
    resumed = fit(checkpoints=folder, resume=True, keep_checkpoints=True)
    assert Fragile.steps == all_steps - {8: 6, 15: 13}[limit]
    assert np.array_equal(resumed.predict_proba(NEW), whole.predict_proba(NEW))
    assert resumed.history_ == whole.history_
    assert any(folder.iterdir())
    fit(checkpoints=folder, resume=True)
    assert Fragile.steps == 0
    assert not folder.exists()


@dataclass(kw_only=True, eq=False)
class WindowScorer(GraphScorer):
    kind, title = "window", "the window model"

    window: int = 3

    def new_builder(self, context):
        return HypergraphBuilder(num_topics=0, window=self.window)

    def new_module(self, builder, context, vectors):
        return Net(builder, context.num_classes)


def test_a_built_in_model_needs_only_its_line_in_the_table(tmp_path, monkeypatch):
    monkeypatch.setitem(GRAPH_MODELS, "window", WindowScorer)
    settings = {"window": 2, "epochs": 2, "batch_size": 16, "learning_rate": 0.05}
    alone("window", graph_params=settings).fit(TEXTS, LABELS).save(tmp_path)
    loaded = load(tmp_path)
    same = alone(own(Net, HypergraphBuilder(num_topics=0, window=2), epochs=2)).fit(TEXTS, LABELS)
    assert np.array_equal(loaded.predict_proba(NEW), same.predict_proba(NEW))
    assert loaded.explain(NEW[0]) == same.explain(NEW[0])
