"""The command's options, and the grid of shapes that they describe."""

import argparse
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import torch

from benchmarks.kernels import cases, contender, layers, structures
from benchmarks.kernels.cases import BASELINES, COMPILED

CASES = {
    case.__name__: case
    for case in (
        cases.scatter_softmax,
        cases.attend,
        cases.spmm,
        layers.layer,
        cases.conv,
        cases.step,
    )
}
_ENTRIES = {"cpu": [1_000, 32_000, 500_000], "cuda": [1_000, 32_000, 500_000, 10_000_000]}
_DTYPES = {"cpu": ["float32"], "cuda": ["float32", "bfloat16"]}
_LAYER_EDGES = {"cpu": [10_000, 140_000, 500_000], "cuda": [10_000, 1_000_000]}
_STEP_ENTRIES = [1_000, 4_000, 16_000]  # about 8, 32 and 128 abstracts
_WORD_GRAPH_CHANNELS = 200  # SimpleSTC's


class Point(NamedTuple):
    case: str
    structure: str
    size: int
    channels: int
    heads: int
    dtype: str
    order: str = ""  # of scatter_softmax's index, or a layer's name and variant
    nodes: int = 0  # of a layer's graph


def _count(text: str) -> int:
    number = text.lower().replace(",", "").replace("k", "e3").replace("m", "e6")
    try:
        if (count := round(float(number))) > 0:
            return count
    except (ValueError, OverflowError):
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a count. Write one as 500, 32k or 10M.")


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.kernels", description="Times pyg_stc's kernels against baselines."
    )
    add = parser.add_argument
    add_many = partial(add, nargs="+", action="extend")
    add("--device", choices=list(_ENTRIES), default="cpu")
    add("--quick", action="store_true", help="one small shape a case, and no torch.compile")
    add_many("--case", choices=list(CASES))
    add_many("--structure", choices=structures.EMBEDDED + structures.FROM_DATA)
    add_many("--entries", type=_count, help="such as 1k 500k 10M")
    add_many("--channels", type=_count, help="over all heads; by default 64 100 300")
    add_many("--heads", type=_count, help="by default 1 4")
    add_many("--layer", choices=layers.LAYERS, help="for the layer case")
    add_many("--variant", choices=layers.VARIANTS, help="for the layer case")
    add("--nodes", type=_count, help="for the layer case; by default from the entries")
    add_many("--dtype", choices=["float16", "bfloat16", "float32", "float64"])
    add_many("--against", choices=BASELINES, help="only these baselines")
    add("--contender", action="append", default=[], metavar="FILE.py:FUNCTION")
    add("--data", type=Path, help="a data folder; adds Ohsumed and the pool's word graph")
    add("--rounds", type=_count, help="timings of each contender; by default 7")
    add("--threads", type=_count, help="for every contender; by default torch's")
    add("--memory", type=float, help="GB allowed on CPU; by default half of what is free")
    add("--out", type=Path, default=Path("results"), help="for the CSV, report and plot")
    add("--report", type=Path, metavar="CSV", help="only summarise and plot an earlier run")
    return parser


def complete(options: argparse.Namespace) -> None:
    """Check the options, and fill in those left out."""
    if options.device == "cuda" and not torch.cuda.is_available():
        raise ValueError(
            f"--device cuda needs a GPU, but torch {torch.__version__} sees none. Use --device cpu."
        )
    needs_data = set(options.structure or []) & set(structures.FROM_DATA)
    if needs_data and options.data is None:
        raise ValueError(f"--structure {needs_data.pop()} is not embedded. Pass --data FOLDER.")
    if options.data is not None and not options.data.is_dir():
        raise ValueError(f"--data {options.data} is not a folder. Give one with corpora and pool.")
    options.asked_for, options.kernels = options.structure or [], {}
    for spec in options.contender:
        function = contender.load(spec)
        served = options.case or contender.cases_for(function, spec)
        options.kernels[Path(spec).name] = function, served
    own_cases = {case for _, served in options.kernels.values() for case in served}
    defaults = {
        "case": [case for case in CASES if case in own_cases or not own_cases],
        "structure": structures.EMBEDDED + (structures.FROM_DATA if options.data else ()),
        "dtype": _DTYPES[options.device],
        "against": BASELINES,
        "rounds": 7,
    }
    options.layer_structures = options.structure or ["uniform", "power-law"]
    if options.quick:
        against = [name for name in BASELINES if name != COMPILED]
        defaults |= {"entries": [1000], "channels": [64], "heads": [1], "rounds": 2}
        defaults |= {"against": against, "structure": ["documents"]}
        options.layer_structures = options.structure or ["uniform"]
    for name, value in defaults.items():
        setattr(options, name, getattr(options, name) or value)
    for point in points(options):
        if point.channels % point.heads:
            raise ValueError(
                f"{point.channels} channels cannot be cut into {point.heads} heads. Change one of "
                "the two."
            )


def points(options: argparse.Namespace) -> Iterator[Point]:
    """Largest first, since ``torch.compile`` tunes for the first size that it sees."""
    if "layer" in options.case:
        yield from _layer_points(options)
    others = [case for case in options.case if case != "layer"]
    for case, name, dtype in product(others, options.structure, options.dtype):
        sizes = options.entries or _ENTRIES[options.device]
        channels, heads, orders = options.channels or [64, 100, 300], options.heads or [1, 4], [""]
        if name == "word-graph":
            sizes = [0] if case == "spmm" else []
            channels, heads = options.channels or [_WORD_GRAPH_CHANNELS], options.heads or [1]
        elif case == "step":
            sizes = options.entries or _STEP_ENTRIES
            sizes = sizes if name in ("documents", "ohsumed") else []
            channels, heads = options.channels or [300], options.heads or [1]
        elif name == "ohsumed" and name not in options.asked_for:
            continue
        elif case == "scatter_softmax":  # its logits have no channels
            channels, orders = [0], ["unsorted", "sorted", "built"]
        for size, width, count, order in product(sorted(sizes)[::-1], channels, heads, orders):
            yield Point(case, name, size, width, count, dtype, order)


def _layer_points(options: argparse.Namespace) -> Iterator[Point]:
    graphs = [name for name in options.layer_structures if name in ("uniform", "power-law")]
    sizes = sorted(options.entries or _LAYER_EDGES[options.device], reverse=True)
    for layer, edges in product(options.layer or layers.LAYERS, sizes):
        nodes = options.nodes or max(min(edges // 5, 20_000), edges // 25, 1)
        widths = options.channels or [64 if edges < 100_000 else 128]
        if layer in layers.ATTENTION_LAYERS:
            possible = [layers.PLAIN, layers.DROPOUT, layers.NEW_GRAPH]
            extra = {sizes[0]: [layers.DROPOUT], 140_000: [layers.NEW_GRAPH]}.get(edges, [])
        else:
            possible = [layers.PLAIN, layers.NEW_GRAPH, layers.ATTENTION]
            extra = [layers.ATTENTION] if edges == sizes[0] else []
        variants = [name for name in options.variant or [layers.PLAIN, *extra] if name in possible]
        shapes = product(variants, graphs, widths, options.heads or [8], options.dtype)
        for variant, graph, channels, heads, dtype in shapes:
            title = layer if variant == layers.PLAIN else f"{layer}, {variant}"
            has_heads = layer in layers.ATTENTION_LAYERS or variant == layers.ATTENTION
            yield Point(
                "layer", graph, edges, channels, heads if has_heads else 1, dtype, title, nodes
            )
