"""The citation hypergraphs on which hypergraph layers are compared."""

import hashlib
import io
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_matrix
from torch_geometric.data import InMemoryDataset

from pyg_stc._downloads.fetching import Download, Root, cache_folder, fetch, reading
from pyg_stc.data import Hypergraph
from pyg_stc.text.inputs import check_choice

_HYPERGCN = (
    "https://raw.githubusercontent.com/malllabiisc/HyperGCN/"
    "de049387d8d8c9fe6ebab83cb4b49cacfd4ed534/data"
)
_CORA = {
    "features": "a20ab3c4903d6cf97d277f5ce8d26735e31d08c888cdd11e3f0a5bb78d7c0602",
    "labels": "0e6edd0d971dde22c1116fa662362262163a7a6d557eafd60ac6857de4569527",
}
_SHA256 = {
    "cora-cocitation": _CORA
    | {"hypergraph": "49abc7fff72a07de24e50d9d740d5cc63a32a40b2508995c16816fcb2729de80"},
    "cora-coauthorship": _CORA
    | {"hypergraph": "777d661210bdd122a4ce25284e07c6368e875a28122e75dca912c631db0935f6"},
    "citeseer-cocitation": {
        "features": "a1b1d07241c818e1551b1b4871bbf2116fe870773373372f9dbc5582c78236f4",
        "labels": "c3368a596786df4208f2777e1c8017b7a2a20307aee8c7ed4f2571d9f529611d",
        "hypergraph": "b8deecbecef20618d4e23af5b81b1936b36810fc4565ca476353e8a6d7f5884d",
    },
}
# All that the files name. NumPy has moved the first two, so they are taken from its own objects.
_ADMITTED = {
    "numpy.core.multiarray._reconstruct": np.empty(0).__reduce__()[0],
    "numpy.core.multiarray.scalar": np.int32(0).__reduce__()[0],
    "numpy.dtype": np.dtype,
    "numpy.ndarray": np.ndarray,
    "scipy.sparse.csr.csr_matrix": csr_matrix,
}


class CitationHypergraph(InMemoryDataset):  # type: ignore[misc]
    """One ``Hypergraph`` of papers, with their words as ``x`` and their subject as ``y``.

    A hyperedge joins the papers that one paper cites, or that one author wrote. Yadati et al.
    (NeurIPS 2019) prepared the hypergraphs from the corpora of McCallum et al. (2000) and Giles et
    al. (1998). No terms are stated for the data. There is no standard split.

    Args:
        root: The folder for downloads; by default the cache folder.
        name: ``"cora-cocitation"``, ``"cora-coauthorship"`` or ``"citeseer-cocitation"``.
        transform: Applied to the graph as it is read, such as PyG's ``RandomNodeSplit``.
    """

    def __init__(
        self,
        root: Root = None,
        name: str = "cora-cocitation",
        *,
        transform: Callable[[Hypergraph], Any] | None = None,
    ) -> None:
        check_choice(_SHA256, name=name)
        super().__init__(transform=transform)
        self.name = name
        paths = _fetch_all(name, cache_folder(root) / name / "raw")
        features, labels, members = (_read(paths[part], sha) for part, sha in _SHA256[name].items())
        x, y = torch.from_numpy(features.toarray()).float(), torch.tensor(labels).long()
        self.data = Hypergraph.from_node_sets(members.values(), x, y=y)

    def __repr__(self) -> str:
        return f"CitationHypergraph({self.name!r})"


def _fetch_all(name: str, folder: Path) -> dict[str, Path]:
    corpus, relation = name.split("-")
    paths = {part: folder / f"{part}.pickle" for part in _SHA256[name]}
    for part, path in paths.items():
        if not path.is_file():
            url = f"{_HYPERGCN}/{relation}/{corpus}/{path.name}"
            try:
                fetch(Download(path.name, (url,), f"sha256:{_SHA256[name][part]}"), folder)
            except OSError as error:
                raise OSError(
                    f"{error}\nThat folder needs features.pickle, labels.pickle and "
                    "hypergraph.pickle, whose addresses differ only in the file's name."
                ) from error
    return paths


def _read(path: Path, sha256: str) -> Any:
    """Unpickling can run code, so a file must be the published one and name only arrays."""
    content = path.read_bytes()
    if hashlib.sha256(content).hexdigest() != sha256:
        raise ValueError(
            f"{path} does not have the published checksum {sha256}, so it was not opened. Delete "
            "it to have it downloaded again."
        )
    with reading(path):
        return _ArrayUnpickler(io.BytesIO(content), encoding="latin-1").load()


class _ArrayUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in _ADMITTED:
            raise ValueError(f"it names {module}.{name}, which is no array type")
        return _ADMITTED[f"{module}.{name}"]
