"""What models read of free text: its terms, its length, and its overlap with other texts."""

from collections.abc import Hashable, Sequence
from itertools import chain, combinations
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
        self.n_rows, self.n_columns, self.n_earlier = n_rows, len(cells) // n_rows, len(earlier)
        self._overlaps, self.last = overlaps, cells[n_rows - 1 :: n_rows]
        if earlier:  # each column's come before its own
            rows = [*earlier, *(cells[row::n_rows] for row in range(n_rows))]
            cells = [*chain.from_iterable(zip(*rows, strict=True))]
        self._texts, self._stride = cells, self.n_earlier + n_rows
        self.tokens = Tokens(cells) if cells else _NO_TOKENS
        self.starts = range(self.n_earlier, len(cells), self._stride)  # of each column's own

    @property
    def lengths(self) -> Indices:
        """The number of words, by column and row."""
        return self.tokens.lengths.reshape(self.n_columns, self._stride)[:, self.n_earlier :]

    def measures(self, turns: Indices) -> Floats:
        """The values of `measure_names`."""
        if not self.n_columns:
            return np.empty((self.n_rows, 0))
        if self._overlaps:
            return self.tokens.measures(turns, self.n_columns)
        back = min(self.n_earlier, 1)
        columns = (self._texts[start - back : start + self.n_rows] for start in self.starts)
        return np.hstack([Tokens(texts).measures(turns, 1) for texts in columns])

    def terms(self, vocabulary: Vocabulary) -> list[SparseRows]:
        """Of each column: the known terms, in rows of unit length."""
        found = [vocabulary.find(self.tokens, start, start + self.n_rows) for start in self.starts]
        return [SparseRows(*rows, len(vocabulary), True) for rows in found]

    def text(self, column: int, row: int) -> str:
        return self._texts[self.starts[column] + row]

    def common_terms(self, people: Codes, least: int) -> list[str]:
        """The terms that `least` people hold and that are worth a weight."""
        groups = np.tile(people, self.n_columns)
        uses = count_terms(self.tokens, groups, min_uses=_MIN_USES, min_groups=least)
        most = min(_MAX_TERMS, _MAX_WEIGHTS // max(self.n_columns, 1))
        return sorted(sorted(uses, key=uses.__getitem__, reverse=True)[:most])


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
