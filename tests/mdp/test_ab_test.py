import experiments
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import optimize, stats
from statsmodels.stats.power import NormalIndPower, TTestIndPower
from statsmodels.stats.proportion import proportion_effectsize

import dialstat
from dialstat import datasets, mdp


@pytest.fixture(scope="module")
def frame():
    """Three turns a dialogue, three arms of one size, and two channels."""
    rng, dialogue = np.random.default_rng(0), np.arange(1200).repeat(3)
    place = rng.permutation(1200)[dialogue]
    arm, chat = place % 3, place // 3 % 2
    return pd.DataFrame({
        "dialogue": dialogue,
        "action": np.array(["old", "new", "newer"])[arm],
        "channel": np.array(["phone", "chat"])[chat],
        "reward": rng.normal(1 + 0.4 * (arm == 1) * chat),
        "seconds": rng.normal(10 + arm),
        "rating": rng.normal(4, size=1200)[dialogue],
    })  # fmt: skip


def welch(frame, metric, arm, level):
    totals = frame.groupby(["action", "dialogue"])[metric].agg(
        "first" if metric == "rating" else "sum"
    )
    return stats.ttest_ind(totals[arm], totals["old"], equal_var=False).confidence_interval(level)


def test_arms_metrics_and_segments_share_one_error_rate(frame):
    result = mdp.ab_test(mdp.Log(frame), "old", metrics=["seconds", "rating"], by="channel")
    table = result.to_frame()
    assert len(table) == 2 * 3 * 3
    for row in table.itertuples():
        part = frame if row.segment == "(all)" else frame[frame.channel == row.segment]
        expected = welch(part, row.metric, row.arm, 1 - 0.05 / 18)
        found = result.difference(row.arm, metric=row.metric, segment=row.segment)
        assert (found.low, found.high) == (row.low, row.high)
        # Over all dialogues, the channel is also a covariate.
        slack = 0.03 * found.width if row.segment == "(all)" else 1e-9
        assert (row.low, row.high) == pytest.approx(expected, abs=slack)
    verdicts = table.set_index(["metric", "segment", "arm"]).verdict
    assert verdicts["reward", "chat", "new"] == verdicts["seconds", "(all)", "newer"] == "higher"
    assert verdicts["reward", "phone", "new"] == "undecided"
    assert "that all hold together" in repr(result)


def test_a_dialogues_result_may_stand_in_one_row(frame):
    once = frame.assign(rating=frame.rating.where(frame.index % 3 == 1))
    first, second = (
        mdp.ab_test(mdp.Log(x, context=[]), "old", metrics="rating") for x in (frame, once)
    )
    pd.testing.assert_frame_equal(first.to_frame(), second.to_frame())


def test_the_relative_difference_is_fiellers(frame):
    two = frame[frame.action != "newer"]
    row = mdp.ab_test(mdp.Log(two, context=[]), "old").to_frame().iloc[0]
    totals = two.groupby(["action", "dialogue"]).reward.sum()

    def p_value(relative):
        return stats.ttest_ind(
            totals["new"], (1 + relative) * totals["old"], equal_var=False
        ).pvalue

    expected = [optimize.brentq(lambda x: p_value(x) - 0.05, row.relative, end) for end in (-1, 1)]
    assert row.relative == pytest.approx(totals["new"].mean() / totals["old"].mean() - 1)
    assert [row.relative_low, row.relative_high] == pytest.approx(expected, abs=5e-4)
    centred = two.assign(reward=two.reward - totals["old"].mean() / 3)
    assert mdp.ab_test(mdp.Log(centred, context=[]), "old").to_frame().relative_high[0] == np.inf


def test_users_with_several_dialogues_give_cluster_robust_errors():
    frame = experiments.by_user(np.random.default_rng(0), 2000, uneven=True).frame
    fit = smf.ols("reward ~ action", frame).fit(cov_type="cluster", cov_kwds={"groups": frame.user})
    found = mdp.ab_test(mdp.Log(frame), "A").difference("B")
    assert found.estimate == pytest.approx(fit.params["action[T.B]"])
    assert found.width == pytest.approx(np.ptp(fit.conf_int().loc["action[T.B]"]), rel=0.04)


@pytest.mark.parametrize("name", ["Rates of 0.46%, 9,700 and 300", "Rare revenue, 3,800 and 200"])
def test_a_small_arm_with_rare_outcomes(name):
    row = experiments.design(name, 150)
    assert row["Covers"] >= 92 > row["Textbook covers"]  # 95% fails this one time in 26


def test_twenty_looks():
    same = experiments.looks("Rates of 30%", 40)
    assert same["Sequential"] <= 5 < same["Plain"]  # a rate of 2% fails this one time in 22
    assert experiments.looks("Rates of 30% and 36%", 10)["Sequential"] >= 60


def test_the_confidence_sequence_is_that_of_waudby_smith_and_others():
    frame = experiments.sized((50_000, 50_000), experiments.normal, (0, 0))(
        np.random.default_rng(0)
    ).frame
    log, n, alpha = mdp.Log(frame), 100_000, 0.05
    plain, found = (mdp.ab_test(log, "A", sequential=x).difference("B") for x in (False, 20_000))
    rho2 = (-2 * np.log(alpha) + np.log(1 - 2 * np.log(alpha))) / 20_000
    radius = np.sqrt(2 * (n * rho2 + 1) / (n**2 * rho2) * np.log(np.sqrt(n * rho2 + 1) / alpha))
    assert found.width == pytest.approx(plain.width / 1.96 * np.sqrt(n) * radius, rel=1e-3)


def test_a_segment_that_lacks_an_arm_is_unknown(frame):
    lacking = frame[(frame.action != "newer") | (frame.channel == "chat")]
    result = mdp.ab_test(mdp.Log(lacking, context=[]), "old", by="channel")
    assert result.difference("newer", segment="phone").width == np.inf
    assert np.isfinite(result.difference("newer", segment="chat").width)
    assert "Unknown for 'phone': an arm has no dialogues" in repr(result)
    assert "nan" not in repr(result)


def test_users_text_stays_text(frame):
    named = frame.assign(action=frame.action.replace({"old": "<b>", "new": "\x1b[31m"}))
    result = mdp.ab_test(mdp.Log(named, context=[]), "<b>")
    assert "<b>" not in result._repr_html_()
    assert "\x1b" not in repr(result)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"control": "Old"}, "did you mean 'old'"),
        ({"metrics": ["second"]}, "did you mean 'seconds'"),
        ({"metrics": ["channel"]}, "must hold finite numbers"),
        ({"metrics": ["gaps"]}, "'gaps' has no value in row"),
        ({"metrics": ["rating"], "discount": 0.9}, "discount=1"),
        ({"metrics": ["seconds"], "by": "seconds"}, "not known until"),
        ({"by": "rating"}, "too few in each"),
        ({"sequential": 0}, "sequential must be"),
        ({"level": 95}, "level must be"),
    ],
)
def test_bad_requests(frame, options, message):
    log = mdp.Log(frame.assign(gaps=frame.seconds.where(frame.index != 7)), context=[])
    with pytest.raises(ValueError, match=message):
        mdp.ab_test(log, **{"control": "old"} | options)


def test_logs_that_are_no_ab_test(frame):
    with pytest.raises(mdp.TooLittleData, match="too few dialogues kept to one action"):
        mdp.ab_test(mdp.Log(datasets.world("markov").simulate(500, rng=0)), "a")
    with pytest.raises(ValueError, match="no arm but the control"):
        mdp.ab_test(mdp.Log(frame[frame.action == "old"]), "old")
    with pytest.raises(dialstat.OptionError, match="'version' all but decides"):
        mdp.ab_test(mdp.Log(frame.assign(version=frame.action + ".1")), "old")
    with pytest.raises(ValueError, match="no arm 'old' was compared"):
        mdp.ab_test(mdp.Log(frame, context=[]), "old").difference("old")


def test_sample_sizes_agree_with_statsmodels():
    rng = np.random.default_rng(0)
    pilot = pd.DataFrame({"action": "A", "reward": rng.normal(5, 2, 3000)})
    log, size = mdp.Log(pilot, dialogue=None), 0.3 / pilot.reward.std()
    assert int(mdp.sample_size(log, 0.3)) == pytest.approx(
        TTestIndPower().solve_power(size, alpha=0.05, power=0.8), abs=1
    )
    three = mdp.sample_size(log, 0.3 / pilot.reward.mean(), relative=True, arms=3, power=0.9)
    assert three.total / 3 == pytest.approx(
        TTestIndPower().solve_power(size, alpha=0.025, power=0.9), abs=1
    )
    rates = mdp.Log(pilot.assign(reward=pilot.index % 20 == 0), dialogue=None)
    expected = NormalIndPower().solve_power(
        proportion_effectsize(0.07, 0.05), alpha=0.05, power=0.8
    )
    assert mdp.sample_size(rates, 0.02).per_arm == pytest.approx(expected, rel=0.01)
    for effect, message in [(0, "must not be 0"), (-0.1, "cannot move")]:
        with pytest.raises(ValueError, match=message):
            mdp.sample_size(rates, effect)


def test_a_planned_test_has_its_power():
    """Users have six dialogues each, which go alike."""
    rng = np.random.default_rng(0)
    planned = mdp.sample_size(mdp.Log(experiments.by_user(rng, 3000).frame), 0.3)
    assert planned.per_arm == pytest.approx(2 * 7 / 6 * (2.8 / 0.3) ** 2, rel=0.06)
    logs = (mdp.Log(experiments.by_user(rng, planned.total).frame) for _ in range(50))
    error = np.mean([mdp.ab_test(log, "A").difference("B").width for log in logs]) / 2 / 1.96
    assert stats.norm.cdf(0.3 / error - 1.96) == pytest.approx(0.8, abs=0.025)


def test_context_and_looks_change_the_plan():
    frame, _, options = experiments.covariates(np.random.default_rng(0))
    plain, known = (mdp.sample_size(mdp.Log(frame, **x), 0.1).total for x in ({}, options))
    assert known / plain == pytest.approx(0.1, abs=0.015)
    looks = mdp.sample_size(mdp.Log(frame), 0.1, sequential=True).total
    assert looks / plain == pytest.approx(((3.035 + 0.842) / 2.802) ** 2, rel=0.01)


def test_a_log_with_no_event_yet_shows_no_sameness():
    frame = pd.DataFrame({"action": ["old", "new"] * 100, "reward": 0})
    result = mdp.ab_test(mdp.Log(frame, dialogue=None), "old", sequential=True)
    found = result.difference("new")
    assert (found.low, found.high, found.undecided) == (-np.inf, np.inf, True)
    assert "Every logged reward is the same" in repr(result)
