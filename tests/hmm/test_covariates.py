"""Covariates on the start and the transitions. Rows are simulated, but for depmixS4's own."""

import itertools
import os
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn.base import clone

import dialstat
from dialstat import plot
from dialstat.hmm import GMMHMM, HMM, select_n_components

OPTIONS = {"covariates": ["wait", "prompt"], "sequence": "call", "random_state": 0}
INTO_TROUBLE, OUT_OF_IT = [-3, 0.6, 1], [-0.5, -0.3, 0]  # intercept, wait, prompt=terse


def calls(n=300, length=20, seed=0):
    rng = np.random.default_rng(seed)
    wait, terse = rng.gamma(2, 1, (n, length)), rng.random((n, length)) < 0.4
    states = np.zeros((n, length), int)
    states[:, 0] = rng.random(n) < special.expit(-2 + 0.5 * wait[:, 0])
    for t in range(1, length):
        odds = np.array([INTO_TROUBLE, OUT_OF_IT])[states[:, t - 1]]
        moves = rng.random(n) < special.expit(
            odds[:, 0] + odds[:, 1] * wait[:, t] + odds[:, 2] * terse[:, t]
        )
        states[:, t] = states[:, t - 1] ^ moves
    return pd.DataFrame({
        "call": np.repeat(np.arange(n), length),
        "loudness": rng.normal(2.5 * states.ravel()),
        "wait": wait.ravel(),
        "prompt": np.where(terse.ravel(), "terse", "open"),
    })  # fmt: skip


@pytest.fixture(scope="module")
def frame():
    return calls()


@pytest.fixture(scope="module")
def model(frame):
    return HMM(2, **OPTIONS).fit(frame)


def tables(model, rows):
    """Each row's start and transitions, from the attributes alone."""
    terms = np.column_stack([np.ones(len(rows)), rows.wait, rows.prompt == "terse"])
    steps = special.softmax(np.einsum("ijp,tp->tij", model.transition_coef_, terms), axis=2)
    return special.softmax(terms @ model.start_coef_.T, axis=1), steps


def test_the_coefficients_are_found(model):
    """Within 4.5 standard errors, which all six are for all but 1 seed in 20,000."""
    assert model.terms_ == ["intercept", "wait", "prompt=terse"]
    assert list(model.emissions_) == ["loudness"]
    table = model.summary().to_frame().loc["transition"]
    assert_array_equal(table.estimate, model.transition_coef_[[0, 1], [1, 0]].ravel())
    assert (abs(table.estimate - [*INTO_TROUBLE, *OUT_OF_IT]) < 4.5 * table.standard_error).all()
    assert (table.standard_error < 0.25).all()
    assert (np.diff(model.history_) > -1e-8).all()


def test_scores_states_and_streams_by_enumeration(model, frame):
    rows, (starts, steps) = frame[:7], tables(model, frame[:7])
    emitted = stats.norm.pdf(rows[["loudness"]], model.means_.ravel(), model.covars_.ravel() ** 0.5)
    paths, turns = np.array(list(itertools.product([0, 1], repeat=7))), np.arange(7)
    joint = starts[0, paths[:, 0]] * emitted[turns, paths].prod(axis=1)
    joint *= steps[turns[1:], paths[:, :-1], paths[:, 1:]].prod(axis=1)
    assert model.score(rows) == pytest.approx(np.log(joint.sum()), rel=1e-12)
    assert_allclose(model.predict_proba(rows)[:, 1], joint @ paths / joint.sum())
    assert_array_equal(model.predict(rows), paths[joint.argmax()])
    assert_allclose(model.transition_probabilities(rows), steps)
    live = model.stream()
    for number, row in enumerate(rows.to_dict("records")):
        live = model.stream(live.state) if number % 2 else pickle.loads(pickle.dumps(live))
        last = live.update(row)
    assert live.log_likelihood == pytest.approx(np.log(joint.sum()))
    assert last[1] == pytest.approx(joint @ paths[:, -1] / joint.sum())
    assert model.aic(frame) == pytest.approx(2 * (3 * 3 + 4) - 2 * model.score(frame))


def test_a_forecast_is_the_filter_on_blank_rows(model, frame):
    past, future = (frame[frame.call < 3].groupby("call").nth(part) for part in np.s_[:5, 5:9])
    blank = pd.concat([past, future.assign(loudness=np.nan)])
    expected = model.predict_proba(blank)[len(past) :]
    shuffled = future.sort_values("call", ascending=False, kind="stable")
    assert_allclose(model.forecast(past, covariates=shuffled).states, expected)
    shared = model.forecast(past, covariates=future[:4].drop(columns="call"))
    assert_allclose(shared.states.loc[0], expected[:4])
    steady = model.forecast(past, 4, covariates={"wait": 2, "prompt": "open"})
    same = model.forecast(past, covariates=future.assign(wait=2, prompt="open"))
    assert_allclose(steady.to_frame(), same.to_frame())


def test_samples_follow_their_covariates(model, frame):
    given = pd.DataFrame({"wait": [0.0, 5.0] * 20_000, "prompt": "terse"})
    rows, states = model.sample(covariates=given, random_state=0)
    assert rows.columns.tolist() == ["loudness", "wait", "prompt"]
    expected = model.transition_probabilities(given[:2])[:, :, 1]
    for case, state in np.ndindex(2, 2):
        moved = states[1:][(states[:-1] == state) & (rows.wait[1:] == given.wait[case])]
        assert stats.binomtest(moved.sum(), len(moved), expected[case, state]).pvalue > 1e-5
    troubled = frame[:1].assign(loudness=50.0)
    after = [
        model.sample(1, seed, history=troubled, covariates={"wait": 60, "prompt": "open"})[1]
        for seed in range(5)
    ]
    assert np.all(after)


def test_units_origins_and_the_order_of_rows_do_not_matter(model, frame):
    expected = model.predict_proba(frame)
    other = frame.assign(wait=1e6 + 1000 * frame.wait, prompt=frame.prompt.astype("category"))
    assert_allclose(clone(model).fit(other).predict_proba(other), expected, atol=1e-6)
    mixed = frame.iloc[np.arange(len(frame)).reshape(-1, 20)[::-1].T.ravel()]
    assert_allclose(clone(model).fit(mixed).predict_proba(frame), expected, atol=1e-12)


def test_an_array_names_its_covariates_by_place(frame):
    X, lengths = frame[["wait", "loudness"]].to_numpy(), [20] * 300
    by_place = GMMHMM(2, covariates=[0], random_state=0).fit(X, lengths)
    named = HMM(2, **OPTIONS | {"covariates": "wait"}).fit(frame.drop(columns="prompt"))
    assert_allclose(by_place.transition_coef_, named.transition_coef_)
    assert_allclose(by_place.stream().update(X[0]), named.predict_proba(frame[:1])[0])


def test_a_wild_covariate_changes_little(model, frame):
    wild = frame.copy()
    wild.loc[wild.index[(frame.loudness > 4) & (frame.index % 20 > 0)][0], "wait"] = 99_999
    assert_allclose(clone(model).fit(wild).transition_coef_, model.transition_coef_, atol=0.1)


def test_a_covariate_that_decides_the_move_has_a_finite_coefficient_and_a_note():
    rng = np.random.default_rng(0)
    push = rng.normal(size=1000)
    frame = pd.DataFrame({"x": rng.normal(8 * (push > 0)), "push": push})
    model = HMM(2, covariates="push", random_state=0).fit(frame)
    assert (np.diff(model.history_) > -1e-8).all()
    assert_array_equal(model.predict(frame), push > 0)
    assert (model.summary().table.xs("push", level="term").note == "on the boundary").all()


def test_a_lagged_covariate_leaves_the_start_alone(frame):
    lagged = frame.assign(prompt=frame.groupby("call").prompt.shift())
    model = HMM(2, **OPTIONS).fit(lagged)
    assert (model.start_coef_[1] != 0).tolist() == [True, True, False]
    assert_allclose(model.stream().update(lagged.iloc[0]), model.predict_proba(lagged[:1])[0])


def test_a_topology_and_a_warm_start(model, frame):
    one_way = HMM(2, topology="left-to-right", **OPTIONS).fit(frame)
    assert (one_way.transition_probabilities(frame)[:, 1, 0] == 0).all()
    grown = HMM(2, sequence="call", random_state=0).fit(frame[["call", "loudness"]])
    means = grown.means_
    grown.set_params(warm_start=True, params="st", **OPTIONS).fit(frame)
    assert_array_equal(grown.means_, means)
    grown.set_params(params="stmc").fit(frame)
    assert grown.score(frame) == pytest.approx(model.score(frame), abs=0.1)


@pytest.mark.parametrize("criterion", ["bic", "held_out"])
def test_the_number_of_states_is_chosen(model, frame, criterion):
    found = select_n_components(model, frame[:2000], candidates=[1, 2], criterion=criterion)
    assert found.n_components == 2


def test_saving_keeps_the_predictions_and_no_rare_category(model, frame, tmp_path):
    private = frame.assign(prompt=frame.prompt.mask(frame.call == 7, "for Ann Smith"))
    for fitted in model, clone(model).fit(private):
        dialstat.save(fitted, tmp_path / "model")
        loaded = dialstat.load(tmp_path / "model")
        assert_array_equal(loaded.predict_proba(frame), fitted.predict_proba(frame))
        assert "Ann" not in repr(loaded.to_dict())
    assert_allclose(
        loaded.stream().update(private.iloc[140]), fitted.predict_proba(private[140:141])[0]
    )
    assert_allclose(
        loaded.summary(private).table.standard_error, fitted.summary().table.standard_error
    )


@pytest.mark.parametrize("held_cells", [2**23, 9000])
def test_dask(model, frame, held_cells, monkeypatch):
    """With few cells held, the steps are taken on the partitions."""
    monkeypatch.setattr("dialstat.hmm.estimators._base.MOST_HELD_CELLS", held_cells)
    dd = pytest.importorskip("dask.dataframe")
    spread = dd.from_pandas(frame, npartitions=3)
    fitted = clone(model).fit(spread)
    assert fitted.score(spread) == pytest.approx(model.score(frame), abs=0.1)
    assert_allclose(model.predict_proba(spread).compute(), model.predict_proba(frame))
    assert_allclose(
        model.summary(spread).table.standard_error, model.summary().table.standard_error, rtol=1e-5
    )


def test_what_cannot_be_used_is_named(model, frame):
    gap = frame.assign(wait=frame.wait.mask(frame.index == 25))
    for call, message in [
        (lambda: clone(model).fit(gap), "'wait' must be filled in.* row 25"),
        (lambda: HMM(2, covariates=frame[["wait"]]).fit(frame), "must name columns"),
        (lambda: model.predict(frame.assign(wait=np.inf)), "'wait'"),
        (lambda: model.predict(frame.assign(prompt="tersse")), "never saw"),
        (lambda: model.predict(frame.drop(columns="wait")), "wait"),
        (lambda: model.stream().update({"loudness": 1, "prompt": "open"}), "'wait'"),
        (lambda: model.forecast(frame), "needs covariates="),
        (lambda: model.sample(5), "needs covariates="),
        (lambda: model.sample(5, covariates=frame[:3]), "1 row or 5"),
        (lambda: model.forecast(frame, covariates=frame[:20]), "no rows for the sequence 1"),
        (
            lambda: clone(model).fit(frame.assign(wait=(frame.index % 3 + 1).astype(str))),
            "numbers as text",
        ),
        (lambda: HMM(2, stationary=True, **OPTIONS).fit(frame), "stationary"),
        (lambda: HMM(2, transition_prior=1.0, **OPTIONS).fit(frame), "transition_prior"),
        (lambda: HMM(400, **OPTIONS).fit(frame), "over the limit"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.skipif("DIALSTAT_DATA" not in os.environ, reason="needs the public data")
@pytest.mark.parametrize("seed", range(3))
def test_the_published_models_of_depmixs4(seed):
    folder = Path(os.environ["DIALSTAT_DATA"]) / "depmix"
    speed, balance = pd.read_csv(folder / "speed.csv"), pd.read_csv(folder / "balance.csv")
    speed["Pacc"] = speed.Pacc.shift()  # theirs acts on the step out of its row
    for X, lengths, n_states, covariate, published in [
        (speed[["rt", "Pacc"]], None, 2, "Pacc", -44.2),
        (speed[["rt", "corr", "Pacc"]], None, 2, "Pacc", -255.5),
        (balance, [1] * len(balance), 3, "age", -917.5),
    ]:
        model = HMM(n_states, covariates=covariate, random_state=seed).fit(X, lengths)
        assert model.score(X, lengths) == pytest.approx(published, abs=0.1)


def test_the_plot_shows_average_probabilities(model, frame):
    axes, rows = Figure().subplots(2), frame[:500]
    waits, chances = plot.transition(model, rows, "wait", 0, 1, ax=axes[0]).lines[0].get_data()
    assert chances[7] == pytest.approx(tables(model, rows.assign(wait=waits[7]))[1][:, 0, 1].mean())
    bars = plot.transition(model, rows, "prompt", 1, 0, ax=axes[1]).patches
    expected = [tables(model, rows.assign(prompt=x))[1][:, 1, 0].mean() for x in ("open", "terse")]
    assert [bar.get_height() for bar in bars] == pytest.approx(expected)
    with pytest.raises(ValueError, match="one of the model's"):
        plot.transition(model, rows, "loudness", 0, 1)
