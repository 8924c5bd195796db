"""Attention over documents padded to one size, with a dense matrix for each."""

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.utils import to_dense_batch

from pyg_stc.benchmark.baselines import SLOPE
from pyg_stc.benchmark.measure import NotApplicableError
from pyg_stc.benchmark.structures import Structure
from pyg_stc.nn import HyperGATConv

_MASKED = -1e4  # finite, so that rows of padding do not give NaN


class _Padding:
    def __init__(self, document: Tensor, num_documents: int) -> None:
        self.real: Tensor = to_dense_batch(document, document, batch_size=num_documents)[1]
        self.flat: Tensor = self.real.flatten().nonzero().squeeze(1)
        self.position = self.flat % self.real.size(1)

    def pad(self, rows: Tensor) -> Tensor:
        padded = rows.new_zeros(self.real.numel(), *rows.shape[1:])
        return padded.index_copy_(0, self.flat, rows).view(*self.real.shape, *rows.shape[1:])

    def strip(self, padded: Tensor) -> Tensor:
        return padded.flatten(0, 1).index_select(0, self.flat)


class Padded:
    """Scores by broadcasting, then a masked softmax and a batched product."""

    def __init__(self, structure: Structure) -> None:
        documents = structure.documents
        if documents is None:
            raise NotApplicableError("no documents to pad")
        self.sources = _Padding(documents.of_node, documents.num_documents)
        self.targets = _Padding(documents.of_hyperedge, documents.num_documents)
        source, target = structure.edge_index
        shape = (*self.targets.real.shape, self.sources.real.size(1))
        self.member = source.new_zeros(shape, dtype=torch.bool)
        places = self.targets.position[target], self.sources.position[source]
        self.member[documents.of_node[source], *places] = True

    def attend(self, value: Tensor, source_score: Tensor, target_score: Tensor) -> Tensor:
        source = self.sources.pad(source_score).transpose(1, 2).unsqueeze(2)
        target = self.targets.pad(target_score).transpose(1, 2).unsqueeze(3)
        logit = torch.where(self.member.unsqueeze(1), F.leaky_relu(source + target, SLOPE), _MASKED)
        out = logit.softmax(3) @ self.sources.pad(value).transpose(1, 2)
        return self.targets.strip(out.transpose(1, 2))


class PaddedAsPublished(Padded):
    """The steps of the layer that HyperGAT's authors released.

    It projects every node for scoring, gathers both ends of each entry document by document, scores
    the joined pair, and spreads the scores into dense matrices. Our one score vector becomes a
    column of that projection, which makes the two layers the same function.
    """

    def layer(self, conv: HyperGATConv, x: Tensor) -> Tensor:
        if conv.heads > 1:
            raise NotApplicableError("one head only")
        first, second, x = conv.node_attention, conv.hyperedge_attention, self.sources.pad(x)
        width = conv.out_channels

        def keys(rows: Tensor, *names: str) -> Tensor:
            vectors = torch.cat([conv.get_parameter(f"{name}.weight") for name in names])
            return F.linear(rows, F.pad(vectors, (0, 0, 0, width - len(vectors))))

        node_keys = keys(x, "node_attention.source_score", "hyperedge_attention.target_score")
        members = self._gather(node_keys, 1)
        context = F.pad(first.get_parameter("context"), (0, width - 1)).repeat(len(members), 1)
        logit = self._logits(context, members, 0)
        hyperedges = conv.act(logit.softmax(2) @ (x if first.lin is None else first.lin(x)))
        hyperedge_keys = keys(hyperedges, "hyperedge_attention.source_score")
        logit = self._logits(self._gather(node_keys, 1), self._gather(hyperedge_keys, 0), 1)
        values = hyperedges if second.lin is None else second.lin(hyperedges)
        return self.sources.strip(logit.transpose(1, 2).softmax(2) @ values)

    def _gather(self, keys: Tensor, end: int) -> Tensor:
        return torch.cat([keys[i][rows.nonzero()[:, end]] for i, rows in enumerate(self.member)])

    def _logits(self, query: Tensor, key: Tensor, query_column: int) -> Tensor:
        pairs = torch.cat([query, key], dim=1)
        picker = pairs.new_zeros(pairs.size(1), 1)
        picker[query_column] = picker[query.size(1)] = 1
        score = F.leaky_relu((pairs @ picker.requires_grad_()).squeeze(1), SLOPE)
        dense = torch.sparse_coo_tensor(self.member.nonzero().t(), score, self.member.shape)
        return torch.where(self.member, dense.to_dense(), _MASKED)
