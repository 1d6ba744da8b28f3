"""Independent Poisson counts in each state, with or without extra zeros."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import xlogy

from dialstat._core.arrays import Floats, Indices
from dialstat._core.checks import real
from dialstat.hmm._kmeans import standardised
from dialstat.hmm.emissions._family import Family, onward
from dialstat.kernels import CountSums, Poissons

INERTIA = 1e-12  # the weight of a state's last parameters, which thus stand if it gets no data


class Poisson(Family[Poissons]):
    """Its prior gives every state rows that hold the column's mean."""

    name, letters, values = "poisson", "l", "counts"
    attributes: tuple[str, ...] = ("lambdas_",)

    def from_attributes(self, attributes: Mapping[str, Any]) -> Poissons:
        return Poissons(*(np.array(attributes[name]) for name in self.attributes))

    def to_attributes(self, emissions: Poissons) -> dict[str, Any]:
        return dict(zip(self.attributes, (emissions.rates, emissions.zero_inflation), strict=False))

    def prepare(self, X: Floats, n_states: int, starts: bool) -> None:
        self.prior_rows = real("discrete_prior", self.settings.discrete_prior)
        if self.prior_rows or starts:  # the kernel also names any value that is no count
            sums = Poissons(np.ones((1, X.shape[1]))).statistics(
                X, np.ones((len(X), 1)), n_threads=1
            )
            self.pooled = (sums.total[0] + 0.5) / (sums.seen[0] + 1)

    def embed(self, X: Floats, rng: np.random.Generator) -> Floats:
        return standardised(np.sqrt(X))  # which gives every rate about the same spread

    def start(self, X: Floats, beliefs: Floats, rng: np.random.Generator) -> Poissons:
        return Poissons((beliefs.T @ np.fmax(X, 0) + self.pooled) / (beliefs.T @ (X >= 0) + 1))

    def m_step(self, emissions: Poissons, statistics: CountSums) -> Poissons:
        if "l" not in self.settings.params:
            return emissions
        return Poissons(self._rates(emissions, statistics.total, statistics.seen, self.prior_rows))

    def extrapolated(self, before: Poissons, after: Poissons, share: float) -> Poissons:
        return Poissons(onward(before.rates, after.rates, share), after.zero_inflation)

    def smoothed(self, emissions: Poissons, statistics: CountSums, rows: float) -> Poissons:
        seen = statistics.seen
        rates = self._rates(emissions, emissions.rates * seen, seen, rows / self.pooled.sum())
        return Poissons(np.maximum(rates, emissions.rates), emissions.zero_inflation)

    def log_prior(self, emissions: Poissons) -> float:
        if not self.prior_rows:
            return 0.0
        return self.prior_rows * (xlogy(self.pooled, emissions.rates) - emissions.rates).sum()

    def means(self, emissions: Poissons) -> Floats:
        return emissions.rates * (1 - emissions.zero_inflation)

    def sample(self, emissions: Poissons, states: Indices, rng: np.random.Generator) -> Floats:
        counts = rng.poisson(emissions.rates[states])
        return 1.0 * counts * (rng.random(counts.shape) >= emissions.zero_inflation[states])

    def n_parameters(self, emissions: Poissons) -> int:
        return len(self.attributes) * emissions.rates.size * ("l" in self.settings.params)

    def _rates(self, emissions: Poissons, total: Floats, rows: Floats, prior_rows: float) -> Floats:
        if prior_rows:
            total, rows = total + prior_rows * self.pooled, rows + prior_rows
        return (total + INERTIA * emissions.rates) / (rows + INERTIA)


class ZeroInflatedPoisson(Poisson):
    """Each value is an extra zero with some probability, and otherwise a Poisson draw."""

    name = "zero_inflated_poisson"
    attributes = ("inflated_lambdas_", "zero_inflation_")

    def start(self, X: Floats, beliefs: Floats, rng: np.random.Generator) -> Poissons:
        zeros = (beliefs.T @ (X == 0) + 0.5) / (beliefs.T @ (X >= 0) + 1)
        return Poissons(super().start(X, beliefs, rng).rates / (1 - zeros / 2), zeros / 2)

    def m_step(self, emissions: Poissons, statistics: CountSums) -> Poissons:
        if "l" not in self.settings.params:
            return emissions
        before = emissions.zero_inflation
        any_zero = before + (1 - before) * np.exp(-emissions.rates)
        extra = statistics.zeros * before / np.maximum(any_zero, 1e-300)
        drawn = np.maximum(statistics.seen - extra, 0)
        rates = self._rates(emissions, statistics.total, drawn, self.prior_rows)
        inflation = (extra + INERTIA * before) / (statistics.seen + INERTIA)
        return Poissons(rates, np.minimum(inflation, 1 - INERTIA))
