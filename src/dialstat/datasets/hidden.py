"""Simulated processes of which a log shows only a part."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
import pandas as pd

from dialstat._core.arrays import Floats, Indices, Seed
from dialstat._core.checks import generator, real
from dialstat.datasets.process import Process, _Chooser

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
        self,
        n_dialogues: int,
        *,
        propensity: bool = False,
        serve: Callable[..., tuple[Any, float]] | None = None,
        rng: Seed = None,
    ) -> pd.DataFrame:
        """Simulate a log of the old system, or of a new one.

        Parameters
        ----------
        n_dialogues : int
            The number of dialogues.
        propensity : bool, default False
            Add a column of that name, with the probability that each action had.
        serve : callable, optional
            A new system, such as a model's `serve`. ``serve(state, history=, old=)`` gets the
            features, the earlier actions and the old system's action. It returns an action and its
            probability, which is logged as `propensity`.
        rng : int or Generator, optional
            The seed.

        Returns
        -------
        DataFrame
            With the columns dialogue, the features, the context, action and reward.
        """
        rng = generator(rng)
        if serve is None:
            frame = self._numbered.simulate(n_dialogues, policy=self.logging, rng=rng)
        else:
            frame = self._served(n_dialogues, serve, rng)
        state, truth = frame["state"].to_numpy(), self.process.states
        shown = {name: truth[name].array[state] for name in self.features}
        for name, spread in self.context.items():
            shown[name] = truth[name].to_numpy()[state] + spread * rng.random(len(state))
        action = frame["action"].to_numpy()
        shown |= {"action": pd.Index(self.process.actions)[action], "reward": frame["reward"]}
        if serve is not None:
            shown["propensity"] = frame["propensity"]
        elif propensity:
            shown["propensity"] = self.logging[state, action]
        return pd.DataFrame({"dialogue": frame["dialogue"], **shown})

    def _served(
        self, n_dialogues: int, serve: Callable[..., tuple[Any, float]], rng: np.random.Generator
    ) -> pd.DataFrame:
        actions, (seen, states) = self.process.actions, self._seen
        draw_old = _Chooser(self.logging)
        taken: dict[int, list[Any]] = defaultdict(list)
        chances: dict[int, list[float]] = defaultdict(list)

        def choose(dialogues: Indices, state: Indices) -> Indices:
            for own, shown, old in zip(dialogues, seen[state], draw_old(state, rng), strict=True):
                action, chance = serve(states[shown], history=[*taken[own]], old=actions[old])
                taken[own].append(action)
                chances[own].append(chance)
            return np.array([actions.index(taken[own][-1]) for own in dialogues])

        frame = self._numbered._simulate(n_dialogues, 1, choose, 10_000, rng)
        return frame.assign(propensity=np.concatenate([*chances.values()]))

    def value(self, policy: Any = None, *, share: float = 1) -> float:
        """The true expected cumulative reward of a policy.

        Parameters
        ----------
        policy : PolicyModel, optional
            Learned on the features. It acts as the old system did in states that it never saw. By
            default, the old system itself.
        share : float, default 1
            The policy acts at a random share of turns, and the old system at the rest.

        Returns
        -------
        float
            The exact value, at the world's discount.
        """
        if policy is None:
            return self._value([None] * len(self._seen[1]))
        # A policy's memory joins the state, with one history to stand for each that it tells apart.
        histories: list[list[Any]] = [[]]
        numbers, following = {policy.remembers([]): 0}, []
        for history in histories:  # the list grows as memories are found
            for action in self.process.actions:
                longer = [*history, action] if action in policy.actions else history
                following.append(numbers.setdefault(policy.remembers(longer), len(histories)))
                histories += [longer] * (following[-1] == len(histories))
        matrices = [
            self._matrix(policy.act(x, history=history, fallback=None) for x in self._seen[1])
            for history in histories
        ]
        mixed = self.logging + real("share", share, 0, 1) * (np.array(matrices) - self.logging)
        memory = np.reshape(following, (len(histories), -1))
        return self.process._value_with_memory(mixed, memory, self.discount)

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
        return self.process.value(self._matrix(actions), discount=self.discount)

    def _matrix(self, actions: Iterable[Any]) -> Floats:
        flags = np.array([[a == action for a in self.process.actions] for action in actions])
        flags = flags[self._seen[0]]
        return np.where(flags.any(axis=1, keepdims=True), flags, self.logging)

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
