"""A table with a row an utterance. It is read by columns, and so has no place in `LAYOUTS`."""

from collections.abc import Callable

import numpy as np

from dialstat.io.tables._read import TextTable
from dialstat.io.transcripts._content import Content
from dialstat.io.transcripts._names import TEXT, Options, named
from dialstat.io.transcripts._pairing import Utterances
from dialstat.io.transcripts._shapes import SAMPLE_SIZE, Sample, speaker_field, text_field
from dialstat.io.transcripts._speakers import kind_of


def read(table: TextTable, options: Options, place: Callable[[int], str]) -> Utterances:
    """`place` says where in the file the row of a given number is."""
    sample = sample_of_table(table)
    dialogue = options.field("dialogue", table)
    if not (dialogue or options.dialogue) and "id" in table and not table["id"].text().is_unique:
        dialogue = "id"
    who = speaker_field({k: x for k, x in sample.items() if k != dialogue}, options)
    what = text_field(sample, options, [dialogue, who], table) or options.field("utterance", table)
    for option, name in (("speaker", who), ("utterance", what), ("dialogue", dialogue)):
        if name not in table:
            raise options.lacks(option, table)
    speakers, texts = table[str(who)].text(), table[str(what)].text()
    taken = {dialogue, who, what}
    for name in [] if options.utterance else named(TEXT, sample.keys() - taken):
        other = table[name].text()
        if not (other.notna() & texts.notna()).any():  # each party has a column of its own
            texts, taken = texts.fillna(other), taken | {name}
    tools: dict[int, Content] = {}
    names = [name for name in speakers.dropna().unique() if kind_of(name) == "tool"]
    for at in np.flatnonzero(speakers.isin(names)).tolist():
        tools[at] = Content()
        tools[at].add_step(speakers.iloc[at], texts.iloc[at])
    return Utterances(
        table[str(dialogue)].ids(),
        np.arange(len(texts)),
        speakers,
        texts,
        {name: column for name, column in table.items() if name not in taken},
        {},
        lambda at: place(texts.index[at]),
        tools,
        prompted=what in ("content", "value"),
    )


def sample_of_table(table: TextTable) -> Sample:
    sample = {}
    for name, column in table.items():
        if len(codes := column.codes[column.codes >= 0][:SAMPLE_SIZE]):
            sample[name] = column.texts.take(codes).to_pylist()
    return sample
