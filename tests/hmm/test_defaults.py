"""What a default fit takes a column for, and what must not matter to it. All rows are simulated."""

import json

import numpy as np
import pandas as pd
import pytest
import sklearn
from hmmlearn import hmm as hmmlearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from dialstat.hmm import GMMHMM, HMM, ConditionedHMM, from_hmmlearn, select_n_components

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
OPTIONS = {"sequence": "call", "random_state": 0}
# A state too many gives a search optima to choose among.
MODELS = [
    HMM(3, **OPTIONS),
    GMMHMM(3, **OPTIONS),
    ConditionedHMM(**OPTIONS),
    ConditionedHMM(emissions="auto", **OPTIONS),
]
each_model = pytest.mark.parametrize("model", MODELS, ids=["auto", "gmm", "labels", "labels, auto"])
each_seed = pytest.mark.parametrize("seed", range(3))


def calls(seed=0, n=30):
    """The table, and its states."""
    rng = np.random.default_rng(seed)
    call = np.repeat(np.arange(n), rng.integers(18, 23, n))
    states = (rng.random(len(call)) < 0.05).cumsum() % 2
    table = pd.DataFrame({
        "call": call,
        "wait": rng.normal(2.5 * states),
        "retries": rng.poisson(0.5 + 2 * states),
        "words": rng.negative_binomial(2, 2 / (22 + 40 * states)),
        "barged": rng.binomial(1, 0.2 + 0.4 * states),
    })  # fmt: skip
    return table, pd.Series(states)


def beliefs(model, table, states, **options):
    """Of a new fit, by the rows' index."""
    fitted = clone(model).set_params(**options)
    fitted.fit(table, states[table.index] if isinstance(model, ConditionedHMM) else None)
    return pd.DataFrame(fitted.predict_proba(table), table.index).sort_index()


def assert_same(found, expected):
    assert_allclose(found, expected, rtol=0, atol=1e-12)


def accuracy(found, states):
    return max(np.mean(found == states), np.mean(found != states))


@each_model
@each_seed
def test_the_order_and_names_of_sequences_do_not_matter(model, seed):
    table, states = calls(seed)
    expected, new = beliefs(model, table, states), np.random.default_rng(seed).permutation(30)
    shuffled = table.iloc[new[table.call].argsort(kind="stable")]
    interleaved = shuffled.iloc[shuffled.groupby("call").cumcount().argsort(kind="stable")]
    renamed = table.assign(call=[f"c{i}" for i in new[table.call]]).sort_values(
        "call", kind="stable"
    )
    for other in shuffled, interleaved, renamed:
        assert_same(beliefs(model, other, states), expected)
    renamed = table.rename(columns={"call": "ticket"})
    assert_same(beliefs(model, renamed, states, sequence="ticket"), expected)


@each_model
@each_seed
def test_a_reversed_table_is_put_in_order_or_refused(model, seed):
    table, states = calls(seed)
    expected, seconds = beliefs(model, table, states), 1.7e9 + 7.5 * table.index
    for times in seconds, pd.to_datetime(seconds, unit="s"):
        backwards = table.assign(timestamp=times)[::-1]
        assert_same(beliefs(model, backwards, states, order="timestamp"), expected)
        with pytest.raises(ValueError, match="order='timestamp'"):
            beliefs(model, backwards, states)
    fitted = clone(model).fit(table, states if isinstance(model, ConditionedHMM) else None)
    assert_same(fitted.predict_proba(backwards)[::-1], expected)
    counted = table.assign(turn=table.groupby("call").cumcount())
    assert_same(beliefs(model, counted[::-1], states), beliefs(model, counted, states))


@each_model
@each_seed
def test_a_measurements_origin_does_not_matter(model, seed):
    table, states = calls(seed)
    found = beliefs(model, table.assign(wait=table.wait + 500), states)
    assert_allclose(found, beliefs(model, table, states), atol=1e-6)


@each_seed
@pytest.mark.parametrize("shift", [-50, 0.5, 500, 10**9])
def test_shifted_counts_are_measurements_that_show_the_same_states(seed, shift):
    """Over 30 seeds, 3 ± 2 rows in 2,000 differ. The bound is seven standard deviations above."""
    rng = np.random.default_rng(seed)
    states = (rng.random(2000) < 0.05).cumsum() % 2
    X = rng.poisson(10 + 15 * states)[:, None]
    plain, shifted = (HMM(2, random_state=0).fit(x) for x in (X, X + shift))
    assert [plain.emissions_[0], shifted.emissions_[0]] == ["poisson", "gaussian"]
    assert accuracy(shifted.predict(X + shift), plain.predict(X)) > 0.99


@each_model
@each_seed
def test_a_columns_dtype_does_not_matter(model, seed):
    table, states = calls(seed)
    expected, whole = beliefs(model, table, states), ["call", "retries", "words", "barged"]
    tables = [
        *(table.astype(dict.fromkeys(whole, x)) for x in (float, "Int64", "Float32", object)),
        table.convert_dtypes(dtype_backend="pyarrow"),
        table.astype({"barged": bool, "call": str}),
        table.astype({"barged": str, "words": str, "call": "category"}),
        table.assign(words=pd.to_timedelta(table.words, unit="s")),
    ]
    for other in tables:
        assert_array_equal(beliefs(model, other, states), expected)


def test_a_few_numbers_as_text_may_be_labels():
    table, states = calls()
    texts = table.astype({"retries": str})
    with pytest.raises(ValueError, match=r"emissions={'retries': 'categorical'}"):
        beliefs(MODELS[0], texts, states)
    for labels in texts.astype({"retries": "category"}), texts.assign(retries="0" + texts.retries):
        assert clone(MODELS[0]).fit(labels).emissions_["retries"] == "categorical"


@each_seed
def test_whole_numbers_get_the_family_that_made_them_even_with_gaps(seed):
    table, states = calls(seed, 100)
    table["volume"] = np.random.default_rng(seed).normal(60 + 5 * states, 3).round()
    table.iloc[::9, 1:] = np.nan
    model = HMM(2, **OPTIONS).fit(table)
    assert model.emissions_ == {
        "wait": "gaussian", "retries": "poisson", "words": "negative_binomial",
        "barged": "categorical", "volume": "gaussian",
    }  # fmt: skip
    means = model.state_means().sort_values("wait")[["retries", "words", "barged=1", "volume"]]
    # Beside the rows of the true states, so that the sample's own noise cancels.
    truth = table.groupby(states)[["retries", "words", "barged", "volume"]].mean()
    assert_allclose(means, truth, rtol=0.1)
    named = HMM(2, model.emissions_, **OPTIONS).fit(table)
    assert named.score(table) == pytest.approx(model.score(table), abs=0.05)
    with pytest.raises(ValueError, match=r"emissions={'words': 'gaussian'}"):
        model.score(table.assign(words=0.5))


@pytest.mark.parametrize("draw", [("normal", 1500, 300), ("lognormal", 7, 0.6), ("gamma", 1, 900)])
def test_whole_milliseconds_leave_the_states_alone(draw):
    table, states = calls(n=100)
    noise = abs(getattr(np.random.default_rng(0), draw[0])(*draw[1:], len(table)))
    table = table[["call", "wait"]].assign(ms=noise.astype(int))
    found = beliefs(HMM(2, **OPTIONS), table, states)
    assert accuracy(found[0] > 0.5, states) > 0.97
    assert_array_equal(beliefs(HMM(2, **OPTIONS), table.astype(float), states), found)


def test_candidates_with_other_families_are_held_out_on_their_own_columns():
    table = calls()[0][["call", "retries", "wait", "words"]]
    found = select_n_components(MODELS[0], table, candidates=[1, 2], criterion="held_out")
    assert HMM(1, **OPTIONS).fit(table).emissions_ != found.model.emissions_
    assert_allclose(found.scores.held_out, found.scores.log_likelihood, rtol=0.01)


@each_model
@pytest.mark.parametrize("dtype", [int, float, "Int64"])
def test_ids_and_times_are_no_features(model, dtype):
    table, states = calls()
    books = {
        "timestamp": 1_700_000_000 + 7 * table.index,
        "user_id": 100 + table.call // 2,
        "customerId": 100 + table.call // 2,
    }
    for name, values in books.items():
        with pytest.raises(ValueError, match=f"'{name}' looks like (an id|time)"):
            beliefs(model, table.assign(**{name: values}).astype({name: dtype}), states)
    table = table.astype({"call": dtype}).rename(columns={"call": "dialogue"})
    with pytest.raises(ValueError, match="give sequence='dialogue'"):
        beliefs(model, table, states, sequence=None)


def test_a_column_with_a_family_of_its_own_is_a_feature():
    table = calls()[0].eval("user_id = call // 2")
    assert "user_id" in HMM(2, {"user_id": "gaussian"}, **OPTIONS).fit(table).emissions_


def symbols(letters, seed=0):
    said = np.random.default_rng(seed).choice(list(letters), 600)
    return pd.DataFrame({"call": np.arange(600) // 20, "said": said})


@pytest.mark.parametrize("coded", [False, True])
def test_a_model_that_knows_the_symbols_scores_higher(coded):
    tables = [symbols("abc"), symbols("abcde"), symbols("abcde", 1)]
    lengths = [20] * 30 if coded else None
    if coded:
        tables = [x.said.map("abcde".index).to_numpy(int)[:, None] for x in tables]
    options = {"emissions": "categorical"} if coded else OPTIONS
    few, every = (HMM(2, **options).set_params(random_state=0).fit(x, lengths) for x in tables[:2])
    assert every.score(tables[2], lengths) == pytest.approx(600 * np.log(1 / 5), rel=0.02)
    assert few.score(tables[2], lengths) < every.score(tables[2], lengths)


def test_every_log_likelihood_pays_for_a_new_symbol_but_not_for_a_gap():
    y = np.arange(600) % 2
    plain = HMM(2, **OPTIONS).fit(symbols("abc"))
    labelled = ConditionedHMM(emissions="auto", **OPTIONS).fit(symbols("abc"), y)

    def streamed(table):
        live = plain.stream()
        for row in table.to_dict("records"):
            (live := plain.stream(json.loads(json.dumps(live.state)))).update(row)
        return live.log_likelihood

    new, gaps = (pd.DataFrame({"call": 0, "said": ["a", x, "b", x]}) for x in ("z", None))
    for score in [
        plain.score,
        lambda x: plain.score_samples(x)[0],
        lambda x: plain.decode(x)[0],
        streamed,
        labelled.log_likelihood,
        lambda x: labelled.log_likelihood(x, [0, 1, 0, 1]),
        lambda x: labelled.log_likelihood(x, [0, 1, None, 1]),
    ]:
        assert score(gaps) > -10
        assert score(new) - score(gaps) == pytest.approx(2 * np.log(1e-9))
    assert_array_equal(plain.predict_proba(new), plain.predict_proba(gaps))


def test_a_converted_model_keeps_hmmlearns_algorithm():
    X = np.random.default_rng(0).normal(size=(500, 1))
    peer = hmmlearn.GaussianHMM(3, algorithm="map", random_state=0).fit(X)
    ours = from_hmmlearn(peer)
    assert_array_equal(ours.predict(X), peer.predict(X))
    assert ours.decode(X)[0] == pytest.approx(peer.decode(X)[0])
    assert_array_equal(ours.decode(X, algorithm="viterbi")[1], peer.decode(X, None, "viterbi")[1])
    assert (ours.predict(X) != ours.decode(X, algorithm="viterbi")[1]).any()


def test_a_pipeline_passes_lengths_on():
    table, states = calls()
    X, lengths = table[["wait"]].to_numpy(), np.bincount(table.call)
    scaled = StandardScaler().fit_transform(X)
    expected = GMMHMM(2, random_state=0).fit(scaled, lengths).score(scaled, lengths)
    pipeline = make_pipeline(StandardScaler(), GMMHMM(2, random_state=0))
    for y in None, states:
        assert pipeline.fit(X, y, gmmhmm__lengths=lengths).score(X, lengths) == expected
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline[-1].set_fit_request(lengths=True).set_score_request(lengths=True)
        assert pipeline.fit(X, lengths=lengths).score(X, lengths=lengths) == expected
