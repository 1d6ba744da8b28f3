import copy
import itertools
import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from hmmlearn import hmm as hmmlearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from dialstat.hmm import GMMHMM, HMM, ConditionedHMM, from_hmmlearn, select_n_components

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
STATES = np.arange(600) // 10 % 2


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    return pd.DataFrame({
        "call": np.arange(600) // 30,
        "act": np.array(["ask", "tell", "complain"])[STATES + rng.integers(2, size=600)],
        "wait": rng.normal(2 * STATES),
        "retries": rng.poisson(1 + 3 * STATES),
        "barged": rng.random(600) < 0.2 + 0.5 * STATES,
    })  # fmt: skip


@pytest.fixture(scope="module")
def model(frame):
    return HMM(2, sequence="call", random_state=0).fit(frame)


def test_each_column_gets_the_family_of_its_values(model, frame):
    assert model.emissions_ == {
        "act": "categorical", "wait": "gaussian", "retries": "poisson", "barged": "categorical"
    }  # fmt: skip
    means = model.state_means().sort_values("wait")
    assert list(means)[:5] == ["act=ask", "act=complain", "act=tell", "wait", "retries"]
    expected = [[0.5, 0, 0.5, 0, 1, 0.8, 0.2], [0, 0.5, 0.5, 2, 4, 0.3, 0.7]]
    assert_allclose(means, expected, atol=0.2)
    assert model.aic(frame) + 2 * model.score(frame) == pytest.approx(2 * (3 + 2 * 6))


@pytest.mark.parametrize("kind", ["diag", "spherical", "full", "tied", "shared"])
def test_all_families_together_recover_what_they_sample(frame, kind):
    families = {"wait": "student", "lag": "student", "tries": "zero_inflated_poisson"}
    rng = np.random.default_rng(1)
    tries = rng.poisson(3 + 4 * STATES) * (rng.random(600) < 0.7)
    table = frame.drop(columns="call").assign(lag=rng.normal(size=600), tries=tries, x=frame.wait)
    options = {"covariance_type": kind, "covariance_prior": 2, "discrete_prior": 2}
    truth = HMM(2, families, init="kmeans", random_state=0, **options).fit(table)
    rows, _ = truth.sample(8000, 0)
    assert rows.dtypes.equals(table.dtypes)
    rows = rows.convert_dtypes().mask(rng.random(rows.shape) < 0.1)
    found = copy.deepcopy(truth).set_params(warm_start=True, tol=None, n_iter=15).fit(rows)
    assert np.diff(found.history_).min() > -1e-7
    for name in ["locations_", "scales_", "lambdas_", "emissionprob_", "zero_inflation_"]:
        assert_allclose(getattr(found, name), getattr(truth, name), rtol=0.1, atol=0.05)


def test_earthquakes(data):
    counts = pd.read_csv(data / "earthquakes.csv")[["count"]]
    for seed in range(5):
        model = HMM(3, random_state=seed).fit(counts)
        assert np.sort(model.lambdas_.ravel()) == pytest.approx([13.134, 19.713, 29.710], rel=0.01)
        assert model.score(counts) == pytest.approx(-328.5275, abs=0.1)


PEERS = [
    *(hmmlearn.GaussianHMM(3, kind) for kind in ["diag", "spherical", "full", "tied"]),
    *(hmmlearn.GMMHMM(3, 2, covariance_type=k) for k in ["diag", "spherical", "full", "tied"]),
    hmmlearn.PoissonHMM(3),
    hmmlearn.CategoricalHMM(3),
]


@pytest.mark.parametrize("peer", PEERS, ids=lambda peer: type(peer).__name__)
def test_a_converted_model_scores_and_decodes_as_hmmlearn(peer):
    rng, lengths = np.random.default_rng(0), [400, 1, 199]
    discrete = not hasattr(peer, "covariance_type")
    X = (rng.poisson if discrete else rng.normal)(1 + np.outer(STATES, [3, 1]))
    X = X[:, :1] % 6 if isinstance(peer, hmmlearn.CategoricalHMM) else X  # each symbol occurs
    ours = from_hmmlearn(peer.set_params(n_iter=2, random_state=0).fit(X, lengths))
    assert ours.score(X, lengths) == pytest.approx(peer.score(X, lengths), rel=1e-12)
    assert_allclose(ours.predict_proba(X, lengths), peer.predict_proba(X, lengths), atol=1e-10)
    assert ours.decode(X, lengths)[0] == pytest.approx(peer.decode(X, lengths)[0], rel=1e-12)
    if discrete:  # best paths may tie, so ours must only be as likely as the peer's
        path, later = (
            ours.predict(X, lengths),
            np.diff(np.repeat([0, 1, 2], lengths), prepend=-1) == 0,
        )
        steps = np.where(later, peer.transmat_[np.roll(path, 1), path], peer.startprob_[path])
        emitted = peer._compute_log_likelihood(X)[np.arange(len(X)), path]
        assert (np.log(steps) + emitted).sum() == pytest.approx(peer.decode(X, lengths)[0])
    else:
        assert_array_equal(ours.predict(X, lengths), peer.predict(X, lengths))
    assert_allclose(ours.get_stationary_distribution(), peer.get_stationary_distribution())
    if discrete:
        peer.set_params(init_params="", n_iter=3, tol=-1).fit(X, lengths)
        ours.set_params(n_iter=3, tol=None).fit(X, lengths)
        assert ours.score(X, lengths) == pytest.approx(peer.score(X, lengths), rel=1e-10)
        assert ours.bic(X, lengths) == pytest.approx(peer.bic(X, lengths))


@pytest.mark.parametrize("params", ["st", "mc", "tm", "smc"])
def test_fixed_parameters_and_priors_step_as_hmmlearns(frame, params):
    X = frame[["wait"]].to_numpy()
    peer = hmmlearn.GaussianHMM(2, n_iter=3, tol=-np.inf, covars_prior=0, random_state=0).fit(X)
    peer.set_params(params=params, init_params="")
    ours = from_hmmlearn(peer, n_iter=3, tol=None, start_prior=1, transition_prior=9 * np.eye(2))
    peer.set_params(startprob_prior=2, transmat_prior=1 + 9 * np.eye(2)).fit(X)
    assert ours.fit(X).score(X) == pytest.approx(peer.score(X), rel=1e-10)
    with pytest.raises(ValueError, match="no values to hold"):
        GMMHMM(2, params=params).fit(X)


@pytest.mark.parametrize("labelled", [False, True])
def test_a_weight_repeats_a_sequence(frame, labelled):
    weights = pd.Series(np.arange(20) % 3)
    copies = [frame[weights[frame.call].to_numpy() > i].assign(copy=i) for i in range(2)]
    repeated = pd.concat(copies).eval("call = call + 100 * copy").drop(columns="copy")
    kind = ConditionedHMM if labelled else HMM
    y, again = ([STATES], [STATES[repeated.index]]) if labelled else ([], [])
    first = kind(2, emissions="auto", sequence="call", init="kmeans", n_iter=2, random_state=0)
    first.set_params(discrete_prior=0).fit(frame, *y).set_params(warm_start=True, tol=None)
    weighted = copy.deepcopy(first).fit(frame, *y, sequence_weight=weights[::-1])
    assert weighted.history_ == pytest.approx(first.fit(repeated, *again).history_, rel=1e-10)
    assert_allclose(weighted.predict_proba(frame), first.predict_proba(frame), atol=0.02)


def test_forecasts_and_onward_samples(model, frame):
    history, found = frame[frame.call == 3], model.forecast(frame, 3)
    blank = pd.concat([history, pd.DataFrame({"call": [3] * 3})])
    assert_allclose(found.states.loc[3], model.predict_proba(blank)[-3:], atol=1e-12)
    drawn = [model.sample(3, seed, history=history) for seed in range(150)]
    retries = pd.DataFrame([rows.retries for rows, _ in drawn])
    misses = retries.mean().to_numpy() - found.values.loc[3].retries.to_numpy()
    assert (abs(misses) < 4.5 * retries.sem()).all()  # fails by chance about once in 10,000
    far = model.forecast(history, 300).states.iloc[-1]
    assert_allclose(far, model.get_stationary_distribution())


def test_the_stationary_distribution_of_periodic_and_split_chains():
    rest = [[1]] * 3, np.zeros((3, 1, 1)), np.ones((3, 1, 1))
    model = GMMHMM.from_parameters([0.5, 0, 0.5], np.eye(3)[[1, 0, 2]], *rest)
    assert_allclose(model.get_stationary_distribution(), [0.25, 0.25, 0.5])


def test_posterior_paths_keep_the_rows_order(model, frame):
    mixed = frame.iloc[np.arange(60).reshape(2, 30).T.ravel()]
    paths = model.sample_paths(mixed, 4000, random_state=0)
    assert_allclose(paths.mean(axis=0), model.predict_proba(mixed)[:, 1], atol=0.03)


@pytest.mark.parametrize("criterion", ["bic", "held_out"])
def test_the_number_of_states_is_chosen(frame, criterion):
    base = HMM(sequence="call", init="kmeans", random_state=0)
    found = select_n_components(base, frame, candidates=[1, 2, 4], criterion=criterion)
    assert found.n_components == 2
    assert found.to_frame().log_likelihood[2] == found.model.score(frame)


def test_the_frames_library_dtypes_and_column_order_do_not_matter(model, frame):
    tables = [
        frame.iloc[:, ::-1],
        frame.convert_dtypes().astype({"act": "category"}),
        pl.DataFrame(frame.to_dict("list")),
        pa.table(frame.to_dict("list")),
    ]
    for table in tables:
        assert model.score(table) == model.score(frame)
        refitted = clone(model).fit(table)
        assert refitted.score(frame) == pytest.approx(model.score(frame), abs=0.02)
    assert model.score(frame.astype({"barged": int, "retries": float})) == model.score(frame)


def test_columns_named_by_numbers_and_labels_in_another_order(frame):
    table = pd.DataFrame({0: frame.wait, 1: 9.0 - frame.retries}).rename(lambda i: f"row {i}")
    y = pd.Series(STATES, table.index)
    model = ConditionedHMM(2, random_state=0).fit(table, y)
    assert_array_equal(model.predict_proba(table[[1, 0]]), model.predict_proba(table))
    shuffled = y.sample(frac=1, random_state=0)
    other = clone(model).fit(table, shuffled)
    assert_array_equal(other.predict_proba(table), model.predict_proba(table))
    assert model.score(table, shuffled) == model.score(table, y) > 0.9
    assert model.log_likelihood(table, shuffled) == model.log_likelihood(table, y)


@pytest.mark.parametrize("labelled", [False, True])
def test_a_stream_takes_gaps_and_goes_on_from_a_copy_or_its_state(model, frame, labelled):
    if labelled:
        model = ConditionedHMM(emissions="auto", sequence="call", random_state=0).fit(frame, STATES)
    rows, live = frame[:12].convert_dtypes(), model.stream()
    rows.loc[3, ["act", "wait", "retries", "barged"]] = pd.NA
    rows.loc[4, "act"] = "never seen"
    for _, row in rows[:-1].iterrows():
        live.update(row)
    state = json.dumps(live.state, allow_nan=False)
    others = [copy.copy(live), pickle.loads(pickle.dumps(live)), model.stream(json.loads(state))]
    assert len(state) < 700
    for each in [live, *others]:
        assert_allclose(each.update(rows.iloc[-1].to_dict()), model.predict_proba(rows)[-1])


def test_a_pipeline_scores_with_metadata_routing(frame):
    X = frame[["wait"]].to_numpy()
    pipeline = make_pipeline(StandardScaler(), GMMHMM(2, random_state=0))
    expected = pipeline.fit(X).score(X)
    with sklearn.config_context(enable_metadata_routing=True):
        assert pipeline.fit(X).score(X) == expected


def test_tiny_and_degenerate_tables_fit():
    families = ["gaussian", "student", "poisson", "zero_inflated_poisson", "categorical"]
    families += ["negative_binomial", "auto"]
    for family, rows in itertools.product(families, [[1], [0] * 9, [3, np.nan, 0], [0, 9000]]):
        X = np.array(rows)[:, None]
        assert np.isfinite(HMM(3, family, random_state=0).fit(X).score(X))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m, f: m.score(f.assign(retries=0.5)), "'retries' must hold counts.* row 0"),
        (lambda m, f: m.score(f.drop(columns="wait")), "no column named 'wait'"),
        (lambda m, f: m.score(f.assign(act=f.act.str.upper())), "Spell them as in training"),
        (
            lambda m, f: clone(m).fit(f.assign(id=f.index.astype(str) + "x")),
            "'id' looks like an id",
        ),
        (lambda m, f: HMM(2, {"wiat": "student"}).fit(f), "did you mean 'wait'"),
        (lambda m, f: HMM(2, "normal").fit(f), "emissions must be one of"),
        (lambda m, f: HMM(2, "poisson").fit(np.r_[[1] * 9000, -1][:, None]), "-1.0 in row 9000"),
        (lambda m, f: clone(m).fit(f, [600], sequence_weight=[0]), "0 for every sequence"),
        (lambda m, f: m.stream({"other": 1}), "not that of a stream"),
        (lambda m, f: m.sample(1, history=f), "must be one sequence"),
    ],
)
def test_bad_input_is_named(model, frame, call, message):
    with pytest.raises(ValueError, match=message):
        call(model, frame)


@pytest.mark.parametrize("model", [GMMHMM(2), HMM(2)], ids=str)
def test_an_index_left_by_parquet_is_no_feature(model):
    clean = pd.DataFrame({"wait": np.random.default_rng(0).normal(np.repeat([0, 5], 50))})
    stored = clean.assign(__index_level_0__=np.arange(100) * 3)
    score = model.set_params(random_state=0).fit(clean).score(clean)
    assert model.fit(stored).score(stored) == model.score(clean) == score
