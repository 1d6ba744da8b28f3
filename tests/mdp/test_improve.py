import numpy as np
import pandas as pd
import pytest

from dialstat import datasets, mdp


@pytest.mark.parametrize("name", ["teaching", "patience", "reminders", "no trace", "confidence"])
def test_it_finds_the_best_policy_where_fit_does_not(name):
    world = datasets.world(name)
    log = mdp.Log(world.simulate(3000, rng=1), context=list(world.context))
    fit, improve = (f(log, world.features, discount=world.discount) for f in (mdp.fit, mdp.improve))
    assert world.value(fit) < world.value(improve) == pytest.approx(world.best_value)


def test_it_keeps_up_with_fit_where_the_state_is_markov():
    world, gains = datasets.world("markov"), np.zeros(2)
    for seed in range(30):
        log = mdp.Log(world.simulate(200, rng=seed))
        models = [f(log, ["state"], discount=0.95) for f in (mdp.fit, mdp.improve)]
        gains += [world.value(model) - world.value() for model in models]
    assert gains[1] > 0.9 * gains[0]


def test_its_interval_allows_for_its_having_been_learned():
    """Actions are drawn after the fact, so nothing is to gain; rewards follow the dialogue."""
    estimates, claims = [], 0
    for seed in range(25):
        rng = np.random.default_rng(seed)
        frame = datasets.world("expertise").simulate(300, rng=rng)
        frame = frame.assign(
            s=rng.integers(12, size=len(frame)), action=rng.permutation(frame.action)
        )
        gain = mdp.improve(mdp.Log(frame, context=[]), ["s"], discount=1).gain(draws=200, rng=rng)
        estimates.append(gain.estimate / gain.width * 4)
        claims += gain.low > 0
    assert claims <= 1
    assert abs(np.mean(estimates)) < 0.5


@pytest.fixture(scope="module")
def log():
    rows = [("x", "a", 1)] * 20 + [("x", "b", 2)] * 20 + [("x", "c", 9)] * 3 + [("y", "a", 0)] * 2
    frame = pd.DataFrame([*rows, ("y", "b", 5)], columns=["s", "action", "reward"])
    return mdp.Log(frame, dialogue=None)


def test_an_action_needs_its_least_count(log):
    assert mdp.improve(log, "s", discount=1).policy.action.tolist() == ["b", "a"]
    assert mdp.improve(log, "s", discount=1, least_count=1).policy.action.tolist() == ["c", "b"]


@pytest.mark.parametrize(
    "allowed",
    [
        {"x": ["a"]},
        {"x": "a"},
        lambda state: ["a"] if state["s"] == "x" else ["a", "b"],
        pd.DataFrame({"s": ["x"], "action": ["a"]}),
    ],
)
def test_allowed_actions(log, allowed):
    model = mdp.improve(log, "s", discount=1, allowed=allowed, least_count=1)
    assert model.policy.action.tolist() == ["a", "b"]


@pytest.mark.parametrize(
    ("allowed", "message"),
    [
        (["d"], "not a logged action"),
        (["c"], "ever logged in {'s': 'y'}"),
        ({"z": ["a"]}, "no key"),
    ],
)
def test_bad_allowed_actions(log, allowed, message):
    with pytest.raises(ValueError, match=message):
        mdp.improve(log, "s", discount=1, allowed=allowed)


def test_a_loop_that_seems_to_pay_for_ever_is_no_obstacle():
    rows = {"dialogue": np.arange(40) // 2, "action": ["stay", "leave"] * 20, "reward": [1, 5] * 20}
    log = mdp.Log(pd.DataFrame(rows))
    with pytest.raises(mdp.UnboundedError):
        mdp.fit(log, [], discount=1)
    assert np.isfinite(mdp.improve(log, [], discount=1).in_sample_ecr)


def test_a_table_may_not_go_by_a_column_that_the_state_lacks():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(2, size=(400, 2)), columns=["x", "minor"])
    frame["action"] = rng.choice(["help", "sell"], 400)
    log = mdp.Log(frame.assign(reward=frame["action"] == "sell"), dialogue=None)
    table = pd.DataFrame({"x": [0, 0, 1, 1], "minor": [0, 1] * 2, "action": ["sell", "help"] * 2})
    with pytest.raises(ValueError, match="allowed: the table goes by the log's column 'minor'"):
        mdp.improve(log, ["x"], discount=1, allowed=table)  # or it would sell to minors
    model = mdp.improve(log, ["x"], discount=1, allowed=table.rename(columns={"minor": "note"}))
    with pytest.raises(ValueError, match="policy: the table goes by the log's column 'minor'"):
        model.gain(policy=table[::2])
    with pytest.raises(ValueError, match=r"2 rows for the state \{'x': 0\}"):
        model.gain(policy=table.drop(columns="minor"))
    found = model.interval(policy=table, extra_features=["minor"])
    assert found.low < 1 - frame["minor"].mean() < found.high
