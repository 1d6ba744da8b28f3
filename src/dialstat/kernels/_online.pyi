from typing_extensions import disjoint_base

from dialstat.kernels._chains import Chain
from dialstat.kernels._checks import Floats
from dialstat.kernels._gaussians import Gaussians
from dialstat.kernels._runtime import Buffers

@disjoint_base
class Online(Buffers):
    log_likelihood: float
    def __init__(self, chain: Chain, gaussians: Gaussians | None) -> None: ...
    def update(self, frame: Floats) -> Floats: ...
