"""Which actions a tree may take at each step, and where along a number that changes."""

from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np

from dialstat._core.arrays import Flags, Floats
from dialstat._core.tables import as_frame, is_table
from dialstat.mdp.log._states import Coding
from dialstat.mdp.log._table import Log
from dialstat.mdp.policy._functions import answers
from dialstat.mdp.policy._supplied import allowed_actions

MOST_LIMITS = 32  # for one feature


class Allowed:
    """A table goes by those of the log's columns that it has, and a mapping by the `features`.

    Attributes
    ----------
    at_steps : (steps, A) flags
    """

    def __init__(self, allowed: Any, log: Log, features: list[Hashable]) -> None:
        self._allowed, self._log, self._no_state = allowed, log, Coding.single(1).states
        if callable(allowed):
            self._columns, lists, state = answers(self._listed, log, features, "allowed")
            flags = np.array([self._flags(listed) for listed in lists])
        else:
            if is_table(allowed):
                allowed = as_frame(allowed, "allowed")
                features = [name for name in allowed if name != "action" and name in log.frame]
            by_state = is_table(allowed) or isinstance(allowed, Mapping)
            coding = Coding.of(log, features if by_state else [], None, "allowed")
            flags = allowed_actions(allowed, coding.states, log.actions, range(len(coding.states)))
            state = coding.of_row[log._row]
        if len(stuck := np.flatnonzero(flags.sum(axis=1).take(state) == 0)):
            raise ValueError(f"allowed: no action is, in row {log.frame.index[log._row[stuck[0]]]}")
        self.at_steps: Flags = flags[state]

    @property
    def barred(self) -> Flags | None:
        """At each decision. An action that is kept must be allowed in all of its turns."""
        if self.at_steps.all():
            return None
        if self._log.assigned == "turn":
            return ~self.at_steps
        return np.logical_or.reduceat(~self.at_steps, np.flatnonzero(self._log._turn == 0))

    def limits(self, name: Hashable, numbers: Floats) -> Iterator[tuple[float, float]]:
        """Each extreme number at which a function barred an action, and a threshold past the bar.

        That is found by bisection, so that the rule also holds between the logged numbers.
        """
        if not callable(self._allowed):
            return
        log, whole = self._log, not np.nansum(numbers % 1)
        barred = ~self.at_steps[log._decisions] & (numbers == numbers)[:, None]
        for action in np.flatnonzero(barred.any(axis=0))[: MOST_LIMITS // 2]:
            own = np.flatnonzero(barred[:, action])
            for side in (-1, 1):
                step = own[(side * numbers[own]).argmax()]
                row = log.frame[self._columns].iloc[[log._row[log._decisions][step]]].astype(object)
                state = row.where(row.notna(), None).to_dict("records")[0]
                inner, outer = numbers[step], side * np.nanmax(side * numbers)
                if inner == outer or not self._allows(state | {name: outer}, action):
                    continue
                while inner != (middle := (inner + outer) // 2 if whole else (inner + outer) / 2):
                    if middle == outer:
                        break
                    allows = self._allows(state | {name: middle}, action)
                    inner, outer = (inner, middle) if allows else (middle, outer)
                yield float(numbers[step]), float(min(inner, outer))

    def _allows(self, state: dict[Hashable, Any], action: int) -> bool:
        return bool(self._flags(self._listed(state))[action])

    def _listed(self, state: dict[Hashable, Any]) -> Any:
        found = self._allowed(state)
        return tuple(found) if np.iterable(found) and not isinstance(found, str) else found

    def _flags(self, listed: Any) -> Flags:
        return allowed_actions(listed, self._no_state, self._log.actions, [0])[0]
