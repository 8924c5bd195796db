"""Training SimpleSTC against a text graph that holds unlabelled texts."""

import torch
from torch import Tensor, nn
from torch_geometric.data import HeteroData

from pyg_stc.models import SimpleSTC

_REFRESH_STEPS = {10 * 4**n for n in range(9)}


class CachedTextGraph(nn.Module):
    """Joins each batch to the graph of all texts, as prediction joins new texts.

    That graph costs the square of its size, so it is kept from an earlier step, and renewed at
    growing intervals. It is part of the state, so that a resumed fit goes on with the same one.
    """

    features: Tensor
    embedding: Tensor
    steps: Tensor

    def __init__(self, model: SimpleSTC, data: HeteroData) -> None:
        super().__init__()
        self.model, self._data = model, data
        self.register_buffer("steps", torch.zeros((), dtype=torch.long))
        for name, value in zip(("features", "embedding"), self._compute(), strict=True):
            self.register_buffer(name, value)

    @torch.no_grad()
    def _compute(self) -> tuple[Tensor, Tensor]:
        (features,) = self.model.eval().text_features(self._data)
        embedding = self.model.network.embed(features)
        self.model.train(self.training)
        return features, embedding

    def forward(self, batch: HeteroData) -> Tensor:
        if self.training:
            self.steps += 1
            if int(self.steps) in _REFRESH_STEPS:
                self.features, self.embedding = self._compute()
        network, (new,) = self.model.network, self.model.text_features(batch)
        return network.classify(network.embed_new(new, self.features, self.embedding))
