"""The fields of JSON records as columns."""

import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from itertools import chain, repeat
from typing import Any, TypeAlias

import pandas as pd
import pyarrow as pa

from dialstat.io.tables._column import Column
from dialstat.io.tables._delimited import Cells
from dialstat.io.tables._distinct_texts import TEXT, of_one_type

Record: TypeAlias = dict[str, Any]

_BAGS = ("metadata", "meta")  # their fields count as the record's own
_MANY_FIELDS = 100
_BLOCK = 500  # records, which stay in the processor's cache from one field to the next
_HALF_A_CHARACTER = re.compile("[\ud800-\udfff]")  # left where a logger cut an emoji in two


def flat(record: Record, without: Collection[str | None] = ()) -> Record:
    """The fields that have a value. One inside another is named as in ``feedback.score``."""
    found: Record = {}
    for name, value in record.items():
        if value is None or name in without:
            continue
        if type(value) is not dict:
            found[name] = value
            continue
        for key, inner in flat(value).items():
            full = key if name in _BAGS and key not in record else f"{name}.{key}"
            if full not in without:
                found[full] = inner
    return found


def values_of(records: list[Record], name: str, outer: Any) -> list[Any]:
    """Each record's value of a field, perhaps a nested one, beside their `outer_fields`."""
    if outer and name in outer:
        return outer[name]
    return [x[name] if name in x else flat(x).get(name) for x in records]


def outer_fields(records: list[Record]) -> dict[str, list[Any]] | None:
    """Each key's value in every record; None if there are many keys."""
    fields: dict[str, list[Any]] = {}
    for start in range(0, len(records), _BLOCK):
        block = records[start : start + _BLOCK]
        if not fields.keys() >= set().union(*block):
            names = dict.fromkeys(chain(fields, *block))
            if len(names) > _MANY_FIELDS:
                return None
            fields = {name: fields.get(name) or [None] * start for name in names}
        for name, values in fields.items():
            values += _each(block, name)
    return fields


def fields_of(
    records: list[Record], without: Collection[str | None], outer: Any = None
) -> dict[str, list[Any]]:
    """The `flat` fields, each with a value for every record. `outer` saves finding those again."""
    if (outer := outer or outer_fields(records)) is not None:
        types = {name: set(map(type, x)) for name, x in outer.items() if name not in without}
        if not any(dict in found for found in types.values()):
            return {name: outer[name] for name in types if types[name] != {type(None)}}
    records = [flat(record, without) for record in records]
    counts = Counter(chain.from_iterable(records))
    rare = _rare(counts, len(records))
    fields = {name: _each(records, name) for name in counts if name not in rare}
    if rare:
        fields["rare_fields"] = [{k: x[k] for k in x if k in rare} or None for x in records]
    return fields


def _each(records: list[Record], name: str) -> list[Any]:
    return list(map(dict.get, records, repeat(name)))


def _rare(counts: Counter[str], n_records: int) -> set[str]:
    """Where fields are keyed by ids, a column for each would grow as the square of the records."""
    if len(counts) <= _MANY_FIELDS:
        return set()
    commonest = {name for name, count in counts.most_common(_MANY_FIELDS) if count > 1}
    return {name for name, count in counts.items() if 100 * count < n_records} - commonest


def as_texts(values: list[Any]) -> pd.Series:
    """Trimmed, and missing where empty."""
    with suppress(UnicodeError, pa.ArrowException):  # most are texts already
        return _column("", pa.array(values, TEXT), None).text()
    return as_column("", values).text()


def as_column(name: str, values: list[Any], date_format: str | None = None) -> Column:
    cells = of_one_type(values)[0]
    if isinstance(cells, list):
        cells = [_HALF_A_CHARACTER.sub("\ufffd", x) if type(x) is str else x for x in cells]
    return _column(name, cells, date_format)


def _column(name: str, cells: Any, date_format: str | None) -> Column:
    return Column(name, cells, Cells([], [], typed=True), None, date_format)
