import os
from pathlib import Path

import pytest
import torch

# Triton reads this when the kernels are imported.
if not torch.cuda.is_available():
    os.environ.setdefault("TRITON_INTERPRET", "1")


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def _own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("PYG_STC_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(params=["numba", "torch", "triton", "torch_scatter"])
def backend(request):
    if request.param in ("triton", "torch_scatter"):
        pytest.importorskip(request.param)
    return request.param


@pytest.fixture
def device(backend):
    """Triton runs on a GPU if there is one, and otherwise in its interpreter."""
    return "cuda" if backend == "triton" and torch.cuda.is_available() else "cpu"


@pytest.fixture
def shared_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the benchmark data is not beside the checkout")
    return folder


@pytest.fixture
def cora(shared_data):
    """The cache folder, with both of Cora's hypergraphs in it."""
    cache = Path(os.environ["PYG_STC_CACHE"])
    for relation in ("cocitation", "coauthorship"):
        (raw := cache / f"cora-{relation}" / "raw").mkdir(parents=True)
        for file in (shared_data / "upstream" / "hypergraphs" / relation / "cora").iterdir():
            (raw / file.name).write_bytes(file.read_bytes())
    return cache
