import numpy as np
import pandas as pd
import pytest
from scipy import stats

from dialstat.io import read_transcripts
from dialstat.quality import compare_groups, votes


def simulate(rng, size=300, gap=0.3):
    """Dialogues of two turns, in which "wrong" goes with a low rating."""
    bots = np.arange(size).repeat(2) % 2
    wrong = (rng.random(size) < 0.5).repeat(2)
    said = np.where(wrong, "that is wrong", "thank you")
    frame = pd.DataFrame({"dialogue": np.arange(size).repeat(2) + 1000, "user": said})
    y = pd.Series(4 - 2 * wrong + gap * bots + rng.normal(0, 0.5, 2 * size))
    return frame.assign(bot=np.where(bots, "new", "old")), y


@pytest.fixture
def log():
    frame, y = simulate(np.random.default_rng(0))
    return frame, y, y.where(frame.index < 120)


def gap(*arguments, **options):
    found = compare_groups(*arguments, **options).difference("new", "old")
    return np.array([found.estimate, found.low, found.high])


def test_without_useful_scores_it_is_welch_and_wilson(log):
    frame, _, seen = log
    result = compare_groups(frame, seen, scores=np.zeros(len(frame)), bad_below=3)
    means = seen.groupby([frame["bot"], frame["dialogue"]]).mean().dropna()
    expected = stats.ttest_ind(means["new"], means["old"], equal_var=False).confidence_interval()
    found = result.difference("new", "old")
    assert (found.low, found.high) == pytest.approx(expected)
    wilson = stats.binomtest(int((means["old"] < 3).sum()), 30).proportion_ci(method="wilson")
    assert tuple(result.to_frame().loc["old", ["bad_low", "bad_high"]]) == pytest.approx(wilson)


def test_the_estimate_is_the_regression_at_the_mean_score(log):
    frame, y, seen = log
    scores = y + np.random.default_rng(1).normal(size=len(y))
    old = pd.DataFrame({"y": seen, "f": scores})[frame["bot"] == "old"].groupby(frame["dialogue"])
    line = stats.linregress(old.mean().dropna()["f"], old.mean().dropna()["y"])
    found = compare_groups(frame, seen, scores=scores).to_frame().loc["old", "mean"]
    assert found == pytest.approx(line.intercept + line.slope * old.mean()["f"].mean())


def test_a_judge_that_favours_one_bot_changes_nothing(log):
    frame, y, seen = log
    biased = np.where(frame["bot"] == "new", 50 - 7 * y, y)
    assert gap(frame, seen, scores=biased) == pytest.approx(gap(frame, seen, scores=y))


@pytest.mark.parametrize("by_dialogue", [False, True])
def test_our_own_predictor_narrows_and_covers(by_dialogue):
    rng, covered, widths = np.random.default_rng(2), [], []
    for _ in range(60):
        frame, y = simulate(rng)
        seen = y.where(frame.index < 120)
        seen = seen.groupby(frame["dialogue"]).mean().dropna() if by_dialogue else seen
        _, low, high = gap(frame, seen, text=["user"], rng=rng)
        covered.append(low < 0.3 < high)
        widths.append((high - low) / np.ptp(gap(frame, seen, scores=0 * y)))
    assert sum(covered) >= stats.binom.ppf(0.001, 60, 0.95)  # true 95% fails one seed in 1,000
    assert np.mean(widths) < 0.75


def test_a_column_that_gives_the_ratings_away_is_not_trusted(log):
    frame, y, seen = log
    frame = frame.drop(columns="user")
    plain = gap(frame, seen, scores=0 * y)
    assert gap(frame.assign(rating=seen), seen, rng=0) == pytest.approx(plain)
    with pytest.raises(ValueError, match=r"score unlike the rest.*scores=False"):
        gap(frame, seen, scores=seen.fillna(0))
    assert gap(frame, seen, scores=False) == pytest.approx(plain)


def test_every_form_of_the_arguments(log):
    frame, y, seen = log
    expected = gap(frame, seen, scores=y)
    each = pd.DataFrame({"y": seen, "f": y}).groupby(frame["dialogue"]).mean()[::-1]
    bots = frame.groupby("dialogue")["bot"].first()
    mixed = frame.assign(y=seen, f=y).sample(frac=1, random_state=0)
    raters = pd.DataFrame({"a": seen - 1, "b": seen + 1})
    for found in (
        gap(frame, each["y"].dropna().to_dict(), bots, scores=each["f"].rename_axis(None)),
        gap(mixed, "y", scores="f"),
        gap(frame, raters, frame["bot"].where(frame.index % 2 == 0), scores=y.tolist()),
        gap(each.assign(bot=bots), "y", scores="f", sequence=None),
    ):
        assert found == pytest.approx(expected)


def test_the_ratings_asked_for_settle_the_question_four_times_in_five():
    rng = np.random.default_rng(3)
    frame = pd.DataFrame({"dialogue": range(2000), "bot": ["old", "new"] * 1000})
    y = pd.Series(np.tile([-1, -0.7, 1, 1.3], 500)).where(frame.index < 40)
    found = compare_groups(frame, y).difference("new", "old")
    assert f"rate about {round(found.more_ratings, -1)} more" in repr(found)
    new, old = rng.normal(size=(2, 2000, 20 + found.more_ratings))
    assert 0.76 < (stats.ttest_ind(new + 0.3, old, axis=1).pvalue < 0.05).mean() < 0.86


def test_ratings_that_all_agree_leave_doubt():
    frame = pd.DataFrame({"dialogue": range(40), "bot": ["old", "new"] * 20})
    for old in ([0, 5] * 10, [1, 2, 3, 5] * 5):
        y = np.column_stack([old, [5] * 20]).ravel()
        assert compare_groups(frame, y).to_frame().loc["new", "mean_low"] < 4.7


def test_periods_go_by_their_printed_names(log):
    frame, y, seen = log
    months = pd.PeriodIndex(frame["bot"].map({"old": "2027-01", "new": "2027-02"}), freq="M")
    found = compare_groups(frame, seen, months, scores=y).difference("2027-02", "2027-01")
    assert found.estimate == gap(frame, seen, scores=y)[0]


def test_refusals(log):
    frame, y, seen = log
    with pytest.raises(ValueError, match="'new' has 3, so rate 7 more; 'old' has 4, so rate 6"):
        compare_groups(frame, y.where(frame.index < 14))
    with pytest.raises(ValueError, match="dialogue 1000 has rows in several groups"):
        compare_groups(frame, seen, frame.index % 2)
    with pytest.raises(ValueError, match="120 of the 150 dialogues of group 'new' have none"):
        compare_groups(frame, seen, scores=seen)
    with pytest.raises(ValueError, match="y has 3 values"):
        compare_groups(frame, [1, 2, 3])
    with pytest.raises(ValueError, match="did you mean 'new'"):
        compare_groups(frame, y).difference("New", "old")


def test_halves_of_one_dbdc3_bot_do_not_differ(data):
    table = read_transcripts(data / "dbdc3/english.csv").query("bot == 'CIC'")
    y = votes(table[["breakdown", "possible", "fine"]], [1, 2, 3]).mean(axis=1)
    frame, rng, wrong = table[["dialogue", "user", "system"]], np.random.default_rng(4), 0
    for _ in range(40):
        places = pd.Series(rng.permutation(165), frame["dialogue"].unique())
        seen = y.where(frame["dialogue"].map(places) < 40)
        wrong += not compare_groups(frame, seen, places % 2, rng=rng).difference(0, 1).more_ratings
    assert wrong <= stats.binom.isf(0.001, 40, 0.05)  # a true 5% fails one seed in 1,000
