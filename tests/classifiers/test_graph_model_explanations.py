"""A user's own GNN is explained word by word."""

import numpy as np
import pytest
import torch
from torch import nn

from pyg_stc.nn import accelerate, fusion_report
from tests.classifiers.own_models import (
    LABELS,
    NEW,
    RAW,
    TEXTS,
    TRUTH,
    WIDTH,
    ChainNet,
    Chains,
    LocatedChains,
    StarNet,
    Stars,
    alone,
    batch_of,
    logits_of,
    own,
)

TEXT = "Soup, soup and a rocket. The bread xylophone!"


def direction_of(classifier, why):
    classes = classifier.classes_
    return torch.tensor((classes == why.label) * 1.0 - (classes == why.rival)).float()


def contributions(why):
    return {word.word: word.contribution for word in why.words if word.contribution}


def test_explanations_are_gradient_times_input():
    fitted = alone(own(), RAW).fit(TEXTS, LABELS)
    why, net, batch = fitted.explain(TEXT), fitted.model_, batch_of(fitted, [TEXT])
    x = net.embedding(batch.x).detach().requires_grad_()
    margin = net.head(net.pooled(x, batch))[0] @ direction_of(fitted, why)
    parts = (torch.autograd.grad(margin, x)[0] * x).sum(1).tolist()
    expected = {fitted.builder_.words_[i]: p for i, p in zip(batch.x, parts, strict=True)}
    assert contributions(why) == pytest.approx(expected, abs=1e-5)
    assert why.margin == pytest.approx(margin.item(), abs=1e-5)
    assert sum(why.others.values()) == pytest.approx(margin.item() - sum(parts), abs=1e-4)
    assert why.words[0].word == "soup"
    assert why.words[0].spans == ((0, 4), (6, 10))
    assert all(weight.grad is None for weight in net.parameters())


def test_hetero_graphs_with_lazy_layers_and_float_features():
    classifier = alone(own(StarNet, Stars(), epochs=4), RAW).fit(TEXTS, LABELS)
    assert classifier.score(NEW, TRUTH) > 0.9
    why, batch = classifier.explain(TEXT), batch_of(classifier, [TEXT])
    x = batch["word"].x.requires_grad_()
    margin = classifier.model_(batch)[0] @ direction_of(classifier, why)
    by_word = (torch.autograd.grad(margin, x)[0] * x).sum(0).tolist()
    expected = {w: p for w, p in zip(classifier.builder_.words_, by_word, strict=True) if p}
    assert contributions(why) == pytest.approx(expected, abs=1e-5)


def test_without_tokens_a_word_is_explained_by_its_removal():
    classifier = alone(own(ChainNet, Chains()), RAW).fit(TEXTS, LABELS)
    why = classifier.explain("soup rocket soup bread")
    variants = [why.text, "rocket bread", "soup soup bread", "soup rocket soup"]
    whole, *rest = logits_of(classifier, variants) @ direction_of(classifier, why).numpy()
    expected = dict(zip(["soup", "rocket", "bread"], whole - np.array(rest), strict=True))
    assert contributions(why) == pytest.approx(expected, abs=1e-5)


class Column(ChainNet):
    """Looks its words up through a view, beside a table that it indexes directly."""

    def __init__(self, builder, num_classes):
        super().__init__(builder, num_classes)
        self.extra = nn.Parameter(torch.randn(len(builder.words_), WIDTH))

    def forward(self, batch):
        return self.head(self.pooled(self.embedding(batch.x.view(-1)) + self.extra[batch.x], batch))


def test_every_lookup_by_the_nodes_ids_is_an_input():
    classifier = alone(own(Column, LocatedChains()), RAW).fit(TEXTS, LABELS)
    why, net = classifier.explain("soup rocket bread"), classifier.model_
    batch = batch_of(classifier, [why.text])
    x = (net.embedding(batch.x) + net.extra[batch.x]).detach().requires_grad_()
    margin = net.head(net.pooled(x, batch))[0] @ direction_of(classifier, why)
    parts = (torch.autograd.grad(margin, x)[0] * x).sum(1).tolist()
    expected = dict(zip(why.text.split(), parts, strict=True))
    assert contributions(why) == pytest.approx(expected, abs=1e-5)


def test_an_accelerated_module_learns_and_explains_as_the_plain_one():
    def fast(builder, num_classes):
        return accelerate(ChainNet(builder, num_classes), min_edges=0)

    theirs, ours = (alone(own(m, LocatedChains())).fit(TEXTS, LABELS) for m in (ChainNet, fast))
    np.testing.assert_allclose(ours.predict_proba(NEW), theirs.predict_proba(NEW), atol=1e-3)
    assert [row.fused for row in fusion_report(ours.model_)] == [True]
    np.testing.assert_allclose(ours.transform(NEW), theirs.transform(NEW), atol=1e-3)
    expected = contributions(theirs.explain(TEXT))
    assert contributions(ours.explain(TEXT)) == pytest.approx(expected, abs=1e-2)
