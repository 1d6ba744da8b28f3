"""What models read of free text: its terms, its length, and its overlap with other texts."""

from collections.abc import Hashable, Sequence
from heapq import nlargest
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dialstat._core.arrays import Floats, Indices
from dialstat.kernels import SparseRows, Tokens, Vocabulary, count_terms

_MIN_USES = 5
_MAX_TERMS = 50_000


class Texts:
    """The words of a table's text columns, a row an exchange.

    `before` has each column's text of the exchange before the first, if that is no opening one.
    """

    def __init__(self, cells: NDArray[np.object_], before: Sequence[str] = ()) -> None:
        self._n_rows, self._n_columns = cells.shape
        self._texts = [x if type(x) is str else _as_text(x) for x in cells.T.ravel().tolist()]
        self._tokens = Tokens([*self._texts, *before])
        self.last = self._texts[self._n_rows - 1 :: self._n_rows]
        self.lengths = self._tokens.lengths[: cells.size].reshape(cells.shape[::-1])

    def measures(self, turns: Indices) -> Floats:
        """The values of `measure_names`."""
        n = self._n_columns
        measures = np.empty((n * (n + 3) // 2, self._n_rows))
        if not n:
            return measures.T
        places = np.arange(self.lengths.size).reshape(self.lengths.shape)
        earlier = places - 1
        earlier[:, 0] = np.arange(len(self._tokens) - n, len(self._tokens))
        repeats = self._tokens.overlaps(places.ravel(), earlier.ravel()).reshape(places.shape)
        measures[: 2 * n : 2], measures[1 : 2 * n : 2] = self.lengths, repeats * (turns > 0)
        for i, pair in enumerate(combinations(places, 2), 2 * n):
            measures[i] = self._tokens.overlaps(*pair)
        return measures.T

    def terms(self, vocabulary: Vocabulary) -> list[SparseRows]:
        """Of each column: the known terms, in rows of unit length."""
        starts = range(0, self.lengths.size, self._n_rows)
        return [vocabulary.find(self._tokens, start, start + self._n_rows) for start in starts]

    def example(self, column: int) -> str:
        """The column's first text that has a word."""
        return self._texts[column * self._n_rows + (self.lengths[column] > 0).argmax()]

    def common_terms(self, dialogues: Indices, least: int) -> list[str]:
        """The terms that `least` dialogues hold and that are worth a weight."""
        groups = np.tile(dialogues, self._n_columns)
        uses = count_terms(self._tokens, groups, min_uses=_MIN_USES, min_groups=least)
        return sorted(nlargest(_MAX_TERMS, uses, key=uses.__getitem__))


def distinct_words(text: str) -> list[str]:
    return sorted(set(Tokens([text]).words(0)))


def measure_names(columns: Sequence[Hashable]) -> list[str]:
    return [f"{name}_{what}" for name in columns for what in ("words", "repeat")] + [
        f"{first}_{second}_overlap" for first, second in combinations(columns, 2)
    ]


def _as_text(cell: Any) -> str:
    if isinstance(cell, str):
        return cell
    return "" if pd.isna(cell) is True else str(cell)
