"""Comparing an accelerated layer with the same layer in plain PyG."""

import copy

import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only
from torch_geometric.nn import MessagePassing

from pyg_stc.nn import accelerate, fusion_report

NODES, EDGES, WIDTH = 12, 70, 6
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def graph(edges=EDGES, nodes=NODES):
    """In no order, with repeated edges, self-loops, and a last node that is isolated."""
    index = torch.randint(nodes - 1, (2, edges), generator=torch.Generator().manual_seed(0))
    index[:, 1::9] = index[:, :1]
    index[1, 2::11] = index[0, 2::11]
    return index


def leaf(*shape):
    return torch.randn(shape, dtype=torch.float64, requires_grad=True)


class Layer(MessagePassing):
    """A user's layer whose message is ``function(self, x_i, x_j, edge_attr, index)``."""

    def __init__(self, function, aggr="sum", width=WIDTH, **options):
        super().__init__(aggr, **options)
        self.function = function
        self.lin, self.pair = torch.nn.Linear(width, width), torch.nn.Linear(2 * width, width)
        self.weight = torch.nn.Parameter(torch.randn(width))
        self.norm = torch.nn.BatchNorm1d(width)

    def forward(self, x, edge_index, edge_attr=None):
        return self.propagate(edge_index, x=x, edge_attr=edge_attr)

    def message(self, x_i, x_j, edge_attr, index):
        return self.function(self, x_i, x_j, edge_attr, index)


def results(model, inputs, **named):
    """The outputs, every gradient and the buffers."""
    torch.manual_seed(1)
    leaves = [x for x in tree_leaves((inputs, named)) if getattr(x, "requires_grad", False)]
    copies = tree_map_only(torch.Tensor, torch.clone, (inputs, named))
    outs = [x for x in tree_leaves(model(*copies[0], **copies[1])) if torch.is_tensor(x)]
    assert all(type(out) is torch.Tensor for out in outs)
    loss = sum((out * torch.randn(out.shape).to(out)).sum() for out in outs)
    wanted = [*leaves, *(x for x in model.parameters() if x.requires_grad)]
    grads = torch.autograd.grad(loss, wanted, materialize_grads=True) if loss.requires_grad else ()
    return outs, grads, list(model.buffers()), tree_leaves(copies)


def check(theirs, *inputs, backend=None, tolerance=1e-9, **named):
    """Assert PyG's values in float64, and return the report."""
    theirs = theirs.double()
    ours = accelerate(copy.deepcopy(theirs), min_edges=0, backend=backend)
    got, wanted = (results(model, inputs, **named) for model in (ours, theirs))
    assert_close(got[:3], wanted[:3], rtol=tolerance, atol=tolerance)
    for mine, pygs in zip(got[3], wanted[3], strict=True):  # edits of the inputs are the same too
        assert not torch.is_tensor(mine) or mine.is_sparse or mine.allclose(pygs, equal_nan=True)
    return fusion_report(ours)


def check_on_device(theirs, *inputs, **named):
    """As ``check``, on a GPU if there is one."""
    inputs = tree_map_only(torch.Tensor, lambda x: x.to(DEVICE), inputs)
    return check(theirs.to(DEVICE), *inputs, **named)


class LargestTensor(TorchDispatchMode):
    """The most numbers in any new tensor, forward or backward, but for a copy of ``given``."""

    def __init__(self, given=None):
        super().__init__()
        self.size, self.given = 0, given

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        out = func(*args, **(kwargs or {}))
        if not func.is_view and not (
            func is torch.ops.aten.clone.default and args[0] is self.given
        ):
            sizes = [x.numel() for x in tree_leaves(out) if torch.is_tensor(x) and not x.is_meta]
            self.size = max([self.size, *sizes])
        return out
