"""What a batch of ``HypergraphLoader`` costs on a hypergraph, and on one ten times as large."""

import argparse
from functools import partial
from itertools import chain, repeat

import torch

from benchmarks import common
from pyg_stc.data import Hypergraph, HypergraphLoader

_SEEDS, _CHANNELS = 512, 64


def random_hypergraph(entries: int) -> Hypergraph:
    """On average, a node is in 4 hyperedges and a hyperedge has 8 nodes."""
    nodes, hyperedges = entries // 4, entries // 8
    index = torch.stack([torch.randint(count, (entries,)) for count in (nodes, hyperedges)])
    return Hypergraph(torch.randn(nodes, _CHANNELS), index, num_hyperedges=hyperedges)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entries", type=int, default=400_000, help="of the smaller graph")
    parser.add_argument("--runs", type=int, default=100, help="batches from each graph")
    options = parser.parse_args(arguments)
    entries, runs = options.entries, options.runs
    torch.manual_seed(0)
    graphs = [random_hypergraph(size) for size in (entries, 10 * entries)]
    print(common.describe_machine())
    titles = [f"{graph.hyperedge_index.size(1):,} entries" for graph in graphs]
    common.print_row(["Fan-out", *titles, "Ratio"], header=True)
    for fan_out in ([-1], [5], [2, 2], [5, 5]):
        batches = []
        for graph in graphs:
            loader = HypergraphLoader(graph, fan_out, batch_size=_SEEDS, shuffle=True)
            batches.append(chain.from_iterable(repeat(loader)))
        held = [next(each).num_nodes for each in batches]
        times = common.median_seconds([partial(next, each) for each in batches], runs)
        cells = [f"{t * 1e3:.1f} ms, {n:,} nodes" for t, n in zip(times, held, strict=True)]
        common.print_row([fan_out, *cells, f"{times[1] / times[0]:.2f}"])


if __name__ == "__main__":
    main()
