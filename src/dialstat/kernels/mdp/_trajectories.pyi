from typing_extensions import disjoint_base

from dialstat._core.arrays import Codes, Floats
from dialstat.kernels.mdp._tabular import TabularMDP

def returns_to_go(reward: Floats, turn: Codes, discount: Floats) -> Floats: ...
def td_errors(model: TabularMDP, values: Floats, discount: float) -> Floats: ...
def visits(
    model: TabularMDP, chance: Floats, start: Floats, discount: float, horizon: int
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
