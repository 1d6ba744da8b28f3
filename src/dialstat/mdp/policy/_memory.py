"""What a policy may remember of its dialogue: the turn, the last action, its run, and each use."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from dialstat._core.arrays import Codes
from dialstat.kernels.mdp.trajectories import groups

NO_ACTION = -1
TURN, LAST_ACTION, RUN, USES = "turns so far", "last action", "run of the last action", "uses"


@dataclass(frozen=True)
class Memory:
    """One summary of the earlier actions. `USES` counts those of one `action`."""

    kind: str
    action: int = NO_ACTION

    def after(self, history: list[int]) -> int:
        """For one live dialogue, from its actions' codes."""
        if self.kind == TURN:
            return len(history)
        if self.kind == USES:
            return history.count(self.action)
        if self.kind == LAST_ACTION:
            return history[-1] if history else NO_ACTION
        return next((k for k, x in enumerate(reversed(history)) if x != history[-1]), len(history))

    def before_each(self, action: Codes, turn: Codes) -> Codes:
        """For whole dialogues, one after another."""
        if self.kind == TURN:
            return turn
        if self.kind == USES:
            used = action == self.action
            running = np.cumsum(used, dtype=np.int32) - used
            return running - running.take(np.arange(len(turn)) - turn)
        last = np.where(turn > 0, np.roll(action, 1), np.int32(NO_ACTION))
        if self.kind == LAST_ACTION:
            return last
        return (groups.turns((last != np.roll(last, 1)) | (turn <= 1)) + 1) * (turn > 0)

    def described(self, actions: pd.Index) -> str:
        return f"uses of {actions.tolist()[self.action]!r}" if self.kind == USES else self.kind
