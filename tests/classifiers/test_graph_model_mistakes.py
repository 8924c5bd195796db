"""A mistake in a user's own module or builder is named."""

from dataclasses import dataclass

import pytest
import torch.nn.functional as F

from pyg_stc import GraphModel
from pyg_stc.graphs import HypergraphBuilder
from tests.classifiers.own_models import (
    LABELS,
    TEXTS,
    ChainNet,
    Chains,
    Guess,
    LocatedChains,
    Net,
    alone,
    own,
)
from tests.corpus import theme_vectors


def returning(function):
    class Odd(Net):
        def forward(self, batch):
            return function(self, batch)

    return Odd


@dataclass
class Giving:
    function: object

    def fit(self, texts):
        self.chains = Chains()
        self.chains.fit(texts)

    def transform(self, texts):
        return self.function(self.chains, texts)


class PerNodeEmbedding(Net):
    def embed(self, batch):
        return self.embedding(batch.x)


class ShortTokens(LocatedChains):
    def tokens(self, texts):
        return [text.split() for text in texts]


UNPOOLED = returning(lambda net, b: net.head(net.embedding(b.x)))
BAD_MODELS = {
    r"Odd returned \[\d\d, 3\].*shape \[4, 3\].*global_mean_pool": own(UNPOOLED),
    r"returned \[4, 5\].*shape \[4, 3\]": own(lambda builder, num_classes: Net(builder, 5)),
    r"returned tuple.*shape \[4, 3\]": own(returning(lambda net, b: (Net.forward(net, b), 0))),
    r"returned \[3\].*shape \[1, 3\]": own(returning(lambda net, b: Net.forward(net, b).squeeze())),
    r"training=self.training": own(returning(lambda net, b: F.dropout(Net.forward(net, b), 0.2))),
    r"no gradient": own(returning(lambda net, b: Net.forward(net, b).detach())),
    r"embed returned \[\d\d, 8\].*\[4, width\]": own(PerNodeEmbedding),
    r"make_module is a Guess. Pass a function": own(Guess(None, 3)),
    r"returned None.*torch.nn.Module": own(lambda builder, num_classes: None),
    r"no gradient.*unfrozen": own(lambda builder, n: Net(builder, n).requires_grad_(False)),
    r"make_optimizer returned None": own(make_optimizer=lambda net: None),
    r"builder is <class.*HypergraphBuilder\(\)": own(builder=HypergraphBuilder),
    r"gave a str for text 0": own(Guess, Giving(lambda chains, texts: texts)),
    r"gave 47 graphs for 48 texts": own(Guess, Giving(lambda c, texts: c.transform(texts[1:]))),
    r"an empty graph for each": own(Guess, Giving(lambda c, t: c.transform([""] * len(t)))),
    r"epochs=0": own(epochs=0),
    r"schedule='cosine'": own(schedule="cosine"),
    r"model is a Guess.*GraphModel\(builder, make_module\)": Guess(None, 3),
}


@pytest.mark.parametrize("message", BAD_MODELS)
def test_a_mistake_in_the_model_is_named(message):
    with pytest.raises((ValueError, TypeError), match=message):
        alone(BAD_MODELS[message]).fit(TEXTS, LABELS)


def test_vectors_need_the_builders_words():
    model = GraphModel(Giving(Chains.transform), lambda builder, n, vectors: Guess(builder, n))
    with pytest.raises(ValueError, match=r"Giving has no words_"):
        alone(model, vectors=theme_vectors()).fit(TEXTS, LABELS)


def test_tokens_of_another_form_are_named():
    classifier = alone(own(ChainNet, ShortTokens(), epochs=1)).fit(TEXTS, LABELS)
    with pytest.raises(ValueError, match=r"ShortTokens.tokens gave \['soup'.*TokenNodes"):
        classifier.explain("soup and bread")
