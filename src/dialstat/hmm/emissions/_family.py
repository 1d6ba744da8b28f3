"""All that the estimators and Baum-Welch know of the emissions."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from dialstat._core.arrays import Flags, Floats, Indices
from dialstat.hmm._kmeans import standardised
from dialstat.hmm._parameters import Parameter
from dialstat.kernels import Emissions

E = TypeVar("E", bound=Emissions)
FAMILIES: "dict[str, type[Family[Any]]]" = {}


@dataclass(slots=True)
class Settings:
    """The estimator's options that concern emissions. Each family reads and checks its own."""

    n_mix: int
    covariance_type: str
    min_covar: float
    covariance_prior: float
    discrete_prior: float
    dof: float
    params: str
    grids: bool = True  # whether values on a grid get a floor of their own


class Family(ABC, Generic[E]):
    """A kind of distribution for some columns in each state. A subclass with a `name` is on offer.

    Its parameters travel apart from it: as an `E`, the kernel that finds densities and sufficient
    statistics, and on a fitted estimator as the arrays that `attributes` names.

    Parameters
    ----------
    settings : Settings
    sizes : list of int
        Each column's number of categories, which reach the family as codes; 0 for numbers.
    """

    name: ClassVar[str]
    attributes: tuple[str, ...]
    priors: tuple[str, ...] = ()  # further attributes, which only a warm start reads
    letters: ClassVar[str] = ""  # of `params`, for the parameters that can be held fixed
    values: str = "numbers"  # or "counts", or "categories"

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "name" in vars(cls):
            FAMILIES[cls.name] = cls

    def __init__(self, settings: Settings, sizes: list[int]) -> None:
        self.settings, self.sizes = settings, sizes

    @abstractmethod
    def from_attributes(self, attributes: Mapping[str, Any]) -> E: ...

    @abstractmethod
    def to_attributes(self, emissions: E) -> dict[str, Any]: ...

    def prepare(self, X: Floats, n_states: int, starts: bool) -> None:
        """Check the settings, and take what a fit holds constant from the training rows.

        `starts` is False for a warm start, which needs nothing that only `start` does.
        """

    def embed(self, X: Floats, rng: np.random.Generator) -> Floats:
        """The rows as points with no NaN, of which near ones are likely to share a state."""
        return standardised(X)

    @abstractmethod
    def start(self, X: Floats, beliefs: Floats, rng: np.random.Generator) -> E:
        """Parameters from (T, K) guesses at the rows' states. Some states may have no row."""

    def restart(
        self, emissions: E, changed: Flags, X: Floats, beliefs: Floats, rng: np.random.Generator
    ) -> E:
        """As `start`, where only some states have other rows than under `emissions`."""
        return self.start(X, beliefs, rng)

    def resume(self, attributes: Mapping[str, Any]) -> E:
        """The parameters from which a warm start goes on."""
        return self.from_attributes(attributes)

    @abstractmethod
    def m_step(self, emissions: E, statistics: Any) -> E:
        """The best parameters, given the statistics that were expected under these."""

    def extrapolated(self, before: E, after: E, share: float) -> E:
        """Go on past `after`, by a share of the way from `before`. This only saves steps."""
        return after

    def smoothed(self, emissions: E, statistics: Any, rows: float) -> E:
        """Leave no value next to impossible for being unseen, with `rows` pseudo-rows in all."""
        return emissions

    def spurious(self, emissions: E, statistics: Any) -> float:
        """Log-likelihood that a search should not count, as it comes of fitting single rows."""
        return 0.0

    def components(self, emissions: E, X: Floats | None = None) -> Floats:
        """Each component's share of its state, (K, M); or of each row's weight there, (T, K, M)."""
        return np.ones((*([] if X is None else [len(X)]), emissions.n_states, 1))

    def log_prior(self, emissions: E) -> float:
        return 0.0

    def renumbered(self, emissions: E, order: Indices) -> E:
        """State k becomes the one that was `order[k]`."""
        attributes = self.to_attributes(emissions)
        return self.from_attributes({name: attributes[name][order] for name in self.attributes})

    def parameters(
        self, emissions: E, statistics: Any, terms: list[list[str]]
    ) -> Iterator[Parameter]:
        """For `summary`. `terms` has each column's name, or the names of its categories."""
        raise NotImplementedError(f"the family {self.name!r} has no standard errors")

    def gradient(self, emissions: E, statistics: Any) -> dict[str, Floats]:
        """For `summary`: of the expected log-likelihood, by each cell of each attribute."""
        raise NotImplementedError(f"the family {self.name!r} has no standard errors")

    @abstractmethod
    def means(self, emissions: E) -> Floats:
        """Each state's expected row, with a probability for each category."""

    @abstractmethod
    def sample(self, emissions: E, states: Indices, rng: np.random.Generator) -> Floats: ...

    @abstractmethod
    def n_parameters(self, emissions: E) -> int:
        """Those that are learned."""


def extrapolate(before: Floats, after: Floats, share: float) -> Floats:
    """Extrapolate values that must stay positive."""
    return np.maximum(after + share * (after - before), after / 4)
