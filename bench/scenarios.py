"""Simulated processes in which it is known whether a richer set of features is better."""

import numpy as np
import pandas as pd

from dialstat import datasets, mdp

SETS = {"plain": ["stage"], "rich": ["stage", "extra"]}
NO_BETTER = ["noise, no action matters", "noise, one action best", "user type, one action best"]
BETTER = ["user type, small gain", "user type, large gain"]


def scenario(name):
    """Three stages and a binary `extra`: fresh noise each turn, or a user type that persists.

    One type is worth more and stays longer, so stages alone are not Markov.
    """
    states = pd.MultiIndex.from_product([range(3), range(2)], names=SETS["rich"]).to_frame(
        index=False
    )
    stage, extra = states.stage.to_numpy(), states.extra.to_numpy()
    typed = name.startswith("user type")
    stays = np.equal.outer(extra, extra) if typed else 0.5
    moves = np.where(stage == (stage[:, None] + 1) % 3, 0.6, 0.2) * stays
    ending = np.where(typed & (extra == 1), 0.06, 0.15)[:, None]
    transitions = np.tile(np.hstack([moves * (1 - ending), ending]), (2, 1, 1))
    edge = {  # how much more the second action pays
        "noise, no action matters": 0 * stage,
        "user type, small gain": np.where(extra, 0.5, -0.5),
        "user type, large gain": np.where(extra, 2.0, -2.0),
    }.get(name, 0.5 * (-1) ** stage)
    rewards = 0.3 * stage + typed * extra + np.outer([-0.5, 0.5], edge)
    start = (stage == 0) / 2
    return datasets.Process(
        states, ("ask", "tell"), transitions, start, rewards[:, :, None], noise=1
    )


def closed_loop(process, n_dialogues, seed, batch=10):
    """Let a switcher conduct simulated dialogues, and learn from them as they finish."""
    rng = np.random.default_rng(seed)
    switcher = mdp.ModelSwitcher(
        SETS, discount=0.95, initial="plain", actions=process.actions, rng=rng
    )
    states, edges, rows = process.states.to_dict("records"), process.transitions.cumsum(axis=2), []
    for dialogue in range(n_dialogues):
        state = rng.choice(len(states), p=process.start)
        while state < len(states):
            action = switcher.act(states[state])
            a = process.actions.index(action)
            reward = process.rewards[a, state, 0] + process.noise * rng.normal()
            rows.append(states[state] | {"dialogue": dialogue, "action": action, "reward": reward})
            state = edges[a, state].searchsorted(rng.random())
        if dialogue % batch == batch - 1:
            if switcher.observe(pd.DataFrame(rows)) != "plain":
                break
            rows = []
    return switcher
