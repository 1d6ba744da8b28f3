"""Student's t in each state: a Gaussian with heavy tails, on which outliers have little pull."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dialstat._core.arrays import Floats, Indices
from dialstat._core.checks import numbers
from dialstat.hmm.emissions._family import Settings
from dialstat.hmm.emissions.gaussian import Gaussian
from dialstat.kernels import Mixtures, StudentMoments, Students


class Student(Gaussian):
    """One multivariate t a state, with the degrees of freedom given."""

    name, letters = "student", "mc"
    attributes = ("locations_", "scales_")
    priors = ("pooled_scales_",)
    words = "location", "squared scale", "joint scale"

    def __init__(self, settings: Settings, sizes: list[int]) -> None:
        super().__init__(settings, sizes)
        self.n_mix = 1

    def start(self, X: Floats, beliefs: Floats, rng: np.random.Generator) -> Mixtures:
        """Far values are drawn in first, as EM would need many steps to shake off their pull."""
        ordered = np.sort(X, axis=0)
        n_seen, columns = (ordered == ordered).sum(axis=0), np.arange(X.shape[1])
        low, high = ordered[n_seen // 20, columns], ordered[n_seen - 1 - n_seen // 20, columns]
        reach = np.where(high > low, 10 * (high - low), np.inf)
        return super().start(np.clip(X, low - reach, high + reach), beliefs, rng)

    def sample(self, emissions: Mixtures, states: Indices, rng: np.random.Generator) -> Floats:
        centres, dof = emissions.means[states, 0], self.settings.dof
        noise = super().sample(emissions, states, rng) - centres
        return centres + noise * np.sqrt(dof / rng.chisquare(dof, (len(states), 1)))

    def rows(self, statistics: StudentMoments) -> Floats:
        return statistics.rows

    def kernel(self, weights: Floats, means: Floats, covariances: Floats) -> Students:
        return Students(means[:, 0], covariances[:, 0], self.settings.dof)

    def arrays(self, attributes: Mapping[str, Any]) -> tuple[Floats, Floats, Floats]:
        means = numbers("locations_", attributes["locations_"], 2)[:, None]
        scales = numbers("scales_", attributes["scales_"], 1, 2, 3)
        scales = scales if 1 in self.type.tied_axes else scales[:, None]
        return np.ones(means.shape[:2]), means, self.type.expand(scales, means.shape)

    def compact(self, emissions: Mixtures) -> tuple[Floats, ...]:
        scales = self.type.compact(emissions.covariances)
        return emissions.means[:, 0], scales if 1 in self.type.tied_axes else scales[:, 0]

    def covariances(self, own: Floats, rows: Floats, statistics: StudentMoments) -> Floats:
        """The scatter is divided by the plain number of rows, not by their sum of precisions."""
        plain = rows - statistics.count + statistics.rows
        ratio = (rows / plain).reshape(-1, *[1] * (own.ndim - 1))
        return self.type.estimate(own * ratio, plain, self.floor)
