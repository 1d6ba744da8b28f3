from collections import Counter
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
import trees

from dialstat import datasets, mdp


def improved(name, n=2000, seed=0):
    world = datasets.world(name)
    log = mdp.Log(world.simulate(n, rng=seed), context=list(world.context))
    return world, mdp.improve(log, world.features, discount=world.discount)


@pytest.mark.parametrize("name", ["trust", "variety", "habit", "escalation"])
def test_the_gain_at_a_share_is_right_whatever_the_state_hides(name):
    world, fixed = improved(name, seed=1)
    found = improved(name, 15_000)[1].gain(policy=fixed, share=0.2, level=0.998)
    assert found.exact
    assert found.low < world.value(fixed, share=0.2) - world.value() < found.high
    assert found.width < 0.35


def test_it_is_the_mean_of_the_textbook_score():
    """Kennedy's (2019) weights, with a constant for a baseline."""
    frame = datasets.world("fixed horizon").simulate(20_000, propensity=True, rng=0)
    by_dialogue = partial(pd.Series.groupby, by=frame.dialogue)
    weights = by_dialogue(0.7 + 0.3 * (frame.action == "stay") / frame.propensity).cumprod()
    centred = frame.reward - frame.reward.groupby(frame.index % 8).transform("mean")
    scores = by_dialogue((weights - 1) * centred).sum()
    model = mdp.fit(mdp.Log(frame, propensity="propensity"), ["level"], discount=1)
    found = model.gain(policy="stay", share=0.3)
    assert found.estimate == pytest.approx(scores.mean(), abs=3 * scores.sem())
    assert found.width < 4 * scores.sem()


def test_with_one_decision_the_gain_is_in_proportion_and_the_whole_switch_is_the_step():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"action": rng.choice(["a", "b"], 4000)})
    frame["reward"] = rng.normal(0.3 * (frame.action == "b"))
    model = mdp.improve(mdp.Log(frame, dialogue=None), [], discount=1)
    whole, part = model.gain(), model.gain(share=0.4)
    assert (part.low, part.high) == pytest.approx((0.4 * whole.low, 0.4 * whole.high), rel=0.01)
    assert model.gain(share=0).estimate == 0
    step = model.rollout()
    assert (step.share, step.certified, step.gain.low) == (1, True, whole.low)


def test_more_data_certify_a_larger_step():
    small, large = (improved("last straw", n)[1].rollout() for n in (400, 20_000))
    assert small.share < large.share
    assert large.certified
    assert all(gain.exact for gain in large.gains.values())
    assert large.to_frame().query("chosen").share.tolist() == [large.share]


def test_a_harmful_policy_gets_no_step():
    step = improved("reminders")[1].rollout(policy="remind")
    assert not step.certified
    assert "worse" in repr(step)


def test_a_small_part_of_the_study():
    names = ["teaching", "trust", "novelty", "habit", "haggling"]
    table = pd.concat(trees.study(name, 500, 6) for name in names)
    assert table["step covers"].sum() >= 52  # of 60; a coverage of 95% fails one time in 350
    assert table["step harm"].sum() <= 5  # a rate of 2.5% fails this one time in 260


def test_an_undecided_switch_is_offered_a_step_and_a_test():
    assert improved("markov")[1].diagnose(rng=0).rollout is None
    found = improved("engagement", 1500)[1].diagnose(rng=0)
    assert found.gains["robust"].undecided
    assert found.rollout.verdict in found.findings
    assert f"{found.experiment.per_arm:,} users in each arm" in repr(found)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"share": 20}, "share"), ({"share": 0.2, "method": "crossfit"}, "robust")],
)
def test_a_share_that_cannot_be_judged(options, message):
    with pytest.raises(ValueError, match=message):
        improved("markov", 100)[1].gain(**options)


@pytest.mark.parametrize("old", ["b", {"a": 0.25, "b": 0.75}])
def test_an_action_is_served_as_often_as_its_propensity_says(old):
    frame = pd.DataFrame({"action": list("abc") * 20, "reward": [0, 0, 1] * 20})
    model, rng = (
        mdp.improve(mdp.Log(frame, dialogue=None), [], discount=1),
        np.random.default_rng(0),
    )
    served = Counter(
        model.serve({}, old=old, share=0.25, exploration=0.3, rng=rng) for _ in range(5000)
    )
    chances = {choice.action: choice.propensity for choice in served}
    assert chances["c"] == pytest.approx(0.1 + 0.7 * 0.25)
    assert sum(chances.values()) == pytest.approx(1)
    for choice, n in served.items():
        assert n / 5000 == pytest.approx(choice.propensity, abs=0.028)  # 4 standard errors


@pytest.mark.parametrize(
    ("state", "options", "message"),
    [
        (0, {"share": 0.5}, "old="),
        (99, {}, "old="),
        (0, {"old": "d"}, "not a logged action"),
        (0, {"old": {"a": 0.5}}, "sum to 1"),
        (0, {"rng": 0}, "same coin"),
    ],
)
def test_serving_never_guesses(state, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        improved("markov", 100)[1].serve(state, **options)


def test_the_served_log_goes_straight_back():
    """The old system goes by a column that the new log lacks. The propensities allow for it."""
    (world, model), rng = improved("confidence"), np.random.default_rng(0)
    serve = partial(model.serve, share=0.3, exploration=0.2, rng=rng)
    frame = world.simulate(3000, serve=serve, rng=1).drop(columns="confidence")
    later = mdp.improve(mdp.Log(frame, propensity="propensity"), ["easy"], discount=0.95)
    value = later.interval(policy=model, level=0.998)
    assert value.low < world.value(model) < value.high
    assert later.policy.action.tolist() == model.policy.action.tolist()


def test_any_model_predicts_for_a_table():
    frame = datasets.world("confidence").simulate(300, rng=0)
    model = mdp.fit(mdp.Log(frame), ["easy", "confidence"], discount=0.9, bins=4)
    expected = [model.act(row) for row in frame.to_dict("records")]
    assert model.predict(frame).tolist() == expected
    assert model.predict(pl.from_pandas(frame[["confidence", "easy"]])).tolist() == expected
    assert model.predict(frame[::-1].astype({"easy": str})).tolist() == expected[::-1]
    assert model.predict(frame[:0]).empty
    unseen = pd.DataFrame({"easy": [7, 1], "confidence": [1, np.nan]})
    assert model.predict(unseen, fallback="ask").tolist() == ["ask", "ask"]
    with pytest.raises(ValueError, match=r"'easy': .*7.*fallback="):
        model.predict(unseen)
