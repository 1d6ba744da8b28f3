"""Unlike first guesses at each row's state."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.ndimage import uniform_filter1d

from dialstat._core.arrays import Floats, Indices
from dialstat._core.sequences import Sequences
from dialstat.hmm._kmeans import kmeans, nearest, one_hot
from dialstat.hmm.fitting._classes import bigram_classes
from dialstat.kernels import distributions


class Initialiser:
    """Guesses from the rows as points, which their family's `embed` gives, and from their order."""

    def __init__(self, points: Floats, lengths: Indices, rng: np.random.Generator) -> None:
        self.points, self.lengths, self.rng = points, lengths, rng

    @cached_property
    def windows(self) -> Floats:
        """Moving averages, which show states that last but overlap."""
        return uniform_filter1d(self.points, 7, axis=0)

    @cached_property
    def progress(self) -> Floats:
        """How far through its sequence each row is."""
        return (Sequences(self.lengths).turns + 0.5) / np.repeat(self.lengths, self.lengths)

    def by_kmeans(self, k: int) -> Indices:
        return kmeans(self.points, k, self.rng)

    def by_windows(self, k: int) -> Indices:
        return kmeans(self.windows, k, self.rng)

    def by_slices(self, k: int) -> Indices:
        """Equal slices of each sequence's time."""
        return (k * self.progress).astype(np.intp)

    def by_quantiles(self, k: int) -> Indices:
        """Equal slices along the main axis, on which outliers have no pull."""
        ranks = main_axis(self.points.clip(-3, 3), self.rng).argsort(kind="stable").argsort()
        return ranks * k // len(ranks)

    def by_random(self, k: int) -> Indices:
        points = self.either_points()
        return nearest(points, points[self.rng.integers(len(points), size=k)])

    def by_dynamics(self, k: int) -> Indices:
        """Small clusters, grouped by what comes before and after them, wherever they lie."""
        small = nearest(self.points, self.points[self.rng.integers(len(self.points), size=4 * k)])
        steps = np.bincount(4 * k * small[:-1] + small[1:], minlength=16 * k**2).reshape(4 * k, -1)
        profiles = np.sqrt(np.hstack([distributions(steps + 0.01), distributions(steps.T + 0.01)]))
        drawn = small[self.rng.integers(len(small), size=16 * k)]  # large ones count for more
        groups = kmeans(profiles[drawn], k, self.rng)
        return nearest(profiles, distributions(one_hot(groups, k).T) @ profiles[drawn])[small]

    def by_classes(self, k: int) -> Indices:
        """The commonest values, in the groups that best foretell each other. For categories."""
        some = self.points[:: 1 + len(self.points) // 10_000]
        keys = (some * self.rng.normal(size=some.shape[1])).sum(axis=1)
        _, firsts, counts = np.unique(keys, return_index=True, return_counts=True)
        common = some[firsts[np.argsort(-counts, kind="stable")[: 4 * k]]]
        value = nearest(self.points, common)
        pairs = transition_counts(one_hot(value, len(common)), self.lengths)
        return bigram_classes(pairs, k, self.rng)[value]

    def either_points(self) -> Floats:
        return self.points if self.rng.random() < 0.5 else self.windows


STARTS: dict[str, Callable[[Initialiser, int], Indices]] = {
    "kmeans": Initialiser.by_kmeans,
    "windows": Initialiser.by_windows,
    "slices": Initialiser.by_slices,
    "quantiles": Initialiser.by_quantiles,
    "dynamics": Initialiser.by_dynamics,
    "classes": Initialiser.by_classes,
    "random": Initialiser.by_random,
}


def transition_counts(beliefs: Floats, lengths: Indices) -> Floats:
    firsts = np.cumsum(lengths)[:-1]
    return np.maximum(beliefs[:-1].T @ beliefs[1:] - beliefs[firsts - 1].T @ beliefs[firsts], 0)


def main_axis(points: Floats, rng: np.random.Generator) -> Floats:
    """Each point's place along a direction of much spread, by a few steps of the power method."""
    centred = points - np.full(len(points), 1 / len(points)) @ points
    places = centred @ rng.normal(size=points.shape[1])
    for _ in range(3):
        places = centred @ (places @ centred)
        places /= abs(places).max() or 1
    return places
