"""A ConvoKit corpus: its utterances, and what two other files say of conversations and speakers."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from dialstat.io.transcripts._fields import Record, fields_of, flat
from dialstat.io.transcripts._messages import WHAT, WHO, Messages
from dialstat.io.transcripts._names import Options
from dialstat.io.transcripts._records import Records, of_file
from dialstat.io.transcripts._speakers import side_of

_UTTERANCES = "utterances.jsonl"


def read(records: Records, options: Options) -> Messages | None:
    """The utterances alone."""
    first = records.values[0]
    if "reply-to" in first or ("reply_to" in first and "meta" in first):
        return _corpus(records, {}, {}, options)
    return None


def read_folder(path: Path, options: Options, encoding: str | None) -> Messages | None:
    """From the folder, or its file of utterances."""
    if path.name == _UTTERANCES and path.with_name("speakers.json").is_file():
        path = path.parent
    if not (path / _UTTERANCES).is_file():
        return None
    about = []
    for file in (path / "conversations.json", path / "speakers.json"):
        values = of_file(file, encoding).values if file.exists() else [{}]
        if len(values) != 1 or type(values[0]) is not dict:
            raise ValueError(f"{file.name}: it must be one object, with an entry for each id")
        about.append(values[0])
    return _corpus(of_file(path / _UTTERANCES, encoding), about[0], about[1], options)


def _corpus(
    records: Records, conversations: Record, speakers: Record, options: Options
) -> Messages:
    rows, messages, owners = _in_order(records), [], []
    ids: dict[str, tuple[int, Any]] = {}
    for record in (records.values[at] for at in rows):
        speaker = record.get("speaker", record.get("user"))
        about = _meta(speakers.get(str(speaker)))
        message = {"role": about.get("role")} | {f"speaker_{k}": x for k, x in about.items()}
        message |= flat({"meta": record.get("meta")}) | {"timestamp": record.get("timestamp")}
        messages.append(message | {WHO: speaker, WHAT: record.get("text")})
        name = record.get("conversation_id", record.get("root"))
        owners.append(ids.setdefault(str(name), (len(ids), name))[0])
    if _roles_name_parties(messages, options):
        for message in messages:
            if (role := message.pop("role")) is not None:
                message[WHO] = role
    return Messages(
        messages,
        np.array(owners, np.intp),
        [name for _, name in ids.values()],
        lambda at: records.place(rows[at]),
        fields_of([_meta(conversations.get(name)) for name in ids], ()),
        order="fixed",
    )


def _roles_name_parties(messages: list[Record], options: Options) -> bool:
    """Unless only the speakers' own names are known ones. Then `role` is a field like any other."""
    roles, names = ({str(message[key]) for message in messages} for key in ("role", WHO))
    known = [any(side_of(x, options.roles) for x in found) for found in (roles, names)]
    return known[0] or not known[1]


def _in_order(records: Records) -> list[int]:
    """Replies give the order if they join up, and then times do."""
    utterances, parents = records.values, {}
    for at, record in enumerate(utterances):
        if type(record) is not dict or not isinstance(record.get("id"), str | int):
            raise ValueError(f"{records.place(at)}: an utterance must be an object with an 'id'")
        parents[str(record["id"])] = str(record.get("reply-to", record.get("reply_to")))
    n_replies = Counter(parent for child, parent in parents.items() if child != parent)
    for at, record in enumerate(utterances):
        if n_replies[str(record["id"])] > 1:
            problem = "the conversation forks here, so it is not one dialogue"
            raise ValueError(f"{records.place(at)}: {problem}")
    depths, times = _depths(parents), [record.get("timestamp") for record in utterances]
    timed = set(map(type, times)) <= {int, float} or set(map(type, times)) == {str}
    dialogues = [str(x.get("conversation_id", x.get("root"))) for x in utterances]
    levels = [depths[str(record["id"])] for record in utterances]
    roots = Counter(name for name, level in zip(dialogues, levels, strict=True) if not level)
    ranks = {name: rank for rank, name in enumerate(dict.fromkeys(dialogues))}
    order = [
        (ranks[name], level * (roots[name] == 1), timed and time)
        for name, level, time in zip(dialogues, levels, times, strict=True)
    ]
    return sorted(range(len(order)), key=order.__getitem__)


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
