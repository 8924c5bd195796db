import pytest

from pyg_stc.fusion import blocks


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    """Even the graphs of these tests are then cut into several blocks."""
    monkeypatch.setattr(blocks, "_CPU_BLOCK", 1)
    monkeypatch.setattr(blocks, "_GPU_BLOCK", 1)
    monkeypatch.setattr(blocks, "_LEAST_EDGES", 32)
