"""The error of a group's mean when its dialogues come in clusters: leave each one out in turn."""

from dataclasses import dataclass
from math import hypot, sqrt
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
    shares: Floats  # of the ratings
    errors: Floats  # the size to expect of each part, which gives the degrees of freedom
    unseen: float  # an error that no cluster shows
    unrated: int  # dialogues of the clusters that have no rating

    @classmethod
    def of(cls, ratings: Floats, scores: Floats, codes: Codes, span: float, unseen: float) -> Self:
        """Of the regression estimate. `codes` has the clusters, and `unseen` is a variance."""
        clusters, codes = np.unique(codes, return_inverse=True)
        rated = ~np.isnan(ratings)
        y, f = np.where(rated, ratings - ratings[rated].mean(), 0), scores - scores[rated].mean()
        terms = [rated, y, rated * f, rated * f * f, y * f, np.ones(len(y)), f]
        sums = np.array([np.bincount(codes, term) for term in terms])
        totals, counts = sums.sum(axis=1, keepdims=True), sums[0]
        size, shares = np.count_nonzero(counts), counts / counts.sum()
        parts = (_regression(totals) - _regression(totals - sums)) * sqrt(1 - 1 / size)
        if not np.ptp(ratings[rated]):  # one more cluster might differ by `span`
            parts, unseen = 0 * parts, (span / size) ** 2
        errors = np.sqrt(counts * (1 + _ALIKE * (counts - 1))) / (1 - shares)
        return cls(clusters, parts, shares, errors, sqrt(unseen), int(sums[5, counts == 0].sum()))

    @property
    def error(self) -> float:
        return hypot(norm(self.parts), self.unseen)

    @property
    def freedom(self) -> float:
        return max(satterthwaite(self.errors, 1) - 1, 1)

    def crosses(self, other: Self) -> bool:
        return bool(np.isin(self.clusters, other.clusters).any())

    def less(self, other: Self, gap: float) -> Estimate:
        """The clusters of this group alone, of the other, and of both are independent samples."""
        clusters = np.union1d(self.clusters, other.clusters)
        each = np.zeros((2, 3, len(clusters)))
        for row, own in zip(each, (self, other), strict=True):
            row[:, clusters.searchsorted(own.clusters)] = own.parts, own.shares, own.errors
        (parts, shares, errors), found = each.swapaxes(0, 1), []
        samples = (shares[0] > 0) + 2 * (shares[1] > 0)
        for sample in np.unique(samples):
            own = samples == sample
            size = satterthwaite(errors[:, own].sum(axis=0), 1)
            freedom = max(size - shares[:, own].sum(axis=1).max(), 1)
            found.append((norm(parts[0, own] - parts[1, own]), freedom))
        sizes, freedoms = np.array(found).T
        freedom = min(satterthwaite(sizes, freedoms), self.freedom + other.freedom)
        return Estimate(gap, hypot(*sizes, self.unseen, other.unseen), freedom)


def _regression(sums: Floats) -> Floats:
    """The estimate, from each column of sums."""
    n, y, f, squares, products, size, scores = sums
    spread = squares - f * f / n
    slope = (products - f * y / n) / np.where(spread > 1e-9 * squares.max(), spread, np.inf)
    return y / n + slope * (scores / size - f / n)
