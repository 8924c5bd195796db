"""Sparse attention as users of other libraries write it.

Each class prepares a structure once, as an ``Incidence`` does. Values are ``[S, H, C]``, and
whatever is per entry is ``[E, H]``, sorted by target.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.index import index2ptr
from torch_geometric.utils import scatter, softmax

from pyg_stc.benchmark.structures import Structure

SLOPE = 0.2
Product = Callable[[Tensor], Tensor]


class PyG:
    """What ``GATConv`` computes, without the overhead of ``MessagePassing``."""

    def __init__(self, structure: Structure) -> None:
        self.source, self.target = (row.clone() for row in structure.by_target().edge_index)
        self.size = structure.size

    def attend(self, value: Tensor, source_score: Tensor, target_score: Tensor) -> Tensor:
        pair = source_score.index_select(0, self.source) + target_score.index_select(0, self.target)
        num_targets = target_score.size(0)
        return self.spmm(value, self.softmax(F.leaky_relu(pair, SLOPE), num_targets), num_targets)

    def softmax(self, logit: Tensor, num_targets: int) -> Tensor:
        weight: Tensor = softmax(logit, self.target, num_nodes=num_targets)
        return weight

    def spmm(self, value: Tensor, weight: Tensor, num_targets: int) -> Tensor:
        messages = value.index_select(0, self.source) * weight.unsqueeze(2)
        out: Tensor = scatter(messages, self.target, 0, num_targets)
        return out

    def with_fixed(self, weight: Tensor) -> Product:
        """The product under weights that need no gradient."""
        return partial(self.spmm, weight=weight, num_targets=self.size[1])

    @cached_property
    def ptr(self) -> Tensor:
        ptr: Tensor = index2ptr(self.target, self.size[1])
        return ptr

    @cached_property
    def transposed(self) -> tuple[Tensor, Tensor, Tensor]:
        """By source: the pointer, the targets and the order of the entries."""
        source, order = self.source.sort(stable=True)
        return index2ptr(source, self.size[0]), self.target[order], order


def _by_head(products: list[Product], value: Tensor) -> Tensor:
    if len(products) == 1:
        return products[0](value.squeeze(1)).unsqueeze(1)
    return torch.stack([f(head) for f, head in zip(products, value.unbind(1), strict=True)], 1)


class _FixedProduct(torch.autograd.Function):
    """A product whose backward pass is a second one, with a transpose prepared beforehand."""

    @staticmethod
    def forward(ctx: Any, product: Product, transposed: Product, value: Tensor) -> Tensor:
        ctx.transposed = transposed
        return product(value.detach())

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, None, Tensor]:
        return None, None, ctx.transposed(grad)


class _RowProducts(PyG, ABC):
    """A library that multiplies by one matrix at a time, given in compressed rows."""

    @abstractmethod
    def matrix(self, ptr: Tensor, column: Tensor, weight: Tensor, columns: int) -> Product: ...

    def with_fixed(self, weight: Tensor) -> Product:
        ptr, target, order = self.transposed
        products: list[Product] = [
            partial(
                _FixedProduct.apply,
                self.matrix(self.ptr, self.source, head.contiguous(), self.size[0]),
                self.matrix(ptr, target, head[order], self.size[1]),
            )
            for head in weight.unbind(1)
        ]
        return partial(_by_head, products)


class EmbeddingBag(_RowProducts):
    def matrix(self, ptr: Tensor, column: Tensor, weight: Tensor, columns: int) -> Product:
        return lambda value: F.embedding_bag(
            column, value.contiguous(), ptr[:-1], mode="sum", per_sample_weights=weight
        )

    def spmm(self, value: Tensor, weight: Tensor, num_targets: int) -> Tensor:
        heads = weight.t().contiguous().unbind(0)
        return _by_head([self.matrix(self.ptr, self.source, w, len(value)) for w in heads], value)


def _csr(ptr: Tensor, column: Tensor, weight: Tensor, columns: int) -> Tensor:
    return torch.sparse_csr_tensor(ptr, column, weight, (len(ptr) - 1, columns))


class _LearnedCsrProduct(torch.autograd.Function):
    """torch's own gradient for a CSR tensor's values goes through a dense matrix."""

    @staticmethod
    def forward(ctx: Any, graph: PyG, weight: Tensor, value: Tensor) -> Tensor:
        ctx.graph = graph
        ctx.save_for_backward(weight, value)
        return _csr(graph.ptr, graph.source, weight, len(value)) @ value

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor, Tensor]:
        (weight, value), (ptr, target, order) = ctx.saved_tensors, ctx.graph.transposed
        pattern = _csr(ctx.graph.ptr, ctx.graph.source, weight, len(value))
        dots = torch.sparse.sampled_addmm(pattern, grad, value.t(), beta=0).values()
        return None, dots, _csr(ptr, target, weight[order], len(grad)) @ grad


class TorchCsr(_RowProducts):
    def matrix(self, ptr: Tensor, column: Tensor, weight: Tensor, columns: int) -> Product:
        return _csr(ptr.int(), column.int(), weight, columns).matmul

    def spmm(self, value: Tensor, weight: Tensor, num_targets: int) -> Tensor:
        heads = weight.t().contiguous().unbind(0)
        return _by_head([partial(_LearnedCsrProduct.apply, self, w) for w in heads], value)


class TorchScatter(PyG):
    def __init__(self, structure: Structure) -> None:
        import torch_scatter

        super().__init__(structure)
        self.library = torch_scatter

    def softmax(self, logit: Tensor, num_targets: int) -> Tensor:
        weight: Tensor = self.library.scatter_softmax(logit, self.target, 0, num_targets)
        return weight

    def spmm(self, value: Tensor, weight: Tensor, num_targets: int) -> Tensor:
        messages = value.index_select(0, self.source) * weight.unsqueeze(2)
        out: Tensor = self.library.segment_csr(messages, self.ptr)
        return out


class TorchSparse(_RowProducts):
    def __init__(self, structure: Structure) -> None:
        from torch_sparse import SparseTensor

        super().__init__(structure)
        self.make = partial(SparseTensor, is_sorted=True, trust_data=True)
        self.adj_t = self.make(row=self.target, col=self.source, sparse_sizes=self.size[::-1])
        self.adj_t.fill_cache_()

    def matrix(self, ptr: Tensor, column: Tensor, weight: Tensor, columns: int) -> Product:
        size = (len(ptr) - 1, columns)
        product: Product = self.make(rowptr=ptr, col=column, value=weight, sparse_sizes=size).matmul
        return product

    def spmm(self, value: Tensor, weight: Tensor, num_targets: int) -> Tensor:
        heads = weight.t().contiguous().unbind(0)
        return _by_head([self.adj_t.set_value(w, layout="coo").matmul for w in heads], value)
