"""Compile, for a GPU that need not exist, every kernel that the launchers ask for.

Run as a script, outside Triton's interpreter. Prints one JSON line per compiled kernel.
"""

import json
import sys

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from pyg_stc.ops import Incidence, attend
from pyg_stc.ops.cuda import launch

TYPES = {
    torch.float16: "fp16", torch.bfloat16: "bf16", torch.float32: "fp32", torch.float64: "fp64",
    torch.int32: "i32", torch.int64: "i64",
}  # fmt: skip


def record_launches():
    launches = {}

    def record(kernel, grid, *args, num_warps=4, **constants):
        signature, aligned = {}, {}
        for position, (name, arg) in enumerate(zip(kernel.arg_names, args, strict=False)):
            if arg is None:
                constants[name] = None
            elif isinstance(arg, torch.Tensor):
                signature[name] = "*" + TYPES[arg.dtype]
                aligned[position,] = [["tt.divisibility", 16]]
            else:
                signature[name] = "i32"
        signature = {name: signature.get(name, "constexpr") for name in kernel.arg_names}
        key = repr((kernel.__name__, signature, constants))
        launches[key] = ASTSource(kernel, signature, constants, aligned), num_warps, constants

    launch.launch = record
    cases = [(torch.float32, 1, channels) for channels in (25, 64, 300)]
    cases += [(torch.bfloat16, 4, 100), (torch.float16, 1, 64), (torch.float64, 1, 300)]
    for dtype, heads, channels in cases:
        for size in ((400, 40), (40, 4)):  # mean lengths that call for each tile
            inc = Incidence(torch.stack([torch.arange(400) % rows for rows in size]), size)
            shapes = [(size[0], heads, channels), *((rows, heads) for rows in (*size, 400))]
            value, source, target, edge = (
                torch.ones(s, dtype=dtype, requires_grad=True) for s in shapes
            )
            options = {"target_score": target, "edge_score": edge, "negative_slope": 0.2}
            attend(value, source, inc, backend="triton", **options).sum().backward()
    attend(value, source, inc, backend="triton").sum().backward()
    attend(value, None, inc, edge_score=edge, backend="triton").sum().backward()
    return launches.values()


if __name__ == "__main__":
    target = GPUTarget("cuda", int(sys.argv[1]), 32)
    for source, warps, constants in record_launches():
        compiled = triton.compile(source, target=target, options={"num_warps": warps})
        ptx = compiled.asm["ptx"]
        facts = {
            "kernel": source.name,
            "constants": constants,
            "out": source.signature.get("out"),
            "cubin_bytes": len(compiled.asm["cubin"]),
            "atomics": "atom." in ptx or "red.global" in ptx,
            "wide_loads": "ld.global.v4" in ptx,
        }
        print(json.dumps(facts))
