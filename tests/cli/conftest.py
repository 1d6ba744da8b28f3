import json

import pytest

from dialstat.cli import main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run a command in an empty folder. `run.err` is what it wrote to standard error."""
    monkeypatch.chdir(tmp_path)

    def run(command, *more, status=0):
        found = main([*command.split(), *map(str, more)])
        out, run.err = capsys.readouterr()
        assert found == status, run.err
        return json.loads(out, parse_constant=pytest.fail) if "--json" in command and out else out

    return run


@pytest.fixture
def fails(run):
    """The one line of error that a command gives."""

    def fails(command, *more):
        assert run(command, *more, status=1) == ""
        assert run.err.startswith("dialstat: error: ")
        assert run.err.count("\n") == 1
        return run.err

    return fails
