"""What models read of free text: its terms, its length, and its overlap with other texts."""

from collections.abc import Hashable, Sequence
from heapq import nlargest
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dialstat._core.arrays import Codes, Floats, Indices
from dialstat.kernels.text import Tokens, Vocabulary, count_terms
from dialstat.quality.encoding._sparse import SparseRows

_MIN_USES = 5
_MAX_TERMS = 50_000
_MAX_WEIGHTS = 400_000  # each text has one for each term
FEW_TEXTS = 8  # of more, none gets a regression of its own and no two are compared
_NO_TOKENS = Tokens([])


class Texts:
    """The words of a table's text columns, whose `cells` come one column after another.

    `earlier` has the texts of the last rows before the first, unless that opens its dialogue.
    """

    def __init__(
        self, cells: list[str], n_rows: int, overlaps: bool, earlier: Sequence[Sequence[str]] = ()
    ) -> None:
        self._texts, self.n_rows, self.n_columns = cells, n_rows, len(cells) // n_rows
        self._overlaps, self._earlier = overlaps, earlier
        self._before = before = earlier[-1] if earlier else ()
        self._tokens = Tokens([*cells, *before] if before else cells) if cells else _NO_TOKENS
        self.last = cells[n_rows - 1 :: n_rows]

    @property
    def lengths(self) -> Indices:
        """The number of words, by column and row."""
        return self._tokens.lengths[: len(self._texts)].reshape(self.n_columns, self.n_rows)

    def measures(self, turns: Indices) -> Floats:
        """The values of `measure_names`."""
        if not self.n_columns:
            return np.empty((self.n_rows, 0))
        if self._overlaps:
            return self._tokens.measures(turns, self.n_columns)
        size, found = self.n_rows, []
        for i in range(self.n_columns):
            tokens = Tokens([*self._texts[i * size : (i + 1) * size], *self._before[i : i + 1]])
            found.append(tokens.measures(turns, 1))
        return np.hstack(found)

    def terms(self, vocabulary: Vocabulary) -> list[SparseRows]:
        """Of each column: the known terms, in rows of unit length."""
        starts = range(0, len(self._texts), self.n_rows)
        found = [vocabulary.find(self._tokens, start, start + self.n_rows) for start in starts]
        return [SparseRows(*rows, len(vocabulary), unit=True) for rows in found]

    def with_earlier(self, column: int, turns: Indices) -> tuple[Tokens, int, Indices, int]:
        """A column after its earlier texts: the tokens, its start and turns, and their number."""
        start = column * self.n_rows
        if not self._earlier:
            return self._tokens, start, turns, 0
        texts = [row[column] for row in self._earlier] + self._texts[start : start + self.n_rows]
        return Tokens(texts), 0, np.arange(len(texts)), len(self._earlier)

    def text(self, column: int, row: int) -> str:
        return self._texts[column * self.n_rows + row]

    def common_terms(self, people: Codes, least: int) -> list[str]:
        """The terms that `least` people hold and that are worth a weight."""
        groups = np.tile(people, self.n_columns)
        uses = count_terms(self._tokens, groups, min_uses=_MIN_USES, min_groups=least)
        most = min(_MAX_TERMS, _MAX_WEIGHTS // max(self.n_columns, 1))
        return sorted(nlargest(most, uses, key=uses.__getitem__))


def distinct_words(text: str) -> list[str]:
    return sorted(set(Tokens([text]).words(0)))


def measure_names(columns: Sequence[Hashable], overlaps: bool) -> list[str]:
    return [f"{name}_{what}" for name in columns for what in ("words", "repeat")] + [
        f"{first}_{second}_overlap" for first, second in combinations(columns, 2) if overlaps
    ]


def as_texts(values: pd.Series) -> NDArray[np.object_]:
    """`as_text` of each row."""
    if isinstance(values.dtype, pd.StringDtype):
        return values.to_numpy(dtype=object, na_value="")
    cells = values.to_numpy(dtype=object)
    return cells if set(map(type, cells)) <= {str} else np.fromiter(map(as_text, cells), object)


def as_text(cell: Any) -> str:
    if isinstance(cell, str):
        return cell
    return "" if pd.isna(cell) is True else str(cell)
