"""Whether the past predicts the Markov model's errors."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import chdtrc

from dialstat import kernels
from dialstat._core.arrays import Floats
from dialstat._core.memo import memoised
from dialstat.mdp._experience import Experience
from dialstat.mdp.learning._advantages import Advantages, advantages_of
from dialstat.mdp.log._chains import logged_values
from dialstat.mdp.log._transitions import Transitions
from dialstat.mdp.nuisances._covariates import history_levels, ranks

LATER_EFFECTS = "earlier actions"


@memoised
def markov_tests(experience: Experience, discount: float) -> pd.DataFrame:
    """By part of the past: the `p_value`, corrected for their number, and the share `explained`.

    Knowing when a dialogue will end is no fault in itself, so steps are compared with those that
    also did, or did not. Where the ending matters, it shows in the actions' later effects.
    """
    data, steps = experience.data, experience.data.steps
    parts = {part.name: part.levels for part in history_levels(data, experience.actions)}
    table = pd.DataFrame(0.0, pd.Index(parts, name="part"), ["p_value", "explained"])
    if not parts:
        return table
    alike = replace(steps, n_states=2 * steps.n_states, state=2 * steps.state + data.last)
    table["p_value"], _, table["explained"] = predicts(
        replace(data, steps=alike), logged_errors(data, discount), np.array([*parts.values()])
    )
    if isinstance(advantages := advantages_of(experience, discount), Advantages):
        table.loc[LATER_EFFECTS] = advantages.hidden_effects_p_value(), 0
    table["p_value"] = np.minimum(table["p_value"] * len(table), 1)
    return table.sort_values(["p_value", "explained"], ascending=[True, False])


def logged_errors(data: Transitions, discount: float) -> Floats:
    """Each step's TD error under the logging policy."""
    return kernels.td_errors(data.steps, logged_values(data, discount), discount=discount)


class Prediction(NamedTuple):
    """For each covariate, what it adds to the state and the action in predicting a value.

    Attributes
    ----------
    p_value : of its adding nothing
    excess : how far the best test's chi-square is above what chance gives
    explained : the share of the variance that it adds
    """

    p_value: Floats
    excess: Floats
    explained: Floats


def predicts(data: Transitions, values: Floats, levels: NDArray[np.uint8]) -> Prediction:
    """Test (K, steps) levels, for any differences and for a trend; by action, and in common."""
    groups = ranks(data.counts.sum(axis=0))
    by_action = kernels.level_moments(data.steps, values, levels, groups)
    rising, squares, freedoms = np.arange(by_action.shape[2]), [], []
    for cells in (by_action.sum(axis=1, keepdims=True), by_action):
        n, total, own, typical = np.moveaxis(cells, 3, 0)
        # A cell's own spread misses an outcome that it has not met, and its rows' a wilder cell.
        spread = np.maximum(own, typical)
        spread *= spread > 1e-24 * max(values.max(), -values.min()) ** 2  # rounding
        freedom = _ratio(own * (1 - _ratio(1.0, n)), spread).sum(axis=(1, 2))
        squares.append(_ratio(total**2 - own, spread).sum(axis=(1, 2)) + freedom)
        x = rising - _ratio(spread @ rising, spread.sum(axis=2))[..., None]
        variance = (spread * x**2).sum(axis=2)
        variance *= variance > 1e-12 * spread.sum(axis=2)
        squares.append(_ratio((total * x).sum(axis=2) ** 2, variance).sum(axis=1))
        freedoms += [freedom, (variance > 0).sum(axis=1)]
    chances = chdtrc(np.maximum(freedoms, 1), np.maximum(squares, 0))
    explained = _ratio(_ratio(total**2 - own, n).sum(axis=(1, 2)), spread.sum(axis=(1, 2)))
    return Prediction(
        np.minimum(2 * chances.min(axis=0), 1),  # the four tests overlap
        np.subtract(squares, freedoms).max(axis=0),
        np.maximum(explained, 0),
    )


def _ratio(above: Floats | float, below: Floats) -> Floats:
    """0 where there is nothing to divide by."""
    return above / np.where(below > 0, below, np.inf)
