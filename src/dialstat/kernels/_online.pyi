from typing_extensions import disjoint_base

from dialstat.kernels._checks import Floats
from dialstat.kernels._gaussians import Mixtures
from dialstat.kernels._layout import Chain
from dialstat.kernels._runtime import Buffers

@disjoint_base
class Online(Buffers):
    log_likelihood: float
    def __init__(self, chain: Chain, mixtures: Mixtures | None) -> None: ...
    def update(self, frame: Floats) -> Floats: ...
