"""Compile, for a GPU that need not exist, every kernel that the launchers ask for.

Run as a script, outside Triton's interpreter, with a target such as 90 or gfx942. Prints one JSON
line per compiled kernel.
"""

import json
import re
import subprocess
import sys
import tempfile

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from pyg_stc import ops
from pyg_stc.ops import generated
from pyg_stc.ops.cuda import runner, tiles
from pyg_stc.ops.formulas.programs import Formula
from pyg_stc.ops.incidence import from_layout, layout
from pyg_stc.ops.segments import Segments

TYPES = {
    torch.float16: "fp16", torch.bfloat16: "bf16", torch.float32: "fp32", torch.float64: "fp64",
    torch.int32: "i32", torch.int64: "i64",
}  # fmt: skip
ENTRIES = 600


def call_all(rows, dtype, heads, channels, index=torch.int32, extras=False):
    """``extras`` adds dropout, whatever is per entry, and the logarithm."""
    sides = layout(ops.Incidence(torch.arange(ENTRIES).expand(2, -1) % rows, (rows, rows)))
    inc = from_layout(*(Segments(p.to(index), t.to(index), hubs) for p, t, hubs in sides)).to(
        "meta"
    )

    def leaf(*shape):
        return torch.empty(shape, dtype=dtype, device="meta", requires_grad=True)

    x, score, logit = leaf(rows, heads, channels), leaf(rows, heads), leaf(ENTRIES, heads)
    edge, triton_only = leaf(ENTRIES, heads, channels) if extras else None, {"backend": "triton"}
    options = {"edge_score": logit, "dropout": 0.1} if extras else {}
    softmax = ops.scatter_log_softmax if extras else ops.scatter_softmax
    results = [
        ops.attend(x, score, inc, target_score=score, negative_slope=0.2, **options, **triton_only),
        ops.attend(x, None, inc, edge_score=logit, **triton_only),
        ops.spmm(x, logit, inc, **triton_only),
        ops.dot_scores(x, x, inc, edge=edge, **triton_only),
        ops.gatv2_scores(x, x, leaf(heads, channels), inc, edge=edge, **triton_only),
        softmax(logit, inc, 0, **triton_only),
    ]
    sum(result.sum() for result in results).backward()


def call_generated(rows, dtype, heads, channels):
    """Every instruction, place and reduction."""
    inc = ops.Incidence(torch.arange(ENTRIES).expand(2, -1) % rows, (rows, rows)).to("meta")
    places = ("source", "target", "edge", "head", "shared", "third", "number")
    steps = [("add", (0, 1)), ("gelu", (7,)), ("mul", (8, 2)), ("softplus", (9, 6, 6))]
    steps += [("mul", (10, 3)), ("sqrt", (11,)), ("clamp_min", (12, 6)), ("div", (13, 4))]
    steps += [("mul", (14, 5))]
    sides = generated.three_sides(*layout(inc), layout(inc)[1])
    for reduction in ("sum", "max", "edge", "head"):
        formula = Formula(places, tuple(steps), reduction, heads, channels)
        call = generated.Launch(formula, sides, dtype, "triton")
        shapes = [(call.rows(place), call.columns(place)) for place in places[:-1]]
        inputs = [torch.empty(x, dtype=dtype, device="meta", requires_grad=True) for x in shapes]
        generated.run(call, *inputs, 0.5).sum().backward()


def record_launches(everything):
    launches, chosen, choose = {}, set(), tiles.choose

    def record(kernel, programs, *args, num_warps, enable_fp_fusion=True, **constants):
        signature, aligned = {}, {}
        for position, (name, arg) in enumerate(zip(kernel.arg_names, args, strict=False)):
            if arg is None:
                constants[name] = None
            elif isinstance(arg, torch.Tensor):
                signature[name] = "*" + TYPES[arg.dtype]
                aligned[position,] = [["tt.divisibility", 16]]
            else:
                signature[name] = (
                    "fp64" if isinstance(arg, float) else "i64" if abs(arg) >> 31 else "i32"
                )
        signature = {name: signature.get(name, "constexpr") for name in kernel.arg_names}
        key = repr((id(kernel), signature, constants))
        options = {"num_warps": num_warps, "enable_fp_fusion": enable_fp_fusion}
        launches[key] = ASTSource(kernel, signature, constants, aligned), options, constants

    runner.run = record
    tiles.choose = lambda *args: chosen.add(choose(*args)) or choose(*args)
    call_all(2, torch.float32, 8, 16, extras=True)  # hubs
    call_all(300, torch.float32, 1, 300)  # short rows
    call_generated(2, torch.float32, 8, 16)
    if everything:
        call_generated(300, torch.bfloat16, 1, 128)
        call_generated(300, torch.float32, 1, 300)
        call_all(30, torch.bfloat16, 4, 25)
        call_all(30, torch.float64, 1, 1024, torch.int64, extras=True)
    assert chosen == set(tiles.table().values())
    return launches.values()


def spilled_bytes(compiled):
    if "amdgcn" in compiled.asm:
        return 4 * int(re.search(r"vgpr_spill_count: +(\d+)", compiled.asm["amdgcn"])[1])
    with tempfile.NamedTemporaryFile() as file:
        file.write(compiled.asm["cubin"])
        file.flush()
        command = [triton.knobs.nvidia.cuobjdump.path, "-res-usage", file.name]
        usage = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return sum(map(int, re.search(r"STACK:(\d+).*LOCAL:(\d+)", usage).groups()))


if __name__ == "__main__":
    name = sys.argv[1]
    is_amd = name.startswith("gfx")
    target = GPUTarget("hip", name, 64) if is_amd else GPUTarget("cuda", int(name), 32)
    for source, options, constants in record_launches(everything=name == "90"):
        options |= runner.compiler_options(is_amd)
        compiled = triton.compile(source, target=target, options=options)
        code = compiled.asm["amdgcn" if is_amd else "ptx"]
        facts = {
            "kernel": source.name,
            "constants": constants,
            "warps": options["num_warps"],
            "unknown_options": [key for key in options if not hasattr(compiled.metadata, key)],
            "spilled_bytes": spilled_bytes(compiled),
            "atomics": bool(re.search(r"\batom\.|\bred\.global|_atomic_", code)),
            "barriers": len(re.findall(r"\bbar\.sync|\bs_barrier", code)),
            "wide_loads": bool(re.search(r"ld\.global\.v4|load_dwordx4", code)),
        }
        print(json.dumps(facts))
