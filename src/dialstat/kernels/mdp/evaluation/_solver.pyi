from typing_extensions import disjoint_base

from dialstat._core.arrays import Floats
from dialstat.kernels.mdp.model._table import Table
from dialstat.kernels.runtime.buffers import Buffers

__pyx_capi__: dict[str, object]

@disjoint_base
class Solver(Buffers):
    def __init__(
        self, table: Table, discount: float, lanes: int, exact: bool, pooled: bool
    ) -> None: ...

def evaluate(table: Table, policy: Floats, discount: float, value: Floats) -> None: ...
