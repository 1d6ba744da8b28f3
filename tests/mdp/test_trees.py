import pickle

import numpy as np
import pandas as pd
import pytest

import dialstat
from dialstat import datasets, mdp


def one_step(effect, n=4000, seed=0, noise=0.5):
    """Action "b" earns `effect(frame)` more than "a"."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.random((n, 4)), columns=["x", "y", "z", "gappy"])
    frame["gappy"] = frame["gappy"].mask(rng.random(n) < 0.3)
    frame["channel"] = rng.choice(["app", "mail", "phone", "shop", "web", None], n)
    frame["action"] = rng.choice(["a", "b"], n)
    paid = 2 * frame["z"] + (frame["action"] == "b") * effect(frame)
    return frame.assign(reward=paid + noise * rng.normal(size=n))


def tree_of(frame, features=None, **options):
    log = mdp.Log(frame, dialogue=None)
    return mdp.policy_tree(
        log, log.features if features is None else features, discount=1, **options
    )


@pytest.fixture(scope="module")
def novelty():
    frame = datasets.world("novelty").simulate(3000, rng=0)
    return frame, mdp.policy_tree(mdp.Log(frame), ["stuck"], discount=1)


RULES = {
    "both": lambda f: (f.x > 0.5) & (f.y > 0.5),
    "crossed": lambda f: (f.x > 0.5) ^ (f.y > 0.5),
    "missing": lambda f: f.gappy.isna(),
    "low or missing": lambda f: ~(f.gappy > 0.4),
    "high or missing": lambda f: ~(f.gappy <= 0.6),
    "a group of categories": lambda f: f.channel.isin(["app", "phone", "web"]),
    "a missing category": lambda f: f.channel.isna() | (f.channel == "mail"),
    "three conditions": lambda f: (f.x > 0.3) & (f.y < 0.7) & (f.channel != "shop"),
}


@pytest.mark.parametrize("name", RULES)
def test_it_finds_the_rule_and_acts_alike_on_a_row_and_a_table(name):
    model = tree_of(one_step(lambda f: RULES[name](f) - 0.5))
    fresh = one_step(lambda f: 0, seed=1)
    chosen = model.predict(fresh)
    assert ((chosen == "b") == RULES[name](fresh)).mean() > 0.92
    assert [model.act(row) for row in fresh[:200].to_dict("records")] == chosen[:200].tolist()
    assert len(model.policy) <= 5


def test_the_printed_rule_is_the_rule():
    model = tree_of(one_step(lambda f: ((f.x > 0.5) & (f.channel != "web")) - 0.5, noise=0))
    assert repr(model) == model.rule
    lines = [
        x.replace("is '", "== '").replace("    '", "    return '") for x in model.rule.split("\n")
    ]
    scope = {}
    exec("def rule(x, channel):\n" + "".join(f"    {line}\n" for line in lines), scope)
    for x, channel in [(0.5, "app"), (0.6, "app"), (0.6, "web"), (0.6, "new"), (np.nan, "app")]:
        assert scope["rule"](x, channel) == model.act({"x": x, "channel": channel})
    assert model.features == ["x", "channel"]
    assert [model.act((0.6, channel)) for channel in ("app", "web")] == ["b", "a"]


def test_neither_seed_nor_threads_nor_units_change_it():
    frame = one_step(lambda f: f.x - f.y)
    rule = tree_of(frame, rng=0, n_threads=1).rule
    assert tree_of(frame, rng=1, n_threads=3).rule == rule
    assert tree_of(frame.assign(reward=frame.reward * 2.0**-40)).rule == rule


def test_noise_is_seldom_taken_for_a_gain():
    gains = [tree_of(one_step(lambda f: 0, 400, seed)).gain(draws=50) for seed in range(60)]
    assert sum(gain.low > 0 for gain in gains) <= 5  # a rate of 2.5% fails this one time in 260


def test_it_allows_for_what_the_old_system_went_by():
    frame, rng = one_step(lambda f: 0, 8000), np.random.default_rng(1)
    frame["action"] = np.where(rng.random(8000) < 0.1 + 0.8 * frame.z, "b", "a")
    frame["reward"] -= 0.2 * (frame.action == "b")
    assert (tree_of(frame).predict(frame) == "a").mean() > 0.95


def test_a_late_result_that_depends_on_a_number():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"dialogue": np.repeat(range(3000), 4), "x": rng.random(12_000)})
    frame["action"] = rng.choice(["a", "b"], 12_000)
    worth = (frame.action == "b") * np.sign(abs(frame.x - 0.5) - 0.25)
    frame["score"] = worth.groupby(frame.dialogue).transform("sum")
    model = mdp.policy_tree(mdp.Log(frame, outcome="score"), ["x"], discount=1)
    assert ((model.predict(frame) == "b") == (abs(frame.x - 0.5) > 0.25)).mean() > 0.93
    assert model.gain().low > 0.5


def test_memory_beats_every_policy_without_it(novelty):
    world, (frame, model) = datasets.world("novelty"), novelty
    assert "uses of 'tip'" in model.rule
    assert world.value(model) > world.best_value + 0.3
    assert (
        mdp.policy_tree(mdp.Log(frame), ["stuck"], discount=1, memory=False).remembers(["tip"])
        == ()
    )
    with pytest.raises(ValueError, match="history="):
        model.act({"stuck": 1})
    with pytest.raises(ValueError, match="'Tip', which is not a logged action"):
        model.act({"stuck": 1}, history=["Tip"])


@pytest.mark.parametrize("name", ["novelty", "variety", "fixed horizon"])
def test_a_table_and_a_live_dialogue_remember_alike(name):
    world = datasets.world(name)
    frame = world.simulate(2000, rng=0)
    frame["turn"] = frame.groupby("dialogue").cumcount()
    model = mdp.policy_tree(mdp.Log(frame), world.features, discount=world.discount)
    assert model.remembers([]) != model.remembers(frame.action[:5])
    few = frame[frame.dialogue < 40]
    live = [
        model.act(row, history=own.action[:k].tolist())
        for _, own in few.groupby("dialogue")
        for k, row in enumerate(own.to_dict("records"))
    ]
    pending = few.assign(action=few.action.mask(few.dialogue != few.dialogue.shift(-1)))
    assert model.predict(pending[::-1].drop(columns="reward")).sort_index().tolist() == live
    with pytest.raises(ValueError, match=r"earlier actions.*\['dialogue', 'action'\]"):
        model.predict(few[world.features])


def test_a_log_of_prior_actions_gives_the_same_tree(novelty):
    frame, model = novelty
    ends = frame.groupby("dialogue").tail(1)
    shifted = pd.concat([frame, ends]).sort_values("dialogue", kind="stable", ignore_index=True)
    shifted[["action", "reward"]] = shifted.groupby("dialogue")[["action", "reward"]].shift()
    prior = mdp.policy_tree(mdp.Log(shifted, prior_action=True), ["stuck"], discount=1)
    assert prior.rule == model.rule
    acted = shifted.dialogue == shifted.dialogue.shift(-1)
    assert prior.predict(shifted)[acted].tolist() == model.predict(frame).tolist()


def test_the_worlds_value_of_a_memory_is_what_simulation_gives(novelty):
    world, model, rng = datasets.world("novelty"), novelty[1], np.random.default_rng(0)

    def serve(state, **turn):
        return model.serve(state, **turn, share=0.6, exploration=0, rng=rng)

    returns = world.simulate(3000, serve=serve, rng=1).groupby("dialogue").reward.sum()
    assert returns.mean() == pytest.approx(world.value(model, share=0.6), abs=4 * returns.sem())


def test_it_is_judged_on_another_log_and_beside_other_models(novelty):
    world, (frame, model) = datasets.world("novelty"), novelty
    later = mdp.improve(mdp.Log(world.simulate(3000, rng=1)), ["stuck"], discount=1)
    step = later.gain(policy=model, share=0.2, level=0.998)
    assert 0 < step.low < world.value(model, share=0.2) - world.value() < step.high
    log = mdp.Log(frame)
    full, plain = (mdp.policy_tree(log, ["stuck"], discount=1, memory=x) for x in (True, False))
    lead = full.gain(over=plain, level=0.998)
    assert lead.low < world.value(full) - world.value(plain) < lead.high
    never = full.gain(policy=lambda s: "ask" if s["stuck"] else "listen", share=0.2)
    assert never.exact
    assert "The policy is better" in repr(model.diagnose())
    assert len(model.state_intervals()) == len(model.policy) == len(model.uncertainty()) / 3


def test_it_saves_whole(novelty, tmp_path):
    for frame, model in [novelty, (f := one_step(RULES["a missing category"]), tree_of(f))]:
        dialstat.save(model, tmp_path / "tree")
        for loaded in (dialstat.load(tmp_path / "tree"), pickle.loads(pickle.dumps(model))):
            assert loaded.rule == model.rule
            assert loaded.predict(frame).equals(model.predict(frame))
            assert loaded.gain(rng=0).low == model.gain(rng=0).low
            assert loaded.rollout().gain.low == model.rollout().gain.low


def test_where_each_dialogue_kept_one_action_so_does_the_tree():
    first = one_step(lambda f: (f.x > 0.5) - 0.5, 2000).assign(dialogue=range(2000))
    second = first.assign(x=1 - first.x, reward=0.0)
    frame = pd.concat([first, second]).sort_values("dialogue", kind="stable", ignore_index=True)
    model = mdp.policy_tree(mdp.Log(frame), ["x"], discount=1)
    assert (model.predict(frame).groupby(frame.dialogue).nunique() == 1).all()
    assert [model.act({"x": 0.9}, history=h) for h in ([], ["a"])] == ["b", "a"]
    assert model.serve({"x": 0.9}, history=["a"]) == ("a", 1)
    gain = model.gain(level=0.998)
    assert gain.exact
    assert 0.1 < gain.low < 0.25 < gain.high + 0.02


ALLOWED = {
    "a list": (["a"], lambda f: f.x > -1),
    "a threshold": (lambda s: ["a"] if s["y"] > 0.8137 else ["a", "b"], lambda f: f.y > 0.8137),
    "a corner": (
        lambda s: "a" if s["y"] < 0.21 and s["z"] > 0.66 else None,
        lambda f: (f.y < 0.21) & (f.z > 0.66),
    ),
    "a table": (pd.DataFrame({"channel": ["web"], "action": "a"}), lambda f: f.channel == "web"),
}


@pytest.mark.parametrize("name", ALLOWED)
def test_a_barred_action_is_never_taken_even_in_new_rows(name):
    allowed, barred = ALLOWED[name]
    model = tree_of(one_step(lambda f: 1), allowed=allowed)
    fresh = one_step(lambda f: 0, 20_000, seed=1)
    chosen = model.predict(fresh)
    assert (chosen[barred(fresh)] == "a").all()
    assert (chosen[~barred(fresh)] == "a").sum() < 100
    rows = fresh[barred(fresh)][:100].to_dict("records")
    assert {model.serve(row, exploration=1).action for row in rows} == {"a"}


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"features": ["reward"]}, "not known until"),
        ({}, {"features": ["nothing"]}, "nothing"),
        ({"x": [f"id{k}" for k in range(400)]}, {"features": ["x"]}, "taken for an id"),
        ({"x": np.inf}, {"features": ["x"]}, "'x'"),
        ({}, {"max_depth": 7}, "max_depth"),
        ({}, {"allowed": lambda s: []}, "no action is"),
        ({}, {"allowed": lambda s: "ab"[s["y"] > 0.5], "features": ["x"]}, "keeps to it"),
    ],
)
def test_what_cannot_be_learned_is_refused(change, options, message):
    with pytest.raises(ValueError, match=message):
        tree_of(one_step(lambda f: 0, 400).assign(**change), **options)


@pytest.mark.parametrize(
    "change", [{"x": np.nan}, {"x": 1.0}, {"reward": 0.0}, {"action": "a"}, {"channel": None}]
)
def test_a_column_that_says_nothing(change):
    frame = one_step(lambda f: -1, 400).assign(**change)
    assert tree_of(frame, ["x", "channel"]).rule == tree_of(frame, []).rule == "'a'"


def test_deep_thought_shows_no_gain_once_its_actions_are_shuffled(data):
    frame = pd.read_csv(data / "deep_thought/raw_features.csv")
    features, claims = list(frame.columns[6:]), 0
    for seed in range(3):
        acted = frame.groupby("student").cumcount() > 0
        shuffled = frame.priorTutorAction.copy()
        shuffled[acted] = np.random.default_rng(seed).permutation(shuffled[acted])
        log = mdp.Log(
            frame.assign(priorTutorAction=shuffled),
            dialogue="student",
            action="priorTutorAction",
            prior_action=True,
        )
        claims += mdp.policy_tree(log, features, discount=0.9, max_depth=2).rollout().certified
    assert claims <= 1  # a rate of 2.5% fails this one time in 500
