"""From a file, folder or standard input to columns of cells. The libraries do the decoding."""

import bz2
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
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from dialstat._core.errors import Option, OptionError
from dialstat._core.files import table_format
from dialstat.io._delimited import Cells, read_delimited
from dialstat.io._parquet import ParquetParts

_UNPACKERS: dict[bytes, Callable[[bytes], bytes]] = {
    b"\x1f\x8b": gzip.decompress,
    b"BZh": bz2.decompress,
    b"\xfd7zXZ": lzma.decompress,
    b"\x28\xb5\x2f\xfd": lambda data: pa.input_stream(pa.py_buffer(data), "zstd").read(),
}
_NOT_SPACE = re.compile(r"\S")


def read_cells(
    path: Path,
    wanted: Collection[str],
    *,
    sheet: str | None,
    encoding: str | None,
    delimiter: str | None,
    quote: str,
    json_reader: Callable[[str], Any] | None = None,
) -> Cells:
    """The format is the one that the name says, or else the one that the first bytes do."""
    if path.is_dir():
        return _of_arrow(ParquetParts(path).read())
    data, form = read_bytes(path), table_format(path)
    if form == "parquet" or data.startswith(b"PAR1"):
        return _of_arrow(parquet.ParquetFile(pa.py_buffer(data)).read())
    if form == "workbook" or data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        from dialstat.io._workbook import read_workbook

        return read_workbook(data, wanted, sheet)
    if encoding or not _is_plain_ascii(data):
        data = decoded(data, encoding).encode()
    if form in ("json", "jsonl") or re.match(rb'\s*(\[\s*)?\{\s*"', data):
        return (json_reader or of_json)(data.decode())
    return read_delimited(data, wanted, delimiter, quote)


def read_bytes(path: str | os.PathLike[str]) -> bytes:
    """A file's content, unpacked if it is compressed. "-" is standard input."""
    data = sys.stdin.buffer.read() if str(path) == "-" else Path(path).read_bytes()
    try:
        if str(path).lower().endswith(".zip"):
            archive = zipfile.ZipFile(io.BytesIO(data))
            names = [name for name in archive.namelist() if not re.search("/$|^__MACOSX", name)]
            if len(names) != 1:
                raise ValueError(f"it holds {len(names)} files, not one: unpack it")
            return archive.read(names[0])
        return next((f(data) for start, f in _UNPACKERS.items() if data.startswith(start)), data)
    except (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.error) as error:
        raise ValueError(f"it cannot be unpacked: {error}") from None


def decoded(data: bytes, encoding: str | None) -> str:
    """By default UTF-8, -16 or -32. Every line ends in a line feed."""
    encoding = encoding or json.detect_encoding(data)
    try:
        text = io.TextIOWrapper(io.BytesIO(data), encoding).read().removeprefix("\ufeff")
    except (UnicodeError, LookupError):
        hint = Option("encoding", "cp1252")
        raise OptionError(f"it is not {encoding} text: give its encoding, as in ", hint) from None
    if not _NOT_SPACE.search(text):
        raise ValueError("the file is empty")
    return text


def _is_plain_ascii(data: bytes) -> bool:
    """Such a file is UTF-8 as it stands, and is spared two copies."""
    return data.isascii() and b"\0" not in data[:4] and bool(data) and not data.isspace()


def _of_arrow(table: pa.Table) -> Cells:
    return Cells(table.column_names, table.columns, typed=True)


def of_json(text: str) -> Cells:
    """One array of objects, or one object after another."""
    records = [
        record
        for found in _json_values(text)
        for record in (found if type(found) is list else [found])
    ]
    if set(map(type, records)) - {dict}:
        raise ValueError("each row must be a JSON object")
    if len(records) == 1 and all(isinstance(part, list | dict) for part in records[0].values()):
        raise ValueError('it holds one object, but needs one for each row (orient="records")')
    names = list(dict.fromkeys(chain.from_iterable(records)))
    return Cells(names, [[record.get(name) for record in records] for name in names], typed=True)


def _json_values(text: str) -> list[Any]:
    with suppress(json.JSONDecodeError):  # lines of objects are read much faster as one array
        return list(json.loads("[" + re.sub(r"\}\r?\n\{", "},{", text) + "]"))
    values, at, scan = [], 0, json.JSONDecoder().raw_decode
    while found := _NOT_SPACE.search(text, at):
        try:
            value, at = scan(text, found.start())
        except json.JSONDecodeError as error:
            raise ValueError(f"it is not valid JSON. {error}") from None
        values.append(value)
    return values
