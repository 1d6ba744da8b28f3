"""Independent categories, or flags, in each state."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from scipy.special import xlogy

from dialstat._core.arrays import Floats, Indices
from dialstat._core.checks import numbers, real, shaped
from dialstat.hmm._parameters import Parameter, distribution, per_chance
from dialstat.hmm._sampling import sample_rows
from dialstat.hmm.emissions._family import Family, extrapolate
from dialstat.kernels import Categoricals, distributions

MOST_AXES = 16  # in the embedding of one column


class Categorical(Family[Categoricals]):
    """Its prior gives every state rows that hold the column's overall shares."""

    name, letters, values = "categorical", "e", "categories"
    attributes = ("emissionprob_",)

    def from_attributes(self, attributes: Mapping[str, Any]) -> Categoricals:
        table = numbers("emissionprob_", attributes["emissionprob_"], 2)
        shaped("emissionprob_", table, (len(table), sum(self.sizes)))
        ends = np.cumsum(self.sizes).tolist()
        return Categoricals(
            table[:, end - size : end].copy() for size, end in zip(self.sizes, ends, strict=True)
        )

    def to_attributes(self, emissions: Categoricals) -> dict[str, Any]:
        return {"emissionprob_": self.means(emissions)}

    def prepare(self, X: Floats, n_states: int, starts: bool) -> None:
        self.prior_rows = real("discrete_prior", self.settings.discrete_prior)
        if self.prior_rows or starts:
            self.pooled = [distributions(n + 0.5) for n in self._counts(X, np.ones((len(X), 1)))]

    def embed(self, X: Floats, rng: np.random.Generator) -> Floats:
        """Corners of a simplex, or random points where there would be too many."""
        parts = []
        for codes, shares in zip(X.T, self.pooled, strict=True):
            n = shares.size
            points = np.eye(n) if n <= MOST_AXES else rng.normal(size=(n, MOST_AXES)) / 4
            points = np.vstack([points - shares @ points, np.zeros(points.shape[1])])
            parts.append(points[np.fmin(codes, n).astype(np.intp)])
        return np.hstack(parts)

    def start(self, X: Floats, beliefs: Floats, rng: np.random.Generator) -> Categoricals:
        """A tenth of each state follows the overall shares, as EM is slow to leave a zero."""
        return Categoricals(
            0.9 * distributions(counts + shares) + 0.1 * shares
            for counts, shares in zip(self._counts(X, beliefs), self.pooled, strict=True)
        )

    def m_step(self, emissions: Categoricals, statistics: list[Floats]) -> Categoricals:
        if "e" not in self.settings.params:
            return emissions
        return self._normalised(emissions, statistics, self.prior_rows)

    def extrapolated(self, before: Categoricals, after: Categoricals, share: float) -> Categoricals:
        tables = zip(before.probabilities, after.probabilities, strict=True)
        return Categoricals(distributions(extrapolate(*pair, share)) for pair in tables)

    def smoothed(
        self, emissions: Categoricals, statistics: list[Floats], rows: float
    ) -> Categoricals:
        counts = [
            table * own.sum(axis=1, keepdims=True)
            for table, own in zip(emissions.probabilities, statistics, strict=True)
        ]
        return self._normalised(emissions, counts, rows / len(counts) / emissions.n_states)

    def log_prior(self, emissions: Categoricals) -> float:
        if not self.prior_rows:
            return 0.0
        tables = self.means(emissions)
        return self.prior_rows * xlogy(np.hstack(self.pooled) * (tables > 0), tables).sum()

    def parameters(
        self, emissions: Categoricals, statistics: list[Floats], terms: list[list[str]]
    ) -> Iterator[Parameter]:
        cell = 0
        for k in range(emissions.n_states):
            for table, counts, names in zip(
                emissions.probabilities, statistics, terms, strict=True
            ):
                labels = [("probability", str(k), name) for name in names]
                yield from distribution(labels, "e", "emissionprob_", cell, table[k], counts[k])
                cell += len(names)

    def gradient(self, emissions: Categoricals, statistics: list[Floats]) -> dict[str, Floats]:
        return {"emissionprob_": per_chance(np.hstack(statistics), self.means(emissions))}

    def means(self, emissions: Categoricals) -> Floats:
        return np.hstack(emissions.probabilities)

    def sample(self, emissions: Categoricals, states: Indices, rng: np.random.Generator) -> Floats:
        drawn = [sample_rows(table, states, rng) for table in emissions.probabilities]
        return np.column_stack(drawn).astype(np.float64)

    def n_parameters(self, emissions: Categoricals) -> int:
        free = sum(np.count_nonzero(table) - len(table) for table in emissions.probabilities)
        return int(free) * ("e" in self.settings.params)

    def _counts(self, X: Floats, beliefs: Floats) -> list[Floats]:
        anywhere = Categoricals(np.full((beliefs.shape[1], n), 1 / n) for n in self.sizes)
        return anywhere.statistics(X, beliefs, n_threads=1)

    def _normalised(self, before: Categoricals, counts: list[Floats], rows: float) -> Categoricals:
        if rows:
            counts = [own + rows * shares for own, shares in zip(counts, self.pooled, strict=True)]
        return Categoricals(map(distributions, counts, before.probabilities))
