"""Simulated processes of which a log shows only a part."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
import pandas as pd

from dialstat._core.arrays import Floats, Indices, Seed
from dialstat._core.checks import generator
from dialstat.datasets.process import Process

# Each way a turn may go: its chance, its reward, and what changes; None if the dialogue ends.
Branches = Iterable[tuple[float, float, Mapping[str, Any] | None]]


@dataclass(frozen=True, eq=False, repr=False)
class World:
    """A simulated process, the part of it that is logged, and the old system that acted in it.

    Parameters
    ----------
    process : Process
        The truth, whose states hold everything that matters.
    features : list of str
        The logged columns that make up the state.
    discount : float
        The discount of the world's values.
    logging : array of shape (S, A)
        The old system's probability of each action, in each of the process's states.
    context : dict, optional
        Maps each further column that the old system saw to the spread of the uniform noise with
        which it is logged.
    """

    process: Process
    features: list[str]
    discount: float
    logging: Floats
    context: dict[str, float] = field(default_factory=dict)

    @classmethod
    def of_rules(
        cls,
        starts: Iterable[tuple[float, Mapping[str, Any]]],
        actions: tuple[str, ...],
        turn: Callable[[Any, str], Branches],
        features: list[str],
        *,
        discount: float = 1,
        logging: Callable[[Any], Iterable[float]] | None = None,
        context: dict[str, float] | None = None,
        **options: Any,
    ) -> Self:
        """Build a world from its rules, by listing every state that they can reach.

        Parameters
        ----------
        starts : iterable of (float, dict)
            Each first state's chance, and the value of each of its variables.
        actions : tuple of str
            The actions' names.
        turn : callable
            `turn(state, action)` gives each way that the turn may go: its chance, its reward, and a
            dict of the variables that change, or None if the dialogue ends. The state's variables
            are its attributes.
        features : list of str
            The variables that are logged as the state.
        discount : float, default 1
            The discount of the world's values.
        logging : callable, optional
            `logging(state)` gives the old system's weight for each action; by default all alike.
        context : dict, optional
            As for `World`.
        **options
            Passed to `Process`.

        Returns
        -------
        World
            The world.
        """
        chances, firsts = zip(*starts, strict=True)
        states = [dict(state) for state in firsts]
        index = {tuple(state.values()): s for s, state in enumerate(states)}
        moves = []
        for s, state in enumerate(states):  # the list grows as states are found
            for a, action in enumerate(actions):
                for chance, reward, change in turn(SimpleNamespace(**state), action):
                    onward, after = -1, state | dict(change or {})
                    if chance > 0 and change is not None:
                        onward = index.setdefault(tuple(after.values()), len(states))
                        states += [after] * (onward == len(states))
                    moves.append((a, s, onward, chance, chance * reward))
        transitions, paid = np.zeros((2, len(actions), len(states), len(states) + 1))
        for a, s, onward, chance, reward in moves:
            transitions[a, s, onward] += chance
            paid[a, s, onward] += reward
        start = np.append(chances, np.zeros(len(states) - len(chances)))
        rewards = paid / np.maximum(transitions, 1e-300)
        process = Process(pd.DataFrame(states), actions, transitions, start, rewards, **options)
        odds = np.array(
            [list(logging(SimpleNamespace(**s))) if logging else [1] * len(actions) for s in states]
        )
        return cls(
            process, features, discount, odds / odds.sum(axis=1, keepdims=True), context or {}
        )

    def simulate(
        self, n_dialogues: int, *, propensity: bool = False, rng: Seed = None
    ) -> pd.DataFrame:
        """Simulate a log of the old system.

        Parameters
        ----------
        n_dialogues : int
            The number of dialogues.
        propensity : bool, default False
            Add a column of that name, with the probability that each action had.
        rng : int or Generator, optional
            The seed.

        Returns
        -------
        DataFrame
            With the columns dialogue, the features, the context, action and reward.
        """
        rng = generator(rng)
        frame = self._numbered.simulate(n_dialogues, policy=self.logging, rng=rng)
        state, truth = frame["state"].to_numpy(), self.process.states
        shown = {name: truth[name].array[state] for name in self.features}
        for name, spread in self.context.items():
            shown[name] = truth[name].to_numpy()[state] + spread * rng.random(len(state))
        action = frame["action"].to_numpy()
        shown |= {"action": pd.Index(self.process.actions)[action], "reward": frame["reward"]}
        if propensity:
            shown["propensity"] = self.logging[state, action]
        return pd.DataFrame({"dialogue": frame["dialogue"], **shown})

    def value(self, policy: Any = None) -> float:
        """The true expected cumulative reward of a policy.

        Parameters
        ----------
        policy : PolicyModel, optional
            Learned on the features. It acts as the old system did in states that it never saw. By
            default, the old system itself.

        Returns
        -------
        float
            The exact value, at the world's discount.
        """
        if policy is None:
            return self._value([None] * len(self._seen[1]))
        return self._value([policy.act(state, fallback=None) for state in self._seen[1]])

    @cached_property
    def best_value(self) -> float:
        """The value of the best policy on the features. Among very many, it is a local best."""
        actions, n = self.process.actions, len(self._seen[1])
        if len(actions) ** n <= 1024:
            return max(map(self._value, product(actions, repeat=n)))
        chosen: list[Any] = [None] * n
        for s in list(range(n)) * 3:
            chosen = max(([*chosen[:s], a, *chosen[s + 1 :]] for a in actions), key=self._value)
        return self._value(chosen)

    def _value(self, actions: Iterable[Any]) -> float:
        flags = np.array([[a == action for a in self.process.actions] for action in actions])
        flags = flags[self._seen[0]]
        matrix = np.where(flags.any(axis=1, keepdims=True), flags, self.logging)
        return self.process.value(matrix, discount=self.discount)

    @cached_property
    def _seen(self) -> tuple[Indices, list[dict[str, Any]]]:
        """The logged state that each true state falls in, and those states."""
        shown = self.process.states[self.features]
        codes = shown.groupby(self.features, sort=False).ngroup().to_numpy()
        return codes, shown.drop_duplicates().to_dict("records")

    @cached_property
    def _numbered(self) -> Process:
        n_states, n_actions = self.logging.shape
        states = pd.DataFrame({"state": range(n_states)})
        return replace(self.process, states=states, actions=tuple(range(n_actions)))

    def __repr__(self) -> str:
        return f"World({self.features} of {self.process!r}, discount={self.discount:g})"
