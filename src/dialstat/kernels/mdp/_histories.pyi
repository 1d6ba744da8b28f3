import numpy as np
from numpy.typing import NDArray

from dialstat._core.arrays import Codes, Floats
from dialstat.kernels.mdp._tabular import TabularMDP

def counts(model: TabularMDP, turn: Codes, counted: NDArray[np.uint8]) -> NDArray[np.uint8]: ...
def moments(
    model: TabularMDP,
    values: Floats,
    group: NDArray[np.uint8],
    levels: NDArray[np.uint8],
    shape: tuple[int, int, int],
) -> Floats: ...
