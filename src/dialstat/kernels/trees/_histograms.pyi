import numpy as np
from numpy.typing import NDArray

from dialstat._core.arrays import Codes, Floats

def search(
    bins: NDArray[np.uint8],
    leads: Floats,
    sizes: Codes,
    starts: Codes,
    first: Codes,
    end: Codes,
    n_threads: int | None,
) -> tuple[Floats, Codes, Floats]: ...
