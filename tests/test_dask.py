"""A Dask DataFrame gives the result of the same table in one process."""

from itertools import pairwise

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.base import clone

from dialstat import hmm, quality
from dialstat.hmm.estimators import _base

OPTIONS = {"sequence": "dialogue", "random_state": 0}


@pytest.fixture(scope="module")
def client():
    """Its workers are threads, which start quickly, but all that they get is sent by TCP."""
    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=False, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def scheduler(request):
    chosen = request.getfixturevalue("client") if request.param == "cluster" else "sync"
    with dask.config.set(scheduler=chosen):
        yield


@pytest.fixture(scope="module")
def frame():
    """Simulated. Each partition has interleaved dialogues, and the last has values of its own."""
    rng = np.random.default_rng(0)
    row = np.arange(2400)
    dialogue = row // 24 * 2 + row % 2
    upset = (row % 24 // 2 >= rng.integers(12, size=200)[dialogue]).astype(int)
    late = dialogue >= 180
    return pd.DataFrame(
        {
            "dialogue": [f"d{k}" for k in dialogue],
            "wait": np.where(rng.random(2400) < 0.1, np.nan, rng.normal(3 * upset)),
            "retries": np.where(late, rng.poisson(1 + upset), rng.random(2400) < 0.2 + upset / 2),
            "act": np.where(late & (row % 3 == 0), "end", np.array(["ask", "redo"])[upset]),
            "user": np.where(upset & (rng.random(2400) < 0.8), "no, that is wrong", "the next bus"),
            "rating": 5 - 3 * upset,
        },
        index=row * 2,
    )


def spread(frame, bounds=(0, 480, 480, 2160, 2400)):
    """Unequal partitions, one of them empty."""
    parts = [frame.iloc[a:b] for a, b in pairwise(bounds)]
    return dd.from_delayed(list(map(dask.delayed, parts)), frame[:0])


@pytest.fixture(scope="module")
def estimator(frame):
    return quality.QualityEstimator(text=["user"]).fit(frame[:1200], "rating")


@pytest.mark.parametrize("scheduler", ["cluster"], indirect=True)
@pytest.mark.usefixtures("scheduler")
def test_ratings(frame, estimator):
    table = spread(frame)
    assert_array_equal(estimator.predict(table).compute(), estimator.predict(frame))
    for method in estimator.predict_proba, estimator.expected_rating:
        assert_allclose(method(table).compute(), method(frame), rtol=1e-12)
    same = {"check_dtype": False, "check_index_type": False, "rtol": 1e-10}
    for method in estimator.rate_turns, estimator.explain:
        assert_frame_equal(method(table).compute(), method(frame), **same)
    assert_frame_equal(estimator.rate_dialogues(table), estimator.rate_dialogues(frame), **same)
    assert estimator.score(table, table["rating"]) == estimator.score(frame, frame["rating"])


@pytest.mark.parametrize(
    ("model", "columns", "held_cells", "scheduler"),
    [
        (hmm.GMMHMM(2, **OPTIONS), ["wait"], 2**23, "one thread"),
        (hmm.GMMHMM(2, 2, "full", tol=1, **OPTIONS), ["wait", "retries"], 2000, "one thread"),
        (hmm.HMM(2, **OPTIONS), ["wait", "retries", "act"], 2000, "cluster"),
        (hmm.HMM(2, {"wait": "student"}, **OPTIONS), ["wait", "act"], 2000, "one thread"),
    ],
    indirect=["scheduler"],
)
def test_an_hmm(frame, model, columns, scheduler, held_cells, monkeypatch):
    """With few cells held, the search sees a sample and the workers take the steps on all rows."""
    monkeypatch.setattr(_base, "MOST_HELD_CELLS", held_cells)
    table = spread(frame := frame[["dialogue", *columns]])
    weights = np.where(np.arange(200) < 45, 0, 1 + np.arange(200) % 3) if model.n_mix > 1 else None
    ours, plain = (clone(model).fit(X, sequence_weight=weights) for X in (table, frame))
    assert (ours.emissions_, ours.categories_) == (plain.emissions_, plain.categories_)
    assert_allclose(ours.history_, plain.history_, rtol=1e-10)
    assert_allclose(ours.transmat_, plain.transmat_, rtol=1e-8)
    assert_allclose(ours.state_means(), plain.state_means(), rtol=1e-8, atol=1e-12)
    assert ours.bic(table) == pytest.approx(plain.bic(frame), rel=1e-10)
    assert_allclose(ours.predict_proba(table), plain.predict_proba(frame), atol=1e-8)
    assert_array_equal(ours.decode(table)[1], plain.predict(frame))


def test_an_hmms_whole_numbers_and_outliers_are_judged_over_the_whole_table(frame, monkeypatch):
    monkeypatch.setattr(_base, "MOST_HELD_CELLS", 9000)
    words = np.random.default_rng(0).negative_binomial(2, 0.02 * frame["rating"]) * 1.0
    frame = frame[["dialogue", "retries", "wait"]].assign(words=words, seconds=words[::-1])
    frame.loc[2002, "seconds"] = 10.5
    ours, plain = (hmm.HMM(2, **OPTIONS).fit(X) for X in (spread(frame), frame))
    assert ours.emissions_ == plain.emissions_
    assert list(ours.emissions_.values()) == [
        "poisson",
        "gaussian",
        "negative_binomial",
        "gaussian",
    ]
    assert_allclose(ours.history_, plain.history_, rtol=1e-10)
    assert_allclose(ours.count_sizes_, plain.count_sizes_, rtol=1e-8)
    frame.loc[frame["dialogue"] == "d7", "wait"] += 900
    ours.means_[0, 0, 0] = 900
    with pytest.raises(ValueError, match="rests on only 1"):
        ours.set_params(warm_start=True).fit(spread(frame)).to_dict()


def test_an_hmm_puts_each_partition_in_order(frame):
    frame = frame[["dialogue", "wait"]].assign(timestamp=1.7e9 + frame.index)
    model, backwards = (
        hmm.GMMHMM(2, order="timestamp", **OPTIONS),
        spread(frame[::-1], (0, 480, 2400)),
    )
    found = clone(model).fit(backwards).predict_proba(backwards).compute()
    assert_allclose(found[::-1], model.fit(frame).predict_proba(frame), atol=1e-8)


def test_a_conditioned_hmm(frame, monkeypatch):
    monkeypatch.setattr(_base, "MOST_HELD_CELLS", 2000)
    frame = frame.assign(rating=frame["rating"].where(frame.index % 5 > 0))
    table, used = spread(frame), ["dialogue", "wait"]
    model = hmm.ConditionedHMM(**OPTIONS)
    ours, plain = (clone(model).fit(X[used], X["rating"]) for X in (table, frame))
    assert_allclose(ours.transmat_, plain.transmat_, rtol=1e-8)
    assert_allclose(ours.predict_proba(table), plain.predict_proba(frame), atol=1e-6)
    assert ours.score(table, frame["rating"]) == plain.score(frame, frame["rating"])
    found, expected = (ours.log_likelihood(X, X["rating"]) for X in (table, frame))
    assert found == pytest.approx(expected, rel=1e-12)


def test_a_split_dialogue_is_refused(frame, estimator):
    table = spread(frame, (0, 480, 1210, 2400))
    for call in estimator.predict, estimator.rate_dialogues, hmm.GMMHMM(2, **OPTIONS).fit:
        with pytest.raises(ValueError, match=r"'d100' .* split over partitions 1 and 2"):
            call(table)


def test_a_column_is_judged_over_the_whole_table(frame, estimator):
    other = frame.assign(user="hola amigo", act=np.tile(["x", "y"], 1200))
    mixed = pd.concat([frame[:2160], other[2160:]])
    assert_array_equal(estimator.predict(spread(mixed)), estimator.predict(mixed))
    with pytest.raises(ValueError, match="column 'act' holds values such as"):
        estimator.predict(spread(pd.concat([frame[:24], other[24:]]), (0, 24, 2400)))


def test_what_cannot_be_done_in_parts_is_refused(frame):
    with pytest.raises(ValueError, match="give the model sequence="):
        hmm.GMMHMM(2).fit(spread(frame))
    with pytest.raises(TypeError, match=r"pass X\.compute\(\)"):
        quality.QualityEstimator().fit(spread(frame), "rating")
