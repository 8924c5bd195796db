"""The command's options, and the grid of shapes that they describe."""

import argparse
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import torch

from pyg_stc.benchmark import allocator, cases, contender, layers, structures
from pyg_stc.benchmark.cases import BASELINES, COMPILED, GENERAL, TRAINING
from pyg_stc.benchmark.workloads import WORKLOADS

CASES = {
    case.__name__: case
    for case in (
        layers.layer,
        cases.scatter_softmax,
        cases.attend,
        cases.spmm,
        cases.conv,
        cases.step,
    )
}
ALL_CASES = [TRAINING, *CASES]
_USUAL_CASES = [TRAINING, "layer", "scatter_softmax", "attend", "spmm"]
_SYNTHETIC = ["uniform", "power-law"]
_ENTRIES = {"cpu": [500_000], "cuda": [1_000_000]}
_DTYPES = {"cpu": ["float32"], "cuda": ["float32", "bfloat16"]}
_STEP_ENTRIES = [1_000, 4_000, 16_000]  # about 8, 32 and 128 abstracts
_WORD_GRAPH_CHANNELS = 200  # SimpleSTC's
_ALLOCATORS = {"retained": allocator.RETAINED, "default": allocator.DEFAULT}


class Point(NamedTuple):
    case: str
    structure: str
    size: int
    channels: int
    heads: int
    dtype: str
    order: str = ""  # of scatter_softmax's index, a layer's name and variant, or a workload
    nodes: int = 0  # of a layer's graph


def _count(text: str) -> int:
    number = text.lower().replace(",", "").replace("k", "e3").replace("m", "e6")
    try:
        if (count := round(float(number))) > 0:
            return count
    except (ValueError, OverflowError):
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a count. Write one as 500, 32k or 10M.")


def _scale(text: str) -> float:
    with suppress(ValueError):
        if 0 < (scale := float(text)) < float("inf"):
            return scale
    raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0. Write one as 0.1 or 2.")


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "pyg-stc benchmark",
        description="Checks and times training steps, layers and kernels against baselines.",
    )
    add = parser.add_argument
    add_many = partial(add, nargs="+", action="extend")
    add("--device", choices=list(_ENTRIES), help="by default cuda, if there is a GPU")
    add("--quick", action="store_true", help="one small shape for each case")
    add_many("--case", choices=ALL_CASES, help=f"by default {' '.join(_USUAL_CASES)}")
    add_many("--model", choices=list(WORKLOADS), metavar="MODEL", help="to train, of %(choices)s")
    add("--scale", type=_scale, help="of those models' graphs and batches; by default 1")
    add_many("--structure", choices=structures.EMBEDDED + structures.FROM_DATA)
    add_many("--entries", type=_count, help="such as 1k 10M; by default 500k, and 1M on a GPU")
    add_many("--channels", type=_count, help="over all heads; by default 128")
    add_many("--heads", type=_count, help="by default 1 8, and 8 for a layer that has heads")
    add_many("--layer", choices=list(layers.LAYERS), metavar="LAYER", help="of %(choices)s")
    add_many("--variant", choices=layers.VARIANTS, help="for the layer case")
    add("--nodes", type=_count, help="for the layer case; by default from the entries")
    add_many("--dtype", choices=["float16", "bfloat16", "float32", "float64"])
    add_many("--against", choices=BASELINES, help=f"by default not {COMPILED} or {GENERAL}")
    add("--contender", action="append", default=[], metavar="FILE.py:FUNCTION")
    add("--allocator", choices=list(_ALLOCATORS), help="on CPU; by default both")
    add("--data", type=Path, help="a data folder, for Ohsumed and the pool's word graph")
    add("--rounds", type=_count, help="timings of each contender; by default 5")
    add("--seconds", type=_count, help="start no shape after this long, and exit with 1")
    add("--threads", type=_count, help="for every contender; by default torch's")
    add("--memory", type=float, help="GB allowed on CPU; by default most of what is free")
    add("--out", type=Path, default=Path("results"), help="for the CSV, report and plots")
    add("--report", type=Path, metavar="CSV", help="only summarise and plot an earlier run")
    return parser


def complete(options: argparse.Namespace) -> None:
    """Check the options, and fill in those left out."""
    options.device = options.device or ("cuda" if torch.cuda.is_available() else "cpu")
    if options.device == "cuda" and not torch.cuda.is_available():
        raise ValueError(
            f"--device cuda needs a GPU, but torch {torch.__version__} sees none. Use --device cpu."
        )
    needs_data = set(options.structure or []) & set(structures.FROM_DATA)
    if needs_data and options.data is None:
        raise ValueError(f"--structure {needs_data.pop()} is not embedded. Pass --data FOLDER.")
    if options.data is not None and not options.data.is_dir():
        raise ValueError(f"--data {options.data} is not a folder. Give one with corpora and pool.")
    options.states = allocator.states(torch.device(options.device))
    if options.allocator:
        if _ALLOCATORS[options.allocator] not in options.states:
            raise ValueError(
                f"--allocator {options.allocator} cannot be had here, where runs have the "
                f"{options.states[0]}. Leave the flag out."
            )
        options.states = [_ALLOCATORS[options.allocator]]
    options.kernels = {}
    for spec in options.contender:
        function = contender.load(spec)
        options.kernels[Path(spec).name] = (
            function,
            contender.cases_for(function, spec, options.case),
        )
    own_cases = [case for _, served in options.kernels.values() for case in served]
    named = [case for case, names in ((TRAINING, options.model), ("layer", options.layer)) if names]
    usual = named or (ALL_CASES if options.quick else _USUAL_CASES)
    defaults = {
        "case": list(dict.fromkeys(own_cases)) or usual,
        "dtype": _DTYPES[options.device],
        "against": [name for name in BASELINES if name not in (COMPILED, GENERAL)],
        "rounds": 5,
        "model": list(WORKLOADS),
        "scale": 1.0,
    }
    if options.quick:
        defaults |= {"entries": [10_000], "channels": [64], "heads": [1], "rounds": 2}
        defaults |= {"layer": ["GCNConv", "ResGatedGraphConv", "GATConv"]}
        defaults |= {"model": ["gcn_cora", "sage_tolokers", "egnn_qm9"], "scale": 0.1}
    for name, value in defaults.items():
        setattr(options, name, getattr(options, name) or value)
    _check_shapes(options)


def _check_shapes(options: argparse.Namespace) -> None:
    shapes = list(points(options))
    if not shapes:
        raise ValueError(
            f"No shape has --case {options.case} and --structure {options.structure}. A step needs "
            "documents or ohsumed, a layer uniform or power-law, and word-graph is for spmm. "
            "Training takes no --structure, and only --dtype float32."
        )
    for point in shapes:
        if point.channels % point.heads:
            raise ValueError(
                f"{point.channels} channels cannot be cut into {point.heads} heads. Change one of "
                "the two."
            )


def points(options: argparse.Namespace) -> Iterator[Point]:
    """Largest first, since ``torch.compile`` tunes for the first size that it sees."""
    for dtype, case in product(options.dtype, options.case):
        if case == TRAINING:
            scale = "" if options.scale == 1 else f"scale {options.scale:g}"
            for model in options.model if dtype == "float32" and not options.structure else []:
                yield Point(case, scale, 0, 0, 1, dtype, model)
            continue
        usual = ["documents"] if case in ("conv", "step") else _SYNTHETIC
        if options.quick:
            usual = ["uniform" if case == "layer" else "documents"]
        for name in options.structure or usual:
            yield from (_layer_points if case == "layer" else _points)(options, case, name, dtype)


def _points(options: argparse.Namespace, case: str, name: str, dtype: str) -> Iterator[Point]:
    sizes = options.entries or _ENTRIES[options.device]
    channels, heads, orders = options.channels or [128], options.heads or [1, 8], [""]
    if name == "word-graph":
        sizes = [0] if case == "spmm" else []
        channels, heads = options.channels or [_WORD_GRAPH_CHANNELS], options.heads or [1]
    elif case == "step":
        sizes = (options.entries or _STEP_ENTRIES) if name in ("documents", "ohsumed") else []
        channels, heads = options.channels or [300], options.heads or [1]
    elif case == "scatter_softmax":  # its logits have no channels
        channels, orders = [0], ["unsorted", "sorted", "built"]
    for size, width, count, order in product(sorted(sizes)[::-1], channels, heads, orders):
        yield Point(case, name, size, width, count, dtype, order)


def _layer_points(
    options: argparse.Namespace, case: str, graph: str, dtype: str
) -> Iterator[Point]:
    sizes = sorted(options.entries or _ENTRIES[options.device], reverse=True)
    names = (options.layer or layers.LAYERS) if graph in _SYNTHETIC else []
    variants, widths = options.variant or [layers.PLAIN], options.channels or [128]
    for edges, layer, variant, channels in product(sizes, names, variants, widths):
        if variant == layers.DROPOUT and layer not in layers.WITH_DROPOUT:
            continue
        if variant == layers.NEW_GRAPH and layer in layers.WITH_EDGE_FEATURES:
            continue
        nodes = options.nodes or max(min(edges // 5, 20_000), edges // 25, 1)
        title = layer if variant == layers.PLAIN else f"{layer}, {variant}"
        for heads in (options.heads or [8]) if layer in layers.WITH_HEADS else [1]:
            yield Point(case, graph, edges, channels, heads, dtype, title, nodes)
