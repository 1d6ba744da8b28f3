"""Allow for a policy's having been chosen by the noise of the log that judges it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dialstat._core.arrays import Floats
from dialstat._core.inference import norm
from dialstat.mdp.evaluation._folds import N_FOLDS
from dialstat.mdp.evaluation._scores import by_user
from dialstat.mdp.evaluation._targets import Target
from dialstat.mdp.log._chains import at_states
from dialstat.mdp.log._transitions import Transitions


def optimism(data: Transitions, target: Target, value: Callable[[Target, bool], Any]) -> Any:
    """How much better a policy looks on all users than the folds' policies on those held out.

    A policy from the returns is judged as the folds' mixture on both sides, lest the worth of
    mixing pass for optimism. They saw only a share of the noise, so that is scaled up.
    """
    if target.held_out is None:
        return target.share * target.optimism
    if not target.by_returns:
        return value(target, False) - value(target, True)
    mixed = target.mixture(data)
    return (value(mixed, False) - value(mixed, True)) / np.sqrt(1 - 1 / N_FOLDS)


def selection_error(data: Transitions, target: Target, errors: Floats) -> float:
    """In a toss-up, the folds' policies share their data, which doubles the variance.

    `errors` are each step's part in the error of the value. A tree's optimism may also be in part
    a real lead over the folds' trees, which had less data, so half of it counts as an error.
    """
    chosen = 0.0
    if target.doubt is not None:
        chosen = norm(by_user(data, errors * at_states(data.steps, np.sqrt(target.doubt))))
    return target.share * float(np.hypot(chosen, target.optimism / 2))
