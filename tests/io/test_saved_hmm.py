import zipfile

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import dialstat
from dialstat import datasets, hmm
from dialstat.hmm.fitting import _support

SHARED = {"needs_lengths", "history", "n_iter", "converged"}
SHARED |= {"startprob", "transmat", "weights", "means", "covars"}
LABELLED = {"classes", "class_prior", "label_startprob", "label_transmat", "covariance_type"}
LABELLED |= {"shared_transmat", "pooled_covars"}


@pytest.mark.parametrize("labelled", [False, True])
def test_a_file_holds_the_listed_fields_and_they_are_enough_to_go_on(labelled, tmp_path):
    frame, y = datasets.simulate_ratings(20, rng=0)
    options = {"sequence": "dialogue", "random_state": 0, "n_iter": 3, "tol": None}
    given = (frame, y) if labelled else (frame,)
    model = (hmm.ConditionedHMM if labelled else hmm.GMMHMM)(5, **options).fit(*given)
    model._scratch = object()
    assert set(model.to_dict()["fitted"]) == SHARED | (LABELLED if labelled else set())
    dialstat.save(model, tmp_path / "model")
    loaded = dialstat.load(tmp_path / "model")
    for each in (model, loaded):
        each.set_params(warm_start=True).fit(*given)
    assert loaded.history_ == model.history_


def test_a_model_that_was_given_its_parameters(tmp_path):
    model = datasets.quality_model()
    frame, _ = datasets.simulate_ratings(5, rng=0)
    dialstat.save(model, tmp_path / "model")
    found = dialstat.load(tmp_path / "model").predict_proba(frame)
    np.testing.assert_array_equal(found, model.predict_proba(frame))


def calls(n):
    rng = np.random.default_rng(0)
    angry = np.arange(10 * n) % 10 > 4
    frame = pd.DataFrame({
        "call": np.repeat([f"call-{i}" for i in range(n)], 10),
        "act": np.where(angry ^ (rng.random(10 * n) < 0.1), "complain", "ask"),
        "retries": rng.poisson(1 + 4 * angry),
        "wait": rng.normal(angry),
    })  # fmt: skip
    frame.loc[:6, "act"] = "ann@example.org"
    return frame, angry


@pytest.mark.parametrize("labelled", [False, True])
def test_every_family_is_saved_and_no_ones_details(labelled, tmp_path):
    frame, y = calls(40)
    families = {"wait": "student", "retries": "zero_inflated_poisson"} if labelled else "auto"
    kind = hmm.ConditionedHMM if labelled else hmm.HMM
    model = kind(2, emissions=families, sequence="call", random_state=0)
    dialstat.save(model.fit(frame, *[y] * labelled), tmp_path / "model")
    loaded = dialstat.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_proba(frame), model.predict_proba(frame))
    text = zipfile.ZipFile(tmp_path / "model").read("model.json").decode()
    assert ["complain" in text, "example.org" in text, "call-" in text] == [True, False, False]


def test_a_model_of_too_few_sequences_is_saved_only_if_asked(tmp_path):
    model = hmm.HMM(2, sequence="call", random_state=0).fit(calls(3)[0])
    with pytest.raises(ValueError, match="only 1 of its sequences"):
        dialstat.save(model, tmp_path / "model")
    dialstat.save(model.set_params(min_sequences=1), tmp_path / "model")
    assert dialstat.load(tmp_path / "model").categories_ == model.categories_


@pytest.mark.parametrize("labelled", [False, True])
def test_negative_binomials_are_saved(labelled, tmp_path):
    frame, y = calls(40)
    frame["words"] = np.random.default_rng(0).negative_binomial(2, 2 / (22 + 200 * y))
    kind = hmm.ConditionedHMM if labelled else hmm.HMM
    model = kind(2, emissions="auto", sequence="call", random_state=0).fit(frame, *[y] * labelled)
    dialstat.save(model, tmp_path / "model")
    loaded = dialstat.load(tmp_path / "model")
    assert loaded.emissions_["words"] == "negative_binomial"
    np.testing.assert_array_equal(loaded.count_sizes_, model.count_sizes_)
    np.testing.assert_array_equal(loaded.predict_proba(frame), model.predict_proba(frame))


@pytest.mark.parametrize("rows", [[77], range(70, 80)], ids=["one row", "one call"])
@pytest.mark.parametrize(
    "model",
    [hmm.GMMHMM(3), hmm.GMMHMM(1, 2), hmm.HMM(3), hmm.HMM(3, "poisson"), hmm.ConditionedHMM(3)],
    ids=str,
)
def test_a_state_that_holds_an_outlier_is_saved_only_if_asked(model, rows, tmp_path, monkeypatch):
    monkeypatch.setattr(_support, "BLOCK_CELLS", 500)
    frame, y = calls(40)
    frame = frame[["call", "retries"]].copy()
    frame.loc[rows, "retries"] = 87_654
    model = clone(model).set_params(sequence="call", random_state=0)
    model.fit(frame, y if isinstance(model, hmm.ConditionedHMM) else None)
    with pytest.raises(ValueError, match=r"rests on only 1 .* min_sequences=1"):
        dialstat.save(model, tmp_path / "model")
    assert not (tmp_path / "model").exists()
    dialstat.save(model.set_params(min_sequences=1), tmp_path / "model")


def test_a_rare_state_is_saved_once_five_sequences_share_it(tmp_path):
    frame = calls(40)[0][["call", "wait"]]
    model = hmm.GMMHMM(2, sequence="call", random_state=0)
    four, five = (frame.assign(wait=frame.wait + 900 * (frame.index < 10 * n)) for n in (4, 5))
    with pytest.raises(ValueError, match="rests on only 4"):
        dialstat.save(model.fit(four), tmp_path / "model")
    with pytest.raises(ValueError, match="rests on only 4"):  # the state keeps its parameters
        dialstat.save(model.set_params(warm_start=True, params="st").fit(five), tmp_path / "model")
    dialstat.save(model.set_params(params="stmc").fit(five), tmp_path / "model")


def test_one_long_sequence_is_saved_unless_a_state_has_few_rows(tmp_path):
    X = calls(40)[0][["wait"]].to_numpy(copy=True)
    dialstat.save(hmm.GMMHMM(2, random_state=0).fit(X), tmp_path / "model")
    X[77] = 900
    with pytest.raises(ValueError, match="rests on only 1"):
        dialstat.save(hmm.GMMHMM(2, random_state=0).fit(X), tmp_path / "model")
