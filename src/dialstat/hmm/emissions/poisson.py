"""Independent Poisson counts in each state, with or without extra zeros."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from scipy.special import xlogy

from dialstat._core.arrays import Floats, Indices
from dialstat.hmm._kmeans import standardised
from dialstat.hmm._parameters import FEWEST, Parameter, per_chance
from dialstat.hmm.emissions._counts import INERTIA, CountFamily, count_parameters
from dialstat.hmm.emissions._family import extrapolate
from dialstat.kernels import CountSums, Poissons


class Poisson(CountFamily[Poissons]):
    name = "poisson"
    attributes: tuple[str, ...] = ("lambdas_",)

    def from_attributes(self, attributes: Mapping[str, Any]) -> Poissons:
        return Poissons(*(np.array(attributes[name]) for name in self.attributes))

    def to_attributes(self, emissions: Poissons) -> dict[str, Any]:
        return dict(zip(self.attributes, (emissions.rates, emissions.zero_inflation), strict=False))

    def embed(self, X: Floats, rng: np.random.Generator) -> Floats:
        return standardised(np.sqrt(X))  # which gives every rate about the same spread

    def start(self, X: Floats, beliefs: Floats, rng: np.random.Generator) -> Poissons:
        return Poissons(self._first_means(X, beliefs))

    def m_step(self, emissions: Poissons, statistics: CountSums) -> Poissons:
        if "l" not in self.settings.params:
            return emissions
        total, seen = statistics.total, statistics.seen
        return Poissons(self._next_means(emissions.rates, total, seen, self.prior_rows))

    def extrapolated(self, before: Poissons, after: Poissons, share: float) -> Poissons:
        return Poissons(extrapolate(before.rates, after.rates, share), after.zero_inflation)

    def smoothed(self, emissions: Poissons, statistics: CountSums, rows: float) -> Poissons:
        rates = self._smoothed_means(emissions.rates, statistics.seen, rows)
        return Poissons(rates, emissions.zero_inflation)

    def log_prior(self, emissions: Poissons) -> float:
        if not self.prior_rows:
            return 0.0
        return self.prior_rows * (xlogy(self.pooled, emissions.rates) - emissions.rates).sum()

    def parameters(
        self, emissions: Poissons, statistics: CountSums, terms: list[list[str]]
    ) -> Iterator[Parameter]:
        never = statistics.total < FEWEST
        return count_parameters("rate", self.attributes[0], emissions.rates, never, terms)

    def gradient(self, emissions: Poissons, statistics: CountSums) -> dict[str, Floats]:
        drawn = statistics.seen - _extra_zeros(emissions, statistics)
        return {self.attributes[0]: per_chance(statistics.total, emissions.rates) - drawn}

    def means(self, emissions: Poissons) -> Floats:
        return emissions.rates * (1 - emissions.zero_inflation)

    def sample(self, emissions: Poissons, states: Indices, rng: np.random.Generator) -> Floats:
        counts = rng.poisson(emissions.rates[states])
        return 1.0 * counts * (rng.random(counts.shape) >= emissions.zero_inflation[states])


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
        before, extra = emissions.zero_inflation, _extra_zeros(emissions, statistics)
        drawn = np.maximum(statistics.seen - extra, 0)
        rates = self._next_means(emissions.rates, statistics.total, drawn, self.prior_rows)
        inflation = (extra + INERTIA * before) / (statistics.seen + INERTIA)
        return Poissons(rates, np.minimum(inflation, 1 - INERTIA))

    def parameters(
        self, emissions: Poissons, statistics: CountSums, terms: list[list[str]]
    ) -> Iterator[Parameter]:
        yield from super().parameters(emissions, statistics, terms)
        extra, chances = _extra_zeros(emissions, statistics), emissions.zero_inflation
        ends = np.minimum(extra, statistics.total) < FEWEST
        yield from count_parameters(
            "zero inflation", "zero_inflation_", chances, ends, terms, "logit"
        )

    def gradient(self, emissions: Poissons, statistics: CountSums) -> dict[str, Floats]:
        extra, chances = _extra_zeros(emissions, statistics), emissions.zero_inflation
        slopes = per_chance(extra, chances) - per_chance(statistics.seen - extra, 1 - chances)
        return super().gradient(emissions, statistics) | {"zero_inflation_": slopes}


def _extra_zeros(emissions: Poissons, statistics: CountSums) -> Floats:
    """The expected number of zeros that were no Poisson draws."""
    chances = emissions.zero_inflation
    any_zero = chances + (1 - chances) * np.exp(-emissions.rates)
    return statistics.zeros * chances / np.maximum(any_zero, 1e-300)
