"""What the families of counts share."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from dialstat._core.arrays import Flags, Floats
from dialstat._core.checks import real
from dialstat.hmm._parameters import BOUNDARY, Parameter
from dialstat.hmm.emissions._family import E, Family
from dialstat.kernels import Poissons

INERTIA = 1e-12  # the weight of a state's last parameters, which thus stand if it gets no data


class CountFamily(Family[E]):
    """Its prior gives every state rows that hold the column's mean."""

    letters, values = "l", "counts"

    def prepare(self, X: Floats, n_states: int, starts: bool) -> None:
        self.prior_rows = real("discrete_prior", self.settings.discrete_prior)
        if self.prior_rows or starts:  # the kernel also names any value that is no count
            sums = Poissons(np.ones((1, X.shape[1]))).statistics(
                X, np.ones((len(X), 1)), n_threads=1
            )
            self.pooled = (sums.total[0] + 0.5) / (sums.seen[0] + 1)

    def n_parameters(self, emissions: E) -> int:
        each = len(self.attributes) * ("l" in self.settings.params)
        return each * emissions.n_states * emissions.n_features

    def _first_means(self, X: Floats, beliefs: Floats) -> Floats:
        return (beliefs.T @ np.fmax(X, 0) + self.pooled) / (beliefs.T @ (X >= 0) + 1)

    def _next_means(self, before: Floats, total: Floats, rows: Floats, prior_rows: float) -> Floats:
        if prior_rows:
            total, rows = total + prior_rows * self.pooled, rows + prior_rows
        return (total + INERTIA * before) / (rows + INERTIA)

    def _smoothed_means(self, means: Floats, seen: Floats, rows: float) -> Floats:
        drawn = self._next_means(means, means * seen, seen, rows / self.pooled.sum())
        return np.maximum(drawn, means)


def count_parameters(
    name: str,
    attribute: str,
    values: Floats,
    on_boundary: Flags,
    terms: list[list[str]],
    link: Literal["log", "logit"] = "log",
) -> Iterator[Parameter]:
    """Of an attribute with a value for each state and column."""
    changes = values * (1 - values) if link == "logit" else values
    for cell, (k, d) in enumerate(np.ndindex(values.shape)):
        label, note = (name, str(k), terms[d][0]), BOUNDARY if on_boundary[k, d] else ""
        yield Parameter(label, "l", attribute, cell, {cell: changes.item(cell)}, link, note)
