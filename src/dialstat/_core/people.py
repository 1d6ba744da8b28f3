"""Which column names the people, whose dialogues are not independent of one another."""

import re
from collections.abc import Collection, Hashable
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dialstat._core import names
from dialstat._core.arrays import Codes
from dialstat._core.categories import factorize
from dialstat._core.columns import FEW_VALUES, NO_NUMBER, column, named_columns, sample_texts
from dialstat._core.errors import Option, OptionError
from dialstat._core.kinds import FEW_CATEGORIES, mean_words
from dialstat._core.names import is_named

_NOBODY = re.compile(f"(?i){NO_NUMBER}|anon(ymous)?|unknown|guest|-1|")
_OPAQUE = re.compile(r"(?i)(?=.*\d)(?=.*[a-f])[\da-f-]{8,}|[a-z]+[-_]?\d+")
_DAY = re.compile(r"(?i)(v|w|wk|week|day|month)[-_]?\d+")
_Evidence = Literal["people", "id"]


class People(NamedTuple):
    """The column that names them, if any, and each dialogue's person, numbered from 0.

    People go in the order of their ids. A dialogue that names nobody is a person of its own.
    """

    column: Hashable | None
    codes: Codes

    @property
    def size(self) -> int:
        return int(self.codes.max()) + 1

    @property
    def shared(self) -> bool:
        """Whether anyone has several dialogues."""
        return self.size < len(self.codes)


def find_people(
    frame: pd.DataFrame,
    dialogues: NDArray[Any],
    name: Hashable | None = None,
    *,
    option: str = "user",
    taken: Collection[Hashable] = (),
    tasks: bool = False,
) -> People:
    """By the column `name`, which the user passed as `option`. False says that there is none.

    With None, it is looked for among the columns that are not `taken` for another role.
    `dialogues` numbers each row's dialogue from 0. With `tasks`, a column of tasks serves too.
    """
    alone = People(None, np.arange(dialogues.max() + 1, dtype=np.int32))
    if name is False:
        return alone
    if name is not None:
        return _named(column(frame, name, option), dialogues, option)
    found: dict[_Evidence, list[People]] = {"people": [], "id": []}
    for guess, values in named_columns(frame, taken):
        evidence = _evidence(guess, values, tasks)
        if evidence and (people := _read(values, dialogues, evidence, option)):
            found[evidence].append(people)
    if shared := [people for people in found["people"] if people.shared]:
        return _widest(shared, option)
    for people in found["id"]:
        if people.shared and not found["people"]:
            raise OptionError(
                f"column {people.column!r} holds ids that several dialogues share. If it names "
                "people, or anything else that makes dialogues alike, give ",
                Option(option, people.column),
                ". If the dialogues are independent, give ",
                Option(option, False),
            )
    return next((people for people in found["people"] if _is_person(people.column)), alone)


def _is_person(name: Hashable) -> bool:
    return is_named(name, names.PERSON, names.PERSON_ID)


def _evidence(name: Hashable, values: pd.Series, tasks: bool) -> _Evidence | None:
    """What the name and a few cells suggest. Most columns end here, without being read."""
    if values.dtype.kind in "bcmM":
        return None
    if _is_person(name) or (tasks and is_named(name, names.TASK)):
        return "people"
    if is_named(name, names.THING):
        return None
    texts = sample_texts(values) if values.dtype.kind == "O" else []
    texts = [text for text in texts if not _NOBODY.fullmatch(text)]
    if texts and all(map(names.PERSON_VALUE.fullmatch, texts)):
        return "people"
    opaque = texts and all(_OPAQUE.fullmatch(x) and not _DAY.fullmatch(x) for x in texts)
    return "id" if opaque or is_named(name, names.ID) else None


def _read(
    values: pd.Series, dialogues: NDArray[Any], evidence: _Evidence, option: str
) -> People | None:
    """None if the values are text, measurements or a few categories, or vary within dialogues."""
    keyed = is_named(values.name, names.PERSON_ID)
    several = 2 * (dialogues.max() + 1) <= len(dialogues)  # so that a constant value is telling
    if not (keyed or _could_be_ids(sample_texts(values), several)):
        return None
    try:
        codes, ids = factorize(values)
    except ValueError:  # lists or mappings
        return None
    if ids.dtype.kind == "O" or (len(ids) and ids[0] == -1):
        # Only a placeholder that many rows hold can do harm, so the commonest are enough.
        common = np.argsort(-np.bincount(codes + 1, minlength=len(ids) + 1)[1:])[:FEW_VALUES]
        nobody = [at for at in common if _NOBODY.fullmatch(str(ids[at]).removesuffix(".0"))]
        codes = np.where(np.isin(codes, nobody), -1, codes) if nobody else codes
    own, changes = _by_dialogue(codes, dialogues)
    size = np.count_nonzero(np.bincount(own + 1)[1:])
    if evidence == "id" and size <= FEW_VALUES:
        return None
    if 1 < size <= FEW_CATEGORIES and not (keyed or _plainly_users(values.name, ids)):
        return None
    if changes.any():
        if evidence == "people" and _is_person(values.name) and changes.mean() < 0.05:
            raise _several(values, changes, option)
        return None
    return People(values.name, _numbered(own if size > 1 else np.full_like(own, -1)))


def _could_be_ids(texts: list[str], several: bool) -> bool:
    """Neither fractions nor utterances. Names such as "Ann Smith" may be ids."""
    if not texts or any(re.fullmatch(r"-?\d+\.\d*[1-9]\d*", text) for text in texts):
        return False
    length = mean_words(texts)
    labels = all(text.istitle() or names.PERSON_VALUE.fullmatch(text) for text in texts)
    return length < 1.1 or (length < 3 and (several or labels))


def _plainly_users(name: Hashable, ids: pd.Index) -> bool:
    numbered = is_named(name, names.USER) and all(re.search(r"\d", str(x)) for x in ids)
    return numbered or all(names.PERSON_VALUE.fullmatch(str(x)) for x in ids)


def _named(values: pd.Series, dialogues: NDArray[Any], option: str) -> People:
    own, changes = _by_dialogue(factorize(values)[0], dialogues)
    if changes.any():
        raise _several(values, changes, option)
    if (own < 0).all():
        raise ValueError(f"{option}: column {values.name!r} has no value in any row")
    return People(values.name, _numbered(own))


def _by_dialogue(codes: Codes, dialogues: NDArray[Any]) -> tuple[Codes, NDArray[np.bool_]]:
    """Each dialogue's code, which only some of its rows need hold, and the rows with another."""
    own, filled = np.full(dialogues.max() + 1, -1, np.int32), codes >= 0
    rows: Any = slice(None) if filled.all() else filled
    own[dialogues[rows]] = codes[rows]
    return own, filled & (codes != own[dialogues])


def _numbered(own: Codes) -> Codes:
    present = np.bincount(own + 1)[1:] > 0
    codes = np.append(present.cumsum() - 1, -1).astype(np.int32)[own]
    codes[own < 0] = present.sum() + np.arange(np.count_nonzero(own < 0))
    return codes


def _several(values: pd.Series, changes: NDArray[np.bool_], option: str) -> OptionError:
    return OptionError(
        f"{option}: the dialogue of row {values.index[changes.argmax()]} has several values of "
        f"{values.name!r}. A dialogue needs one, and an id that nobody else's dialogue has. If the "
        "dialogues are independent, give ",
        Option(option, False),
    )


def _widest(found: list[People], option: str) -> People:
    """The column `user_id`, or else the one within whose groups all the others' lie."""
    found = [people for people in found if is_named(people.column, names.USER)] or found
    widest = min(found, key=lambda people: (people.size, str(people.column)))
    for other in found:
        if _by_dialogue(widest.codes, other.codes)[1].any():
            raise OptionError(
                f"columns {widest.column!r} and {other.column!r} both group the dialogues, in "
                "different ways. Name the one that makes them most alike, as in ",
                Option(option, widest.column),
            )
    return widest
