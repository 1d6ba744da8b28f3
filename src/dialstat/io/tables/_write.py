"""Write a table in the format that its name says. Users' text never becomes a formula."""

import bz2
import csv
import datetime
import gzip
import json
import lzma
import math
import os
import re
from collections.abc import Callable, Iterator
from io import BytesIO
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from traceback import clear_frames
from typing import IO, Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from dialstat._core.columns import is_missing
from dialstat._core.files import atomic, output_format
from dialstat._core.formatting import printable
from dialstat._core.tables import as_frame, as_list

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_PLAIN_NUMBER = re.compile(r"[+-]?[0-9]+([.,][0-9]+)?([eE][+-]?[0-9]+)?")
_SHEET_ROWS, _SHEET_COLUMNS, _CELL_LENGTH, _EXACT_IN_SHEET = 1_048_575, 16_384, 32_767, 10**15
_BLOCK = 1 << 16  # rows that are Python objects at one time
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_as_json = json.JSONEncoder(ensure_ascii=False, default=str).encode
_PLAIN_OBJECTS = {"boolean", "bytes", "date", "decimal", "empty", "floating", "string", "time"}


def write_table(table: Any, path: str | os.PathLike[str] | IO[str]) -> None:
    """Write a table, without its index.

    Parameters
    ----------
    table : pandas, Polars or PyArrow table, or an iterator of them
        An iterator's tables have the same columns, and are written one at a time as one table.
    path : str, path or text stream
        It ends in .csv, .tsv, .jsonl or .json, perhaps followed by .gz, .bz2 or .xz, or in
        .parquet or .xlsx. A file is replaced only once the new one is whole. A stream, which may be
        a terminal, gets CSV with control characters spelled out.
    """
    frames = (as_frame(x, "table") for x in (table if isinstance(table, Iterator) else [table]))
    if not isinstance(path, str | os.PathLike):
        return _write_delimited(frames, path, printable, lineterminator="\n")
    form, opener = output_format(path), _OPENERS.get(Path(path).suffix.lower(), open)
    with atomic(path) as draft:
        named = (frame.rename(columns=str).reset_index(drop=True) for frame in frames)
        if form == "workbook":
            return _write_workbook(pd.concat(named), draft)
        if form == "parquet":
            return _write_parquet(named, draft)
        with opener(draft, "wt", encoding="utf-8", newline="") as file:
            if form in ("json", "jsonl"):
                return _write_json(named, file, listed=form == "json")
            separator = "\t" if form == "tsv" else ","
            return _write_delimited(frames, file, str, delimiter=separator, lineterminator="\r\n")


def _write_delimited(
    frames: Iterator[pd.DataFrame], file: IO[str], spell: Callable[[Any], str], **dialect: Any
) -> None:
    writer = csv.writer(file, **dialect)
    for i, frame in enumerate(frames):
        if i == 0:
            writer.writerow(_guarded(spell(name)) for name in frame.columns.tolist())
        for start in range(0, len(frame), _BLOCK):
            block = frame if len(frame) <= _BLOCK else frame.iloc[start : start + _BLOCK]
            writer.writerows(zip(*(_fields(x, spell) for _, x in block.items()), strict=True))


def _write_json(frames: Iterator[pd.DataFrame], file: IO[str], *, listed: bool) -> None:
    separator = ""
    file.write("[" * listed)
    for frame in frames:
        names = frame.columns.tolist()
        for row in _rows(frame.replace([math.inf, -math.inf], math.nan)):
            file.write(separator + _as_json(dict(zip(names, row, strict=True))))
            separator = ",\n" if listed else "\n"
    file.write("]" * listed + "\n")


def _write_parquet(frames: Iterator[pd.DataFrame], path: Path) -> None:
    """The parts wait on disk until all their types are known: one may have a column of gaps."""
    import pyarrow as pa
    from pyarrow import parquet

    tables = (pa.Table.from_pandas(x.apply(_storable), preserve_index=False) for x in frames)
    first, second = next(tables), next(tables, None)
    if second is None:
        return parquet.write_table(first, path)
    with TemporaryFile(dir=path.parent) as waiting:
        schemas = []
        for table in chain([first, second], tables):
            with pa.ipc.new_stream(waiting, table.schema) as writer:
                writer.write_table(table)
            schemas.append(table.schema)
        waiting.seek(0)
        schema = pa.unify_schemas(schemas, promote_options="permissive")
        with parquet.ParquetWriter(path, schema.remove_metadata()) as writer:
            for _ in schemas:
                writer.write_table(pa.ipc.open_stream(waiting).read_all().cast(writer.schema))
    return None


def _fields(values: pd.Series, spell: Callable[[Any], str]) -> list[Any]:
    """As the csv module takes them: None where missing."""
    if values.dtype.kind in "biu" or values.dtype == np.float64:
        return as_list(values)
    if values.dtype.kind in "fM":
        return as_list(values.astype(str).where(values.notna()))
    cells = values.map(_cell).array if values.dtype == object else values.array
    codes, distinct = cells.factorize()
    texts = [_guarded(spell(value)) for value in distinct.tolist()]
    return np.array([*texts, None], dtype=object)[codes].tolist()


def _guarded(text: str) -> str:
    """With a leading ' if a spreadsheet would run it as a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _PLAIN_NUMBER.fullmatch(text) else text


def _write_workbook(frame: pd.DataFrame, path: Path) -> None:
    import xlsxwriter

    if len(frame) > _SHEET_ROWS or frame.shape[1] > _SHEET_COLUMNS:
        raise ValueError(
            f"a sheet cannot hold a table of shape {frame.shape}: use .csv or .parquet"
        )
    options = {"constant_memory": True, "default_date_format": "yyyy-mm-dd hh:mm:ss"}
    # After a failure XlsxWriter leaves its temporary files behind, and its archive open.
    with TemporaryDirectory(prefix=".", dir=path.parent) as scratch:
        book = xlsxwriter.Workbook(
            archive := BytesIO(), options | {"tmpdir": scratch, "use_zip64": True}
        )
        sheet = book.add_worksheet()
        try:
            _fill(sheet, frame)
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            clear_frames(error.args[0].__traceback__)  # closes the archive while that can work
            raise error.args[0] from None
        finally:
            sheet.row_data_fh.close()
    path.write_bytes(archive.getbuffer())


def _fill(sheet: Any, frame: pd.DataFrame) -> None:
    for row, cells in enumerate([frame.columns, *_rows(frame)]):
        for place, cell in enumerate(cells):
            number = isinstance(cell, int | float) and abs(cell) < _EXACT_IN_SHEET
            if number or cell is None or (isinstance(cell, datetime.datetime) and not cell.tzinfo):
                sheet.write(row, place, cell)
            elif sheet.write_string(row, place, str(_cell(cell))):
                raise ValueError(
                    f"column {frame.columns[place]!r} has more than the {_CELL_LENGTH:,} "
                    f"characters that a sheet's cell holds in row {row}: use .csv or .parquet"
                )


def _rows(frame: pd.DataFrame) -> Any:
    return zip(*(as_list(values) for _, values in frame.items()), strict=True)


def _storable(values: pd.Series) -> pd.Series:
    """As text, unless Parquet has one type for all the values."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return values.cat.rename_categories(pd.Index(_storable(values.cat.categories.to_series())))
    if values.dtype.kind != "O" or infer_dtype(values) in _PLAIN_OBJECTS:
        return values
    return values.astype(object).map(lambda value: None if is_missing(value) else str(_cell(value)))


def _cell(value: Any) -> Any:
    return _as_json(value) if isinstance(value, list | dict) else value
