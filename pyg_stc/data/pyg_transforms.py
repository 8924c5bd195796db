"""Refusing those of PyG's transforms that would silently do the wrong thing to a hypergraph."""

from types import FrameType

from torch_geometric.transforms import BaseTransform

# They add, drop or renumber nodes, and would leave the hyperedges pointing at the wrong ones.
_CHANGE_NODES = frozenset({
    "FixedPoints", "GridSampling", "HalfHop", "LargestConnectedComponents", "LineGraph", "Pad",
    "RemoveIsolatedNodes", "RootedEgoNets", "RootedRWSubgraph", "ToDense", "VirtualNode",
})  # fmt: skip
# They work on ordinary edges alone.
_READ_EDGES = frozenset({
    "AddLaplacianEigenvectorPE", "AddRandomWalkPE", "AddRemainingSelfLoops", "AddSelfLoops",
    "FeaturePropagation", "GCNNorm", "GDC", "LaplacianLambdaMax", "LocalDegreeProfile",
    "NodePropertySplit", "OneHotDegree", "RandomLinkSplit", "RemoveDuplicatedEdges",
    "RemoveSelfLoops", "SIGN", "TargetIndegree", "ToSparseTensor", "ToUndirected", "TwoHop",
})  # fmt: skip
_REMEDIES = {
    "AddSelfLoops": "Use pyg_stc.data.AddSelfLoops, or HyperGATConv(..., add_self_loops=True).",
    "AddRemainingSelfLoops": "Use pyg_stc.data.AddSelfLoops.",
    "RemoveIsolatedNodes": "Use pyg_stc.data.RemoveIsolatedNodes.",
    "ToUndirected": "Leave it out: a pyg_stc Hypergraph has no direction.",
    "ToSparseTensor": "Use Hypergraph.incidence(), which pyg_stc's layers take as their index.",
}
_OTHERWISE = "Use Hypergraph.subgraph to keep some nodes, or Hypergraph.to_hetero for plain edges."


def refuse_if_unsuited(frame: FrameType | None, has_edges: bool) -> None:
    """Raise if ``frame`` is the call of such a transform.

    PyG has no hook for this. Every transform starts by copying its input, so ``Hypergraph`` looks
    at who asks for a copy.
    """
    if frame is None or frame.f_code is not BaseTransform.__call__.__code__:
        return
    for kind in type(frame.f_locals["self"]).__mro__:
        if "forward" in vars(kind) and not kind.__module__.startswith("torch_geometric."):
            return  # the user's own
        name = kind.__name__
        if name in _CHANGE_NODES or (name in _READ_EDGES and not has_edges):
            raise ValueError(
                f"PyG's {name} knows nothing of hyperedges, so it cannot transform a Hypergraph. "
                + _REMEDIES.get(name, _OTHERWISE)
            )
