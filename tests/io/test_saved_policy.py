import zipfile
from pathlib import Path

import numpy as np

import dialstat
from dialstat import datasets, mdp
from dialstat.mdp.learning import _tabular
from dialstat.mdp.log import _states

FIELDS = """features states actions discount policy values eligible judges tree held_out
steps starts assigned logging prognosis"""


def test_a_version_1_policy_gets_its_turns_back():
    model = dialstat.load(Path(__file__).parent / "saved" / "version1-policy.dialstat")
    assert (model.to_dict()["steps"]["turn"] == np.arange(240) % 8).all()
    assert model.gain(rng=0).method == "robust"


def test_a_saved_policy_does_not_depend_on_private_names_or_constants(tmp_path, monkeypatch):
    frame = datasets.world("confidence").simulate(100, rng=0)
    model = mdp.improve(mdp.Log(frame), ["confidence"], discount=0.9, bins=3)
    assert list(model.to_dict()) == FIELDS.split()
    dialstat.save(model, tmp_path / "model")
    assert "States" not in zipfile.ZipFile(tmp_path / "model").read("model.json").decode()
    monkeypatch.setattr(_tabular, "LEAST_COUNT", 10**6)
    monkeypatch.setattr(_states, "FEW_VALUES", 0)
    assert dialstat.load(tmp_path / "model").policy.equals(model.policy)
