"""Models from count matrices rather than from a log."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from dialstat._core.checks import count, finite, shaped
from dialstat.kernels import TabularMDP
from dialstat.mdp._experience import Experience
from dialstat.mdp.learning._tabular import by_model
from dialstat.mdp.log._states import Feature, States
from dialstat.mdp.log._transitions import Transitions
from dialstat.mdp.policy._model import PolicyModel


def from_counts(
    counts: Any,
    *,
    start: ArrayLike,
    discount: float,
    rewards: Any = None,
    arrival_rewards: ArrayLike | None = None,
) -> PolicyModel:
    """Learn the optimal policy from transition counts.

    States and actions are numbered from 0, and the one feature is called "state". A state with no
    outgoing counts is an end, whose action is -1.

    Parameters
    ----------
    counts : array of shape (A, S, S), or list of A sparse matrices
        How often each action led from each state to each other. Duplicate entries add up.
    start : int or array of shape (S,)
        The one first state, or the weight of each as the first. Weights are taken as exact.
    discount : float
        From 0 to 1. A reward t turns ahead counts ``discount ** t``.
    rewards : array of shape (S, A), or laid out as `counts`, optional
        The reward of each action in each state, or of each transition.
    arrival_rewards : array of shape (S,), optional
        The reward for entering each state. Give either this or `rewards`.

    Returns
    -------
    PolicyModel
        Its default interval is "crossfit", as counts cannot show that a state is not Markov.

    Examples
    --------
    >>> from dialstat import mdp
    >>> counts = [[[5, 3, 2], [0, 0, 0], [0, 0, 0]]]
    >>> mdp.from_counts(counts, start=0, discount=1, arrival_rewards=[0, 100, -100]).in_sample_ecr
    20.0
    """
    if (rewards is None) == (arrival_rewards is None):
        raise ValueError("give exactly one of rewards and arrival_rewards")
    if np.iterable(rewards) and np.isscalar(next(iter(rewards), None)):
        raise ValueError(
            "rewards as a vector is ambiguous. If a state pays on being entered, pass "
            "arrival_rewards; if on being left, repeat the vector for each action as (S, A)"
        )
    steps = TabularMDP.from_matrices(counts, rewards, name="counts")
    n = steps.n_states
    if steps.weight.ndim > 1:
        raise ValueError("counts must have shape (A, S, S), but has four axes")
    if arrival_rewards is not None:
        paid = finite("arrival_rewards", arrival_rewards)
        shaped("arrival_rewards", paid, (n,))
        steps = replace(steps, reward=paid[steps.next_state])
    if np.ndim(start) == 0:
        start = np.arange(n) == count("start", start, 0, n - 1)
    weights = finite("start", start, least=0)
    shaped("start", weights, (n,))
    if not weights.any():
        raise ValueError("start is all zero")
    numbers = np.arange(n, dtype=np.int32)
    states = States((Feature("state", numbers.tolist()),), numbers[:, None])
    data = Transitions(steps, numbers, weights.copy())
    return by_model(Experience(data, states, pd.RangeIndex(steps.n_actions)), discount)
