"""`ab_test` on simulated experiments: coverage, width and power, beside the textbook's test.

python bench/experiments.py [designs] [looks] [sticky] [--logs 400] [--jobs -1]
"""

import argparse
import zlib
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import statsmodels.api as sm
from calibration import holds
from joblib import Parallel, delayed
from scipy.special import expit
from statsmodels.stats.weightstats import DescrStatsW
from tables import show
from worlds import percent

from dialstat import datasets, mdp


class Experiment(NamedTuple):
    """A log of the arms A and B, the true B less A, and the options that describe it."""

    frame: pd.DataFrame
    truth: float
    options: dict = {}  # noqa: RUF012


def arms(treated):
    return np.where(treated, "B", "A")


def one_step(treated, reward, truth, **columns):
    frame = pd.DataFrame({"action": arms(treated), "reward": 1.0 * reward, **columns})
    return Experiment(frame.assign(dialogue=frame.index), truth)


def by_dialogue(rng, n=2000, n_arms=2):
    """B pays more in the first of eight turns, and less in the others."""
    arm, turn = rng.integers(n_arms, size=n).repeat(8), np.tile(np.arange(8), n)
    chance = np.where(arm == 1, np.where(turn == 0, 0.7, 0.42), 0.5)
    frame = pd.DataFrame({"dialogue": np.arange(8 * n) // 8, "action": np.array([*"ABC"])[arm]})
    return Experiment(frame.assign(reward=1.0 * (rng.random(8 * n) < chance)), -0.36)


def cut_off(rng, n=2000):
    """The same, but B's dialogues are cut off more often."""
    frame = by_dialogue(rng, n).frame
    cut = rng.random(len(frame)) < np.where(frame.action == "B", 0.08, 0.02)
    earlier_cuts = pd.Series(cut).groupby(frame.dialogue).cumsum() - cut
    frame = frame.assign(ended=frame.index % 8 == 7)[earlier_cuts == 0]
    return Experiment(frame, -0.36, {"ended": "ended"})


def by_user(rng, n=300, uneven=False):
    sizes = np.ceil(rng.lognormal(1, 1, n)).astype(int) if uneven else np.full(n, 6)
    user = np.arange(n).repeat(sizes)
    treated = (rng.permutation(n) % 2 == 1)[user]
    reward = rng.normal(size=n)[user] + rng.normal(size=len(user)) + 0.3 * treated
    return one_step(treated, reward, 0.3, user=user)


def ramp(rng, n=8000, clock="ts", smooth=False, effect=0.03):
    """B's share rises, and so does everyone's rate."""
    time = np.arange(n) / n
    share = 0.05 + 0.85 * time if smooth else np.take([0.05, 0.2, 0.5, 0.8], (4 * time).astype(int))
    treated = rng.random(n) < share
    found = one_step(treated, rng.random(n) < 0.3 + 0.15 * time + effect * treated, effect)
    if clock is None:
        return found
    stamps = pd.Timestamp("2027-01-01") + pd.to_timedelta(np.arange(n), "min")
    frame = found.frame.assign(**{clock: stamps}).sample(frac=1, random_state=rng)
    return found._replace(frame=frame)


def of_sizes(rng, sizes, draw, means):
    treated = rng.permutation(np.repeat([False, True], sizes))
    return one_step(treated, draw(rng, np.take(means, 1 * treated)), means[1] - means[0])


def normal(rng, mean):
    return rng.normal(mean, 1 + mean)


def coin(rng, mean):
    return rng.random(len(mean)) < mean


def lognormal(rng, mean, sigma=1.5):
    return mean * rng.lognormal(-(sigma**2) / 2, sigma, len(mean))


def revenue(rng, mean):
    """One dialogue in twenty buys."""
    return 20 * lognormal(rng, mean, 1) * (rng.random(len(mean)) < 0.05)


def covariates(rng, n=2000, n_columns=1):
    """The first column explains 90% of the variance."""
    X, treated = rng.normal(size=(n_columns, n)), rng.random(n) < 0.5
    columns = {f"x{k}": x for k, x in enumerate(X)}
    found = one_step(treated, 3 * X[0] + rng.normal(size=n) + 0.1 * treated, 0.1, **columns)
    return found._replace(options={"context": list(columns)})


def together(rng, n=4000, flags=0):
    """Causes that act only together: x times y, or the parity of some flags."""
    X = rng.integers(2, size=(flags, n)) if flags else rng.normal(size=(2, n))
    cause = 2 * (X.sum(axis=0) % 2) - 1 if flags else X[0] * X[1]
    treated, columns = rng.random(n) < expit(cause), dict(zip("xyz", X, strict=False))
    found = one_step(treated, cause + rng.normal(size=n) + 0.1 * treated, 0.1, **columns)
    return found._replace(options={"context": list(columns)})


def band(rng, n=4000, edges=(0, 1)):
    """The old system chose B mostly within bands of x, where dialogues also go better."""
    x = rng.normal(size=n)
    inside = np.digitize(x, edges) % 2
    treated = rng.random(n) < np.where(inside, 0.8, 0.2)
    found = one_step(treated, x + inside + rng.normal(size=n) + 0.1 * treated, 0.1, x=x)
    return found._replace(options={"context": ["x"]})


def sized(sizes, draw, means):
    return partial(of_sizes, sizes=sizes, draw=draw, means=means)


DESIGNS = {
    "Arms by dialogue, eight turns": by_dialogue,
    "The same, with dialogues cut off": cut_off,
    "Arms by user, 300 users": by_user,
    "Arms by user, 30 users": partial(by_user, n=30),
    "Arms by user, 100 users of very unlike sizes": partial(by_user, n=100, uneven=True),
    "A ramp in four steps, with a time column": ramp,
    "A smooth ramp, shown only by the rows' order": partial(ramp, clock=None, smooth=True),
    "Normal, 20 and 20": sized((20, 20), normal, (0, 1)),
    "Normal, 1,800 and 200": sized((1800, 200), normal, (0, 0.2)),
    "Rates of 30% and 34%, 2,000 each": sized((2000, 2000), coin, (0.3, 0.34)),
    "Rates of 0.5% and 1%, 2,000 each": sized((2000, 2000), coin, (0.005, 0.01)),
    "Rates of 0.1% and 0.8%, 1,000 each": sized((1000, 1000), coin, (0.001, 0.008)),
    "Rates of 0.46%, 9,700 and 300": sized((9700, 300), coin, (0.0046, 0.0046)),
    "Rates of 95%, 1,000 and 40": sized((1000, 40), coin, (0.95, 0.95)),
    "Lognormal, 1,000 each": sized((1000, 1000), lognormal, (1, 1.3)),
    "Lognormal, 1,400 and 600": sized((1400, 600), lognormal, (1, 1.3)),
    "Lognormal, 1,900 and 100": sized((1900, 100), lognormal, (1, 1)),
    "Rare revenue, 2,000 each": sized((2000, 2000), revenue, (1, 1.5)),
    "Rare revenue, 3,800 and 200": sized((3800, 200), revenue, (1, 1)),
    "A covariate that explains 90%": covariates,
    "The same among 20, in 200 rows": partial(covariates, n=200, n_columns=20),
    "Confounded by a band of x": band,
    "Confounded by two bands of x": partial(band, edges=(-1, -0.3, 0.4, 1.2)),
    "Confounded by x times y": together,
    "Confounded by the parity of two flags": partial(together, flags=2),
    "Confounded by the parity of three flags": partial(together, flags=3),
}


def textbook(experiment):
    """Welch's test on dialogues. With a context or users, least squares with robust errors."""
    frame, context = experiment.frame, experiment.options.get("context")
    if context or "user" in frame:
        X = sm.add_constant(frame[context or []].assign(B=1.0 * (frame.action == "B")))
        errors = ("HC2", None) if context else ("cluster", {"groups": frame.user})
        return sm.OLS(frame.reward, X).fit("pinv", *errors, use_t=True).conf_int().loc["B"]
    returns = frame.groupby(["action", "dialogue"]).reward.sum()
    new, old = (DescrStatsW(returns[arm].to_numpy()) for arm in "BA")
    with np.errstate(invalid="ignore"):  # where neither arm has any spread
        return new.get_compare(old).tconfint_diff(usevar="unequal")


def ours(experiment, **options):
    return mdp.ab_test(mdp.Log(experiment.frame, **experiment.options), "A", **options)


def seeded(name, n_logs):
    return [np.random.default_rng([zlib.crc32(name.encode()), seed]) for seed in range(n_logs)]


def design(name, n_logs):
    rows = []
    for rng in seeded(name, n_logs):
        experiment = DESIGNS[name](rng)
        found, (low, high) = ours(experiment).difference("B"), textbook(experiment)
        truth, sign = experiment.truth, np.sign(experiment.truth)
        shown = min(sign * found.low, sign * found.high) > 0
        rows.append((holds(found, truth), low <= truth <= high, found.width, high - low, shown))
    covers, theirs, width, their_width, shown = np.transpose(rows)
    return {
        "Experiment": name,
        "Covers": percent(covers),
        "Textbook covers": percent(theirs),
        "Width over the textbook's": round(np.median(width) / np.median(their_width), 2),
        "Power": percent(shown) if truth else "-",
    }


LOOKS = {
    "Rates of 30%": sized((2000, 2000), coin, (0.3, 0.3)),
    "Rates of 1%, nine in ten on A": sized((3600, 400), coin, (0.01, 0.01)),
    "Lognormal": sized((2000, 2000), lognormal, (1, 1)),
    "Rates of 30% and 36%": sized((2000, 2000), coin, (0.3, 0.36)),
}


def looks(name, n_logs):
    """How often any of twenty looks declares a difference."""
    alarms = []
    for rng in seeded(name, n_logs):
        whole = LOOKS[name](rng)
        parts = [whole._replace(frame=whole.frame[:n]) for n in range(200, 4001, 200)]
        alarms.append([
            any(not ours(part, sequential=flag).difference("B").undecided for part in parts)
            for flag in (False, True)
        ])  # fmt: skip
    plain, sequential = np.transpose(alarms)
    return {"Experiment": name, "Plain": percent(plain), "Sequential": percent(sequential)}


def sticky_world(turns=None, change=0.1):
    """The old system changes its action at one turn in ten. B helps, and wears off."""

    def turn(s, action):
        treated = action == "B"
        reward = 0.5 + treated * (0.2 + 0.25 * s.busy - 0.05 * s.uses)
        moved = {"last": action, "uses": min(s.uses + treated, 4), "turn": s.turn + bool(turns)}
        ends = s.turn == turns - 1 if turns else 0.1
        return [(ends, reward, None)] + [
            ((1 - ends) / 2, reward, moved | {"busy": x}) for x in (0, 1)
        ]

    def logging(s):
        return [1, 1] if not s.last else [1 - change if a == s.last else change for a in "AB"]

    start = {"busy": 0, "last": "", "uses": 0, "turn": 0}
    return datasets.World.of_rules(
        [(1, start)], ("A", "B"), turn, ["busy"], logging=logging, noise=1
    )


def sticky(turns, n_dialogues, n_logs):
    world, rows = sticky_world(turns), []
    truth = world.process.value([0, 1], discount=1) - world.value()
    for rng in seeded("sticky", n_logs):
        model = mdp.improve(mdp.Log(world.simulate(n_dialogues, rng=rng)), ["busy"], discount=1)
        gain = model.gain(policy="B", draws=100)
        rows.append((holds(gain, truth), gain.width, gain.low > 0, gain.exact))
    covers, width, shown, exact = np.transpose(rows)
    return {
        "Turns": turns or "Ten on average",
        "Dialogues": n_dialogues,
        "Covers": percent(covers),
        "Width": float(np.median(width)),
        "Power": percent(shown),
        "Exact": percent(exact),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["designs", "looks", "sticky"])
    parser.add_argument("--logs", type=int, default=400)
    parser.add_argument("--jobs", type=int, default=-1)
    args = parser.parse_args()
    parallel = Parallel(args.jobs)
    if "designs" in args.parts:
        show("designs", parallel(delayed(design)(name, args.logs) for name in DESIGNS))
    if "looks" in args.parts:
        show("twenty looks", parallel(delayed(looks)(name, args.logs) for name in LOOKS))
    if "sticky" in args.parts:
        settings = [(8, 300), (8, 2000), (None, 2000)]
        show("sticky", parallel(delayed(sticky)(*s, args.logs // 2) for s in settings))


if __name__ == "__main__":
    main()
