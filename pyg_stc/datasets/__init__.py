"""The papers' datasets, your own texts in the same form, and ways to split them."""

from pyg_stc._downloads.resources import glove_6b, wikitext_leads
from pyg_stc.datasets.benchmark import Benchmark
from pyg_stc.datasets.citations import CitationHypergraph
from pyg_stc.datasets.few_shot import FewShotDataset
from pyg_stc.datasets.mr import MR, load_mr
from pyg_stc.datasets.newsgroups import TwentyNewsgroups
from pyg_stc.datasets.ohsumed import Ohsumed
from pyg_stc.datasets.reuters import R8, R52
from pyg_stc.datasets.snippets import Snippets
from pyg_stc.datasets.splits import k_shot_split
from pyg_stc.datasets.tagmynews import TagMyNews
from pyg_stc.datasets.text_dataset import TextDataset
from pyg_stc.datasets.twitter import Twitter

__all__ = [
    "MR",
    "R8",
    "R52",
    "CitationHypergraph",
    "FewShotDataset",
    "Ohsumed",
    "Snippets",
    "TagMyNews",
    "TextDataset",
    "TwentyNewsgroups",
    "Twitter",
    "glove_6b",
    "k_shot_split",
    "load_mr",
    "wikitext_leads",
]

_BY_NAME: dict[str, type[Benchmark]] = {
    "20ng": TwentyNewsgroups, "r8": R8, "r52": R52, "ohsumed": Ohsumed, "mr": MR,
    "twitter": Twitter, "snippets": Snippets, "tagmynews": TagMyNews,
}  # fmt: skip
