from numpy.typing import ArrayLike
from typing_extensions import disjoint_base

from dialstat._core.arrays import Floats
from dialstat.kernels.runtime.buffers import Buffers

@disjoint_base
class Chain:
    start: Floats
    transitions: Floats
    label_start: Floats | None
    label_transitions: Floats | None
    n_labels: int
    n_states: int
    def __init__(
        self,
        start: ArrayLike,
        transitions: ArrayLike,
        label_start: ArrayLike | None = None,
        label_transitions: ArrayLike | None = None,
    ) -> None: ...

@disjoint_base
class Layout(Buffers):
    def __init__(self, chain: Chain, mode: int) -> None: ...
