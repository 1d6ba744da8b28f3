"""How often 95% intervals hold the learned policy's true value, on logs of Markov processes.

python bench/calibration.py [--logs 100] [--jobs -1]
"""

import argparse
import itertools
import zlib
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from tables import show

from dialstat import datasets, mdp

# (states, dialogues, discount)
SIZES = [
    (2, 20, 0.9),
    (2, 1000, 1),
    (4, 100, 0.95),
    (12, 20, 1),
    (12, 100, 0.95),
    (12, 1000, 0.9),
    (50, 20, 0.95),
    (50, 100, 0.9),
    (50, 1000, 1),
]
HARDSHIPS = ["lopsided logging", "cut-off dialogues", "bare counts"]
RATIOS = {"width ratio": "Width over crossfit's", "over paper": "Crossfit's over the paper's"}


@dataclass(frozen=True)
class Setting:
    kind: str
    states: int
    dialogues: int
    discount: float
    hardship: str = "none"


def settings():
    plain = [Setting(kind, *size) for kind in datasets.KINDS for size in SIZES]
    hard = [
        Setting(kind, *size, hardship)
        for hardship, kind in itertools.product(HARDSHIPS, datasets.KINDS)
        for size in [(4, 300, 1), (12, 100, 0.95)]
        # Counts cannot show that users share rewards; see docs/methods.md.
        if (hardship, kind) != ("bare counts", "shared rewards")
    ]
    # Where every turn may pay, sparse counts hold loops that pay for ever, which `fit` refuses.
    return [
        replace(s, discount=min(s.discount, 0.99)) if s.kind in ("small effects", "sparse") else s
        for s in plain + hard
    ]


def learned(setting, seed):
    """A fresh truth and a fresh log: the model, its states' true values, and two true values."""
    rng = np.random.default_rng([zlib.crc32(repr(setting).encode()), seed])
    process = datasets.random_process(setting.kind, setting.states, rng=rng)
    n, discount, hardship = setting.states, setting.discount, setting.hardship
    each = 5 if process.shared and setting.dialogues > 20 else 2 if process.shared else 1
    logging = np.full((n, 4), 0.25)
    if hardship == "lopsided logging":
        logging = rng.permuted(np.tile([0.85, 0.05, 0.05, 0.05], (n, 1)), axis=1)
    frame = process.simulate(
        setting.dialogues // each,
        dialogues_per_user=each,
        policy=logging,
        max_turns=max(12, 2 * n) if hardship == "cut-off dialogues" else 10_000,
        rng=rng,
    )
    if hardship == "bare counts":
        model = from_counts(frame, process, discount)
        chosen = model.policy.action.to_numpy()[:n, None]
        policy = (chosen == np.arange(4)) + (chosen < 0) / 4
    else:
        log = mdp.Log(frame, user="user", ended="ended")
        policy = model = mdp.fit(log, ["state"], discount=discount)
    values = process.state_values(policy, discount=discount)
    return model, values, process.start @ values, process.value(logging, discount=discount)


def holds(interval, target):
    return interval.low - 1e-9 <= target <= interval.high + 1e-9


def one_log(setting, seed):
    """Whether each interval holds its target, and their widths."""
    model, values, truth, logged = learned(setting, seed)
    options = {"draws": 400, "rng": np.random.default_rng(seed)}
    value, gain = model.interval(**options), model.gain(**options)
    paper, states = model.interval(method="dirichlet", **options), model.state_intervals(**options)
    state, low, high = (states[name].to_numpy()[: len(values)] for name in ["state", "low", "high"])
    markov = value.markov or value  # for bare counts, the default is crossfit itself
    return {
        "value": holds(value, truth),
        "gain": holds(gain, truth - logged),
        "logged": holds(model.interval(policy="logged", **options), logged),
        "state values": np.mean((low - 1e-9 <= values[state]) & (values[state] <= high + 1e-9)),
        "crossfit value": holds(markov, truth),
        "crossfit gain": holds(gain.markov or gain, truth - logged),
        "paper": holds(paper, truth),
        "gain found": gain.low > 0 if truth > logged + 1e-9 else np.nan,
        "width ratio": value.width / max(markov.width, 1e-12),
        "over paper": markov.width / max(paper.width, 1e-12),
    }


def from_counts(frame, process, discount):
    """Counts have one reward a transition, so each distinct way of ending is a state."""
    n = len(process.states)
    last = frame.dialogue != frame.dialogue.shift(-1)
    onward = np.where(last, n + (frame.reward > 0), frame.state.shift(-1, fill_value=0))
    cells = (pd.Index(process.actions).get_indexer(frame.action), frame.state, onward)
    counts, rewards = np.zeros((2, 4, n + 2, n + 2))
    np.add.at(counts, cells, 1)
    means = np.broadcast_to(process.rewards, process.transitions.shape)
    rewards[:, :n] = means[:, :, [*range(n + 1), n]]
    rewards[:, :n, n:] += [-process.stake, process.stake]
    return mdp.from_counts(counts, start=[*process.start, 0, 0], rewards=rewards, discount=discount)


def study(setting, n_logs):
    logs = pd.DataFrame([one_log(setting, seed) for seed in range(n_logs)]).astype(float)
    summary = (100 * logs.mean()).to_dict() | logs[list(RATIOS)].median().to_dict()
    return vars(setting) | summary


def summary(table, by):
    for name, group in table.groupby(by, sort=False):
        row = {by: name}
        for part in ["value", "gain", "crossfit value", "crossfit gain", "paper"]:
            row[part.capitalize()] = f"{group[part].mean():.1f} ({group[part].min():.0f})"
        means = {
            part.capitalize(): group[part].mean()
            for part in ["logged", "state values", "gain found"]
        }
        yield row | means | {title: group[name].median() for name, title in RATIOS.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=100)
    parser.add_argument("--jobs", type=int, default=-1)
    args = parser.parse_args()
    rows = Parallel(args.jobs)(delayed(study)(setting, args.logs) for setting in settings())
    show("every setting", rows)
    table = pd.DataFrame(rows).assign(settings="all")
    table["size"] = [f"{row['states']} states, {row['dialogues']} dialogues" for row in rows]
    for by in ["kind", "size", "hardship", "settings"]:
        show(f"by {by}", list(summary(table, by)))


if __name__ == "__main__":
    main()
