"""A file's table as text, so that no guess at a type merges two ids or hides a wrong cell."""

import os
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from dialstat._core.arrays import Flags
from dialstat._core.columns import folded, suggestion
from dialstat._core.errors import Option, OptionError
from dialstat._core.files import FOLDERS
from dialstat._core.pool import pooled_map
from dialstat._core.tables import LEFTOVER_INDEX, as_list
from dialstat.io.tables._column import Column
from dialstat.io.tables._delimited import Cells
from dialstat.io.tables._files import read_cells

_MANY_ROWS = 10_000
_TOTAL = re.compile("(?i)((grand |sub)?totals?|sum|average|mean):?")


def read_table(
    path: str | os.PathLike[str],
    *,
    columns: Iterable[str] | None = None,
    categorical: Iterable[str] = (),
    sheet: str | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    quote: str = '"',
    decimal: str | None = None,
    date_format: str | None = None,
) -> pd.DataFrame:
    """Read a table as the command line does.

    A column becomes numbers, flags or times only if no two of its values then merge, so ``007``
    and ``7`` stay text. Columns with no name, and rows with no value, are left out.

    Parameters
    ----------
    path : str or path
        Delimited text, JSON Lines, Parquet, a folder of Parquet parts, or a workbook. A file may be
        compressed. "-" is standard input.
    columns : list of str, optional
        Read only these, whatever their letter case in the file.
    categorical : list of str
        Columns whose values are only labels.
    sheet : str, optional
        Needed if several sheets of a workbook hold a table.
    encoding : str, optional
        Needed for text that is not UTF-8, UTF-16 or UTF-32.
    delimiter : str, optional
        Needed unless it is a comma, tab, semicolon or bar.
    quote : str
        What encloses a field; "" if quotes are part of the text.
    decimal : {"point", "comma"}, optional
        Needed if a column's only fractions look like 1.234 or 1,234.
    date_format : str, optional
        Such as "%d/%m/%Y". Without it, dates that can be read in two ways stay text.

    Returns
    -------
    DataFrame
        The table, with its rows numbered from 0.

    Raises
    ------
    ValueError
        If the file is damaged or leaves doubt. The message names the row and the remedy.

    Examples
    --------
    >>> log = dialstat.mdp.Log(read_table("log.xlsx"))  # doctest: +SKIP
    """
    labels = _named(categorical, "categorical")
    table = TextTable(
        path,
        _named(columns or (), "columns") | labels,
        others=columns is None,
        sheet=sheet,
        encoding=encoding,
        delimiter=delimiter,
        quote=quote,
        decimal=decimal,
        date_format=date_format,
    )
    values = {}
    for name in list(table):
        column = table.pop(name)  # so that the next can use its memory
        values[name] = pd.Categorical(column.labels()) if name in labels else column.array()
    frame = pd.DataFrame(values, copy=False)
    frame.attrs = table.attrs
    return frame


class TextTable(dict[str, Column]):
    """A file's columns by name, each still text, to be read as the part that it plays.

    Parameters
    ----------
    source : str, path or DataFrame
        The file, as for `read_table`.
    wanted : dict
        The columns to read, each with the option that names it in errors. They keep this spelling,
        whatever the file's.
    others : bool
        Also read the file's other columns.
    sheet, encoding, delimiter, quote, decimal, date_format : str, optional
        As for `read_table`.
    """

    def __init__(
        self,
        source: str | os.PathLike[str] | pd.DataFrame | Cells,
        wanted: Mapping[str, str],
        *,
        others: bool = False,
        sheet: str | None = None,
        encoding: str | None = None,
        delimiter: str | None = None,
        quote: str = '"',
        decimal: str | None = None,
        date_format: str | None = None,
    ) -> None:
        decimal = {".": "point", ",": "comma"}.get(decimal or "", decimal)
        if decimal not in (None, "point", "comma"):
            raise ValueError(f"decimal must be 'point' or 'comma', got {decimal!r}")
        if isinstance(source, pd.DataFrame):
            cells, source = cells_of(source), "the table"
        elif isinstance(source, Cells):
            cells, source = source, source.source
        else:
            layout: Any = {"sheet": sheet, "encoding": encoding, "delimiter": delimiter}
            try:
                cells = read_cells(Path(source).expanduser(), wanted, quote=quote, **layout)
            except (ValueError, RecursionError, pa.ArrowException) as error:
                parts = error.args if isinstance(error, OptionError) else [str(error)]
                raise OptionError(f"{source}: ", *parts) from None
        if skipped := cells.title_lines:
            warnings.warn(f"skipped {skipped} line(s) above the header of {source}", stacklevel=2)
        places = dict(sorted(_places(cells.names, wanted, others).items()))
        for at, name in places.items():
            self[name] = Column(name, cells.columns[at], cells, decimal, date_format)
        keys = [name for at, name in places.items() if cells.names[at] in cells.folder_keys]
        self.attrs: dict[str, Any] = {FOLDERS: keys} if keys else {}  # for a frame of these columns
        columns = list(self.values())
        if columns and len(columns[0].rows) > _MANY_ROWS:
            pooled_map(Column.prepare, columns, pa.cpu_count())
        headings = [] if cells.typed else [cells.names[at].strip() for at in places]
        if not (columns and len(columns[0].rows) and (kept := _data_rows(columns, headings)).any()):
            raise ValueError(f"{source} has no rows of data")
        for column in () if kept.all() else columns:
            column.keep(kept)
        _refuse_totals(columns[0])


def cells_of(frame: pd.DataFrame) -> Cells:
    lists = [as_list(values) for _, values in frame.items()]
    return Cells(list(map(str, frame.columns)), lists, typed=True)


def _data_rows(columns: list[Column], headings: list[str]) -> Flags:
    """Not the empty rows, nor the header again where files were joined. One flag may serve all."""
    filled: Flags | np.bool_ = np.True_
    repeats: Flags | np.bool_ = np.bool_(len(headings) > 1)
    if all(column.has_gaps for column in columns):
        filled = reduce(np.logical_or, (column.filled for column in columns))
    for column, heading in zip(columns, headings, strict=False):
        if not repeats.any():
            break
        repeats = repeats & column.holds(heading)
    return np.asarray(filled & ~repeats)


def _refuse_totals(first: Column) -> None:
    """A spreadsheet's last row of sums would pass for one more dialogue."""
    if not first.may_hold_words or (last := first.codes[-1]) < 0:
        return
    if _TOTAL.fullmatch(first.texts[last].as_py()) and (first.codes == last).sum() == 1:
        first.refuse(np.arange(len(first.texts)) == last, "so that row is no data: delete it")


def _named(names: Iterable[str], option: str) -> dict[str, str]:
    return dict.fromkeys([names] if isinstance(names, str) else map(str, names), option)


def _places(header: list[str], wanted: Mapping[str, str], others: bool) -> dict[int, str]:
    """The name under which each place in the header is read."""
    names = [unicodedata.normalize("NFC", name).strip() for name in header]
    places: dict[int, str] = {}
    for name, option in wanted.items():
        if (other := places.setdefault(_find(name, names, option), name)) != name:
            raise ValueError(f"{other!r} and {name!r} are one column: spell it one way")
    counts = Counter(names)
    for at, name in enumerate(names if others else ()):
        if name and at not in places and not LEFTOVER_INDEX.fullmatch(name):
            places[at if counts[name] == 1 else _find(name, names, "columns")] = name
    return places


def _find(name: str, names: list[str], option: str) -> int:
    found = [at for at, other in enumerate(names) if other == name] or [
        at for at, other in enumerate(names) if folded(other) == folded(name)
    ]
    if len(found) > 1:
        raise ValueError(f"the file has several columns named {name!r}")
    if not found:
        hint = f": no column named {name!r}; {suggestion(name, filter(None, names))}"
        lone = (". The file reads as one column: give its ", Option("delimiter"))
        raise OptionError(Option(option), hint, *lone * (len(names) == 1))
    return found[0]
