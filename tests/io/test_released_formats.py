"""Files of format versions 2 and 3, which every later release must open with the same predictions.

They were fitted to made-up rows. To add a kind, add it to `FITS` and run this file: it writes only
the files of today's format that are missing. Never write one anew.
"""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dialstat
from dialstat import hmm, mdp, quality
from dialstat.io.saved._archive import FORMAT_VERSION, KINDS

SAVED = Path(__file__).parent / "saved"
OPTIONS = {"sequence": "dialogue", "random_state": 0, "n_iter": 5, "tol": None, "min_sequences": 1}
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


def letters(texts):
    """A sentence encoder that needs no download."""
    return np.array([[len(text), *map(text.count, "aeno")] for text in texts], float)


def chats(frame):
    return frame[["dialogue"]].assign(user=frame["said"], system=frame["action"] + " me again")


def remembering_tree(frame):
    """Asking pays unless it has just been done, or the delay is long or unknown."""
    asks = frame["action"] == "ask"
    pays = ~asks.groupby(frame["dialogue"]).shift(fill_value=False) & (frame["delay"] <= 1.5)
    log = mdp.Log(frame.assign(reward=1.0 * (asks == pays)))
    return mdp.policy_tree(log, ["delay", "mood"], discount=0.9)


def with_covariates(frame):
    rows = frame[["dialogue", "delay", "retries", "action", "reward"]]
    emissions = {"delay": "gaussian", "retries": "negative_binomial"}
    return hmm.HMM(2, emissions, covariates=["action", "reward"], **OPTIONS).fit(rows)


SINCE_VERSION_3 = {
    "tree": remembering_tree,
    "covariates": with_covariates,
    "stationary": lambda x: hmm.HMM(2, stationary=True, **OPTIONS).fit(x[NUMBERS]),
    "signals": lambda x: quality.QualityEstimator(text=["user", "system"], embedding=letters).fit(
        chats(x), x["rating"]
    ),
}
FILES = {2: FITS, 3: FITS | SINCE_VERSION_3}


def behaviour(model):
    """Its decisions, and its numbers."""
    frame = turns()[:16]
    states = frame.assign(state=frame["rating"] - 1).to_dict("records")
    if isinstance(model, mdp.ModelSwitcher):
        return [model.current, *map(model.act, states)], [len(model.history)]
    if isinstance(model, mdp.PolicyModel):
        if model.rule:
            return [model.rule, *model.predict(frame)], model.policy["value"].tolist()
        return list(map(model.act, states)), model.policy["value"].tolist()
    if getattr(model, "text", None) == ["user", "system"]:
        frame = chats(frame)
        model.set_params(embedding=letters)
    named = {"dialogue", *model.feature_names_in_, *(getattr(model, "covariates", None) or ())}
    rows = frame[[name for name in frame if name in named]]
    if isinstance(model, quality.InteractionFeatures):
        features = model.transform(rows)
        return features.columns.tolist(), features[-3:].fillna(-1).to_numpy().ravel().tolist()
    decisions, numbers = model.predict(rows).tolist(), model.predict_proba(rows).ravel().tolist()
    if isinstance(model, quality.QualityEstimator):
        ranked = model.rate_dialogues(rows)
        return decisions + ranked["held_out"].tolist(), numbers + ranked["expected"].tolist()
    return decisions, numbers


def path_of(version, name):
    return SAVED / f"version{version}-{name}.dialstat"


def recorded(version):
    return SAVED / f"version{version}.json"


@pytest.mark.parametrize(("version", "name"), [(v, name) for v in FILES for name in FILES[v]])
def test_released_files_still_open(version, name):
    decisions, numbers = json.loads(recorded(version).read_text())[name]
    found = behaviour(dialstat.load(path_of(version, name)))
    assert found == (decisions, pytest.approx(numbers, rel=1e-9, abs=1e-12))


@pytest.mark.parametrize("version", FILES)
def test_there_is_a_file_of_each_kind_and_each_family(version):
    paths = [zipfile.Path(path_of(version, name), "model.json") for name in FILES[version]]
    headers = [json.loads(path.read_bytes()) for path in paths]
    assert {(x["kind"], x["version"]) for x in headers} == {(kind, version) for kind in KINDS}
    families = {"gaussian", "student", "categorical", "poisson", "zero_inflated_poisson"}
    assert set(dialstat.load(path_of(version, "hmm")).emissions_.values()) == families


def test_the_files_hold_what_version_3_added():
    fields = {name: dialstat.load(path_of(3, name)).to_dict() for name in SINCE_VERSION_3}
    assert "last action" in dialstat.load(path_of(3, "tree")).rule
    assert "delay" in fields["tree"]["tree"]["columns"]
    assert fields["covariates"]["covariates"]["names"] == ["action", "reward"]
    assert fields["signals"]["embedding"]
    assert fields["signals"]["encoding"]["signals"]


if __name__ == "__main__":
    record = recorded(FORMAT_VERSION)
    expected = json.loads(record.read_text()) if record.exists() else {}
    for name, fit in FILES[FORMAT_VERSION].items():
        if not (path := path_of(FORMAT_VERSION, name)).exists():
            dialstat.save(model := fit(turns()), path)
            expected[name] = behaviour(model)
            record.write_text(json.dumps(expected) + "\n")
