from typing import Any

from numpy.typing import ArrayLike
from typing_extensions import disjoint_base

from dialstat._core.arrays import Floats
from dialstat.kernels.hmm.emissions._base import Emissions
from dialstat.kernels.hmm.inference._chain import Chain
from dialstat.kernels.runtime.buffers import Buffers

@disjoint_base
class Filter(Buffers):
    log_likelihood: float
    state: dict[str, Any]
    def __init__(
        self, chain: Chain, mixtures: Emissions | None = None, state: dict[str, Any] | None = None
    ) -> None: ...
    def update(self, frame: ArrayLike, covariates: ArrayLike | None = None) -> Floats: ...
