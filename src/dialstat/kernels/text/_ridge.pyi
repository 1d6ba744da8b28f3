from typing import Any, Self, final

from numpy.typing import ArrayLike

from dialstat._core.arrays import Floats

@final
class Ridge:
    def __new__(
        cls, X: Any, targets: ArrayLike, weights: ArrayLike, folds: ArrayLike, variances: ArrayLike
    ) -> Self: ...
    def solve(
        self,
        penalty: float,
        *,
        tolerance: float = 1e-6,
        max_passes: int = 1000,
        n_threads: int | None = None,
    ) -> tuple[Floats, Floats, Floats]: ...
