"""Simulated decision processes, in which every policy's true value is known."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit, ndtri

from dialstat import kernels
from dialstat._core.arrays import Floats, Indices, Seed
from dialstat._core.checks import count, generator, probabilities, shaped


@dataclass(frozen=True, eq=False, repr=False)
class Process:
    """A true Markov decision process from which to simulate logs.

    Parameters
    ----------
    states : DataFrame
        The features of each of the S states.
    actions : tuple
        The names of the A actions.
    transitions : array of shape (A, S, S + 1)
        The probability of each next state. The last column ends the dialogue.
    start : array of shape (S,)
        The probability of each first state.
    rewards : array_like, default 0
        The mean reward of each transition; anything that broadcasts to (A, S, S + 1).
    noise : float, default 0
        The standard deviation of Gaussian noise on every reward.
    stake : float, default 0
        What a dialogue also wins or loses when it ends.
    success : array_like, default 0.5
        The chance of winning it, by the last action and state; it broadcasts to (A, S).
    shared : bool, default False
        All of a user's dialogues draw that outcome, and half of the noise, from one number.
    """

    states: pd.DataFrame
    actions: tuple[Any, ...]
    transitions: Floats
    start: Floats
    rewards: ArrayLike = 0.0
    noise: float = 0.0
    stake: float = 0.0
    success: ArrayLike = 0.5
    shared: bool = False

    def __post_init__(self) -> None:
        n_actions, n = len(self.actions), len(self.states)
        shaped("transitions", probabilities("transitions", self.transitions), (n_actions, n, n + 1))
        shaped("start", probabilities("start", self.start), (n,))

    def simulate(
        self,
        n_users: int,
        *,
        dialogues_per_user: int = 1,
        policy: Any = None,
        max_turns: int = 10_000,
        rng: Seed = None,
    ) -> pd.DataFrame:
        """Simulate a log.

        Parameters
        ----------
        n_users : int
            The number of users.
        dialogues_per_user : int, default 1
            The number of dialogues that each has.
        policy : PolicyModel or array_like, optional
            What chooses the actions, as for `value`.
        max_turns : int, default 10000
            Dialogues are cut off after this many turns.
        rng : int or Generator, optional
            The seed.

        Returns
        -------
        DataFrame
            With the columns user, dialogue, the features, action, reward and ended.
        """
        rng = generator(rng)
        choose = _Chooser(self._matrix(policy))
        return self._simulate(
            n_users, dialogues_per_user, lambda _, state: choose(state, rng), max_turns, rng
        )

    def _simulate(
        self,
        n_users: int,
        dialogues_per_user: int,
        choose: Callable[[Indices, Indices], Indices],
        max_turns: int,
        rng: np.random.Generator,
    ) -> pd.DataFrame:
        """At each turn, `choose` gets the dialogues that go on, and their states."""
        n, move = len(self.states), self._move
        n_dialogues = count("n_users", n_users) * count("dialogues_per_user", dialogues_per_user)
        dialogue = np.arange(n_dialogues)
        state = _Chooser(self.start)(0 * dialogue, rng)
        turns: list[NDArray[np.intp]] = []
        while len(dialogue) and len(turns) < count("max_turns", max_turns):
            action = choose(dialogue, state)
            onward = move(action * n + state, rng)
            turns.append(np.array([dialogue, state, action, onward]))
            dialogue, state = dialogue[onward < n], onward[onward < n]
        steps = np.hstack(turns)
        dialogue, state, action, onward = steps[:, steps[0].argsort(kind="stable")]
        user = dialogue // dialogues_per_user

        draw, jitter = rng.random(n_dialogues)[dialogue], rng.normal(size=len(dialogue))
        if self.shared:
            draw = rng.random(n_users)[user]
            jitter = (jitter - ndtri(draw)) / np.sqrt(2)
        wins = draw < np.broadcast_to(self.success, self.transitions.shape[:2])[action, state]
        reward = np.broadcast_to(self.rewards, self.transitions.shape)[action, state, onward]
        frame = pd.DataFrame({"user": user, "dialogue": dialogue})
        return frame.join(self.states.iloc[state].reset_index(drop=True)).assign(
            action=np.array(self.actions)[action],
            reward=reward + self.noise * jitter + self.stake * (onward == n) * (2 * wins - 1),
            ended=np.isin(dialogue, dialogue[onward == n]),
        )

    def state_values(self, policy: Any = None, *, discount: float) -> Floats:
        """The true value of each state under a policy.

        Parameters
        ----------
        policy : PolicyModel or array_like, optional
            As for `value`.
        discount : float
            From 0 to 1.

        Returns
        -------
        ndarray of shape (S,)
            In the order of `states`.
        """
        return kernels.evaluate_policy(self._model, self._matrix(policy), discount=discount)

    @cached_property
    def _move(self) -> "_Chooser":
        return _Chooser(self.transitions)

    @cached_property
    def _model(self) -> kernels.TabularMDP:
        action, state, onward = np.nonzero(self.transitions)
        n = len(self.states)
        success = np.broadcast_to(self.success, self.transitions.shape[:2])[action, state]
        reward = np.broadcast_to(self.rewards, self.transitions.shape)[action, state, onward]
        return kernels.TabularMDP.from_steps(
            state,
            action,
            np.where(onward < n, onward, -1),
            reward + self.stake * (onward == n) * (2 * success - 1),
            weight=self.transitions[action, state, onward],
            n_states=n,
            n_actions=len(self.actions),
        )

    def value(self, policy: Any = None, *, discount: float) -> float:
        """The true expected cumulative reward of a policy.

        Parameters
        ----------
        policy : PolicyModel or array_like, optional
            Probabilities that broadcast to (S, A), or a fitted model, which is taken to choose
            uniformly in states that it never saw. By default, uniform choice.
        discount : float
            From 0 to 1. A reward t turns ahead counts ``discount ** t``.

        Returns
        -------
        float
            The exact value.
        """
        return float(self.start @ self.state_values(policy, discount=discount))

    def _value_with_memory(self, policy: Floats, memory: Indices, discount: float) -> float:
        """For (M, S, A) probabilities, where action a leads from memory m to ``memory[m, a]``."""
        steps, n = self._model, len(self.states)
        weight = steps.weight * policy[:, steps.state, steps.action]
        now, step = np.nonzero(weight)
        onward = steps.next_state[step]
        onward = np.where(onward < 0, onward, n * memory[now, steps.action[step]] + onward)
        chain = kernels.TabularMDP.from_steps(
            n * now + steps.state[step], 0 * step, onward, steps.reward[step],
            n_states=n * len(memory), n_actions=1, weight=weight[now, step],
        )  # fmt: skip
        values = kernels.evaluate_policy(chain, np.ones((chain.n_states, 1)), discount=discount)
        return float(self.start @ values[:n])

    def _matrix(self, policy: Any) -> Floats:
        shape = (len(self.states), len(self.actions))
        if hasattr(policy, "act"):
            chosen = [policy.act(state, fallback=None) for state in self.states.to_dict("records")]
            flags = np.array([[choice in (None, a) for a in self.actions] for choice in chosen])
            return flags / flags.sum(axis=1, keepdims=True)
        return probabilities(
            "policy", np.broadcast_to(1 / shape[1] if policy is None else policy, shape)
        )

    def __repr__(self) -> str:
        return f"Process({len(self.states)} states of {list(self.states)}, actions {self.actions})"


class _Chooser:
    """Draws from many rows of probabilities with one search."""

    def __init__(self, chances: Floats) -> None:
        sums = np.reshape(chances, (-1, np.shape(chances)[-1])).cumsum(axis=1)
        self.width = sums.shape[1]
        self.edges = (sums / sums[:, -1:] + 2 * np.arange(len(sums))[:, None]).ravel()

    def __call__(self, rows: NDArray[np.intp], rng: np.random.Generator) -> NDArray[np.intp]:
        return (
            self.edges.searchsorted(2 * rows + rng.uniform(1e-9, 1, len(rows))) - rows * self.width
        )


def tutoring() -> Process:
    """A simulated tutor with the study design of Tetreault, Bohus and Litman, not their data.

    It has their five features and four actions, dialogues of about 50 turns, and a reward of ±100
    at the end that a student's dialogues mostly share. The best action depends on correctness,
    certainty and concept repetition; frustration bears on nothing. The paper's size is
    `simulate(20, dialogues_per_user=5)`.

    Returns
    -------
    Process
        With the features correct, certainty, frustrated, percent_correct and repeated.
    """
    levels: dict[str, list[Any]] = {
        "correct": [0, 1],
        "certainty": ["certain", "neutral", "uncertain"],
        "frustrated": [0, 1],
        "percent_correct": ["high", "low"],
        "repeated": [0, 1],
    }
    states = pd.MultiIndex.from_product(levels.values(), names=list(levels)).to_frame(index=False)
    correct, repeated = states.correct.to_numpy(), states.repeated.to_numpy()
    high, unsure = (
        states.percent_correct.eq("high").to_numpy(),
        states.certainty.eq("uncertain").to_numpy(),
    )
    best = np.where(repeated, 3 - correct, np.where(unsure, 1 - correct, correct))
    apt = (np.arange(4)[:, None] == best)[:, :, None]

    def becomes(flags: NDArray[Any], chance: ArrayLike) -> Floats:
        return np.where(flags, chance, 1 - np.asarray(chance))

    onward = (
        becomes(correct, expit(-0.6 + 2.2 * apt + 0.3 * high[:, None]))
        * becomes(high, expit(-1.2 + 1.2 * correct[:, None] + 0.9 * high[:, None]))
        * np.where(unsure, 0.4, 0.3)
        * becomes(states.frustrated.to_numpy(), 0.15)
        * becomes(repeated, 0.5)
    )
    return Process(
        states,
        ("short question", "complex question", "mixed question", "no question"),
        np.concatenate([0.98 * onward, np.full((4, len(states), 1), 0.02)], axis=2),
        onward.mean(axis=(0, 1)),
        stake=100,
        success=0.05 + 0.55 * correct + 0.35 * high,
        shared=True,
    )
