"""The ``layer`` case: a whole layer, from ``x`` and a plain ``edge_index`` to the gradients."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch_geometric import nn as pyg

from benchmarks.kernels.cases import COMPILED, DENSE, EAGER, OURS, Kernel, Shape
from benchmarks.kernels.measure import Forward, Problem
from pyg_stc.nn import accelerate

ATTENTION_LAYERS = ("GATConv", "GATv2Conv", "TransformerConv")
LAYERS = (*ATTENTION_LAYERS, "HypergraphConv")
PLAIN, DROPOUT, NEW_GRAPH, ATTENTION = "plain", "dropout", "new graph", "attention"
VARIANTS = (PLAIN, DROPOUT, NEW_GRAPH, ATTENTION)


def _build(name: str, variant: str, channels: int, heads: int) -> Any:
    if name == "HypergraphConv" and variant != ATTENTION:
        return pyg.HypergraphConv(channels, channels)
    options: dict[str, Any] = {"use_attention": True} if variant == ATTENTION else {}
    options["dropout"] = 0.5 if variant == DROPOUT else 0.0
    return getattr(pyg, name)(channels, channels // heads, heads=heads, **options)


def layer(shape: Shape, kernels: dict[str, Kernel]) -> Problem:
    name, _, variant = shape.index.partition(", ")
    (nodes, hyperedges), edge_index = shape.structure.size, shape.structure.edge_index
    x, attr = shape.leaves((nodes, shape.channels), (hyperedges, shape.channels))
    theirs = shape.cast(_build(name, variant, shape.channels, shape.heads))
    ours = accelerate(copy.copy(theirs))  # on the same parameters
    extras = {"hyperedge_attr": attr.detach()} if variant == ATTENTION else {}

    def call(conv: Callable[..., Tensor]) -> Tensor:
        return conv(x, edge_index.clone() if variant == NEW_GRAPH else edge_index, **extras)

    def project() -> tuple[Tensor, ...]:
        linears = [part for part in theirs.children() if isinstance(part, pyg.Linear)]
        return tuple(linear(rows) for linear in linears for rows in (x, *extras.values()))

    def set_training(mode: bool) -> None:
        """A new tensor for the graph also makes the peak memory count our sorted copy."""
        nonlocal edge_index
        edge_index = edge_index.clone()
        theirs.train(mode)
        ours.train(mode)

    def compiled() -> Forward:
        torch.compiler.reset()  # or PyG's shared code would reach the limit on compilations
        return partial(call, torch.compile(theirs))

    contenders: dict[str, Callable[[], Forward]] = {
        OURS: lambda: partial(call, ours),
        EAGER: lambda: partial(call, theirs),
        COMPILED: compiled,
        DENSE: lambda: project,
    }
    inputs = [x, *theirs.parameters()]
    return Problem(inputs, contenders, EAGER, set_training=set_training, unchecked=(DENSE,))
