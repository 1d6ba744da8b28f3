"""Each user's score in, an interval out: at any level, for many at once, or for repeated looks.

Policies, A/B tests and `compare_groups` all end here. docs/methods.md has the equations.
"""

from dataclasses import dataclass, replace
from math import copysign, hypot, inf, log, sqrt
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri, stdtrit

from dialstat._core.arrays import Floats


@dataclass(frozen=True)
class Estimate:
    """An estimate, with what a score interval needs to know of its error.

    Were the truth d above `value`, the estimate's variance would be
    ``error**2 + slope * d - curvature * d**2``. The interval holds every d that is within a normal
    quantile of such standard errors, with Student's in its place for the `error`. With no slope
    that is the t interval. For a share it is Wilson's, which holds where an outcome is rare.

    Attributes
    ----------
    error : the standard error
    freedom : its degrees of freedom
    slopes : the slope below `value`, and the one above
    """

    value: float
    error: float
    freedom: float = inf
    slopes: tuple[float, float] = (0, 0)
    curvature: float = 0

    @classmethod
    def of(cls, value: float, influence: Floats, freedom: float, slope: float = 0) -> Self:
        """From each independent user's part in the error, and the `variance_slope`.

        That slope lengthens one side. It shortens the other only as far as the users' own parts
        are skewed too, for a tail that they lack cannot be the cause of a high estimate.
        """
        own = float(np.clip(_skew(influence), min(slope, 0), max(slope, 0)))
        slopes = (own, slope) if slope > 0 else (slope, own)
        return cls(float(value), norm(influence), max(freedom, 1), slopes)

    @classmethod
    def of_share(cls, value: float, size: float, ends: tuple[float, float] = (0, 1)) -> Self:
        """The mean of `size` outcomes, each at one of the two `ends`."""
        below, above = value - ends[0], ends[1] - value
        slope = (above - below) / size
        return cls(value, sqrt(below * above / size), inf, (slope, slope), 1 / size)

    def widened(self, error: float) -> Self:
        """With a further, independent error, whose size is known."""
        errors = np.array([self.error, error])
        freedom = satterthwaite(errors, np.array([self.freedom, inf]))
        return replace(self, error=norm(errors), freedom=freedom)

    def quantiles(self, chances: ArrayLike, n_intervals: float = 1) -> Floats:
        """For each chance, the bound that the truth is below with that confidence.

        From a level of a half up, the bounds are those that hold for `n_intervals` together.
        """
        side, tails = (
            np.sign(np.subtract(chances, 0.5)),
            np.minimum(chances, np.subtract(1, chances)),
        )
        tails = tails / (1 + (n_intervals - 1) * np.clip(2 - 4 * tails, 0, 1))
        z, t = ndtri(tails), stdtrit(self.freedom, tails)
        pull, scale = z * z * np.where(side < 0, *self.slopes) / 2, 1 + z * z * self.curvature
        return self.value + (pull + side * np.hypot(pull, t * np.sqrt(scale) * self.error)) / scale

    def bounds(self, level: float) -> tuple[float, float]:
        low, high = self.quantiles([(1 - level) / 2, (1 + level) / 2]).tolist()
        return low, high


def difference_bounds(first: Estimate, second: Estimate, level: float) -> tuple[float, float]:
    """Of two independent estimates: Welch's interval, or for shares Newcombe's."""
    gap, errors = first.value - second.value, np.array([first.error, second.error])
    if not (first.curvature or second.curvature):
        freedom = satterthwaite(errors, np.array([first.freedom, second.freedom]))
        return Estimate(gap, norm(errors), freedom).bounds(level)
    (a_low, a_high), (b_low, b_high) = first.bounds(level), second.bounds(level)
    below = hypot(first.value - a_low, b_high - second.value)
    return gap - below, gap + hypot(a_high - first.value, second.value - b_low)


def ratio_bounds(
    top: Estimate, bottom: Estimate, shared: float, level: float
) -> tuple[float, float]:
    """Of `top` over the size of `bottom`, by Fieller's theorem; infinite if `bottom` may be 0.

    `shared` is their `correlation`.
    """
    low, high = bottom.bounds(level)
    if low <= 0 <= high:
        return -inf, inf
    size, shared = abs(bottom.value), shared * copysign(1, bottom.value)
    ratio, found = top.value / size, []
    for side, bound in zip((-1, 1), top.bounds(level), strict=True):
        # The ratio's size is greatest where the bottom's is least.
        end = (min if side * bound > 0 else max)(abs(low), abs(high))
        up, down = abs(bound - top.value) / size, abs(end - size) / size
        centre, scale = ratio - shared * up * down, 1 - down**2
        if scale <= 0:  # the bottom is known only to within its own size
            found.append(bound / end)
        else:
            root = sqrt(max(centre**2 - scale * (ratio**2 - up**2), 0))
            found.append((centre + side * root) / scale)
    return found[0], found[1]


def simultaneous_level(level: float, n_intervals: int) -> float:
    """The level at which so many intervals all hold with the chance `level`, by Bonferroni."""
    return 1 - (1 - level) / max(n_intervals, 1)


def sequential_level(level: float, n_users: int, planned: int) -> float:
    """The level at which the intervals of all looks hold together, however many there are.

    This is the asymptotic confidence sequence of Waudby-Smith and others (2024), tuned to be
    narrowest at `planned` users.
    """
    evidence = -2 * log(1 - level)
    time = n_users / planned * (evidence + log(evidence + 1))
    radius = sqrt((1 + 1 / time) * (log(1 + time) + evidence))
    return min(1 - 2 * float(ndtr(-radius)), 1 - 1e-15)


def satterthwaite(errors: Floats, freedoms: Floats | float) -> float:
    """The degrees of freedom of a sum of squared errors, from those of each."""
    shares = errors / (norm(errors) or 1)
    shares *= shares
    total = float(np.einsum("i,i,i", shares, shares, np.broadcast_to(1 / freedoms, len(shares))))
    return 1 / total if total else inf


def variance_slope(weights: Floats, residuals: Floats) -> float:
    """How the variance of a weighted sum moves with its mean, if its terms are shaped alike.

    The shape is that of all the `residuals`, so a small arm is credited with the rare outcomes of
    a large one. Where two arms are of one size, their skews cancel and this is 0.
    """
    size = norm(weights) or 1
    # Each side's mean moves in proportion to its share of the variance.
    side = np.empty(len(weights))
    up, down = (
        (norm(clipped(weights, 0, out=side)) / size) ** 4 * size / (abs(side.sum()) or 1)
        for clipped in (np.maximum, np.minimum)
    )
    return size * float(up - down) * _skew(residuals)


def correlation(first: Floats, second: Floats) -> float:
    """Of two estimates, from each user's part in their errors."""
    return dot(first / (norm(first) or 1), second) / (norm(second) or 1)


def dot(first: Floats, second: Floats) -> float:
    """BLAS would leave its threads spinning, and its sum would depend on their number."""
    return float(np.einsum("i,i", first, second))


def norm(parts: Floats) -> float:
    """The root of the sum of squares, at any scale."""
    if 1e-200 < (squares := dot(parts, parts)) < 1e200:
        return sqrt(squares)
    scale = float(max(parts.max(initial=0), -parts.min(initial=0)))
    return scale and scale * sqrt(np.square(parts / scale).sum())


def _skew(parts: Floats) -> float:
    """The third moment over the second."""
    scale = norm(parts) or 1
    scaled = parts / scale
    return scale * float(np.einsum("i,i,i", scaled, scaled, scaled))
