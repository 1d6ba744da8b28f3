"""Standard errors, the order of the states and the stationary start, on simulated rows."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from statsmodels.tools.numdiff import approx_hess3

from dialstat.hmm import GMMHMM, HMM, ConditionedHMM

EXACT = {"random_state": 0, "tol": 1e-8, "n_iter": 2000}


def rows(n=900, seed=0):
    rng = np.random.default_rng(seed)
    push = rng.normal(3, 2, n)
    states = (rng.random(n) < 0.03 * np.exp(0.3 * push)).cumsum() % 2
    shared = rng.normal(size=n)
    frame = pd.DataFrame({
        "a": np.where(rng.random(n) < 0.1, np.nan, rng.normal(3 * states + shared)),
        "b": rng.normal(2 * states + shared),
        "two humps": rng.normal(10 * states + 4 * (rng.random(n) < 0.4)),
        "count": rng.poisson(2 + 5 * states) * (rng.random(n) > 0.2),
        "spread": rng.negative_binomial(3, 3 / (8 + 30 * states)),
        "act": np.array(list("xyz"))[rng.binomial(2, 0.2 + 0.5 * states)],
        "push": push,
    })  # fmt: skip
    return frame, states


def numerical_errors(model, score):
    """From second differences of the log-likelihood itself, by the attributes' free cells."""
    moves = []
    for name, value in vars(model).items():
        if not (name.endswith("_") and isinstance(value, np.ndarray) and value.dtype == float):
            continue
        if hasattr(model, "start_coef_") and name in ("startprob_", "transmat_"):
            continue
        if (name == "startprob_" and model.stationary) or name.startswith("pooled"):
            continue
        for cell in np.ndindex(value.shape):
            move = np.zeros(value.shape)
            move[cell] = 1
            if name in ("startprob_", "transmat_", "weights_", "emissionprob_"):
                move[*cell[:-1], -1] -= 1
            elif name in ("covars_", "scales_") and model.covariance_type in (
                "full",
                "tied",
                "shared",
            ):
                move = np.maximum(move, move.swapaxes(-1, -2)) * (cell[-1] >= cell[-2])
            if move.any() and value[cell] != 0:
                moves.append((name, cell, move))

    def moved(amounts):
        other = copy.deepcopy(model)
        for (name, _, move), amount in zip(moves, amounts, strict=True):
            setattr(other, name, getattr(other, name) + amount * move)
        if model.stationary:
            other.startprob_ = other.get_stationary_distribution()
        return score(other)

    hessian = approx_hess3(np.zeros(len(moves)), moved, epsilon=1e-4)
    errors = np.sqrt(np.linalg.inv(-hessian).diagonal())
    return [
        (getattr(model, name)[cell], error)
        for (name, cell, _), error in zip(moves, errors, strict=True)
    ]


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        (["a", "b"], {"covariance_type": "diag"}),
        (["a", "b"], {"covariance_type": "full"}),
        (["a", "b"], {"covariance_type": "shared"}),
        (["a", "b"], {"covariance_type": "spherical", "emissions": "student", "stationary": True}),
        (["a", "b"], {"covariance_type": "full", "emissions": "student"}),
        (["two humps"], {"n_mix": 2, "covariance_type": "tied"}),
        (["count", "act"], {"emissions": {"count": "zero_inflated_poisson"}}),
        (["spread", "count"], {"emissions": {"count": "poisson"}}),
        (["two humps", "push"], {"covariates": "push"}),
    ],
    ids=str,
)
def test_errors_agree_with_a_numerical_hessian(columns, options):
    X, lengths = rows()[0][columns], [15] * 60
    model = HMM(2, **options, **EXACT).fit(X, lengths)
    table = model.summary().to_frame()
    assert (table.note == "").all()
    assert ((table.low < table.estimate) & (table.estimate < table.high)).all()
    for estimate, error in numerical_errors(model, lambda other: other.score(X, lengths)):
        (found,) = table.standard_error[table.estimate == estimate]
        assert found == pytest.approx(error, rel=2e-3)


def test_one_state_has_the_textbooks_errors():
    x = np.random.default_rng(0).normal(5, 2, 400)
    table = HMM(1).fit(x[:, None]).summary(level=0.9).to_frame()
    mean, variance = table.loc["mean"].iloc[0], table.loc["variance"].iloc[0]
    assert [mean.low, mean.high] == pytest.approx(stats.norm.interval(0.9, x.mean(), x.std() / 20))
    assert variance.standard_error == pytest.approx(x.var() * np.sqrt(2 / 400))
    assert table.note.tolist() == ["fixed", "fixed", "", ""]


def test_labels_that_are_the_states_give_a_means_own_error():
    frame, states = rows()
    model = ConditionedHMM(
        "labels", covariance_type="diag", covariance_prior=0.0, objective="joint"
    )
    table = model.fit(frame[["b"]], states).summary().to_frame()
    assert_allclose(table.standard_error["mean"], frame.b.groupby(states).sem(ddof=0), rtol=1e-5)
    stays = table.loc[("label transition", "", "0 → 0")]
    binomial = np.sqrt(stays.estimate * (1 - stays.estimate) / (states[:-1] == 0).sum())
    assert stays.standard_error == pytest.approx(binomial, rel=0.02)
    assert_allclose(model.summary(frame[["b"]], states).table.standard_error, table.standard_error)


def test_weights_count_as_copies():
    X, lengths = rows()[0][["b"]], [15] * 60
    model = HMM(2, **EXACT).fit(X, lengths)
    once, weighted = model.summary(), model.summary(X, lengths, sequence_weight=[4] * 60)
    assert_allclose(weighted.table.standard_error, once.table.standard_error / 2, rtol=1e-5)


def test_boundaries_are_named():
    rng, states = np.random.default_rng(0), np.repeat([0, 1], 200)
    frame = pd.DataFrame(
        {
            "x": rng.normal(9 * states),
            "stuck": states * rng.normal(size=400),
            "count": states * rng.poisson(3, 400),
        }
    )
    summary = HMM(2, {"count": "poisson"}, random_state=0).fit(frame).summary()
    notes = summary.table.note
    assert notes.index[notes == "on the boundary"].tolist() == [
        ("start", "0", ""), ("start", "1", ""), ("transition", "1 → 0", ""),
        ("transition", "1 → 1", ""),        ("variance", "0", "stuck"), ("rate", "0", "count"),
    ]  # fmt: skip
    assert (summary.table.standard_error.isna() == (notes != "")).all()
    assert "on the boundary" in repr(summary)


def test_covariates_that_say_the_same_are_not_identified():
    frame = rows()[0][["two humps", "push"]].assign(twice=lambda x: 2 * x.push, same=1.0)
    model = HMM(2, covariates=["push", "twice", "same"], random_state=0).fit(frame)
    table = model.summary().to_frame()
    assert set(table.loc["transition"].drop("intercept", level="term").note) == {"not identified"}
    assert table.standard_error["mean"].notna().all()


def test_the_rows_stay_out_of_copies_and_must_not_change():
    X = rows()[0][["b"]].to_numpy().copy()
    model = GMMHMM(2, random_state=0).fit(X)
    pickled = pickle.dumps(model)
    assert len(pickled) < X.nbytes / 2
    with pytest.raises(ValueError, match="holds no rows"):
        pickle.loads(pickled).summary()
    X[5] += 1
    with pytest.raises(ValueError, match="have changed"):
        model.summary()


def test_a_columns_name_stays_text():
    frame = rows()[0][["b"]].rename(columns={"b": "<script>"})
    assert "<script>" not in HMM(1).fit(frame).summary()._repr_html_()


@pytest.mark.parametrize("columns", [["b", "a"], ["act", "spread"], ["same", "two humps"]])
def test_states_come_out_by_their_first_columns_mean(columns):
    X = rows()[0].assign(same=2.5)[columns]
    fits = [HMM(2, random_state=seed).fit(X).state_means() for seed in range(6)]
    assert fits[0].iloc[0, -1] < fits[0].iloc[1, -1]
    for other in fits:
        assert_allclose(other, fits[0], rtol=0.02, atol=0.02)


def test_a_topology_or_a_prior_keeps_its_numbers():
    X = np.random.default_rng(0).normal(np.repeat([5, 0], 100))[:, None]
    assert HMM(2, topology="left-to-right", random_state=0).fit(X).predict(X)[0] == 0
    assert HMM(2, transition_prior=9 * np.eye(2), random_state=0).fit(X).predict(X)[0] == 1


def test_a_stationary_start_reaches_the_maximum_that_scipy_finds():
    rng = np.random.default_rng(0)
    states = (rng.random((200, 4)) < 0.2).cumsum(axis=1) % 2  # whose start is far from stationary
    X, lengths = rng.poisson(1 + 6 * states).reshape(-1, 1), [4] * 200
    model = HMM(2, "poisson", stationary=True, **EXACT).fit(X, lengths)
    assert_allclose(model.startprob_ @ model.transmat_, model.startprob_)
    assert (np.diff(model.history_) > -1e-8).all()
    assert model.aic(X, lengths) == pytest.approx(2 * 4 - 2 * model.score(X, lengths))
    other = copy.deepcopy(model)

    def loss(values):
        up, down, *rates = values
        other.transmat_ = np.array([[1 - up, up], [down, 1 - down]])
        other.startprob_, other.lambdas_ = np.array([down, up]) / (up + down), np.c_[rates]
        return -other.score(X, lengths)

    best = optimize.minimize(loss, [0.2, 0.2, 1, 7], bounds=[(0.01, 0.99)] * 2 + [(0.1, 20)] * 2)
    assert model.score(X, lengths) == pytest.approx(-best.fun, abs=1e-3)
    with pytest.raises(ValueError, match="every state can recur"):
        HMM(2, stationary=True, topology="left-to-right").fit(X)


def test_a_narrow_interval_is_printed_with_enough_digits():
    X = pd.DataFrame({"heat": 20.1 + 0.1 * np.tile([-1.25, -0.75, 0.75, 1.25], 100)})
    (line,) = (x for x in repr(HMM(1).fit(X).summary()).splitlines() if x.startswith("mean"))
    assert line.split()[-2:] == ["20.09", "20.11"]


def test_a_column_that_counts_the_rows_is_offered_as_their_order():
    X = pd.DataFrame({"year": range(1900, 2000), "count": np.arange(100) % 7})
    with pytest.raises(ValueError, match="give order='year'"):
        HMM(2).fit(X)
