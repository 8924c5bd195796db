"""The built-in graph models, by the names that ``model=`` and ``--model`` take."""

from pyg_stc.classifiers._scorers.base import Scorer
from pyg_stc.classifiers._scorers.corpus import simplestc, text_gcn
from pyg_stc.classifiers._scorers.per_text import hypergat, text_level_gnn, texting

GRAPH_MODELS: dict[str, type[Scorer]] = {
    "hypergat": hypergat.HyperGATScorer,
    "simplestc": simplestc.SimpleSTCScorer,
    "texting": texting.TextINGScorer,
    "textlevelgnn": text_level_gnn.TextLevelGNNScorer,
    "textgcn": text_gcn.TextGCNScorer,
}
