"""Intervals and learned policies in simulated worlds that break the Markov model's assumptions.

python bench/worlds.py [hidden] [aside] [ten-turns] [one-step] [--logs 100] [--jobs -1]

ICU-Sepsis needs the folder that DIALSTAT_DATA names.
"""

import argparse
import os
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from calibration import holds
from joblib import Parallel, delayed
from tables import show

from dialstat import datasets, mdp

SET_ASIDE = [
    "onboarding",
    "on hold",
    "winning streak",
    "lawsuit",
    "triage",
]  # first run once the method was final
SIZES = {100: 1, 500: 1, 2000: 0.6, 20_000: 0.12}  # dialogues, and their share of the logs
LEARNERS = {"fit": mdp.fit, "improve": mdp.improve}


def world_named(name):
    if name == "ICU-Sepsis":
        return datasets.icu_sepsis(Path(os.environ["DIALSTAT_DATA"]) / "icu_sepsis/dynamics.npz")
    return datasets.world(name)


def hidden_names():
    names = [name for name in datasets.WORLDS if name not in SET_ASIDE]
    return names + ["ICU-Sepsis"] * ("DIALSTAT_DATA" in os.environ)


def outcomes(method, gain, truth):
    found = {
        "gain": holds(gain, truth),
        "width": gain.width,
        "harm approved": truth < 0 < gain.low,
        "found": gain.low > 0,
        "power": gain.low > 0 if truth > 0 else None,
    }
    return {method + name: value for name, value in found.items()}


def judged(world, n_dialogues, rng, learners=LEARNERS):
    """A row for each learner on one log. The logging policy is estimated, never given."""
    log = mdp.Log(world.simulate(n_dialogues, rng=rng), context=list(world.context))
    logged = world.value()
    for name, learn in learners.items():
        try:
            model = learn(log, world.features, discount=world.discount)
            value, gain = model.interval(draws=400, rng=rng), model.gain(draws=400, rng=rng)
            full = model.gain(method="doubly_robust", draws=400)
        except (mdp.UnboundedError, mdp.TooLittleData):
            yield {"dialogues": n_dialogues, "learner": name, "refused": True}
            continue
        truth = world.value(model)
        yield {
            "dialogues": n_dialogues,
            "learner": name,
            "refused": False,
            "value": holds(value, truth),
            "exact": gain.exact,
            **outcomes("", gain, truth - logged),
            **outcomes("crossfit ", gain.markov, truth - logged),
            **outcomes("doubly_robust ", full, truth - logged),
            "value width": value.width / max(value.markov.width, 1e-12),
            "gain width": gain.width / max(gain.markov.width, 1e-12),
            "true gain": truth - logged,
        }


def study(name, n_dialogues, n_logs, learners=LEARNERS):
    world, key = world_named(name), zlib.crc32(name.encode())
    rngs = [np.random.default_rng([key, n_dialogues, seed]) for seed in range(n_logs)]
    rows = [row for rng in rngs for row in judged(world, n_dialogues, rng, learners)]
    table = pd.DataFrame(rows).assign(world=name)
    return table.assign(share=table["true gain"] / (world.best_value - world.value()))


def percent(values):
    return float(100 * values.astype(float).mean())


def report(title, names, n_logs, parallel):
    jobs = [(name, n, round(share * n_logs)) for name in names for n, share in SIZES.items()]
    table, rows = pd.concat(parallel(delayed(study)(*job) for job in jobs), ignore_index=True), []
    table["outlier"] = table.width / table.groupby(["world", "dialogues"]).width.transform("median")
    for name, own in [*table.groupby("world", sort=False), ("all", table)]:
        fit, improve = (own[own.learner == learner] for learner in LEARNERS)
        by_size, plenty = own.groupby("dialogues"), own[own.dialogues == 2000]
        shares = plenty.groupby("learner").share.mean()
        rows.append({
            "World": name,
            "Value": percent(own.value),
            "Gain": percent(own.gain),
            "Gain by size": " / ".join(f"{percent(x.gain):.0f}" for _, x in by_size),
            "Harm approved": max(percent(x["harm approved"]) for x in (fit, improve)),
            "Width": plenty.width.median() if name != "all" else "-",
            "Widest": round(plenty.outlier.max(), 1),
            "Found": percent(plenty[plenty.learner == "improve"].found),
            "Exact": percent(own.exact),
            "Share of best": " / ".join(f"{shares[learner]:.2f}" for learner in LEARNERS),
            "Refused": percent(own.refused),
        })  # fmt: skip
    show(title, rows)
    show(
        f"{title}, by method",
        [by_method(table, name) for name in ["", "doubly_robust ", "crossfit "]],
    )
    very_wide = table[table.outlier > 3].dialogues.value_counts().to_dict()
    print(f"Of {len(table)} intervals, over three times their world's median, by size: {very_wide}")


def by_method(table, method):
    plenty = table[table.dialogues == 2000]
    return {
        "Method": method.strip() or "robust",
        "Gain": percent(table[f"{method}gain"]),
        "Worst world": table.groupby("world")[f"{method}gain"].agg(percent).min(),
        "Harm approved": percent(table[f"{method}harm approved"]),
        "Width": (plenty[f"{method}width"] / plenty.width).median(),
        "Power": percent(plenty[f"{method}power"]),
    }


def ten_turn_world(kind, n_actions, discount, rng):
    """A random Markov process of six states, whose dialogues have about ten turns."""
    process = datasets.random_process(kind, 6, rng=rng)
    moves = process.transitions[:n_actions].copy()
    if kind != "slot filling":
        moves[..., :-1] *= 0.9 / moves[..., :-1].sum(axis=2, keepdims=True)
        moves[..., -1] = 0.1
    rewards = np.broadcast_to(process.rewards, process.transitions.shape)[:n_actions]
    process = replace(
        process, actions=process.actions[:n_actions], transitions=moves, rewards=rewards
    )
    return datasets.World(process, ["state"], discount, np.full((6, n_actions), 1 / n_actions))


def with_a_third_to_gain(world, rng):
    """With noise that makes the best gain a third of a return's standard deviation, if any can."""
    quiet = replace(world, process=replace(world.process, noise=0))
    frame = quiet.simulate(4000, rng=rng)
    decay = world.discount ** frame.groupby("dialogue").cumcount()
    variance = (frame.reward * decay).groupby(frame.dialogue).sum().var()
    lacking = (3 * (world.best_value - world.value())) ** 2 - variance
    noise = np.sqrt(max(lacking, 0) / (decay**2).sum() * 4000)
    return replace(world, process=replace(world.process, noise=noise)) if noise else None


def ten_turns(kind, n_actions, discount, n_logs):
    rows, found = [], []
    for seed in range(n_logs):
        rng = np.random.default_rng([n_actions, seed])
        world = ten_turn_world(kind, n_actions, discount, rng)
        rows += [row for n in (200, 2000) for row in judged(world, n, rng)]
        if third := with_a_third_to_gain(world, rng):
            found += [row["found"] for row in judged(third, 2000, rng, {"improve": mdp.improve})]
    table = pd.DataFrame(rows).query("~refused")
    gains, fit = (
        table.groupby(["dialogues", "learner"])["true gain"].mean(),
        table[table.learner == "fit"],
    )
    return {
        "Process": f"{kind}, {n_actions} actions, discount {discount}",
        "Value": percent(table.value),
        "Gain": percent(table.gain),
        "Width: value": fit["value width"].median(),
        "Width: gain": fit["gain width"].median(),
        "improve / fit: 200": gains[200, "improve"] / gains[200, "fit"],
        "improve / fit: 2,000": gains[2000, "improve"] / gains[2000, "fit"],
        "Gain found": f"{sum(found)} of {len(found)}" if found else "Too small a gain",
    }


def one_step(counts, rates, n_logs):
    rows, action = [], np.repeat(np.arange(len(counts)), counts)
    for seed in range(n_logs):
        rng = np.random.default_rng(seed)
        reward = rng.random(len(action)) < np.take(rates, action)
        log = mdp.Log(pd.DataFrame({"action": action, "reward": 1.0 * reward}), dialogue=None)
        model = mdp.improve(log, [], discount=1)
        value, gain = model.interval(draws=400, rng=rng), model.gain(draws=400, rng=rng)
        truth, logged = rates[model.act({})], np.average(rates, weights=counts)
        rows.append(
            (
                holds(value, truth),
                holds(gain, truth - logged),
                gain.low > 0,
                value.width / max(value.markov.width, 1e-12),
            )
        )
    value, gain, found, width = np.transpose(rows)
    return {
        "Rows": " and ".join(f"{n:,}" for n in counts),
        "Rates": " and ".join(map(str, rates)),
        "Value": percent(value),
        "Gain": percent(gain),
        "A gain claimed": percent(found),
        "Width ratio": float(np.median(width)),
    }


TEN_TURNS = [
    ("small effects", 2, 0.95),
    ("small effects", 4, 0.95),
    ("small effects", 3, 0.99),
    ("sparse", 3, 0.95),
    ("one action", 4, 1),
    ("slot filling", 4, 1),
]
ONE_STEP = [
    ((9700, 300), (0.0046, 0.0046)),
    ((1000, 40), (0.95, 0.95)),
    ((100, 100), (0.5, 0.5)),
    ((2000, 2000), (0.05, 0.07)),
]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["hidden", "aside", "ten-turns", "one-step"])
    parser.add_argument("--logs", type=int, default=100)
    parser.add_argument("--jobs", type=int, default=-1)
    args = parser.parse_args()
    parallel = Parallel(args.jobs)
    if "hidden" in args.parts:
        report("hidden worlds", hidden_names(), args.logs, parallel)
    if "aside" in args.parts:
        report("worlds set aside", SET_ASIDE, args.logs, parallel)
    if "ten-turns" in args.parts:
        show("ten turns", parallel(delayed(ten_turns)(*s, args.logs // 2) for s in TEN_TURNS))
    if "one-step" in args.parts:
        show("one step", parallel(delayed(one_step)(*s, 5 * args.logs) for s in ONE_STEP))


if __name__ == "__main__":
    main()
