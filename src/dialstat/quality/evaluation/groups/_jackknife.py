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
    counts: Floats  # of ratings, by their weights
    variances: Floats  # of its ratings' weighted sum, in units of one rating's
    unseen: float  # an error that no cluster shows
    unrated: int  # dialogues of the clusters that have no rating

    @classmethod
    def of(
        cls,
        ratings: Floats,
        scores: Floats,
        weights: Floats,
        codes: Codes,
        span: float,
        unseen: float,
    ) -> tuple[Self, float]:
        """Of the regression estimate, which it also returns.

        `weights` are 0 where unrated, `codes` has the clusters, and `unseen` is a variance.
        """
        clusters, places = np.unique(codes, return_inverse=True)
        rated, w = weights > 0, weights
        centre = ratings[rated].mean()
        y, f = np.where(rated, ratings - centre, 0), scores - scores[rated].mean()
        terms = [w, w * y, w * f, w * f * f, w * y * f, np.ones(len(y)), f]
        sums = np.array([np.bincount(places, term) for term in terms])
        totals, counts = sums.sum(axis=1, keepdims=True), sums[0]
        parts = (_regression(totals) - _regression(totals - sums)) * np.sqrt(1 - counts / totals[0])
        if not np.ptp(ratings[rated]):  # one more cluster might differ by `span`
            parts, unseen = 0 * parts, (span / np.count_nonzero(counts)) ** 2
        variances = (1 - _ALIKE) * np.bincount(places, w * w) + _ALIKE * counts**2
        self = cls(
            clusters, parts, counts, variances, sqrt(unseen), int(sums[5, counts == 0].sum())
        )
        return self, float(centre + _regression(totals)[0])

    @property
    def error(self) -> float:
        return hypot(norm(self.parts), self.unseen)

    @property
    def freedom(self) -> float:
        return _freedom(self.counts, self.variances)

    def crosses(self, other: Self) -> bool:
        return bool(np.isin(self.clusters, other.clusters).any())

    def less(self, other: Self, gap: float) -> Estimate:
        """The clusters of this group alone, of the other, and of both are independent samples."""
        clusters = np.union1d(self.clusters, other.clusters)
        each = np.zeros((2, 3, len(clusters)))
        for row, own in zip(each, (self, other), strict=True):
            row[:, clusters.searchsorted(own.clusters)] = own.parts, own.counts, own.variances
        (parts, counts, variances), found = each.swapaxes(0, 1), []
        samples = (counts[0] > 0) + 2 * (counts[1] > 0)
        for sample in np.unique(samples):
            own = samples == sample
            # A sample loses a degree of freedom only as far as the mean is its own.
            others = (counts[:, ~own].sum(axis=1) / counts.sum(axis=1)).min()
            larger = (x[:, own].max(axis=0) for x in (counts, variances))
            freedom = _freedom(*larger) + others if sample else inf
            found.append((norm(parts[0, own] - parts[1, own]), max(freedom, 1)))
        sizes, freedoms = np.array(found).T
        freedom = min(satterthwaite(sizes, freedoms), self.freedom + other.freedom)
        return Estimate(gap, hypot(*sizes, self.unseen, other.unseen), freedom)


def _freedom(counts: Floats, variances: Floats) -> float:
    """Bell and McCaffrey's, for a mean of clusters with so many ratings.

    It is tr(C)² / tr(C²) for the parts' covariance C, a diagonal matrix plus one of rank 2.
    """
    if np.count_nonzero(counts) < 2:
        return 0
    shares, variances = counts[counts > 0] / counts.sum(), variances[counts > 0]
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
