import numpy as np
from numpy.typing import NDArray

from dialstat._core.arrays import Codes, Floats
from dialstat.kernels.mdp.model._table import Table

def dirichlet(
    shape: Floats,
    groups: Codes,
    cell: NDArray[np.intp],
    key: NDArray[np.uint64],
    out: Floats,
    n_threads: int | None,
) -> None: ...
def given_values(
    table: Table,
    weights: Floats,
    policies: Floats,
    discount: float,
    out: Floats,
    n_threads: int | None,
) -> None: ...
def sampled_values(
    table: Table,
    user: Codes | None,
    n_users: int,
    key: NDArray[np.uint64],
    policies: Floats,
    discount: float,
    start: Floats | None,
    pooled: bool,
    out: Floats,
    n_threads: int | None,
) -> None: ...
