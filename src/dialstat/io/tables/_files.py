"""From a file, folder or standard input to columns of cells. The libraries do the decoding."""

import bz2
import codecs
import gzip
import io
import json
import lzma
import os
import re
import sys
import zipfile
import zlib
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from dialstat._core.errors import Option, OptionError
from dialstat._core.files import table_format
from dialstat.io.tables._delimited import Cells, as_one_cell, read_delimited
from dialstat.io.tables._distinct_texts import pooled
from dialstat.io.tables._json import read_json
from dialstat.io.tables._parquet import ParquetParts, read_parquet

_UNPACKERS: dict[bytes, Callable[[Any], bytes]] = {
    b"\x1f\x8b": gzip.decompress,
    b"BZh": bz2.decompress,
    b"\xfd7zXZ": lzma.decompress,
    b"\x28\xb5\x2f\xfd": lambda data: pa.input_stream(pa.py_buffer(data), "zstd").read(),
}


def read_cells(
    path: Path,
    wanted: Collection[str],
    *,
    sheet: str | None,
    encoding: str | None,
    delimiter: str | None,
    quote: str,
    json_reader: Callable[[memoryview], Any] = read_json,
) -> Cells:
    """The format is the one that the name says, or else the one that the first bytes do."""
    if path.is_dir():
        parts = ParquetParts(path)
        return _of_arrow(parts.read())._replace(folder_keys=parts.folder_keys)
    data, form = read_bytes(path), table_format(path)
    start = bytes(data[:4])
    if form == "parquet" or start == b"PAR1":
        return _of_arrow(read_parquet(data))
    if form == "workbook" or start in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        from dialstat.io.tables._workbook import read_workbook

        return read_workbook(data, wanted, sheet)
    data = as_utf8(data, encoding)
    if form in ("json", "jsonl") or re.match(rb'\s*(\[\s*)?\{\s*"', data):
        return json_reader(data)
    return read_delimited(data, wanted, delimiter, quote)


def read_bytes(path: Path) -> memoryview:
    """A file's content, unpacked if it is compressed. "-" is standard input."""
    data = memoryview(sys.stdin.buffer.read()) if str(path) == "-" else _content(path)
    try:
        if path.suffix.lower() == ".zip":
            archive = zipfile.ZipFile(io.BytesIO(data))
            names = [name for name in archive.namelist() if not re.search("/$|^__MACOSX", name)]
            if len(names) != 1:
                raise ValueError(f"it holds {len(names)} files, not one: unpack it")
            return memoryview(archive.read(names[0]))
        for start, unpack in _UNPACKERS.items():
            if data[: len(start)] == start:
                return memoryview(unpack(data))
    except (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.error) as error:
        raise ValueError(f"it cannot be unpacked: {error}") from None
    return data


def as_utf8(data: memoryview, encoding: str | None) -> memoryview:
    """By default from UTF-8, -16 or -32. A byte-order mark is left out."""
    encoding = encoding or json.detect_encoding(bytes(data[:4]))
    try:
        if codecs.lookup(encoding).name in ("utf-8", "utf-8-sig"):  # checked without a copy
            as_one_cell(data, pa.large_string()).validate(full=True)
        else:
            data = memoryview(str(data, encoding).encode())
    except (UnicodeError, LookupError, pa.ArrowInvalid):
        hint = Option("encoding", "cp1252")
        raise OptionError(f"it is not {encoding} text: give its encoding, as in ", hint) from None
    data = data[3:] if data[:3] == codecs.BOM_UTF8 else data
    if not re.search(rb"\S", data):
        raise ValueError("the file is empty")
    return data


def _content(path: Path) -> memoryview:
    with path.open("rb") as file:
        data = pooled(os.fstat(file.fileno()).st_size, np.uint8).data
        data, rest = data[: file.readinto(data)], file.read()  # a pipe has no size
    return memoryview(bytes(data) + rest) if rest else data


def _of_arrow(table: pa.Table) -> Cells:
    return Cells(table.column_names, table.columns, typed=True)
