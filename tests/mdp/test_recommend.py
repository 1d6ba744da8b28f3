import numpy as np
import pandas as pd
import pytest
from pages import Page
from scipy import stats

from dialstat import datasets, mdp


def choices(n=1200, effect=1.0, seed=0):
    """Simulated: "new" earns `effect` more on the web, half that less by phone, and costs more."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"action": rng.choice(["old", "new"], n), "cue": rng.normal(size=n)})
    frame["channel"] = rng.choice(["web", "phone"], n, p=[0.7, 0.3])
    new = frame["action"] == "new"
    frame["reward"] = effect * new * np.where(frame.channel == "web", 1, -0.5) + rng.normal(size=n)
    return frame.assign(cost=2 * new + rng.normal(size=n))


def blind(frame, **options):
    return mdp.improve(mdp.Log(frame, dialogue=None, **options), [], discount=1)


def text(result):
    return Page(mdp.html_report(result)).text


@pytest.fixture(scope="module")
def novelty():
    frame = datasets.world("novelty").simulate(1500, rng=0)
    frame["cost"] = -3 * frame["reward"]
    return mdp.improve(mdp.Log(frame, context=[]), ["stuck"], discount=1)


def test_guardrails_and_segments_of_one_action_over_another_are_the_ab_tests():
    model, asked = blind(choices()), {"metrics": "cost", "by": "channel"}
    found = mdp.recommend(model, policy="new", over="old", level=0.97, **asked)
    # It has one comparison more, so that the level of each is the same.
    test = mdp.ab_test(mdp.Log(choices(), dialogue=None), "old", level=1 - 0.03 * 6 / 5, **asked)
    names = ["metric", "segment", "difference", "low", "high", "verdict"]
    expected = test.to_frame()[names][1:].reset_index(drop=True)
    pd.testing.assert_frame_equal(found.to_frame()[names], expected, rtol=1e-3)
    assert found.decision == "switch"
    assert found.cautions == [
        "But it raises 'cost' and lowers 'reward' where 'channel' is 'phone'."
    ]
    assert found.next_steps[0].startswith("If you can accept")
    assert "all 5 ranges are right at once" in text(found)


def test_a_guardrail_is_judged_at_the_share(novelty):
    found = mdp.recommend(novelty, metrics="cost", share=0.1)
    gain, (cost,) = novelty.gain(share=0.1), found.to_frame().itertuples()
    assert (found.gain.low, found.gain.high) == (gain.low, gain.high)
    assert (cost.low, cost.high) == pytest.approx((-3 * gain.high, -3 * gain.low))


def test_an_undecided_switch_becomes_the_step_that_the_log_certifies():
    world = datasets.world("reminders")
    frame = world.simulate(2000, rng=3).assign(twice=lambda x: 2 * x["reward"])
    model = mdp.improve(mdp.Log(frame, context=[]), world.features, discount=1)
    found, step = mdp.recommend(model, metrics="twice", rng=0), model.rollout()
    assert found.whole.undecided
    assert (found.decision, found.share, found.gain.low) == ("roll out", step.share, step.gain.low)
    assert found.to_frame()["difference"][0] == pytest.approx(2 * step.gain.estimate)
    assert found.experiment == model.diagnose(rng=0).experiment
    page = text(found)
    order = ["is better at", "What does the policy do", "extrapolated", "recommended:", "twice Old"]
    order += [f"turn the policy on at {step.share:.0%} of turns", "Run an A/B test"]
    assert sorted(order, key=page.index) == order
    harmful = mdp.recommend(model, policy="remind")
    assert world.value(model) > world.value()
    assert harmful.decision == "keep"
    assert "Do not switch. Keep" in text(harmful)


def test_a_tree_that_fits_noise_does_not_flatter_its_segments_and_guardrails():
    """Intervals that hold fail this for under one seed in 1,000. Uncorrected ones mostly miss."""
    rng, misses, runs = np.random.default_rng(0), 0, 30
    for _ in range(runs):
        frame = pd.DataFrame(rng.integers([60, 2, 2], size=(1200, 3)), columns=["k", "action", "g"])
        effects = np.linspace(-0.5, 0.5, 60)
        frame["reward"] = effects[frame["k"]] * frame["action"] + rng.normal(size=1200)
        frame["kind"] = pd.Categorical(rng.permutation(60)[frame["k"]])
        log = mdp.Log(frame.assign(cost=-frame["reward"]), dialogue=None, context=[])
        model = mdp.policy_tree(log, ["kind"], discount=1, max_depth=1, n_threads=1)
        kinds = frame.drop_duplicates("k")
        gain = np.mean(effects[kinds["k"]] * (model.predict(kinds) - 0.5))
        found = mdp.recommend(model, metrics="cost", by="g").to_frame()
        truth = np.where(found["metric"] == "cost", -gain, gain)
        misses += ((truth < found["low"]) | (found["high"] < truth)).any()
    assert misses <= stats.binom.isf(0.001, runs, 0.05)


def test_a_trees_guardrail_owes_nothing_to_the_rewards_scale():
    def cost(scale):
        frame = choices(effect=0.5).assign(reward=lambda x: scale * x["reward"])
        log = mdp.Log(frame, dialogue=None, context=[])
        model = mdp.policy_tree(log, ["cue", "channel"], discount=1)
        return mdp.recommend(model, metrics="cost").to_frame()[["low", "high"]].to_numpy()

    assert cost(1024) == pytest.approx(cost(1))


def test_a_dialogues_own_result_is_not_discounted():
    frame = datasets.world("markov").simulate(200, rng=0).assign(won=lambda x: x["dialogue"] % 2)
    model = mdp.improve(mdp.Log(frame), ["state"], discount=0.5)
    assert mdp.recommend(model, metrics="won").to_frame()["old_mean"][0] == pytest.approx(0.5)


def test_after_a_search_only_the_other_users_judge():
    log = mdp.Log(choices(), dialogue=None, context=[])
    found = mdp.recommend(
        mdp.select_features(log, ["channel"], discount=1, rng=0).model, by="channel"
    )
    assert found.to_frame()["users"].sum() == 600
    assert "The other 600 users judge it" in text(found)


def test_what_the_log_cannot_show_is_called_unknown():
    frame = choices().assign(never=0)
    frame.loc[:40, ["channel", "action"]] = "kiosk", "old"
    found = mdp.recommend(blind(frame, context=[]), metrics="never", by="channel")
    verdicts = found.to_frame().set_index(["metric", "segment"])["verdict"]
    assert {verdicts["reward", "kiosk"], verdicts["never", "(all)"]} == {"unknown"}
    assert "The log cannot show what it does to 'never'." in found.cautions
    assert "kiosk 41 users The log cannot tell" in text(found)


def test_a_log_that_cannot_judge_says_what_to_do():
    frame = choices().assign(action=lambda x: np.where(x["channel"] == "web", "new", "old"))
    found = mdp.recommend(blind(frame, context=["channel"]), policy="new", metrics="cost")
    assert (found.decision, found.gain) == ("cannot judge", None)
    assert "pick its action at random" in text(found)
    assert "--no-context" in text(mdp.recommend(blind(frame), policy="new"))
    assert "cannot show whether" in text(blind(choices()[:3]))


def test_a_policy_that_changes_nothing_is_neither_better_nor_worse():
    for seed in range(5):
        model = blind(choices(seed=seed).assign(action="old"))
        found = mdp.recommend(model, metrics="cost")
        assert (found.decision, found.gain.low, found.gain.high) == ("keep", 0, 0)
        assert "just what the old system does" in found.verdict
        assert found.to_frame()["verdict"].tolist() == ["unknown"]


def test_the_page_shows_the_policy_that_was_judged():
    log = mdp.Log(choices(), dialogue=None, context=[])
    model = mdp.improve(log, ["channel"], discount=1)
    assert "phone old" in text(model)
    mine = pd.DataFrame({"channel": ["phone", "web"], "action": ["new", "old"]})
    page = text(mdp.recommend(model, policy=mine))
    assert "The policy is worse" in page
    assert "phone new" in page
    assert "a function" in text(mdp.recommend(model, policy=lambda x: ["old", "new"][x["cue"] > 0]))
    assert "It does what the system" in text(mdp.recommend(model, policy="logged"))
    earlier = mdp.policy_tree(mdp.Log(choices(seed=1), dialogue=None), ["channel"], discount=1)
    page = text(mdp.recommend(model, policy=earlier))
    assert f"{earlier.tree.test} ? yes" in page
    assert "learned from this same log" not in page
    by_size = mdp.Log(choices().assign(cue=lambda x: 1.0 * (x.channel == "web")), dialogue=None)
    assert "up to 0.5 old" in text(mdp.improve(by_size, ["cue"], bins={"cue": [0.5]}, discount=1))
    assert "The policy is better" in text(mdp.PolicyModel.from_dict(model.to_dict()))


@pytest.mark.parametrize(
    ("effect", "options", "said"),
    [
        (1, {}, ["'new' is better than 'old'", "Switch to 'new'.", "No other result was checked"]),
        (1, {"metrics": "cost"}, ["But it raises 'cost'.", "If you can accept"]),
        (-1, {}, ["'new' is worse than 'old'", "Do not switch."]),
        (0, {"level": 0.999}, ["not shown to be better or worse", "run a new test"]),
        (0, {"level": 0.999, "sequential": True}, ["Let the test run"]),
    ],
)
def test_the_page_of_an_ab_test(effect, options, said):
    log = mdp.Log(choices(effect=effect), dialogue=None, context=[])
    page = text(mdp.ab_test(log, "old", **options))
    assert [words for words in said if words not in page] == []


def test_the_size_of_a_new_test_is_near_the_planned_one():
    log = mdp.Log(choices(effect=0)[["action", "reward"]], dialogue=None)
    said = text(mdp.ab_test(log, "old")).partition("like this one, with about ")[2].split()
    planned = mdp.sample_size(log, float(said[said.index("of") + 1]))
    assert int(said[0].replace(",", "")) == pytest.approx(planned.total, rel=0.1)


def test_many_arms_and_no_events():
    frame = pd.DataFrame({"action": np.arange(3000) % 30})
    frame["reward"] = np.random.default_rng(0).normal(size=3000) + frame["action"].map(
        {7: 3, 9: 2}
    ).fillna(0)
    page = text(mdp.ab_test(mdp.Log(frame, dialogue=None), 0))
    assert "'7' is better than '0'" in page
    assert "'9' also beat '0'" in page
    assert "All 29 other versions are worse" in text(mdp.ab_test(mdp.Log(frame, dialogue=None), 7))
    silent = mdp.Log(frame[frame["action"] < 2].assign(reward=0), dialogue=None)
    assert "has not varied enough to tell" in text(mdp.ab_test(silent, 0))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": "channel"}, "the policy goes by 'channel'"),
        ({"metrics": "cots"}, "did you mean 'cost'"),
        ({"by": "reward"}, "not known until"),
        ({"by": "cue"}, "too few in each"),
        ({"by": "every"}, "stands for all"),
        ({"share": 0}, "above 0"),
        ({"share": 20}, "share"),
        ({"share": 0.5, "over": "old"}, "leave out over"),
    ],
)
def test_mistakes(options, message):
    log = mdp.Log(choices(300).assign(every="(all)"), dialogue=None)
    with pytest.raises(ValueError, match=message):
        mdp.recommend(mdp.improve(log, ["channel"], discount=1), **options)


def test_guardrails_need_the_log():
    with pytest.raises(ValueError, match="a loaded model lacks"):
        mdp.recommend(mdp.PolicyModel.from_dict(blind(choices()).to_dict()), metrics="cost")
    with pytest.raises(TypeError, match="got str"):
        mdp.html_report("model")
