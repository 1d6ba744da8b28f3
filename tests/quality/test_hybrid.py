from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from dialstat.quality import HybridHMM, QualityEstimator

STEPS = np.array([[0.9, 0.1], [0.3, 0.7]])


@pytest.fixture(scope="module")
def sticky():
    rng = np.random.default_rng(0)
    y = np.zeros((400, 20), dtype=int)
    for t in range(1, 20):
        y[:, t] = rng.random(400) < STEPS[y[:, t - 1], 1]
    frame = pd.DataFrame({"dialogue": np.arange(y.size) // 20, "x": rng.normal(y.ravel())})
    return frame, y.ravel()


def test_decoders_match_enumeration_of_paths(sticky):
    frame, y = sticky
    model = HybridHMM(LogisticRegression(), weight=0.8).fit(frame, y)
    rows = pd.DataFrame({"dialogue": 0, "x": [0.0, 2, 2.5, -1, 3, 0]})
    plain = LogisticRegression().fit(frame[["x"]], y)
    evidence = (plain.predict_proba(rows[["x"]]) / plain.predict_proba(frame[["x"]]).mean(0)) ** 0.8
    paths = np.array(list(product(range(2), repeat=6)))
    moves = np.c_[model.startprob_[paths[:, 0]], model.transmat_[paths[:, :-1], paths[:, 1:]]]
    weights = (moves * evidence[np.arange(6), paths]).cumprod(axis=1)
    assert_allclose(model.predict_proba(rows)[:, 1], (weights * paths).sum(0) / weights.sum(0))
    whole = weights[:, -1] / weights[:, -1].sum()
    assert_allclose(model.set_params(decoder="smooth").predict_proba(rows)[:, 1], whole @ paths)
    assert_array_equal(model.set_params(decoder="viterbi").predict(rows), paths[whole.argmax()])


@pytest.mark.parametrize("every", [1, 2])
def test_the_chain_is_recovered_even_if_no_two_neighbours_are_rated(sticky, every):
    frame, y = sticky
    model = HybridHMM().fit(frame, np.where(frame.index % every == 0, y, np.nan))
    assert_allclose(model.transmat_, STEPS, atol=0.03)


def test_class_weights_are_not_counted_twice(sticky):
    weighted = HybridHMM(LogisticRegression(class_weight="balanced")).fit(*sticky)
    assert abs(weighted.predict_proba(sticky[0])[:, 1].mean() - sticky[1].mean()) < 0.06


@pytest.mark.parametrize("classifier", [None, GaussianNB(), DecisionTreeClassifier()])
def test_stream_equals_batch(sticky, classifier):
    frame, y = sticky
    model = HybridHMM(classifier).fit(frame, np.array(["good", "bad"])[y])
    expected = model.predict_proba(frame[:20])
    for rows in (frame[:20].to_dict("records"), frame[["x"]][:20].to_numpy()):
        stream = model.stream()
        assert_allclose([stream.update(row) for row in rows], expected)


def test_a_classifier_that_reads_dialogues(calls):
    frame, y = calls
    model = HybridHMM(QualityEstimator(text="user"), weight=0.5).fit(
        frame, y.where(y.index % 4 > 0)
    )
    assert (model.predict(frame) == y).mean() > 0.7
    with pytest.raises(ValueError, match="reads whole dialogues"):
        model.stream()


@pytest.mark.parametrize(
    "options", [{"classifier": LinearSVC()}, {"weight": -1}, {"balance": 2}, {"decoder": "best"}]
)
def test_bad_settings(sticky, options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must"):
        HybridHMM(**options).fit(*sticky)
