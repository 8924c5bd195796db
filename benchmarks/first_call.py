"""The first forward and backward pass of a two-layer GAT of Cora's size, which compiles kernels.

OMP_NUM_THREADS=1 python -m benchmarks.first_call
"""

import argparse
import os
import subprocess
import sys
from statistics import median
from tempfile import TemporaryDirectory

_PROGRAM = """
import time
from pyg_stc.benchmark.workloads import WORKLOADS
from pyg_stc.nn import accelerate, fusion_report

setup = WORKLOADS["gat_cora"].build(1.0)
began = time.perf_counter()
model = accelerate(setup.model)
model(*setup.batches[0]).square().mean().backward()
print(time.perf_counter() - began, sum(row.fused for row in fusion_report(model)))
"""


def first_call(cache: str) -> tuple[float, int]:
    """Its seconds in a new process with that kernel cache, and how many modules ran fused."""
    environment = os.environ | {"NUMBA_CACHE_DIR": cache}
    seconds, fused = subprocess.check_output(
        [sys.executable, "-c", _PROGRAM], env=environment
    ).split()
    return float(seconds), int(fused)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=3, help="of which the median is taken")
    runs = parser.parse_args(arguments).runs
    if runs < 1:
        parser.error(f"--runs {runs} leaves nothing to time. Pass 1 or more.")
    pairs = []
    for _ in range(runs):
        with TemporaryDirectory() as cache:
            pairs.append((first_call(cache), first_call(cache)))
    print("| Kernel cache | First call | Fused modules |\n| --- | --: | --: |")
    for title, results in zip(("empty", "filled"), zip(*pairs, strict=True), strict=True):
        seconds, fused = zip(*results, strict=True)
        print(f"| {title} | {median(seconds):.1f} s | {min(fused)} |")


if __name__ == "__main__":
    main()
