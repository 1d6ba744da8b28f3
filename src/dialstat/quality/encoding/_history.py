"""The earlier exchanges of a dialogue, as a rating depends on them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dialstat._core.arrays import Floats, Indices
from dialstat.kernels.text import History

BLOCK = 1024  # rows whose work arrays stay in cache


class Past(NamedTuple):
    """The earlier exchanges of a live dialogue."""

    turn: int = 0
    texts: Sequence[Sequence[str]] = ()  # of each of the last exchanges
    recent: Floats | None = None  # the rows that are still in the widest window
    total: Floats | None = None


def levels(history: History, rows: Indices) -> Floats:
    """These rows' means over each window and over the dialogue, side by side."""
    return history.means(rows).reshape(len(rows), -1)


def blocks(rows: Indices) -> Iterator[Indices]:
    return (rows[start : start + BLOCK] for start in range(0, len(rows), BLOCK))
