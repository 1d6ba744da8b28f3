"""Independent negative-binomial counts in each state, for counts that vary more than Poisson's."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from scipy.special import xlogy

from dialstat._core.arrays import Floats, Indices
from dialstat.hmm._kmeans import standardised
from dialstat.hmm._parameters import FEWEST, Parameter, per_chance
from dialstat.hmm.emissions._counts import INERTIA, CountFamily, count_parameters
from dialstat.hmm.emissions._family import extrapolate
from dialstat.kernels import NegativeBinomials, NegativeBinomialSums

SIZES = 1e-6, 1e6  # the kernel's range


class NegativeBinomial(CountFamily[NegativeBinomials]):
    """Poisson draws whose rate varies from row to row, by a gamma distribution of shape `size`."""

    name = "negative_binomial"
    attributes = ("count_means_", "count_sizes_")

    def from_attributes(self, attributes: Mapping[str, Any]) -> NegativeBinomials:
        return NegativeBinomials(*(np.array(attributes[name]) for name in self.attributes))

    def to_attributes(self, emissions: NegativeBinomials) -> dict[str, Any]:
        return dict(zip(self.attributes, (emissions.means, emissions.sizes), strict=True))

    def embed(self, X: Floats, rng: np.random.Generator) -> Floats:
        return standardised(np.arcsinh(np.sqrt(X)))  # about the same spread at every mean

    def start(self, X: Floats, beliefs: Floats, rng: np.random.Generator) -> NegativeBinomials:
        """By moments, but never Poisson, near which the likelihood is too flat to leave soon."""
        means = self._first_means(X, beliefs)
        squares = (beliefs.T @ np.fmax(X, 0) ** 2 + self.pooled**2) / (beliefs.T @ (X >= 0) + 1)
        excess = np.maximum(squares - means**2 - means, means / 4)
        return NegativeBinomials(means, (means**2 / excess).clip(0.1, SIZES[1]))

    def m_step(
        self, emissions: NegativeBinomials, statistics: NegativeBinomialSums
    ) -> NegativeBinomials:
        """The best means, whatever the sizes; and one Newton step in each size's logarithm."""
        if "l" not in self.settings.params:
            return emissions
        sizes, seen, prior_rows = emissions.sizes, statistics.seen, self.prior_rows
        means = self._next_means(emissions.means, statistics.total, seen, prior_rows)
        # The first two derivatives by the size, and then by its logarithm.
        first, second = (seen + prior_rows) * _derivatives(means, sizes)
        first, second = first + statistics.digammas, second - statistics.trigammas
        if prior_rows:
            first, second = [first, second] - prior_rows * _derivatives(self.pooled, sizes)
        slope, curvature = sizes * first, sizes * first + sizes**2 * second
        # The slope's own size damps the step, which would overshoot where the curve is flat.
        step = slope / (np.maximum(-curvature, 0) + abs(slope) + INERTIA)
        return NegativeBinomials(means, (sizes * np.exp(step)).clip(*SIZES))

    def extrapolated(
        self, before: NegativeBinomials, after: NegativeBinomials, share: float
    ) -> NegativeBinomials:
        return NegativeBinomials(extrapolate(before.means, after.means, share), after.sizes)

    def smoothed(
        self, emissions: NegativeBinomials, statistics: NegativeBinomialSums, rows: float
    ) -> NegativeBinomials:
        means = self._smoothed_means(emissions.means, statistics.seen, rows)
        return NegativeBinomials(means, emissions.sizes)

    def log_prior(self, emissions: NegativeBinomials) -> float:
        """Minus half of the pseudo-rows' deviance, so that they favour no size in themselves."""
        if not self.prior_rows:
            return 0.0
        means, sizes, pooled = emissions.means, emissions.sizes, self.pooled
        widening = np.log1p((means - pooled) / (pooled + sizes))
        return self.prior_rows * (xlogy(pooled, means / pooled) - (pooled + sizes) * widening).sum()

    def parameters(
        self, emissions: NegativeBinomials, statistics: NegativeBinomialSums, terms: list[list[str]]
    ) -> Iterator[Parameter]:
        """A size is on the boundary if it adds under a hundredth to the Poisson variance."""
        means, sizes, never = emissions.means, emissions.sizes, statistics.total < FEWEST
        ends = never | (sizes > 100 * means) | (sizes < 2 * SIZES[0]) | (sizes > SIZES[1] / 2)
        yield from count_parameters("mean", "count_means_", means, never, terms)
        yield from count_parameters("size", "count_sizes_", sizes, ends, terms)

    def gradient(
        self, emissions: NegativeBinomials, statistics: NegativeBinomialSums
    ) -> dict[str, Floats]:
        means, sizes, seen = emissions.means, emissions.sizes, statistics.seen
        excess = (statistics.total - seen * means) / (sizes + means)
        by_size = statistics.digammas - seen * np.log1p(means / sizes) - excess
        return {"count_means_": per_chance(sizes * excess, means), "count_sizes_": by_size}

    def means(self, emissions: NegativeBinomials) -> Floats:
        return emissions.means

    def sample(
        self, emissions: NegativeBinomials, states: Indices, rng: np.random.Generator
    ) -> Floats:
        sizes = emissions.sizes[states]
        counts = rng.negative_binomial(sizes, sizes / (sizes + emissions.means[states]))
        return counts.astype(np.float64)


def _derivatives(means: Floats, sizes: Floats) -> Floats:
    """By the size, of a row's log-probability less its log-gammas, where rows average `means`."""
    return np.array([-np.log1p(means / sizes), means / (sizes * (sizes + means))])
