import numpy as np
from numpy.typing import NDArray

from dialstat._core.arrays import Codes, Floats
from dialstat.kernels.mdp.model._table import Table

def optimal_policy(table: Table, discount: float) -> tuple[Codes, Floats, str, str, int]: ...
def follows_held_out(
    table: Table,
    discount: float,
    user: Codes,
    folds: Codes,
    n_folds: int,
    n_threads: int | None,
) -> NDArray[np.uint8]: ...
