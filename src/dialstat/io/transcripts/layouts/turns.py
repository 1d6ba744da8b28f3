"""Lists whose entries are no messages: pairs, bare texts, or turns with a key for each party."""

from collections.abc import Callable
from itertools import chain, cycle, islice
from typing import Any

from dialstat._core.errors import Option, OptionError
from dialstat.io.transcripts._fields import Record
from dialstat.io.transcripts._messages import WHAT, WHO
from dialstat.io.transcripts._names import Options
from dialstat.io.transcripts._shapes import (
    SAMPLE_SIZE,
    Sample,
    party_fields,
    sample_of,
    speaker_field,
)
from dialstat.io.transcripts._speakers import kind_of, side_of

_PARTIES = ("user", "assistant")


def as_messages(
    lists: list[list[Any]], key: str, options: Options, place: Callable[[int], str]
) -> list[list[Any]]:
    """Lists that hold messages already come back as they are."""
    entries = list(islice(chain.from_iterable(lists), SAMPLE_SIZE))
    if not entries:
        return lists
    if type(entries[0]) is str:
        return _in_turn([[{WHAT: x} for x in said] for said in lists], key, options)
    if type(entries[0]) is list:
        for at, said in enumerate(lists):
            if wrong := [x for x in said if not _is_like(x, entries[0])]:
                raise ValueError(f"{place(at)}: {key!r} must hold pairs, got {wrong[0]!r:.60}")
        return _of_pairs(lists, entries, options)
    sample = sample_of(entry for entry in entries if type(entry) is dict)
    if options.speaker or speaker_field(sample, options):
        return lists
    if not (fields := party_fields(sample, options)):
        texts = [name for name, values in sample.items() if type(values[0]) is str]
        only_text = len(texts) == 1 and options.field("utterance", texts)
        return _in_turn(lists, key, options) if only_text else lists
    keys = in_spoken_order(fields, sample, options)
    return [[x for turn in said for x in of_turn(turn, keys)] for said in lists]


def in_spoken_order(fields: tuple[str, str], sample: Sample, options: Options) -> dict[str, str]:
    """Each field's party. The user speaks first, unless both the option and the file say not."""
    parties = list(zip(fields, _PARTIES, strict=True))
    system_first = options.first == "system" and next(k for k in sample if k in fields) == fields[1]
    return dict(parties[::-1] if system_first else parties)


def _in_turn(lists: list[list[Any]], key: str, options: Options) -> list[list[Any]]:
    """Texts with no speakers. Only the user can say that the parties take turns."""
    if not options.messages:
        problem = f"{key!r} names no speakers. If the parties take turns, give "
        raise OptionError(problem, Option("messages", key), ", and who starts as ", Option("first"))
    parties = _PARTIES if options.first == "user" else _PARTIES[::-1]
    return [
        [x | {WHO: who} if type(x) is dict else x for who, x in zip(cycle(parties), said)]
        for said in lists
    ]


def of_turn(turn: Any, parties: dict[str, str]) -> list[Any]:
    """The messages under the keys of `parties`. Its other fields go with the last."""
    if type(turn) is not dict or not (keys := [key for key in parties if key in turn]):
        return [turn]  # it is refused later, where its place is known
    said: list[Record] = [{WHO: parties[key], WHAT: turn[key]} for key in keys]
    said[-1] |= {name: value for name, value in turn.items() if name not in parties}
    return said


def are_spoken(entries: list[Any], options: Options) -> bool:
    """Whether these are pairs of a speaker and a text, and a user is among the speakers."""
    if not entries or not all(_is_like(entry, entries[0]) for entry in entries):
        return False
    speakers = _speakers_at(entries, options)
    return speakers is not None and any(
        side_of(entry[speakers], options.roles) == "user" for entry in entries
    )


def _of_pairs(lists: list[list[Any]], entries: list[Any], options: Options) -> list[list[Any]]:
    """[speaker, text, ...], or [the user's text, the reply] as Gradio keeps them."""
    at = _speakers_at(entries, options)
    if at is not None or len(entries[0]) > 2:
        who, keys = at or 0, [f"item_{k + 1}" for k in range(len(entries[0]))]
        keys[who], keys[1 - who] = WHO, WHAT
        return [[dict(zip(keys, pair, strict=True)) for pair in said] for said in lists]
    return [
        [{WHO: k, WHAT: x} for pair in said for k, x in zip(_PARTIES, pair, strict=True)]
        for said in lists
    ]


def _is_like(entry: Any, first: Any) -> bool:
    return type(entry) is type(first) is list and len(entry) == len(first) > 1


def _speakers_at(pairs: list[Any], options: Options) -> int | None:
    """Which of the two is a speaker: mostly a known one, or a few short names that come again."""
    for at in (0, 1):
        names = [str(pair[at]) for pair in pairs]
        known = [x for x in names if len(x) < 40 and (kind_of(x) or side_of(x, options.roles))]
        if 3 * len(known) >= len(names) and len(set(names)) <= max(4, len(names) / 2):
            return at
    names = [str(pair[0]) for pair in pairs]
    return 0 if len(set(names)) < len(names) and max(map(len, names)) < 20 else None
