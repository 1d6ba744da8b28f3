"""Labels as teams have them, on simulated dialogues."""

from enum import Enum

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from dialstat import metrics, quality
from dialstat.quality import HybridHMM, QualityEstimator


def table(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({"dialogue": np.arange(n_rows) // 5, "x": rng.normal(size=n_rows)}), rng


def test_a_random_rater_or_the_median():
    frame, rng = table(3000)
    truth = softmax(np.outer(frame["x"], [-1, 0, 1]), axis=1)
    votes = (truth.cumsum(axis=1)[:, None] < rng.random((3000, 3, 1))).sum(axis=2)
    rater = QualityEstimator(target="rater").fit(frame, votes).predict_proba(frame)
    assert abs(rater - truth).mean() < 0.02
    below = truth.cumsum(axis=1)
    of_three = np.diff(3 * below**2 - 2 * below**3, prepend=0)
    median = QualityEstimator().fit(frame, votes.tolist()).predict_proba(frame)
    assert abs(median - of_three).mean() < 0.025 < abs(truth - of_three).mean() / 2


def test_two_raters_do_not_pull_the_rating_down():
    frame, rng = table(1500)
    votes = (3 + frame[["x"]].to_numpy() + rng.normal(size=(1500, 2))).round().clip(1, 5)
    expected = QualityEstimator().fit(frame, votes).expected_rating(frame)
    assert expected.mean() == pytest.approx(votes.mean(), abs=0.04)


@pytest.mark.parametrize("whole", [False, True])
def test_continuous_scores(whole):
    frame, rng = table(2000)
    truth = 50 + 15 * frame["x"]
    y = truth + rng.normal(0, 5, 2000)
    model = QualityEstimator().fit(frame, y.round() if whole else y)
    assert abs(model.predict(frame) - truth).median() < 1.5
    assert model.score(frame, y.where(y.index % 2 == 0)) > 0.85
    assert model.rate_turns(frame).columns.tolist() == ["predicted", "expected", "held_out"]


def test_weights_set_the_shares_and_zero_hides_a_label():
    frame, rng = table(2000)
    y = rng.integers(2, size=2000)
    model = QualityEstimator().fit(frame.assign(w=1 + 3 * y), y, sample_weight="w")
    assert model.expected_rating(frame).mean() == pytest.approx(0.8, abs=0.02)
    assert model.columns_.numeric == ["x"]
    kept = frame.index % 3 > 0
    hidden = QualityEstimator().fit(frame, y, sample_weight=kept)
    unrated = QualityEstimator().fit(frame, np.where(kept, y, np.nan))
    assert_array_equal(hidden.predict_proba(frame), unrated.predict_proba(frame))


def test_a_judge_teaches_the_words_and_people_set_the_scale():
    rng = np.random.default_rng(0)
    said = rng.integers(300, size=(6000, 3))
    words = np.array(["".join(x) for x in rng.choice(list("abcdefgh"), (300, 8))])
    frame = pd.DataFrame({"dialogue": np.arange(6000) // 5, "user": map(" ".join, words[said])})
    worth = rng.normal(size=300)[said].sum(axis=1) / 3**0.5
    people = pd.Series(1 + np.digitize(worth + rng.normal(0, 0.3, 6000), [-1.2, -0.2]))
    judge = 70 - 10 * (worth + rng.normal(0, 0.5, 6000))  # another scale, and upside down
    few, old = people.where(frame["dialogue"] < 30), frame["dialogue"] < 1000
    both = QualityEstimator().fit(frame[old], few[old], judge=judge[old])
    alone = QualityEstimator().fit(frame[old], few[old])
    assert both.classes_.tolist() == [1, 2, 3]
    assert both.expected_rating(frame[~old]).mean() == pytest.approx(people.mean(), abs=0.1)
    kappas = [metrics.kappa(people[~old], model.predict(frame[~old])) for model in (both, alone)]
    assert kappas[0] > max(0.6, kappas[1] + 0.3)


def test_every_form_of_dialogue_ratings_gives_the_same_model(calls):
    frame, y = calls
    thumbs = (y.groupby(frame["dialogue"]).mean() > 2)[:70]
    column = frame["dialogue"].map(thumbs)
    last = ~frame["dialogue"].duplicated(keep="last")
    expected = QualityEstimator().fit(frame, dialogue_ratings=thumbs).rate_dialogues(frame)
    for given in (
        thumbs[::-1].to_dict(),
        thumbs.reset_index(),
        column,
        column.where(last),
    ):
        named = isinstance(given, pd.Series)
        rows = frame.assign(thumb=given) if named else frame
        model = QualityEstimator().fit(rows, dialogue_ratings="thumb" if named else given)
        assert_allclose(model.rate_dialogues(frame)["expected"], expected["expected"])


def test_dialogue_ratings_alone_give_no_ratings_of_turns(calls):
    frame, y = calls
    model = QualityEstimator().fit(frame, dialogue_ratings=y.groupby(frame["dialogue"]).last())
    assert not model.rates_turns_
    for method in (model.predict, model.predict_proba, model.expected_rating, model.rate_turns):
        with pytest.raises(ValueError, match="only ratings of whole dialogues"):
            method(frame)
    with pytest.raises(ValueError, match="only ratings of whole dialogues"):
        model.stream()


def test_turns_and_dialogues_keep_their_own_scales(calls):
    frame, y = calls
    mean = y.groupby(frame["dialogue"]).mean()
    model = QualityEstimator().fit(frame, y, 10 * mean)
    assert model.classes_.tolist() == [1, 2, 3]
    assert (model.rate_dialogues(frame)["expected"] - 10 * mean).abs().mean() < 2.8


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({"dialogue_ratings": [1, 2]}, "a Series, DataFrame or dict by dialogue"),
        ({"dialogue_ratings": {1: 1, 2: 2}}, "names 1, which is no dialogue of the table"),
        ({"dialogue_ratings": pd.Series([1, 2], ["d1", "d1"])}, "'d1' twice"),
        ({"dialogue_ratings": "barge"}, "several values in dialogue"),
        ({"y": "barge", "sample_weight": -np.ones(818)}, "not negative"),
        ({"y": "barge", "judge": [1, 2]}, "judge has 2 rows"),
        ({"y": "barg"}, "did you mean 'barge'"),
    ],
)
def test_bad_labels(calls, labels, message):
    with pytest.raises(ValueError, match=message):
        QualityEstimator().fit(calls[0], **labels)


def test_two_words_have_no_order_until_they_are_given_one(calls):
    frame, y = calls[0], np.where(calls[1] > 1, "satisfied", "unsatisfied")
    model = QualityEstimator().fit(frame, y)
    for method in (model.expected_rating, model.rate_dialogues, model.explain):
        with pytest.raises(ValueError, match="no order"):
            method(frame)
    model.fit(frame, pd.Categorical(y, ["unsatisfied", "satisfied"], ordered=True))
    assert np.corrcoef(model.expected_rating(frame), calls[1])[0, 1] > 0.5


def test_a_column_that_holds_the_labels_is_no_feature(calls):
    frame = calls[0].assign(
        rating=calls[1], stars=calls[1].groupby(calls[0]["dialogue"]).transform("last")
    )
    stars = frame.groupby("dialogue")["stars"].first()
    model = QualityEstimator().fit(frame, frame["rating"].where(frame.index % 2 == 0), stars[:50])
    assert model.columns_.numeric == ["barge", "confidence"]
    assert "rating" in QualityEstimator().fit(frame, 4 - frame["rating"]).columns_.numeric
    frame = calls[0].assign(up=calls[1], down=3 - calls[1])
    y = quality.votes(frame[["down", "up"]], [0, 1])
    assert QualityEstimator().fit(frame[:400], y[:400]).columns_.numeric == ["barge", "confidence"]


@pytest.mark.parametrize("kind", [QualityEstimator, HybridHMM])
def test_ratings_as_text_or_members_of_an_enum(calls, kind):
    frame, y = calls[0][["dialogue", "confidence"]], 5 * calls[1]
    model = kind().fit(frame, y)
    assert model.score(frame, y.astype(str)) == model.score(frame, y) > 0.6
    members = y.map(Enum("Stars", {"GOOD": 15, "FAIR": 10, "BAD": 5}))
    assert kind().fit(frame, y.astype(str)).classes_.tolist() == ["10", "15", "5"]  # as scorers do
    assert QualityEstimator().fit(frame, members).score(frame, members) > 0.6
