import numpy as np
import pandas as pd
import pytest
from scipy import stats

import dialstat
from dialstat import datasets, mdp, plot


def diagnosis(name, n, learn=mdp.fit, **options):
    world = datasets.world(name)
    log = mdp.Log(world.simulate(n, rng=0), **options)
    return learn(log, world.features, discount=world.discount).diagnose(rng=0)


def test_it_names_the_part_of_history_that_matters():
    found = diagnosis("reminders", 2000)
    assert found.to_frame().index.tolist() == ["robust", "doubly_robust", "crossfit", "dirichlet"]
    assert found.history.p_value["earlier uses of 'remind'"] < 1e-6
    assert found.logging_causes == []
    assert "not Markov" in repr(found)
    assert found.effective_sample_size == pytest.approx(found.n_turns / 2, rel=0.05)
    assert found.findings[0] in plot.diagnosis(found).texts[-1].get_text()


def test_a_markov_log_passes_and_a_confounded_one_does_not():
    found = diagnosis("markov", 1000)
    assert (found.history.p_value > 0.01).all()
    assert (found.users_needed, found.only_length) == (None, False)
    assert diagnosis("confidence", 300).logging_causes == ["confidence"]


def test_margins_and_the_users_needed_are_those_of_a_t_test():
    rng = np.random.default_rng(3)
    action = np.arange(800) % 2
    frame = pd.DataFrame({"action": action, "reward": 0.02 * action + rng.normal(size=800)})
    model = mdp.fit(mdp.Log(frame, dialogue=None), [], discount=1)
    found = model.diagnose(policy={0: 0.01, 1: 0.99}, over={0: 0.99, 1: 0.01}, draws=20_000, rng=0)
    test = stats.ttest_ind(frame.reward[action == 1], frame.reward[action == 0])
    assert found.users_needed == pytest.approx(800 * (2.8 / test.statistic) ** 2, rel=0.25)
    rival = model.diagnose(rng=0).choices.query("~chosen").iloc[0]
    assert rival["count"] == 400
    assert rival.margin / rival.standard_error == pytest.approx(-abs(test.statistic), rel=0.01)


def test_the_users_needed_allow_for_the_width_that_does_not_shrink():
    def fitted(n, seed):
        frame = datasets.world("reminders").simulate(n, rng=seed)
        return mdp.fit(mdp.Log(frame), ["active"], discount=1)

    found = fitted(2000, 0).diagnose(rng=0)
    assert found.gains["robust"].undecided
    assert found.experiment.effect > 0.5  # the true loss is 0.73
    settled = sum(fitted(found.users_needed, seed).gain(rng=0).high < 0 for seed in range(10))
    assert settled >= 4  # a chance of 70% fails this one time in 90


def stalling(n=600):
    """Stalling makes dialogues longer, and has no bearing on whether they are won."""
    rng, rows = np.random.default_rng(0), []
    for dialogue in range(n):
        won, going = int(rng.random() < 0.6), True
        while going:
            stalls = rng.random() < 0.5
            going = rng.random() < (0.8 if stalls else 0.4)
            rows.append((dialogue, "stall" if stalls else "close", won, won * (not going)))
    return pd.DataFrame(rows, columns=["dialogue", "action", "won", "reward"])


def test_a_gain_that_is_only_length():
    frame = stalling()
    with pytest.raises(dialstat.OptionError, match=r"give outcome='won'.*give outcome=False"):
        mdp.Log(frame, reward="won", context=[])
    repeated = mdp.Log(frame, reward="won", outcome=False, context=[])
    for log, discount in [(repeated, 1), (mdp.Log(frame, context=[]), 0.7)]:
        found = mdp.fit(log, [], discount=discount).diagnose(rng=0)
        assert found.gains["robust"].low > 0
        assert "only a change in the length" in repr(found)


def test_an_outcome_counts_once_however_it_is_given():
    frame = stalling()
    expected = mdp.fit(mdp.Log(frame, context=[]), [], discount=1).gain(rng=0)
    assert expected.undecided
    bare = frame.drop(columns="reward")
    for table, outcome in [
        (bare, "won"),
        (bare.assign(won=bare.won.where(~bare.dialogue.duplicated())), "won"),
        (bare.drop(columns="won"), bare.groupby("dialogue").won.first()[::-1]),
    ]:
        log = mdp.Log(table, outcome=outcome)
        assert (mdp.fit(log, [], discount=1).gain(rng=0).samples == expected.samples).all()
    with pytest.raises(ValueError, match="discount=1"):
        mdp.fit(log, [], discount=0.9)
    with pytest.raises(ValueError, match="two different results"):
        mdp.Log(frame, outcome="reward")
    with pytest.raises(ValueError, match="dialogue 0 has none"):
        mdp.Log(bare.assign(won=bare.won.where(bare.dialogue > 0)), outcome="won")
