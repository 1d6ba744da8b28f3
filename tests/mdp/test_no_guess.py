"""What does not change a log's meaning changes no result, or else gives a clear error."""

import numpy as np
import pandas as pd
import pytest

import dialstat
from dialstat import datasets, mdp


def turns(seed):
    frame = datasets.world("patience").simulate(400, rng=seed)
    turn = frame.groupby("dialogue").cumcount()
    start = pd.Timestamp("2027-01-01") + pd.to_timedelta(frame.dialogue, "h")
    return frame.assign(timestamp=start + pd.to_timedelta(turn, "s"), user_id=frame.dialogue // 2)


def arms(seed):
    frame = turns(seed)
    kept = frame.groupby("user_id").action.transform("first")
    return frame.assign(action=kept, reward=frame.reward + 0.1 * (kept == "confirm"))


def result(frame, **options):
    model = mdp.improve(mdp.Log(frame, **options), ["noisy"], discount=1)
    gain = model.gain(draws=50, rng=0)
    return [gain.low, gain.high]


def shuffled(frame, rng):
    return frame.iloc[np.argsort(rng.permutation(400)[frame.dialogue], kind="stable")], {}


def renamed(frame, rng):
    numbers = rng.permutation(400)
    ids = {name: [f"k{k}" for k in numbers[frame[name]]] for name in ("dialogue", "user_id")}
    return frame.assign(**ids), {}


def shifted(frame, _):
    ends = ~frame.dialogue.duplicated(keep="last")
    return frame.assign(reward=frame.reward + 500 * ends), {}


def retyped(**types):
    return lambda frame, _: (frame.astype(types), {})


CHANGES = {
    "shuffled dialogues": shuffled,
    "shuffled rows": lambda frame, rng: (frame.sample(frac=1, random_state=rng), {}),
    "newest first": lambda frame, _: (frame[::-1], {}),
    "renamed ids": renamed,
    "renamed columns": lambda frame, _: (
        frame.rename(columns={"dialogue": "call", "user_id": "customerId"}),
        {"dialogue": "call"},
    ),
    "shifted outcome": shifted,
    "floats": retyped(dialogue=float, user_id=float, noisy=float),
    "text": retyped(dialogue=str, user_id=str, noisy=str, reward=str, timestamp=str),
    "others": retyped(dialogue="Int64", user_id="category", noisy=bool, action="category"),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("make", [turns, arms])
@pytest.mark.parametrize("seed", range(2))
def test_the_gain_is_the_same(seed, make, change):
    frame = make(seed)
    changed, options = CHANGES[change](frame, np.random.default_rng(seed))
    assert result(changed, **options) == pytest.approx(result(frame), rel=1e-6)


def test_a_falling_turn_is_sorted_by_unless_that_is_forbidden():
    frame = turns(0).drop(columns="timestamp")
    backwards = frame.assign(turn=frame.groupby("dialogue").cumcount())[::-1]
    assert result(backwards) == pytest.approx(result(frame))
    assert result(backwards, order=False, context=[]) != pytest.approx(result(frame), rel=0.1)
    with pytest.raises(dialstat.OptionError, match="order='step'"):
        mdp.Log(backwards.rename(columns={"turn": "step"}))


def test_customers_count_as_users_do():
    frame = turns(0).assign(user_id=lambda x: x.dialogue % 30)
    assert mdp.Log(frame.rename(columns={"user_id": "customer_id"})).n_users == 30
    assert mdp.Log(frame, context=["user_id"]).n_users == 30
    assert mdp.Log(frame, user=False).n_users == 400
    with pytest.raises(dialstat.OptionError, match="give user='tenant_id'"):
        mdp.Log(frame.rename(columns={"user_id": "tenant_id"}))


def test_an_outcome_with_a_mistyped_id_is_named():
    frame = turns(0).drop(columns="reward")
    scores = pd.Series(1.0, range(400)).rename({7: 7777})
    with pytest.raises(ValueError, match="7777"):
        mdp.Log(frame, outcome=scores)
