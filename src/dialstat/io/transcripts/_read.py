"""Chat transcripts, in whichever layout, as a table with a row an exchange."""

import gc
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Literal

import pandas as pd

from dialstat._core.checks import choice
from dialstat._core.columns import folded
from dialstat._core.tables import FIRST
from dialstat.io.tables._delimited import Cells
from dialstat.io.tables._read import TextTable, cells_of
from dialstat.io.transcripts._names import Options, given_roles
from dialstat.io.transcripts._source import Source


def read_transcripts(
    path: Any,
    messages: str | None = None,
    *,
    first: str = "user",
    dialogue: str | None = None,
    speaker: str | None = None,
    utterance: str | None = None,
    order: str | Literal[False] | None = None,
    user: Iterable[str] = (),
    system: Iterable[str] = (),
    staff: Iterable[str] = (),
    **reading: Any,
) -> pd.DataFrame:
    """Read chat transcripts, and pair their utterances into exchanges.

    The layout is recognised from the content: lists of messages as model providers and ShareGPT
    keep them, logs of requests, prompts with completions, Rasa's events, a ConvoKit corpus, or any
    table with a row an utterance. One party's messages in a row are joined by line breaks, unless
    both are rated.

    Parameters
    ----------
    path : str, path or table
        A file that `read_table` can open, a folder of JSON files, or a table in memory.
    messages : str, optional
        The field that holds a dialogue's messages, if it is not found. A field inside another is
        named as in ``request.messages``.
    first : {"user", "system"}
        Who opens an exchange. Use "system" if ratings are of the user's reaction.
    dialogue, speaker, utterance : str, optional
        The fields with the dialogue's id, who speaks and what is said, if they are not found.
    order : str or False, optional
        What puts the utterances in order; by default their times or turns. With False, the file.
    user, system : list of str
        The speakers who are that party, if their names are unusual. One of the two is enough.
    staff : list of str
        The people who take over from the system, likewise.
    **reading : str
        As for `read_table`: `sheet`, `encoding`, `delimiter`, `quote`, `decimal`, `date_format`.

    Returns
    -------
    DataFrame
        A row an exchange: `dialogue`; `user` and `system`, each "" if that party said nothing; and
        the other fields of messages and dialogues under their own names. Where both parties have
        a field, that is the reply's, and the other is named as in ``user_act``. Where messages and
        dialogues both do, the dialogue's is named as in ``dialogue_rating``. If the file has any
        such event, there are also `tool_calls` (the names), `n_tool_calls`, `tool_errors` and
        `handover`.

    Raises
    ------
    ValueError
        If the file is damaged or leaves doubt, or its text cannot be found.

    Examples
    --------
    >>> said = {"chat": 1, "role": ["user", "bot"], "text": ["Hi", "Bye"], "rating": [None, 2]}
    >>> read_transcripts(pd.DataFrame(said))
       dialogue user system  rating
    0         1   Hi    Bye     2.0
    """
    fields = messages, dialogue, speaker, utterance, order
    options = _options(first, fields, user, system, staff, reading)
    with _without_collections():
        frame = Source(path, options, reading).exchanges()[0]
    frame.attrs[FIRST] = first
    return frame


class ExchangeTable(TextTable):
    """A `TextTable` of exchanges, whether the file holds transcripts or has a row an exchange.

    Parameters
    ----------
    path : str or path
        A file that `read_transcripts` can open.
    wanted : dict
        As for `TextTable`. A table whose speaker or text is wanted is left as it is.
    others : bool
        Also read the file's other columns.
    optional : list of str
        Columns that are wanted if they are there.
    first, messages, dialogue, speaker, utterance, order : str, optional
        As for `read_transcripts`.
    user, system, staff : list of str
        As for `read_transcripts`.
    **reading : str
        As for `read_transcripts`.

    Attributes
    ----------
    paired : bool
        Whether the file holds transcripts.
    names : list of str
        All columns, read or not.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | Cells,
        wanted: Mapping[str, str],
        *,
        others: bool = False,
        optional: Iterable[str] = (),
        first: str = "user",
        messages: str | None = None,
        dialogue: str | None = None,
        speaker: str | None = None,
        utterance: str | None = None,
        order: str | Literal[False] | None = None,
        user: Iterable[str] = (),
        system: Iterable[str] = (),
        staff: Iterable[str] = (),
        **reading: Any,
    ) -> None:
        fields = messages, dialogue, speaker, utterance, order
        options = _options(first, fields, user, system, staff, reading)
        with _without_collections():
            source = Source(path, options, reading, wanted, optional)
            paired = source.exchanges() if source.holds_transcripts else None
        found: Any = source.cells
        likely, self.paired = dict.fromkeys(optional, "columns"), paired is not None
        if paired:
            frame, place = paired
            frame = frame.rename(columns={"dialogue": dialogue or "dialogue"})
            found = cells_of(frame.assign(**{order: frame.index}) if order else frame)
            reading = {"decimal": reading.get("decimal")}
        self.names, present = list(filter(None, found.names)), set(map(folded, found.names))
        taken = set(map(folded, wanted))
        likely = {k: x for k, x in likely.items() if folded(k) in present - taken}
        found = found._replace(source=source.name)
        super().__init__(found, {**likely, **wanted}, others=others, **reading)
        for column in self.values() if self.paired else ():
            column.place = lambda row: f"the exchange from {place(row - 1)}"


@contextmanager
def _without_collections() -> Iterator[None]:
    """JSON has no cycles, and looking for them among its objects would take longer than parsing."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _options(
    first: str, fields: tuple[Any, ...], user: Any, system: Any, staff: Any, reading: dict[str, Any]
) -> Options:
    known = {"sheet", "encoding", "delimiter", "quote", "decimal", "date_format"}
    if unknown := reading.keys() - known:
        raise TypeError(f"read_transcripts has no option {min(unknown)!r}")
    messages, dialogue, speaker, utterance, order = fields
    first = choice("first", first, "user", "system")
    roles = given_roles(user=user, system=system, staff=staff)
    date_format = reading.get("date_format")
    return Options(first, messages, dialogue, speaker, utterance, order, roles, date_format)
