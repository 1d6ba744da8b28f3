import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import twins
import worlds
from scipy import stats

import dialstat
from dialstat import datasets, mdp
from dialstat.mdp.evaluation import _scores
from dialstat.mdp.evaluation.extrapolation import _finer_states, _later_orders
from dialstat.mdp.learning._advantages import advantages_of


def fitted(name, n, learn=mdp.fit, seed=0, **options):
    world = datasets.world(name)
    frame = world.simulate(n, propensity="propensity" in options, rng=seed)
    model = learn(mdp.Log(frame, **options), world.features, discount=world.discount)
    return model, world.value(model), world.value(model) - world.value()


def holds(interval, truth):
    return interval.low <= truth <= interval.high


@pytest.mark.parametrize("name", ["teaching", "reminders", "no trace", "confidence"])
def test_a_harmful_policy_that_the_markov_model_approves(name):
    model, value, gain = fitted(name, 2000, context=list(datasets.world(name).context))
    found = model.gain(rng=0)
    assert gain < 0 < found.markov.low
    assert found.markov_p_value < 0.001 or found.adjusted_for == ("confidence",)
    assert holds(found, gain)
    assert holds(model.interval(rng=0), value)
    assert found.low < 0


@pytest.mark.parametrize(("name", "part"), [("fixed horizon", "turn"), ("habit", "last action")])
def test_the_turn_and_the_last_action_join_the_state_where_they_matter(name, part):
    logs = [fitted(name, 2000, mdp.improve, seed, propensity="propensity") for seed in range(60)]
    found = [(model.gain(draws=50, rng=0), gain) for model, _, gain in logs]
    assert all(f"the {part}" in gain.added_to_state[0] for gain, _ in found if not gain.exact)
    assert sum(holds(*pair) for pair in found) >= 52  # a coverage of 95% fails this one time in 350
    assert np.median([gain.width for gain, _ in found]) < 0.6


def test_an_action_that_palls_as_it_is_repeated():
    model, value, gain = fitted("variety", 2000)
    assert gain < 0 < model.gain(method="crossfit", rng=0).low
    assert holds(model.gain(rng=0), gain)
    assert holds(model.interval(rng=0), value)


@pytest.mark.parametrize("name", ["novelty", "variety"])
def test_effects_that_do_not_add_up_need_the_counts(name, monkeypatch):
    def n_held():
        logs = (fitted(name, 3000, mdp.improve, seed) for seed in range(20))
        return sum(holds(model.gain(draws=200, rng=0), gain) for model, _, gain in logs)

    assert n_held() >= 16  # a coverage of 95% fails this one time in 400
    monkeypatch.setattr(_finer_states, "MOST_PARTS", 0)
    assert n_held() <= 15  # a coverage of 50% fails this one time in 170


def test_the_costly_choice_is_counted_where_it_depends_on_the_state():
    model, _, gain = fitted("wrong move", 2000, mdp.improve)
    costly = _finer_states._counted(model._experience, 1.0)["the number of costly choices"]
    assert model.actions[1] == "shortcut"
    assert costly[0].tolist() == [False, True]
    assert holds(model.gain(rng=0), gain)


def test_history_seldom_raises_a_false_positive():
    gains = (fitted("markov", 200, seed=seed)[0].gain(draws=50, rng=0) for seed in range(200))
    # A rate of 5% fails this one time in 170.
    assert sum(gain.markov_p_value < 0.05 for gain in gains) <= 18


def test_noise_in_many_states_seldom_passes_for_costly_choices():
    def p_value(seed):
        rng, sizes = np.random.default_rng(seed), {"state": 200, "action": 4, "reward": 3}
        frame = pd.DataFrame({name: rng.integers(k, size=10_000) for name, k in sizes.items()})
        model = mdp.fit(mdp.Log(frame.assign(dialogue=frame.index // 20)), ["state"], discount=0.9)
        return advantages_of(model._experience, 0.9).hidden_effects_p_value()

    assert sum(p_value(seed) < 0.05 for seed in range(40)) <= 6  # 5% fails this one time in 290


def test_it_says_what_it_added_and_how_much_it_assumed():
    hidden, markov = (fitted(name, 3000)[0].gain(rng=0) for name in ("no trace", "markov"))
    assert not hidden.exact
    assert "the uses of 'offer'" in hidden.added_to_state
    assert markov.assumed < 0.3 < 0.7 < hidden.assumed < 1
    assert f"{hidden.assumed:.0%} of the width is assumption" in repr(hidden)


def test_a_small_part_of_the_study_of_worlds():
    table = pd.concat(worlds.study(name, 300, 12) for name in ["markov", "patience", "expertise"])
    assert min(table.value.mean(), table.gain.mean()) >= 0.9
    assert table["harm approved"].sum() == 0


@pytest.mark.parametrize(("name", "n"), [("markov", 1500), ("confidence", 1500)])
def test_the_numpy_twins_give_the_same_intervals(name, n):
    world, rng = datasets.world(name), np.random.default_rng(0)
    frame = world.simulate(n, propensity=True, rng=0)
    model = mdp.fit(mdp.Log(frame, propensity="propensity"), world.features, discount=0.95)
    ours = model.interval(draws=8000, rng=0)
    bounds, markov = twins.Twin(frame, world.features, 0.95).robust(8000, rng)
    assert ours.added_to_state == ()
    for found, theirs in [(ours.markov, np.quantile(markov, [0.025, 0.975])), (ours, bounds)]:
        assert [found.low, found.high] == pytest.approx(theirs, abs=0.07 * found.width)


def test_the_twins_import_nothing_of_what_they_check():
    assert not re.search(r"(?m)^\s*(from|import) dialstat", Path(twins.__file__).read_text())


@pytest.mark.parametrize("ratio", [-0.3, 0, 0.3, 0.5])
def test_the_later_orders_hold_those_of_a_geometric_series(ratio):
    orders, nothing = np.array([2, 2 * ratio]), np.float64(0)
    found = _later_orders.with_later_orders(nothing, nothing, orders, np.zeros(2), False)
    assert abs(found.value - 2 * ratio / (1 - ratio)) < 1.96 * found.assumption
    assert found.lasting == found.assumption


def test_each_states_value_where_the_state_hides_something():
    model, _, _ = fitted("no trace", 4000)
    # Taking over after t turns inherits t / 2 offers, and t is 9 on average. A quarter of the
    # turns on topic 0 are first turns, and none on the others is.
    truth = 0.3 * 10 - 0.6 * (9 + 4.5 * np.array([0.75 * 10 / 9, 10 / 9, 10 / 9]))
    table, markov = (model.state_intervals(method=m, rng=0) for m in ("robust", "crossfit"))
    assert set(model.policy.action) == {"offer"}
    assert ((table.low < truth) & (truth < table.high)).all()
    assert (markov.low > truth).all()


def test_an_undecided_result_shows_the_markov_one():
    model, _, _ = fitted("markov", 15)
    gain = model.gain(rng=0)
    assert gain.undecided
    assert "Markov assumption would give" in repr(gain)
    assert "does not contradict" in gain._repr_html_()
    assert "Markov" not in repr(fitted("markov", 500)[0].gain(rng=0))


def test_it_stays_within_the_possible_returns():
    rng = np.random.default_rng(0)
    action = rng.integers(2, size=200)
    frame = pd.DataFrame({"dialogue": np.arange(200) // 10, "action": action, "reward": action})
    model = mdp.fit(mdp.Log(frame), [], discount=1)
    assert model.possible_returns == (0, 10)
    assert model.interval(rng=0).high == 10
    assert model.interval(policy=0, rng=0).low == 0


def one_step(counts, wins):
    rows = [
        (action, 1.0 * (i < won))
        for (action, n), won in zip(counts.items(), wins, strict=True)
        for i in range(n)
    ]
    log = mdp.Log(pd.DataFrame(rows, columns=["action", "reward"]), dialogue=None)
    return mdp.fit(log, [], discount=1)


@pytest.mark.parametrize("method", ["robust", "crossfit"])
def test_an_action_that_never_lost_gets_the_exact_bound(method):
    model = one_step({"old": 1000, "new": 40}, [950, 40])
    exact = stats.binomtest(40, 40).proportion_ci().low
    found = model.interval(method=method, policy="new", draws=20_000, rng=0)
    assert found.low == pytest.approx(exact, abs=0.01)
    assert model.gain(method=method, rng=0).undecided


def test_two_actions_with_one_rare_rate():
    row = worlds.one_step((9700, 300), (0.0046, 0.0046), 300)
    assert min(row["Value"], row["Gain"]) >= 93  # a coverage of 95% fails each one time in 20
    assert row["A gain claimed"] <= 2.5
    assert row["Width ratio"] <= 1.2


def test_the_doubly_robust_score_is_the_textbook_recursion(monkeypatch):
    """With weights that are normalised in each turn (Thomas and Brunskill, 2016)."""
    monkeypatch.setattr(_scores, "FEW_FOLLOWERS", 0)
    frame, rng = datasets.world("fixed horizon").simulate(50, rng=0), np.random.default_rng(0)
    data = mdp.fit(mdp.Log(frame), [], discount=0.5)._data
    ratio, q, v = rng.uniform(0.5, 1.5, (3, 50, 8))
    weights = ratio.cumprod(axis=1) / ratio.cumprod(axis=1).sum(axis=0)
    errors = frame.reward.to_numpy().reshape(50, 8) + 0.5 * np.c_[v[:, 1:], np.zeros(50)] - q
    expected = v[:, 0].mean() + (0.5 ** np.arange(8) * weights * errors).sum()
    found, _ = _scores.doubly_robust(data, 0.5, ratio.ravel(), q.ravel(), v.ravel())
    assert found.value == pytest.approx(expected, rel=1e-12)


def test_counts_cannot_be_judged_without_the_markov_assumption():
    model = mdp.from_counts([[[50, 30], [0, 0]]], start=0, rewards=[[1], [0]], discount=0.9)
    assert model.interval(rng=0).method == "crossfit"
    with pytest.raises(ValueError, match="needs a log's dialogues"):
        model.interval(method="robust")


def test_threads_and_saving_change_no_bit(tmp_path):
    model, _, _ = fitted("confidence", 300, mdp.improve)
    dialstat.save(model, tmp_path / "model")
    expected = model.gain(rng=0, n_threads=1)
    for found in (model.gain(rng=0, n_threads=3), dialstat.load(tmp_path / "model").gain(rng=0)):
        assert (found.samples == expected.samples).all()
        assert found.notes == expected.notes != ()


def test_parts_taken_up_by_chance_do_not_thin_out_many_states(monkeypatch):
    process = datasets.random_process("sparse", 300, rng=1)
    world = datasets.World(process, ["state"], 0.95, np.full((300, 4), 0.25))
    log = mdp.Log(world.simulate(3000, rng=0))
    model = mdp.fit(log, ["state"], discount=0.95)
    monkeypatch.setattr(_finer_states, "SIGNIFICANCE", np.inf)
    found = model.gain(draws=50)
    assert holds(found, world.value(model) - world.value())
    monkeypatch.setattr(_finer_states, "MOST_STATES", np.inf)
    assert found.width < 0.85 * mdp.fit(log, ["state"], discount=0.95).gain(draws=50).width
