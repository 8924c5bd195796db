"""Telling a wrong result from rounding, for any layer and any types."""

import copy
from contextlib import nullcontext

import torch

from pyg_stc.nn import accelerate, fusion_report

MARGIN = 6  # times PyG's own error


def outcome(layer, inputs, autocast, change=torch.clone):
    """The output and each gradient, which may be ``None``, or else the error that was raised."""
    given = {
        name: (change(x.detach()) if x.is_floating_point() else x.clone())
        for name, x in inputs.items()
    }
    leaves = [x.requires_grad_() for name, x in given.items() if inputs[name].requires_grad]
    leaves += layer.parameters()
    device = given["edge_index"].device.type
    try:
        with torch.autocast(device, autocast) if autocast else nullcontext():
            out = layer(**given)
        out = torch.view_as_real(out) if out.is_complex() else out
        if not out.requires_grad:
            return [out]
        direction = torch.randn(out.shape, generator=torch.Generator().manual_seed(1)).bfloat16()
        direction = change(direction.to(out)) * out.isfinite()
        return [out, *torch.autograd.grad(out, leaves, direction, allow_unused=True)]
    except Exception as error:
        return error


def assert_like_pyg(theirs, inputs, autocast=None, **settings):
    """The same errors, types and gradients, and numbers as near as PyG's own rounding allows.

    That rounding is judged by the result in float64, and by how far the result moves when the
    inputs and the output's gradient move by their last digit. Returns the report, or ``None``
    where both raised.
    """
    ours = accelerate(copy.deepcopy(theirs), min_edges=0, **settings)
    wanted, got = (outcome(layer, inputs, autocast) for layer in (theirs, ours))
    if isinstance(wanted, Exception):
        assert type(got) is type(wanted), f"PyG raised {wanted!r}, and we gave {got!r:.200}"
        return None
    if isinstance(got, Exception):
        raise got
    assert [x is None or (x.shape, x.dtype) for x in got] == [
        x is None or (x.shape, x.dtype) for x in wanted
    ]
    kinds = [autocast, *(x.dtype for x in (*inputs.values(), wanted[0]) if x.is_floating_point())]
    kinds += getattr(theirs, "float_types", ())  # of the steps within its message
    eps = max((torch.finfo(kind).eps for kind in kinds if kind is not None), default=0)
    others = None
    for at, (mine, pygs) in enumerate(zip(got, wanted, strict=True)):
        if pygs is None or is_near(mine, pygs, [], eps, at):
            continue
        others = others or with_other_rounding(theirs, inputs, autocast, eps)
        spread = [x[at] for x in others if not isinstance(x, Exception) and len(x) > at]
        assert is_near(mine, pygs, spread, eps, at), f"result {at}:\n{mine}\nand in PyG:\n{pygs}"
    return fusion_report(ours)[0]


def with_other_rounding(layer, inputs, autocast, eps):
    generator = torch.Generator().manual_seed(2)

    def nudged(x):
        return x * (1 + eps * torch.randint(-1, 2, x.shape, generator=generator).double()).to(x)

    exact = outcome(copy.deepcopy(layer).double(), inputs, None, torch.Tensor.double)
    return [exact, *(outcome(layer, inputs, autocast, nudged) for _ in range(8))]


def is_near(mine, pygs, others, eps, is_gradient):
    """A gradient is free where PyG's is not finite. An output then has PyG's infinity or NaN."""
    if not pygs.is_floating_point():
        return mine.equal(pygs)
    mine, pygs = mine.detach().double(), pygs.detach().double()
    others = [x.detach().double() for x in others if x is not None]
    is_finite = pygs.isfinite()
    is_same = (mine == pygs) | (mine.isnan() & pygs.isnan())
    for other in others:  # where rounding decides whether it overflows
        is_same |= other.isfinite() != is_finite
    if not is_gradient and not (is_same | is_finite).all():
        return False

    def gap(x):
        return float((x - pygs)[is_finite & ~is_same].norm())

    noise = max([2 * eps * float(pygs[is_finite].norm()), *map(gap, others)])
    return gap(mine) <= MARGIN * noise
