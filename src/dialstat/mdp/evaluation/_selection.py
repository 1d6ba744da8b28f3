"""Allow for a policy's having been chosen by the noise of the log that judges it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dialstat._core.arrays import Floats
from dialstat._core.inference import norm
from dialstat.mdp._transitions import Transitions
from dialstat.mdp.evaluation._folds import N_FOLDS
from dialstat.mdp.evaluation._targets import Target


def optimism(data: Transitions, target: Target, value: Callable[[Target, bool], Any]) -> Any:
    """How much better the folds' policies look on all users than on those held out.

    They saw only a share of the noise that chose the policy itself, so this is scaled up.
    """
    if target.held_out is None:
        return 0
    mixed = target.mixture(data)
    return (value(mixed, False) - value(mixed, True)) / np.sqrt(1 - 1 / N_FOLDS)


def selection_error(data: Transitions, target: Target, errors: Floats) -> float:
    """In a toss-up, the folds' policies share their data, which doubles the variance.

    `errors` are each step's part in the error of the value.
    """
    return (
        0 if target.doubt is None else norm(errors * np.sqrt(target.doubt).take(data.steps.state))
    )
