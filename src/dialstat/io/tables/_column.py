"""Turn a column's text into ids, numbers, features or times, by the part that it plays."""

import warnings
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from dialstat._core.arrays import Flags
from dialstat._core.columns import FEW_VALUES, NUMBER, folded, order_keys
from dialstat._core.errors import Option, OptionError
from dialstat._core.kinds import DATE
from dialstat._core.tables import as_series
from dialstat.io.tables._dates import read_dates
from dialstat.io.tables._delimited import Cells
from dialstat.io.tables._distinct_texts import is_of_pandas, is_text, of_one_type, pooled
from dialstat.io.tables._numbers import WHOLE, Numbers, read_numbers, read_whole
from dialstat.io.tables._texts import Texts

_MANY_VALUES = 100
_GAPLESS = (pa.int64(), pa.bool_())  # NumPy has these too, but with no gaps
_TRUE = "(?i)true"


class Column(Texts):
    """One column of a `TextTable`. Each reading is a Series whose index is the row in the file."""

    def __init__(
        self, name: str, cells: Any, source: Cells, decimal: str | None, date_format: str | None
    ) -> None:
        self._found_numbers: Numbers | None = None
        cells, nested = of_one_type(cells) if isinstance(cells, list) else (cells, False)
        mixed, text = isinstance(cells, list), is_text(cells)
        self._notation = decimal if text or mixed else None
        if source.typed or not text:
            self._notation = self._notation or "program"
        self._stored = cells if source.typed and (nested or not mixed) else None  # of a stated type
        self._date_format, self._first_row = date_format, source.first_row
        rows = pd.RangeIndex(source.first_row, source.first_row + len(cells))
        super().__init__(name, cells, rows, "," if self._notation == "comma" else ".")

    def prepare(self) -> None:
        """Do the heavy part of any reading, which needs no GIL and gives no warning."""
        if self._stored is not None:
            _ = is_text(self._stored) and self.codes
        elif self.any_match(NUMBER) and not self.all_match(WHOLE):
            with suppress(OptionError):  # a reading that needs the numbers will raise it
                _ = self._numbers

    def keep(self, rows: Flags) -> None:
        super().keep(rows)
        self._found_numbers = None

    def array(self) -> Any:
        """As `values`, without the cost of a Series."""
        if self._stored is not None and not is_text(self._stored):
            return self._as_stored()
        if self.starts_like(DATE):
            with suppress(OptionError):
                return self.spread(read_dates(self, self._date_format))
        if self._stored is None and self._flags:
            flags = self.match(_TRUE)
            return self.spread(pd.array(flags) if self.has_gaps else flags)
        if self._stored is None and (numbers := self._lossless_numbers()) is not None:
            return self.spread(numbers)
        if len(self.texts) <= FEW_VALUES:
            self._warn_of_slips()
        return self.spread_texts()

    def values(self) -> pd.Series:
        """The type that the file states, or else the narrowest one in which no two texts merge."""
        return self._series(self.array())

    def text(self) -> pd.Series:
        """The cells, trimmed; missing where empty."""
        return self._series(self.spread_texts())

    def ids(self) -> pd.Series:
        """Whole numbers if all are, with no leading zero, and otherwise the text."""
        whole = read_whole(self) if self.all_match(WHOLE) else None
        return self.text() if whole is None else self._by_row(whole)

    def labels(self) -> pd.Series:
        """As `ids`, with a warning where two values look like slips of one."""
        self._warn_of_slips()
        return self.ids()

    def numbers(self, *hint: str | Option, missing: bool = True) -> pd.Series:
        """Numbers. With `missing`, a word such as NA is a missing one."""
        if (wrong := self._numbers.stray if missing else ~self._numbers.known).any():
            if np.isfinite(read_numbers(self, "comma")[wrong.argmax()]):
                hint = ". For decimal commas, give ", Option("decimal", "comma")
            self.refuse(wrong, "which is not a finite number", *hint)
        return self._by_row(self._numbers.narrowed())

    def measure(self) -> pd.Series:
        """Numbers, or true and false as 1 and 0."""
        return self._by_row(1.0 * self.match(_TRUE)) if self._flags else self.numbers()

    def feature(self, *, exact: bool) -> pd.Series:
        """Flags, numbers or labels. With `exact`, values that are spelled apart stay apart."""
        if self._ordered is not None:
            return self.values()
        if self._flags:
            return self._by_row(self.match(_TRUE)) if exact else self.measure()
        found, numeric = self._numbers, True
        if found.stray.any():
            numeric = found.prevail or bool(found.known.any() and found.broken.any())
        elif exact and not (found.known.sum() > _MANY_VALUES and (found.values % 1 > 0).any()):
            numeric = bool(found.known.all()) and not (self.all_match(WHOLE) or found.merge)
        if numeric and not found.padded:
            return self.numbers(". If these are labels, give ", Option("categorical", [self.name]))
        return self.labels()

    def rating(self) -> pd.Series:
        """Numbers, unless none is one."""
        if self._ordered:
            return self.values()
        words = self._numbers.stray.any() and not self._numbers.known.any()
        return self.labels() if words else self.numbers().convert_dtypes()

    def times(self, date_format: str | None = None) -> pd.Series:
        """Numbers that put the rows in order."""
        date_format = date_format or self._date_format
        if self.has_gaps:
            row = self.rows[self.codes.argmin()]
            raise OptionError(Option("order"), f": column {self.name!r} has no value in row {row}")
        if self._ordered:
            return self.values().cat.codes.rename(self.name)
        if self._stored is not None and is_of_pandas(self._stored):
            periods = self.values()
            if isinstance(periods.dtype, pd.PeriodDtype):
                return periods.astype("int64")
        if not date_format and not self.starts_like(DATE):
            if self._numbers.known[0] and not self.all_match(r"\d+"):
                return self.numbers(missing=False)
            with suppress(ValueError):
                return self._by_row(order_keys(self.texts.to_pandas()))
        return self._by_row(read_dates(self, date_format).asi8)

    def _lossless_numbers(self) -> Any:
        """None if some text is no number, or says more than its number does, as 007 does."""
        if not len(self.texts):
            return np.empty(0)
        if self.all_match(WHOLE):
            return read_whole(self)
        found = self._numbers
        if not found.known.any() or found.padded:
            return None
        if found.stray.any():
            if (words := found.stray & ~found.broken).any():
                if found.prevail:
                    warnings.warn(f"{self.point_at(words)}so it is read as text", stacklevel=4)
                return None
            warnings.warn(f"{self.point_at(found.stray)}which is read as missing", stacklevel=4)
        if not found.known.all() and (self.match(WHOLE) == found.known).all():
            return read_whole(self)
        return None if found.merge and not self.any_match(".*,.*") else found.narrowed()

    def _warn_of_slips(self) -> None:
        few = len(self.texts) <= max(_MANY_VALUES, len(self.codes) // 100)
        first: dict[str, str] = {}
        for text in self.texts.to_pylist() if few and not self.all_match(WHOLE) else ():
            key = folded(text).removesuffix(".").removesuffix(".0")
            if first.setdefault(key, text) != text:
                both = f"column {self.name!r} holds both {first[key]!r} and {text!r}"
                warnings.warn(f"{both}, which count as different values", stacklevel=3)
                break

    def _as_stored(self) -> Any:
        """A copy, since what Arrow lends cannot be written to."""
        stored: Any = self._stored
        if isinstance(stored, list):
            values = np.fromiter(stored, object, len(stored))
        elif stored.type == pa.float64() or (stored.type in _GAPLESS and not stored.null_count):
            lent = stored.to_numpy()
            values = pooled(len(lent), lent.dtype)
            values[:] = lent
        else:
            values = as_series(stored).array.copy()
        return values if len(values) == len(self.rows) else values[self.rows - self._first_row]

    def _by_row(self, values: Any) -> pd.Series:
        return self._series(self.spread(values))

    def _series(self, array: Any) -> pd.Series:
        return pd.Series(array, self.rows, name=self.name, copy=False)

    @property
    def _numbers(self) -> Numbers:
        self._found_numbers = self._found_numbers or Numbers(self, self._notation)
        return self._found_numbers

    @property
    def _flags(self) -> bool:
        return len(self.texts) > 0 and self.all_match("(?i)true|false")

    @property
    def _ordered(self) -> bool | None:
        """Whether the file states an order of categories; None if it states no categories."""
        return getattr(getattr(self._stored, "type", None), "ordered", None)
