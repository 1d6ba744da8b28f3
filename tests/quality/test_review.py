"""Dialogues ranked and explained, on simulated chats with one planted complaint."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import dialstat
from dialstat.quality import QualityEstimator


def chats(n, seed):
    rng = np.random.default_rng(seed)
    words = ["".join(x) for x in np.random.default_rng(0).choice(list("abcdefgh"), (400, 7))]
    frame = pd.DataFrame({"dialogue": np.arange(6 * n) // 6, "wait": rng.normal(size=6 * n)})
    frame["user"] = list(map(" ".join, rng.choice(words, (6 * n, 5))))
    wrong = pd.Series(rng.integers(1, 7, n)).where(rng.random(n) < 0.4)
    since = frame.index % 6 + 1 - frame["dialogue"].map(wrong)
    frame.loc[since == 0, "user"] += " useless"
    return frame, since, wrong


@pytest.mark.parametrize("labels", ["that turn", "from then on", "dialogue"])
def test_bad_dialogues_come_first_with_their_turn_and_word(labels):
    (frame, since, wrong), (new, new_since, truth) = chats(300, 1), chats(100, 2)
    y = {"that turn": 4 - 3 * (since == 0), "from then on": 4 - 3 * (since >= 0)}.get(labels)
    model = QualityEstimator().fit(frame, y, wrong.isna() if y is None else None)
    ranked, bad = model.rate_dialogues(new), truth.dropna()
    assert ranked.index[: len(bad)].isin(bad.index).mean() > 0.9
    assert (ranked.loc[bad.index, "worst_turn"] == bad).mean() > 0.9
    assert not ranked["held_out"].any()
    first = model.explain(new, top=1).loc[new.index[new_since == 0]]
    assert (first["feature"] == "useless").mean() > 0.9
    assert (first["effect"] < 0).all()
    assert (first["turn"].to_numpy() == bad).all()
    if y is not None:
        means = pd.Series(model.expected_rating(new)).groupby(new["dialogue"]).mean()
        assert_allclose(ranked["expected"].sort_index(), means)


def test_training_rows_get_held_out_ratings_also_from_a_file(tmp_path):
    """The ratings are noise, which only a model that has seen them can tell."""
    frame, rng = chats(150, 1)[0], np.random.default_rng(0)
    y = pd.Series(rng.integers(1, 4, len(frame))).where(frame["dialogue"] < 140)
    dialstat.save(QualityEstimator(random_state=1).fit(frame, y), tmp_path / "model")
    model = dialstat.load(tmp_path / "model")
    turns = model.rate_turns(frame.assign(dialogue=-frame["dialogue"]))
    assert (turns["held_out"] == y.notna()).all()
    assert abs(turns["expected"].corr(y)) < 0.12
    assert abs(pd.Series(model.expected_rating(frame)).corr(y)) > 0.2
    assert_allclose(turns[["p_1", "p_2", "p_3"]][y.isna()], model.predict_proba(frame)[y.isna()])
    means = turns["expected"].groupby(frame["dialogue"]).mean()
    assert_allclose(model.rate_dialogues(frame)["expected"].sort_index(), means)


def test_interleaved_dialogues_and_named_reasons(calls):
    frame, y = calls
    model = QualityEstimator(text="user").fit(frame, y)
    mixed = frame.iloc[np.argsort(frame.groupby("dialogue").cumcount(), kind="stable")]
    for method in (model.rate_turns, model.explain):
        pd.testing.assert_frame_equal(method(mixed).sort_index(kind="stable"), method(frame))
    pd.testing.assert_frame_equal(model.rate_dialogues(mixed), model.rate_dialogues(frame))
    reasons = model.explain(frame, top=100)
    numbers = reasons.loc[reasons["column"] == "confidence", ["feature", "effect"]]
    assert numbers["feature"].iloc[0] == f"confidence={frame['confidence'][0]:g}"
    assert numbers["effect"].corr(frame["confidence"]) > 0.8
    effects = reasons.groupby("feature")["effect"].mean()
    assert effects["act=repeat"] < 0 < effects["act=missing"]
    assert (reasons.loc[reasons["feature"] == "earlier exchanges", "turn"] > 1).all()


def test_reasons_are_whole_words_that_set_an_exchange_apart():
    bad = np.random.default_rng(0).random(400) < 0.3
    said = np.where(bad, "I don't know.", "I found the bus for you, and it leaves at noon.")
    frame = pd.DataFrame({"dialogue": np.arange(400) // 4, "system": said})
    model = QualityEstimator(text=["system"]).fit(frame, 5 - 3 * bad)
    reasons = model.explain(frame, top=30).loc[bad.argmax()].query("column == 'system'")
    assert reasons["feature"].iloc[0] == "don't"
    assert reasons["effect"].iloc[0] < 0
    assert not {".", "i", "t", "'t", "don"} & set(reasons["feature"])


def test_punctuation_goes_with_its_word_and_the_top_reasons_are_the_largest():
    kind = np.random.default_rng(0).integers(3, size=600)
    said = np.array(["No, I don't know.", "Great.", "Is it far?"])[kind]
    frame = pd.DataFrame({"dialogue": np.arange(600) // 4, "user": said})
    model = QualityEstimator(text=["user"]).fit(frame, np.array([1, 5, 3])[kind])
    every = model.explain(frame, top=100)
    first = every.loc[(kind == 0).argmax()].query("column == 'user'")
    words = {"no", "i", "i don't", "don't", "don't know", "know", "(punctuation)"}
    assert sorted(first["feature"]) == sorted(words)
    assert "?" in set(every["feature"])
    assert (every["effect"].abs().groupby(level=0).diff().dropna() <= 0).all()
    for top in 1, 4:
        pd.testing.assert_frame_equal(
            model.explain(frame, top=top), every.groupby(level=0).head(top), check_dtype=False
        )
