"""Models as their users write them, on generated graphs like those of well-known datasets.

``WORKLOADS[name].build(scale)`` makes a model and its batches. At a scale of 1, the graphs have
the sizes and the spread of degrees of the dataset in the title.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from pyg_stc.benchmark.workloads import full_batch, geometric, knowledge, molecules, sampled, text
from pyg_stc.benchmark.workloads.parts import Setup

FULL, SAMPLED, MOLECULES = "full batch", "sampled", "molecules"
KNOWLEDGE, GEOMETRIC, OWN = "knowledge graph", "points and meshes", "our text model"


class Workload(NamedTuple):
    title: str
    kind: str
    build: Callable[[float], Setup]


WORKLOADS = {
    "gcn_cora": Workload("GCN on Cora", FULL, full_batch.gcn),
    "gat_cora": Workload("GAT on Cora", FULL, full_batch.gat),
    "gcnii_pubmed": Workload("GCNII on Pubmed", FULL, full_batch.gcnii),
    "sage_tolokers": Workload("GraphSAGE on Tolokers", FULL, full_batch.residual_sage),
    "gat_tolokers": Workload("GAT on Tolokers", FULL, full_batch.residual_gat),
    "lightgcn_gowalla": Workload("LightGCN on Gowalla", FULL, full_batch.lightgcn),
    "sage_sampled": Workload("GraphSAGE on arXiv", SAMPLED, sampled.sage),
    "sage_sampled_trimmed": Workload(
        "GraphSAGE on arXiv, trimmed", SAMPLED, partial(sampled.sage, trim=True)
    ),
    "gat_sampled": Workload("GAT on arXiv", SAMPLED, sampled.gat),
    "hetero_relbench": Workload("Heterogeneous SAGE on RelBench", SAMPLED, sampled.hetero),
    "gin_molhiv_32": Workload("GIN on MolHIV, batch 32", MOLECULES, partial(molecules.gin, 32)),
    "gin_molhiv_256": Workload("GIN on MolHIV, batch 256", MOLECULES, partial(molecules.gin, 256)),
    "pna_zinc": Workload("PNA on ZINC", MOLECULES, molecules.pna),
    "gatedgcn_peptides": Workload("GatedGCN on Peptides", MOLECULES, molecules.gatedgcn),
    "schnet_qm9": Workload("SchNet on QM9", MOLECULES, molecules.schnet),
    "egnn_qm9": Workload("EGNN on QM9", MOLECULES, molecules.egnn),
    "compgcn_fb15k237": Workload("CompGCN on FB15k-237", KNOWLEDGE, knowledge.compgcn),
    "nbfnet_fb15k237_v1": Workload("NBFNet on FB15k-237 v1", KNOWLEDGE, knowledge.nbfnet),
    "dgcnn_modelnet": Workload("DGCNN on ModelNet", GEOMETRIC, geometric.dgcnn),
    "meshgraphnet_cylinder": Workload("MeshGraphNet on Cylinder", GEOMETRIC, geometric.mesh),
    "hypergat_ohsumed": Workload("HyperGAT on Ohsumed", OWN, text.hypergat),
    "simplestc_snippets": Workload("SimpleSTC on Snippets", OWN, text.simplestc),
}
