"""Each example runs and prints a result that beats chance."""

import re
import runpy
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest

from pyg_stc.datasets import citations
from tests.server import serving

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[1] / "examples"
ACCELERATE, ENCODER = "accelerate_pyg_model.py", "fine_tune_encoder.py"
# The line with each one's result, and the least that it may be.
RESULTS = {
    "demo.py": (r"Test accuracy on MR: ([\d.]+)%", 77),
    "contender.py": (r"\| contender.py:attend \| attend, documents, ([\d]+),000", 10),
    "cora_nodes.py": (r"layers: [78]\d\.\d%\nNodeHyperGAT: ([\d.]+)%", 77),
    "cora_hyperedges.py": (r"held-out authors: ([\d.]+)%", 82),
    "from_no_labels.py": (r"With 10 labels too: ([\d.]+)%", 75),
    "classify_csv.py": (r"held-out texts: ([\d.]+)%", 68),
    "linked_texts.py": (r"With links: ([\d.]+)%(?s:.*)Link name\+calls", 85),
    "hypergat_from_layers.py": (r"Test accuracy: ([\d.]+)%", 72),
    "simplestc_from_layers.py": (r"best of these: ([\d.]+)%", 56),
    "node_classification.py": (r"SAGEConv: ([\d.]+)%", 80),
    "custom_hyperedges.py": (r"negations too: ([\d.]+)%(?s:.*) on negation: never very funny", 73),
    "own_gnn.py": (r"Test accuracy ([\d.]+)%(?s:.*)wonderful(?s:.*)After loading \1%", 75),
    "new_attention_layer.py": (r"agree\.\n.* on ([\d]+),000 edges", 200),
}


@pytest.mark.parametrize(
    "name", sorted({path.name for path in EXAMPLES.glob("*.py")} - {ACCELERATE, ENCODER})
)
def test_example(name, tmp_path, monkeypatch, capsys, request):
    if name.startswith("cora"):
        request.getfixturevalue("cora")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr("sys.argv", [name])
    with suppress(SystemExit):  # the command line ends with one
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
    output, (pattern, least) = capsys.readouterr().out, RESULTS[name]
    result = float(re.search(pattern, output)[1])
    assert result >= least, output
    if baseline := re.search(r"features alone: ([\d.]+)%", output):
        assert result > float(baseline[1]) + 20


@pytest.mark.usefixtures("cora")
def test_accelerated_models_learn_as_pygs_do(capsys):
    runpy.run_path(str(EXAMPLES / ACCELERATE), run_name="__main__")
    output = capsys.readouterr().out
    pairs = re.findall(r"PyG: accuracy ([\d.]+)%.*\nAccelerated: accuracy ([\d.]+)%", output)
    assert len(pairs) == 6
    for theirs, ours in pairs:
        assert 65 < float(ours) == pytest.approx(float(theirs), abs=1)
    assert re.search(r"GatedConv +yes +generated kernel", output)


def test_the_encoder_is_fine_tuned_on_a_few_texts(monkeypatch, capsys):
    pytest.importorskip("transformers")
    monkeypatch.setattr("sys.argv", [ENCODER, "--every", "50"])
    runpy.run_path(str(EXAMPLES / ENCODER), run_name="__main__")
    output = capsys.readouterr().out
    assert float(re.search(r"Test accuracy ([\d.]+)%", output)[1]) >= 60, output
    assert re.search(r"wonderful.*[+-]\d|[+-]\d.*wonderful", output), output


@pytest.mark.parametrize("name", ["cora_nodes.py", "cora_hyperedges.py"])
def test_without_its_files_an_example_says_how_to_get_them(name, monkeypatch):
    with serving({}) as (address, _):
        monkeypatch.setattr(citations, "_HYPERGCN", address)
        with pytest.raises(SystemExit, match=r"(?s)/cora/features.pickle.*put it at .*raw.*labels"):
            runpy.run_path(str(EXAMPLES / name), run_name="__main__")
