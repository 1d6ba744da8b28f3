"""The order of a dialogue's rows: by the column that is named, or by its turns or times."""

import re
import warnings
from collections.abc import Collection, Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dialstat._core import names
from dialstat._core.arrays import Flags, Indices
from dialstat._core.columns import column, named_columns, order_keys, sample_texts
from dialstat._core.errors import Option, OptionError
from dialstat._core.files import FOLDERS
from dialstat._core.kinds import CLOCK, DATE, kind_of
from dialstat._core.names import is_named

_TELLING = 8  # so many falls, with hardly a rise, are no accident
_WRITTEN = re.compile(rf"{DATE}|{CLOCK}|\d\d?:\d\d")


class _Clock(NamedTuple):
    """A column that may tell the order. Its `keys` are of the rows that have a value."""

    name: Hashable
    keys: NDArray[Any]
    dialogues: NDArray[Any]
    sure: bool  # that it tells the order, and is no feature such as a duration or a due date
    dated: bool = True  # that it holds times, and not mere numbers

    def moves(self) -> tuple[int, int]:
        """How often it rises and falls from one row of a dialogue to the next."""
        within, before, after = _within(self.dialogues), self.keys[:-1], self.keys[1:]
        return int((within & (after > before)).sum()), int((within & (after < before)).sum())

    def sorted(self) -> "_Clock":
        return self._replace(keys=self.keys[np.lexsort((self.keys, self.dialogues))])


def time_order(
    frame: pd.DataFrame,
    dialogues: NDArray[Any],
    name: Hashable | None = None,
    *,
    taken: Collection[Hashable] = (),
) -> tuple[Hashable | None, Indices | None]:
    """The column that orders the rows, and the rows by dialogue and then oldest first.

    `name` is the user's `order`: a column, or False for the rows' own order. With None, the rows
    are sorted only if a turn or time that is not `taken` for another role falls within dialogues.
    `dialogues` numbers each row's dialogue from 0. The rows are None if they already stand so.
    """
    rows = by_dialogue(dialogues)
    places: Any = slice(None) if rows is None else rows
    owners = dialogues[places]
    if name is False or (name is None and not _within(owners).any()):
        return None, rows
    if name is None:
        clocks = list(_clocks(frame, places, owners, taken))
        _refuse_folders(frame, places, owners, clocks)
        if not (clocks := _falling(clocks, len(owners))):
            return None, rows
    else:
        named = _Clock(name, order_keys(column(frame, name, "order"))[places], owners, True)
        if not named.moves()[1]:
            return name, rows
        others = _clocks(frame, places, owners, [name, *taken])
        clocks = [named, *(x for x in others if x.sure and len(x.keys) == len(owners))]
    order = np.lexsort([*(clock.keys for clock in reversed(clocks)), owners])
    _check(clocks, order, given=name is not None)
    return clocks[0].name, order if rows is None else rows[order]


def by_dialogue(dialogues: NDArray[Any]) -> Indices | None:
    """The rows of one dialogue after another; None if they stand so. Only whole runs are sorted."""
    if not (dialogues[1:] < dialogues[:-1]).any():
        return None
    bounds = np.flatnonzero(np.r_[True, ~_within(dialogues), True])
    by_id = dialogues[bounds[:-1]].argsort(kind="stable")
    return runs(bounds[by_id], np.diff(bounds)[by_id])


def runs(starts: Indices, lengths: Indices) -> Indices:
    """The rows of one run after another."""
    return np.repeat(starts + lengths - lengths.cumsum(), lengths) + np.arange(lengths.sum())


def _within(dialogues: NDArray[Any]) -> Flags:
    return dialogues[1:] == dialogues[:-1]


def _clocks(
    frame: pd.DataFrame, rows: Any, owners: NDArray[Any], taken: Collection[Hashable]
) -> Iterator[_Clock]:
    for name, values in named_columns(frame, taken):
        suggested = is_named(name, names.TURN, names.STAMP, names.STEP, names.TIME)
        if not (suggested or _holds_times(values)):
            continue
        values = values.iloc[rows]
        filled: Any = values.notna().to_numpy() if values.hasnans else slice(None)
        if len(values := values.iloc[filled]) and (clock := _clock(values, owners[filled])):
            yield clock


def _holds_times(values: pd.Series) -> bool:
    if values.dtype.kind != "O":
        return values.dtype.kind == "M"
    texts = sample_texts(values, 3)
    return bool(texts) and all(map(_WRITTEN.fullmatch, texts))


def _clock(values: pd.Series, owners: NDArray[Any]) -> _Clock | None:
    name = values.name
    try:
        keys = order_keys(values)
    except ValueError:
        return _written_clock(values, owners) if _holds_times(values) else None
    if is_named(name, names.TURN):
        whole = keys.dtype.kind in "iu" or (keys.dtype.kind == "f" and not (keys % 1).any())
        return _Clock(name, keys, owners, True) if whole else None
    daily = any(re.fullmatch(CLOCK, text) for text in sample_texts(values, 3))  # falls at midnight
    dated = is_named(name, names.STAMP) or _holds_times(values) or kind_of(values) == "time"
    sure = dated and not daily and is_named(name, names.STAMP, names.TIME)
    return _Clock(name, keys, owners, sure and _holds_an_order(values), dated)


def _holds_an_order(values: pd.Series) -> bool:
    """A flag such as `sent` does not, nor does a `date` with no time, as a caller might ask for."""
    if is_named(values.name, names.STAMP):
        return bool(values.nunique() > 2) if len(sample_texts(values)) <= 2 else True
    return not all(re.fullmatch(r"[\d-]{10}( 00:00:00)?", text) for text in sample_texts(values))


def _written_clock(values: pd.Series, owners: NDArray[Any]) -> _Clock | None:
    """Dates whose day may come first are read the way that falls least, and never sorted by."""
    codes, texts = pd.factorize(values.astype(str))
    with warnings.catch_warnings(action="ignore"):  # pandas remarks on each guess of a format
        readings = [
            pd.to_datetime(texts, dayfirst=x, errors="coerce", utc=True) for x in (False, True)
        ]
    clocks = [_Clock(values.name, x.asi8[codes], owners, False) for x in readings if not x.hasnans]
    return min(clocks, key=lambda clock: clock.moves()[1], default=None)


def _refuse_folders(
    frame: pd.DataFrame, rows: Any, owners: NDArray[Any], clocks: list[_Clock]
) -> None:
    """Parquet's folders sort a dialogue's rows by their key, which loses the turns' order."""
    for name in frame.columns.intersection(frame.attrs.get(FOLDERS, [])):
        codes, values = pd.factorize(frame[name].iloc[rows])
        shape = r"\d+|\d{4}-\d\d.*" if is_named(name, names.PERIOD) else r"\d{4}-\d\d.*"
        timely = all(re.fullmatch(shape, str(value)) for value in values)
        if timely or not (split := _within(owners) & (codes[1:] != codes[:-1])).any():
            continue
        whole = (x.keys for x in clocks if x.sure and len(x.keys) == len(owners))
        if not any((keys[1:] != keys[:-1])[split].all() for keys in whole):
            raise OptionError(
                f"a dialogue's rows come from folders of different {name!r}, so their order is "
                "unknown. Name the column that orders them as ",
                Option("order"),
                ". If the folders follow each other in time, give ",
                Option("order", False),
            )


def _falling(clocks: list[_Clock], n_rows: int) -> list[_Clock]:
    """The clocks to sort by, turns first; none if the rows are in order."""
    moves = {clock.name: clock.moves() for clock in clocks}
    sure = [clock for clock in clocks if clock.sure and any(moves[clock.name])]
    sure.sort(key=lambda clock: (not is_named(clock.name, names.TURN), str(clock.name)))
    if any(not moves[clock.name][1] for clock in sure):  # so a few falls are a clock's drift
        doubts = [clock for clock in sure if moves[clock.name][1] > moves[clock.name][0]]
    elif whole := [clock for clock in sure if len(clock.keys) == n_rows]:
        return whole
    elif sure:
        raise _unsettled(sure[0].name, "and has gaps, which need filling")
    else:
        doubts = [clock for clock in clocks if _may_tell(clock, *moves[clock.name])]
    if doubts:
        raise _unsettled(doubts[0].name, "but it may not be what orders them")
    return []


def _may_tell(clock: _Clock, rises: int, falls: int) -> bool:
    """Whether it runs backwards, or looks like a shuffled count or time."""
    if falls < _TELLING or 3 * falls < rises:
        return False
    if falls > 9 * rises:
        return True
    steps = np.diff(clock.sorted().keys)[_within(clock.dialogues)]
    if is_named(clock.name, names.STEP):
        return bool((steps == 1).all())
    return bool(steps.all()) and clock.dated


def _check(clocks: list[_Clock], order: Indices, *, given: bool) -> None:
    """Refuse an order that the columns leave open, or on which they disagree."""
    first, tied = clocks[0], _within(clocks[0].dialogues)
    for clock in clocks:
        keys = clock.keys[order]
        rises, falls = clock._replace(keys=keys).moves()
        if falls > rises and not given:
            raise _unsettled(first.name, f"and {clock.name!r} runs the other way")
        tied &= keys[1:] == keys[:-1]
    if tied.any() and not (given and first.moves()[0]):
        raise OptionError(
            f"column {first.name!r} falls within dialogues, and some rows of one dialogue have the "
            "same value, so their order is unknown. Put the rows oldest first, or give a finer "
            "column as ",
            Option("order"),
            ". If they are oldest first already, give ",
            Option("order", False),
        )


def _unsettled(name: Hashable, doubt: str) -> OptionError:
    return OptionError(
        f"column {name!r} falls within dialogues, {doubt}. To sort the rows by it, give ",
        Option("order", name),
        ". If they are oldest first already, give ",
        Option("order", False),
    )
