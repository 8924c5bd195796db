"""Our default recipe with PyG's ``HypergraphConv`` in place of ``HyperGATConv``."""

from typing import Any, cast

from torch import Tensor
from torch_geometric.nn import HypergraphConv

from benchmarks.baselines.tuning import Fitted, Task, best
from benchmarks.common import with_scorer
from pyg_stc import HyperGATClassifier
from pyg_stc.models import HyperGAT
from pyg_stc.scorers.hypergat import HyperGATScorer


class _Model(HyperGAT):
    conv: HypergraphConv

    def _convolve(self, h: Tensor, entries: Any, num_hyperedges: int | None, *_: object) -> Tensor:
        return h.add(self.conv(h, entries.edge_index, num_edges=num_hyperedges), alpha=0.2)


class _Scorer(HyperGATScorer):
    def new_model(self, builder: Any, embedding_dim: int, given: Any) -> HyperGAT:
        model: Any = super().new_model(builder, embedding_dim, given)
        model.__class__, model.conv = _Model, HypergraphConv(embedding_dim, embedding_dim)
        return cast(HyperGAT, model)


_Classifier = with_scorer(HyperGATClassifier, _Scorer)


def hypergraph_conv(task: Task, **settings: Any) -> Fitted:
    def candidate(rate: float) -> Fitted:
        classifier = _Classifier(learning_rate=rate, random_state=task.seed, **settings)
        classifier.fit(*task.train, validation=task.validation)
        score = task.score(classifier.predict(task.validation.texts))
        return Fitted(classifier.predict, {"learning_rate": rate}, score)

    return best(map(candidate, (1e-3, 2e-3)))
