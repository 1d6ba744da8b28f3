"""From a row an utterance to a row an exchange."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dialstat._core.arrays import Flags, Indices
from dialstat._core.columns import folded
from dialstat._core.errors import Option, OptionError
from dialstat.io.transcripts._names import RATING, ROLES

_LARGEST_RATING = 100


@dataclass(frozen=True)
class Utterances:
    """Columns of one length. `shared` are the fields that the file gives for whole dialogues."""

    dialogues: pd.Series
    speakers: pd.Series
    texts: pd.Series
    fields: dict[str, pd.Series]
    shared: dict[str, pd.Series]
    place: Callable[[int], str]
    times: NDArray[Any] | None = None
    prompted: bool = False


def pair(
    said: Utterances, first: str, users: Collection[str], systems: Collection[str]
) -> tuple[pd.DataFrame, Indices]:
    """The exchanges that `first` opens, dialogue by dialogue, and the row that starts each."""
    for values, what in ((said.dialogues, "dialogue"), (said.speakers, "speaker")):
        if values.hasnans:
            raise ValueError(f"{said.place(values.isna().argmax())}: the {what} is not named")
    dialogues = pd.factorize(said.dialogues)[0]
    order = np.lexsort([dialogues] if said.times is None else [said.times, dialogues])
    roles = _roles(said, dialogues, order, users, systems)
    rows = order[roles[order] != "instructions"]
    if not len(rows):
        raise ValueError("nobody says anything in it")
    by_user, spoken = roles[rows] == "user", roles[rows] != "tool"
    opener = by_user == (first == "user")
    fields = {name: values.iloc[rows] for name, values in said.fields.items()}

    new_dialogue = np.diff(dialogues[rows], prepend=-1) != 0
    new_turn = new_dialogue | np.diff(by_user, prepend=False)
    starts = new_dialogue | (new_turn & opener)
    for name, values in fields.items():
        starts[_rated_again(name, values, by_user, spoken, new_turn.cumsum())] = True
    exchanges, firsts = starts.cumsum() - 1, rows[starts]

    def joined(values: pd.Series, chosen: Flags, mark: str = "\n") -> pd.Series:
        return _joined(values, chosen, exchanges, len(firsts), mark)

    texts = said.texts.iloc[rows]
    table = {
        "dialogue": said.dialogues.iloc[firsts],
        "user": joined(texts, by_user),
        "system": joined(texts, spoken & ~by_user),
    }
    for name, values in fields.items():
        if name == "tool_calls":
            _add(table, name, joined(values, ~by_user, " "), "message")
            continue
        filled = values.notna().to_numpy()
        _add(table, name, _last(values, filled, exchanges), "message")
        if _parties_differ(values, filled, opener, exchanges):
            _add(table, f"{first}_{name}", _last(values, filled & opener, exchanges), "message")
    for name, values in said.shared.items():
        _add(table, name, values.iloc[firsts], "dialogue")
    if (prompts := roles[order] == "instructions").any():
        given = _joined(
            said.texts.iloc[order], prompts, dialogues[order], dialogues.max() + 1, "\n"
        )
        _add(table, "instructions", given.iloc[dialogues[firsts]], "message")
    return pd.DataFrame({name: _plain(x) for name, x in table.items()}, copy=False), firsts


def _roles(
    said: Utterances, dialogues: Indices, order: Indices, users: Any, systems: Any
) -> NDArray[Any]:
    """Each row's "user", "system", "tool" or "instructions"."""
    codes, names = pd.factorize(said.speakers)
    given = dict.fromkeys(map(folded, users), "user") | dict.fromkeys(
        map(folded, systems), "system"
    )
    if absent := given.keys() - set(map(folded, names)):
        raise ValueError(f"no speaker is named {min(absent)!r}; they are {names[:12].tolist()}")
    found = np.array([given.get(folded(name)) or _usual_role(name) for name in names], "U12")
    if bool(users) != bool(systems):
        found[found == ""] = "system" if users else "user"
    if (either := found == "either").any():
        roles = found[codes][order]
        replies = (
            (roles[1:] == "either")
            & (roles[:-1] == "user")
            & ~np.diff(dialogues[order]).astype(bool)
        )
        instructs = "system" in found or (said.prompted and not replies.any())
        found[either] = "instructions" if instructs else "system"
    if (unknown := found[codes] == "").any():
        # People's own names, where a dialogue has one and the other party is known throughout.
        strangers = pd.Series(codes[unknown]).groupby(dialogues[unknown]).nunique()
        lacking = {"user", "system"} - set(found)
        if len(lacking) != 1 or strangers.max() > 1:
            at = int(unknown.argmax())
            who = f"{said.place(at)}: is {names[codes[at]]!r} the user or the system? Give "
            either_one = [Option(party, [names[codes[at]]]) for party in ("user", "system")]
            raise OptionError(who, either_one[0], " or ", either_one[1])
        found[found == ""] = lacking.pop()
    return found[codes]


def _usual_role(speaker: str) -> str:
    """By the whole name, or by its first word, as in user_17."""
    word = re.split(r"[\W\d_]", name := folded(speaker), maxsplit=1)[0]
    return ROLES.get(word if len(word) > 1 else name, "")


def _rated_again(
    name: str, values: pd.Series, by_user: Flags, spoken: Flags, turns: Indices
) -> Indices:
    """The messages whose rating would take the place of another, if they were joined."""
    rated = np.flatnonzero(values.notna().to_numpy() & spoken)
    again = np.diff(turns[rated]) == 0
    if by_user[rated].any() and not by_user[rated].all():  # it may be the dialogue's, repeated
        given = values.iloc[rated].map(str).to_numpy() if RATING.search(name) else 0 * rated
        again &= given[1:] != given[:-1]
    elif not _may_be_rating(name, values):
        again[:] = False
    return rated[1:][again]


def _may_be_rating(name: str, values: pd.Series) -> bool:
    """By its name, or as flags or small whole numbers. OpenAI's `weight` is neither."""
    if values.dtype.kind not in "biuf" or name == "weight" or RATING.search(name):
        return bool(RATING.search(name))
    numbers = values.dropna().to_numpy(float)
    return bool(((abs(numbers) <= _LARGEST_RATING) & (numbers == numbers.round())).all())


def _joined(texts: pd.Series, chosen: Flags, groups: Indices, size: int, mark: str) -> pd.Series:
    chosen = chosen & texts.notna().to_numpy()
    parts: list[list[str]] = [[] for _ in range(size)]
    for group, text in zip(groups[chosen].tolist(), texts[chosen].tolist(), strict=True):
        parts[group].append(str(text))
    return pd.Series(list(map(mark.join, parts)))


def _last(values: pd.Series, chosen: Flags, exchanges: Indices) -> pd.Series:
    rows = np.full(exchanges[-1] + 1, -1)
    np.maximum.at(rows, exchanges[chosen], np.flatnonzero(chosen))
    if values.dtype == bool:
        values = values.astype("boolean")
    return pd.Series(values.array.take(rows, allow_fill=True))


def _parties_differ(values: pd.Series, filled: Flags, opener: Flags, exchanges: Indices) -> bool:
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
