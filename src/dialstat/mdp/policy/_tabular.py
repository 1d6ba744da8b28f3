"""A policy, apart from the data that taught it and from what is said of its worth."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dialstat._core.arrays import Codes, Flags, Floats
from dialstat._core.categories import Categories
from dialstat.kernels import Solution
from dialstat.mdp.log._states import States
from dialstat.mdp.policy._supplied import action_code
from dialstat.mdp.policy._tree import Tree


class HeldOut(NamedTuple):
    """What a tree's cross-validation found.

    Attributes
    ----------
    follows : flags for the steps whose action is that of the tree grown without their user
    doubt : (leaves,) how far noise may have made each choice, from 0 to 1
    optimism : by how much the log flatters the tree's value
    """

    follows: Flags
    doubt: Floats
    optimism: float


@dataclass(frozen=True, eq=False)
class Policy:
    """An action for each state (-1 for none), and its value by the data that chose it.

    Attributes
    ----------
    eligible : (S, A) the actions among which `improve` chose. None for the policy of `fit`
    judges : flags for the users who had no part in choosing its features, after a search
    tree, held_out : for the policy of `policy_tree`, whose states are the leaves
    """

    states: States
    actions: pd.Index
    solution: Solution
    discount: float
    eligible: Flags | None = None
    judges: Flags | None = None
    tree: Tree | None = None
    held_out: HeldOut | None = None

    @cached_property
    def matrix(self) -> Floats:
        return 1.0 * (self.solution.policy[:, None] == np.arange(len(self.actions)))

    @cached_property
    def _action_list(self) -> list[Any]:
        return self.actions.tolist()

    @cached_property
    def known(self) -> Categories:
        return Categories(self.actions)

    def action(self, code: int) -> Any:
        return self._action_list[code]

    def codes(self, history: Iterable[Any]) -> list[int]:
        if isinstance(history, str):
            raise TypeError(f"history must be a list of actions, got {history!r}")
        return [action_code(action, self.known, "history has") for action in history]

    def find(self, state: Any, history: Iterable[Any] | None) -> int:
        """The index of the state or the leaf; negative if there is none."""
        if self.tree is None:
            return self.states.find(state)
        if not self.tree.memories:
            return self.tree.leaf(state, []).number
        if history is None:
            raise ValueError(
                "the tree goes by the dialogue's earlier actions: pass them as history=, which at "
                "the first turn is []"
            )
        return self.tree.leaf(state, self.codes(history)).number

    def act(self, state: Any, history: Iterable[Any] | None = None) -> Any:
        """None in a state that has no action."""
        kept = self.codes(history) if history is not None and self.keeps_action else []
        if kept:
            return self.action(kept[-1])
        found = self.find(state, history)
        action = self.solution.policy[found] if found >= 0 else -1
        return self.action(action) if action >= 0 else None

    @property
    def remembers(self) -> bool:
        return self.tree is not None and bool(self.tree.memories)

    @property
    def keeps_action(self) -> bool:
        return self.tree is not None and self.tree.keeps_action

    def action_codes(self, frame: pd.DataFrame) -> Codes:
        """For each row; negative where there is none."""
        found = self.states.find_all(frame) if self.tree is None else self.tree.leaves_of(frame)
        return np.append(self.solution.policy, -1).astype(np.int32).take(found)
