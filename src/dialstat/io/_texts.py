"""Cells of any type as trimmed text, each distinct text once."""

import json
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from dialstat._core.arrays import Codes, Flags
from dialstat._core.errors import Option, OptionError

_TEXT = pa.large_string()
_SAMPLE = 20_000  # rows
_as_json = json.JSONEncoder(ensure_ascii=False, default=str).encode


class Texts:
    """A column's cells as text. `rows` has their numbers in the file, and fractions get `mark`."""

    def __init__(self, name: str, cells: Any, rows: pd.Index, mark: str) -> None:
        self.name, self.rows, self._cells, self._mark = name, rows, cells, mark
        self.place: Callable[[int], str] = "row {}".format
        self._spelled: tuple[Codes, pa.Array] | None = None

    @property
    def codes(self) -> Codes:
        """Each row's place in `texts`, or -1."""
        return self.encode()[0]

    @property
    def texts(self) -> pa.Array:
        return self.encode()[1]

    def encode(self) -> tuple[Codes, pa.Array]:
        """Both, found once. Before Python 3.12, cached_property lets one thread work at a time."""
        self._spelled = self._spelled or _encoded(self._cells, self._mark)
        return self._spelled

    def keep(self, rows: Flags) -> None:
        """Leave out the other rows."""
        used, places = np.unique(np.append(-1, self.codes[rows]), return_inverse=True)
        self._spelled = (places[1:] - 1).astype(np.int32), self.texts.take(used[1:])
        self.rows = self.rows[rows]

    def holds(self, text: str) -> Flags:
        """Which rows hold this text."""
        return np.append(compute.equal(self.texts, text), False)[self.codes]

    def match(self, pattern: str, n_first: int | None = None) -> Flags:
        """Which texts, of all or the first few, match as a whole."""
        return np.asarray(compute.match_substring_regex(self.texts[:n_first], f"^(?:{pattern})$"))

    def all_match(self, pattern: str) -> bool:
        return bool(self.match(pattern, 1).all() and self.match(pattern).all())

    def spread(self, values: Any) -> pd.Series:
        """From a value for each text to one for each row."""
        rows = pd.Series(values).array.take(self.codes, allow_fill=True)
        return pd.Series(rows, self.rows, name=self.name, copy=False)

    def point_at(self, wrong: Flags) -> str:
        """The start of a message about the first wrong text."""
        code = int(wrong.argmax())
        text, row = str(self.texts[code]), self.rows[(self.codes == code).argmax()]
        return f"column {self.name!r} holds {text!r:.80} in {self.place(row)}, "

    def refuse(self, wrong: Flags, *why: str | Option) -> NoReturn:
        raise OptionError(self.point_at(wrong), *why)


def is_text(cells: Any) -> bool:
    return getattr(cells, "type", None) in (pa.string(), pa.large_string(), pa.string_view())


def of_one_type(values: list[Any]) -> tuple[Any, bool]:
    """An Arrow array if all are of one plain type, else the list; and whether any is nested."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds <= {int, float} or kinds in ({bool}, {str}):
        with suppress(OverflowError, UnicodeError, pa.ArrowInvalid):
            return pa.chunked_array([pa.array(values, None if kinds else pa.float64())]), False
    return values, bool(kinds & {list, dict})


def _encoded(cells: Any, mark: str) -> tuple[Codes, pa.Array]:
    """Each row's code, -1 where it is empty, and the texts. A list's fractions get this `mark`.

    A text may be listed twice where nearly all differ, as looking for repeats would only cost time.
    """
    try:
        codes, found = _spelled_by_arrow(cells)
    except (TypeError, pa.ArrowException):
        values = cells if isinstance(cells, list) else cells.to_pylist()
        codes, found = _deduplicated(pa.array([_spelled(value, mark) for value in values], _TEXT))
    texts = compute.utf8_trim_whitespace(found)
    if not compute.all(plain := compute.string_is_ascii(texts), min_count=0).as_py():
        other = compute.invert(plain.fill_null(True))
        composed = [unicodedata.normalize("NFC", text) for text in texts.filter(other).to_pylist()]
        texts = compute.replace_with_mask(texts, other, pa.array(composed, _TEXT))
    empty = compute.equal(texts, "").fill_null(True)
    if empty.true_count or not texts.equals(found):
        places, texts = _deduplicated(compute.if_else(empty, None, texts))
        codes = np.append(places, np.int32(-1))[codes]
    return codes, texts


def _deduplicated(cells: pa.Array | pa.ChunkedArray) -> tuple[Codes, pa.Array]:
    cells = cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells])
    if len(cells) > _SAMPLE and len(cells[:_SAMPLE].unique()) > 0.9 * _SAMPLE:
        filled = np.asarray(cells.is_valid())
        codes = np.where(filled, filled.cumsum(dtype=np.int32) - 1, np.int32(-1))
        return codes, cells.drop_null().combine_chunks()
    found = cells.dictionary_encode().combine_chunks()
    return found.indices.fill_null(-1).to_numpy(), found.dictionary


def _spelled_by_arrow(cells: Any) -> tuple[Codes, pa.Array]:
    if isinstance(cells, list) or isinstance(cells.type, pa.BaseExtensionType):
        raise TypeError("Arrow cannot spell these")
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    codes, found = _deduplicated(cells.cast(_TEXT) if is_text(cells) else cells)
    if pa.types.is_duration(found.type):
        found = pa.array(found.to_pandas().dt.total_seconds())
    if pa.types.is_floating(found.type):
        found = compute.if_else(compute.is_nan(found), None, found)
        with suppress(pa.ArrowInvalid):  # so that a long id gets no exponent
            found = found.cast(pa.int64())
    return codes, found.cast(_TEXT)


def _spelled(value: Any, mark: str) -> str | None:
    if isinstance(value, float):
        return None if value != value else repr(value).removesuffix(".0").replace(".", mark)
    text = _as_json(value) if isinstance(value, list | dict | bool) else str(value)
    return None if value is None else text.encode(errors="replace").decode()  # half an emoji
