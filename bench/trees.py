"""Trees and rollouts on simulated logs: what they earn, and how often their intervals hold.

python bench/trees.py [worlds] [aside] [memory] [ablation] [--logs 20] [--sizes 300 2000]
"""

import argparse
import zlib
from itertools import product
from unittest.mock import patch

import numpy as np
import pandas as pd
from calibration import holds
from joblib import Parallel, delayed
from tables import show
from worlds import SET_ASIDE, percent, world_named

from dialstat import datasets, mdp
from dialstat.mdp.learning.trees import _learner, _scores, _search

LEARNERS = {"tree": mdp.policy_tree, "improve": mdp.improve}
ABLATIONS = {
    "(the whole method)": (_learner, {"ROUNDS": _learner.ROUNDS}),
    "Looking ahead": (_learner, {"ROUNDS": 0}),
    "Its second round": (_learner, {"ROUNDS": 1}),
    "Shrinking the later errors": (_learner, {"_trust": lambda *_: 1}),
    "The later errors' means by state": (_scores.ActionScores, {"later_by_state": 0}),
    "Removing forks that gain little": (_search, {"CLEAR": 0}),
}


def outcomes(prefix, gain, truth):
    found = {
        "covers": holds(gain, truth),
        "harm": truth < 0 < gain.low,
        "power": gain.low > 0 if truth > 0 else None,
        "width": gain.width,
    }
    return {f"{prefix} {name}": value for name, value in found.items()}


def judged(world, n_dialogues, rng):
    """A row for each learner on one log. The logging policy is estimated, never given."""
    log = mdp.Log(world.simulate(n_dialogues, rng=rng), context=list(world.context))
    logged = world.value()
    for name, learn in LEARNERS.items():
        model = learn(log, world.features, discount=world.discount)
        row = {"learner": name, "true gain": world.value(model) - logged}
        try:
            step = model.rollout()
            truth = world.value(model, share=step.share) - logged
            row |= outcomes("step", step.gain, truth) | {"share": step.share}
            if name == "tree":
                row |= outcomes("whole", model.gain(draws=50, rng=rng), row["true gain"])
        except mdp.TooLittleData:
            row["refused"] = True
        yield row


def study(name, n_dialogues, n_logs):
    world, key = world_named(name), zlib.crc32(name.encode())
    rngs = (np.random.default_rng([key, n_dialogues, seed, 1]) for seed in range(n_logs))
    table = pd.DataFrame([row for rng in rngs for row in judged(world, n_dialogues, rng)])
    return table.assign(world=name, dialogues=n_dialogues, best=world.best_value - world.value())


def with_one_memory(name):
    """The best gain found by exact values for the features and one short memory, as a share."""
    world = world_named(name)
    actions, n_seen = world.process.actions, len(world._seen[1])
    n, counts = len(actions), np.minimum(np.arange(4)[:, None] + 1, 3)
    uses = [np.where(np.arange(n) == a, counts, np.arange(4)[:, None]) for a in range(n)]
    plain = max(product(actions, repeat=n_seen), key=world._value)
    best = -np.inf
    for memory in [np.tile(counts, n), np.tile(np.arange(n) + 1, (n + 1, 1)), *uses]:

        def value(chosen, memory=memory):
            matrices = np.array([world._matrix(x) for x in np.reshape(chosen, (-1, n_seen))])
            return world.process._value_with_memory(matrices, memory, world.discount)

        chosen = list(plain) * len(memory)
        for k in list(range(len(chosen))) * 2:
            chosen = max(([*chosen[:k], a, *chosen[k + 1 :]] for a in actions), key=value)
        best = max(best, value(chosen))
    gap = world.best_value - world.value()
    return {
        "World": name,
        "With one memory": round((best - world.value()) / (gap if gap > 0 else 1), 2),
    }


def ablated(name, n_logs):
    world, rows = world_named(name), []
    for seed in range(n_logs):
        log = mdp.Log(world.simulate(2000, rng=seed), context=list(world.context))
        for without, (owner, changes) in ABLATIONS.items():
            with patch.multiple(owner, **changes):
                tree = mdp.policy_tree(log, world.features, discount=world.discount)
            share = (world.value(tree) - world.value()) / (world.best_value - world.value())
            rows.append({"Without": without, "Share of best": share, "Leaves": len(tree.policy)})
    return rows if world.best_value > world.value() else []


def earnings(table):
    """Shares of the best gain without memory. Where that is a loss, the gains themselves."""
    means = table.groupby(["world", "dialogues", "learner"], sort=False)["true gain"].mean()
    best = table.groupby("world", sort=False).best.first()
    shares = means.unstack(["dialogues", "learner"]).div(best.where(best > 0, 1), axis=0)
    gaining = shares[best[shares.index] > 0]
    shares.loc["mean"], shares.loc["mean, each held to 1"] = (
        gaining.mean(),
        gaining.clip(upper=1).mean(),
    )
    shares.columns = [f"{learner}, {size:,}" for size, learner in shares.columns]
    return shares.round(2).rename_axis("World").reset_index().to_dict("records")


def intervals(table):
    for (size, learner), own in table.groupby(["dialogues", "learner"]):
        for kind in ["step", "whole"][: 1 + (learner == "tree")]:
            yield {
                "Interval": {"step": "rollout", "whole": "whole switch"}[kind],
                "Learner": learner,
                "Dialogues": size,
                "Covers": percent(own[f"{kind} covers"]),
                "Worst world": own.groupby("world")[f"{kind} covers"].agg(percent).min(),
                "Harm approved": percent(own[f"{kind} harm"]),
                "Power": percent(own[f"{kind} power"]),
                "Share": own.share.median() if kind == "step" else 1,
                "Width": own[f"{kind} width"].median(),
                "Refused": percent(own[f"{kind} covers"].isna()),
            }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["worlds", "aside"])
    parser.add_argument("--logs", type=int, default=20, help="at 2,000 dialogues or fewer")
    parser.add_argument("--sizes", type=int, nargs="+", default=[300, 2000, 20_000])
    parser.add_argument("--jobs", type=int, default=-1)
    args = parser.parse_args()
    parts = {"worlds": [x for x in datasets.WORLDS if x not in SET_ASIDE], "aside": SET_ASIDE}
    if "memory" in args.parts:
        show("memory", Parallel(args.jobs)(delayed(with_one_memory)(x) for x in datasets.WORLDS))
    if "ablation" in args.parts:
        found = Parallel(args.jobs)(delayed(ablated)(x, args.logs) for x in parts["worlds"])
        table = pd.DataFrame([row for rows in found for row in rows])
        show(
            "ablation", table.groupby("Without", sort=False).mean().reset_index().to_dict("records")
        )
    for part in filter(parts.get, args.parts):
        table = pd.concat(
            Parallel(args.jobs)(
                delayed(study)(name, n, max(min(args.logs, args.logs * 2000 // n), 1))
                for name in parts[part]
                for n in args.sizes
            )
        )
        show(f"{part}: share of the best gain without memory", earnings(table))
        show(f"{part}: intervals", list(intervals(table)))


if __name__ == "__main__":
    main()
