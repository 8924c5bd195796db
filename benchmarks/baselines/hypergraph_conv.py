"""Our default recipe with PyG's ``HypergraphConv`` in place of ``HyperGATConv``."""

from typing import Any, cast

from torch import Tensor
from torch_geometric.nn import HypergraphConv
from torch_geometric.utils import degree, scatter

from benchmarks.baselines.tuning import Fitted, Task, best
from benchmarks.common import with_scorer
from pyg_stc import HyperGATClassifier
from pyg_stc.models import HyperGAT
from pyg_stc.scorers.hypergat import HyperGATScorer


class WeightedHypergraphConv(HypergraphConv):  # type: ignore[misc]
    """A hyperedge is the mean of its nodes by their weights, as under our layer's prior."""

    def forward(self, x: Tensor, index: Tensor, num_hyperedges: int, weight: Tensor) -> Tensor:
        total = scatter(weight[index[0]], index[1], dim_size=num_hyperedges).clamp(min=1e-12)
        degrees = degree(index[0], len(x)).clamp(min=1)
        size, x = (len(x), num_hyperedges), (self.lin(x) * weight[:, None])[:, None]
        x = self.propagate(index, x=x, norm=1 / total, alpha=None, size=size)
        x = self.propagate(index.flip(0), x=x, norm=1 / degrees, alpha=None, size=size[::-1])
        return cast(Tensor, x[:, 0] + self.bias)


class _Model(HyperGAT):
    conv: WeightedHypergraphConv

    def _convolve(
        self, h: Tensor, entries: Any, num_hyperedges: int | None, weight: Tensor | None, *_: object
    ) -> Tensor:
        return h.add(self.act(self.conv(h, entries.edge_index, num_hyperedges, weight)), alpha=0.2)


class _Scorer(HyperGATScorer):
    def new_model(self, builder: Any, embedding_dim: int, given: Any) -> HyperGAT:
        model: Any = super().new_model(builder, embedding_dim, given)
        model.__class__, model.conv = _Model, WeightedHypergraphConv(embedding_dim, embedding_dim)
        return cast(HyperGAT, model)


_Classifier = with_scorer(HyperGATClassifier, _Scorer)


def hypergraph_conv(task: Task, **settings: Any) -> Fitted:
    def candidate(rate: float) -> Fitted:
        classifier = _Classifier(learning_rate=rate, random_state=task.seed, **settings)
        classifier.fit(*task.train, validation=task.validation)
        score = task.score(classifier.predict(task.validation.texts))
        return Fitted(classifier.predict, {"learning_rate": rate}, score)

    return best(map(candidate, (1e-3, 2e-3)))
