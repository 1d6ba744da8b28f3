"""Unlike kinds of true MDP, for checking that intervals mean what they say."""

import numpy as np
import pandas as pd

from dialstat._core.arrays import Floats, Seed
from dialstat._core.checks import choice, count, generator
from dialstat.datasets.process import Process

KINDS = ("no effect", "small effects", "one action", "sparse", "slot filling", "shared rewards")
ACTIONS = ("a", "b", "c", "d")
ENDING = 1 / 15


def random_process(kind: str, n_states: int, *, rng: Seed = None) -> Process:
    """A simulated process with four actions and one feature, `state`.

    Parameters
    ----------
    kind : str
        One of `KINDS`:

        - "no effect": no action matters, and a dialogue wins or loses 100 by where it ends.
        - "small effects": every action shifts the next state and a noisy reward a little.
        - "one action": as "no effect", but in state 0 one action leads to the best state.
        - "sparse": each action leads to three states, some of them rare, and pays for each move.
        - "slot filling": a chain with one good action a slot, a cost each turn, and a prize.
        - "shared rewards": small effects, and a user's dialogues mostly win or lose together.
    n_states : int
        From 2 to 2,000.
    rng : int or Generator, optional
        The seed of the process's probabilities and rewards.

    Returns
    -------
    Process
        Its state hides nothing.
    """
    rng, n = generator(rng), count("n_states", n_states, 2, 2000)
    states, shape = pd.DataFrame({"state": np.arange(n)}), (len(ACTIONS), n)
    if choice("kind", kind, *KINDS) == "slot filling":
        return _slot_filling(states, rng)
    start, success = rng.dirichlet(np.ones(n)), rng.uniform(0.2, 0.8, n)
    onward = np.tile(rng.dirichlet(np.ones(n), n), (len(ACTIONS), 1, 1))
    if kind == "sparse":
        chosen = rng.random((*shape, n)).argsort(axis=2) < 3
        onward = chosen * rng.gamma(0.7, size=onward.shape)
        rewards = rng.normal(size=(*shape, n + 1))
        return Process(states, ACTIONS, _ending(onward), start, rewards)
    if kind == "one action":
        onward[2, 0, -1] += 4
        success[-1] = 0.95
    elif kind != "no effect":
        onward *= np.exp(0.4 * rng.normal(size=onward.shape))
    if kind == "small effects":
        rewards = rng.normal(size=(n, 1)) + 0.2 * rng.normal(size=(*shape, 1))
        return Process(states, ACTIONS, _ending(onward), start, rewards, noise=2)
    shared = kind == "shared rewards"
    return Process(
        states, ACTIONS, _ending(onward), start, stake=100, success=success, shared=shared
    )


def _ending(onward: Floats) -> Floats:
    going = (1 - ENDING) * onward / onward.sum(axis=2, keepdims=True)
    return np.concatenate([going, np.full((*onward.shape[:2], 1), ENDING)], axis=2)


def _slot_filling(states: pd.DataFrame, rng: np.random.Generator) -> Process:
    n, slot = len(states), np.arange(len(states))
    hang_up = min(0.05, 0.5 / n)
    advance = rng.uniform(0.25, 0.55, (len(ACTIONS), n))
    advance[rng.integers(len(ACTIONS), size=n), slot] = 0.8
    transitions = np.zeros((len(ACTIONS), n, n + 1))
    transitions[:, slot, slot + 1] = advance
    transitions[:, slot, slot] = 0.9 - hang_up - advance
    transitions[:, slot, np.maximum(slot - 1, 0)] += 0.1
    transitions[:, :-1, n] = hang_up
    transitions[:, -1, -2] += hang_up
    rewards = np.full((n, n + 1), -1.0)
    rewards[-1, -1] = 20 + 2 * n
    return Process(states, ACTIONS, transitions, 1.0 * (slot == 0), rewards)
