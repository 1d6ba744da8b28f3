from collections.abc import Iterable
from typing import Self, final

from numpy.typing import ArrayLike

from dialstat.kernels.text._sparse import SparseRows
from dialstat.kernels.text._tokens import Tokens

def count_terms(
    tokens: Tokens, groups: ArrayLike, *, min_uses: int = 1, min_groups: int = 1
) -> dict[str, int]: ...

@final
class Vocabulary:
    def __new__(cls, terms: Iterable[str]) -> Self: ...
    def find(
        self,
        tokens: Tokens,
        start: int = 0,
        stop: int | None = None,
        *,
        n_threads: int | None = None,
    ) -> SparseRows: ...
