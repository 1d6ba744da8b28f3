"""Standard units, and k-means for starts.

scikit-learn's k-means runs on OpenMP, which hangs in a forked child and sums in the order that
threads finish.
"""

import numpy as np

from dialstat._core.arrays import Floats, Indices

MOST_STEPS = 8
MOST_ROWS = 512  # that place the centres, or 20 for each if that is more


def standard_units(X: Floats) -> tuple[Floats, Floats]:
    """Each column's median, and its spread about it. An outlier costs the others no digits."""
    ordered = np.sort(X[:: len(X) // MOST_ROWS | 1], axis=0)
    origin = ordered[(ordered == ordered).sum(axis=0) // 2, np.arange(X.shape[1])]
    origin[np.isnan(origin)] = 0
    squares = np.square(X - origin).T.copy()
    scale = np.sqrt(np.fmax(squares, 0).sum(axis=1) / (squares >= 0).sum(axis=1).clip(1))
    return origin, np.where(scale > 0, scale, np.maximum(abs(origin), 1))


def standardised(X: Floats) -> Floats:
    """In standard units, with 0 for a missing value."""
    origin, scale = standard_units(X)
    points = (X - origin) / scale
    points[np.isnan(points)] = 0
    return points


def kmeans(points: Floats, k: int, rng: np.random.Generator) -> Indices:
    """Each point's cluster, by Lloyd's steps from greedy k-means++ (Arthur and Vassilvitskii)."""
    most = max(MOST_ROWS, 20 * k)
    sample = points[rng.integers(len(points), size=most)] if len(points) > most else points
    centres, cluster = _spread_out(sample, k, rng), None
    for _ in range(MOST_STEPS):
        before, cluster = cluster, nearest(sample, centres)
        if before is not None and np.count_nonzero(before != cluster) <= len(sample) // 100:
            break
        members, sizes = one_hot(cluster, k), np.bincount(cluster, minlength=k)
        centres = (members.T @ sample + 1e-9 * centres) / (sizes + 1e-9)[:, None]
    return nearest(points, centres)


def nearest(points: Floats, centres: Floats) -> Indices:
    return (points @ centres.T - np.square(centres).sum(axis=1) / 2).argmax(axis=1)


def one_hot(codes: Indices, n: int) -> Floats:
    members = np.zeros((len(codes), n))
    members[np.arange(len(codes)), codes] = 1
    return members


def _spread_out(points: Floats, k: int, rng: np.random.Generator) -> Floats:
    norms = np.square(points).sum(axis=1)
    chosen, closest = [], np.full(len(points), np.inf)
    candidates = rng.integers(len(points), size=1)
    for draws in rng.random((k, 2 + int(np.log(k)))):
        distances = norms[candidates, None] + norms - 2 * points[candidates] @ points.T
        after = np.minimum(distances, closest)
        best = after.sum(axis=1).round(6).argmin()  # rounding must not decide a tie
        chosen.append(candidates[best])
        closest = after[best]
        odds = np.maximum(closest, 1e-9).cumsum()
        candidates = odds.searchsorted(draws * odds[-1])
    return points[chosen]
