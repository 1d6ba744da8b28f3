"""Several families side by side, independent given the state."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from dialstat import kernels
from dialstat._core.arrays import Flags, Floats, Indices
from dialstat.hmm._parameters import Parameter
from dialstat.hmm.emissions._family import Family


class Product(Family[kernels.Product]):
    """Each family takes the next of the columns."""

    def __init__(self, families: list[Family[Any]]) -> None:
        super().__init__(families[0].settings, [n for family in families for n in family.sizes])
        self.families = families
        self.values = "numbers" if any(x.values == "numbers" for x in families) else "counts"
        self.attributes = tuple(name for family in families for name in family.attributes)
        self.priors = tuple(name for family in families for name in family.priors)

    def from_attributes(self, attributes: Mapping[str, Any]) -> kernels.Product:
        return kernels.Product(family.from_attributes(attributes) for family in self.families)

    def to_attributes(self, emissions: kernels.Product) -> dict[str, Any]:
        found = [family.to_attributes(part) for family, part in self._parts(emissions)]
        return {name: value for own in found for name, value in own.items()}

    def prepare(self, X: Floats, n_states: int, starts: bool) -> None:
        for family, own in self._columns(X):
            family.prepare(own, n_states, starts)

    def embed(self, X: Floats, rng: np.random.Generator) -> Floats:
        return np.hstack([family.embed(own, rng) for family, own in self._columns(X)])

    def start(self, X: Floats, beliefs: Floats, rng: np.random.Generator) -> kernels.Product:
        return kernels.Product(family.start(own, beliefs, rng) for family, own in self._columns(X))

    def restart(
        self,
        emissions: kernels.Product,
        changed: Flags,
        X: Floats,
        beliefs: Floats,
        rng: np.random.Generator,
    ) -> kernels.Product:
        return kernels.Product(
            family.restart(part, changed, own, beliefs, rng)
            for (family, own), part in zip(self._columns(X), emissions.parts, strict=True)
        )

    def resume(self, attributes: Mapping[str, Any]) -> kernels.Product:
        return kernels.Product(family.resume(attributes) for family in self.families)

    def m_step(self, emissions: kernels.Product, statistics: list[Any]) -> kernels.Product:
        parts = self._parts(emissions, statistics)
        return kernels.Product(family.m_step(part, own) for family, part, own in parts)

    def extrapolated(
        self, before: kernels.Product, after: kernels.Product, share: float
    ) -> kernels.Product:
        parts = self._parts(before, after.parts)
        return kernels.Product(family.extrapolated(*pair, share) for family, *pair in parts)

    def smoothed(
        self, emissions: kernels.Product, statistics: list[Any], rows: float
    ) -> kernels.Product:
        parts = self._parts(emissions, statistics)
        return kernels.Product(family.smoothed(part, own, rows) for family, part, own in parts)

    def spurious(self, emissions: kernels.Product, statistics: list[Any]) -> float:
        return sum(each.spurious(*rest) for each, *rest in self._parts(emissions, statistics))

    def components(self, emissions: kernels.Product, X: Floats | None = None) -> Floats:
        columns = [None] * len(self.families) if X is None else [x for _, x in self._columns(X)]
        parts = self._parts(emissions, columns)
        return np.concatenate([each.components(*rest) for each, *rest in parts], axis=-1)

    def log_prior(self, emissions: kernels.Product) -> float:
        return sum(family.log_prior(part) for family, part in self._parts(emissions))

    def renumbered(self, emissions: kernels.Product, order: Indices) -> kernels.Product:
        return kernels.Product(
            each.renumbered(part, order) for each, part in self._parts(emissions)
        )

    def parameters(
        self, emissions: kernels.Product, statistics: list[Any], terms: list[list[str]]
    ) -> Iterator[Parameter]:
        names = iter(terms)
        for family, part, own in self._parts(emissions, statistics):
            yield from family.parameters(part, own, [next(names) for _ in family.sizes])

    def gradient(self, emissions: kernels.Product, statistics: list[Any]) -> dict[str, Floats]:
        found = [each.gradient(*rest) for each, *rest in self._parts(emissions, statistics)]
        return {name: value for own in found for name, value in own.items()}

    def means(self, emissions: kernels.Product) -> Floats:
        return np.hstack([family.means(part) for family, part in self._parts(emissions)])

    def sample(
        self, emissions: kernels.Product, states: Indices, rng: np.random.Generator
    ) -> Floats:
        return np.hstack([each.sample(part, states, rng) for each, part in self._parts(emissions)])

    def n_parameters(self, emissions: kernels.Product) -> int:
        return sum(family.n_parameters(part) for family, part in self._parts(emissions))

    def _parts(self, emissions: kernels.Product, *others: Iterable[Any]) -> Iterator[Any]:
        return zip(self.families, emissions.parts, *others, strict=True)

    def _columns(self, X: Floats) -> Iterator[tuple[Family[Any], Floats]]:
        ends = np.cumsum([len(family.sizes) for family in self.families])
        return zip(self.families, np.split(X, ends[:-1], axis=1), strict=True)
