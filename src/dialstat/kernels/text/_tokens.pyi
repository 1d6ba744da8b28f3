from collections.abc import Iterable
from typing import Self, final

from numpy.typing import ArrayLike

from dialstat._core.arrays import Codes, Floats, Indices

@final
class Tokens:
    def __new__(cls, texts: Iterable[str], *, n_threads: int | None = None) -> Self: ...
    def __len__(self) -> int: ...
    @property
    def lengths(self) -> Indices: ...
    def words(self, text: int) -> list[str]: ...
    def repeats(
        self,
        start: int,
        turns: ArrayLike,
        window: int,
        n_earlier: int = 0,
        *,
        n_threads: int | None = None,
    ) -> tuple[Indices, Floats]: ...
    def measures(
        self, turns: ArrayLike, n_columns: int, *, n_threads: int | None = None
    ) -> Floats: ...

def count_terms(
    tokens: Tokens, groups: ArrayLike, *, min_uses: int = 1, min_groups: int = 1
) -> dict[str, int]: ...

@final
class Vocabulary:
    def __new__(cls, terms: Iterable[str]) -> Self: ...
    def __len__(self) -> int: ...
    def find(
        self,
        tokens: Tokens,
        start: int = 0,
        stop: int | None = None,
        *,
        n_threads: int | None = None,
    ) -> tuple[Codes, Indices]: ...
