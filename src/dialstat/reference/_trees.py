import numpy as np
from numpy.typing import ArrayLike

from dialstat.kernels import Subtrees


def best_subtrees(
    bins: ArrayLike, scores: ArrayLike, splits: ArrayLike, *, n_threads: int | None = None
) -> Subtrees:
    feature, first, end = np.asarray(splits).T
    own, scores = np.asarray(bins)[feature], np.asarray(scores, dtype=float)
    inside = (first[:, None] <= own) & (own < end[:, None])
    sides, leads = 1.0 * np.stack([inside, ~inside], axis=1), scores - scores[:, :1]
    totals = np.einsum("rsn,btn,na->rsbta", sides, sides, leads, optimize=True)
    values = totals.max(axis=4).sum(axis=3)
    best = values.argmax(axis=2).astype(np.int32)
    return Subtrees(values.max(axis=2), best, (sides @ leads).max(axis=2))
