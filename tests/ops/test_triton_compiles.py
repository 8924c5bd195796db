import json
import os
import subprocess
import sys

import pytest

from pyg_stc.ops.cuda import tiles


def tiles_of(kernels, name):
    facts = [
        (kernel["constants"], kernel["warps"]) for kernel in kernels if kernel["kernel"] == name
    ]
    return {(c["ROWS"], c["ENTRIES"], c.get("BLOCK", 1), warps) for c, warps in facts}


@pytest.mark.parametrize("architecture", ["80", "90"])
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
    assert {kernel["kernel"] for kernel in kernels} == {
        "segment_sum", "softmax_gradients", "softmax_statistics", "softmax_weights", "spmm",
    }  # fmt: skip
    for name in ("segment_sum", "softmax_statistics"):
        assert tiles_of(kernels, name) == set(tiles.SCALAR_TILES.values())
    shipped = {tile for by_length in tiles.VECTOR_TILES.values() for tile in by_length.values()}
    assert tiles_of(kernels, "spmm") == shipped
    assert [kernel for kernel in kernels if kernel["spilled_bytes"] or kernel["atomics"]] == []
    wide = [k for k in kernels if k["constants"].get("CHANNELS") == 300 and k["out"] == "*fp32"]
    assert wide
    assert all(kernel["wide_loads"] for kernel in wide)
