"""Texts as numbers, in whichever notation people wrote them."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from dialstat._core.arrays import Flags, Floats
from dialstat._core.columns import AMOUNT, FEW_VALUES, NO_NUMBER, NUMBER, SHEET_ERROR
from dialstat._core.errors import Option
from dialstat.io.tables._texts import Texts

WHOLE = r"(0|-?[1-9]\d{0,18})(\.(00?|0{4,}))?"  # 1.000 may be a thousand
# The decimal mark, and the marks between thousands.
_NOTATIONS = {
    "point": (".", ", '\u00a0\u202f"),
    "comma": (",", ". '\u00a0\u202f"),
    "program": (".", ""),
}
_ONLY_A_POINT = r"-?(0|\d{4,})\..*|.*\.(\d\d?|\d{4,})"  # no thousands are grouped so
_NO_NUMBER = f"(?i){NO_NUMBER}"
_MARKED = r"[-+−]?[\d '\xa0\u202f]*[.,].*"


class Numbers:
    """What each text of a column is as a number: NaN where it is no finite one."""

    def __init__(self, column: Texts, notation: str | None) -> None:
        self._column = column
        self.values = read_numbers(column, notation) if notation else _by_best_mark(column)
        self.known = ~np.isnan(self.values)
        self.stray = ~self.known  # neither a number nor a word for a missing one
        if self.stray.any() and column.any_match(_NO_NUMBER):
            self.stray &= ~column.match(_NO_NUMBER)

    def narrowed(self) -> Any:
        """Integers, if all are."""
        values = self.values
        whole = len(values) and (values == values.round()).all() and abs(values).max() < 2**53
        return values.astype(np.int64) if whole else values

    @property
    def broken(self) -> Flags:
        """A spreadsheet's errors."""
        return self._column.match(SHEET_ERROR)

    @property
    def prevail(self) -> bool:
        """Whether the column is meant to hold numbers, whatever strays into it."""
        meant = self.known | self._column.match(AMOUNT)
        if meant.sum() <= FEW_VALUES:
            return False
        texts, words = self._column.texts, self.stray & ~meant
        n_meant, n_words = (len(texts.filter(chosen).unique()) for chosen in (meant, words))
        return n_meant > max(FEW_VALUES, n_words)

    @property
    def padded(self) -> bool:
        """Whether any text is a code such as 007, or a telephone number."""
        return self._column.any_match(r"(?s)0\d.*|\+\d{7,}")

    @property
    def merge(self) -> bool:
        """Whether texts that may be different codes, as 1.10 and 1.1 are, become one number."""
        if self._column.all_match(r"\d{16,}"):
            return True
        if not self._column.any_match(".*0") or np.diff(np.sort(self.values)).all():
            return False
        texts, zero_ended = self._column.texts, self.values[self._column.match(".*0")]
        twins = pd.Index(self.values).isin(zero_ended[abs(zero_ended) > 0])
        short = compute.replace_substring_regex(texts.filter(twins).unique(), r"^\+|[.,]0+$", "")
        return len(short.unique()) > len(np.unique(self.values[twins]))


def read_whole(column: Texts) -> Any:
    """The texts that match WHOLE as exact integers, others missing; None if one exceeds 64 bits."""
    digits, known = column.texts, np.array(True)
    if not column.all_match(r"-?\d+"):
        known = column.match(WHOLE)
        digits = compute.if_else(known, compute.replace_substring_regex(digits, r"\..*", ""), "0")
    with suppress(pa.ArrowInvalid):
        whole = np.asarray(digits.cast(pa.int64()))
        if known.all() and not column.has_gaps:
            return whole
        return pd.arrays.IntegerArray(whole, np.broadcast_to(~known, len(whole)), copy=True)
    return None


def read_numbers(column: Texts, notation: str) -> Floats:
    """NaN for each text that is no finite number in this notation."""
    (mark, thousands), plain = _NOTATIONS[notation], column.texts
    if mark != "." or not column.all_match(NUMBER):
        grouped = rf"|[1-9]\d{{0,2}}([{thousands}]\d{{3}})+" if thousands else ""
        form = rf"[-+−]?((\d+{grouped})([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?"
        if not column.any_match(form):
            return np.full(len(plain), np.nan)
        plain = compute.if_else(column.match(form), plain, "nan")
        for old, new in [*((sign, "") for sign in thousands), (mark, "."), ("−", "-")]:
            if old != new and column.any_match(f".*[{old}].*"):
                plain = compute.replace_substring(plain, old, new)
    numbers = np.asarray(plain.cast(pa.float64()))
    return np.where(np.isinf(numbers), np.nan, numbers)


def _by_best_mark(column: Texts) -> Floats:
    """By the decimal mark that reads most of the texts."""
    point = read_numbers(column, "point")
    settled = column.any_match(_ONLY_A_POINT) and not np.isnan(point).any()
    if settled or not column.any_match(_MARKED):
        return point
    comma = read_numbers(column, "comma")
    if lead := np.isnan(comma).sum() - np.isnan(point).sum():
        return point if lead > 0 else comma
    neither = np.isnan(point) & np.isnan(comma)
    if (neither & ~column.match(f"{_NO_NUMBER}|{SHEET_ERROR}")).any():
        return point  # a column with words is text or is refused, whatever its numbers are
    if (differ := (point != comma) & ~neither).any():
        either = Option("decimal", "point"), " or ", Option("decimal", "comma")
        column.refuse(differ, "and its decimal mark is in doubt: give ", *either)
    return point
