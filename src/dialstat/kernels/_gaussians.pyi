import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from dialstat.kernels._checks import Floats
from dialstat.kernels._runtime import Buffers

@disjoint_base
class Gaussians(Buffers):
    n_states: int
    n_mix: int
    n_features: int
    def __init__(self, weights: Floats, means: Floats, covariances: Floats, full: bool) -> None: ...
    def unpack(self, moments: Floats) -> tuple[Floats, Floats, Floats]: ...

@disjoint_base
class Emitter(Buffers):
    def __init__(self, gaussians: Gaussians | None, n_states: int, most_frames: int) -> None: ...

def positive_definite(matrices: Floats) -> NDArray[np.bool_]: ...
def log_densities(gaussians: Gaussians, frames: Floats, n_threads: int | None) -> Floats: ...
def moments(
    gaussians: Gaussians, frames: Floats, beliefs: Floats, n_threads: int | None
) -> tuple[Floats, Floats, Floats]: ...
