"""Any log gets finite, ordered intervals or an error that names the cause: never a NaN."""

import pickle
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

import dialstat
from dialstat import mdp


def odd_log(rng):
    lengths = rng.integers(1, rng.choice([2, 4, 30]), rng.choice([5, 12, 80]))
    dialogue = np.repeat(np.arange(len(lengths)), lengths)
    n, scale = len(dialogue), rng.choice([0, 1e-120, 1, 1, 1e120])
    x = np.where(rng.random(n) < rng.choice([0, 0.3, 1]), np.nan, rng.normal(size=n))
    action = rng.integers(rng.choice([1, 2, 9]), size=n)
    frame = pd.DataFrame({
        "dialogue": dialogue,
        "who": dialogue // 2,
        "s": rng.integers(rng.choice([1, 3, 40]), size=n),
        "x": x,
        "action": np.where((x > 0) & (rng.random(n) < rng.choice([0, 0.8])), 0, action),
        "reward": scale * rng.normal(size=n) * (rng.random(n) < rng.choice([0.05, 1])),
        "ended": rng.random(n) < 0.6,
        "p": rng.uniform(0.01, 1, n),
    })  # fmt: skip
    choices = {
        "user": "who",
        "ended": "ended",
        "propensity": "p",
        "context": "x",
        "prior_action": True,
    }
    return frame, {name: value for name, value in choices.items() if rng.random() < 0.3}


@pytest.mark.parametrize("seed", range(24))
def test_odd_logs(seed):
    rng = np.random.default_rng(seed)
    frame, options = odd_log(rng)
    learn, discount = [mdp.fit, mdp.improve][seed % 2], rng.choice([0, 0.9, 1])
    refusals = mdp.TooLittleData, mdp.UnboundedError, dialstat.OptionError
    options["prior_action"] = "prior_action" in options and frame.dialogue.duplicated().any()
    with suppress(*refusals):
        model = pickle.loads(
            pickle.dumps(learn(mdp.Log(frame, outcome=False, **options), "s", discount=discount))
        )
        for method in ["crossfit", "doubly_robust", "robust"]:
            drawing = {"method": method, "draws": 50, "rng": 0}
            for found in model.interval(**drawing), model.gain(**drawing):
                assert np.isfinite(found.samples).all()
                assert found.low <= found.estimate <= found.high
            assert np.isfinite(model.state_intervals(**drawing)).all(axis=None)
        diagnosis = model.diagnose(draws=50, rng=0)
        assert np.isfinite(diagnosis.choices[["margin", "standard_error"]]).all(axis=None)
        assert "nan" not in repr(diagnosis)


@pytest.mark.parametrize("seed", range(40))
def test_a_tree_of_an_odd_log(seed):
    rng = np.random.default_rng(seed)
    frame, options = odd_log(rng)
    frame["topic"] = rng.zipf(1.5, len(frame)).clip(max=30).astype(str).astype(object) + "t"
    options["prior_action"] = "prior_action" in options and frame.dialogue.duplicated().any()
    with suppress(mdp.TooLittleData, dialstat.OptionError):
        log = mdp.Log(frame, outcome=False, **options)
        model = mdp.policy_tree(log, ["s", "x", "topic"], discount=rng.choice([0, 0.9, 1]))
        assert model.predict(frame).isin(log.actions).all()
        with suppress(mdp.UnboundedError):
            for found in model.rollout().gain, model.gain(draws=50):
                assert -np.inf < found.low <= found.estimate <= found.high < np.inf


def test_rounding_is_no_finding():
    frame = pd.DataFrame({"action": "a", "reward": np.random.default_rng(0).normal(3, size=500)})
    gain = mdp.improve(mdp.Log(frame, dialogue=None), [], discount=1).gain()
    assert gain.low == gain.estimate == gain.high == 0


def test_a_rare_loop_that_pays_does_not_swamp_an_undiscounted_interval():
    """In a state that one dialogue in 2,000 reaches, the action was seen once, and stayed put."""
    stay = [[4000, 1, 2000], [0, 1, 0], [0, 0, 0]]
    leave = [[0, 0, 0], [0, 0, 8], [0, 0, 0]]
    model = mdp.from_counts([stay, leave], start=0, rewards=[[1, 0], [-1, 0], [0, 0]], discount=1)
    interval = model.interval(policy=0, rng=0)
    assert 1 < interval.low < 3 < interval.high < 6


def test_a_last_turn_at_which_all_were_cut_off_is_no_endless_loop():
    rng = np.random.default_rng(0)
    lengths = rng.integers(1, 6, 2000)
    frame = pd.DataFrame({"dialogue": np.repeat(range(2000), lengths)})
    turn = frame.groupby("dialogue").cumcount()
    frame["action"], frame["ended"] = rng.choice(["a", "b"], len(frame)), turn < 4
    frame["reward"] = turn + (frame.action == "b") + rng.normal(size=len(frame))
    model = mdp.policy_tree(mdp.Log(frame, ended="ended"), [], discount=1)
    assert model.rule == "'b'"
    assert np.isfinite(model.gain().width)
