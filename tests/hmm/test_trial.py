import numpy as np
import pytest
from numpy.testing import assert_allclose

from dialstat import datasets, metrics, quality
from dialstat.hmm import ConditionedHMM

LENGTHS = [20] * 100


@pytest.fixture
def distracted():
    """The label shows only in the difference of two features that share a slow, large drift."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=2000)
    return np.repeat(rng.normal(0, 20, 100), 20)[:, None] + rng.normal(y[:, None] * [2, -2]), y


@pytest.mark.parametrize(("n_components", "n_states"), [(None, 2), (5, 5)])
def test_the_plain_hmm_stands_in_where_free_states_lose(distracted, n_components, n_states):
    X, y = distracted
    model = ConditionedHMM(n_components, random_state=0).fit(X, y, LENGTHS)
    plain = ConditionedHMM("labels", random_state=0).fit(X, y, LENGTHS)
    free = ConditionedHMM(n_components, 1, "diag", random_state=0).fit(X, y, LENGTHS)
    assert model.transmat_.shape == (2, n_states, n_states)
    assert_allclose(model.predict_proba(X, LENGTHS), plain.predict_proba(X, LENGTHS), atol=1e-10)
    assert model.score(X, y, lengths=LENGTHS) > 0.9 > 0.7 > free.score(X, y, lengths=LENGTHS)
    model.set_params(warm_start=True).fit(X, y, LENGTHS)
    assert (model.covariance_type_, len(model.means_)) == ("shared", n_states)


@pytest.mark.parametrize("lengths", [LENGTHS, None])
def test_free_states_are_kept_where_they_win(lengths):
    """One label lies on both sides of the other."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=2000)
    X = rng.normal(6 * y * rng.choice([-1, 1], 2000))[:, None]
    model = ConditionedHMM(random_state=0).fit(X, np.where(X[:, 0] % 1 < 0.2, np.nan, y), lengths)
    assert model.covariance_type_ == "diag"
    assert model.score(X, y, lengths=lengths) > 0.98


def test_states_that_say_nothing_of_the_label_are_kept_if_asked_for():
    rng = np.random.default_rng(0)
    X = rng.normal(8 * rng.integers(3, size=(2000, 1)))
    model = ConditionedHMM(3, random_state=0).fit(X, rng.integers(2, size=2000), LENGTHS)
    assert_allclose(np.sort(model.means_.ravel()), [0, 8, 16], atol=0.2)


def test_the_default_is_no_worse_than_the_plain_hmm_on_gestures(data):
    frame, y = datasets.read_gesture_phase(data / "gesture_phase")
    models = {name: ConditionedHMM(name, random_state=0) for name in ("labels", 9)}
    models["default"] = ConditionedHMM(random_state=0)
    found = quality.evaluate(models, frame, y, sequence="sequence").predictions
    assert min(metrics.kappa(y, found[n]) for n in (9, "default")) >= metrics.kappa(
        y, found["labels"]
    )
