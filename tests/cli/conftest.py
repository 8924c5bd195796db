from types import SimpleNamespace

import pytest

from pyg_stc.cli import main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run the command line in a scratch folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert stop.value.code == status, err
        return SimpleNamespace(out=out, err=err)

    return run
