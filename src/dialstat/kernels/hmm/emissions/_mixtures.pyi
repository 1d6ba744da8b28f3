from numpy.typing import ArrayLike
from typing_extensions import disjoint_base

from dialstat._core.arrays import Floats
from dialstat.kernels.hmm._results import Moments
from dialstat.kernels.hmm.emissions._base import Emissions

@disjoint_base
class Mixtures(Emissions):
    weights: Floats
    means: Floats
    covariances: Floats
    full: bool
    n_mix: int
    def __init__(self, weights: ArrayLike, means: ArrayLike, covariances: ArrayLike) -> None: ...
    def estimates(
        self, moments: Moments, prior_covariance: ArrayLike | None = None, prior_weight: float = 0.0
    ) -> tuple[Floats, Floats, Floats]: ...

@disjoint_base
class Students(Mixtures):
    dof: float
    def __init__(self, locations: ArrayLike, scales: ArrayLike, dof: float) -> None: ...
