from numpy.typing import ArrayLike
from typing_extensions import disjoint_base

from dialstat.kernels._gaussians import Mixtures
from dialstat.kernels._layout import Chain
from dialstat.kernels._runtime import Buffers

__pyx_capi__: dict[str, object]

@disjoint_base
class Call(Buffers):
    def __init__(
        self,
        chain: Chain,
        X: ArrayLike,
        lengths: ArrayLike | None,
        labels: ArrayLike | None,
        mixtures: Mixtures | None,
        n_threads: int | None,
    ) -> None: ...
