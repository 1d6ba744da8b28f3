"""When two values are the same category, whatever type each arrived as.

1, 1.0, True and "1" are one value; so are an Enum and its value, a UUID or a date and its text,
and None, NaN, NaT and pd.NA. Texts are the same only if they are spelled alike, the spaces around
them aside: "007" is not "7".
"""

import datetime
import decimal
import enum
import re
import unicodedata
import uuid
from collections.abc import Hashable, Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import infer_dtype

from dialstat._core.arrays import Codes
from dialstat._core.columns import FLAGS, NUMBER, is_missing
from dialstat._core.parts import in_a_part

UNSEEN = -1
_NUMBER = re.compile(NUMBER)
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_ROWS_TO_JUDGE = 20
_FEW_ROWS = 100  # looking each one up is then quicker than pandas' set-up


class Categories:
    """The values that a model knows, in its own order. None among them stands for a missing one."""

    def __init__(self, values: Iterable[Any]) -> None:
        self.values = list(values)
        self._texts = {v: code for code, v in enumerate(self.values) if type(v) is str}
        self._others = {key(v): code for code, v in enumerate(self.values) if type(v) is not str}
        self._any: dict[Hashable, int] = {}
        for text, code in self._texts.items():
            self._any[key(text)] = UNSEEN if key(text) in self._any else code
        self._any |= self._others
        self._texts = {_trimmed(text): code for text, code in self._texts.items()} | self._texts
        for code, member in enumerate(self.values):
            if isinstance(member, enum.Enum):  # a file holds its name, or what str() gives
                self._texts = {member.name: code, str(member): code} | self._texts

    def __len__(self) -> int:
        return len(self.values)

    def code(self, value: Any) -> int:
        """The place of one value; UNSEEN if it has none."""
        if type(value) is str and (code := self._texts.get(value)) is not None:
            return code
        if isinstance(value, str) and not isinstance(value, enum.Enum):
            code = self._texts.get(_trimmed(value))
            return self._others.get(key(value), UNSEEN) if code is None else code
        try:
            code = self._any.get(key(value), UNSEEN)
        except TypeError:
            return UNSEEN
        if code == UNSEEN and isinstance(value, enum.Enum):
            return self._texts.get(value.name, self._texts.get(str(value), UNSEEN))
        if code == UNSEEN and isinstance(value, int | float | np.number):  # "1" rather than "01"
            return self._texts.get(str(key(value)), UNSEEN)
        return code

    def codes(self, values: pd.Series) -> Codes:
        """`code` of each row."""
        if len(values) <= _FEW_ROWS and values.dtype != np.float32:
            return np.fromiter(map(self.code, values.tolist()), np.int32, len(values))
        codes, distinct = _distinct(values)
        return np.array([*map(self.code, distinct.tolist()), self.code(None)], np.int32)[codes]

    def check(self, values: pd.Series, codes: Codes, usual: float = 0.0) -> None:
        """Refuse a column that is suddenly almost all unseen: it must be coded in another way.

        `usual` is the share of unseen rows that training leads one to expect. A single new value,
        such as a new bot's name, is no sign of another coding.
        """
        unseen = codes == UNSEEN
        if usual > 0.5 or in_a_part() or np.count_nonzero(unseen) < _ROWS_TO_JUDGE:
            return
        filled = values.notna().to_numpy()
        new = values[unseen & filled]
        if len(new) >= max(_ROWS_TO_JUDGE, 0.9 * filled.sum()) and new.nunique() > 1:
            raise ValueError(
                f"column {values.name!r} holds values such as {new.unique()[:3].tolist()} in "
                f"{len(new) / filled.sum():.0%} of its rows, but in training it held values such "
                f"as {self.values[:3]}. Spell them as in training, or train without this column"
            )


def factorize(values: pd.Series) -> tuple[Codes, pd.Index]:
    """Each row's code, -1 where it is missing, and the distinct values.

    They are sorted, so that no code depends on the order of the rows or on the dtype: "10" follows
    "9". An ordered categorical keeps its own order.
    """
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "biu" and len(values):
        codes, numbers = factorize_integers(values.to_numpy())
        return codes, pd.Index(numbers, copy=False)
    codes, distinct = _distinct(values)
    if getattr(values.dtype, "ordered", False):
        return _sorted(codes, distinct, values.cat.categories.get_indexer(distinct))
    if distinct.dtype.kind != "O" or isinstance(distinct, pd.IntervalIndex | pd.PeriodIndex):
        return _sorted(codes, distinct, distinct)
    if infer_dtype(distinct) == "string" and (texts := distinct.tolist()) and type(texts[0]) is str:
        if not "".join(texts).isascii() or texts != [*map(str.strip, texts)]:
            places, distinct = pd.Index([*map(_trimmed, texts)], dtype=distinct.dtype).factorize()
            codes, texts = _recoded(codes, places), distinct.tolist()
        codes, distinct = _sorted(codes, distinct, distinct)
        if all(map(_NUMBER.fullmatch, texts)):
            return _sorted(codes, distinct, distinct.to_numpy(dtype=float))
        return codes, distinct
    plain = Categories(value for value in distinct if type(value) is not str)
    keys = [_rank(v, spelled=type(v) is str and plain.code(v) == UNSEEN) for v in distinct]
    ranks = {found: rank for rank, found in enumerate(sorted(set(keys)))}
    places = np.array([ranks[found] for found in keys], np.intp)
    return _recoded(codes, places), distinct[np.unique(places, return_index=True)[1]]


def factorize_integers(values: NDArray[Any]) -> tuple[Codes, NDArray[Any]]:
    """As `factorize`. Over a short range, a table of what occurs is quicker than hashing."""
    low = values.min()
    if (span := int(values.max()) - int(low) + 1) > 4 * len(values):
        codes, distinct = pd.factorize(values, sort=True)
        return codes.astype(np.int32), distinct
    offsets = values.astype(np.intp, copy=False)
    offsets = offsets - low.astype(np.intp) if low else offsets
    occurs = np.zeros(span, dtype=bool)
    occurs[offsets] = True
    found, places = np.flatnonzero(occurs), np.empty(span, np.int32)
    places[found] = np.arange(len(found), dtype=np.int32)
    return places.take(offsets), found.astype(values.dtype) + low


def key(value: Any) -> Hashable:
    """What a value means, whatever its type."""
    if type(value) is int:
        return value
    if isinstance(value, enum.Enum):
        return key(value.value)
    if isinstance(value, str):
        text = _trimmed(value)
        with suppress(ValueError):
            if _NUMBER.fullmatch(text):
                return int(text) if text.lstrip("+-").isdecimal() else key(float(text))
            if _DATE.match(text):
                return key(pd.Timestamp(text))
        return FLAGS.get(text.lower(), text)
    if is_missing(value):
        return None
    if isinstance(value, datetime.date | np.datetime64):
        with suppress(ValueError):
            return pd.Timestamp(value)
    if isinstance(value, np.float32 | np.float16 | decimal.Decimal):
        return key(str(value))
    if isinstance(value, float | bool | np.bool_ | np.integer):
        return int(value) if float(value).is_integer() else float(value)
    return str(value) if isinstance(value, uuid.UUID | datetime.time) else value


def _trimmed(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip())


def _rank(value: Any, *, spelled: bool) -> tuple[Any, ...]:
    """Sorts values of any types: numbers, then text, then the rest."""
    found, spelling = key(value), _trimmed(value) if spelled else ""
    if isinstance(found, int | float):
        return 0, found, spelling
    return (1, found, spelling) if isinstance(found, str) else (2, repr(found), spelling)


def _distinct(values: pd.Series) -> tuple[Any, pd.Index]:
    """As pd.factorize, with the values in a plain Index."""
    try:
        codes, distinct = pd.factorize(values)
    except (TypeError, NotImplementedError) as error:
        raise ValueError(f"column {values.name!r} must hold one value a row ({error})") from None
    if isinstance(distinct, pd.CategoricalIndex):
        distinct = distinct.categories[distinct.codes]
    if distinct.dtype == np.float32:  # its 0.1 is not the 0.1 of a wider float
        distinct = pd.Index(distinct.to_numpy().astype(str).astype(float))
    elif isinstance(distinct, pd.MultiIndex):
        distinct = distinct.to_flat_index()
    elif infer_dtype(distinct) in ("integer", "floating", "boolean"):
        distinct = pd.Index(distinct.tolist()) if distinct.dtype == object else distinct
    return codes, distinct


def _sorted(codes: Any, distinct: pd.Index, keys: Any) -> tuple[Codes, pd.Index]:
    order = keys.argsort(kind="stable")
    if (order[1:] > order[:-1]).all():
        return codes.astype(np.int32, copy=False), distinct
    return _recoded(codes, order.argsort()), distinct.take(order)


def _recoded(codes: Any, places: Any) -> Codes:
    """Each code's new place. A missing value keeps its -1."""
    return np.append(places, np.int32(-1)).astype(np.int32).take(codes)
