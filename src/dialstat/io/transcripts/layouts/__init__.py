"""A file for each layout. Its `read(records, options)` gives `Messages`, or None if they differ.

A new layout is a new file, and its name in `LAYOUTS`.
"""

from collections.abc import Sequence
from typing import Any

from dialstat.io.transcripts._messages import Messages
from dialstat.io.transcripts._names import Options
from dialstat.io.transcripts._records import Records
from dialstat.io.transcripts.layouts import (
    convokit,
    message_lists,
    prompts,
    rasa,
    single_messages,
)

LAYOUTS = (rasa, convokit, message_lists, single_messages, prompts)  # tried in this order


def find_messages(records: Records, options: Options, layouts: Sequence[Any]) -> Messages | None:
    """By the first layout that fits the records, or those that one object is wrapped around."""
    values = [{"messages": x} if type(x) is list else x for x in records.values]
    if not values or type(values[0]) is not dict:
        return None
    records = Records(values, records.place)
    records.objects()
    for layout in layouts:
        if found := layout.read(records, options):
            return found
    inner = _unwrapped(values[0]) if len(values) == 1 else None
    return find_messages(inner, options, layouts) if inner else None


def _unwrapped(record: dict[str, Any]) -> Records | None:
    """From ``{"data": [...]}``, or from an object with an entry for each dialogue's id."""
    lists = {k: x for k, x in record.items() if type(x) is list and x and type(x[0]) is dict}
    if len(lists) == 1:
        ((key, values),) = lists.items()
        return Records(values, lambda at: f"{key!r}, entry {at + 1}")
    keys = list(record)
    if not keys or set(map(type, record.values())) - {dict, list}:
        return None
    entries = ({"messages": x} if type(x) is list else x for x in record.values())
    values = [{"dialogue": key} | entry for key, entry in zip(keys, entries, strict=True)]
    return Records(values, lambda at: f"entry {keys[at]!r}")
