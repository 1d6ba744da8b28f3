"""Open a file, folder or table, and tell whether it holds transcripts, and in which layout."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from dialstat._core.errors import Option, OptionError
from dialstat._core.tables import as_frame, is_table
from dialstat.io.tables._delimited import Cells
from dialstat.io.tables._files import read_cells
from dialstat.io.tables._json import read_json
from dialstat.io.tables._read import TextTable, cells_of
from dialstat.io.transcripts import _records
from dialstat.io.transcripts._fields import Record
from dialstat.io.transcripts._messages import Messages, utterances_of
from dialstat.io.transcripts._names import DIALOGUE, SPEAKER, TEXT, Options, named
from dialstat.io.transcripts._pairing import pair
from dialstat.io.transcripts._records import Records, parsed, plain
from dialstat.io.transcripts._shapes import SAMPLE_SIZE, has_user, sample_of
from dialstat.io.transcripts.layouts import (
    LAYOUTS,
    convokit,
    find_messages,
    prompts,
    single_messages,
    utterance_table,
)

_LONGEST_LINE = 1 << 16  # bytes of JSON that are looked at before the rest
_FEW_ROWS = 20


class Source:
    """Reads once, since standard input allows no more.

    Without `wanted`, all is taken for transcripts. With it, a table that has such columns as it
    stands is left in `cells`.
    """

    def __init__(
        self,
        path: Any,
        options: Options,
        reading: dict[str, Any],
        wanted: Mapping[str, str] | None = None,
        optional: Iterable[str] = (),
    ) -> None:
        self.name = "the table" if is_table(path) else getattr(path, "source", None) or str(path)
        self._options, self._reading, self._wanted = options, reading, wanted
        self.cells: Any = None
        self.holds_transcripts = True
        if isinstance(path, list | dict):
            raise TypeError("path must be a file or a table: pass pandas.DataFrame(records)")
        if is_table(path):
            path = cells_of(as_frame(path, "path"))
        with self._errors():
            found = path if isinstance(path, Cells) else self._open(Path(path), optional)
            self._messages = self._of_rows(found) if isinstance(found, Cells) else found

    def exchanges(self) -> tuple[pd.DataFrame, Callable[[int], str]]:
        """The table, and where in the file each of its rows starts."""
        options = self._options
        with self._errors():
            if self._messages:
                said = utterances_of(self._messages, options)
            else:
                table = TextTable(self.cells, {}, others=True, **self._reading)
                if _are_exchanges(table) and not options.names_a_message(table):
                    frame = pd.DataFrame({name: x.values() for name, x in table.items()})
                    return frame.reset_index(drop=True), lambda at: f"row {frame.index[at]}"
                said = utterance_table.read(table, options, self._line)
            frame, firsts = pair(said, options)
        return frame, lambda at: said.place(firsts[at])

    def _open(self, path: Path, optional: Iterable[str]) -> Any:
        """A table's cells, or the messages of any other layout."""
        path, options, reading = path.expanduser(), self._options, self._reading
        if corpus := convokit.read_folder(path, options, reading.get("encoding")):
            return corpus
        if path.is_dir() and (files := _records.json_files(path)):
            return self._of_folder(path, files)
        given = (options.messages, options.dialogue, options.speaker, options.utterance)
        return read_cells(
            path,
            [*(self._wanted or ()), *optional, *filter(None, given), *DIALOGUE, *SPEAKER, *TEXT],
            quote=reading.get("quote", '"'),
            json_reader=self._of_json,
            **{name: reading.get(name) for name in ("sheet", "encoding", "delimiter")},
        )

    def _of_json(self, data: memoryview) -> Any:
        first = parsed(str(data[:_LONGEST_LINE], "utf-8", "ignore").partition("\n")[0])
        if type(first) is dict and not self._fit([first], by_message=True):
            return read_json(data)  # a table is read more quickly by columns
        records = _records.of_json(str(data, "utf-8"))
        if not records.values:
            raise ValueError("nobody says anything in it")
        if found := self._find(records, by_message=True):
            return found
        if len(records.values) == 1 and _nests(records.values[0]):
            raise self._not_found(records.values[0])
        return read_json(data)

    def _of_folder(self, folder: Path, files: list[Path]) -> Messages:
        """A file that is a list of messages is one dialogue. `file` says where each is from."""
        values: list[Record] = []
        places = []
        for path in files:
            records = _records.of_file(path, self._reading.get("encoding"))
            found, name = records.objects(), path.relative_to(folder).as_posix()
            sample = sample_of(found[:SAMPLE_SIZE])
            if has_user(sample, self._options) and not self._options.field("dialogue", sample):
                found = [{"messages": found}]
            values += [{"file": name} | record for record in found]
            places += [(records.place, at) for at in range(len(found))]
        records = Records(values, lambda at: places[at][0](places[at][1]))
        if messages := self._find(records, by_message=True):
            return messages
        raise self._not_found(values[0] if values else {})

    def _of_rows(self, cells: Cells) -> Messages | None:
        """A table's row may be a whole dialogue, or a prompt with its reply. Else it is kept."""
        options, self.cells = self._options, cells
        heads = (map(plain, _listed(column[:_FEW_ROWS])) for column in cells.columns)
        rows = [dict(zip(cells.names, row, strict=True)) for row in zip(*heads, strict=True)]
        text = options.field("utterance", cells.names) or ""
        in_parts = any(type(row.get(text)) in (list, dict) for row in rows)
        if rows and self._fit(rows, by_message=in_parts):
            table = TextTable(cells, {}, others=True, **self._reading)
            if found := self._find(_records.of_table(table), by_message=in_parts):
                return found
        if self._is_wanted_as_it_is(cells.names):
            self.holds_transcripts = False
        elif not (self._are_utterances(cells.names) or has_user(sample_of(rows), options)):
            if options.messages or any(map(_nests, rows)):
                raise self._not_found(cells.names)
            self.holds_transcripts = False
        return None

    def _find(self, records: Records, *, by_message: bool) -> Messages | None:
        """Without `by_message`, a table of utterances is left to be read by its columns."""
        first = records.values[0] if records.values else None
        names = list(first) if type(first) is dict else []
        unfit = {prompts, single_messages} if self._is_wanted_as_it_is(names) else set()
        if not by_message:
            unfit |= {single_messages}
        return find_messages(records, self._options, [x for x in LAYOUTS if x not in unfit])

    def _fit(self, first: list[Record], *, by_message: bool) -> bool:
        """Whether the first few records are of some layout."""
        try:
            return self._find(Records(first, str), by_message=by_message) is not None
        except ValueError:  # all of them will show what is wrong, and where
            return True

    def _is_wanted_as_it_is(self, names: Collection[str]) -> bool:
        """Whether a flat table has a row an exchange already, or columns that the caller names."""
        if self._are_utterances(names):
            return False
        own = [k for k, x in (self._wanted or {}).items() if x in ("dialogue", "text", "features")]
        return _are_exchanges(names) or bool(named(own, names) and not self._options.messages)

    def _are_utterances(self, names: Collection[str]) -> bool:
        """Whether it has a speaker and a text, and neither is wanted as it is."""
        options = self._options
        if options.speaker or options.utterance:
            return True
        own = [options.field(option, names) or "" for option in ("speaker", "utterance")]
        paired = len(named(["user", "system"], names)) == 2
        return all(own) and not named(own, self._wanted or ()) and not paired

    def _not_found(self, names: Iterable[str]) -> OptionError:
        if self._options.messages:
            return self._options.lacks("messages", names)
        problem = f"no messages can be found among {list(names)!r:.300}: give their field as "
        return OptionError(problem, Option("messages"))

    def _line(self, row: int) -> str:
        """In delimited text, line breaks inside earlier cells count."""
        if (cells := self.cells).typed:
            return f"row {row}"
        above = (cell for x in cells.columns for cell in _listed(x[: row - cells.first_row]))
        return "line " + str(row + sum(str(cell).count("\n") for cell in above))

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, RecursionError, pa.ArrowException) as error:
            raise _records.within(self.name, error) from None


def _are_exchanges(names: Iterable[str]) -> bool:
    return {"dialogue", "user", "system"} <= set(names)


def _nests(record: Any) -> bool:
    return type(record) is dict and any(type(parsed(x)) in (list, dict) for x in record.values())


def _listed(cells: Any) -> list[Any]:
    return cells if isinstance(cells, list) else cells.to_pylist()
