import json
import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

KERNELS = {
    "attend", "attend_backward_sources", "attend_backward_targets",
    "softmax", "softmax_backward", "spmm", "generated",
}  # fmt: skip


@pytest.mark.parametrize("architecture", ["80", "90", "gfx90a", "gfx942"])
def test_every_tile_compiles_without_spills_or_atomics(architecture):
    pytest.importorskip("triton")
    run = subprocess.run(
        [sys.executable, "-m", "tests.ops.compile_triton", architecture],
        env={**os.environ, "TRITON_INTERPRET": "0"},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stderr
    kernels = [json.loads(line) for line in run.stdout.splitlines()]
    assert {kernel["kernel"] for kernel in kernels} == KERNELS
    faults = ("spilled_bytes", "atomics", "unknown_options")
    assert [kernel for kernel in kernels if any(kernel[fault] for fault in faults)] == []
    wide = [kernel for kernel in kernels if kernel["constants"].get("CHANNELS") == 300]
    assert wide
    assert all(kernel["wide_loads"] for kernel in wide)
    if not architecture.startswith("gfx"):  # spmm reduces once a tile, not once an entry
        assert max(kernel["barriers"] for kernel in kernels if kernel["kernel"] == "spmm") <= 3
