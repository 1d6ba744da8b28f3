import re
from html import unescape

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from dialstat.quality import QualityEstimator, html_report
from dialstat.quality.report._periods import Timeline, time_order


def text(page):
    return " ".join(unescape(re.sub("<[^>]*>", "", page.partition("</head>")[2])).split())


def chats(size=200):
    """Simulated. Of ten of the old bot's, one gets no reply, two a loop and two a redirection."""
    rows = []
    for i in range(size):
        bot, kind = ("old", i // 2 % 10) if i % 2 else ("new", 9)
        replies = [f"Order {i} has left.", "It comes at noon."]
        replies = {0: [""], 1: ["Which one is it?"] * 2, 2: ["Which one is it?"] * 2}.get(
            kind, replies
        )
        replies = [replies[0], "Kindly consult our website."] if kind in (3, 4) else replies
        said = zip(["hi", "And when?"], replies, strict=False)
        rows += [(f"c{i}", bot, *exchange, 1 if kind < 5 else 5) for exchange in said]
    return pd.DataFrame(rows, columns=["dialogue", "bot", "user", "system", "y"])


def test_with_no_ratings():
    page = text(html_report(chats().drop(columns="y"), by="bot"))
    assert page.startswith("Dialogue quality old shows trouble more often than new: 30% against 0%")
    assert "There are no ratings" in page
    assert "the bot repeats itself 20 10% of all" in page
    assert "the bot never replies 10 5% of all" in page
    assert "model" not in page


@pytest.mark.parametrize("option", ["scores", "judge"])
def test_with_a_judge_alone(option):
    page = text(html_report(chats(), by="bot", **{option: "y"}))
    assert page.startswith(
        "Dialogue quality new is scored higher by the judge than old: 5.00 against 3.00"
    )
    assert "an automatic judge\u2019s scores alone" in page
    assert "Can the model be trusted" not in page


def test_themes_are_counted_and_silence_does_not_fill_the_list():
    page = text(html_report(chats(), "y", by="bot"))
    assert "50 of the 200 rated dialogues are bad" in page
    assert "the bot repeats itself 20 40% of the bad, 0% of the others" in page
    assert "the bot never replies 10 20% of the bad" in page
    assert "the system says “Kindly consult our website.” 20 40% of the bad" in page
    assert "none of these" not in page
    worst = page.partition("Which dialogues went wrong?")[2]
    assert "The 10 in which the bot never replies are left out" in worst
    assert worst.count("of 2 ") == 10
    assert "“hi”" not in page


def test_words_that_only_name_a_bot_are_no_theme():
    frame = (
        chats(400).drop_duplicates("dialogue").assign(system=lambda x: "Welcome from " + x["bot"])
    )
    y = np.where(
        np.random.default_rng(0).random(400) < np.where(frame["bot"] == "old", 0.7, 0.1), 1, 5
    )
    assert "No signal or phrase sets them apart" in text(html_report(frame, scores=y, by="bot"))


def test_a_column_of_bots_is_not_taken_for_their_replies():
    with pytest.raises(ValueError, match="reads the columns 'user' and 'system'"):
        html_report(chats().drop(columns="system"))


def test_it_says_how_much_the_model_explains():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"dialogue": range(4000), "x": rng.normal(size=4000)})
    page = text(html_report(frame, frame["x"] + rng.normal(size=4000)))
    share, low, high = map(int, re.search(r"explains (\d+)% \[(\d+)%, (\d+)%\]", page).groups())
    assert abs(share - 50) < high - low < 15  # four standard errors


@pytest.mark.parametrize(
    ("name", "periods"),
    [
        ("week", [8, 9, 10, 11]),
        ("week", [51, 52, 1, 2]),
        ("when", ["W9", "W10", "W11"]),
        ("when", ["2026-W52", "2027-W1", "2027-W10"]),
        ("when", ["2027-1-9", "2027-1-10", "2027-2-1"]),
        ("when", ["28/12/2026", "04/01/2027", "11/01/2027"]),
        ("when", ["12/28/2026", "01/04/2027", "01/11/2027"]),
        ("when", ["Nov", "Dec", "Jan", "Feb"]),
        ("when", ["December 2026", "January 2027", "April 2027"]),
        ("when", pd.period_range("2026-11", periods=4, freq="M")),
    ],
)
def test_periods_go_by_date(name, periods):
    groups = pd.Index(sorted(periods, key=str), name=name)
    assert groups[time_order(groups)].tolist() == list(periods)


@pytest.mark.parametrize(
    ("name", "groups"),
    [
        ("bot", [1, 2, 3]),
        ("model", ["2024-05-13", "2024-08-06", "2024-11-20"]),
        ("week", ["01/02/2027", "02/01/2027", "03/01/2027"]),
    ],
)
def test_what_is_no_period_or_leaves_doubt_has_no_order(name, groups):
    assert time_order(pd.Index(groups, name=name)) is None


def starts(y, clusters=None):
    timeline = Timeline(np.arange(len(y)) % 12, y, clusters, None)
    return [start for start, _, _ in timeline.stretches(0.95)][1:]


@pytest.mark.parametrize("kind", ["normal", "thumbs", "customers"])
def test_weeks_that_are_alike_are_marked_once_in_twenty_at_most(kind):
    rng, marked = np.random.default_rng(0), 0
    clusters = np.arange(480, dtype=np.int32) % 96 if kind == "customers" else None
    for _ in range(300):
        y = 1.0 * (rng.random(480) < 0.15) if kind == "thumbs" else rng.normal(size=480)
        marked += bool(
            starts(y if clusters is None else y + rng.normal(size=96)[clusters], clusters)
        )
    assert marked <= stats.binom.isf(0.001, 300, 0.05)  # a true 5% fails one seed in 1,000


def test_a_step_and_a_bad_week_are_marked_where_they_are():
    week, noise = np.arange(480) % 12, np.resize([-1.0, 0, 1, 0, 0], 480)
    assert starts(noise + (week >= 7)) == [7]
    assert starts(noise - (week == 4)) == [4, 5]
    assert starts(noise + (week >= 3) + (week >= 9)) == [3, 9]


@pytest.mark.parametrize("form", ["times", "text", "seconds"])
def test_times_are_grouped_into_weeks(form):
    frame = chats(280).drop_duplicates("dialogue")
    times = pd.Series(pd.date_range("2027-01-04", periods=280, freq="3h"), frame.index)
    seconds = (times - pd.Timestamp(0)).dt.total_seconds()
    frame["at"] = {"times": times, "text": times.astype(str), "seconds": seconds}[form]
    frame["y"] = np.resize([0, 1], 280) + np.where(times < "2027-01-25", 4, 2)
    page = text(html_report(frame[::-1], scores="y", by="at", period="week"))
    assert "score fell from 4.50 to 2.50 in week 2027-01-25." in page
    assert re.findall(r"2027-(\S+)(?: ▼ fell)? 56 56", page) == [
        "01-04",
        "01-11",
        "01-18",
        "01-25",
        "02-01",
    ]


def test_a_signal_that_is_commoner_by_chance_does_not_lead():
    sorry = np.arange(200) % 100 < np.repeat([32, 30], 100)
    frame = pd.DataFrame({"dialogue": range(200), "user": "hi"})
    frame["system"], scores = np.where(sorry, "Sorry", "Yes"), np.repeat([1, 5], 100)
    page = text(html_report(frame, scores=scores))
    assert "32% of the bad, 30% of the others: may be chance" in page
    assert "leading theme" not in page
    page = text(html_report(frame, scores=np.where(sorry, 1, scores)))
    assert "leading theme of the bad dialogues is that the bot apologises: 62 of 130" in page
    assert "may be chance" not in page


def test_a_doubt_about_the_order_names_an_option_that_there_is():
    frame = pd.concat([chats(20).assign(turn=2), chats(20).assign(turn=1)])
    with pytest.raises(ValueError, match=r"estimator=QualityEstimator\(order=False\)"):
        html_report(frame)
    assert html_report(frame, estimator=QualityEstimator(order=False))
