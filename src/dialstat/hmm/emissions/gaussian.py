"""A mixture of Gaussians in each state."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from scipy.special import softmax

from dialstat._core.arrays import Flags, Floats, Indices
from dialstat._core.checks import count, limit_cells, numbers, real
from dialstat.hmm._kmeans import kmeans, nearest, standard_units, standardised
from dialstat.hmm._parameters import BOUNDARY, Parameter, distribution, per_chance
from dialstat.hmm._sampling import sample_rows
from dialstat.hmm.emissions._covariances import covariance_type
from dialstat.hmm.emissions._family import Family, Settings, extrapolate
from dialstat.kernels import Mixtures, Moments, distributions, variance_floors

MAX_COMPONENTS = 10_000
FEW_ROWS = 5


class Gaussian(Family[Mixtures]):
    """Its prior counts the first start's pooled covariance as rows of every component."""

    name, letters = "gaussian", "mcw"
    attributes: tuple[str, ...] = ("weights_", "means_", "covars_")
    priors: tuple[str, ...] = ("pooled_covars_",)
    words = "mean", "variance", "covariance"  # in a summary

    def __init__(self, settings: Settings, sizes: list[int]) -> None:
        super().__init__(settings, sizes)
        self.n_mix, self.type = settings.n_mix, covariance_type(settings.covariance_type)
        self.prior_rows = settings.covariance_prior
        self.pooled: Floats | None = None

    def from_attributes(self, attributes: Mapping[str, Any]) -> Mixtures:
        return self.kernel(*self.arrays(attributes))

    def to_attributes(self, emissions: Mixtures) -> dict[str, Any]:
        prior = {self.priors[0]: self.pooled} if self.prior_rows else {}
        return dict(zip(self.attributes, self.compact(emissions), strict=True)) | prior

    def prepare(self, X: Floats, n_states: int, starts: bool) -> None:
        n_gaussians = n_states * count("n_mix", self.n_mix, 1, MAX_COMPONENTS)
        limit_cells("the covariances", 16 * n_gaussians * X.shape[1] ** (1 + self.type.full))
        real("covariance_prior", self.prior_rows)
        share = real("min_covar", self.settings.min_covar, 1e-12, 1e6)
        self.floor = variance_floors(X, share, grids=self.settings.grids)
        self.broad: dict[int, Mixtures] = {}

    def start(self, X: Floats, beliefs: Floats, rng: np.random.Generator) -> Mixtures:
        """One M-step, with a row of pooled data in each component so that none starts collapsed."""
        n_states = beliefs.shape[1]
        if self.n_mix > 1:
            beliefs = self._by_component(X, beliefs, rng)
        broad = self._broad(X, beliefs.shape[1])
        sums = broad.statistics(X, beliefs, n_threads=1)
        if self.pooled is None:
            _, own, rows = broad.estimates(sums)
            scatter = np.tensordot(rows, own, 2)
            self.pooled = (scatter + broad.covariances[0, 0]) / (rows.sum() + 1)
        means, covariances, rows = (
            part.reshape(n_states, self.n_mix, *part.shape[2:])
            for part in broad.estimates(sums, self.pooled, 1)
        )
        covariances = self.type.estimate(covariances, rows, self.floor)
        return self.kernel(distributions(rows), means, covariances)

    def restart(
        self,
        emissions: Mixtures,
        changed: Flags,
        X: Floats,
        beliefs: Floats,
        rng: np.random.Generator,
    ) -> Mixtures:
        """The other states keep their components, which a start would cluster anew."""
        if self.n_mix == 1 or 0 in self.type.tied_axes:
            return self.start(X, beliefs, rng)
        if not changed.any():
            return emissions
        new = self.start(X, beliefs[:, changed], rng)
        parts = emissions.weights.copy(), emissions.means.copy(), emissions.covariances.copy()
        for part, values in zip(parts, (new.weights, new.means, new.covariances), strict=True):
            part[changed] = values
        return self.kernel(*parts)

    def resume(self, attributes: Mapping[str, Any]) -> Mixtures:
        """Raised to the floor, so that the first step cannot lose."""
        weights, means, covariances = self.arrays(attributes)
        if means.shape[1:] != (self.n_mix, len(self.floor)):
            shape = (len(means), self.n_mix, len(self.floor))
            raise ValueError(f"warm_start needs means_ of shape {shape}, but it has {means.shape}")
        if "c" in self.settings.params:
            covariances = self.type.floored(covariances, self.floor)
        if self.prior_rows:
            self.pooled = attributes.get(self.priors[0], covariances.mean(axis=(0, 1)))
        return self.kernel(weights, means, covariances)

    def m_step(self, emissions: Mixtures, statistics: Moments) -> Mixtures:
        learned, moments = self.settings.params, statistics
        if "m" not in learned:
            moments = Moments(moments.count, np.zeros_like(moments.first), moments.second)
        prior = self.pooled if self.prior_rows else None
        means, covariances, rows = emissions.estimates(moments, prior, self.prior_rows)
        weights = emissions.weights
        if "w" in learned and self.n_mix > 1:
            weights = distributions(moments.count, weights)
        if "c" not in learned:
            return self.kernel(weights, means, emissions.covariances)
        return self.kernel(weights, means, self.covariances(covariances, rows, statistics))

    def extrapolated(self, before: Mixtures, after: Mixtures, share: float) -> Mixtures:
        weights, covariances = after.weights, after.covariances
        if self.n_mix > 1:
            weights = distributions(extrapolate(before.weights, weights, share))
        if after.full:
            covariances = covariances + share * (covariances - before.covariances)
        else:
            covariances = extrapolate(before.covariances, covariances, share)
        means = after.means + share * (after.means - before.means)
        return self.kernel(weights, means, self.type.floored(covariances, self.floor))

    def spurious(self, emissions: Mixtures, statistics: Moments) -> float:
        """What components of a few rows gain by being narrower than their state's main one.

        For a state of a few rows, that is the main one of all.
        """
        own, rows = emissions.covariances, statistics.count
        if rows.min() >= FEW_ROWS:
            return 0.0
        volumes = np.linalg.slogdet(own)[1] if emissions.full else np.log(own).sum(axis=2)
        main = volumes[np.arange(len(rows)), rows.argmax(axis=1)]
        main[rows.sum(axis=1) < FEW_ROWS] = volumes.flat[rows.argmax()]
        gains = (main[:, None] - volumes) / 2
        return float(((rows < FEW_ROWS) * rows * gains.clip(0)).sum())

    def components(self, emissions: Mixtures, X: Floats | None = None) -> Floats:
        if X is None:
            return emissions.weights
        if emissions.weights.shape[1] == 1:
            return super().components(emissions, X)
        weights, means, covariances = (
            part.reshape(-1, 1, *part.shape[2:])
            for part in (emissions.weights, emissions.means, emissions.covariances)
        )
        apart = Mixtures(np.ones_like(weights), means, covariances).log_density(X, n_threads=1)
        joint = apart.clip(-1e100) + np.log(weights.T.clip(1e-300))
        return softmax(joint.reshape(len(X), *emissions.weights.shape), axis=2)

    def log_prior(self, emissions: Mixtures) -> float:
        if not self.prior_rows or self.pooled is None:
            return 0.0
        own, copies = emissions.covariances, 1
        if 0 in self.type.tied_axes:
            own, copies = own[0, 0], emissions.weights.size
        if emissions.full:
            misfit = np.linalg.slogdet(own)[1].sum() + (np.linalg.inv(own) * self.pooled).sum()
        else:
            misfit = (np.log(own) + self.pooled / own).sum()
        return float(-self.prior_rows / 2 * copies * misfit)

    def renumbered(self, emissions: Mixtures, order: Indices) -> Mixtures:
        """Each state's components are sorted too, by their means in the first column."""
        own = order[:, None], emissions.means[order, :, 0].argsort(axis=1, kind="stable")
        return self.kernel(emissions.weights[own], emissions.means[own], emissions.covariances[own])

    def parameters(
        self, emissions: Mixtures, statistics: Moments, terms: list[list[str]]
    ) -> Iterator[Parameter]:
        weights, (n_states, n_mix, n_columns) = emissions.weights, emissions.means.shape
        states = [
            [f"{k}.{m}" if n_mix > 1 else str(k) for m in range(n_mix)] for k in range(n_states)
        ]
        for k in range(n_states if n_mix > 1 else 0):
            labels = [("weight", state, "") for state in states[k]]
            yield from distribution(
                labels, "w", "weights_", k * n_mix, weights[k], statistics.count[k]
            )
        own = emissions.covariances
        variances = own.diagonal(axis1=2, axis2=3) if emissions.full else own
        sds: Any = np.sqrt(variances)
        for cell, (k, m, d) in enumerate(np.ndindex(sds.shape)):
            label = self.words[0], states[k][m], terms[d][0]
            yield Parameter(label, "m", self.attributes[-2], cell, {cell: sds[k, m, d]})
        tied = self.type.tied_axes
        floored: Any = self.type.at_floor(own, self.floor).all(tied, keepdims=True)
        shape = floored.shape + (n_columns,) * emissions.full
        for cell, (k, m, d, *other) in enumerate(np.ndindex(shape)):
            if (e := other[0] if other else d) < d:
                continue
            state = "" if 0 in tied else str(k) if 1 in tied else states[k][m]
            term = "" if 2 in tied else terms[d][0] if d == e else f"{terms[d][0]}, {terms[e][0]}"
            mirror = cell + (e - d) * (n_columns - 1)
            yield Parameter(
                (self.words[1 + (d != e)], state, term),
                "c",
                self.attributes[-1],
                cell,
                dict.fromkeys([cell, mirror], sds[k, m, d] * sds[k, m, e]),
                "log" if d == e else "identity",
                BOUNDARY if floored[k, m, d] or floored[k, m, e] else "",
            )

    def gradient(self, emissions: Mixtures, statistics: Moments) -> dict[str, Floats]:
        own, rows = emissions.covariances, self.rows(statistics)[:, :, None]
        if emissions.full:
            inverse = np.linalg.inv(own)
            by_mean = (inverse @ statistics.first[..., None])[..., 0]
            by_covariance = inverse @ statistics.second @ inverse - rows[..., None] * inverse
        else:
            by_mean, by_covariance = statistics.first / own, (statistics.second / own - rows) / own
        by_weight = per_chance(statistics.count, emissions.weights)
        slopes = by_weight, by_mean, by_covariance.sum(self.type.tied_axes) / 2
        return dict(zip(self.attributes[::-1], slopes[::-1], strict=False))

    def rows(self, statistics: Any) -> Floats:
        """The expected number in each component."""
        return statistics.count

    def means(self, emissions: Mixtures) -> Floats:
        return np.einsum("km,kmd->kd", emissions.weights, emissions.means)

    def sample(self, emissions: Mixtures, states: Indices, rng: np.random.Generator) -> Floats:
        chosen = sample_rows(emissions.weights, states, rng)
        noise = rng.standard_normal((len(states), emissions.n_features))
        if not emissions.full:
            noise *= np.sqrt(emissions.covariances)[states, chosen]
        for k, m in np.ndindex(emissions.weights.shape) if emissions.full else []:
            rows = (states == k) & (chosen == m)
            noise[rows] = noise[rows] @ np.linalg.cholesky(emissions.covariances[k, m]).T
        return emissions.means[states, chosen] + noise

    def n_parameters(self, emissions: Mixtures) -> int:
        sizes = {
            "w": int(np.count_nonzero(emissions.weights)) - emissions.n_states,
            "m": emissions.means.size,
            "c": self.type.n_parameters(emissions.means.shape),
        }
        return sum(size for letter, size in sizes.items() if letter in self.settings.params)

    def kernel(self, weights: Floats, means: Floats, covariances: Floats) -> Mixtures:
        return Mixtures(weights, means, covariances)

    def arrays(self, attributes: Mapping[str, Any]) -> tuple[Floats, Floats, Floats]:
        """The attributes as `kernel` takes them."""
        means = numbers("means_", attributes["means_"], 3)
        return attributes["weights_"], means, self.type.expand(attributes["covars_"], means.shape)

    def compact(self, emissions: Mixtures) -> tuple[Floats, ...]:
        """Undo `arrays`."""
        return emissions.weights, emissions.means, self.type.compact(emissions.covariances)

    def covariances(self, own: Floats, rows: Floats, statistics: Any) -> Floats:
        """The M-step's, from each component's own and the weight behind it."""
        return self.type.estimate(own, rows, self.floor)

    def _broad(self, X: Floats, n: int) -> Mixtures:
        """Copies of one Gaussian over all the rows, about which a start sums its moments."""
        if n not in self.broad:
            origin, scale = standard_units(X)
            spread = np.diag(scale**2) if self.type.full else scale**2
            self.broad[n] = Mixtures(np.ones((n, 1)), [[origin]] * n, [[spread]] * n)
        return self.broad[n]

    def _by_component(self, X: Floats, beliefs: Floats, rng: np.random.Generator) -> Floats:
        """Share out each state's beliefs by clustering its rows, in ways that a search varies."""
        shared = np.zeros((*beliefs.shape, self.n_mix))
        for k, belief in enumerate(beliefs.T):
            if len(rows := np.flatnonzero(belief > 0.1)):
                points = standardised(X[rows])
                if self.pooled is None or rng.random() < 0.5:
                    parts = kmeans(points, self.n_mix, rng)
                else:
                    parts = nearest(points, points[rng.integers(len(rows), size=self.n_mix)])
                shared[rows, k, parts] = belief[rows]
        return shared.reshape(len(X), -1)
