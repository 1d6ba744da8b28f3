"""Read a large Parquet table of exchanges in parts, each with the whole of its dialogues."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from dialstat._core.arrays import Indices
from dialstat._core.categories import factorize
from dialstat._core.columns import folded
from dialstat.io.tables._column import Column
from dialstat.io.tables._delimited import Cells
from dialstat.io.tables._distinct_texts import is_of_pandas, is_text
from dialstat.io.tables._parquet import ParquetParts
from dialstat.io.transcripts._read import ExchangeTable

PART_ROWS = 20_000


@dataclass(frozen=True)
class ExchangePart:
    """A run of a file's rows, among all the other rows of their dialogues.

    Attributes
    ----------
    table : ExchangeTable
        The rows, and any before and after them that their dialogues need.
    rows : slice
        The part's own rows, by their labels in `table`, with both ends included.
    n_rows : int or None
        Of the whole file; None if this part is all of it.
    texts : set of str
        The columns that a Parquet file stores as text, and its periods and intervals.
    """

    table: ExchangeTable
    rows: slice
    n_rows: int | None
    texts: set[str]


def exchange_parts(
    path: str | os.PathLike[str], wanted: Mapping[str, str], **options: Any
) -> Iterator[ExchangePart]:
    """Read a table of exchanges in as little memory as its layout allows.

    Parquet with a row an exchange comes in parts of about 20,000 rows, which grow if a dialogue's
    rows lie further apart than that. Any other file comes as one part.

    Parameters
    ----------
    path : str or path
        A file, or a folder of Parquet parts.
    wanted : dict
        As for `ExchangeTable`.
    **options : dict
        As for `ExchangeTable`.

    Yields
    ------
    ExchangePart
        In the order of the file. Each row is the own row of one.
    """

    def opened(table: pa.Table, start: int) -> ExchangeTable:
        cells = Cells(table.column_names, table.columns, 1 + start, typed=True, source=str(path))
        cells = cells._replace(folder_keys=source.folder_keys if source else ())
        return ExchangeTable(cells, wanted, **options)

    def texts(table: ExchangeTable) -> set[str]:
        return {name for name in table if folded(name) in stored_text and not table.paired}

    source, stored_text = _parquet(Path(path).expanduser()), set()
    if source is not None:
        columns = zip(source.empty.column_names, source.empty.columns, strict=True)
        stored_text = {folded(k) for k, x in columns if is_text(x) or is_of_pandas(x)}
    if source is None or (name := _dialogue_column(source, opened, options)) is None:
        whole = ExchangeTable(path, wanted, **options)
        yield ExchangePart(whole, slice(None), None, texts(whole))
        return
    pieces, held, held_from = source.pieces(PART_ROWS), source.empty, 0
    for low, start, stop, high in _plan(*_spans(source, name), source.n_rows):
        found, n_found = [held.slice(low - held_from)], len(held) - (low - held_from)
        while n_found < high - low:
            found.append(next(pieces))
            n_found += len(found[-1])
        held, held_from = pa.concat_tables(found), low
        table = opened(held.slice(0, high - low), low)
        yield ExchangePart(table, slice(1 + start, stop), source.n_rows, texts(table))


def _parquet(path: Path) -> ParquetParts | None:
    """None for anything else, and for a damaged file, which the usual reader describes."""
    if str(path) != "-" and (path.is_dir() or path.is_file()):  # a pipe can be read only once
        with suppress(ValueError, OSError, pa.ArrowException):
            return ParquetParts(path)
    return None


def _dialogue_column(source: ParquetParts, opened: Any, options: dict[str, Any]) -> str | None:
    """None if the table is small, or holds transcripts."""
    wanted = folded(options.get("dialogue") or "dialogue")
    names = [name for name in source.empty.column_names if folded(name) == wanted]
    if source.n_rows <= PART_ROWS or len(names) != 1:
        return None
    return None if opened(next(source.pieces(PART_ROWS // 10)), 0).paired else names[0]


def _spans(source: ParquetParts, name: str) -> tuple[Indices, Indices]:
    """Each dialogue's first and last row. Two whose ids share a hash would only widen a part."""
    found, start = [], 0
    for piece in source.pieces(5 * PART_ROWS, name):
        ids = (
            Column(name, piece[name], Cells([], [], start, typed=True), None, None).text().dropna()
        )
        codes, distinct = factorize(ids)
        rows = pd.Series(ids.index).groupby(codes).agg(["min", "max"])
        found.append(rows.set_axis(pd.util.hash_array(distinct.to_numpy(object))))
        start += len(piece)
    spans = pd.concat(found).groupby(level=0, sort=False).agg({"min": "min", "max": "max"})
    spans = spans.sort_values("min")
    return spans["min"].to_numpy(np.intp), spans["max"].to_numpy(np.intp)


def _plan(firsts: Indices, lasts: Indices, n_rows: int) -> Iterator[tuple[int, int, int, int]]:
    """Rows `start` to `stop` need those from `low` to `high`, which are at most twice as many."""
    reach, start = np.maximum.accumulate(np.append(-1, lasts)), 0  # of the first so many dialogues
    while start < n_rows:
        open_from = firsts[reach[1:].searchsorted(start) :][:1]
        low, stop = min([start, *open_from.tolist()]), start + PART_ROWS
        while (
            stop - start
            < (needed := max(int(reach[firsts.searchsorted(stop)]) + 1, stop) - low) / 2
        ):
            stop = start + needed
        stop = n_rows if stop + PART_ROWS // 4 > n_rows else stop
        yield low, start, stop, n_rows if stop == n_rows else low + needed
        start = stop
