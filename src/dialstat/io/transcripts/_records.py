"""From JSON, a folder of it or a table's rows to records, each of which knows its place."""

import ast
import json
import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dialstat._core.errors import OptionError
from dialstat._core.files import table_format
from dialstat.io.tables._files import as_utf8, read_bytes
from dialstat.io.tables._read import TextTable

_SPACE = re.compile(r"\s*")
_NESTED = re.compile(r"""\s*[\[{]\s*[\[\]{"']""")
_scan = json.JSONDecoder().raw_decode


class Records(NamedTuple):
    values: list[Any]
    place: Callable[[int], str]  # where one is in the file, for messages

    def objects(self) -> list[dict[str, Any]]:
        if set(map(type, self.values)) - {dict}:
            at = next(at for at, value in enumerate(self.values) if type(value) is not dict)
            raise ValueError(
                f"{self.place(at)}: a record must be an object, got {self.values[at]!r:.60}"
            )
        return self.values


def of_json(text: str) -> Records:
    """Each JSON value. If the text is one array, each of its entries."""
    values, starts, at = [], [], _skip(text, 0)
    try:
        while at < len(text):
            starts.append(at)
            value, at = _scan(text, at)
            values.append(value)
            at = _skip(text, at)
    except json.JSONDecodeError as error:
        line = text.count("\n", 0, starts[-1]) + 1
        cut_short = error.lineno == line + 1 and error.colno == 1
        where = f"line {line}" if cut_short else f"line {error.lineno}, column {error.colno}"
        raise ValueError(f"{where} is not valid JSON: {error.msg}") from None
    is_array = len(values) == 1 and type(values[0]) is list

    @cache
    def entries() -> list[int]:
        found, at = [], starts[0]
        for _ in values[0]:
            found.append(_skip(text, at + 1))
            at = _skip(text, _scan(text, found[-1])[1])
        return found

    def place(record: int) -> str:
        return "line " + str(text.count("\n", 0, (entries() if is_array else starts)[record]) + 1)

    return Records(values[0] if is_array else values, place)


def of_file(path: Path, encoding: str | None) -> Records:
    """Errors name the file."""
    try:
        values, place = of_json(str(as_utf8(read_bytes(path), encoding), "utf-8"))
    except ValueError as error:
        raise within(path.name, error) from None
    return Records(values, lambda at: f"{path.name}, {place(at)}")


def within(name: str, error: Exception) -> OptionError:
    """The error, with the name of its file in front."""
    return OptionError(f"{name}: ", *error.args if isinstance(error, OptionError) else [str(error)])


def json_files(folder: Path) -> list[Path]:
    """At any depth, but for names that start with . or _. None if the folder holds Parquet."""
    found = (path.relative_to(folder) for path in folder.rglob("*"))
    paths = [folder / path for path in found if not any(name[0] in "._" for name in path.parts)]
    forms = {path: table_format(path) for path in sorted(paths) if path.is_file()}
    if "parquet" in forms.values():
        return []
    return [path for path, form in forms.items() if form in ("json", "jsonl")]


def of_table(table: TextTable) -> Records:
    """Lists and objects may be stored as such, or as text."""
    columns = {name: column.values().astype(object) for name, column in table.items()}
    cells = [map(plain, x.where(x.notna(), None).tolist()) for x in columns.values()]
    rows = next(iter(columns.values())).index
    values = [dict(zip(columns, row, strict=True)) for row in zip(*cells, strict=True)]
    return Records(values, lambda at: f"row {rows[at]}")


def parsed(value: Any) -> Any:
    """A list or object that is held as text: in JSON, or as pandas writes it to a CSV."""
    if type(value) is str and _NESTED.match(value):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
        failures = ValueError, SyntaxError, TypeError, MemoryError, RecursionError
        with suppress(*failures), warnings.catch_warnings(action="ignore"):
            return ast.literal_eval(value)
    return value


def plain(value: Any) -> Any:
    """With lists in place of the NumPy arrays that `pandas.read_parquet` gives."""
    if isinstance(value, np.ndarray | list | tuple):
        return [plain(item) for item in (value.tolist() if type(value) is np.ndarray else value)]
    return {key: plain(x) for key, x in value.items()} if type(value) is dict else value


def _skip(text: str, at: int) -> int:
    return _SPACE.match(text, at).end()  # type: ignore[union-attr]
