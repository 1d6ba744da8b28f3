"""A policy at work: in one state, on a table, or in a live turn that is to be logged."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from random import SystemRandom
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dialstat._core.arrays import Floats
from dialstat._core.checks import real
from dialstat._core.tables import as_frame
from dialstat.mdp._experience import Experience
from dialstat.mdp.policy._supplied import chances_of
from dialstat.mdp.policy._tabular import Policy
from dialstat.mdp.policy._tree import Leaf, Node

_RAISE: Any = object()
_SYSTEM = SystemRandom()  # which no seed or fork can make two servers share


class Served(NamedTuple):
    """What `PolicyModel.serve` chose.

    Parameters
    ----------
    action : hashable
        The action to take.
    propensity : float
        The probability that it had. Log it, and name that column as a `Log`'s `propensity`.
    """

    action: Any
    propensity: float


@dataclass(frozen=True)
class TreeNode:
    """A test or a leaf of `PolicyModel.tree`.

    Attributes
    ----------
    share : float
        The share of the logged turns that reach it.
    action : hashable or None
        What a leaf does.
    test : str or None
        What any other node asks, in words.
    yes, no : TreeNode or None
        Where a turn goes if it passes the test, and if not.
    """

    share: float
    action: Any = None
    test: str | None = None
    yes: "TreeNode | None" = None
    no: "TreeNode | None" = None


class Acting:
    """The part of a `PolicyModel` that acts."""

    _policy: Policy
    _experience: Experience

    @property
    def features(self) -> list[Hashable]:
        """The columns that the policy goes by."""
        tree = self._policy.tree
        return self._policy.states.names if tree is None else list(tree.columns)

    @property
    def rule(self) -> str | None:
        """A tree's tests and actions, as lines of if and else. None for any other policy."""
        return None if self._policy.tree is None else str(self._policy.tree)

    @property
    def tree(self) -> TreeNode | None:
        """The same as nested nodes, from the first test. None for any other policy."""
        policy, visits = self._policy, self._experience.data.visits

        def described(node: Node) -> TreeNode:
            if isinstance(node, Leaf):
                share = float(visits[node.number] / visits.sum())
                return TreeNode(share, policy.action(node.action))
            yes, no = described(node.passed), described(node.failed)
            return TreeNode(
                yes.share + no.share, None, node.test.described(policy.actions), yes, no
            )

        return None if policy.tree is None else described(policy.tree.root)

    def act(
        self, state: Any, *, history: Iterable[Any] | None = None, fallback: Any = _RAISE
    ) -> Any:
        """The policy's action in a state.

        Parameters
        ----------
        state : dict, tuple or value
            Each feature's value, by name or in order. With one feature, the value alone will do.
            A tree's `features` are only those that it tests.
        history : list, optional
            The dialogue's actions so far, whoever chose them. A tree that remembers needs it.
        fallback : object, optional
            What to return in a state in which no action was ever logged. By default, an error.
            A tree has an action for every state.

        Returns
        -------
        hashable
            One of `actions`.
        """
        if (action := self._policy.act(state, history)) is not None:
            return action
        if fallback is _RAISE:
            raise self._unknown(state, "fallback=")
        return fallback

    def predict(self, frame: Any, *, fallback: Any = _RAISE) -> pd.Series:
        """The policy's action in each row of a table.

        Parameters
        ----------
        frame : DataFrame
            With the `features`, in pandas, Polars or PyArrow. A tree that remembers also needs the
            columns of dialogues and actions, named as in its log. It goes by the actions in each
            dialogue's earlier rows, so that of the last row may be missing.
        fallback : object, optional
            As for `act`.

        Returns
        -------
        Series
            The actions, with the table's index.
        """
        policy, frame = self._policy, as_frame(frame)
        chosen = policy.action_codes(frame)
        if (unknown := chosen < 0).any() and fallback is _RAISE:
            raise self._unknown(frame[self.features].iloc[[unknown.argmax()]], "fallback=")
        actions = pd.Series(policy.actions.take(chosen), frame.index, name="action")
        return actions.astype(object).where(~unknown, fallback) if unknown.any() else actions

    def serve(
        self,
        state: Any,
        *,
        history: Iterable[Any] | None = None,
        old: Any = None,
        share: float = 1,
        exploration: float = 0.1,
        rng: np.random.Generator | None = None,
    ) -> Served:
        """Choose a live turn's action, with the probability that the next analysis will need.

        Where the log gave each dialogue one action, a dialogue with a `history` keeps its own.
        Where it gave each user one, call this once for each user.

        Parameters
        ----------
        state, history : object
            As for `act`.
        old : hashable or dict, optional
            What the old system would do now: its action, or each action's probability. It is
            needed if `share` is under 1, and is also used in a state that the log never showed.
        share : float, default 1
            The policy's part of the turns that do not explore, such as a rollout's `share`.
        exploration : float, default 0.1
            The share of turns that take one of the actions at random, among those that the learner
            was free to choose in this state. Without it, the next log cannot teach much new.
        rng : Generator, optional
            For tests and simulations. By default, the operating system's random numbers.

        Returns
        -------
        Served
            The `action`, and its `propensity`.

        Examples
        --------
        >>> from dialstat import mdp
        >>> frame = pd.DataFrame({"action": ["hint", "tell"] * 20, "reward": [1, 0] * 20})
        >>> model = mdp.improve(mdp.Log(frame, dialogue=None), [], discount=1)
        >>> model.serve({}, old="tell", share=0.25, exploration=0, rng=np.random.default_rng(0))
        Served(action='tell', propensity=0.75)
        """
        share, exploration = real("share", share, 0, 1), real("exploration", exploration, 0, 1)
        if not (rng is None or isinstance(rng, np.random.Generator)):
            raise TypeError("rng must be a Generator: a seed would toss the same coin at each turn")
        policy, data = self._policy, self._experience.data
        history = history if history is None or isinstance(history, str) else list(history)
        if history and data.turn is not None and data.has_arms:
            return Served(policy.action(policy.codes(history)[-1]), 1.0)
        place = policy.find(state, history)
        action = policy.solution.policy[place] if place >= 0 else -1
        if old is None and action < 0:
            raise self._unknown(state, "old=")
        if old is None and share < 1:
            raise ValueError("with a share under 1, pass what the old system would do as old=")
        chances = np.zeros(len(policy.actions)) if old is None else self._old_chances(old)
        if action >= 0:
            chances *= (1 - share) * (1 - exploration)
            chances[action] += share * (1 - exploration)
            free = data.counts[place] > 0 if policy.eligible is None else policy.eligible[place]
            chances += free * (exploration / np.count_nonzero(free))
        totals = chances.cumsum()
        drawn = int(totals.searchsorted((rng or _SYSTEM).random() * totals[-1], "right"))
        return Served(policy.action(drawn), float(f"{chances[drawn] / totals[-1]:.14g}"))

    def remembers(self, history: Iterable[Any]) -> Hashable:
        """All that the policy keeps of a dialogue's actions so far.

        Parameters
        ----------
        history : list
            The actions.

        Returns
        -------
        hashable
            Two histories with the same summary get the same actions, however they go on.
        """
        tree = self._policy.tree
        codes = self._policy.codes(history)
        return tuple(min(x.after(codes), most) for x, most in (tree.limits if tree else ()))

    def _old_chances(self, old: Any) -> Floats:
        chances = chances_of(old, self._policy.known, "old takes")
        if abs(chances.sum() - 1) > 1e-5:
            raise ValueError(f"old must be an action, or probabilities that sum to 1, got {old!r}")
        return chances

    def _unknown(self, state: Any, option: str) -> ValueError:
        values = self._policy.states.values_of(state)
        plain = (x.item() if isinstance(x, np.number | np.bool_) else x for x in values)
        shown = dict(zip(self.features, plain, strict=True))
        return ValueError(f"no action was ever logged in the state {shown!r}: pass {option}")
