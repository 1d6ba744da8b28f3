"""A record a dialogue, with its list of messages: OpenAI, Anthropic, Gemini, ShareGPT and more."""

import re
from itertools import chain, islice
from typing import Any

import numpy as np

from dialstat._core.errors import Option, OptionError
from dialstat.io.transcripts._fields import Record, fields_of, flat, values_of
from dialstat.io.transcripts._messages import Messages
from dialstat.io.transcripts._names import DIALOGUE, MESSAGES, Options, named
from dialstat.io.transcripts._records import Records, parsed
from dialstat.io.transcripts._shapes import SAMPLE_SIZE, has_user, party_fields, sample_of
from dialstat.io.transcripts.layouts import requests, turns

_TOOLS = ("tools", "functions", "parallel_tool_calls")  # their definitions
_NESTED_SESSION = re.compile(r"(?i).*\.(conversation|session|thread|chat)[._]?id")
_FEW_RECORDS = 20


def read(records: Records, options: Options) -> Messages | None:
    if not (key := _list_field(records.values, options)):
        return None
    lists = values_of(records.values, key, None)
    if set(map(type, lists)) != {list}:
        lists = list(map(parsed, lists))
        for at, listed in enumerate(lists):
            if type(listed) is not list:
                problem = f"{key!r} must be a list of messages, got {listed!r:.60}"
                raise ValueError(f"{records.place(at)}: {problem}")
    lists = turns.as_messages(lists, key, options, records.place)
    lists, reply = requests.with_replies(records.values, lists, key, options)
    shared = fields_of(
        records.values, {key, *reply, *_TOOLS, *(f"{x}.tools" for x in key.split("."))}
    )
    shared = {k: x for k, x in shared.items() if k.partition(".")[0] not in reply}
    if "system" in shared:
        shared["instructions"] = shared.pop("system")
    if options.dialogue and not options.field("dialogue", shared):
        raise options.lacks("dialogue", shared)
    ids = list(range(len(lists)))
    problems: list[str] = []
    for name in named([options.dialogue] if options.dialogue else [*DIALOGUE, "id"], shared):
        if type(parsed(shared[name][0])) is list:
            continue
        if not (why := _not_ids(name, shared[name], records)):
            ids, problems = shared.pop(name), []
            break
        session = options.dialogue or name != "id"
        if session and (found := requests.as_dialogues(lists, name, shared, records, options)):
            return found
        problems.append(why)
    else:
        for name in filter(_NESTED_SESSION.fullmatch, list(shared)):
            if found := requests.as_dialogues(lists, name, shared, records, options):
                return found
    if problems:
        raise ValueError(f"{problems[0]}. Each record must be a dialogue with an id of its own")
    owners = np.repeat(np.arange(len(lists)), list(map(len, lists)))

    def place(at: int) -> str:
        return f"{records.place(owners[at])}, message {at - owners.searchsorted(owners[at]) + 1}"

    return Messages(list(chain.from_iterable(lists)), owners, ids, place, shared)


def _list_field(records: list[Record], options: Options) -> str | None:
    """The field, perhaps a nested one, that holds the messages."""
    # One object with nothing but lists or objects may have an entry for each dialogue.
    keyed = len(records) == 1 and all(type(x) in (dict, list) for x in records[0].values())
    if keyed and len(records[0]) > _FEW_RECORDS:
        return None
    step = max(len(records) // _FEW_RECORDS, 1)
    sample = sample_of(map(flat, records[:_FEW_RECORDS] + records[_FEW_RECORDS::step]))
    lists = {k: list(map(parsed, x)) for k, x in sample.items() if type(parsed(x[0])) is list}
    entries = {
        name: list(islice(chain.from_iterable(x for x in found if type(x) is list), SAMPLE_SIZE))
        for name, found in lists.items()
    }
    entries = {name: x for name, x in entries.items() if not are_dialogues(x, options)}
    if options.messages:
        if not (key := options.field("messages", entries)) and len(records) > 1:
            raise options.lacks("messages", entries or sample)
        return key
    is_message, parties = options.names_a_message(sample), party_fields(sample, options)
    found = [name for name, x in entries.items() if _are_messages(x, options)]
    for name in named(MESSAGES, entries):
        if not (is_message or parties) or name in found or _are_named(entries[name], options):
            return name
    if is_message or (parties and "dialogue" in sample):
        return None
    if parties:  # a list that lacks the record's own prompt is only its context
        prompt = sample[parties[0]][0]
        found = [
            k for k in found if any(type(x) is dict and prompt in x.values() for x in entries[k])
        ]
    if len(found) > 1 and not keyed:
        problem = f"{', '.join(map(repr, found))} each hold messages: give "
        raise OptionError(problem, Option("messages", found[0]))
    return found[0] if len(found) == 1 else None


def _are_messages(entries: list[Any], options: Options) -> bool:
    if set(map(type, entries)) != {dict}:
        return turns.are_spoken(entries, options)
    sample = sample_of(entries)
    return has_user(sample, options) or party_fields(sample, options) is not None


def _are_named(entries: list[Any], options: Options) -> bool:
    return any(type(entry) is dict and options.names_a_message(entry) for entry in entries)


def are_dialogues(entries: list[Any], options: Options) -> bool:
    """Whether each holds a list of messages itself, so that the record is only a wrapper."""
    if not entries or type(first := entries[0]) is not dict:
        return False
    inner = {name: x for name, x in first.items() if type(x) is list and x}
    if options.messages and options.field("messages", inner):
        return True
    if options.names_a_message(first):
        return False
    return any(
        named(MESSAGES, [name]) or _are_messages(x[:SAMPLE_SIZE], options)
        for name, x in inner.items()
    )


def _not_ids(name: str, values: list[Any], records: Records) -> str | None:
    """Why a field does not tell all records apart."""
    seen: dict[str, int] = {}
    for at, value in enumerate(values):
        if value is None:
            return f"{records.place(at)}: the dialogue has no {name!r}, as others do"
        if (first := seen.setdefault(str(value).strip(), at)) != at:
            return f"{records.place(at)}: {name!r} is {value!r}, as it is in {records.place(first)}"
    return None
