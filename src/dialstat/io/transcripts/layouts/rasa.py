"""Rasa's trackers, or the single events that its event broker writes. A session is a dialogue."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dialstat.io.transcripts._content import hands_over
from dialstat.io.transcripts._fields import Record, fields_of, flat
from dialstat.io.transcripts._messages import WHAT, WHO, Messages
from dialstat.io.transcripts._names import RATING, Options
from dialstat.io.transcripts._records import Records, parsed

_OPENINGS = ("action", "session_started", "slot", "user", "bot")
_SPEAKERS = {"user": "user", "bot": "bot", "agent": "staff"}
_METADATA = "session_started_metadata"
_OF_TRACKER = re.compile("events|sender_id|slots|paused|latest_.*|followup_action|active_loop")
_OF_EVENT = ("event", "text", "sender_id", "message_id", "parse_data", "data")
_VALIDATES = re.compile("(?!action_|utter_|submit_).*_form|.*validate.*|action_extract_slots")


def read(records: Records, options: Options) -> Messages | None:
    if options.messages not in (None, "events") or not _is_rasa(records.values[0]):
        return None
    senders: dict[str, _Sender] = {}
    for number, record in enumerate(records.values):
        tracker = "event" not in record
        name = str(record.get("sender_id", record.get("conversation_id", number * tracker)))
        events = parsed(record.get("events")) if tracker else [record]
        if type(events) is not list:
            problem = f"a tracker needs a list of 'events', got {events!r:.60}"
            raise ValueError(f"{records.place(number)}: {problem}")
        sender = senders.get(name) or senders.setdefault(name, _Sender(name))
        first = len(sender.sessions) - 1
        for at, event in enumerate(events, 1):
            if type(event) is not dict or "event" not in event:
                problem = "an event must be an object with its type in 'event'"
                raise ValueError(f"{records.place(number)}, event {at}: {problem}")
            sender.add(event, (number, at * tracker))
        if tracker:
            sender.add_tracker(record, first)
    sessions = [session for sender in senders.values() for session in sender.sessions]
    sessions = sorted((x for x in sessions if x.messages), key=lambda x: x.places[0])
    places = [place for session in sessions for place in session.places]

    def place(at: int) -> str:
        number, event = places[at]
        return records.place(number) + f", event {event}" * bool(event)

    return Messages(
        [message for session in sessions for message in session.messages],
        np.repeat(np.arange(len(sessions)), [len(x.messages) for x in sessions]),
        [session.name for session in sessions],
        place,
        fields_of([session.fields() for session in sessions], ()),
        order="fixed",
    )


@dataclass
class _Session:
    name: str
    messages: list[Record] = field(default_factory=list)
    places: list[tuple[int, int]] = field(default_factory=list)
    slots: Record = field(default_factory=dict)  # those that belong to no utterance
    tracker: Record = field(default_factory=dict)

    def fields(self) -> Record:
        slots = {"metadata" if name == _METADATA else name: x for name, x in self.slots.items()}
        return flat(slots) | self.tracker


class _Sender:
    """Follows one sender's events."""

    def __init__(self, name: str) -> None:
        self.sessions = [_Session(name)]
        self._seen: set[tuple[Any, ...]] = set()
        self._opening = False  # whether a session is being started
        self._metadata: Any = None  # Rasa logs it just before the session that it is about
        self._action: str | None = None  # the latest since the user spoke
        self._form: Any = None
        self._validating = False
        self._holders: dict[str, Record] = {}  # where each slot went since the user spoke
        self._of_utterances: set[str] = set()  # the slots that were ever set by one
        self._of_events: set[str] = set()

    def add(self, event: Record, place: tuple[int, int]) -> None:
        kind, name, time = event["event"], event.get("name"), event.get("timestamp")
        if time is not None:  # a broker may deliver an event twice, and a store may save it twice
            said = event.get("text"), event.get("value"), event.get("message_id"), event.get("data")
            if (mark := (str(kind), str(name), str(time), repr(said))) in self._seen:
                return
            self._seen.add(mark)
        if kind == "session_started" or (kind, name) == ("action", "action_session_start"):
            if not self._opening:
                self._start_session()
            self._opening = True
        elif kind == "restart":
            self._start_session()
        elif (kind, name) == ("action", "action_listen"):
            self._opening = self._validating = False
        elif kind == "action":
            self._action = str(name)
            self._validating = name == self._form or bool(_VALIDATES.fullmatch(self._action))
            if hands_over(self._action) and not self._action.startswith("utter_"):
                self._say({WHO: "staff", WHAT: None}, place)
        elif kind in ("active_loop", "form"):
            self._form = name
            self._validating &= name is not None
        elif kind == "slot":
            self._set_slot(str(name), event.get("value"))
        elif kind in ("user", "bot", "agent"):
            self._utter(event, place)

    def add_tracker(self, tracker: Record, first_session: int) -> None:
        """Its own fields, and those of its last slots that no event tells of."""
        if type(slots := tracker.get("slots")) is dict:
            unseen = slots.keys() - self._of_events
            self.sessions[-1].slots |= {name: x for name, x in slots.items() if name in unseen}
        for session in self.sessions[first_session:]:
            session.tracker |= flat(tracker, [x for x in tracker if _OF_TRACKER.fullmatch(x)])

    def _start_session(self) -> None:
        if self.sessions[-1].messages:
            self.sessions.append(_Session(f"{self.sessions[0].name}#{len(self.sessions) + 1}"))
        if self._metadata is not None:
            self.sessions[-1].slots[_METADATA] = self._metadata
        self._metadata, self._holders, self._action = None, {}, None

    def _utter(self, event: Record, place: tuple[int, int]) -> None:
        message, text = flat(event, _OF_EVENT), event.get("text")
        if event["event"] == "user":
            self._opening, self._validating, self._action, self._holders = False, True, None, {}
            if message.get("is_external") or str(text).startswith("EXTERNAL: "):
                return  # a reminder or another program triggered an intent
            parse = event.get("parse_data")
            if type(parse) is dict and type(intent := parse.get("intent")) is dict:
                message["intent"] = intent.get("name")
                message["intent_confidence"] = intent.get("confidence")
        elif event["event"] == "bot":
            self._validating &= self._action is not None
            message.setdefault("action", self._action)
        self._say(message | {WHO: _SPEAKERS[event["event"]], WHAT: text}, place)

    def _say(self, message: Record, place: tuple[int, int]) -> None:
        self.sessions[-1].messages.append(message)
        self.sessions[-1].places.append(place)

    def _set_slot(self, name: str, value: Any) -> None:
        """A slot belongs to the utterance before it, or with none to the whole dialogue."""
        session = self.sessions[-1]
        self._of_events.add(name)
        if name == _METADATA and session.messages and not self._opening:
            self._metadata = value
        elif self._opening or not session.messages:
            # Rasa sets every slot again at the start. What was said earlier stays in its session.
            if name not in self._of_utterances and not (self._opening and RATING.search(name)):
                session.slots[name] = value
        else:
            if self._validating and name in self._holders:  # it is corrected, or rejected as null
                self._holders.pop(name).pop(name, None)
            if value is not None:  # any other null only clears the slot for next time
                spoken = (x for x in reversed(session.messages) if x[WHO] != "staff")
                self._holders[name] = next(spoken, session.messages[-1])
                self._holders[name][name] = value
                self._of_utterances.add(name)


def _is_rasa(record: Record) -> bool:
    events = parsed(record.get("events"))
    event = events[0] if type(events) is list and events else record
    if type(event) is not dict or "event" not in event:
        return events == [] and "sender_id" in record
    return "sender_id" in record or event["event"] in _OPENINGS
