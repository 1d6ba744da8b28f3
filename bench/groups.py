"""Coverage and width of `compare_groups`, on DBDC3's bots and on simulated ratings.

    python bench/groups.py simulated
    python bench/groups.py clusters
    python bench/groups.py weeks
    python bench/groups.py changes
    python bench/groups.py sheets
    DIALSTAT_DATA=... python bench/groups.py dbdc3

DBDC3 was rated by the annotators of the third Dialogue Breakdown Detection Challenge.
"""

import argparse
import os
from itertools import combinations
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from scipy import stats

from dialstat import io, quality
from dialstat.quality.evaluation.groups import _prediction_powered
from dialstat.quality.report._periods import Timeline

VOTES, VALUES = ["breakdown", "possible", "fine"], np.array([1, 2, 3])


def welch_width(first, second):
    return np.ptp(stats.ttest_ind(first, second, equal_var=False).confidence_interval())


def draw(frame, y, scores, size, rng):
    """Hide all but `size` dialogues a bot; yield each pair's coverage and relative width."""
    truth = y.groupby([frame["bot"], frame["dialogue"]]).mean()
    shown = truth.groupby("bot").sample(size, random_state=rng)
    seen = y.where(frame["dialogue"].isin(shown.index.get_level_values("dialogue")))
    options = {"text": ["user", "system"], "scores": scores, "bad_below": 2, "rng": rng}
    result = quality.compare_groups(frame, seen, **options)
    for pair in combinations(result.groups, 2):
        gap, bad = result.difference(*pair), result.difference(*pair, of="bad")
        a, b = truth[gap.first], truth[gap.second]
        yield {
            "covers": gap.low <= a.mean() - b.mean() <= gap.high,
            "covers_bad": bad.low <= (a < 2).mean() - (b < 2).mean() <= bad.high,
            "width": (gap.high - gap.low) / welch_width(shown[gap.first], shown[gap.second]),
        }


def dbdc3(draws, rng):
    table = io.read_transcripts(Path(os.environ["DIALSTAT_DATA"]) / "dbdc3/english.csv")
    frame, y = table[["dialogue", "bot", "user", "system"]], table[VOTES] @ VALUES / 30
    other = frame["bot"] == "IRIS"
    model = quality.QualityEstimator(text=["user", "system"])
    model.fit(frame[other].drop(columns="bot"), y[other])
    drifted = model.expected_rating(frame[~other].drop(columns="bot"))
    counts = table[VOTES].dropna().astype(int)
    held_out = np.array([rng.multivariate_hypergeometric(row, 3) for row in counts.to_numpy()])
    judge = pd.Series(held_out @ VALUES / 3, counts.index).reindex(frame.index)
    rest = ((counts - held_out) @ VALUES / 27).reindex(frame.index)
    cases = {
        "ours, cross-fitted": (frame, y, None),
        "trained on another bot": (frame[~other], y[~other], drifted),
        "noise": (frame, y, rng.normal(size=len(frame))),
        "3 held-out raters": (frame, rest, judge),
    }
    for name, case in cases.items():
        for size in (20, 50, 100):
            repeats = range(draws if case[2] is None else 5 * draws)  # with no fit they are cheap
            found = pd.DataFrame(x for _ in repeats for x in draw(*case, size, rng))
            figures = found.mean().to_dict() | {"widest": found["width"].max()}
            yield {"scores": name, "rated": size} | figures


def world(name, size, rng):
    """Ratings and scores of one group. The groups' true means are equal."""
    x, noise = rng.normal(size=(2, size))
    if name == "thumbs, judge 95% right":
        return 1.0 * (x > 0), 1.0 * ((x > 0) ^ (rng.random(size) < 0.05))
    if name == "rare thumbs down":
        return 1.0 * (x > -1.5), x + noise / 2
    if name == "judge with rare blunders":
        return x, np.where(rng.random(size) < 0.05, 3 * noise, x + noise / 10)
    if name == "skewed stars":
        return np.digitize(x, [-1.6, -1.2, -0.8, -0.2]) + 1.0, x + noise / 2
    return x, {"good judge": x + noise / 2, "useless judge": noise}[name]


def simulated(draws, rng):
    """Against the true gap, with 2,000 dialogues a group; `misses` is the constant under test."""
    names = ["good judge", "useless judge", "judge with rare blunders", "skewed stars"]
    for name in [*names, "thumbs, judge 95% right", "rare thumbs down"]:
        for size in (10, 20, 100):
            ends, found = (0, 1) if "thumbs" in name else None, []
            for _ in range(10 * draws):
                groups = [world(name, 2000, rng) for _ in range(2)]
                for y, _ in groups:
                    y[size:] = np.nan
                plain = [
                    _prediction_powered.Mean.of(y, 0 * scores, 1, ends) for y, scores in groups
                ]
                row, width = {}, np.ptp(_prediction_powered.gap_bounds(*plain, 0.95))
                for misses in (0, _prediction_powered._UNSEEN_MISSES):
                    with mock.patch.object(_prediction_powered, "_UNSEEN_MISSES", misses):
                        means = [_prediction_powered.Mean.of(*group, 1, ends) for group in groups]
                    low, high = _prediction_powered.gap_bounds(*means, 0.95)
                    row[f"covers, misses={misses}"] = low <= 0 <= high
                    row[f"width, misses={misses}"] = (high - low) / width
                found.append(row)
            yield {"world": name, "rated": size} | pd.DataFrame(found).mean().to_dict()


# The dialogues of each cluster, and whether both bots have each cluster.
DESIGNS = {
    "30 customers a bot, 10 chats each": ([10] * 30, False),
    "5 customers a bot": ([10] * 5, False),
    "3 customers a bot": ([10] * 3, False),
    "20 a bot, of 1 to 60 chats": (np.geomspace(1, 60, 20).round().astype(int), False),
    "8 a bot, one with half the chats": ([35] + [5] * 7, False),
    "100 a bot, few with a second chat": ([1] * 95 + [2] * 5, False),
    "50 tasks, 4 runs by both bots": ([4] * 50, True),
    "6 tasks, 4 runs by both bots": ([4] * 6, True),
    "20 tasks, 1 to 60 runs by both": (np.geomspace(1, 60, 20).round().astype(int), True),
}


def clustered(sizes, crossed, rng):
    """Ratings with variance 1, of which 0.3 is the cluster's and 0.1 its own for that bot."""
    own, bot = np.tile(np.repeat(np.arange(len(sizes)), sizes), 2), np.repeat([0, 1], sum(sizes))
    cell = own + len(sizes) * bot
    cluster, (shared, apart) = own if crossed else cell, rng.normal(size=(2, 2 * len(sizes)))
    y = 0.3**0.5 * shared[cluster] + 0.1**0.5 * apart[cell] + rng.normal(0, 0.6**0.5, len(bot))
    return pd.DataFrame({"bot": bot, "unit": cluster, "y": y})


def clusters(draws, rng):
    """The true gap is 0. Power is for a gap of 0.5. Width is against the estimates' own spread."""
    for name, design in DESIGNS.items():
        found = []
        for _ in range(5 * draws):
            frame = clustered(*design, rng)
            options = {"sequence": None, "cluster": "unit", "bad_below": -0.8}
            result = quality.compare_groups(frame, "y", **options)
            gap, bad = result.difference(1, 0), result.difference(1, 0, of="bad")
            y, own = frame["y"], frame.groupby("bot")["y"]
            alone = stats.ttest_ind(own.get_group(1), own.get_group(0), equal_var=False)
            seen = y.where(own.transform(lambda x: rng.permutation(len(x)) < max(len(x) / 3, 21)))
            scores = y + rng.normal(0, 0.5, len(y))
            judged = quality.compare_groups(frame, seen, scores=scores, **options).difference(1, 0)
            found.append(
                {
                    "unclustered": alone.pvalue > 0.05,
                    "covers": gap.low <= 0 <= gap.high,
                    "covers_bad": bad.low <= 0 <= bad.high,
                    "covers_judged": judged.low <= 0 <= judged.high,
                    "power": gap.low > -0.5,
                    "width": gap.high - gap.low,
                    "estimate": gap.estimate,
                }
            )
        table = pd.DataFrame(found)
        table["width"] /= 2 * 1.96 * table.pop("estimate").std()
        yield {"design": name} | table.mean().to_dict()


def weeks(draws, rng):
    """How often any week is called better, of weeks with 30 ratings each and one true mean."""
    for size in (2, 4, 12):
        frame, found = pd.DataFrame({"week": np.arange(30 * size) % size}), []
        for _ in range(5 * draws):
            result = quality.compare_groups(
                frame, rng.normal(size=30 * size), "week", sequence=None
            )
            shown = result.differences(against=0 if size > 5 else None)
            alone = [result.difference(gap.first, gap.second) for gap in shown]
            found.append([any(gap.low > 0 for gap in gaps) for gaps in (alone, shown)])
        yield dict(
            zip(["weeks", "one_at_a_time", "together"], [size, *np.mean(found, 0)], strict=True)
        )


def changes(draws, rng):
    """How often the report marks a change in twelve weeks of 30 ratings each, and the right one."""
    week = np.arange(360) % 12
    worlds = {
        "none": (0 * week, []),
        "half a standard deviation, from week 7": (0.5 * (week >= 6), [6]),
        "one standard deviation, in week 5 alone": (1.0 * (week == 4), [4, 5]),
    }
    for name, (means, starts) in worlds.items():
        runs = [Timeline(week, rng.normal(means), None, None) for _ in range(5 * draws)]
        marks = [[start for start, *_ in run.stretches(0.95)[1:]] for run in runs]
        right = np.mean([found == starts for found in marks])
        yield {"change": name, "marked": np.mean(list(map(bool, marks))), "exactly": right}


def sheets(draws, rng):
    """The mean of all chats, from 50 of a large bot's and 50 of a small, better one's."""
    for small, gap in (0.1, 0.3), (0.1, 1), (0.3, 1):
        new = np.arange(2000) < 2000 * small
        frame = pd.DataFrame({"dialogue": range(2000), "new": new, "user": "a", "system": "b"})
        found = []
        for _ in range(5 * draws):
            sheet = quality.rating_sheet(frame, 100, by="new", scale=(-9, 9), rng=rng)
            sheet["rating"] = rng.normal(gap * new)[sheet["dialogue"]]
            given = sheet.drop(columns="conversation"), sheet.set_index("dialogue")["rating"]
            tables = [
                quality.compare_groups(frame, y, None, scores=False).to_frame() for y in given
            ]
            found.append([x[["mean_low", "mean", "mean_high"]].iloc[0] for x in tables])
        low, mean, high = np.transpose(found)
        covered = ((low < small * gap) & (small * gap < high)).mean(axis=1)
        width = (high - low)[0].mean() / (2 * 1.96 * mean[0].std())
        yield {
            "small": small,
            "gap": gap,
            "covered": covered[0],
            "width": width,
            "unweighted": covered[1],
        }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    studies = {
        study.__name__: study for study in (dbdc3, simulated, clusters, weeks, changes, sheets)
    }
    parser.add_argument("study", choices=studies)
    parser.add_argument("--draws", type=int, default=200)
    args = parser.parse_args()
    study = studies[args.study]
    print(pd.DataFrame(study(args.draws, np.random.default_rng(0))).round(3).to_string(index=False))
