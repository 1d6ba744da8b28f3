"""A Parquet file, or a folder of them, as one table that can be read a piece at a time."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
from pyarrow import parquet

from dialstat._core.files import table_format

_BUFFER_BYTES = 1 << 20  # without a buffer, Arrow reads a whole row group at once


class ParquetParts:
    """The parts in order, part 2 before part 10. Folders named key=value give columns."""

    def __init__(self, path: Path) -> None:
        self._folder, self._parts = path.parent, [Path(path.name)]
        if path.is_dir():
            self._folder, self._parts = path, _parts_in(path)
        schemas, self.n_rows, self._keys = [], 0, []
        for part in self._parts:
            with (self._folder / part).open("rb") as file:
                stored = parquet.ParquetFile(file)
            schema, self.n_rows = stored.schema_arrow, self.n_rows + stored.metadata.num_rows
            self._keys.append({k: x for k, x in _keys_of(part).items() if k not in schema.names})
            schemas.append(schema)
        self._types = {
            name: _key_type([keys.get(name) for keys in self._keys])
            for name in {name for keys in self._keys for name in keys}
        }
        empty = [
            self._with_keys(x.empty_table(), k) for x, k in zip(schemas, self._keys, strict=True)
        ]
        self.empty = _stacked(empty)

    def read(self) -> pa.Table:
        return _stacked([self.empty, *self.pieces(max(self.n_rows, 1))])

    def pieces(self, n_rows: int, column: str | None = None) -> Iterator[pa.Table]:
        """Of at most so many rows each: all the columns, or one."""
        names = None if column is None else [column]
        empty = self.empty if names is None else self.empty.select(names)
        for part, keys in zip(self._parts, self._keys, strict=True):
            with (self._folder / part).open("rb") as file:
                stored = parquet.ParquetFile(file, buffer_size=_BUFFER_BYTES, pre_buffer=False)
                own = names if column in stored.schema_arrow.names else None
                for batch in stored.iter_batches(n_rows, columns=own):
                    table = self._with_keys(pa.Table.from_batches([batch]), keys)
                    table = _stacked([empty, table])
                    yield table if names is None else table.select(names)

    def _with_keys(self, table: pa.Table, keys: dict[str, str | None]) -> pa.Table:
        for name, value in keys.items():
            cell = pa.scalar(value, "string").cast(self._types[name])
            table = table.append_column(name, pa.repeat(cell, len(table)))
        return table


def _parts_in(folder: Path) -> list[Path]:
    parts = [
        part.relative_to(folder)
        for part in folder.rglob("*")
        if part.is_file() and (table_format(part) == "parquet" or not part.suffix)
    ]
    parts = [part for part in parts if not any(name[0] in "._" for name in part.parts)]
    if not parts:
        raise ValueError("a folder must hold Parquet files, but this one has none")
    return sorted(parts, key=lambda x: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(x)))


def _keys_of(part: Path) -> dict[str, str | None]:
    steps = (unquote(step).partition("=") for step in part.parent.parts)
    return {k: None if x == "__HIVE_DEFAULT_PARTITION__" else x for k, equals, x in steps if equals}


def _key_type(values: list[str | None]) -> str:
    """A folder's name has no type."""
    texts = pa.array(values, "string")
    with suppress(pa.ArrowInvalid):
        if texts.cast("int64").cast("string").equals(texts):
            return "int64"
    return "string"


def _stacked(tables: list[pa.Table]) -> pa.Table:
    return pa.concat_tables(tables, promote_options="permissive")
