"""Every function that a trace knows, against PyG, by the rows of ``function_table.py``."""

import inspect
import warnings
from collections import defaultdict
from types import SimpleNamespace

import pytest
import torch
from torch_geometric.nn import MessagePassing

from pyg_stc.fusion import trace
from pyg_stc.fusion.recording import registry
from pyg_stc.nn import accelerate
from tests.fusion.exactness import assert_like_pyg
from tests.fusion.function_table import NODES, TABLE
from tests.fusion.helpers import Layer, graph, leaf

EDGES = 24
F16, BF16, F32, F64 = torch.float16, torch.bfloat16, torch.float32, torch.float64
# The first type, the second, whether some numbers are extreme, and the type of autocast.
QUICK = [(F32, F32, False, None)]
OTHERS = [
    (F32, F32, True, None), (F64, F64, False, None), (F16, F16, False, None),
    (BF16, BF16, True, None), (torch.int64, torch.int64, False, None),
    (torch.bool, torch.bool, False, None), (F64, torch.int64, True, None),
    (torch.int32, F32, False, None), (BF16, F32, False, None), (F32, torch.bool, False, None),
    (F32, F32, False, BF16), (F32, torch.int64, False, BF16),
]  # fmt: skip
FUNCTIONS = defaultdict(list)
for known, its_name in registry.NAMES.items():
    FUNCTIONS[its_name].append(known)


def numbers(shape, dtype, is_extreme=False):
    """Of both signs, with zeros, ties, and numbers that half precision rounds."""
    if dtype == torch.bool:
        return torch.rand(shape) > 0.4
    if not dtype.is_floating_point:
        return (torch.randint(-3, 4, shape) + is_extreme * (2**24 + 1)).to(dtype)
    special = [0, 0.1, 1, -1, *([torch.inf, -torch.inf, torch.nan, 1e30] if is_extreme else [])]
    chosen = torch.tensor(special, dtype=F64)[torch.randint(len(special), shape)]
    return torch.randn(shape, dtype=F64).where(torch.rand(shape) > 0.2, chosen).to(dtype)


class Calling(MessagePassing):
    """Each edge has a target of its own in the last step, so that one NaN hides no other number."""

    def __init__(self, dtype):
        super().__init__(node_dim=0)
        for name, shape in {
            "vector": [4],
            "matrix": [4, 4],
            "scalar": [],
            "table": [NODES, 4],
        }.items():
            value = numbers(shape, dtype)
            setattr(self, name, torch.nn.Parameter(value) if dtype.is_floating_point else value)

    def forward(self, edge_index, x, y, e, mask, kind):
        return self.propagate(edge_index, x=x, y=y, e=e, mask=mask, kind=kind)

    def message(self, x_i, x_j, y_i, e, mask, kind, index):
        a = x_j * (x_i == x_i)
        shared = {name: getattr(self, name) for name in ("vector", "matrix", "scalar", "table")}
        given = SimpleNamespace(
            a=a, b=y_i, source=x_j, e=e, w=e[:, :1], p=e[:, 0], h=a.view(-1, 2, 2), mask=mask,
            kind=kind, i=index, **shared,
        )  # fmt: skip
        out = self.call(given)
        return torch.cat([x.reshape(len(x), -1) for x in out], 1) if isinstance(out, tuple) else out

    def aggregate(self, inputs, index, dim_size):
        if self.sums and inputs.dim() and len(inputs) == len(index):
            return super().aggregate(inputs, index, None, dim_size)
        return inputs


def compare(name, first, second, is_extreme, autocast):
    """Returns how many of the row's calls were recorded."""
    torch.manual_seed(0)
    layer, recorded = Calling(second), 0
    if "pow" in name and not second.is_floating_point:
        layer.float_types = [F32]  # of an integer's power, whose last digit depends on its place
    inputs = {
        "edge_index": graph(EDGES, NODES),
        "x": numbers((NODES, 4), first, is_extreme),
        "y": numbers((NODES, 4), second, is_extreme),
        "e": numbers((EDGES, 4), second, is_extreme),
        "mask": numbers((EDGES, 4), torch.bool),
        "kind": torch.arange(EDGES) % 3,
    }
    for x in inputs.values():
        x.requires_grad_(x.is_floating_point())
    for function in FUNCTIONS[name]:
        for call in TABLE[name]:
            layer.call = lambda given, call=call, function=function: call(function, given)
            layer.sums = not is_extreme
            try:
                row = assert_like_pyg(layer, inputs, autocast)
            except BaseException as error:
                inner = inspect.getclosurevars(call).nonlocals.get("call", call)
                error.add_note(f"{function} with {call.__defaults__} in {inspect.getsource(inner)}")
                raise
            recorded += row is not None and f"{name} at" not in row.reason
    return recorded


@pytest.fixture(autouse=True)
def _quiet():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # torch's, of the odder calls
        warnings.simplefilter("error", RuntimeWarning)
        yield


def test_every_function_has_a_row():
    assert FUNCTIONS.keys() == TABLE.keys()
    assert registry.HANDLERS.keys() <= registry.NAMES.keys()


@pytest.mark.parametrize("name", TABLE)
def test_in_float32(name):
    recorded = compare(name, *QUICK[0])
    assert recorded or name in ("__invert__", "__and__", "__or__")  # those take no floats


@pytest.mark.slow
@pytest.mark.parametrize("name", TABLE)
@pytest.mark.parametrize("types", OTHERS, ids=lambda x: "-".join(map(str, x)).replace("torch.", ""))
def test_in_other_types(name, types, monkeypatch):
    if name == "gelu":  # with AVX-512, oneDNN's gives NaN for infinity, and torch's own does not
        monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
    compare(name, *types)


def test_a_fault_in_a_handler_fails_a_test_and_only_warns_a_user(monkeypatch):
    monkeypatch.setitem(registry.HANDLERS, torch.tanh, lambda *_: len(None))
    theirs = Layer(lambda s, a, b, e, i: torch.tanh(a * b)).double()
    x = leaf(12, 6)
    wanted, ours = theirs(x, graph()), accelerate(theirs, min_edges=0)
    with pytest.raises(trace.HandlerWarning, match=r"could not record tanh.*TypeError"):
        ours(x, graph())
    with pytest.warns(trace.HandlerWarning):
        torch.testing.assert_close(ours(x, graph()), wanted)
