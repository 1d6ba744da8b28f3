"""`policy_tree` beside EconML's DRPolicyTree, on simulated problems of one decision.

python bench/tree_peers.py [earnings] [speed] [--logs 10]

The peer runs at depths 2 and 3, with its default nuisance models and with quick linear ones. In
each problem, the setting with the best mean counts. The default models take minutes on large logs,
so their earnings are for 2,000 rows alone, and a timing stops them after half a minute.
"""

import argparse
import multiprocessing
import time
import tracemalloc
import warnings

import numpy as np
import pandas as pd
from econml.policy import DRPolicyTree
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression
from tables import show

from dialstat import mdp

PATIENCE = 30  # seconds
# What each action but the first adds to the reward, and the old system's odds of the second.
PROBLEMS = {
    "One threshold": (lambda x: [np.sign(x[0] - 0.37) / 2], None),
    "x0 > 0.5 and x1 > 0.5": (lambda x: [((x[0] > 0.5) & (x[1] > 0.5)) - 0.4], None),
    "Crossed: just one of the two": (lambda x: [((x[0] > 0.5) ^ (x[1] > 0.5)) - 0.5], None),
    "A band": (lambda x: [(abs(x[2] - 0.45) < 0.2) - 0.5], None),
    "A slanting line": (lambda x: [1.5 * (x[0] + x[1] - 1)], None),
    "Three conditions": (
        lambda x: [1.5 * ((x[0] > 0.3) & (x[1] < 0.7) & (x[2] > 0.4)) - 0.5],
        None,
    ),
    "Three actions": (lambda x: [2 * x[0] - 1.2, 0.8 * (x[1] > 0.6) - 0.3], None),
    "Confounded": (lambda x: [np.sign(x[0] - 0.6) / 2], lambda x: 4 * (x[3] - 0.5)),
}


def simulated(problem, n_rows, n_features, rng):
    """The log, and each action's true mean reward in each row."""
    effects, odds = PROBLEMS[problem]
    x = rng.random((n_features, n_rows))
    means = (2 * x[3] + np.sin(6 * x[4]) / 2)[:, None] + np.transpose([0 * x[0], *effects(x)])
    action = rng.integers(means.shape[1], size=n_rows)
    if odds:
        action = 1 * (rng.random(n_rows) < expit(odds(x)))
    frame = pd.DataFrame(x.T).add_prefix("x")
    reward = means[np.arange(n_rows), action] + rng.normal(size=n_rows)
    return frame.assign(action=action, reward=reward), means


def ours(frame):
    features = list(frame.columns[:-2])
    return mdp.policy_tree(mdp.Log(frame, dialogue=None), features, discount=1).predict


def peer(depth, quick):
    def learn(frame):
        models = {"model_regression": LinearRegression(), "model_propensity": LogisticRegression()}
        tree = DRPolicyTree(max_depth=depth, random_state=0, **(models if quick else {}))
        tree.fit(frame["reward"], frame["action"], X=frame.iloc[:, :-2])
        return lambda rows: tree.predict(rows.iloc[:, :-2])

    return learn


def earnings(problem, n_rows, n_logs):
    """Shares of the best gain over actions drawn at random."""
    fresh, means = simulated(problem, 20_000, 10, np.random.default_rng(0))
    learners = {"ours": ours} | {(d, q): peer(d, q) for d in (2, 3) for q in (True, n_rows > 2000)}
    shares = []
    for seed in range(n_logs):
        frame = simulated(problem, n_rows, 10, np.random.default_rng([n_rows, seed]))[0]
        chosen = (np.asarray(learn(frame)(fresh)) for learn in learners.values())
        shares.append([means[np.arange(len(means)), x].mean() - means.mean() for x in chosen])
    own, *others = np.mean(shares, axis=0) / (means.max(axis=1).mean() - means.mean())
    return {
        "Problem": problem,
        "Rows": f"{n_rows:,}",
        "policy_tree": own,
        "DRPolicyTree": max(others),
    }


def seconds(learn, frame, runs):
    def once():
        start = time.perf_counter()
        learn(frame)
        return time.perf_counter() - start

    return min(once() for _ in range(runs))


def default_peer_seconds(frame):
    return seconds(peer(3, False), frame, 1)


def seconds_or_stopped(frame):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        try:
            return pool.apply_async(default_peer_seconds, [frame]).get(PATIENCE)
        except multiprocessing.TimeoutError:
            return f"over {PATIENCE}"


def speed():
    for n_rows in (10_000, 100_000, 1_000_000):
        frame = simulated("x0 > 0.5 and x1 > 0.5", n_rows, 30, np.random.default_rng(0))[0]
        row = {
            "Rows": f"{n_rows:,}",
            "policy_tree, s": seconds(ours, frame, 3 if n_rows < 1e6 else 1),
        }
        tracemalloc.start()
        ours(frame)
        row["MiB"] = tracemalloc.get_traced_memory()[1] >> 20
        tracemalloc.stop()
        if n_rows < 1e6:
            row["Peer, s"] = seconds_or_stopped(frame)
            row["Peer with linear nuisances, s"] = seconds(peer(3, True), frame, 3)
        yield row | {x: "-" for x in ("Peer, s", "Peer with linear nuisances, s") if x not in row}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["earnings", "speed"])
    parser.add_argument("--logs", type=int, default=10)
    args = parser.parse_args()
    warnings.filterwarnings("ignore", category=FutureWarning, module="sklearn")
    if "earnings" in args.parts:
        show("earnings", (earnings(x, n, args.logs) for n in (2000, 20_000) for x in PROBLEMS))
    if "speed" in args.parts:
        show("speed", speed())


if __name__ == "__main__":
    main()
