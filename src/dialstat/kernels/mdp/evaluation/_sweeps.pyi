from typing import final

from dialstat._core.arrays import Codes, Floats
from dialstat.kernels.mdp.model._table import Table
from dialstat.kernels.runtime.buffers import Buffers

@final
class Sweeps(Buffers):
    def __init__(self, table: Table, discount: float, method: int) -> None: ...

def try_to_evaluate(table: Table, action: Codes, discount: float, value: Floats) -> bool: ...
