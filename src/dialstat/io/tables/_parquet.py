"""A Parquet file, or a folder of them, as one table that can be read a piece at a time."""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from dialstat.io.tables._distinct_texts import TEXT, TEXT_TYPES

_BUFFER_BYTES = 1 << 20  # without a buffer, Arrow reads a whole row group at once
_NO_PARTS = [".", "_", "README"]  # how their names start

# pandas teaches Arrow its periods and intervals only on first use. Until then they read as numbers.
pa.array(pd.PeriodIndex([], freq="D"))


def read_parquet(data: memoryview) -> pa.Table:
    stored = parquet.ParquetFile(pa.py_buffer(data))
    return _with_index(stored.read(), _range_index(stored), 0)


class ParquetParts:
    """The parts in order, part 2 before part 10. Folders named key=value give columns."""

    def __init__(self, path: Path) -> None:
        self._folder, self._parts = path.parent, [Path(path.name)]
        if path.is_dir():
            self._folder, self._parts = path, _parts_in(path)
        tables, self.n_rows, self._keys, self._indexes = [], 0, [], []
        for part in self._parts:
            with self._open(part) as stored:
                self._indexes.append(_range_index(stored))
            table = _with_index(stored.schema_arrow.empty_table(), self._indexes[-1], 0)
            names, self.n_rows = table.column_names, self.n_rows + stored.metadata.num_rows
            if len(set(names)) < len(names):
                raise ValueError(
                    f"{part} has several columns named {max(names, key=names.count)!r}"
                )
            self._keys.append({k: x for k, x in _keys_of(part).items() if k not in names})
            tables.append(table)
        self._key_types = {
            name: _key_type([keys.get(name) for keys in self._keys])
            for name in {name for keys in self._keys for name in keys}
        }
        self.folder_keys = tuple(sorted(self._key_types))
        types: dict[str, list[tuple[pa.DataType, Path]]] = defaultdict(list)
        for part, table, keys in zip(self._parts, tables, self._keys, strict=True):
            for field in self._with_keys(table, keys).schema:
                if all(field.type != kind for kind, _ in types[field.name]):
                    types[field.name].append((field.type, part))
        self.empty = pa.schema({k: _common_type(k, x) for k, x in types.items()}).empty_table()

    def read(self) -> pa.Table:
        return pa.concat_tables([self.empty, *self.pieces(max(self.n_rows, 1))])

    def pieces(self, n_rows: int, column: str | None = None) -> Iterator[pa.Table]:
        """Of at most so many rows each: all the columns, or one."""
        schema = (self.empty if column is None else self.empty.select([column])).schema
        for part, keys, index in zip(self._parts, self._keys, self._indexes, strict=True):
            with self._open(part) as stored:
                own, start = [name for name in stored.schema_arrow.names if name in schema.names], 0
                for batch in stored.iter_batches(n_rows, columns=own):
                    table = _with_index(pa.Table.from_batches([batch]), index, start)
                    yield _conformed(self._with_keys(table, keys), schema)
                    start += len(batch)

    @contextmanager
    def _open(self, part: Path) -> Iterator[parquet.ParquetFile]:
        with (self._folder / part).open("rb") as file:
            try:
                stored = parquet.ParquetFile(file, buffer_size=_BUFFER_BYTES, pre_buffer=False)
            except pa.ArrowInvalid:
                raise ValueError(
                    f"{part} is damaged, or is not Parquet. To leave it out, start its name with _"
                ) from None
            yield stored

    def _with_keys(self, table: pa.Table, keys: dict[str, str | None]) -> pa.Table:
        for name, value in keys.items():
            cell = pa.scalar(value, "string").cast(self._key_types[name])
            table = table.append_column(name, pa.repeat(cell, len(table)))
        return table


def _parts_in(folder: Path) -> list[Path]:
    from pyarrow import dataset

    # With a schema, PyArrow opens no file. Its own would be the first part's alone.
    files = dataset.dataset(folder.absolute(), pa.schema([]), ignore_prefixes=_NO_PARTS).files
    if not files:
        raise ValueError("a folder must hold Parquet files, but this one has none")
    parts: dict[Path, Path] = {}
    for file in sorted(files, key=lambda x: re.sub(r"\d+", lambda n: n[0].zfill(20), x)):
        part = Path(file).relative_to(folder.absolute())
        if (other := parts.setdefault(Path(file).resolve(), part)) != part:
            raise ValueError(
                f"{other} and {part} are one file, whose rows would count twice. To leave out "
                "the link, start its name with _"
            )
    return list(parts.values())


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


def _range_index(stored: parquet.ParquetFile) -> dict[str, range]:
    """pandas saves evenly spaced ids as a start, stop and step in the metadata, with no column."""
    schema, found = stored.schema_arrow, {}
    for index in (schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(index, str) or index["name"] is None or str(index["name"]) in schema.names:
            continue
        ids = range(index["start"], index["stop"], index["step"])
        if len(ids) == stored.metadata.num_rows:
            found[str(index["name"])] = ids
        else:  # the table was filtered or partitioned, and nothing says which row had which id
            warnings.warn(
                f"the Parquet data has lost its index {index['name']!r}: to keep it, save the "
                "table again with index=True",
                stacklevel=1,
            )
    return found


def _with_index(table: pa.Table, index: dict[str, range], start: int) -> pa.Table:
    for name, ids in index.items():
        rows = np.arange(start, start + len(table))
        table = table.append_column(name, pa.array(ids.start + ids.step * rows))
    return table


def _common_type(name: str, parts: list[tuple[pa.DataType, Path]]) -> pa.DataType:
    """One type for a column, whichever part comes first. `parts` has an example of each type."""
    types = [kind for kind, _ in parts if kind != pa.null()] or [pa.null()]
    if len({getattr(kind, "ordered", None) for kind in types}) > 1:
        types = [kind.value_type if pa.types.is_dictionary(kind) else kind for kind in types]
    if all(map(pa.types.is_dictionary, types)):  # together, they may outgrow a part's narrow codes
        types = [pa.dictionary(pa.int32(), kind.value_type, kind.ordered) for kind in types]
    if types.count(types[0]) == len(types):
        return types[0]
    others = [kind for kind in types if kind.id not in TEXT_TYPES]
    if others != types and all(map(pa.types.is_primitive, others)):
        return TEXT
    if all(getattr(kind, "tz", None) for kind in types):
        types = [pa.timestamp(kind.unit, "UTC") for kind in types]
    schemas = [pa.schema({name: pa.int8() if kind == pa.bool_() else kind}) for kind in types]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        found = ", but ".join(f"{kind} in {part}" for kind, part in parts)
        raise ValueError(f"column {name!r} is {found}: save the parts with one type") from None


def _conformed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """A column that the part lacks is missing in its rows."""
    own, columns = dict(zip(table.column_names, table.columns, strict=True)), []
    for name, kind in zip(schema.names, schema.types, strict=True):
        try:
            filled = name in own and own[name].null_count < len(table)
            columns.append(own[name].cast(kind) if filled else pa.nulls(len(table), kind))
        except pa.ArrowException as error:
            raise ValueError(f"column {name!r} differs in type between parts: {error}") from None
    return pa.Table.from_arrays(columns, schema=schema)
