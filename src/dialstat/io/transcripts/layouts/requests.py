"""A record a request to a model: all the messages so far, and perhaps the reply beside them."""

from itertools import chain, pairwise
from typing import Any

import numpy as np

from dialstat.io.transcripts._content import Content
from dialstat.io.transcripts._fields import Record, flat
from dialstat.io.transcripts._messages import WHO, Messages, keys_of
from dialstat.io.transcripts._names import Options, named
from dialstat.io.transcripts._records import Records, parsed
from dialstat.io.transcripts._speakers import kind_of

# `chosen` is the better of two replies in data on preferences.
_REPLIES = ["response", "completion", "choices", "output", "reply", "chosen"]
_REPLIES += ["gen_ai.output.messages", "attributes.gen_ai.output.messages"]
_SYSTEM = ("bot", "agent")


def with_replies(
    records: list[Record], lists: list[list[Any]], key: str, options: Options
) -> tuple[list[list[Any]], list[str]]:
    """The lists with their replies, if no list has its own; and the field of those, if any."""
    names = set().union(*records) - {key.partition(".")[0]}
    names |= flat(records[0]).keys() - {key}
    if not (found := named(_REPLIES, names)) or not (keys := _keys(lists, options)):
        return lists, []
    name, (who, what) = found[0], keys
    replies = [x[name] if name in x else flat(x).get(name) for x in records]
    # A message may be held as JSON text, but a reply's own text may be JSON too.
    replies = [parsed(x) if type(x) is str and who in x else x for x in replies]
    last = (said[-1].get(who) for said, x in zip(lists, replies, strict=True) if said and x)
    if any(kind_of(str(speaker)) in _SYSTEM for speaker in last):
        return lists, []
    return [said + _reply(x, who, what) for said, x in zip(lists, replies, strict=True)], [name]


def as_dialogues(
    lists: list[list[Any]],
    name: str,
    fields: dict[str, list[Any]],
    records: Records,
    options: Options,
) -> Messages | None:
    """A dialogue for each value of the field `name`; None unless its requests repeat each other."""
    if None in fields[name] or not (keys := _keys(lists, options)):
        return None
    sessions: dict[str, list[int]] = {}
    for at, session in enumerate(fields[name]):
        sessions.setdefault(str(session).strip(), []).append(at)
    # A system prompt may change from one request to the next.
    spoken = [[x for x in said if not _instructs(x, keys[0], said)] for said in lists]
    marks = [[_mark(message, *keys) for message in said] for said in spoken]
    n_repeated, n_overlaps = [0] * len(lists), 0
    for requests in sessions.values():
        longest = max((marks[at] for at in requests), key=len)
        if all(marks[at] == longest[: len(marks[at])] for at in requests):
            requests.sort(key=lambda at: len(marks[at]))  # they may be logged in any order
        for before, after in pairwise(requests):
            n_repeated[after] = _overlap(marks[before], marks[after])
            n_overlaps += n_repeated[after] >= min(len(marks[before]), 2)
    if 2 * n_overlaps <= len(lists) - len(sessions):
        return None
    messages: list[Record] = []
    owners, sources = [], []
    for owner, requests in enumerate(sessions.values()):
        for at in requests:
            new = lists[at] if at == requests[0] else spoken[at][n_repeated[at] :]
            own = {k: x[at] for k, x in fields.items() if k != name and x[at] is not None}
            messages += new
            owners += [owner] * len(new)
            sources += [at] * len(new)
            if owners and owners[-1] == owner:  # the request's fields are about its last message
                messages[-1] = messages[-1] | own if not new else own | messages[-1]
    ids = [fields[name][requests[0]] for requests in sessions.values()]
    return Messages(
        messages,
        np.array(owners, np.intp),
        ids,
        lambda at: records.place(sources[at]),
        order="fixed",
    )


def _keys(lists: list[list[Any]], options: Options) -> tuple[str, str] | None:
    """None leaves a broken file for `utterances_of` to describe."""
    messages = list(chain.from_iterable(lists))
    if set(map(type, messages)) != {dict}:
        return None
    who, what, _ = keys_of(messages, options)
    return (who, what) if who and what else None


def _reply(value: Any, who: str, what: str) -> list[Any]:
    """From a text, a message, a list of them, or a provider's whole response."""
    if type(value) is list and value and type(value[0]) is dict and "index" in value[0]:
        value = value[:1]  # the first of several choices
    if type(value) is list:
        return [message for item in value for message in _reply(item, who, what)]
    if type(value) is not dict:
        return [] if value is None else [{who: "assistant", what: value}]
    if who in value and who != WHO:
        return [value]
    for key in ("choices", "candidates", "message", "output", "body", "content"):
        if isinstance(inner := value.get(key), dict | list):
            several = key in ("choices", "candidates") and type(inner) is list
            return _reply(inner[:1] if several else inner, who, what)
    return [] if value.get("error") else [{who: "assistant", what: value}]


def _instructs(message: Record, who: str, said: list[Record]) -> bool:
    return message is said[0] and kind_of(str(message.get(who))) in ("system", "instructions")


def _mark(message: Record, who: str, what: str) -> tuple[Any, ...]:
    """What makes two messages the same, though one be a text and the other a list of parts."""
    content = Content()
    content.add(message.get(what))
    content.add_plumbing(message)
    speaker = str(message.get(who))
    return kind_of(speaker) or speaker, "".join(content.texts).strip(), content.calls


def _overlap(before: list[Any], after: list[Any]) -> int:
    """How many of a request's messages are old. It may have lost its start, or changed its end."""
    same = next((at for at, (x, y) in enumerate(zip(before, after)) if x != y), None)  # noqa: B905
    if same is None:
        return min(len(before), len(after))
    for start in range(1, len(before) - same):
        if before[start] == after[0] and before[start:] == after[: len(before) - start]:
            return len(before) - start
    return same
