"""The order in which a fit's states come out, so that a seed cannot change their numbers."""

import numpy as np

from dialstat._core.arrays import Floats, Indices
from dialstat.hmm.data._columns import Columns

TIE = 1e-4  # of a column's spread: closer means count as equal


def state_order(means: Floats, columns: Columns, X: Floats) -> Indices:
    """By the mean of the user's first column, and where those tie by that of the next.

    `means` are a family's. A category counts as its place among its column's.
    """
    ranks, first = {}, 0
    for d, values in zip(columns.order, X[:: len(X) // 256 | 1].T, strict=True):
        if (known := columns.categories[d]) is None:
            own, spread = means[:, first], _spread(values)
        else:
            own, spread = means[:, first : first + len(known)] @ np.arange(len(known)), 1.0
        first += 1 if known is None else len(known)
        ascending = np.sort(own)
        ranks[d] = ascending[1:][np.diff(ascending) > TIE * spread].searchsorted(own, side="right")
    return np.lexsort([ranks[d] for d in sorted(ranks, reverse=True)])


def _spread(values: Floats) -> float:
    distinct = np.unique(values[values == values])
    if len(distinct) < 2:
        return abs(distinct).max(initial=1)
    return distinct[3 * len(distinct) // 4] - distinct[(len(distinct) - 1) // 4]
