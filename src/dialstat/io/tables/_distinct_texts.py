"""Cells of any type as codes into their distinct texts, which are trimmed.

With PyArrow's dictionaries and patterns in place of this and `PackedTexts`, a CSV of a million rows
takes over twice as long to read: 0.16 s, not 0.06 s, and with long fractions 0.40 s, not 0.17 s.
"""

import json
import unicodedata
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute

from dialstat._core.arrays import Codes, Flags
from dialstat._core.tables import as_list
from dialstat.kernels import PackedTexts

TEXT = pa.large_string()
TEXT_TYPES = {pa.string().id, TEXT.id, pa.string_view().id}
_ARROW_TYPES = {str: TEXT, bool: pa.bool_(), int: pa.int64(), float: pa.float64()}
_LEAST_SAMPLE, _LARGEST_SAMPLE = 256, 20_000  # rows that show whether most texts differ
_as_json = json.JSONEncoder(ensure_ascii=False, default=str).encode

_Piece: TypeAlias = tuple[NDArray[Any], Any]  # as for PackedTexts


class DistinctTexts(NamedTuple):
    codes: Codes
    texts: Any  # an Arrow array, perhaps in chunks
    packed: PackedTexts  # the same texts
    n_empty: int
    verbatim: bool = False  # whether the cells already are the rows' texts

    def of_rows(self, rows: Flags) -> "DistinctTexts":
        """Without the other rows, and the texts that only they hold."""
        codes = self.codes[rows]
        used = np.bincount(codes + 1, minlength=len(self.texts) + 1)[1:] > 0
        return _renumbered(codes, _places(used), self.texts.filter(used))


def is_text(cells: Any) -> bool:
    return not isinstance(cells, list) and cells.type.id in TEXT_TYPES


def is_of_pandas(cells: Any) -> bool:
    """Whether they are periods or intervals, of which Arrow knows only the numbers inside."""
    return not isinstance(cells, list) and str(cells.type).startswith("extension<pandas.")


def of_one_type(values: list[Any]) -> tuple[Any, bool]:
    """An Arrow array if all are of one plain type, else the list; and whether any is nested."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds <= {int, float} or kinds in ({bool}, {str}):
        kind = _ARROW_TYPES[kinds.pop() if len(kinds) == 1 else float]
        with suppress(OverflowError, UnicodeError, pa.ArrowInvalid):
            return pa.chunked_array([pa.array(values, kind)]), False
    return values, bool(kinds & {list, dict, np.ndarray})


def pooled(size: int, dtype: Any) -> NDArray[Any]:
    """An empty array in memory that Arrow has just freed, which is quicker than new pages."""
    return np.frombuffer(pa.allocate_buffer(size * np.dtype(dtype).itemsize), dtype)


def distinct_texts(cells: Any, mark: str) -> DistinctTexts:
    """A list's fractions get this `mark`."""
    if not is_text(cells):
        codes, spelled = _spelled(cells, mark)
        found = distinct_texts(spelled, mark)
        return found._replace(verbatim=False) if codes is None else _renumbered(codes, *found[:2])
    found = _numbered(cells)
    tidy = _tidied(found.texts, *found.packed.survey())
    if tidy is found.texts or tidy.equals(found.texts):
        return found
    return _renumbered(found.codes, *_numbered(tidy)[:2])


def _numbered(cells: Any) -> DistinctTexts:
    n_nulls = cells.null_count
    cells = cells.cast(TEXT) if pa.types.is_string_view(cells.type) else cells
    cells = cells.fill_null("") if n_nulls else cells
    n_first = min(len(cells) // 16, _LARGEST_SAMPLE)
    if n_first > _LEAST_SAMPLE and _packed(cells[:n_first]).distinct()[0].max() > n_first / 2:
        pieces = _pieces(cells)
        filled = [offsets[1:] > offsets[:-1] for offsets, _ in pieces]
        codes = _places(np.concatenate(filled))
        if n_empty := len(codes) - 1 - int(codes.max()):
            pieces = [(x[np.append(k, True)], y) for (x, y), k in zip(pieces, filled, strict=True)]
        texts = pa.chunked_array(map(_in_arrow, pieces))
    else:
        codes, *pieces = _packed(cells).distinct(out=pooled(len(cells), np.int32))
        texts, n_empty = _in_arrow(pieces[0]), int(np.count_nonzero(codes < 0))
    return DistinctTexts(codes, texts, PackedTexts(pieces), n_empty, verbatim=n_empty == n_nulls)


def _places(kept: Flags) -> Codes:
    """Each one's place among those that are kept, or -1."""
    if kept.all():
        return np.arange(len(kept), dtype=np.int32)
    return kept.cumsum(dtype=np.int32) * kept - 1


def _renumbered(codes: Codes, places: Codes, texts: Any) -> DistinctTexts:
    codes = np.append(places, np.int32(-1))[codes]
    return DistinctTexts(codes, texts, _packed(texts), int(np.count_nonzero(codes < 0)))


def _packed(cells: Any) -> PackedTexts:
    return PackedTexts(_pieces(cells))


def _pieces(cells: Any) -> list[_Piece]:
    width, pieces = 8 if cells.type.id == TEXT.id else 4, []
    for chunk in filter(len, getattr(cells, "chunks", [cells])):
        _, offsets, data = chunk.buffers()
        offsets = np.frombuffer(offsets, f"i{width}", len(chunk) + 1, width * chunk.offset)
        pieces.append((offsets, data or b""))
    return pieces


def _in_arrow(piece: _Piece) -> Any:
    kind = TEXT if piece[0].itemsize == 8 else pa.string()
    return pa.Array.from_buffers(kind, len(piece[0]) - 1, [None, *map(pa.py_buffer, piece)])


def _tidied(texts: Any, padded: bool, alphabet: str) -> Any:
    """Trimmed, and with each accent in one form."""
    if padded or any(map(str.isspace, alphabet)):
        texts = compute.utf8_trim_whitespace(texts)
    if not (unsettled := "".join(filter(_may_compose, alphabet))):
        return texts
    chosen = np.asarray(compute.match_substring_regex(texts, f"[{unsettled}]"))
    composed = [unicodedata.normalize("NFC", text) for text in texts.filter(chosen).to_pylist()]
    return compute.replace_with_mask(texts, pa.array(chosen), pa.array(composed, texts.type))


def _may_compose(character: str) -> bool:
    """Whether Unicode's composed form may differ for it: a mark, a part of a syllable, an alias."""
    part = "\u1100" <= character <= "\u11ff" or character == "\U00016d67"
    mark = unicodedata.category(character).startswith("M")
    return part or mark or not unicodedata.is_normalized("NFC", character)


def _spelled(cells: Any, mark: str) -> tuple[Codes | None, Any]:
    """Each row's place among some texts, or None if they are the rows' own; and the texts."""
    if not isinstance(cells, list):
        with suppress(pa.ArrowException):
            if not isinstance(cells.type, pa.BaseExtensionType):
                return _spelled_by_arrow(cells)
        cells = as_list(cells.to_pandas()) if is_of_pandas(cells) else cells.to_pylist()
    return None, pa.array([_spelled_by_python(value, mark) for value in cells], TEXT)


def _spelled_by_arrow(cells: Any) -> tuple[Codes, Any]:
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    coded = cells.dictionary_encode().combine_chunks()
    found = coded.dictionary
    if pa.types.is_duration(found.type):
        found = pa.array(found.to_pandas().dt.total_seconds())
    if pa.types.is_floating(found.type):
        found = compute.if_else(compute.is_nan(found), None, found)
        with suppress(pa.ArrowInvalid):  # so that a long id gets no exponent
            found = found.cast(pa.int64())
    return coded.indices.fill_null(-1).to_numpy(), found.cast(TEXT)


def _spelled_by_python(value: Any, mark: str) -> str | None:
    if isinstance(value, float):
        return None if value != value else repr(value).removesuffix(".0").replace(".", mark)
    text = _as_json(value) if isinstance(value, list | dict | bool) else str(value)
    return None if value is None else text.encode(errors="replace").decode()  # half an emoji
