"""Delimited text: find the header and the delimiter, and hold every row to them."""

import csv
import io
import re
from collections.abc import Collection
from contextlib import suppress
from itertools import islice
from statistics import median_high
from typing import Any, NamedTuple

import pyarrow as pa
from pyarrow import compute
from pyarrow import csv as arrow_csv

from dialstat._core.columns import NUMBER, folded
from dialstat._core.errors import Option, OptionError

HEADER_WITHIN = 100  # rows
_SAMPLE = 1 << 20  # bytes
_LONGEST_ROW = 1 << 30  # bytes


class Cells(NamedTuple):
    """What a file of any format holds."""

    names: list[str]
    columns: list[Any]  # Arrow arrays, or lists
    first_row: int = 1  # its number in the file
    title_lines: int = 0
    typed: bool = False  # whether the format tells text from numbers, so that "1" is text
    source: str = "the file"  # what messages call it


def read_delimited(
    data: bytes, wanted: Collection[str], delimiter: str | None, quote: str
) -> Cells:
    """From UTF-8. Every cell is text."""
    marks = [delimiter.replace("\\t", "\t")] if delimiter else list(",\t;|")
    if len(marks[0]) != 1 or len(quote) > 1:
        raise OptionError(Option("delimiter"), " and ", Option("quote"), " take one character")
    quote = quote if quote.encode() in data else ""
    if quote and b"\r" in data:  # within quotes, Arrow would keep them
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    sample = data[:_SAMPLE].decode(errors="ignore")
    marks = [mark for mark in marks if mark in sample or mark == marks[0]]
    layouts = (_layout(sample, wanted, mark, quote) for mark in marks)
    _, mark, names, above, title = max(layouts, key=lambda layout: layout[0])
    first, ragged = len(above.splitlines()) + 1, []
    body = pa.py_buffer(data)[len(above) :]
    if quote and f"{mark} {quote}".encode() in data:
        body = pa.py_buffer(_unpadded(str(body, "utf-8"), mark, quote).encode())
    if quote and (rest := _from_stray_quote(body, mark, quote)):
        line = data.count(b"\n") - rest.count("\n") + 1
        raise OptionError(f"line {line} has a stray quote: mend it, or give ", Option("quote", ""))
    places = list(map(str, range(len(names))))

    def unfit(row: arrow_csv.InvalidRow) -> str:
        if row.text.strip(f" \t{mark}"):
            ragged.append(f"row {first + row.number - 1} has {row.actual_columns} field(s)")
        return "error" if ragged else "skip"

    def parse(handler: Any, **reading: Any) -> Cells:
        dialect = {
            "delimiter": mark,
            "quote_char": quote or False,
            "newlines_in_values": bool(quote),
        }
        types = dict.fromkeys(places, pa.large_string())
        table = arrow_csv.read_csv(
            body if len(body) else pa.py_buffer(b"\n"),
            arrow_csv.ReadOptions(column_names=places, **reading),
            arrow_csv.ParseOptions(**dialect, invalid_row_handler=handler),
            arrow_csv.ConvertOptions(column_types=types, check_utf8=False),
        )
        return Cells(names, table.columns, first, title)

    with suppress(pa.ArrowInvalid):
        return parse(None)
    try:  # in one block, Arrow can number a wrong row, and takes a row of any length
        return parse(unfit, use_threads=False, block_size=_LONGEST_ROW)
    except pa.ArrowInvalid as error:
        problem = f"{ragged[0]}, but the header has {len(names)}" if ragged else error
        raise OptionError(f"{problem}; see ", Option("delimiter")) from None


def header_row(rows: list[list[str]], wanted: Collection[str]) -> tuple[int, int]:
    """The first row with most of the wanted names, and how many. A title fills too few cells."""
    names = set(map(folded, wanted))
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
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


def _layout(sample: str, wanted: Collection[str], mark: str, quote: str) -> tuple[Any, ...]:
    """How well `mark` splits the sample; then it, the names, all above the data, the title."""
    lines, rows = io.StringIO(sample, newline=""), [([""], 0)]
    reader = csv.reader(lines, delimiter=mark, quotechar=quote or None, skipinitialspace=True)
    with suppress(csv.Error):  # a field too long for this module ends the sample
        rows.extend((row, lines.tell()) for row in islice(reader, HEADER_WITHIN))
    at, named = header_row([row for row, _ in rows], wanted)
    names, start = rows[at]
    fits = [len(row) == len(names) for row, _ in rows[at + 1 :] if row]
    merit = named, len(names) > 1 and 2 * sum(fits) > len(fits), len(names) > 1, -at, len(names)
    title = sum(any(map(str.strip, row)) for row, _ in rows[:at])
    return merit, mark, names, sample[:start].encode(), title


def _unpadded(text: str, mark: str, quote: str) -> str:
    """Without the spaces before quoted fields, which Arrow would take for unquoted ones."""
    q, inside = re.escape(quote), f"[^{re.escape(mark)}\n]"
    return re.sub(f"(?<!{inside}) *({q}[^{q}]*(?:{q}{q}[^{q}]*)*{q} *(?!{inside}))", r"\1", text)


def _from_stray_quote(body: pa.Buffer, mark: str, quote: str) -> str:
    """The text from the first field that is not closed properly, which would swallow rows."""
    q, m = (f"\\x{{{ord(sign):x}}}" for sign in (quote, mark))
    field = f"{q}(?:[^{q}]|{q}{q})*{q} *|[^{q}{m}\\n][^{m}\\n]*|"
    ends = pa.array([0, len(body)], pa.int64()).buffers()[1]
    whole = pa.Array.from_buffers(pa.large_string(), 1, [None, ends, body])
    rest = compute.replace_substring_regex(whole, f"^(?:(?:{field})(?:[{m}\\n]|$))*", "")
    return str(rest[0].as_py())
