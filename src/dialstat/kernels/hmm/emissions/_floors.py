"""How small a column's variance may become."""

import numpy as np
from numpy.typing import ArrayLike

from dialstat._core.arrays import Floats
from dialstat._core.checks import LARGEST, numbers, real

MOST_ROWS = 256
GOLDEN = 0.6180339887498949  # its multiples fall in step with no period
QUARTILES_APART = 1.349  # in a standard normal distribution


def variance_floors(X: ArrayLike, share: float, *, grids: bool = True) -> Floats:
    """Find the least variance that a Gaussian should have in each column.

    Parameters
    ----------
    X : array_like of shape (T, D)
        NaN marks a missing value. Where T is over 256, that many rows are looked at first.
    share : float
        Of the square of each column's spread. That comes from quartiles, so outliers have no say.
    grids : bool
        Whether values a step h apart get at least h² / 2π. With less, the density would give one
        of them a probability above 1.

    Returns
    -------
    ndarray of shape (D,)
        The variances.
    """
    rows, share = numbers("X", X, 2), real("share", share)
    if rows.size == 0:
        raise ValueError("X is empty")
    sample = rows
    if len(rows) > MOST_ROWS:
        sample = rows[(np.arange(MOST_ROWS) * GOLDEN % 1 * len(rows)).astype(np.intp)]
    sample = np.sort(np.where(abs(sample) <= LARGEST, sample, np.nan), axis=0)
    n_seen, columns = (sample == sample).sum(axis=0), np.arange(rows.shape[1])
    spreads = (sample[3 * n_seen // 4, columns] - sample[n_seen // 4, columns]) / QUARTILES_APART
    n_close = (np.diff(sample, axis=0) <= spreads / n_seen.clip(1)).sum(axis=0)
    floors, has_spread = share * spreads**2, spreads > 1e-145
    for d in np.flatnonzero(~has_spread | (2 * n_close >= n_seen)):
        values, spread = (sample[:, d], spreads[d]) if has_spread[d] else (rows[:, d], None)
        floors[d] = _floor_of_bunched(values, spread, share, grids)
    return floors


def _floor_of_bunched(values: Floats, spread: float | None, share: float, grids: bool) -> float:
    """For values that are tied, or that lie in clusters far narrower than their quartiles."""
    seen = values[abs(values) <= LARGEST]  # the other kernels name any larger value
    gaps = np.diff(np.unique(seen))
    if len(gaps) == 0:
        return share * abs(seen).max(initial=1) ** 2
    # In a normal sample, n times the median gap is about 2.4 standard deviations.
    spread = seen.std() if spread is None else min(spread, np.median(gaps) * len(gaps))
    step = gaps.min()
    tied = 2 * len(gaps) < len(seen) and gaps.max() < 1e9 * step
    on_grid = grids and tied and abs(gaps / step - (gaps / step).round()).max() < 0.01
    return max(share * max(spread**2, 1e-290), on_grid * step**2 / (2 * np.pi))
