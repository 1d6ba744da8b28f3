from typing import Any

from numpy.typing import NDArray

from dialstat.kernels._checks import Floats
from dialstat.kernels._gaussians import Mixtures
from dialstat.kernels._mixtures import Moments

def total(values: Floats) -> float: ...
def distributions(counts: NDArray[Any], allowed: NDArray[Any] | None = None) -> Floats: ...
def recentred(
    mixtures: Mixtures, moments: Moments, prior_covariance: Floats | None, prior_weight: float
) -> tuple[Floats, Floats, Floats]: ...
def quartile_variances(ordered: Floats) -> tuple[Floats, list[int]]: ...
