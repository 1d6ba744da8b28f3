"""From the messages that a layout found to columns with a row an utterance."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np

from dialstat._core.arrays import Indices
from dialstat._core.errors import Option, OptionError
from dialstat.io.transcripts._content import PLUMBING, Content, kind_of_part, only_texts
from dialstat.io.transcripts._fields import (
    Record,
    as_column,
    as_texts,
    fields_of,
    outer_fields,
    values_of,
)
from dialstat.io.transcripts._names import SPEAKER, TEXT, Options, named
from dialstat.io.transcripts._pairing import Utterances
from dialstat.io.transcripts._shapes import SAMPLE_SIZE, sample_of, speaker_field, text_field
from dialstat.io.transcripts._speakers import kind_of

# The keys of the messages that a layout makes itself. No field of a file is named so.
WHO, WHAT = "\0speaker", "\0text"


@dataclass
class Messages:
    """What each layout gives."""

    messages: list[Any]
    owners: Indices  # each message's dialogue, as a place in `ids` and `shared`
    ids: list[Any]
    place: Callable[[int], str]  # where a message is in the file
    shared: dict[str, list[Any]] = field(default_factory=dict)  # the dialogues' own fields
    order: str = "listed"  # as for `in_order`
    units: Indices | None = None  # likewise
    without: tuple[str | None, ...] = ()  # fields of messages that are to be no columns


def keys_of(messages: list[Record], options: Options, taken: Any = ()) -> tuple[Any, Any, Any]:
    """The fields of the speaker and the text, None where not found; and a sample of all."""
    step = max(len(messages) // SAMPLE_SIZE, 1) | 1  # odd, since the parties take turns
    sample = sample_of(messages[:SAMPLE_SIZE] + messages[SAMPLE_SIZE::step])
    if WHAT in messages[0]:
        return WHO, WHAT, sample
    who = WHO if WHO in sample else speaker_field(sample, options)
    return who, text_field(sample, options, [who, *taken, *PLUMBING], messages[0]), sample


def utterances_of(found: Messages, options: Options) -> Utterances:
    messages, place = found.messages, found.place
    if not messages:
        raise ValueError("nobody says anything in it")
    outer = None
    with suppress(TypeError):
        outer = outer_fields(messages)
    for at, message in enumerate(messages if outer is None else ()):
        if type(message) is not dict:
            raise ValueError(f"{place(at)}: a message must be an object, got {message!r:.60}")
    who, what, sample = keys_of(messages, options, found.without)
    for option, key in (("speaker", who), ("utterance", what)):
        if key is None:
            raise options.lacks(option, sample)
    speakers, texts = values_of(messages, who, outer), values_of(messages, what, outer)
    if list in (types := set(map(type, texts))):
        texts = only_texts(texts)
        types = set(map(type, texts))
    names = set(outer or chain.from_iterable(messages))
    spare = [] if who == WHO else named(TEXT, names - {what})
    taken, tools = {who, what, *found.without, *PLUMBING, "annotations"}, {}
    marks = [values_of(messages, key, outer) for key in names & {*PLUMBING, *spare}]
    for at in _not_plain(speakers, [] if types == {str} else texts, marks):
        message = messages[at]
        for key in spare:  # the text may stand under another name
            if texts[at] in (None, [], "") and type(message.get(key)) in (str, list):
                texts[at] = message[key]
                taken.add(key)
        try:
            speakers[at], content = _read(message, speakers[at], texts[at], what)
        except ValueError as error:
            raise OptionError(f"{place(at)}: ", *error.args) from None
        texts[at] = "\n".join(content.texts)
        if content.calls or content.n_results:
            tools[at] = content
    fields = fields_of(messages, taken, outer)
    if "name" in fields:  # a tool's is in `tool_calls`
        fields["name"] = [None if at in tools else x for at, x in enumerate(fields["name"])]
        if not any(fields["name"]):
            del fields["name"]
    return Utterances(
        as_column("dialogue", found.ids).ids(),
        found.owners,
        as_texts(speakers),
        as_texts(texts),
        {name: as_column(name, x, options.date_format) for name, x in fields.items()},
        {name: as_column(name, x, options.date_format) for name, x in found.shared.items()},
        place,
        tools,
        prompted=what in ("content", "value", "parts"),
        order=found.order,
        units=found.units,
    )


def _not_plain(speakers: list[Any], texts: list[Any], marks: list[list[Any]]) -> list[int]:
    """The messages that are more than a party's text. Most files have none, and go much faster."""
    chosen = np.zeros(len(speakers), bool)
    if texts:
        chosen |= np.fromiter((type(text) is not str for text in texts), bool)
    for values in marks:
        chosen |= np.fromiter(map(bool, values), bool)
    try:
        odd = {name for name in set(speakers) if name is None or kind_of(str(name)) == "tool"}
    except TypeError:  # some are lists or objects
        return list(range(len(speakers)))
    if odd:
        chosen |= np.fromiter(map(odd.__contains__, speakers), bool)
    return np.flatnonzero(chosen).tolist()


def _read(message: Record, speaker: Any, text: Any, what: str) -> tuple[Any, Content]:
    """A message with no text but a tool's is the tool's, though some layouts call it the user's."""
    content = Content()
    if speaker is None and (others := named(SPEAKER, message)):
        speaker = next((message[key] for key in others if message[key] is not None), None)
    if speaker is None or speaker == message.get("type"):  # an item of OpenAI's Responses
        if kind_of_part(str(message.get("type"))) in ("call", "result", "thought"):
            content.add(message)
            return "tool", content
        if speaker is None:
            raise ValueError(f"the message names no speaker; it has {list(message)}")
    if kind_of(str(speaker)) == "tool":
        content.add_step(str(speaker), text, message)
        return "tool", content
    content.add(text)
    if plumbing := not PLUMBING.isdisjoint(message):
        content.add_plumbing(message)
    if content.texts:
        return speaker, content
    if content.calls or content.n_results:
        return "tool", content
    if content.unread is not None:
        problem = f"no text can be found in {content.unread!r:.100}: give its field as "
        raise OptionError(problem, Option("utterance"))
    if text is None and what not in message and not plumbing:
        raise ValueError(f"the message has no text; it has {list(message)}")
    return speaker, content
