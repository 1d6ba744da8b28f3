"""Group values into the classes whose sequence is likeliest, from the counts of their pairs.

It is the exchange algorithm for class bigrams (Kneser and Ney, 1993). Such a model is an HMM in
which each value belongs to one state.
"""

import numpy as np
from scipy.special import entr

from dialstat._core.arrays import Floats, Indices

TRIES, PASSES = 8, 3


def bigram_classes(pairs: Floats, k: int, rng: np.random.Generator) -> Indices:
    """Each value's class, where `pairs[v, w]` counts how often w followed v."""
    classes, sizes = np.eye(k), (pairs.sum(axis=0) + pairs.sum(axis=1)) / 2
    members = classes[rng.integers(k, size=(TRIES, len(pairs)))]
    for value in list(range(len(pairs))) * PASSES:
        members[:, value] = 0
        steps, totals = members.mT @ pairs @ members, sizes @ members
        out, into = pairs[value] @ members, pairs[:, value] @ members
        stays = steps.diagonal(axis1=1, axis2=2)
        costs = (
            _growth(steps, out[:, None]).sum(axis=2)
            + _growth(steps, into[:, :, None]).sum(axis=1)
            + _growth(stays + out, into + pairs[value, value])  # both sums met on the diagonal
            - _growth(stays, into)
            - 2 * _growth(totals, sizes[value])
        )
        members[:, value] = classes[costs.round(6).argmin(axis=1)]
    costs = entr(members.mT @ pairs @ members).sum(axis=(1, 2)) - 2 * entr(sizes @ members).sum(1)
    return members[costs.round(6).argmin()].argmax(axis=1)


def _growth(counts: Floats, more: Floats) -> Floats:
    return entr(counts + more) - entr(counts)
