"""An embedding whose gradient repeats bit for bit on a GPU."""

import torch
from torch import Tensor, nn

from pyg_stc.fusion.state import HasBackend
from pyg_stc.ops import spmm
from pyg_stc.ops.incidence import of_groups


class WordEmbedding(HasBackend, nn.Embedding):
    """On CUDA, torch may sum the dense gradient of a repeated word with atomics, in any order."""

    def __init__(self, num_words: int, channels: int, sparse: bool, backend: str | None) -> None:
        super().__init__(num_words, channels, sparse=sparse)
        self.backend = backend

    def forward(self, words: Tensor) -> Tensor:
        if words.is_cpu or self.sparse or not torch.is_grad_enabled():
            return super().forward(words)
        lookup = of_groups(words.flatten(), self.num_embeddings, "word").t()
        return spmm(self.weight, None, lookup, backend=self.backend).view(
            *words.shape, self.embedding_dim
        )
