"""Two ways to learn a policy from a log: by its observed returns, and by its Markov model."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dialstat import kernels
from dialstat._core.arrays import Flags, Seed
from dialstat._core.checks import choice, count, generator
from dialstat.mdp._experience import Experience
from dialstat.mdp.evaluation import MOST_UNSUPPORTED
from dialstat.mdp.learning._advantages import advantages_of
from dialstat.mdp.log._chains import at_steps, pooled_values, sums
from dialstat.mdp.log._states import Bins, Coding, Features
from dialstat.mdp.log._table import Log
from dialstat.mdp.log._transitions import Transitions
from dialstat.mdp.policy._model import PolicyModel
from dialstat.mdp.policy._supplied import allowed_actions, refuse_other_columns
from dialstat.mdp.policy._tabular import Policy

LEAST_COUNT = 5

Learner = Callable[[Experience, float], PolicyModel]


def improve(
    log: Log,
    features: Features,
    *,
    discount: float,
    allowed: Any = None,
    least_count: int = LEAST_COUNT,
    bins: Bins = None,
    rng: Seed = None,
) -> PolicyModel:
    """Learn a policy from what followed each action, to the end of its dialogue.

    Unlike `fit`, this does not take the state to be Markov. It leans on the Markov model, which
    needs less data, only as far as the observed returns agree with it. Where each logged dialogue
    kept one action, so does the policy.

    Parameters
    ----------
    log : Log
        The dialogues.
    features : column names
        Their combinations are the states. A missing value is a value of its own.
    discount : float
        From 0 to 1. A reward t turns ahead counts ``discount ** t``.
    allowed : list, callable, dict or DataFrame, optional
        The actions that the policy may take: a list for all states; a function or mapping from a
        state to such a list; or a table with the features and an ``action`` column. A state that
        it does not mention allows every action.
    least_count : int, default 5
        An action must have been logged this often in a state. Where none was, the policy takes
        the commonest allowed one.
    bins : int or dict, optional
        How to cut numeric features, as for `fit`.
    rng : int or Generator, optional
        The policy does not depend on it: nothing in the learning is random.

    Returns
    -------
    PolicyModel
        Its intervals allow for the policy's having been learned from the log that judges it.

    Examples
    --------
    >>> from dialstat import mdp
    >>> frame = pd.DataFrame({"action": ["hint", "tell"] * 20, "reward": [1, 0] * 20})
    >>> mdp.improve(mdp.Log(frame, dialogue=None), [], discount=1).act({})
    'hint'
    """
    generator(rng)
    experience = Experience.of(log, Coding.of(log, features, bins), bins)
    return by_returns(experience, discount, allowed, count("least_count", least_count))


def fit(log: Log, features: Features, *, discount: float, bins: Bins = None) -> PolicyModel:
    """Learn the optimal policy of the MDP whose states are the combinations of `features`.

    This is the method of Tetreault, Bohus and Litman. Where the state leaves out something that
    actions change, its policy can be worse than the logged one: `improve` allows for that.

    Parameters
    ----------
    log : Log
        The dialogues.
    features : column names
        Their combinations are the states. A missing value is a value of its own.
    discount : float
        From 0 to 1. A reward t turns ahead counts ``discount ** t``.
    bins : int or dict, optional
        Cut numeric columns into ranges. A dict gives each column a number of quantile bins, or a
        list of edges. A lone number applies to every numeric feature that is continuous or has
        more than 12 values.

    Returns
    -------
    PolicyModel
        The policy, whose `interval` and `gain` say what it is worth.

    Examples
    --------
    >>> from dialstat import mdp
    >>> frame = pd.DataFrame({"dialogue": [1, 2, 3], "lost": [0, 1, 1],
    ...                       "action": ["go", "go", "help"], "reward": [1, 0, 1]})
    >>> mdp.fit(mdp.Log(frame), ["lost"], discount=0.9).act({"lost": 1})
    'help'
    """
    return by_model(Experience.of(log, Coding.of(log, features, bins), bins), discount)


def learner_named(name: str) -> Learner:
    return by_model if choice("learner", name, "fit", "improve") == "fit" else by_returns


def by_model(experience: Experience, discount: float) -> PolicyModel:
    discount, states = experience.checked_discount(discount), experience.states
    with states.naming_loops():
        solution = kernels.solve_mdp(experience.data.model, discount=discount)
    return PolicyModel(Policy(states, experience.actions, solution, discount), experience)


def by_returns(
    experience: Experience,
    discount: float,
    allowed: Any = None,
    least_count: int = LEAST_COUNT,
) -> PolicyModel:
    discount, data, states = (
        experience.checked_discount(discount),
        experience.data,
        experience.states,
    )
    actions = experience.actions
    if experience.source:
        refuse_other_columns(allowed, states, experience.source.log, "allowed")
    with states.naming_loops():
        advantages = advantages_of(experience, discount)
    counts = advantages.counts * allowed_actions(allowed, states, actions, experience.listed)
    if (lacking := (data.visits > 0) & ~counts.any(axis=1)).any():
        raise ValueError(
            f"allowed: no such action was ever logged in {states.describe(int(lacking.argmax()))}"
        )
    eligible = counts >= least_count
    if (impossible := experience.logging.models[0].impossible) is not None:
        overlapping = eligible & _overlaps(data.decisions, impossible)
        eligible = np.where(overlapping.any(axis=1, keepdims=True), overlapping, eligible)
    eligible[np.arange(len(counts)), counts.argmax(axis=1)] |= ~eligible.any(axis=1)
    eligible &= counts > 0
    with states.naming_loops():
        chosen = advantages.choose(eligible)[0]
        follows = at_steps(data.steps, chosen[:, None] == np.arange(len(actions)))
        values = pooled_values(data, follows, discount)
    solution = kernels.Solution(chosen, values)
    return PolicyModel(Policy(states, actions, solution, discount, eligible), experience)


def _overlaps(data: Transitions, impossible: Flags) -> Flags:
    """(S, A) whether an action nearly always had a chance: at all turns, or after itself."""
    steps, found = data.steps, []
    for action, barred in enumerate(impossible.T):
        after_itself = (np.roll(steps.action, 1) == action) | (data.turns == 0)
        for turns in (steps.weight, 1.0 * after_itself):
            n, lacking = (sums(steps.state, x, steps.n_states) for x in (turns, turns * barred))
            found.append(lacking < MOST_UNSUPPORTED * n)
    return np.logical_or(found[::2], found[1::2]).T
