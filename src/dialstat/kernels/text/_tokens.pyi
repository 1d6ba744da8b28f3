from collections.abc import Callable, Iterable
from functools import cache
from typing import final

from numpy.typing import ArrayLike

from dialstat._core.arrays import Floats, Indices

UNSPACED: tuple[tuple[int, int], ...]
MARKS: tuple[tuple[int, int], ...]

@cache
def character_classes(n_bits: int) -> bytes: ...

@final
class Tokens:
    def __init__(self, texts: Iterable[str]) -> None: ...
    def __len__(self) -> int: ...
    @property
    def lengths(self) -> Indices: ...
    def words(self, text: int) -> list[str]: ...
    def overlaps(self, first: ArrayLike, second: ArrayLike) -> Floats: ...

UNSPACED: tuple[tuple[int, int], ...]
MARKS: tuple[tuple[int, int], ...]
character_classes: Callable[[int], bytes]
