"""Starting a Triton kernel."""

from typing import Any

import torch
import triton

from pyg_stc.ops.cuda.tiles import MAX_REGISTERS


def compiler_options(is_amd: bool) -> dict[str, int]:
    """Fused multiply-adds are asked for, since Triton's default for them is to change."""
    return {"enable_fp_fusion": True} | ({} if is_amd else {"maxnreg": MAX_REGISTERS})


_OPTIONS = compiler_options(torch.version.hip is not None)


def run(kernel: Any, programs: int, *args: Any, **constants: Any) -> None:
    """Run so many programs of ``kernel`` on the device of its first argument."""
    if programs == 0:
        return
    first = args[0]
    if not first.is_cuda and not triton.knobs.runtime.interpret:
        raise ValueError(
            f"backend='triton' runs on CUDA, but the tensors are on {first.device}. Use "
            "backend=None, or set TRITON_INTERPRET=1 before starting Python to interpret it."
        )
    with torch.cuda.device_of(first):
        kernel[(programs,)](*args, **(_OPTIONS | constants))
