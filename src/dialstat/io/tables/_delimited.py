"""Delimited text: find the header and the delimiter, and hold every row to them."""

import csv
import io
import re
from collections.abc import Collection
from contextlib import suppress
from itertools import islice
from statistics import median_high
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute
from pyarrow import csv as arrow_csv

from dialstat._core.columns import NUMBER, folded
from dialstat._core.errors import Option, OptionError

HEADER_WITHIN = 100  # rows
_SAMPLE = 1 << 20  # bytes
_LINE_END = re.compile(rb"\r\n?|\n")
_LONGEST_ROW = 1 << 30  # bytes


class Cells(NamedTuple):
    """What a file of any format holds."""

    names: list[str]
    columns: list[Any]  # Arrow arrays, or lists
    first_row: int = 1  # its number in the file
    title_lines: int = 0
    typed: bool = False  # whether the format tells text from numbers, so that "1" is text
    source: str = "the file"  # what messages call it
    folder_keys: tuple[str, ...] = ()  # the columns that come from folders named key=value


def read_delimited(
    data: memoryview, wanted: Collection[str], delimiter: str | None, quote: str
) -> Cells:
    """From UTF-8. Every cell is text."""
    marks = [delimiter.replace("\\t", "\t")] if delimiter else list(",\t;|")
    if len(marks[0]) != 1 or len(quote) > 1 or not (marks[0] + quote).isascii():
        problem = " take one ASCII character"
        raise OptionError(Option("delimiter"), " and ", Option("quote"), problem)
    sample = bytes(data[:_SAMPLE])
    marks = [mark for mark in marks if mark == marks[0] or mark.encode() in sample]
    layouts = (_layout(sample, wanted, mark, quote) for mark in marks)
    _, mark, names, n_above, title = max(layouts, key=lambda layout: layout[0])
    above = [line.end() for line in islice(_LINE_END.finditer(data), n_above)]
    body = data[[0, *above, len(data)][n_above] :]
    first, ragged = n_above + 1, []
    if quoted := bool(quote and re.search(re.escape(quote).encode(), body)):
        body = _with_sound_quotes(body, mark, quote, first)
    places = list(map(str, range(len(names))))

    def unfit(row: arrow_csv.InvalidRow) -> str:
        if row.text.strip(f" \t{mark}"):
            ragged.append(f"row {first + row.number - 1} has {row.actual_columns} field(s)")
        return "error" if ragged else "skip"

    def parse(handler: Any, **reading: Any) -> Cells:
        dialect = {"delimiter": mark, "quote_char": quote or False}
        types = dict.fromkeys(places, pa.string())
        table = arrow_csv.read_csv(
            pa.py_buffer(body or b"\n"),
            arrow_csv.ReadOptions(column_names=places, **reading),
            arrow_csv.ParseOptions(
                **dialect, newlines_in_values=quoted, invalid_row_handler=handler
            ),
            arrow_csv.ConvertOptions(column_types=types, check_utf8=False),
        )
        return Cells(names, table.columns, first, title)

    with suppress(pa.ArrowInvalid):
        return parse(None, use_threads=len(body) > _SAMPLE)
    try:  # in one block, Arrow can number a wrong row, and takes a row of any length
        return parse(unfit, use_threads=False, block_size=_LONGEST_ROW)
    except pa.ArrowInvalid as error:
        advice = "Give each row as many as the header has names, or see "
        problem = (
            f"{ragged[0]}, but the header has {len(names)}. {advice}"
            if ragged
            else f"{error}; see "
        )
        raise OptionError(problem, Option("delimiter")) from None


def header_row(rows: list[list[str]], wanted: Collection[str]) -> tuple[int, int]:
    """The first row with most of the wanted names, and how many. A title fills too few cells."""
    names = set(map(folded, wanted))
    filled = [len(row) - row.count("") for row in rows]
    usual = median_high([n for n in filled if n] or [1])
    indexed = any(row and row[0].strip() for row in rows[-2:])
    least = min(usual, max(3, usual / 2))

    top = next((at for at, n in enumerate(filled) if n), 0)

    def merit(at: int) -> tuple[int, bool, bool]:
        index = indexed and filled[at] and not rows[at][0].strip()  # pandas gives it no name
        data = at > top and any(re.fullmatch(NUMBER, cell.strip()) for cell in rows[at])
        named = len(names.intersection(map(folded, rows[at])))
        return named, filled[at] + index >= least and not data, at >= top

    perfect = next((at for at in range(len(rows)) if merit(at) == (len(names), True, True)), None)
    at = max(range(len(rows)), key=merit) if perfect is None else perfect
    return at, merit(at)[0]


def _layout(sample: bytes, wanted: Collection[str], mark: str, quote: str) -> tuple[Any, ...]:
    """How well `mark` splits the sample; then it, the names, the lines above the data and title."""
    lines = io.TextIOWrapper(io.BytesIO(sample), "utf-8", errors="ignore")
    reader = csv.reader(lines, delimiter=mark, quotechar=quote or None, skipinitialspace=True)
    rows, ends = [[""]], [0]
    with suppress(csv.Error):  # a field too long for this module ends the sample
        for row in islice(reader, HEADER_WITHIN):
            rows.append(row)
            ends.append(reader.line_num)
    at, named = header_row(rows, wanted)
    width, widths = len(rows[at]), [*filter(None, map(len, rows[at + 1 :]))]
    merit = named, width > 1 and 2 * widths.count(width) > len(widths), width > 1, -at, width
    title = sum(any(map(str.strip, row)) for row in rows[:at])
    return merit, mark, rows[at], ends[at], title


def _with_sound_quotes(body: Any, mark: str, quote: str, first: int) -> Any:
    """The rows from line `first`, checked: Arrow lets a quote that is never closed swallow rows."""
    q, ends = re.escape(quote), re.escape(mark) + r"\r\n"
    spaces = "" if mark == " " else " *"
    bare = f"{spaces}(?:[^ {q}{ends}][^{ends}]*)?"

    def all_are(field: str) -> bool:
        whole, rows = as_one_cell(body, pa.large_binary()), f"^(?:(?:{field})[{ends}])*(?:{field})$"
        return bool(compute.match_substring_regex(whole, rows)[0].as_py())

    quoted = rf"{q}(?:[^{q}\r]|{q}{q})*{q}{spaces}"
    if all_are(f"{quoted}|{bare}"):
        return body
    # Within quotes, Arrow would keep carriage returns.
    body = bytes(body).replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if all_are(f"{quoted}|{bare}"):
        return body
    body = _unpadded(body.decode(), mark, quote).encode() if spaces else body
    sound = re.match(rf"(?:(?:{quoted}|(?!{q})[^{ends}]*)(?:[{ends}]|\Z))*+".encode(), body)
    if sound and sound.end() < len(body):
        line = first + body.count(b"\n", 0, sound.end())
        raise OptionError(f"line {line} has a stray quote: mend it, or give ", Option("quote", ""))
    return body


def as_one_cell(data: Any, kind: pa.DataType) -> pa.Array:
    """Without a copy."""
    offsets = pa.py_buffer(np.array([0, len(data)], np.int64))
    return pa.Array.from_buffers(kind, 1, [None, offsets, pa.py_buffer(data)])


def _unpadded(text: str, mark: str, quote: str) -> str:
    """Without the spaces before quoted fields, which Arrow would take for unquoted ones."""
    q, inside = re.escape(quote), f"[^{re.escape(mark)}\n]"
    return re.sub(f"(?<!{inside}) *({q}[^{q}]*(?:{q}{q}[^{q}]*)*{q} *(?!{inside}))", r"\1", text)
