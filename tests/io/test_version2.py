"""Files of format version 2, which every later release must open with the same predictions.

They were fitted to made-up rows. To add a kind, add it to `FITS` and run this file: it writes only
the files that are missing. Never write one anew.
"""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dialstat
from dialstat import hmm, mdp, quality
from dialstat.io.saved._archive import KINDS

SAVED = Path(__file__).parent / "saved"
EXPECTED = SAVED / "version2.json"
OPTIONS = {"sequence": "dialogue", "random_state": 0, "n_iter": 5, "tol": None}
EMISSIONS = {
    "delay": "gaussian",
    "reward": "student",
    "mood": "categorical",
    "retries": "poisson",
    "errors": "zero_inflated_poisson",
}
NUMBERS = ["dialogue", "delay", "reward"]
MIXED = ["dialogue", "delay", "mood", "said"]


def turns():
    """They depend on no random stream."""
    i = np.arange(480)
    wave, level = np.sin(i * i), i // 4 % 3
    said = np.array(["No, that isn't it", "ça va 42", "谢谢 a lot"])
    return pd.DataFrame({
        "dialogue": i // 8,
        "delay": np.where(i % 11 == 0, np.nan, wave + level),
        "mood": np.array(["calm", "cross", None], dtype=object)[i * 7 // 5 % 3],
        "said": said[(level + (i % 7 == 0)) % 3],
        "retries": i * i % 3 + 2 * level,
        "errors": (i % 3 == 0) * (level + i % 2),
        "action": np.where(np.cos(i * i) > 0, "ask", "tell"),
        "reward": (wave + (np.cos(i * i) > 0) * (level - 1)).round(2),
        "rating": 1 + level,
    })  # fmt: skip


def switcher(frame):
    sets = {"plain": ["mood"], "full": ["rating"]}
    model = mdp.ModelSwitcher(sets, discount=0.9, initial="plain", rng=0)
    model.observe(frame)
    return model


def estimator(frame):
    thumbs = frame.groupby("dialogue")["rating"].last() > 1
    return quality.QualityEstimator(text=["said"]).fit(frame[MIXED], frame["rating"], thumbs)


FITS = {
    "policy": lambda x: mdp.fit(mdp.Log(x), ["delay", "mood"], discount=0.9, bins=2),
    "improved": lambda x: mdp.improve(
        mdp.Log(x, context=["rating"]), ["rating"], discount=0.9, rng=0
    ),
    "counts": lambda _: mdp.from_counts(
        np.arange(18).reshape(2, 3, 3), start=0, discount=0.9, arrival_rewards=[1, -2, 0]
    ),
    "switcher": switcher,
    "hmm": lambda x: hmm.HMM(3, EMISSIONS, **OPTIONS).fit(x[["dialogue", *EMISSIONS]]),
    "gmmhmm": lambda x: hmm.GMMHMM(2, 2, "tied", **OPTIONS).fit(x[NUMBERS]),
    "conditioned": lambda x: hmm.ConditionedHMM(emissions=EMISSIONS, **OPTIONS).fit(
        x[["dialogue", *EMISSIONS]], x["said"]
    ),
    "joint": lambda x: hmm.ConditionedHMM(4, objective="joint", **OPTIONS).fit(
        x[NUMBERS], x["said"]
    ),
    "quality": estimator,
    "hybrid": lambda x: quality.HybridHMM().fit(x[NUMBERS], x["rating"]),
    "features": lambda x: quality.InteractionFeatures(text=["said"]).fit(x[MIXED]),
}


def behaviour(model):
    """Its decisions, and its numbers."""
    frame = turns()[:16]
    states = frame.assign(state=frame["rating"] - 1).to_dict("records")
    if isinstance(model, mdp.ModelSwitcher):
        return [model.current, *map(model.act, states)], [len(model.history)]
    if isinstance(model, mdp.PolicyModel):
        return list(map(model.act, states)), model.policy["value"].tolist()
    rows = frame[[name for name in frame if name in {"dialogue", *model.feature_names_in_}]]
    if isinstance(model, quality.InteractionFeatures):
        features = model.transform(rows)
        return features.columns.tolist(), features[-3:].fillna(-1).to_numpy().ravel().tolist()
    decisions, numbers = model.predict(rows).tolist(), model.predict_proba(rows).ravel().tolist()
    if isinstance(model, quality.QualityEstimator):
        ranked = model.rate_dialogues(rows)
        return decisions + ranked["held_out"].tolist(), numbers + ranked["expected"].tolist()
    return decisions, numbers


def path_of(name):
    return SAVED / f"version2-{name}.dialstat"


@pytest.mark.parametrize("name", FITS)
def test_version_2_files_still_open(name):
    decisions, numbers = json.loads(EXPECTED.read_text())[name]
    found = behaviour(dialstat.load(path_of(name)))
    assert found == (decisions, pytest.approx(numbers, rel=1e-9, abs=1e-12))


def test_there_is_a_file_of_each_kind_and_each_family():
    headers = [json.loads(zipfile.Path(path_of(name), "model.json").read_bytes()) for name in FITS]
    assert {(x["kind"], x["version"]) for x in headers} == {(kind, 2) for kind in KINDS}
    families = {"gaussian", "student", "categorical", "poisson", "zero_inflated_poisson"}
    assert set(dialstat.load(path_of("hmm")).emissions_.values()) == families


if __name__ == "__main__":
    expected = json.loads(EXPECTED.read_text()) if EXPECTED.exists() else {}
    for name in [name for name in FITS if not path_of(name).exists()]:
        dialstat.save(model := FITS[name](turns()), path_of(name))
        expected[name] = behaviour(model)
        EXPECTED.write_text(json.dumps(expected) + "\n")
