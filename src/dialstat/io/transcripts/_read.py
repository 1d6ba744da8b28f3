"""Chat transcripts, in whichever layout, as a table with a row an exchange."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from dialstat._core.checks import choice
from dialstat._core.columns import folded
from dialstat._core.errors import OptionError
from dialstat._core.tables import FIRST, as_frame, is_table
from dialstat.io.tables._column import Column
from dialstat.io.tables._delimited import Cells
from dialstat.io.tables._files import as_utf8, read_bytes, read_cells
from dialstat.io.tables._json import read_json
from dialstat.io.tables._read import TextTable, cells_of
from dialstat.io.transcripts._messages import (
    Messages,
    Placed,
    is_transcript,
    read_convokit,
    read_messages,
)
from dialstat.io.transcripts._names import ORDER, Keys, named
from dialstat.io.transcripts._pairing import Utterances, pair

_CONVOKIT = "utterances.jsonl"
_SPACE = re.compile(r"\s*")
_HALF_A_CHARACTER = re.compile("[\ud800-\udfff]")  # left where a logger cut an emoji in two


def read_transcripts(
    path: Any,
    *,
    first: str = "user",
    dialogue: str | None = None,
    speaker: str | None = None,
    utterance: str | None = None,
    order: str | None = None,
    user: Iterable[str] = (),
    system: Iterable[str] = (),
    **reading: Any,
) -> pd.DataFrame:
    """Read chat transcripts, and pair their utterances into exchanges.

    The layout is recognised from the content: OpenAI-style messages, ShareGPT, Rasa trackers or
    events, a ConvoKit corpus, or any table with a row an utterance. One party's messages in a row
    are joined by line breaks, unless both are rated.

    Parameters
    ----------
    path : str, path or table
        A file that `read_table` can open, a ConvoKit folder, or a table in memory.
    first : {"user", "system"}
        Who opens an exchange. Use "system" if ratings are of the user's reaction.
    dialogue, speaker, utterance : str, optional
        The fields with the dialogue's id, who speaks and what is said, if their names are unusual.
    order : str, optional
        What puts a table's rows in order. By default a `timestamp` or `turn`, if every row has one.
    user, system : list of str
        The speakers who are that party, if their names are unusual. One of the two is enough.
    **reading : str
        As for `read_table`: `sheet`, `encoding`, `delimiter`, `quote`, `decimal`, `date_format`.

    Returns
    -------
    DataFrame
        A row an exchange: `dialogue`; `user` and `system`, each "" if that party said nothing; and
        the other fields of messages and dialogues under their own names. Where both parties have
        a field, that is the reply's, and the other is named as in ``user_act``. Where messages and
        dialogues both do, the dialogue's is named as in ``dialogue_rating``.

    Raises
    ------
    ValueError
        If the file is damaged or leaves doubt. The message names the line.

    Examples
    --------
    >>> said = {"chat": 1, "role": ["user", "bot"], "text": ["Hi", "Bye"], "rating": [None, 2]}
    >>> read_transcripts(pd.DataFrame(said))
       dialogue user system  rating
    0         1   Hi    Bye     2.0
    """
    reader = _Reader(path, Keys(dialogue, speaker, utterance), order, reading)
    frame = reader.exchanges(reader.open({}), first, user, system)[0]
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
    first, dialogue, speaker, utterance, order : str, optional
        As for `read_transcripts`.
    user, system : list of str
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
        dialogue: str | None = None,
        speaker: str | None = None,
        utterance: str | None = None,
        order: str | None = None,
        user: Iterable[str] = (),
        system: Iterable[str] = (),
        **reading: Any,
    ) -> None:
        reader = _Reader(path, Keys(dialogue, speaker, utterance), order, reading)
        found, likely = reader.open(wanted, optional), dict.fromkeys(optional, "columns")
        self.paired = not isinstance(found, Cells) or reader.are_utterances(found.names, wanted)
        if self.paired:
            frame, place = reader.exchanges(found, first, user, system)
            frame = frame.rename(columns={"dialogue": dialogue or "dialogue"})
            found = cells_of(frame.assign(**{order: frame.index}) if order else frame)
            reading = {"decimal": reading.get("decimal")}
        self.names, present = list(filter(None, found.names)), set(map(folded, found.names))
        taken = set(map(folded, wanted))
        likely = {k: x for k, x in likely.items() if folded(k) in present - taken}
        found = found._replace(source=reader.name)
        super().__init__(found, {**likely, **wanted}, others=others, **reading)
        for column in self.values() if self.paired else ():
            column.place = lambda row: f"the exchange from {place(row - 1)}"


class _Reader:
    """Opens a source once, since standard input allows no more, and then pairs what it found."""

    def __init__(self, path: Any, keys: Keys, order: str | None, reading: dict[str, Any]) -> None:
        self.path, self.keys, self.order, self.reading = path, keys, order, reading
        self.name = "the table" if is_table(path) else getattr(path, "source", None) or str(path)
        known = ("sheet", "encoding", "delimiter", "quote", "decimal", "date_format")
        if unknown := reading.keys() - set(known):
            raise TypeError(f"read_transcripts has no option {min(unknown)!r}")
        self._layout = {name: reading.get(name) for name in known[:3]}

    def open(self, wanted: Mapping[str, str], optional: Iterable[str] = ()) -> Any:
        """A table's cells, or the messages of any other layout."""
        if isinstance(self.path, Cells):
            return self._nested(self.path)
        if is_table(self.path):
            return self._nested(cells_of(as_frame(self.path, "path")))
        path = Path(self.path).expanduser()
        with self._errors():
            if (path / _CONVOKIT).is_file():
                return self._convokit(path)
            if path.name == _CONVOKIT and path.with_name("speakers.json").is_file():
                return self._convokit(path.parent)
            cells = read_cells(
                path,
                [*wanted, *optional, *self.keys.likely],
                quote=self.reading.get("quote", '"'),
                json_reader=lambda data: self._json(data, wanted),
                **self._layout,
            )
            return self._nested(cells) if isinstance(cells, Cells) else cells

    def are_utterances(self, names: Iterable[str], wanted: Mapping[str, str]) -> bool:
        if self.keys.speaker or self.keys.utterance:
            return True
        own = self.keys.of_message(tuple(names))
        return all(own) and not named(own, wanted) and len(named(["user", "system"], names)) < 2

    def exchanges(
        self, found: Any, first: str, user: Any, system: Any
    ) -> tuple[pd.DataFrame, Callable[[int], str]]:
        """The table, and where in the file each of its rows starts."""
        first = choice("first", first, "user", "system")
        users, systems = ([x] if isinstance(x, str) else list(x) for x in (user, system))
        with self._errors():
            if isinstance(found, Messages):
                said = self._of_messages(found)
            else:
                table = TextTable(found, {}, others=True, **self.reading)
                if {"dialogue", "user", "system"} <= set(table) and not self.keys.are_in(table):
                    frame = pd.DataFrame({name: x.values() for name, x in table.items()})
                    return frame.reset_index(drop=True), lambda at: f"row {frame.index[at]}"
                said = self._of_table(table, found)
            frame, firsts = pair(said, first, users, systems)
        return frame, lambda at: said.place(firsts[at])

    def _json(self, data: memoryview, wanted: Mapping[str, str]) -> Any:
        records = _records(str(data, "utf-8"))
        place, first = next(records, ("", None))
        if not is_transcript(first, self.keys):
            return read_json(data)
        flat = isinstance(first, dict) and self.keys.are_in(first)
        if flat and not self.are_utterances(first or (), wanted):
            return read_json(data)
        return read_messages([(place, first), *records], self.keys)

    def _nested(self, cells: Cells) -> Any:
        """A table may hold a list of messages in each row, as Parquet or as JSON text."""
        head = {name: _listed(x[:1]) for name, x in zip(cells.names, cells.columns, strict=True)}
        first = {name: x[0] for name, x in head.items() if x}
        if self.keys.are_in(first) or not is_transcript(first, self.keys):
            return cells
        table = TextTable(cells, {}, others=True, **self.reading)
        columns = {name: column.values().astype(object) for name, column in table.items()}
        frame = pd.DataFrame({name: x.where(x.notna(), None) for name, x in columns.items()})
        return read_messages(
            [(f"row {k}", x) for k, x in frame.to_dict("index").items()], self.keys
        )

    def _convokit(self, folder: Path) -> Messages:
        def text(path: Path) -> str:
            return str(as_utf8(read_bytes(path), self.reading.get("encoding")), "utf-8")

        about = []
        for path in (folder / "conversations.json", folder / "speakers.json"):
            with self._errors(path.name):
                about.append(json.loads(text(path)) if path.exists() else {})
                if not isinstance(about[-1], dict):
                    raise ValueError("it must be one object, with an entry for each id")
        return read_convokit(
            list(_records(text(folder / _CONVOKIT))), about[0], about[1], self.keys
        )

    def _of_table(self, table: TextTable, source: Any) -> Utterances:
        speaker, text = self.keys.of_message(tuple(table))
        names = {"speaker": speaker, "utterance": text, "dialogue": self.keys.dialogue_in(table)}
        if not (names["dialogue"] or self.keys.dialogue) and "id" in table:
            names["dialogue"] = None if table["id"].text().is_unique else "id"
        for option, name in names.items():
            if not name:
                raise self.keys.lacks(option, table)
        rest = {name: column for name, column in table.items() if name not in names.values()}
        return Utterances(
            table[str(names["dialogue"])].ids(),
            table[speaker].text(),
            table[text].text(),
            {name: column.values() for name, column in rest.items()},
            {},
            lambda at: _place(source, table[text].rows[at]),
            self._times(rest),
            prompted=text in ("content", "value"),
        )

    def _of_messages(self, messages: Messages) -> Utterances:
        if not messages.texts:
            raise ValueError("nobody says anything in it")

        def column(name: str, values: list[Any]) -> Column:
            values = [
                _HALF_A_CHARACTER.sub("\ufffd", x) if type(x) is str and not x.isascii() else x
                for x in values
            ]
            return Column(
                name, values, Cells([], [], typed=True), None, self.reading.get("date_format")
            )

        def columns(records: list[dict[str, Any]]) -> dict[str, Column]:
            names = dict.fromkeys(name for record in records for name in record)
            return {name: column(name, [record.get(name) for record in records]) for name in names}

        fields = columns(messages.fields)
        return Utterances(
            column("dialogue", messages.dialogues).ids(),
            column("speaker", messages.speakers).text(),
            column("text", messages.texts).text(),
            {name: values.values() for name, values in fields.items()},
            {name: values.values() for name, values in columns(messages.shared).items()},
            messages.places.__getitem__,
            None if messages.listed and not self.order else self._times(fields),
            messages.prompted,
        )

    def _times(self, fields: dict[str, Column]) -> Any:
        if self.order:
            if not (found := named([self.order], fields)):
                raise ValueError(f"there is no field {self.order!r} to put the utterances in order")
            return fields[found[0]].times().to_numpy()
        for name in named(ORDER, fields):
            with suppress(OptionError):
                return fields[name].times().to_numpy()
        return None

    @contextmanager
    def _errors(self, name: Any = None) -> Iterator[None]:
        try:
            yield
        except (ValueError, RecursionError, pa.ArrowException) as error:
            parts = error.args if isinstance(error, OptionError) else [str(error)]
            raise OptionError(f"{name or self.name}: ", *parts) from None


def _place(source: Any, row: int) -> str:
    """In delimited text, line breaks inside earlier cells count."""
    if not isinstance(source, Cells) or source.typed:
        return f"row {row}"
    above = (cell for x in source.columns for cell in _listed(x[: row - source.first_row]))
    return "line " + str(row + sum(str(cell).count("\n") for cell in above))


def _listed(cells: Any) -> list[Any]:
    return cells if isinstance(cells, list) else cells.to_pylist()


def _records(text: str) -> Iterator[Placed]:
    """Each JSON value with its line. If the file is one array, each of its entries."""
    scan, line, seen = json.JSONDecoder().raw_decode, 1, 0

    def skip(at: int) -> int:
        return _SPACE.match(text, at).end()  # type: ignore[union-attr]

    try:
        at = skip(0)
        whole = text[at] == "[" and skip(scan(text, at)[1]) == len(text)
        at = skip(at + whole)
        while at < len(text) and not (whole and text[at] == "]"):
            line, seen = line + text.count("\n", seen, at), at
            record, at = scan(text, at)
            yield f"line {line}", record
            at = skip(skip(at) + whole)
    except json.JSONDecodeError as error:
        where = f"line {line}" if error.lineno == line + 1 and error.colno == 1 else None
        where = where or f"line {error.lineno}, column {error.colno}"
        raise ValueError(f"{where} is not valid JSON: {error.msg}") from None
