"""What a method finds: draws of a value, from which any interval can be read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.special import ndtri

from dialstat._core.arrays import Floats
from dialstat._core.inference import Estimate
from dialstat.mdp.evaluation._interval import Interval, bounds

Quantiles = Callable[[Floats], Floats]


@dataclass(frozen=True, eq=False)
class Draws:
    """(draws,) or (draws, S) samples, and an estimate if that is not their median.

    Attributes
    ----------
    quantiles : the bounds for any chances, if they are known more exactly than the samples tell
    method : the method that ran, if another was asked for
    notes, exact, adjusted_for, added_to_state, assumed : as in `Interval`
    """

    samples: Floats
    estimate: Any = None
    quantiles: Quantiles | None = None
    method: str | None = None
    notes: tuple[str, ...] = ()
    exact: bool = False
    adjusted_for: tuple[str, ...] = ()
    added_to_state: tuple[str, ...] = ()
    assumed: float | None = None

    @classmethod
    def of(cls, estimate: Estimate, draws: int, contenders: float = 1) -> Self:
        """For the best of some `contenders`, the intervals are those that hold for them all."""
        quantiles = partial(estimate.quantiles, n_intervals=contenders)
        return cls(quantiles(evenly(draws)), estimate.value, quantiles)

    @classmethod
    def normal(cls, means: Floats, errors: Floats, draws: int) -> Self:
        return cls(means + np.outer(ndtri(evenly(draws)), errors), means)

    def interval(self, level: float, method: str, *, paired: bool) -> Interval:
        found = Interval.of(self.samples, level, self.method or method, self.estimate)
        if self.quantiles:
            low, high = self.quantiles(np.array([1 - level, 1 + level]) / 2).tolist()
            found = replace(found, estimate=float(self.estimate), low=low, high=high)
        shared = ("notes", "exact", "adjusted_for", "added_to_state", "assumed")
        return replace(found, paired=paired, **{name: getattr(self, name) for name in shared})

    def within(self, limits: Callable[[Floats], tuple[Any, Any]]) -> Self:
        """Kept between the least and the most that each chance's bound can be."""
        if (unlimited := self.quantiles) is None:
            return replace(self, samples=np.clip(self.samples, *limits(np.array(0.5))))

        def quantiles(chances: Floats) -> Floats:
            return np.clip(unlimited(chances), *limits(chances))

        estimate = np.clip(self.estimate, *limits(np.array(0.5)))
        samples = quantiles(evenly(len(self.samples)))
        return replace(self, samples=samples, estimate=estimate, quantiles=quantiles)


def evenly(draws: int) -> Floats:
    """Chances that stand for random ones, without their noise."""
    return (np.arange(draws) + 0.5) / draws


def hull(found: Sequence[Draws]) -> Draws:
    """The first, with draws whose every central interval holds those of all."""
    if len(found) == 1:
        return found[0]
    ordered = np.sort([draws.samples for draws in found], axis=1)
    half = ordered.shape[1] // 2
    samples = np.concatenate([ordered.min(axis=0)[:half], ordered.max(axis=0)[half:]])
    centres = [bounds(d.samples, 0)[1] if d.estimate is None else d.estimate for d in found]
    estimate = (np.min(centres, axis=0) + np.max(centres, axis=0)) / 2

    def quantiles(chances: Floats) -> Floats:
        each = np.array([draws.quantiles(chances) for draws in found if draws.quantiles])
        return np.where(chances < 0.5, each.min(axis=0), each.max(axis=0))

    return replace(
        found[0], samples=samples, estimate=estimate, quantiles=found[0].quantiles and quantiles
    )
