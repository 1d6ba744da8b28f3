"""Turn calibrated probabilities into the ratings that score best."""

import numpy as np
import pandas as pd

from dialstat._core.agreement import Agreement
from dialstat._core.arrays import Floats

_ROUNDS = 12
_RECALL = 0.5  # the weight of UAR beside kappa and rho
_RARE = 30  # a class's recall counts half when it has this many examples
_STEP = 1e-3  # of the finite differences


def decision_gains(probabilities: Floats, values: Floats | None) -> Floats:
    """Return G such that ``argmax(p @ G)`` maximises the expected kappa + rho + UAR / 2.

    The scores depend on the confusion matrix alone. So at the best rule, G[i, j] is their
    slope in the count of true class i rated j. This alternates between the matrix that a
    rule is expected to give and the slopes there. `values` place the classes on a line, or
    are None if they have no order, and so no rho.
    """
    size = probabilities.shape[1]
    cells = np.arange(size**2)
    ranks = np.arange(size) if values is None else values.argsort().argsort()
    ascending = None if values is None else np.sort(values)
    table = Agreement(
        pd.RangeIndex(size), ascending, ranks[cells // size], ranks[cells % size], cells
    )
    steps = np.eye(size**2 + 1, size**2, k=-1) * _STEP
    recall = np.diag(_RECALL / (probabilities.sum(axis=0) + _RARE)) / size
    gains, confusion = np.sqrt(recall), np.zeros((size, size))
    for done in range(_ROUNDS):
        expected = probabilities.T @ np.eye(size)[(probabilities @ gains).argmax(axis=1)]
        confusion += (expected - confusion) * (0.5 if done else 1)
        counts = confusion.ravel() + steps
        score = table.kappa(counts) + (0 if values is None else table.rho(counts))
        gains = recall + (score[1:] - score[0]).reshape(size, size) / _STEP
    return gains
