from collections.abc import Iterable

from numpy.typing import ArrayLike
from typing_extensions import disjoint_base

from dialstat._core.arrays import Floats
from dialstat.kernels.hmm.emissions._base import Emissions

@disjoint_base
class Categoricals(Emissions):
    probabilities: list[Floats]
    def __init__(self, probabilities: Iterable[ArrayLike]) -> None: ...
