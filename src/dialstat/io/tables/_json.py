"""A table in JSON: one array of objects, or one object after another."""

import json
import re
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import json as arrow_json

from dialstat.io.tables._delimited import Cells
from dialstat.io.tables._distinct_texts import of_one_type

_NOT_SPACE = re.compile(r"\S")
_LINE_END = re.compile(rb"\n")
_NULL_LINE = re.compile(rb"\n[ \t\r]*null")  # PyArrow before 27 takes it for a row, or crashes


def read_json(data: memoryview) -> Cells:
    """From UTF-8."""
    with suppress(ValueError, pa.ArrowException):
        if cells := _uniform_lines(data):
            return cells
    return _any_objects(data)


def _uniform_lines(data: memoryview) -> Cells | None:
    """Arrow is quicker, if all lines have the fields of the first few, and of one plain type each.

    It is told the types, since it would guess at dates and add keys to nested objects.
    """
    if not (end := _LINE_END.search(data, 1000 + len(data) // 500)) or _NULL_LINE.search(data):
        return None
    first, fields = _any_objects(data[: end.start()]), []
    for name, values in zip(first.names, first.columns, strict=True):
        if isinstance(cells := of_one_type(values)[0], list):
            return None
        fields.append((name, pa.null() if cells.null_count == len(cells) else cells.type))
    options = arrow_json.ParseOptions(pa.schema(fields), unexpected_field_behavior="error")
    table = arrow_json.read_json(pa.py_buffer(data), parse_options=options)
    table.validate(full=True)  # half an emoji is no UTF-8
    columns = [x.cast(pa.float64()) if x.type == pa.null() else x for x in table.columns]
    rounded = any(x.type == pa.float64() and (np.abs(x) >= 2**53).any() for x in columns)
    return None if rounded else Cells(first.names, columns, typed=True)


def _any_objects(data: memoryview) -> Cells:
    records = [
        record
        for found in _values(str(data, "utf-8"))
        for record in (found if type(found) is list else [found])
    ]
    if set(map(type, records)) - {dict}:
        raise ValueError("each row must be a JSON object")
    if len(records) == 1 and all(isinstance(part, list | dict) for part in records[0].values()):
        raise ValueError('it holds one object, but needs one for each row (orient="records")')
    names = list(dict.fromkeys(chain.from_iterable(records)))
    return Cells(names, [[record.get(name) for record in records] for name in names], typed=True)


def _values(text: str) -> list[Any]:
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
