import json
import os
import subprocess
import sys

import pytest


def test_kernels_compile_for_sm_90_without_atomics():
    pytest.importorskip("triton")
    run = subprocess.run(
        [sys.executable, "-m", "tests.ops.compile_triton", "90"],
        env={**os.environ, "TRITON_INTERPRET": "0"},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stderr
    kernels = [json.loads(line) for line in run.stdout.splitlines()]
    assert {kernel["kernel"] for kernel in kernels} == {
        "segment_sum", "softmax_gradients", "softmax_statistics", "softmax_weights", "spmm",
    }  # fmt: skip
    assert all(kernel["cubin_bytes"] and not kernel["atomics"] for kernel in kernels)
    wide = [k for k in kernels if k["constants"].get("CHANNELS") == 300 and k["out"] == "*fp32"]
    assert wide
    assert all(kernel["wide_loads"] for kernel in wide)
