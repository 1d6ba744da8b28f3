from numpy.typing import ArrayLike
from typing_extensions import disjoint_base

from dialstat._core.arrays import Floats
from dialstat.kernels.hmm.inference._chain import Chain
from dialstat.kernels.runtime.buffers import Buffers

@disjoint_base
class LogitChain(Chain):
    coefficients: Floats
    covariates: Floats | None
    def __init__(
        self,
        start: ArrayLike,
        transitions: ArrayLike,
        coefficients: ArrayLike,
        covariates: ArrayLike | None = None,
    ) -> None: ...
    def given(self, covariates: ArrayLike) -> LogitChain: ...
    def probabilities(self) -> Floats: ...

@disjoint_base
class RowChain(Buffers):
    def __init__(self, source: LogitChain, capacity: int, counts: bool = False) -> None: ...
