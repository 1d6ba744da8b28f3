from collections.abc import Iterable
from typing import Any

from numpy.typing import ArrayLike
from typing_extensions import disjoint_base

from dialstat._core.arrays import Floats
from dialstat.kernels.runtime.buffers import Buffers

@disjoint_base
class Emissions(Buffers):
    n_states: int
    n_features: int
    def log_density(self, X: ArrayLike, *, n_threads: int | None = None) -> Floats: ...
    def statistics(
        self, X: ArrayLike, beliefs: ArrayLike, *, n_threads: int | None = None
    ) -> Any: ...

@disjoint_base
class Tiles(Buffers):
    def __init__(
        self, emissions: Emissions, n_states: int, most_frames: int, least: int = 32
    ) -> None: ...

@disjoint_base
class Product(Emissions):
    parts: tuple[Emissions, ...]
    def __init__(self, parts: Iterable[Emissions]) -> None: ...
