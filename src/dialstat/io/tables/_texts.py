"""A column's cells as text: match them against patterns, spread values over their rows."""

import re
from collections.abc import Callable
from functools import cache
from typing import Any, NoReturn

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from dialstat._core.arrays import Codes, Flags
from dialstat._core.errors import Option, OptionError
from dialstat.io.tables._distinct_texts import TEXT, DistinctTexts, distinct_texts, pooled
from dialstat.kernels import PackedTexts

_PANDAS_TEXT = pd.Series([""]).dtype  # objects before pandas 3
_BLOCK = 1 << 15  # rows


class Texts:
    """A column's cells as text. `rows` has their numbers in the file, and fractions get `mark`.

    Patterns are tried on the texts' shapes (see `PackedTexts.shapes`), of which there are few. So a
    pattern can tell a leading zero from other digits, but no more, and never matches a sentence.
    """

    def __init__(self, name: str, cells: Any, rows: pd.Index, mark: str) -> None:
        self.name, self.rows, self._cells, self._mark = name, rows, cells, mark
        self.place: Callable[[int], str] = "row {}".format
        # Before Python 3.12, cached_property would let only one thread work at a time.
        self._found_distinct: DistinctTexts | None = None
        self._found_shapes: tuple[Codes, list[str]] | None = None

    @property
    def codes(self) -> Codes:
        """Each row's place in `texts`, or -1 if it is empty."""
        return self._distinct.codes

    @property
    def texts(self) -> Any:
        """In Arrow. Where most differ some are listed twice, as finding them would not pay."""
        return self._distinct.texts

    @property
    def may_hold_words(self) -> bool:
        """False where the cells' type rules it out."""
        return isinstance(self._cells, list) or not pa.types.is_primitive(self._cells.type)

    @property
    def filled(self) -> Flags:
        """Which rows have a value."""
        if self._found_distinct or self.may_hold_words:
            return self.codes >= 0
        return ~np.asarray(self._cells.is_null(nan_is_null=True))

    @property
    def has_gaps(self) -> bool:
        if self._found_distinct or self.may_hold_words:
            return self._distinct.n_empty > 0
        return not self.filled.all()

    def keep(self, rows: Flags) -> None:
        """Leave out the other rows."""
        self._found_distinct = self._distinct.of_rows(rows)
        self._found_shapes, self.rows = None, self.rows[rows]

    def holds(self, text: str) -> Flags:
        """Which rows hold this text; one False if none does."""
        spelled = text.encode()
        if PackedTexts([([0, len(spelled)], spelled)]).shapes()[1][0] not in self._shapes[1]:
            return np.array(False)
        return np.append(compute.equal(self.texts, text), False)[self.codes]

    def starts_like(self, pattern: str) -> bool:
        """Whether the first text itself, and not its shape, matches as a whole."""
        return len(self.texts) > 0 and bool(_matcher(pattern)(self.texts[0].as_py()))

    def match(self, pattern: str) -> Flags:
        """Which texts match as a whole."""
        places, shapes = self._shapes
        return np.array([*map(bool, map(_matcher(pattern), shapes))], bool)[places]

    def any_match(self, pattern: str) -> bool:
        return any(map(_matcher(pattern), self._shapes[1]))

    def all_match(self, pattern: str) -> bool:
        return all(map(_matcher(pattern), self._shapes[1]))

    def spread(self, values: Any) -> Any:
        """From a value for each text to an array with one for each row."""
        if not isinstance(values, np.ndarray) or (self.has_gaps and values.dtype != float):
            return pd.Series(values).array.take(self.codes, allow_fill=True)
        values = np.append(values, np.nan) if self.has_gaps else values
        codes, rows = self.codes, pooled(len(self.codes), values.dtype)
        for at in range(0, len(rows), _BLOCK):  # NumPy widens all the codes that it is given
            values.take(codes[at : at + _BLOCK], out=rows[at : at + _BLOCK], mode="wrap")
        return rows

    def spread_texts(self) -> Any:
        """The array of each row's text, missing where it is empty."""
        cells = self._cells
        if not self._distinct.verbatim:
            cells = self.texts.cast(TEXT).take(pa.array(self.codes, mask=self.codes < 0))
        return in_pandas(cells)

    def point_at(self, wrong: Flags) -> str:
        """The start of a message about the first wrong text."""
        code = int(wrong.argmax())
        text, row = str(self.texts[code]), self.rows[(self.codes == code).argmax()]
        return f"column {self.name!r} holds {text!r:.80} in {self.place(row)}, "

    def refuse(self, wrong: Flags, *why: str | Option) -> NoReturn:
        raise OptionError(self.point_at(wrong), *why)

    @property
    def _distinct(self) -> DistinctTexts:
        self._found_distinct = self._found_distinct or distinct_texts(self._cells, self._mark)
        return self._found_distinct

    @property
    def _shapes(self) -> tuple[Codes, list[str]]:
        self._found_shapes = self._found_shapes or self._distinct.packed.shapes()
        return self._found_shapes


def in_pandas(texts: Any) -> Any:
    """The array in which pandas would keep these texts."""
    texts = texts if texts.type.id == TEXT.id else texts.cast(TEXT)
    if hasattr(_PANDAS_TEXT, "__from_arrow__"):
        return _PANDAS_TEXT.__from_arrow__(texts)
    return texts.to_pandas().to_numpy(copy=True)


@cache
def _matcher(pattern: str) -> Callable[[str], Any]:
    return re.compile(pattern, re.ASCII).fullmatch
