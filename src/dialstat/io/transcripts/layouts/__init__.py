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
    inner = _unwrapped(values[0], options) if len(values) == 1 else None
    return find_messages(inner, options, layouts) if inner else None


def _unwrapped(record: dict[str, Any], options: Options) -> Records | None:
    """From ``{"data": [...]}``, from several such splits, or from an entry for each id."""
    lists = {k: x for k, x in record.items() if type(x) is list and x and type(x[0]) is dict}
    if len(lists) == 1:
        ((key, values),) = lists.items()
        return Records(values, lambda at: f"{key!r}, entry {at + 1}")
    if lists and all(message_lists.are_dialogues(x, options) for x in lists.values()):
        places = [(key, at) for key, values in lists.items() for at in range(len(values))]
        entries = Records([lists[k][at] for k, at in places], lambda at: repr(places[at][0]))
        splits = zip(places, entries.objects(), strict=True)
        return entries._replace(values=[{"split": key} | entry for (key, _), entry in splits])
    keys = list(record)
    if not keys or set(map(type, record.values())) - {dict, list}:
        return None
    chats = ({"messages": x} if type(x) is list else x for x in record.values())
    values = [{"dialogue": key} | entry for key, entry in zip(keys, chats, strict=True)]
    return Records(values, lambda at: f"entry {keys[at]!r}")
