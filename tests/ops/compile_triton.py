"""Compile, for a GPU that need not exist, every kernel that the launchers ask for.

Run as a script, outside Triton's interpreter. Prints one JSON line per compiled kernel.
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

from pyg_stc.ops import Incidence, attend
from pyg_stc.ops.cuda import launch, tiles
from pyg_stc.ops.segments import Segments

TYPES = {
    torch.float16: "fp16", torch.bfloat16: "bf16", torch.float32: "fp32", torch.float64: "fp64",
    torch.int32: "i32", torch.int64: "i64",
}  # fmt: skip


def call_attend(size, dtype, heads, channels, index=torch.int32, scores=(True, True, True)):
    inc = Incidence(torch.stack([torch.arange(400) % rows for rows in size]), size)
    parts = (Segments(*(x.to(index) for x in part)) for part in (inc._by_target, inc._by_source))
    value = torch.ones(size[0], heads, channels, dtype=dtype, requires_grad=True)
    source, target, edge = (
        torch.ones(rows, heads, dtype=dtype, requires_grad=True) if given else None
        for rows, given in zip((*size, 400), scores, strict=True)
    )
    options = {"target_score": target, "edge_score": edge, "negative_slope": 0.2}
    inc = Incidence._from_segments(*parts)
    attend(value, source, inc, backend="triton", **options).sum().backward()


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
    for size in ((400, 100), (40, 40), (4, 4)):  # mean lengths that call for each tile
        for channels in (25, 64, 300):
            call_attend(size, torch.float32, 1, channels)
    size = (400, 40)
    call_attend(size, torch.bfloat16, 4, 75)
    call_attend(size, torch.float16, 1, 64, scores=(True, False, False))
    call_attend(size, torch.float64, 1, 300, torch.int64, scores=(False, False, True))
    return launches.values()


def spilled_bytes(cubin):
    with tempfile.NamedTemporaryFile() as file:
        file.write(cubin)
        file.flush()
        command = [triton.knobs.nvidia.cuobjdump.path, "-res-usage", file.name]
        usage = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return sum(map(int, re.search(r"STACK:(\d+).*LOCAL:(\d+)", usage).groups()))


if __name__ == "__main__":
    target = GPUTarget("cuda", int(sys.argv[1]), 32)
    for source, warps, constants in record_launches():
        options = {"num_warps": warps, "maxnreg": tiles.MAX_REGISTERS}
        compiled = triton.compile(source, target=target, options=options)
        ptx = compiled.asm["ptx"]
        facts = {
            "kernel": source.name,
            "constants": constants,
            "warps": warps,
            "out": source.signature.get("out"),
            "spilled_bytes": spilled_bytes(compiled.asm["cubin"]),
            "atomics": "atom." in ptx or "red.global" in ptx,
            "wide_loads": "ld.global.v4" in ptx,
        }
        print(json.dumps(facts))
