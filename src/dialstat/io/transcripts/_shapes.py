"""Which fields hold the speaker and the text, judged by a sample of their values."""

import re
from collections.abc import Iterable, Mapping
from operator import eq
from typing import Any, TypeAlias

from dialstat._core.names import ID, STAMP, THING, TIME, is_named, words
from dialstat.io.transcripts._fields import Record, flat
from dialstat.io.transcripts._names import SPEAKER, TEXT, Options, named
from dialstat.io.transcripts._speakers import side_of

Sample: TypeAlias = Mapping[str, list[Any]]  # some values of each field, none of them missing

SAMPLE_SIZE = 100
_BETWEEN_WORDS = re.compile(r"[^\W\d][,.?!]? [^\W\d]|[\u0e00-\u0eff\u3000-\ud7ff]")
_SAYING = re.compile(r" (message|msg|text|utterance|transcript|input|query|response|reply|said)$")
_TURNS = dict.fromkeys(["prompt", "instruction", "question", "query", "input"], "user")
_TURNS |= dict.fromkeys(["completion", "output", "answer", "response", "reply", "chosen"], "system")


def sample_of(records: Iterable[Record]) -> Sample:
    found: dict[str, list[Any]] = {}
    for record in records:
        for name, value in record.items():
            if value is not None:
                found.setdefault(name, []).append(value)
    return found


def speaker_field(sample: Sample, options: Options) -> str | None:
    """The field whose values name the parties, or else one with a usual name. It may be nested."""
    fields = {k: x for k, x in sample.items() if not isinstance(x[0], dict | list)}
    for name, values in sample.items():
        if isinstance(values[0], dict):
            fields |= sample_of(flat({name: value}) for value in values)
    if options.speaker:
        return options.field("speaker", fields)
    usual = named(SPEAKER, fields) + named([f"{name}.name" for name in SPEAKER], fields)
    if options.roles:  # the user's own names come first
        for name in usual + list(fields):
            if options.roles.keys() & {str(value).casefold() for value in fields[name]}:
                return name
    for name in usual + list(fields):
        if len(_sides(fields[name], options)) == 2:
            return name
    known = (name for name in usual if _sides(fields[name], options))
    return next(known, usual[0] if usual else None)


def text_field(
    sample: Sample, options: Options, taken: Iterable[str | None], fields: Iterable[str]
) -> str | None:
    """One with a usual name, or around one; or else the field that holds nearly all the words.

    `fields` include those with no value. Where the texts were blanked, no other may stand in.
    """
    names = [name for name in sample if name not in taken]
    in_parts = [name for name in names if isinstance(sample[name][0], list)]  # may hold tools too
    if found := options.field("utterance", in_parts) or options.field("utterance", names):
        return found
    if options.utterance:
        inner = sample_of(flat({name: value}) for name in names for value in sample[name])
        return options.field("utterance", inner)
    around = [x for x in names if isinstance(sample[x][0], dict) and named(TEXT, sample[x][0])]
    if len(around) == 1:
        return around[0]
    blank = named(TEXT, [name for name in fields if name not in sample])
    texts = [x for x in names if isinstance(sample[x][0], str) and _may_be_said(x, sample[x])]
    return blank[0] if blank else _wordiest(sample, texts)


def has_user(sample: Sample, options: Options) -> bool:
    """Whether these are messages of which a user wrote some."""
    field = speaker_field(sample, options)
    values = sample.get(field or "") or _nested(sample, field)
    return "user" in _sides(values, options)


def party_fields(sample: Sample, options: Options) -> tuple[str, str] | None:
    """The user's field and the system's, where a turn has one for each party."""
    sides: dict[str | None, list[str]] = {"user": [], "system": []}
    for name, values in sample.items():
        plain = _SAYING.sub("", words(name))
        side = _TURNS.get(plain) or side_of(name if options.roles else plain, options.roles)
        if side and isinstance(values[0], str) and (" " not in plain or options.roles):
            sides[side].append(name)
    if len(sides["system"]) > 1 and "system" in sides["system"]:  # it may be a system prompt
        others = [name for name in sides["system"] if name != "system"]
        sides["system"] = [x for x in others if x in _TURNS or _n_words(sample[x])] or ["system"]
    if options.names_a_message(sample):
        return None
    if own := named(TEXT, [name for name in sample if _n_words(sample[name])]):
        # Beside a message, "customer" and "agent" would only be their names.
        sides = {"user": own[:1], "system": [x for x in sides["system"] if words(x) in _TURNS]}
    if "instruction" in sides["user"]:
        sides["user"] = ["instruction"]
    user, system = (
        _wordiest(sample, names) or _wordiest(sample, [x for x in names if words(x) in _TURNS])
        for names in sides.values()
    )
    return (user, system) if user and system else None


def _sides(values: list[Any], options: Options) -> set[str | None]:
    """The parties that these name, unless most are no names of parties or tools."""
    names = [value for value in values if isinstance(value, str | int)]
    sides = {name: side_of(name, options.roles) for name in set(names)}
    n_known = sum(sides[name] is not None for name in names)
    return set(sides.values()) - {None} if 4 * n_known >= len(values) else set()


def _nested(sample: Sample, field: str | None) -> list[Any]:
    outer = (field or "").partition(".")[0]
    return [flat({outer: value}).get(str(field)) for value in sample.get(outer, ())]


def _may_be_said(name: str, values: list[Any]) -> bool:
    """It is no id or time, nor a label that stays the same from one message to the next."""
    if is_named(name, ID, STAMP, TIME, THING) and not _n_words(values):
        return False
    return 2 * sum(map(eq, values, values[1:])) < len(values)


def _wordiest(sample: Sample, names: list[str]) -> str | None:
    """None unless it has three times the words of any other."""
    counts = sorted((_n_words(sample[name]), name) for name in names)
    if len(counts) > 1 and counts[-1][0] <= 3 * counts[-2][0]:
        return None
    return counts[-1][1] if counts else None


def _n_words(values: list[Any]) -> int:
    """Roughly. Ids, codes and times have none."""
    return sum(len(_BETWEEN_WORDS.findall(x[:200])) for x in values if isinstance(x, str))
