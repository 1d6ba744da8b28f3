"""The error of a group's mean when its dialogues come in clusters: leave each one out in turn."""

from dataclasses import dataclass
from math import hypot, inf, sqrt
from typing import Self

import numpy as np

from dialstat._core.arrays import Codes, Floats
from dialstat._core.inference import Estimate, norm, satterthwaite

_ALIKE = 0.3  # the correlation within a cluster that the degrees of freedom assume


@dataclass(frozen=True, eq=False)
class Jackknife:
    """Each cluster's part in an estimate's error. Equal clusters give their means' t-test."""

    clusters: Codes  # ascending
    parts: Floats
    counts: Floats  # of ratings
    unseen: float  # an error that no cluster shows
    unrated: int  # dialogues of the clusters that have no rating

    @classmethod
    def of(cls, ratings: Floats, scores: Floats, codes: Codes, span: float, unseen: float) -> Self:
        """Of the regression estimate. `codes` has the clusters, and `unseen` is a variance."""
        clusters, places = np.unique(codes, return_inverse=True)
        rated = ~np.isnan(ratings)
        y, f = np.where(rated, ratings - ratings[rated].mean(), 0), scores - scores[rated].mean()
        terms = [rated, y, rated * f, rated * f * f, y * f, np.ones(len(y)), f]
        sums = np.array([np.bincount(places, term) for term in terms])
        totals, counts = sums.sum(axis=1, keepdims=True), sums[0]
        parts = (_regression(totals) - _regression(totals - sums)) * np.sqrt(1 - counts / totals[0])
        if not np.ptp(ratings[rated]):  # one more cluster might differ by `span`
            parts, unseen = 0 * parts, (span / np.count_nonzero(counts)) ** 2
        return cls(clusters, parts, counts, sqrt(unseen), int(sums[5, counts == 0].sum()))

    @property
    def error(self) -> float:
        return hypot(norm(self.parts), self.unseen)

    @property
    def freedom(self) -> float:
        return _freedom(self.counts)

    def crosses(self, other: Self) -> bool:
        return bool(np.isin(self.clusters, other.clusters).any())

    def less(self, other: Self, gap: float) -> Estimate:
        """The clusters of this group alone, of the other, and of both are independent samples."""
        clusters = np.union1d(self.clusters, other.clusters)
        each = np.zeros((2, 2, len(clusters)))
        for row, own in zip(each, (self, other), strict=True):
            row[:, clusters.searchsorted(own.clusters)] = own.parts, own.counts
        (parts, counts), found = each.swapaxes(0, 1), []
        samples = (counts[0] > 0) + 2 * (counts[1] > 0)
        for sample in np.unique(samples):
            own = samples == sample
            # A sample loses a degree of freedom only as far as the mean is its own.
            others = (counts[:, ~own].sum(axis=1) / counts.sum(axis=1)).min()
            freedom = _freedom(counts[:, own].max(axis=0)) + others if sample else inf
            found.append((norm(parts[0, own] - parts[1, own]), max(freedom, 1)))
        sizes, freedoms = np.array(found).T
        freedom = min(satterthwaite(sizes, freedoms), self.freedom + other.freedom)
        return Estimate(gap, hypot(*sizes, self.unseen, other.unseen), freedom)


def _freedom(counts: Floats) -> float:
    """Bell and McCaffrey's, for a mean of clusters with so many ratings.

    It is tr(C)² / tr(C²) for the parts' covariance C, a diagonal matrix plus one of rank 2.
    """
    if len(counts := counts[counts > 0]) < 2:
        return 0
    shares, variances = counts / counts.sum(), counts * (1 + _ALIKE * (counts - 1))
    basis = np.column_stack([shares, variances]) / np.sqrt(1 - shares)[:, None]
    core = np.array([[variances.sum(), -1], [-1, 0]])
    diagonal, low_rank = variances / (1 - shares), ((basis @ core) * basis).sum(axis=1)
    small = core @ basis.T @ basis
    squares = diagonal @ (diagonal + 2 * low_rank) + (small * small.T).sum()
    return float((diagonal + low_rank).sum() ** 2 / squares)


def _regression(sums: Floats) -> Floats:
    """The estimate, from each column of sums."""
    n, y, f, squares, products, size, scores = sums
    spread = squares - f * f / n
    slope = (products - f * y / n) / np.where(spread > 1e-9 * squares.max(), spread, np.inf)
    return y / n + slope * (scores / size - f / n)
