import datetime
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

import dialstat
from dialstat import datasets, hmm, mdp, quality

SAVED = Path(__file__).parent / "saved"


def turns():
    """Made-up rows that depend on no random stream, so that old files can be checked on them."""
    i = np.arange(240)
    wave = np.sin(i * i)
    return pd.DataFrame({
        "dialogue": i // 8,
        "delay": np.where(i % 11 == 0, np.nan, wave + i // 4 % 3),
        "mood": np.array(["calm", "None", None], dtype=object)[i * 7 // 5 % 3],
        "said": np.array(["no, wrong", "fine", "thanks a lot"])[i // 4 % 3],
        "action": np.where(np.cos(i * i) > 0, "ask", "tell"),
        "reward": wave.round(2),
        "rating": 1 + i // 4 % 3,
    })  # fmt: skip


def fit(kind):
    frame = turns()
    if kind == "policy":
        return mdp.fit(mdp.Log(frame), ["delay", "mood"], discount=0.9, bins=2)
    if kind == "counts":
        counts = np.arange(18).reshape(2, 3, 3)
        return mdp.from_counts(counts, start=0, discount=0.9, arrival_rewards=[1, -2, 0])
    if kind == "quality":
        model = quality.QualityEstimator(text=("said",))
        return model.fit(frame[["dialogue", "delay", "mood", "said"]], frame.rating)
    options = {"sequence": "dialogue", "random_state": 0, "n_iter": 5, "tol": None}
    rows = frame[["dialogue", "delay", "reward"]]
    if kind == "gmmhmm":
        return hmm.GMMHMM(2, 2, "tied", **options).fit(rows)
    return hmm.ConditionedHMM(4, **options).fit(rows, frame.said)


def behaviour(model):
    frame = turns()
    if isinstance(model, mdp.PolicyModel):
        states = frame.assign(state=frame.rating - 1).to_dict("records")[:30]
        return [model.act(state) for state in states], model.policy.value.tolist()
    rows = frame[[name for name in frame if name in {"dialogue", *model.feature_names_in_}]][:30]
    return model.predict(rows).tolist(), model.predict_proba(rows).ravel().tolist()


each_kind = pytest.mark.parametrize(
    "kind", ["policy", "counts", "gmmhmm", "conditioned", "quality"]
)


@each_kind
def test_a_loaded_model_gives_the_same_bits(kind, tmp_path):
    model = fit(kind)
    dialstat.save(model, tmp_path / "model")
    loaded = dialstat.load(tmp_path / "model")
    assert behaviour(loaded) == behaviour(model)
    assert repr(loaded) == repr(model)
    if isinstance(model, mdp.PolicyModel):
        pd.testing.assert_frame_equal(loaded.policy, model.policy)
        assert (loaded.interval(rng=0).samples == model.interval(rng=0).samples).all()
        assert (model.interval(policy=loaded, rng=0).samples == model.interval(rng=0).samples).all()
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


@each_kind
def test_version_1_files_still_open(kind):
    decisions, numbers = json.loads((SAVED / "version1.json").read_text())[kind]
    model = dialstat.load(SAVED / f"version1-{kind}.dialstat")
    assert behaviour(model) == (decisions, pytest.approx(numbers, rel=1e-9, abs=1e-12))
    if isinstance(model, mdp.PolicyModel):
        assert model.interval(rng=0).width > 0


@pytest.mark.parametrize(
    "values",
    [
        pd.to_datetime(["2027-01-01", "2027-01-02"], utc=True),
        [datetime.date(2027, 1, 1), datetime.date(2027, 1, 2)],
        pd.cut([1, 9], 2),
        [(1, "a"), (2, "b")],
        [np.inf, 0.5],
        [True, False],
    ],
    ids=str,
)
def test_values_of_any_ordinary_type(values, tmp_path):
    frame = pd.DataFrame({"dialogue": [0, 1], 7: values, "action": values, "reward": 1})
    dialstat.save(mdp.fit(mdp.Log(frame), [7], discount=1), tmp_path / "model")
    assert [dialstat.load(tmp_path / "model").act({7: value}) for value in values] == list(values)


def test_damage_anywhere_is_noticed_or_harmless(tmp_path):
    model, path = fit("gmmhmm"), tmp_path / "model"
    dialstat.save(model, path)
    whole, refusals = path.read_bytes(), []
    flips = [
        whole[:i] + bytes([whole[i] ^ 0x55]) + whole[i + 1 :] for i in range(0, len(whole), 13)
    ]
    for damaged in [b"", b"a,b\n1,2\n", whole[:-30], *flips]:
        path.write_bytes(damaged)
        try:
            np.testing.assert_equal(vars(dialstat.load(path)), vars(model))
        except ValueError as error:
            refusals.append(str(error))
    assert len(refusals) > len(flips) / 2
    assert all("damaged" in message for message in refusals)


def test_a_newer_file_says_to_upgrade(tmp_path):
    with zipfile.ZipFile(tmp_path / "model", "w") as archive:
        archive.writestr("model.json", '{"format": "dialstat", "version": 99}')
    with pytest.raises(ValueError, match=r"format version 99.*upgrade"):
        dialstat.load(tmp_path / "model")


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "model"
    path.write_text("precious")
    with pytest.raises(NotFittedError):
        dialstat.save(hmm.GMMHMM(2), path)
    with pytest.raises(TypeError, match="must be one of PolicyModel"):
        dialstat.save(datasets.tutoring(), path)

    def full_disk(*arguments, **options):
        raise OSError("no space left")

    monkeypatch.setattr(np, "save", full_disk)
    with pytest.raises(OSError, match="no space"):
        dialstat.save(fit("policy"), path)
    assert [p.read_text() for p in tmp_path.iterdir()] == ["precious"]
