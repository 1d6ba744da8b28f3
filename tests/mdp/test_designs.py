"""The default interval on the experiments that people run, each against its known answer."""

import pickle
from functools import partial

import experiments
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

import dialstat
from dialstat import datasets, mdp

NEARLY_ALWAYS = 0.999  # a level at which one seeded log may be asked to cover


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def b_less_a(log, **options):
    return mdp.improve(log, [], discount=1).gain(policy="B", over="A", rng=0, **options)


def holds(log, truth, **options):
    found = b_less_a(log, level=NEARLY_ALWAYS, draws=2000, **options)
    return found.exact and found.low < truth < found.high


def bounds(interval):
    return [interval.low, interval.high]


def welch(frame, unit="dialogue", level=0.95):
    returns = frame.groupby(["action", *{unit, "dialogue"}]).reward.sum()
    means = returns.groupby(["action", unit]).mean()
    return stats.ttest_ind(means["B"], means["A"], equal_var=False).confidence_interval(level)


def test_the_log_reads_and_prints_its_design(rng):
    by_turn = mdp.Log(datasets.world("markov").simulate(50, rng=rng))
    by_dialogue, by_user, ramp = (
        mdp.Log(make(rng).frame)
        for make in (experiments.by_dialogue, experiments.by_user, experiments.ramp)
    )
    assert [log.assigned for log in (by_turn, by_dialogue, by_user)] == ["turn", "dialogue", "user"]
    assert (by_dialogue.drift, ramp.drift) == (None, "ts")
    assert repr(by_user).endswith("; assigned by user)")
    assert repr(ramp).endswith("assigned by dialogue, in shares that drift with ts)")
    assert mdp.Log(by_user.frame, assigned="dialogue").assigned == "dialogue"
    with pytest.raises(dialstat.OptionError, match=r"dialogue \d+ has several actions"):
        mdp.Log(by_turn.frame, assigned="dialogue")
    with pytest.raises(ValueError, match="assigned must be one of"):
        mdp.Log(by_turn.frame, assigned="session")


@pytest.mark.parametrize("form", ["two arms", "three arms", "by user", "outcome", "propensities"])
def test_dialogues_that_keep_one_arm_give_the_t_test(rng, form):
    frame = experiments.by_dialogue(rng, 4000, 2 + (form == "three arms")).frame
    table, options, unit = frame, {}, "dialogue"
    if form == "by user":
        number = frame.groupby("action").cumcount() // 40
        frame = frame.assign(user=frame.action + number.astype(str))
        table, unit = frame[frame.groupby("user").reward.transform("size") == 40], "user"
        frame = table
    elif form == "outcome":
        table = frame.assign(reward=frame.groupby("dialogue").reward.transform("sum"))
        options = {"outcome": "reward"}
    elif form == "propensities":
        table, options = frame.assign(p=0.5), {"propensity": "p"}
    found = b_less_a(mdp.Log(table, **options))
    assert (found.exact, found.method) == (True, "doubly_robust")
    assert bounds(found) == pytest.approx(list(welch(frame, unit)), abs=0.03 * found.width)
    assert found.high < 0
    assert "Exact" in repr(found)


def test_on_arms_the_learner_keeps_to_one_and_a_policy_that_does_not_is_refused(rng):
    frame = experiments.by_dialogue(rng).frame
    log = mdp.Log(frame.assign(opening=frame.index % 8 == 0))
    model = mdp.improve(log, ["opening"], discount=1)
    assert model.policy.action.tolist() == ["A", "A"]
    assert model.gain(level=NEARLY_ALWAYS, draws=2000).low < 0.18 < model.gain().high + 0.05
    assert model.diagnose(rng=0).findings[0] == "The policy is better."
    for policy in (mdp.fit(log, ["opening"], discount=1), {"A": 0.5, "B": 0.5}):
        with pytest.raises(mdp.TooLittleData, match="each dialogue kept one action"):
            model.gain(policy=policy)


def test_on_arms_each_kind_of_dialogue_gets_its_own(rng):
    frame = experiments.by_dialogue(rng).frame
    frame = frame.assign(kind=frame.dialogue % 2, opening=frame.index % 8 == 0)
    frame["reward"] += 0.1 * frame.kind * (frame.action == "B")
    model = mdp.improve(mdp.Log(frame), ["kind", "opening"], discount=1)
    assert model.policy.action.tolist() == ["A", "A", "B", "B"]
    found = model.gain(over="A", level=NEARLY_ALWAYS, draws=2000)
    assert 0 < found.low < 0.22 < found.high


def test_arms_whose_dialogues_are_cut_off(rng):
    frame = experiments.cut_off(rng).frame
    assert holds(mdp.Log(frame, ended="ended"), -0.36)
    assert b_less_a(mdp.Log(frame.drop(columns="ended"))).high < -0.6
    with pytest.raises(mdp.TooLittleData, match="cut off where no other went on"):
        mdp.ab_test(mdp.Log(frame.assign(ended=False), ended="ended"), "A")


def capped(rng, n, n_turns):
    """Each turn earns 1 and is the last of one in five, but the log stops at `n_turns`."""
    lengths = rng.geometric(0.2, n)
    dialogue = np.arange(n).repeat(np.minimum(lengths, n_turns))
    ended = (lengths <= n_turns)[dialogue]
    return pd.DataFrame({"dialogue": dialogue, "reward": 1.0, "ended": ended})


def test_a_log_that_stops_at_a_fixed_turn_is_not_exact(rng):
    frame = capped(rng, 20_000, 12)
    log = mdp.Log(frame.assign(action=rng.choice([*"AB"], len(frame))), ended="ended")
    found = mdp.improve(log, [], discount=1).interval(policy="logged", level=0.999, draws=10_000)
    assert not found.exact
    assert found.low < 5 < found.high < 5.3
    with pytest.raises(mdp.TooLittleData, match="7% of dialogues were cut off"):
        mdp.ab_test(mdp.Log(frame.assign(action=frame.dialogue % 2), ended="ended"), 0)


@pytest.mark.parametrize(
    "form",
    ["order", "text", "unnamed", "no context", "day numbers", "day numbers, unnamed", "rows"],
)
def test_a_ramp_finds_no_win(rng, form):
    frame = experiments.ramp(rng, 30_000, effect=0).frame.drop(columns="dialogue")
    assert frame.groupby("action").reward.mean().diff()["B"] > 0.04
    numbered = frame.assign(day=(frame.ts - frame.ts.min()).dt.days).drop(columns="ts")
    table, options = {
        "order": (frame, {"order": "ts"}),
        "text": (frame.assign(ts=frame.ts.astype(str)), {"context": ["ts"]}),
        "unnamed": (frame, {}),
        "no context": (frame, {"context": []}),
        "day numbers": (numbered, {"context": []}),
        "day numbers, unnamed": (numbered.sort_values("day"), {}),
        "rows": (frame.sort_values("ts").drop(columns="ts"), {}),
    }[form]
    log = mdp.Log(table, dialogue=None, **options)
    found = b_less_a(log)
    assert abs(found.estimate) < 0.02
    assert found.adjusted_for == (log.drift,)
    assert "look random" not in repr(mdp.improve(log, [], discount=1).diagnose(rng=0))


@pytest.mark.parametrize("key", ["action", "reward", "seconds", ["kind", "action"]])
def test_the_rows_of_a_sorted_file_are_no_clock(rng, key):
    frame = experiments.sized((1000, 1000), experiments.normal, (0, 1))(rng).frame
    frame = frame.assign(seconds=frame.reward + rng.normal(size=2000), kind=frame.index % 5)
    frame = frame[
        ["action", "reward", *({"seconds"} & set([key] if type(key) is str else key))]
    ].assign(kind=frame.kind)
    expected, found = (b_less_a(mdp.Log(x, dialogue=None)) for x in (frame, frame.sort_values(key)))
    assert bounds(found) == pytest.approx(bounds(expected), abs=1e-3)


@pytest.mark.parametrize("flags", [0, 2, 3])
def test_causes_that_act_only_together(rng, flags):
    frame, truth, options = experiments.together(rng, flags=flags)
    assert holds(mdp.Log(frame, **options), truth)
    assert b_less_a(mdp.Log(frame, context=[])).low > 0.5
    if flags < 3:  # unnamed, they may also be consequences
        assert holds(mdp.Log(frame), truth)


def test_any_estimator_may_be_a_nuisance_model_and_its_folds_follow_the_seed(rng):
    frame, truth, options = experiments.together(rng, flags=2)
    log, trees = mdp.Log(frame, **options), {"max_iter": 30}
    learners = {
        "propensity_model": HistGradientBoostingClassifier(**trees),
        "outcome_model": HistGradientBoostingRegressor(**trees),
    }
    assert holds(log, truth, **learners)
    model = mdp.improve(log, [], discount=1)
    gain = partial(model.gain, policy="B", over="A")
    assert gain(rng=1, **learners).low == gain(rng=1, **learners).low != gain(rng=2, **learners).low
    assert gain(outcome_model=DummyRegressor()).width > 1.2 * gain().width
    with pytest.raises(TypeError, match="propensity_model must be"):
        gain(propensity_model=DummyRegressor())
    with pytest.raises(ValueError, match="needs the log"):
        pickle.loads(pickle.dumps(model)).gain(**learners)


def test_an_arm_named_in_advance_is_not_learned_and_one_picked_for_leading_is(rng):
    frame = experiments.sized((1000, 1000), experiments.normal, (0, 0.05))(rng).frame
    model = mdp.improve(mdp.Log(frame), [], discount=1)
    assert model.act({}) == "B"
    for named in ("B", {"B": 1}, lambda _: "B"):
        assert bounds(model.gain(policy=named, over="A")) == pytest.approx(welch(frame), abs=1e-9)
    for picked in (None, model.policy, model.act):
        found = model.gain(policy=picked, over="A")
        assert bounds(found) == pytest.approx(welch(frame, level=0.975), abs=1e-9)


def test_context_narrows_the_interval_as_a_regression_does(rng, tmp_path):
    frame, _, options = experiments.covariates(rng)
    expected = smf.ols("reward ~ action + x0", frame).fit().conf_int().loc["action[T.B]"]
    found = b_less_a(mdp.Log(frame, **options))
    assert bounds(found) == pytest.approx(list(expected), abs=0.02 * found.width)
    dialstat.save(mdp.improve(mdp.Log(frame, **options), [], discount=1), tmp_path / "model")
    assert dialstat.load(tmp_path / "model").gain(policy="B", over="A").low == found.low


@pytest.mark.parametrize("method", ["robust", "crossfit"])
def test_adding_a_constant_to_the_outcome_changes_no_gain(rng, method):
    dialogue = np.arange(1000).repeat(rng.integers(3, 11, 1000))
    frame = pd.DataFrame(rng.integers(2, size=(len(dialogue), 2)), columns=["state", "action"])
    score = (frame.state == frame.action).groupby(dialogue).mean() + 0.3 * rng.normal(size=1000)
    plain, shifted = (
        mdp.improve(mdp.Log(frame.assign(dialogue=dialogue), outcome=x), "state", discount=1).gain(
            method=method, rng=0
        )
        for x in (score, score + 500)
    )
    assert bounds(shifted) == pytest.approx(bounds(plain), abs=0.02 * plain.width)


def test_a_long_tutors_log_gets_the_usual_width_with_any_seed():
    world = datasets.world("long tutor")

    def gains(seed, *rngs):
        model = mdp.improve(mdp.Log(world.simulate(2000, rng=seed)), world.features, discount=1)
        return [model.gain(draws=40, rng=rng) for rng in rngs]

    first, second = gains(1003, 0, 1)
    assert bounds(first) == bounds(second)
    assert first.width < 2 * np.median([gains(seed, 0)[0].width for seed in range(3)])


def balancing(rng, n=2000):
    """A hidden position moves with the action, and the dialogue ends once it passes 2."""
    dialogue, position, turns = np.arange(n), np.zeros(n), []
    while len(dialogue):
        action = rng.integers(2, size=len(dialogue))
        turns.append(pd.DataFrame({"dialogue": dialogue, "sign": position > 0, "action": action}))
        position = position + action - 0.5 + 0.3 * rng.normal(size=len(dialogue))
        dialogue, position = dialogue[abs(position) < 2], position[abs(position) < 2]
    return pd.concat(turns).assign(reward=1.0)


def test_no_gain_is_more_than_is_possible(rng):
    frame = balancing(rng)
    logged = (0.95 ** frame.groupby("dialogue").cumcount()).sum() / 2000
    model = mdp.improve(mdp.Log(frame), ["sign"], discount=0.95)
    assert model.policy.action.tolist() == [1, 0]
    with pytest.raises(mdp.TooLittleData, match="outside all that the rewards allow"):
        model.gain(rng=0)
    milder = model.gain(policy=lambda s: {1 - s["sign"]: 0.8, 1 * s["sign"]: 0.2}, rng=0)
    assert 0 < milder.low < milder.high < 20 - logged + 0.25


def troubleshooting():
    """A caller needs one of three fixes, or none helps. The state forgets which were tried."""

    def turn(s, action):
        works, onward = 0.9 * (action == s.need), {"turn": s.turn + 1, "stage": min(s.turn + 1, 2)}
        stays = (1 - works) * 0.9 * (s.turn < 7)
        return [(works, 9, None), (stays, -1, onward), (1 - works - stays, -1, None)]

    needs = zip([0.45, 0.25, 0.15, 0.15], "1230", strict=True)
    starts = [(p, {"stage": 0, "turn": 0, "need": need}) for p, need in needs]
    return datasets.World.of_rules(starts, tuple("123"), turn, ["stage"])


def test_a_policy_that_repeats_a_fix_that_failed():
    world, covered = troubleshooting(), 0
    for seed in range(30):
        model = mdp.improve(mdp.Log(world.simulate(2000, rng=seed)), ["stage"], discount=1)
        found = model.gain(draws=40, rng=0)
        covered += found.low < world.value(model) - world.value() < found.high
    assert covered >= 26  # a coverage of 95% fails this one time in 60


def test_an_old_system_that_seldom_changes_its_action():
    row = experiments.sticky(8, 2000, 20)
    assert (row["Exact"], row["Power"]) == (100, 100)
    assert row["Covers"] >= 80  # a coverage of 95% fails this one time in 400


def test_short_dialogues_and_policies_near_the_logged_one_are_exact(rng):
    world = datasets.world("fixed horizon")
    frame = world.simulate(1000, rng=rng)
    model = mdp.improve(mdp.Log(frame), ["level"], discount=1)
    near = model.gain(policy={"push": 0.6, "stay": 0.4}, level=NEARLY_ALWAYS, draws=2000)
    assert near.exact
    assert near.low < world.process.value([0.6, 0.4], discount=1) - world.value() < near.high
    assert not model.gain().exact
    assert "far too narrow" in repr(model.gain(method="doubly_robust"))
    short = frame[frame.groupby("dialogue").cumcount() < 3]
    assert mdp.improve(mdp.Log(short), ["level"], discount=1).gain().exact


def test_renumbering_the_pupils_of_star_moves_no_bound(data, rng):
    pupils, found = pd.read_csv(data / "star/pupils.csv"), []
    for numbers in (np.arange(20_000), rng.permutation(20_000)):
        frame = pupils.assign(pupil=numbers[pupils.pupil])
        log = mdp.Log(frame, dialogue="pupil", ended="ended", context=["school", "lunch"])
        found.append(mdp.improve(log, ["grade"], discount=1).gain(rng=0))
    assert bounds(found[1]) == pytest.approx(bounds(found[0]), abs=0.05 * found[0].width)


@pytest.mark.parametrize("mean", [0, 5])
def test_noise_does_not_contradict_the_markov_assumption(rng, mean):
    def model(length):
        frame = pd.DataFrame({"dialogue": np.arange(1200) // length})
        frame = frame.assign(action=rng.integers(2, size=1200), reward=rng.normal(mean, size=1200))
        return mdp.improve(mdp.Log(frame), [], discount=1)

    assert model(1).gain(rng=0).markov_p_value is None
    assert "Markov" not in repr(model(1).gain(rng=0))
    alarms = 0
    for noise in (model(8) for _ in range(40)):
        found = noise.diagnose(draws=40, rng=0)
        alarmed = found.gains["robust"].markov_p_value < 0.05
        assert alarmed == ("is not Markov" in repr(found))
        alarms += alarmed
    assert alarms <= 5  # a rate of 5% fails this one time in 70


@pytest.mark.parametrize("level", [0.8, 0.99])
@pytest.mark.parametrize("method", ["robust", "crossfit"])
def test_few_users_get_the_level_asked_for(rng, level, method):
    frame = pd.DataFrame({"user": np.arange(8).repeat(200), "action": "A"})
    frame["reward"] = rng.normal(size=8)[frame.user] + 0.01 * rng.normal(size=1600)
    model = mdp.fit(mdp.Log(frame, dialogue=None), [], discount=1)
    found = model.interval(method=method, level=level, draws=20_000, rng=0)
    low, high = stats.ttest_1samp(frame.groupby("user").reward.mean(), 0).confidence_interval(level)
    if method == "robust":
        assert found.width == pytest.approx(high - low, rel=0.02)
    else:  # which also allows for a user unlike all these, within the logged rewards
        assert found.width >= min(high - low, 0.95 * np.ptp(frame.reward))


def test_rules_and_last_weeks_policy_are_judged_on_raw_values(rng):
    def week():
        frame = pd.DataFrame({"x": rng.random(4000), "action": rng.choice(["A", "B"], 4000)})
        helps = (frame.action == "B") * (2 * frame.x - 1)
        return mdp.Log(frame.assign(reward=helps + 0.1 * rng.normal(size=4000)), dialogue=None)

    def rule(state):
        return "B" if state["x"] > 0.5 else "A"

    old, log = mdp.improve(week(), ["x"], bins=3, discount=1), week()
    grid = np.linspace(0, 1, 3001)
    truth = np.mean([(old.act(x) == "B") * (2 * x - 1) for x in grid])
    for features in (["x"], []):
        judge = mdp.improve(log, features, bins=3, discount=1)
        for policy, gain in [(old, truth), (old.act, truth), (rule, 0.25)]:
            found = judge.gain(policy=policy, over="A", level=NEARLY_ALWAYS, draws=2000)
            assert gain - 0.05 < found.low < gain < found.high < gain + 0.05
    with pytest.raises(KeyError, match="y"):
        judge.gain(policy=lambda state: state["y"])


def test_the_switcher_never_serves_a_policy_that_is_shown_to_lose():
    world = datasets.world("reminders")
    frame, options = world.simulate(4000, rng=0), {"discount": 1, "initial": "own", "rng": 0}
    default, textbook = (
        mdp.ModelSwitcher({"own": ["active"]}, exploration=0, **options, **learner)
        for learner in ({}, {"learner": "fit"})
    )
    default.observe(frame), textbook.observe(frame)
    assert world.value(default.model) > world.value()
    for switcher in (textbook, pickle.loads(pickle.dumps(textbook))):
        assert switcher.model is None
        reminders = [switcher.act({"active": 0}) == "remind" for _ in range(1000)]
        assert np.mean(reminders) == pytest.approx(0.5, abs=0.06)


def test_every_call_learns_with_improve():
    world = datasets.world("reminders")
    log, sets = mdp.Log(world.simulate(3000, rng=1)), {"own": ["active"]}
    options = {"discount": 1, "rng": 0}
    assert set(mdp.compare(log, sets, **options).models["own"].policy.action) == {"wait"}
    assert set(mdp.select_features(log, ["active"], **options).model.policy.action) == {"wait"}
    point = mdp.learning_curve(log, sets, step=3000, **options).to_frame().iloc[0]
    assert point.in_sample_ecr == mdp.improve(log, ["active"], discount=1).in_sample_ecr
