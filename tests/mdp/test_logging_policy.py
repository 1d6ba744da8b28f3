import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import dialstat
from dialstat import datasets, mdp
from dialstat.mdp.nuisances._covariates import Covariate
from dialstat.mdp.nuisances._learners import Inputs, default_chances


def confounded(chance, n=6000, seed=0):
    """Helping adds 0.2, and is given more where x is high, which lowers the reward."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    helps = rng.random(n) < chance(x)
    return pd.DataFrame({
        "x": x,
        "action": np.where(helps, "help", "wait"),
        "reward": 0.2 * helps - x + 0.3 * rng.normal(size=n),
        "propensity": np.where(helps, chance(x), 1 - chance(x)),
    })  # fmt: skip


def effect(frame, level=0.95, **options):
    model = mdp.fit(mdp.Log(frame, dialogue=None, **options), [], discount=1)
    return model.gain(policy="help", over="wait", level=level, rng=0)


RULES = {
    "smooth": lambda x: expit(x),
    "threshold": lambda x: np.where(x > 0.3, 0.9, 0.15),
    "band": lambda x: np.where((x > 0) & (x < 1.2), 0.8, 0.2),
}


@pytest.mark.parametrize("rule", RULES)
def test_given_or_estimated_propensities_undo_the_logging_policy(rule):
    frame = confounded(RULES[rule])
    for options in {"propensity": "propensity"}, {"context": ["x"]}:
        found = effect(frame, level=0.998, **options)
        assert found.markov.high < 0 < found.low < 0.2 < found.high < 0.4


def test_an_unnamed_column_may_be_a_cause_or_a_consequence():
    cause = confounded(RULES["smooth"]).drop(columns="propensity")
    found = effect(cause)
    assert found.low < found.markov.estimate < 0.2 < found.high
    assert "'x' may be a cause or a consequence" in repr(found)
    assert effect(cause, context=[]).high < 0

    consequence = confounded(lambda x: 0.5 + 0 * x).drop(columns="propensity")
    helps = consequence.action == "help"
    consequence["x"] += 0.5 * helps
    consequence["reward"] -= 0.5 * helps
    found = effect(consequence)
    assert found.low < -0.3 < found.high
    assert effect(consequence, context=["x"]).low > 0


def test_columns_that_cannot_be_settled_are_named():
    frame = confounded(RULES["smooth"], 1000).drop(columns="propensity")
    with pytest.raises(dialstat.OptionError, match=r"'said' all but decides.*context=\[\]"):
        effect(frame.assign(said=frame.action + "ing"))
    with pytest.raises(dialstat.OptionError, match=r"each as its cause.*context=\[\.\.\.\]"):
        effect(frame.assign(a=frame.x**3, b=-frame.x, c=frame.x > 0))


def test_ids_text_and_noise_change_nothing():
    frame = confounded(lambda x: 0.5 + 0 * x, 500).drop(columns="propensity").sort_values("action")
    more = frame.assign(row=range(500), text=[f"said {i}" for i in range(500)], tags=[[1]] * 500)
    assert (effect(more).samples == effect(frame, context=[]).samples).all()


@pytest.mark.parametrize("options", [{"context": ["x"]}, {"propensity": "propensity"}])
def test_a_rule_with_no_exceptions_cannot_judge_another(options):
    frame = confounded(lambda x: 1.0 * (x > 0), 2000)
    with pytest.raises(mdp.TooLittleData, match=r"cannot judge the policy: in (4|5)\d% of turns"):
        effect(frame, **options)
    compared = mdp.compare(mdp.Log(frame, dialogue=None, **options), {"none": []}, discount=1)
    assert compared.intervals["none"].low == frame.reward.min()
    assert "cannot judge" in repr(compared)


@pytest.mark.parametrize("value", [0, 1.5, None, "often"])
def test_bad_propensities(value):
    frame = confounded(RULES["smooth"], 10).astype({"propensity": object})
    frame.loc[3, "propensity"] = value
    with pytest.raises(ValueError, match=r"logged action's probability.* row 3"):
        mdp.Log(frame, dialogue=None, propensity="propensity")


def test_open_bandit(data):
    bts, uniform = (pd.read_csv(data / f"open_bandit/men_{name}.csv") for name in ("bts", "random"))
    options = {"action": "item_id", "reward": "click", "propensity": "propensity_score"}
    models = [mdp.fit(mdp.Log(f, dialogue=None, **options), [], discount=1) for f in (bts, uniform)]
    even = dict.fromkeys(range(34), 1 / 34)
    found = models[0].interval(policy=even, rng=0)
    assert found.low < 0.0046 < found.high < 0.01
    assert found.estimate == pytest.approx(0.003189, abs=1e-5)
    assert models[0].diagnose(policy=even).effective_sample_size == pytest.approx(655.7, abs=0.05)
    found = models[1].interval(policy=bts.item_id.value_counts(normalize=True).to_dict(), rng=0)
    assert 0.002 < found.low < 0.0069 < found.high < 0.012


def test_star(data):
    log = mdp.Log(pd.read_csv(data / "star/pupils.csv"), dialogue="pupil", ended="ended")
    model = mdp.fit(log, ["grade"], discount=0)
    found = model.gain(policy="small", over="regular", rng=0)
    assert 0.05 < found.low < 0.162 < found.high < 0.28
    for method in ("robust", "crossfit"):  # cut-off rows count, and scores are standardised
        assert model.interval(policy="logged", method=method).estimate == pytest.approx(0, abs=0.01)


def test_star_with_each_pupil_given_anothers_scores(data):
    """The classes, which seldom change from year to year, then do nothing."""
    pupils = pd.read_csv(data / "star/pupils.csv").sort_values(["pupil", "grade"])
    years, rng = pupils.groupby("pupil").grade.transform("size"), np.random.default_rng(0)
    covered = 0
    for _ in range(20):
        for n, scores in pupils.reward.groupby(years):
            shuffled = rng.permutation(scores.to_numpy().reshape(-1, n))
            pupils.loc[scores.index, "reward"] = shuffled.ravel()
        log = mdp.Log(pupils, dialogue="pupil", ended="ended", context=["school", "lunch"])
        gain = mdp.fit(log, ["grade"], discount=1).gain(policy="small", rng=0)
        covered += gain.low < 0 < gain.high
    assert covered >= 18  # a coverage of 95% fails this one time in 13


@pytest.mark.parametrize("placebo", [True, False])
@pytest.mark.parametrize("learn", [mdp.fit, mdp.improve])
def test_deep_thought_shows_no_gain(data, placebo, learn):
    frame = datasets.read_deep_thought(data / "deep_thought/level_difficulty.csv")
    if placebo:
        last = ~frame.duplicated(["student", "Level"], keep="last")
        frame["reward"] = last * frame.reward.where(last).groupby(frame.Level).transform("mean")
    log = mdp.Log(frame, dialogue="student", action="priorTutorAction", prior_action=True)
    model = learn(log, ["Level", "probDiff"], discount=1 if placebo else 0.9)
    try:
        verdict = "undecided" if model.gain(rng=0).undecided else "decided"
    except mdp.TooLittleData as error:
        verdict = str(error)
    assert verdict == "undecided" or "never takes there, above all in {'Level'" in verdict


def test_rounding_does_not_move_the_estimated_chances():
    """Rows in another order are summed in another, as they would be on another processor."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 8)).cumsum(axis=1)
    action = (X[:, 3] - X[:, 5] + rng.logistic(size=4000) > 0).astype(np.int32)
    first, second = (
        default_chances(Inputs([Covariate("x", x[::step]) for x in X.T]), action[::step], 1)[
            :, ::step
        ]
        for step in (1, -1)
    )
    np.testing.assert_allclose(
        first, second, atol=1e-7, rtol=0
    )  # they are kept in single precision
