"""Plain values as a JSON tree, with the numeric arrays set aside."""

import datetime
import decimal
import enum
import math
import sys
import uuid
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray


def _member(parts: list[Any]) -> Any:
    """An Enum's member if the program has its class, and otherwise its value. Imports nothing."""
    module, qualified_name, name, value = parts
    found: Any = sys.modules.get(module)
    for step in qualified_name.split("."):
        found = getattr(found, "__dict__", {}).get(step)
    return found.__members__.get(name, value) if isinstance(found, enum.EnumType) else value


# Values that JSON lacks: their type, how to take one apart, and how to put it together again.
VALUES: dict[str, tuple[Any, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "enum": (enum.Enum, lambda m: [m.__module__, type(m).__qualname__, m.name, m.value], _member),
    "uuid": (uuid.UUID, str, uuid.UUID),
    "float": (float, repr, float),
    "tuple": (tuple, list, tuple),
    "dict": (dict, lambda mapping: list(mapping.items()), dict),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "decimal": (decimal.Decimal, str, decimal.Decimal),
    "timestamp": (datetime.datetime, lambda time: time.isoformat(), pd.Timestamp),
    "date": (datetime.date, str, datetime.date.fromisoformat),
    "time": (datetime.time, str, datetime.time.fromisoformat),
    "duration": (datetime.timedelta, str, pd.Timedelta),
    "period": (pd.Period, lambda p: [str(p), p.freqstr], lambda parts: pd.Period(*parts)),
    "interval": (pd.Interval, lambda i: [i.left, i.right, i.closed], lambda p: pd.Interval(*p)),
    "index": (pd.Index, list, lambda items: pd.Index(items, tupleize_cols=False)),
    "objects": (np.ndarray, list, lambda items: np.fromiter(items, dtype=object)),
}


def encode(value: Any, arrays: list[NDArray[Any]]) -> Any:
    """The tree of `value`. Its arrays are appended to `arrays`, and the tree has their numbers."""
    if isinstance(value, enum.Enum):  # it may be text or a number too
        return {"enum": encode(VALUES["enum"][1](value), arrays)}
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = pd.Index([value])[0]
    if value is pd.NA or value is pd.NaT:
        return None
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    if isinstance(value, list):
        return [encode(item, arrays) for item in value]
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if isinstance(value, dict) and all(type(key) is str for key in value):
        return {"fields": {key: encode(item, arrays) for key, item in value.items()}}
    for tag, (kind, take_apart, _) in VALUES.items():
        if isinstance(value, kind):
            return {tag: encode(take_apart(value), arrays)}
    raise TypeError(f"model holds a {type(value).__name__}, which cannot be saved: {value!r}")


def decode(tree: Any, array: Callable[[int], NDArray[Any]]) -> Any:
    if isinstance(tree, list):
        return [decode(item, array) for item in tree]
    if not isinstance(tree, dict):
        return tree
    ((tag, content),) = tree.items()
    if tag == "array":
        return array(content)
    if tag == "fields":
        return {key: decode(item, array) for key, item in content.items()}
    return VALUES[tag][2](decode(content, array))
