"""Utterances from JSON: lists of messages, a message a record, Rasa's events and ConvoKit."""

import json
import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from dialstat.io.transcripts._names import DIALOGUE, MESSAGES, RATING, Keys, named

Record: TypeAlias = dict[str, Any]
Placed: TypeAlias = tuple[str, Any]  # where in the file, and what is there

_BAGS = ("metadata", "meta")  # their fields count as the record's own
_PLUMBING = {"tool_calls", "function_call", "tool_call_id", "refusal", "audio", "annotations"}
_RASA_OPENINGS = ("action", "session_started", "slot", "user", "bot")
_RASA_PLUMBING = re.compile("events|sender_id|slots|paused|latest_.*|followup_action|active_loop")


@dataclass
class Messages:
    """A list entry for each utterance. `shared` holds the fields of its dialogue."""

    keys: Keys
    places: list[str] = field(default_factory=list)
    dialogues: list[Any] = field(default_factory=list)
    speakers: list[Any] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    fields: list[Record] = field(default_factory=list)
    shared: list[Record] = field(default_factory=list)
    listed: bool = True  # whether the layout itself puts them in order
    prompted: bool = False  # whether it is one in which "system" gives instructions

    def add(self, place: str, dialogue: Any, message: Any, shared: Record) -> None:
        if not isinstance(message, dict):
            raise ValueError(f"{place}: a message must be an object, got {message!r:.60}")
        who, what = self.keys.of_message(tuple(message))
        speaker, text = message.get(who), message.get(what)
        fields = flat(message, who, what, *_PLUMBING) if len(message) > 2 else {}
        if speaker is None and re.search("_call(_output)?$|^reasoning$", str(message.get("type"))):
            speaker, text, fields = "tool", "", _called([message])  # OpenAI's Responses
        elif speaker is None:
            raise ValueError(f"{place}: the message names no speaker; it has {list(message)}")
        elif speaker == "function_call":  # ShareGPT's
            speaker, text = "tool", ""
            fields |= _called(_as_list(_parsed(message.get(what))))
        elif not what and _PLUMBING.isdisjoint(message):
            raise ValueError(f"{place}: the message has no text; it has {list(message)}")
        elif not isinstance(text, str) or not _PLUMBING.isdisjoint(message):
            text, calls = _content(message, _as_list(text))
            speaker = "tool" if calls and not text else speaker
            fields |= _called(calls)
        if speaker in ("tool", "function"):
            fields.pop("name", None)
        self.prompted |= what in ("content", "value")
        self.places.append(place)
        self.dialogues.append(dialogue)
        self.speakers.append(speaker)
        self.texts.append(text)
        self.fields.append(fields)
        self.shared.append(shared)


def _content(message: Record, parts: list[Any]) -> tuple[str, list[Any]]:
    """What is said, and the calls and results of tools."""
    texts = [message.get("refusal")]
    calls = [*_as_list(message.get("tool_calls")), message.get("function_call")]
    for part in [*parts, message.get("audio")]:
        if not isinstance(part, dict):
            texts.append(part)
        elif part.get("type") in ("tool_use", "tool_result"):
            calls.append(part)
        else:
            texts.append(part.get("text") or part.get("refusal") or part.get("transcript"))
    return "\n".join([str(x) for x in texts if x not in (None, "")]), [x for x in calls if x]


def _called(calls: list[Any]) -> Record:
    names = " ".join(filter(None, map(_tool_name, calls)))
    return {"tool_calls": names} if names else {}


def is_transcript(record: Any, keys: Keys) -> bool:
    """Whether a file's first record is in one of these layouts."""
    if isinstance(record, list):
        return bool(record) and is_transcript(record[0], keys)
    if not isinstance(record, dict):
        return False
    return _is_rasa(record) or _list_key(record) is not None or keys.are_in(record)


def read_messages(records: list[Placed], keys: Keys) -> Messages:
    """The first record says which layout it is."""
    records = [(place, {"messages": x} if isinstance(x, list) else x) for place, x in records]
    for place, record in records:
        if not isinstance(record, dict):
            raise ValueError(f"{place}: a record must be an object, got {record!r:.60}")
    messages, first = Messages(keys), records[0][1]
    if _is_rasa(first):
        _read_rasa(messages, records)
    elif key := _list_key(first):
        _read_lists(messages, records, key)
    elif "reply-to" in first or ("reply_to" in first and "meta" in first):
        return read_convokit(records, {}, {}, keys)
    else:
        messages.listed, name = False, keys.dialogue_in(first)
        if name is None and "content" not in first:
            raise keys.lacks("dialogue", first)
        for place, record in records:
            dialogue = record.get(name) if name else 0
            messages.add(place, dialogue, {k: v for k, v in record.items() if k != name}, {})
    return messages


def _read_lists(messages: Messages, records: list[Placed], key: str) -> None:
    """OpenAI's and ShareGPT's: a record a dialogue."""
    records = [(place, {key: None} | flat(record)) for place, record in records]
    name = _id_key(records, messages.keys)
    for number, (place, record) in enumerate(records):
        if not isinstance(listed := _parsed(record[key]), list):
            raise ValueError(f"{place}: {key!r} must be a list of messages, got {listed!r:.60}")
        shared = flat(record, key, name, "tools", "functions", "parallel_tool_calls")
        if "system" in shared:
            shared["instructions"] = shared.pop("system")
        for at, message in enumerate(listed, 1):
            messages.add(
                f"{place}, message {at}", record[name] if name else number, message, shared
            )


def _id_key(records: list[Placed], keys: Keys) -> str | None:
    """The first likely field that tells all records apart; None if there is no likely one."""
    names = dict.fromkeys(name for _, record in records for name in record)
    if keys.dialogue and not named([keys.dialogue], names):
        raise keys.lacks("dialogue", names)
    problems = []
    for name in named([keys.dialogue] if keys.dialogue else [*DIALOGUE, "id"], names):
        seen: dict[str, int] = {}
        for at, (place, record) in enumerate(records):
            if record.get(name) is None:
                problems.append(f"{place}: the dialogue has no {name!r}, as others do")
                break
            if (first := seen.setdefault(str(record[name]).strip(), at)) != at:
                other = records[first][0]
                problems.append(f"{place}: {name!r} is {record[name]!r}, as it is in {other}")
                break
        else:
            return name
    if problems:
        raise ValueError(f"{problems[0]}. Each record must be a dialogue with an id of its own")
    return None


@dataclass
class _Session:
    """One dialogue of a Rasa sender."""

    number: int = 1
    shared: Record = field(default_factory=dict)
    latest: Record | None = None  # the fields of the last utterance
    action: str | None = None


def _read_rasa(messages: Messages, records: list[Placed]) -> None:
    """Trackers, or the single events that an event broker writes."""
    sessions: dict[str, _Session] = {}
    for number, (line, record) in enumerate(records):
        tracker = "event" not in record
        sender = str(record.get("sender_id", record.get("conversation_id", number * tracker)))
        events = _parsed(record.get("events")) if tracker else [record]
        if not isinstance(events, list):
            raise ValueError(f"{line}: a tracker needs a list of 'events', got {events!r:.60}")
        session = sessions.setdefault(sender, _Session())
        slots, touched = record.get("slots") if tracker else None, [session]
        slots = dict(slots) if isinstance(slots, dict) else {}
        for at, event in enumerate(events, 1):
            place = f"{line}, event {at}" if tracker else line
            if not isinstance(event, dict) or "event" not in event:
                raise ValueError(f"{place}: an event must be an object with its type in 'event'")
            kind, name = event["event"], str(event.get("name"))
            if kind in ("session_started", "restart") and session.latest is not None:
                session = sessions[sender] = _Session(session.number + 1)
                touched.append(session)
            elif kind == "action" and name not in ("action_listen", "action_session_start"):
                session.action = name
            elif kind == "slot":
                slots.pop(name, None)
                _set_slot(session, name, event.get("value"))
            elif kind in ("user", "bot", "agent"):
                dialogue = sender if session.number == 1 else f"{sender}#{session.number}"
                messages.add(place, dialogue, _rasa_message(event, session), session.shared)
                session.latest, session.action = messages.fields[-1], None
        session.shared |= flat(slots, "session_started_metadata")
        for session in touched if tracker else ():
            session.shared |= flat(record, *filter(_RASA_PLUMBING.fullmatch, record))


def _set_slot(session: _Session, name: str, value: Any) -> None:
    """A slot belongs to the utterance before it, or with none to the whole dialogue."""
    fields = flat({"metadata" if name == "session_started_metadata" else name: value})
    if session.latest is not None:
        session.latest |= fields
    elif session.number == 1 or not RATING.search(name):  # else an earlier session's, carried over
        session.shared |= fields


def _rasa_message(event: Record, session: _Session) -> Record:
    message = flat(event, "event", "sender_id", "message_id", "parse_data", "data")
    message = {k: v for k, v in message.items() if not k.startswith(("parse_data.", "data."))}
    parse = event.get("parse_data")
    if isinstance(parse, dict) and isinstance(intent := parse.get("intent"), dict):
        message |= {"intent": intent.get("name"), "intent_confidence": intent.get("confidence")}
    if event["event"] == "bot":
        message.setdefault("action", session.action)
    return message | {"speaker": event["event"], "text": event.get("text")}


def read_convokit(
    utterances: list[Placed], conversations: Record, speakers: Record, keys: Keys
) -> Messages:
    """A corpus's three files. Replies give the order if they join up, and then times do."""
    messages, parents = Messages(keys), {}
    for place, record in utterances:
        if not isinstance(record, dict) or not isinstance(record.get("id"), str | int):
            raise ValueError(f"{place}: an utterance must be an object with an 'id'")
        parents[str(record["id"])] = str(record.get("reply-to", record.get("reply_to")))
    answered = set(parents.values())
    threads = Counter(parent for child, parent in parents.items() if child in answered)
    depths, shared = _depths(parents), {name: _meta(x) for name, x in conversations.items()}
    times = [record.get("timestamp") for _, record in utterances]
    timed = set(map(type, times)) <= {int, float} or set(map(type, times)) == {str}
    dialogues = [str(x.get("conversation_id", x.get("root"))) for _, x in utterances]
    levels = [depths[str(record["id"])] for _, record in utterances]
    roots = Counter(name for name, level in zip(dialogues, levels, strict=True) if not level)
    ranks = {name: rank for rank, name in enumerate(dict.fromkeys(dialogues))}
    order = [
        (ranks[name], level * (roots[name] == 1), timed and time)
        for name, level, time in zip(dialogues, levels, times, strict=True)
    ]
    for at in sorted(range(len(order)), key=order.__getitem__):
        place, record = utterances[at]
        if threads[str(record["id"])] > 1:
            raise ValueError(f"{place}: the conversation forks here, so it is not one dialogue")
        dialogue = record.get("conversation_id", record.get("root"))
        speaker = record.get("speaker", record.get("user"))
        about = _meta(speakers.get(str(speaker)))
        message = {f"speaker_{name}": value for name, value in about.items()} | flat(
            {"meta": record.get("meta")}
        )
        message = {"role": about.get("role")} | message | {"timestamp": record.get("timestamp")}
        message |= {"speaker": message.pop("role") or speaker, "text": record.get("text")}
        messages.add(place, dialogue, message, shared.get(str(dialogue), {}))
    return messages


def _depths(parents: dict[str, str]) -> dict[str, int]:
    depths: dict[str, int] = {}
    for name in parents:
        chain: dict[str, None] = {}
        while name in parents and name not in depths and name not in chain:
            chain[name], name = None, parents[name]
        depths |= {link: k for k, link in enumerate(reversed(chain), depths.get(name, -1) + 1)}
    return depths


def _meta(entry: Any) -> Record:
    """Older corpora hold the fields themselves where newer ones have "meta"."""
    return flat({"meta": entry.get("meta", entry)}) if isinstance(entry, dict) else {}


def flat(record: Record, *without: str | None) -> Record:
    """The fields that have a value. One inside another is named as in ``feedback.score``."""
    found: Record = {}
    for name, value in record.items():
        if value is None or name in without:
            continue
        if not isinstance(value, dict):
            found[name] = value
            continue
        for key, inner in flat(value).items():
            own = name in _BAGS and key not in record
            found[key if own else f"{name}.{key}"] = inner
    return found


def _is_rasa(record: Record) -> bool:
    events = _parsed(record.get("events"))
    event = events[0] if isinstance(events, list) and events else record
    if not isinstance(event, dict) or "event" not in event:
        return events == [] and "sender_id" in record
    return "sender_id" in record or event["event"] in _RASA_OPENINGS


def _list_key(record: Record) -> str | None:
    for name in named(MESSAGES, record):
        listed = _parsed(record[name])
        if isinstance(listed, list) and all(isinstance(message, dict) for message in listed[:1]):
            return name
    return None


def _parsed(value: Any) -> Any:
    """JSON that a table, or ShareGPT's tool call, holds as text."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except ValueError:
        return value


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _tool_name(call: Any) -> str | None:
    if isinstance(call, dict):
        call = call.get("function") or call.get("custom") or call
    return str(call.get("name") or "") if isinstance(call, dict) else None
