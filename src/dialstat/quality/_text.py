"""What models read of free text: its terms, its length, and its overlap with other texts."""

from collections.abc import Hashable, Sequence
from functools import cache
from heapq import nlargest
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from dialstat._core.arrays import Floats, Indices
from dialstat.kernels import SparseRows, Tokens, Vocabulary, count_terms

_MIN_USES = 5
_MAX_TERMS = 50_000
_NO_TOKENS = Tokens([])


class Texts:
    """The words of a table's text columns, whose `cells` come one column after another.

    `before` has each column's text of the exchange before the first, if that is no opening one.
    """

    def __init__(self, cells: list[Any], n_rows: int, before: Sequence[str] = ()) -> None:
        self._n_rows, self._n_columns = n_rows, len(cells) // n_rows
        self._texts = cells if set(map(type, cells)) <= {str} else list(map(_as_text, cells))
        self._tokens = Tokens([*self._texts, *before]) if cells else _NO_TOKENS
        self.last = self._texts[n_rows - 1 :: n_rows]

    @property
    def lengths(self) -> Indices:
        """The number of words, by column and row."""
        return self._tokens.lengths[: len(self._texts)].reshape(self._n_columns, self._n_rows)

    def measures(self, turns: Indices) -> Floats:
        """The values of `measure_names`."""
        if not (n := self._n_columns):
            return np.empty((self._n_rows, 0))
        pairs = _pairs_of_one_row if self._n_rows == 1 else _pairs
        overlaps = self._tokens.overlaps(*pairs(n, self._n_rows, len(self._tokens)))
        overlaps = overlaps.reshape(-1, self._n_rows)
        measures = np.concatenate([overlaps[:n], overlaps])
        measures[: 2 * n : 2], measures[1 : 2 * n : 2] = self.lengths, overlaps[:n] * (turns > 0)
        return measures.T

    def terms(self, vocabulary: Vocabulary) -> list[SparseRows]:
        """Of each column: the known terms, in rows of unit length."""
        starts = range(0, len(self._texts), self._n_rows)
        return [vocabulary.find(self._tokens, start, start + self._n_rows) for start in starts]

    def text(self, column: int, row: int) -> str:
        return self._texts[column * self._n_rows + row]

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


def _pairs(n_columns: int, n_rows: int, n_texts: int) -> tuple[Indices, Indices]:
    """The places of each text and the one before it, and then of any two texts of one row."""
    places = np.arange(n_columns * n_rows).reshape(n_columns, n_rows)
    earlier = places - 1
    earlier[:, 0] = np.arange(n_texts - n_columns, n_texts)
    first, second = zip((places, earlier), *combinations(places, 2), strict=True)
    return np.concatenate(first, axis=None), np.concatenate(second, axis=None)


_pairs_of_one_row = cache(_pairs)


def _as_text(cell: Any) -> str:
    if isinstance(cell, str):
        return cell
    return "" if pd.isna(cell) is True else str(cell)
