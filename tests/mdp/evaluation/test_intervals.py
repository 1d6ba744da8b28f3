import calibration
import numpy as np
import pandas as pd
import pytest
from scenarios import scenario
from scipy import stats

from dialstat import datasets, mdp


@pytest.fixture(scope="module")
def process():
    return datasets.random_process("small effects", 3, rng=1)


@pytest.fixture(scope="module")
def model(process):
    return mdp.fit(mdp.Log(process.simulate(3000, rng=0)), ["state"], discount=0.9)


def test_a_small_part_of_the_calibration_study():
    settings = [calibration.Setting(kind, 12, 100, 0.95) for kind in datasets.KINDS] + [
        calibration.Setting("one action", 4, 100, 1, hardship) for hardship in calibration.HARDSHIPS
    ]
    table = pd.DataFrame([calibration.study(setting, 60) for setting in settings])
    # A coverage of 95% fails each setting one time in 1,300.
    assert table[["value", "gain", "crossfit value"]].min().min() >= 85
    covering = ["value", "gain", "logged", "state values", "crossfit value", "crossfit gain"]
    assert table[covering].mean().min() >= 93
    assert table.paper.mean() < 50
    assert table["width ratio"].median() < 2.5


def test_plentiful_data_and_a_stable_policy_give_the_normal_interval():
    rng = np.random.default_rng(0)
    action = rng.integers(2, size=4000)
    frame = pd.DataFrame(
        {"dialogue": range(4000), "action": action, "reward": action + rng.normal(size=4000)}
    )
    model = mdp.fit(mdp.Log(frame), [], discount=0)
    expected = stats.ttest_1samp(frame.reward[action == 1], 0).confidence_interval()
    for method in ["robust", "crossfit", "dirichlet", "doubly_robust"]:
        interval = model.interval(draws=20_000, method=method, rng=0)
        assert (interval.low, interval.high) == pytest.approx(expected, abs=0.003)


def test_one_outlier_does_not_pull_the_estimate_toward_the_logged_policy():
    action = np.arange(20_000) % 4
    frame = pd.DataFrame(
        {"dialogue": range(20_000), "action": action, "reward": 1.0 * (action == 0)}
    )
    frame.loc[1, "reward"] = -500
    interval = mdp.fit(mdp.Log(frame), [], discount=1).interval(rng=0)
    assert interval.estimate == pytest.approx(1, abs=0.02)


def test_repeating_a_users_dialogue_adds_no_certainty():
    once = pd.DataFrame(
        {"user": range(100), "action": 0, "reward": np.random.default_rng(0).normal(size=100)}
    )
    frames = [once, pd.concat([once] * 9, ignore_index=True)]
    logs = [mdp.Log(frame.assign(dialogue=frame.index), user="user") for frame in frames]
    widths = [mdp.fit(log, [], discount=1).interval(draws=9000, rng=0).width for log in logs]
    assert widths[1] == pytest.approx(widths[0], rel=0.07)


@pytest.mark.parametrize("method", ["robust", "crossfit", "dirichlet", "doubly_robust"])
def test_every_form_of_a_supplied_policy(process, model, method):
    def interval(policy):
        return model.interval(policy=policy, method=method, rng=0)

    table = pd.DataFrame({"state": [2, 0, 1], "action": ["a", "b", "a"]})
    chances = np.eye(4)[[1, 0, 0]]
    by_state = table.set_index("state")
    forms = [
        table,
        by_state,
        by_state.action,
        {0: "b", 1: "a", 2: "a"},
        list("baa"),
        chances,
        lambda s: "ba"[s["state"] > 0],
    ]
    assert len({interval(form).low for form in forms}) == 1
    assert interval(table).low < process.value(chances, discount=0.9) < interval(table).high
    assert interval("c").low == interval(list("ccc")).low

    mixed, chances = {"a": 0.2, "d": 0.8}, np.tile([0.2, 0, 0, 0.8], (3, 1))
    table = pd.DataFrame(
        {"state": [0, 0, 1, 1, 2, 2], "action": list("adadad"), "probability": [0.2, 0.8] * 3}
    )
    assert len({interval(form).low for form in [mixed, lambda _: mixed, chances, table]}) == 1
    assert interval(mixed).low < process.value(chances, discount=0.9) < interval(mixed).high


def test_the_models_own_policy_is_cross_fitted_however_it_comes_back():
    frame = datasets.random_process("no effect", 12, rng=0).simulate(100, rng=0)
    model, twin = (mdp.fit(mdp.Log(frame), ["state"], discount=0.95) for _ in range(2))
    expected = model.interval(rng=0)
    for policy in [model, twin, model.policy, model.act, model.policy.action.to_numpy()]:
        assert model.interval(policy=policy, rng=0).low == expected.low
    assert expected.high < model.in_sample_ecr


def test_a_model_from_another_log_is_fixed_in_advance(process, model):
    other = mdp.fit(mdp.Log(process.simulate(8, rng=5)), ["state"], discount=0.9)
    assert model.interval(policy=other, rng=0).low == model.interval(policy=other.policy, rng=0).low


def test_gains_are_paired(process, model):
    assert model.gain(policy="a", over="a", rng=0).width == 0
    gain, truth = (
        model.gain(rng=0),
        process.value(model, discount=0.9) - process.value(discount=0.9),
    )
    assert 0 < gain.low < truth < gain.high
    assert model.gain(draws=10_000, rng=0).width < model.interval(draws=10_000, rng=0).width


def test_an_undiscounted_loop_may_or_may_not_have_a_way_out():
    turns = {"action": ["stay"] * 4 + ["leave"], "reward": [0, 0, 0, 0, -5]}
    frame = pd.concat(pd.DataFrame(turns).assign(dialogue=i) for i in range(50))
    model = mdp.fit(mdp.Log(frame), [], discount=1)
    interval, gain = (call(method="crossfit", rng=0) for call in (model.interval, model.gain))
    assert (interval.low, interval.high, gain.low, gain.high) == pytest.approx((-5, 0, 0, 5))


def test_each_states_value(process, model):
    table, truth = model.state_intervals(rng=0), process.state_values(model, discount=0.9)
    assert ((table.low < truth) & (truth < table.high)).all()


def test_extra_features_mend_a_state_that_is_not_markov():
    process = scenario("user type, large gain")
    model = mdp.fit(mdp.Log(process.simulate(20_000, rng=0)), ["stage"], discount=0.95)
    truth = process.value(model, discount=0.95)
    mended = model.interval(method="crossfit", extra_features=["extra"], rng=0)
    robust = model.interval(rng=0)
    assert mended.low < truth < mended.high < robust.markov.low
    assert robust.low < truth < robust.high


def test_uncertainty_points_to_the_noisy_row():
    rng, n = np.random.default_rng(0), 2000
    noise = np.tile([1, 3], n) * rng.normal(size=2 * n)
    frame = pd.DataFrame(
        {"dialogue": np.arange(2 * n) // 2, "s": [0, 1] * n, "action": "go", "reward": noise}
    )
    table = mdp.fit(mdp.Log(frame), ["s"], discount=0.5).uncertainty(rng=0)
    assert table.s.tolist() == [1, 0]
    assert table.share.tolist() == pytest.approx([2.25 / 3.25, 1 / 3.25], abs=0.03)


@pytest.mark.parametrize("method", ["robust", "crossfit", "dirichlet", "doubly_robust"])
def test_one_dialogue_or_one_user_gets_no_interval(process, method):
    for each in [1, 30]:
        log = mdp.Log(process.simulate(1, dialogues_per_user=each, rng=0), user="user")
        with pytest.raises(mdp.TooLittleData, match="but the log has 1"):
            mdp.fit(log, ["state"], discount=0.9).interval(method=method)


def test_fractional_counts_point_to_the_papers_method():
    model = mdp.from_counts([[[9.5, 9], [0, 0]]], start=0, rewards=[[1], [0]], discount=0.9)
    with pytest.raises(ValueError, match="method='dirichlet'"):
        model.interval()
    assert model.interval(method="dirichlet", rng=0).width > 0


def test_vast_counts_are_split_without_being_listed():
    model = mdp.from_counts(
        [[[0, 3e12, 1e12], [0] * 3, [0] * 3]], start=0, arrival_rewards=[0, 1, 0], discount=1
    )
    assert model.interval(draws=9000, rng=0).width == pytest.approx(
        3.92 * (3 / 16 / 4e12) ** 0.5, rel=0.05
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"level": 95}, "level must be"),
        ({"level": 0.999, "draws": 100}, "use at least 2000"),
        ({"method": "paper"}, "method must be one of 'crossfit', 'dirichlet'"),
        ({"policy": "e"}, "not a logged action"),
        ({"policy": {0: "a"}}, "cannot judge policy"),
        ({"policy": lambda _: {"a": 0.5}}, "must sum to 1"),
        ({"policy": ["a"]}, r"must have shape \(3,\)"),
        ({"extra_features": ["stat"]}, "did you mean 'state'"),
    ],
)
def test_bad_requests(model, options, message):
    with pytest.raises(ValueError, match=message):
        model.interval(**options)


def test_an_interval_from_ones_own_draws():
    found = mdp.Interval.of(range(101), 0.9, "mine")
    assert (found.low, found.estimate, found.high) == pytest.approx((5, 50, 95))
    for draws in [], [1, np.nan]:
        with pytest.raises(ValueError, match="only finite numbers"):
            mdp.Interval.of(draws, 0.9, "mine")
    with pytest.raises(ValueError, match="level must be"):
        mdp.Interval.of([1, 2], 90, "mine")
