"""Where a chain goes from its last beliefs: over the next steps, and in the long run."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from dialstat._core.arrays import Floats
from dialstat._core.checks import count, limit_cells
from dialstat.hmm.prediction._scenarios import probabilities
from dialstat.kernels import Chain


@dataclass(frozen=True, eq=False)
class Forecast:
    """What is expected after the end of each sequence. Rows are (sequence, step), from step 1.

    Attributes
    ----------
    states : DataFrame
        Each state's probability.
    values : DataFrame
        Each column's expected value, and each category's probability.
    """

    states: pd.DataFrame
    values: pd.DataFrame

    def to_frame(self) -> pd.DataFrame:
        """Put the states and the values side by side.

        Returns
        -------
        DataFrame
            A row for each sequence and step.
        """
        return pd.concat([self.states.add_prefix("state "), self.values], axis=1)

    def __repr__(self) -> str:
        return repr(self.to_frame())

    def _repr_html_(self) -> str:
        return self.to_frame()._repr_html_()


def states_ahead(
    chain: Chain, beliefs: Floats, sequences: pd.Index, horizon: int, terms: Floats | None
) -> pd.DataFrame:
    """`beliefs` has a row for the last step of each sequence. `terms` are from `by_step`."""
    limit_cells("the forecast", count("horizon", horizon) * beliefs.size)
    ahead = np.empty((len(beliefs), horizon, chain.n_states))
    for step in range(horizon):
        if terms is None:
            beliefs = beliefs @ chain.transitions[0]
        else:
            matrices = probabilities(chain, terms[:, step % terms.shape[1]])[:, :-1]
            beliefs = (beliefs[:, None] @ matrices)[:, 0]
        ahead[:, step] = beliefs
    steps = range(1, horizon + 1)
    index = pd.MultiIndex.from_product([sequences, steps], names=[sequences.name, "step"])
    return pd.DataFrame(ahead.reshape(len(index), -1), index)


def stationary(chain: Chain) -> Floats:
    power = (chain.transitions[0] + np.eye(chain.n_states)) / 2  # staying removes any period
    for _ in range(5):
        before = power
        for _ in range(10):
            power = power.dot(power)
        power /= power.sum(axis=1, keepdims=True)
        if abs(power - before).max() < 1e-15:
            break
    return chain.start[0] @ power
