import io
import sys
import types

import pytest

from dialstat import datasets, mdp
from dialstat.mdp.decisions import _parallel


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("notebook", [False, True])
def test_a_notebook_gets_a_plain_bar_and_a_pipe_none(notebook, monkeypatch, capsys):
    monkeypatch.setattr(_parallel, "QUIET_SECONDS", 0)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    if notebook:
        monkeypatch.setitem(sys.modules, "ipykernel", types.ModuleType("ipykernel"))
    log = mdp.Log(datasets.tutoring().simulate(20, rng=0))
    mdp.learning_curve(log, {"correct": ["correct"]}, discount=0.9, step=10, draws=50, rng=0)
    assert ("0%|" in capsys.readouterr().err) == notebook


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_only_on_a_terminal(terminal, monkeypatch):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(_parallel, "QUIET_SECONDS", 0)
    assert _parallel.spread(abs, [-1, -2], None, "curve") == [1, 2]
    assert ("curve" in screen.getvalue()) == terminal
