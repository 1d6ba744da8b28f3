"""A policy, apart from the data that taught it and from what is said of its worth."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from dialstat._core.arrays import Flags, Floats
from dialstat.kernels import Solution
from dialstat.mdp.log._states import States


@dataclass(frozen=True, eq=False)
class Policy:
    """An action for each state (-1 for none), and its value by the data that chose it.

    Attributes
    ----------
    eligible : (S, A) the actions among which `improve` chose. None for the policy of `fit`
    judges : flags for the users who had no part in choosing its features, after a search
    """

    states: States
    actions: pd.Index
    solution: Solution
    discount: float
    eligible: Flags | None = None
    judges: Flags | None = None

    @cached_property
    def matrix(self) -> Floats:
        return 1.0 * (self.solution.policy[:, None] == np.arange(len(self.actions)))

    @cached_property
    def _action_list(self) -> list[Any]:
        return self.actions.tolist()

    def act(self, state: Any) -> Any:
        """None in a state that has no action."""
        found = self.states.find(state)
        action = self.solution.policy[found] if found >= 0 else -1
        return self._action_list[action] if action >= 0 else None
