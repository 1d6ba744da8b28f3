from dialstat._core.arrays import Codes, Floats
from dialstat.kernels.mdp._table import Table

def try_sweeps(
    table: Table, action: Codes, discount: float, value: Floats, n_threads: int
) -> bool: ...
def solve(table: Table, policy: Floats, discount: float, value: Floats) -> None: ...
