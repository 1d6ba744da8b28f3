"""A record an exchange: a prompt and its completion, a question and its answer, or Alpaca's.

Alpaca's `instruction` and `input` are both the user's, and its `history` holds earlier pairs.
Records are dialogues of their own unless they have a dialogue's id.
"""

from collections.abc import Callable

import numpy as np

from dialstat.io.transcripts._fields import Record
from dialstat.io.transcripts._messages import WHAT, WHO, Messages
from dialstat.io.transcripts._names import Options
from dialstat.io.transcripts._records import Records, parsed
from dialstat.io.transcripts._shapes import SAMPLE_SIZE, has_user, party_fields, sample_of
from dialstat.io.transcripts.layouts import turns


def read(records: Records, options: Options) -> Messages | None:
    sample = sample_of(records.values[:SAMPLE_SIZE])
    if not (fields := party_fields(sample, options)) or has_user(sample, options):
        return None
    name = options.field("dialogue", sample)
    if options.dialogue and not name:
        raise options.lacks("dialogue", sample)
    if not name and "id" in sample:
        name = "id"
    parties = turns.in_spoken_order(fields, sample, options)
    messages: list[Record] = []
    sizes = []
    for at, record in enumerate(records.values):
        if fields[0] not in record and fields[1] not in record:
            raise ValueError(f"{records.place(at)}: the record has no {fields[0]!r}, as others do")
        record, said = dict.fromkeys(fields) | record, []
        if fields[1] != "system" and record.get("system"):
            record["instructions"] = record.pop("system")
        if fields[0] == "instruction":
            record["instruction"] = [record["instruction"], record.pop("input", None)]
            said = _history(parsed(record.pop("history", None)) or [], records.place, at)
        said += turns.of_turn(record, parties)
        messages += said
        sizes.append(len(said))
    owners = np.repeat(np.arange(len(sizes)), sizes)
    ids = [record.get(name) for record in records.values] if name else list(range(len(sizes)))
    return Messages(
        messages,
        owners,
        ids,
        lambda at: records.place(owners[at]),
        order="loose",
        units=owners,
        without=(name, "tools"),
    )


def _history(pairs: object, place: Callable[[int], str], at: int) -> list[Record]:
    if type(pairs) is not list or any(type(x) is not list or len(x) != 2 for x in pairs):
        raise ValueError(f"{place(at)}: 'history' must be a list of pairs, got {pairs!r:.60}")
    return [
        message
        for asked, answered in pairs
        for message in ({WHO: "user", WHAT: asked}, {WHO: "assistant", WHAT: answered})
    ]
