from numpy.typing import ArrayLike
from typing_extensions import disjoint_base

from dialstat._core.arrays import Floats
from dialstat.kernels.hmm.emissions._base import Emissions

@disjoint_base
class Poissons(Emissions):
    rates: Floats
    zero_inflation: Floats
    def __init__(self, rates: ArrayLike, zero_inflation: ArrayLike | None = None) -> None: ...

@disjoint_base
class NegativeBinomials(Emissions):
    means: Floats
    sizes: Floats
    def __init__(self, means: ArrayLike, sizes: ArrayLike) -> None: ...
