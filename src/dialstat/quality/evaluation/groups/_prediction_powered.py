"""Prediction-powered means: a few ratings, corrected by scores that every dialogue has."""

from bisect import bisect_left
from dataclasses import dataclass, replace
from math import hypot, sqrt
from typing import Any, Self

import numpy as np
from scipy.special import ndtri

from dialstat._core.arrays import Codes, Floats
from dialstat._core.inference import Estimate, difference_bounds
from dialstat.quality.evaluation.groups._jackknife import Jackknife

_UNSEEN_MISSES = 1  # dialogues that the scores are assumed to say nothing about
_UNSEEN_PAIRS = 2  # clusters in which the two groups are assumed to be unrelated
_POWER = 0.8
_MOST_RATINGS = 10**7


@dataclass(frozen=True)
class Mean:
    """The mean rating of all dialogues like one group's.

    The estimate is the ratings' regression on the scores, read at the mean score of the whole
    group. That is PPI++ (Angelopoulos, Duchi and Zrnic, 2023), and the survey sampler's regression
    estimator, whose small-sample variance is used.
    """

    estimate: float
    variance: float  # of the estimate
    freedom: int
    spread: float  # the ratings' variance
    residual: float  # what the scores leave of it
    rated: int
    size: int
    ends: tuple[float, float] | None  # the two values, if ratings take no others
    scored: bool = False  # whether the scores were of use
    jackknife: Jackknife | None = None  # where dialogues come in clusters

    @classmethod
    def of(
        cls,
        ratings: Floats,
        scores: Floats,
        span: float,
        ends: tuple[float, float] | None,
        clusters: Codes | None = None,
        weights: Floats | None = None,
    ) -> Self:
        """`ratings` is NaN where unrated. If all agree, one more might differ by `span`.

        `weights`, which need `clusters`, are the inverse chances of dialogues drawn unevenly.
        """
        mean = cls._independent(ratings, scores, span, ends)
        if clusters is None:
            return mean
        rated = ~np.isnan(ratings)
        weights = 1.0 * rated if weights is None else np.where(rated, weights, 0)
        weights = weights / weights[rated].mean()
        scores = scores if mean.scored else np.zeros(len(scores))
        unseen = _UNSEEN_MISSES * mean.spread / (mean.rated - 1) * (1 / mean.rated - 1 / mean.size)
        found, estimate = Jackknife.of(
            ratings, scores, weights, clusters, span, unseen * mean.scored
        )
        if not np.ptp(weights[rated]):
            return replace(mean, jackknife=found)
        loss = float(np.mean(weights[rated] ** 2))  # Kish's, which few ratings may not show
        estimate = float(np.clip(estimate, *(ends or (-np.inf, np.inf))))
        uneven: Any = {"variance": loss * mean.variance, "residual": loss * mean.residual}
        return replace(mean, estimate=estimate, jackknife=found, **uneven)

    @classmethod
    def _independent(
        cls, ratings: Floats, scores: Floats, span: float, ends: tuple[float, float] | None
    ) -> Self:
        rated = ~np.isnan(ratings)
        y, n, size = ratings[rated], int(rated.sum()), len(ratings)
        spread = float(y.var(ddof=1)) if np.ptp(y) else span**2 / n
        plain = cls(float(y.mean()), spread / n, n - 1, spread, spread, n, size, ends)
        if not (np.ptp(y) and np.ptp(scores[rated])):
            return plain
        centred, shift = scores[rated] - scores[rated].mean(), scores.mean() - scores[rated].mean()
        slope = centred @ y / (centred @ centred)
        # A few ratings may by chance hold none of the scores' rare, large errors.
        errors = np.square(y - y.mean() - slope * centred).sum() + _UNSEEN_MISSES * spread
        residual = float(errors / (n - 2 + _UNSEEN_MISSES))
        variance = residual * (1 / n - 1 / size + shift**2 / (centred @ centred)) + spread / size
        if not variance < plain.variance or n == size:
            return plain
        estimate = np.clip(y.mean() + slope * shift, *(ends or (-np.inf, np.inf)))
        fit = {"estimate": float(estimate), "variance": float(variance), "residual": residual}
        return replace(plain, freedom=n - 2, scored=True, **fit)  # type: ignore[arg-type]

    @property
    def worth(self) -> float:
        """The number of independent ratings that alone would be as precise."""
        if self.jackknife is None:
            return self.spread / self.variance
        return self.spread / max(self.jackknife.error**2, self.variance)

    @property
    def inferred(self) -> Estimate:
        """For Student's interval, or with two values Wilson's, which holds where one is rare."""
        found = self.jackknife
        if self.ends is not None:
            share = Estimate.of_share(self.estimate, self.worth, self.ends)
            return share if found is None else replace(share, freedom=found.freedom)
        if found is None:
            return Estimate(self.estimate, sqrt(self.variance), self.freedom)
        return Estimate(self.estimate, found.error or sqrt(self.variance), found.freedom)

    def bounds(self, level: float) -> tuple[float, float]:
        low, high = np.clip(self.inferred.bounds(level), *(self.ends or (-np.inf, np.inf))).tolist()
        return low, high

    def variance_with(self, more: int) -> float:
        """With more ratings, of new dialogues once the group's own are used up."""
        n = self.rated + more
        size = max(self.size, n)
        return self.residual * (1 / n - 1 / size) + self.spread / size


def gap_bounds(first: Mean, second: Mean, level: float) -> tuple[float, float]:
    """Clusters that both groups have, such as tasks, make it a paired comparison."""
    low, high = difference_bounds(first.inferred, second.inferred, level)
    a, b, gap = first.jackknife, second.jackknife, first.estimate - second.estimate
    if a is None or b is None or not a.crosses(b):
        return low, high
    paired = a.less(b, gap)
    if first.ends is None and paired.error > 1e-9 * hypot(a.error, b.error):
        return paired.bounds(level)
    # Where pairs mostly agree, as thumbs do, a few that do not may be unseen.
    left = (paired.error / (hypot(a.error, b.error) or 1)) ** 2
    scale = sqrt((paired.freedom * left + _UNSEEN_PAIRS) / (paired.freedom + _UNSEEN_PAIRS))
    return gap - scale * (gap - low), gap + scale * (high - gap)


def ratings_needed(first: Mean, second: Mean, level: float) -> int | None:
    """How many more in each group would show a gap of the estimated size four times in five.

    With clusters, the new ratings are of new clusters like the present ones.
    """
    target = ((first.estimate - second.estimate) / (ndtri((1 + level) / 2) + ndtri(_POWER))) ** 2
    if first.jackknife and second.jackknife:
        error = first.jackknife.less(second.jackknife, 0).error
        target *= (first.variance + second.variance) / error**2 if error else 1

    def enough(more: int) -> bool:
        return bool(first.variance_with(more) + second.variance_with(more) <= target)

    more = bisect_left(range(_MOST_RATINGS), True, 1, key=enough)
    return more if more < _MOST_RATINGS else None
