"""Prediction-powered means: a few ratings, corrected by scores that every dialogue has."""

from bisect import bisect_left
from dataclasses import dataclass, replace
from math import sqrt
from typing import Self

import numpy as np
from scipy.special import ndtri

from dialstat._core.arrays import Floats
from dialstat._core.inference import Estimate, difference_bounds

_UNSEEN_MISSES = 1  # dialogues that the scores are assumed to say nothing about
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

    @classmethod
    def of(
        cls, ratings: Floats, scores: Floats, span: float, ends: tuple[float, float] | None
    ) -> Self:
        """`ratings` is NaN where unrated. If all agree, one more might differ by `span`."""
        rated = ~np.isnan(ratings)
        y, n, size = ratings[rated], int(rated.sum()), len(ratings)
        spread = float(y.var(ddof=1)) if np.ptp(y) else span**2 / n
        plain = cls(float(y.mean()), spread / n, n - 1, spread, spread, n, size, ends)
        if not (np.ptp(y) and np.ptp(scores[rated])):
            return plain
        centred, shift = scores[rated] - scores[rated].mean(), scores.mean() - scores[rated].mean()
        slope = centred @ y / (centred @ centred)
        # A few ratings may by luck hold none of the scores' rare, large errors.
        errors = np.square(y - y.mean() - slope * centred).sum() + _UNSEEN_MISSES * spread
        residual = float(errors / (n - 2 + _UNSEEN_MISSES))
        variance = residual * (1 / n - 1 / size + shift**2 / (centred @ centred)) + spread / size
        if not variance < plain.variance or n == size:
            return plain
        estimate = np.clip(y.mean() + slope * shift, *(ends or (-np.inf, np.inf)))
        fit = {"estimate": float(estimate), "variance": float(variance), "residual": residual}
        return replace(plain, freedom=n - 2, **fit)  # type: ignore[arg-type]

    @property
    def worth(self) -> float:
        """The number of ratings that alone would be as precise."""
        return self.spread / self.variance

    @property
    def inferred(self) -> Estimate:
        """For Student's interval, or with two values Wilson's, which holds where one is rare."""
        if self.ends is None:
            return Estimate(self.estimate, sqrt(self.variance), self.freedom)
        return Estimate.of_share(self.estimate, self.worth, self.ends)

    def bounds(self, level: float) -> tuple[float, float]:
        low, high = np.clip(self.inferred.bounds(level), *(self.ends or (-np.inf, np.inf))).tolist()
        return low, high

    def variance_with(self, more: int) -> float:
        """With more ratings, of new dialogues once the group's own are used up."""
        n = self.rated + more
        size = max(self.size, n)
        return self.residual * (1 / n - 1 / size) + self.spread / size


def gap_bounds(first: Mean, second: Mean, level: float) -> tuple[float, float]:
    return difference_bounds(first.inferred, second.inferred, level)


def ratings_needed(first: Mean, second: Mean, level: float) -> int | None:
    """How many more in each group would show a gap of the estimated size four times in five."""
    target = ((first.estimate - second.estimate) / (ndtri((1 + level) / 2) + ndtri(_POWER))) ** 2

    def enough(more: int) -> bool:
        return bool(first.variance_with(more) + second.variance_with(more) <= target)

    more = bisect_left(range(_MOST_RATINGS), True, 1, key=enough)
    return more if more < _MOST_RATINGS else None
