"""A file's table as text, so that no guess at a type merges two ids or hides a wrong cell."""

import os
import re
import unicodedata
import warnings
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from dialstat._core.columns import folded, suggestion
from dialstat._core.errors import Option, OptionError
from dialstat._core.tables import LEFTOVER_INDEX
from dialstat.io._delimited import Cells
from dialstat.io._sources import read_cells
from dialstat.io._values import Column

_MANY_ROWS = 20_000
_TOTAL = r"(?i)((grand |sub)?totals?|sum|average|mean):?"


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
    values = {
        name: column.labels().astype("category") if name in labels else column.values()
        for name, column in table.items()
    }
    return pd.DataFrame(values, copy=False).reset_index(drop=True)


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
        if not cells.typed:
            _encode_on_threads(list(self.values()))
        filled = np.array(False)
        for column in self.values():
            if (filled := filled | (column.codes >= 0)).all():
                break
        repeats = np.array(
            not cells.typed and len(places) > 1
        )  # of the header, where files were joined
        for at, name in places.items():
            if repeats.any():
                repeats = repeats & self[name].holds(cells.names[at].strip())
        if not (filled := filled & ~repeats).any():
            raise ValueError(f"{source} has no rows of data")
        for column in () if filled.all() else self.values():
            column.keep(filled)
        _refuse_totals(next(iter(self.values())))


def cells_of(frame: pd.DataFrame) -> Cells:
    lists = [x.astype(object).where(x.notna(), None).tolist() for _, x in frame.items()]
    return Cells(list(map(str, frame.columns)), lists, typed=True)


def _encode_on_threads(columns: list[Column]) -> None:
    """Finding the distinct texts is half of the work, and Arrow does it without the GIL."""
    if columns and len(columns[0].rows) > _MANY_ROWS:
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            list(pool.map(Column.encode, columns))


def _refuse_totals(first: Column) -> None:
    """A spreadsheet's last row of sums would pass for one more dialogue."""
    last = np.arange(len(first.texts)) == first.codes[-1]
    alone = last.any() and (first.codes == first.codes[-1]).sum() == 1
    if alone and re.fullmatch(_TOTAL, str(first.texts[first.codes[-1]])):
        first.refuse(last, "so that row is no data: delete it")


def _named(names: Iterable[str], option: str) -> dict[str, str]:
    return dict.fromkeys([names] if isinstance(names, str) else map(str, names), option)


def _places(header: list[str], wanted: Mapping[str, str], others: bool) -> dict[int, str]:
    """The name under which each place in the header is read."""
    names = [unicodedata.normalize("NFC", name).strip() for name in header]
    places: dict[int, str] = {}
    for name, option in wanted.items():
        if (other := places.setdefault(_find(name, names, option), name)) != name:
            raise ValueError(f"{other!r} and {name!r} are one column: spell it one way")
    rest = [name for at, name in enumerate(names) if others and name and at not in places]
    rest = [name for name in rest if not LEFTOVER_INDEX.fullmatch(name)]
    return places | {_find(name, names, "columns"): name for name in rest}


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
