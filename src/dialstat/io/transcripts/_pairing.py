"""From a row an utterance to a row an exchange."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from dialstat._core.arrays import Flags, Indices
from dialstat._core.errors import Option, OptionError
from dialstat._core.names import words
from dialstat.io.tables._column import Column
from dialstat.io.tables._distinct_texts import TEXT
from dialstat.io.tables._texts import in_pandas
from dialstat.io.transcripts._content import Content, hands_over
from dialstat.io.transcripts._names import RATING, Options
from dialstat.io.transcripts._order import in_order
from dialstat.io.transcripts._speakers import Role, find_roles

_LARGEST_RATING = 100
_BOOKKEEPING = re.compile(
    r"\b(tokens?|usage|count|length|latency|duration|elapsed|time|ms|seconds|cost|weight|id|index"
    r"|turn|step|seq)\b"
)
_IDS = ("id", "uuid")
_FEW_UTTERANCES = 5
_THOUGHTS = r"(?s)^<(think|thinking)>.*?</(think|thinking)>\s*"  # as reasoning models write them


@dataclass(frozen=True)
class Utterances:
    """`ids` and `shared` have a row a dialogue, and the other columns a row an utterance."""

    ids: pd.Series
    owners: Indices  # each utterance's row in `ids`
    speakers: pd.Series
    texts: pd.Series
    fields: dict[str, Column]
    shared: dict[str, Column]
    place: Callable[[int], str]
    tools: dict[int, Content]  # the utterances that call a tool, or hold its result
    prompted: bool  # whether the layout is one in which "system" gives instructions
    order: str = "loose"  # as for `in_order`
    units: Indices | None = None  # likewise


def pair(said: Utterances, options: Options) -> tuple[pd.DataFrame, Indices]:
    """The exchanges, dialogue by dialogue, and the utterance that starts each."""
    dialogues = pd.factorize(said.ids)[0][said.owners]
    for missing, what in ((dialogues < 0, "dialogue"), (said.speakers.isna(), "speaker")):
        if missing.any():
            raise ValueError(f"{said.place(int(missing.argmax()))}: the {what} is not named")
    roles = find_roles(
        said.speakers, dialogues, options.roles, prompted=said.prompted, place=said.place
    )
    layout: dict[str, Any] = {"order": said.order, "units": said.units}
    order = in_order(dialogues, said.fields, roles == Role.USER, options, **layout)
    rows = order[roles[order] != Role.INSTRUCTIONS]
    if not len(rows):
        raise ValueError("nobody says anything in it")
    texts = _without_thoughts(pa.array(said.texts, TEXT, from_pandas=True), roles)
    _require_text(texts, roles)
    by_user, by_system, by_staff = (roles[rows] == x for x in (Role.USER, Role.SYSTEM, Role.STAFF))
    opener = by_user == (options.first == "user")
    fields = {name: column.values().iloc[rows] for name, column in said.fields.items()}

    new_dialogue = np.diff(dialogues[rows], prepend=-1) != 0
    new_turn = new_dialogue | np.diff(by_user, prepend=False)
    starts = new_dialogue | (new_turn & opener)
    ratings = [name for name, values in fields.items() if _may_be_rating(name, values)]
    for name in ratings:
        starts[_rated_again(name, fields[name], by_user, by_system, new_turn.cumsum())] = True
    exchanges, firsts = starts.cumsum() - 1, rows[starts]

    table = {"dialogue": said.ids.iloc[said.owners[firsts]]}
    for party, chosen in (("user", by_user), ("system", by_system)):
        table[party] = _joined(texts.take(rows[chosen]), exchanges[chosen], len(firsts))
    exchange_of = np.full(len(roles), -1)
    # A tool's result may come in the user's next message, but belongs with its call.
    exchange_of[rows] = exchanges - (starts & by_user & ~new_dialogue)
    events = _events(said, exchange_of, len(firsts), exchanges[by_staff])
    for name, values in fields.items():
        filled = values.notna().to_numpy()
        if name == "tool_calls" and values.dtype.kind not in "biuf":  # a table's own names
            names = pa.array(values[filled & ~by_user].map(str), TEXT)
            events.setdefault(name, _joined(names, exchanges[filled & ~by_user], len(firsts), " "))
            continue
        staffs = filled & by_staff & (name in ratings)
        if staffs.any() and _is_the_dialogues(values, new_dialogue, by_staff):
            staffs[:] = False
        filled = filled & ~staffs
        _add(table, name, _last(values, filled, exchanges), "message")
        if _parties_differ(values, filled, opener, exchanges):
            opening = _last(values, filled & opener, exchanges)
            own = f"message_{name}" if name in _IDS else name  # a user_id would be a person's
            _add(table, f"{options.first}_{own}", opening, "message")
        if staffs.any():
            _add(table, f"staff_{name}", _last(values, staffs, exchanges), "message")
    for name, values in events.items():
        if name in table:
            _add(table, f"message_{name}", table.pop(name), "message")
        table[name] = values
    for name, column in said.shared.items():
        _add(table, name, column.values().iloc[said.owners[firsts]], "dialogue")
    if len(prompts := order[roles[order] == Role.INSTRUCTIONS]):
        given = _joined(texts.take(prompts), dialogues[prompts], dialogues.max() + 1)
        _add(table, "instructions", given.iloc[dialogues[firsts]], "message")
    return pd.DataFrame({name: _plain(x) for name, x in table.items()}, copy=False), firsts


def _without_thoughts(texts: Any, roles: Indices) -> Any:
    texts = texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts
    thinks = compute.starts_with(texts, "<think")
    if not thinks.true_count:
        return texts
    replies = compute.replace_substring_regex(texts, _THOUGHTS, "")
    replies = compute.if_else(compute.equal(replies, ""), None, replies)
    return compute.if_else(roles == Role.SYSTEM, replies, texts)


def _require_text(texts: Any, roles: Indices) -> None:
    """A party that often speaks and never has a word means that the text is somewhere else."""
    filled = np.asarray(texts.is_valid())
    for party in (Role.USER, Role.SYSTEM):
        own = filled[roles == party]
        if not own.any() and (len(own) >= _FEW_UTTERANCES or not filled.any()):
            whose = f"of the {party.name.lower()}'s " if filled.any() else ""
            problem = f"every text {whose}is empty: give the field that holds them as "
            raise OptionError(problem, Option("utterance"))


def _events(
    said: Utterances, exchange_of: Indices, size: int, with_staff: Indices
) -> dict[str, pd.Series]:
    """The columns about tools and handovers, each only if it has something to tell."""
    found: dict[str, Any] = {}
    handover = np.bincount(with_staff, minlength=size) > 0
    if tools := {at: x for at, x in said.tools.items() if exchange_of[at] >= 0}:
        where = exchange_of[list(tools)]
        calls, results, errors = (
            np.bincount(where, counts, size).astype(np.int64)
            for counts in np.array(
                [(len(x.calls), x.n_results, x.n_errors) for x in tools.values()]
            ).T
        )
        names: list[list[str]] = [[] for _ in range(size)]
        for exchange, content in zip(where.tolist(), tools.values(), strict=True):
            names[exchange] += filter(None, content.calls)
        if any(names):
            found["tool_calls"] = list(map(" ".join, names))
        found["n_tool_calls"] = np.maximum(calls, results)  # some logs keep only the results
        if errors.any():
            found["tool_errors"] = errors
        handover |= [any(map(hands_over, called)) for called in names]
    if handover.any():
        found["handover"] = handover
    return {name: pd.Series(values) for name, values in found.items()}


def _rated_again(
    name: str, values: pd.Series, by_user: Flags, by_system: Flags, turns: Indices
) -> Indices:
    """The messages whose rating would take the place of another, if they were joined."""
    rated = np.flatnonzero(values.notna().to_numpy() & (by_user | by_system))
    again = np.diff(turns[rated]) == 0
    if by_user[rated].any() and not by_user[rated].all():  # it may be the dialogue's, repeated
        given = values.iloc[rated].map(str).to_numpy() if RATING.search(name) else 0 * rated
        again &= given[1:] != given[:-1]
    return rated[1:][again]


def _may_be_rating(name: str, values: pd.Series) -> bool:
    """By its name, or as flags or small whole numbers that are no count or weight."""
    if RATING.search(name):
        return True
    if values.dtype.kind not in "biuf" or _BOOKKEEPING.search(words(name.replace(".", " "))):
        return False
    numbers = values.dropna().to_numpy(float)
    return bool(((abs(numbers) <= _LARGEST_RATING) & (numbers == numbers.round())).all())


def _is_the_dialogues(values: pd.Series, new_dialogue: Flags, by_staff: Flags) -> bool:
    """Whether each row of a dialogue repeats it, or only the last has it, whoever speaks there."""
    codes, last = pd.factorize(values.map(str, na_action="ignore"))[0], np.roll(new_dialogue, -1)
    filled = codes >= 0
    at_ends = last[filled].all() and not by_staff[filled].all()
    return bool(at_ends or not np.diff(codes)[~last[:-1]].any())


def _joined(texts: Any, groups: Indices, size: int, mark: str = "\n") -> pd.Series:
    """The `groups` rise. One with no text gets the empty one."""
    if texts.null_count:
        groups, texts = groups[np.asarray(texts.is_valid())], texts.drop_null()
    offsets = np.append(0, np.bincount(groups, minlength=size).cumsum())
    joined = compute.binary_join(
        pa.LargeListArray.from_arrays(offsets, texts), pa.scalar(mark, TEXT)
    )
    return pd.Series(in_pandas(joined), copy=False)


def _last(values: pd.Series, chosen: Flags, exchanges: Indices) -> pd.Series:
    rows = np.full(exchanges[-1] + 1, -1)
    np.maximum.at(rows, exchanges[chosen], np.flatnonzero(chosen))
    if values.dtype == bool:
        values = values.astype("boolean")
    return pd.Series(values.array.take(rows, allow_fill=True))


def _parties_differ(values: pd.Series, filled: Flags, opener: Flags, exchanges: Indices) -> bool:
    if opener[filled].all() or not opener[filled].any():
        return False
    opening, reply = (_last(values, filled & side, exchanges) for side in (opener, ~opener))
    both = opening.notna() & reply.notna()
    return not opening[both].equals(reply[both])


def _add(table: dict[str, pd.Series], name: str, values: pd.Series, owner: str) -> None:
    while name in table:
        name = f"{owner}_{name}"
    table[name] = values


def _plain(values: pd.Series) -> pd.Series:
    """NumPy's types wherever they lose nothing, as `pandas.read_csv` gives."""
    values = values.reset_index(drop=True)
    if isinstance(values.dtype, pd.Int64Dtype | pd.BooleanDtype):
        if not values.hasnans:
            return values.astype(values.dtype.numpy_dtype)
        if values.dtype.kind == "i" and (values.abs() < 2**53).all():
            return values.astype(float)
    return values
