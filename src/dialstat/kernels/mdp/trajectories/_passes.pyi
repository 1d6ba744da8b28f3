import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from dialstat._core.arrays import Codes, Floats
from dialstat.kernels.mdp.model._tabular import TabularMDP

def returns_to_go(reward: Floats, turn: Codes, discount: Floats) -> Floats: ...
def td_errors(model: TabularMDP, values: Floats, discount: float) -> Floats: ...
def visits(
    model: TabularMDP, chance: Floats, start: Floats, discount: float, horizon: int
) -> Floats: ...
def history_counts(
    model: TabularMDP, turn: Codes, counted: NDArray[np.uint8]
) -> NDArray[np.uint8]: ...
def level_moments(
    model: TabularMDP,
    values: Floats,
    group: NDArray[np.uint8],
    levels: NDArray[np.uint8],
    shape: tuple[int, int, int],
) -> Floats: ...

@disjoint_base
class Expansion:
    def __init__(
        self,
        model: TabularMDP,
        turn: Codes,
        values: Floats,
        ratio: Floats,
        row_ratio: Floats,
        weight: Floats | None,
        discount: float,
    ) -> None: ...
    def by_user(self, user: Codes, n_users: int) -> Floats: ...
