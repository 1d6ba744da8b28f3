from collections.abc import Callable, Iterable
from typing import Self, final

from numpy.typing import ArrayLike

from dialstat._core.arrays import Floats, Indices

@final
class Tokens:
    def __new__(cls, texts: Iterable[str]) -> Self: ...
    def __len__(self) -> int: ...
    @property
    def lengths(self) -> Indices: ...
    def words(self, text: int) -> list[str]: ...
    def overlaps(self, first: ArrayLike, second: ArrayLike) -> Floats: ...

UNSPACED: tuple[tuple[int, int], ...]
MARKS: tuple[tuple[int, int], ...]
character_classes: Callable[[int], bytes]
