"""Put each dialogue's utterances oldest first, by their times and turns."""

import copy
import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from dialstat._core import names
from dialstat._core.arrays import Flags, Floats, Indices
from dialstat._core.columns import NO_NUMBER
from dialstat._core.errors import Option, OptionError
from dialstat._core.kinds import DATE
from dialstat._core.names import is_named
from dialstat.io.tables._column import Column
from dialstat.io.transcripts._names import Options

_CLOCK = r"(?i)(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))? ?(?:([ap])\.?m\.?)?"
_HOUR, _YEAR_2001 = 3600, 1e9  # in seconds
_MOST_TURNS = 10_000


def in_order(
    dialogues: Indices,
    fields: dict[str, Column],
    by_user: Flags,
    options: Options,
    *,
    order: str,
    units: Indices | None,
) -> Indices:
    """The rows by dialogue, oldest first.

    The layout's own `order` is "fixed", "listed" if it may be newest first, or "loose". Rows of one
    of the `units`, if there are any, stay as they are.
    """
    rows = np.argsort(dialogues, kind="stable")
    if options.order is False or (order == "fixed" and not options.order):
        return rows
    owners, found = dialogues[rows], list(_times(fields, options, dialogues, rows))
    steps = {name: _steps(times, owners) for name, times, _ in found}
    sure = [(name, x) for name, x, certain in found if certain or _direction(steps[name])]
    if not (clocks := [(name, times) for name, times in sure if steps[name].any()]):
        if order == "loose" and units is None:
            _refuse_reversed(sure, by_user[rows], owners)
        return rows
    name, direction = clocks[0][0], _direction(steps[clocks[0][0]])
    if order == "listed" and direction >= 0 and not options.order:
        return rows
    if name not in (name for name, _, certain in found if certain):
        if direction > 0:
            return rows
        if by_user[rows][np.diff(owners, prepend=-1) != 0].mean() > 0.5:
            raise _unsettled(name, "runs backwards, but may not be what orders the rows")
    if not direction and any(np.isnan(times).any() for _, times in clocks):
        clocks = [(other, times) for other, times in clocks if not np.isnan(times).any()]
        if not clocks:
            raise _unsettled(name, "has gaps, and the rows are not in its order")
    keys = [_filled(times, owners, direction) for _, times in reversed(clocks)]
    as_listed = np.lexsort([*keys, owners])
    if direction > 0:
        return rows[as_listed]
    # Equal times run backwards too if the list was turned over, but not if it was sorted.
    turned = np.lexsort([-(rows if units is None else units[rows]), *keys, owners])
    if (turned == as_listed).all() or (direction and units is not None):
        return rows[turned]
    tied = np.logical_and.reduce([np.diff(key[turned]) == 0 for key in [*keys, owners]])
    if not direction:
        return rows[_shuffled(name, as_listed, tied, by_user[rows], units is None)]
    merits = [_alternation(by_user[rows][x], owners, tied) for x in (as_listed, turned)]
    if merits[0] == merits[1] and (by_user[rows][turned] != by_user[rows][as_listed]).any():
        raise _unsettled(name, "runs backwards, and the order of equal values is unknown")
    return rows[as_listed if merits[0] > merits[1] else turned]


def _times(
    fields: dict[str, Column], options: Options, dialogues: Indices, rows: Indices
) -> Iterator[tuple[str, Floats, bool]]:
    """Dates, times of day, then turns: each one's name, values, and whether it surely is one."""
    given = options.field("order", fields) if options.order else None
    if options.order and not given:
        raise ValueError(f"there is no field {options.order!r} to put the utterances in order")
    found = []
    for name, column in fields.items():
        turn, stamp = is_named(name, names.TURN), is_named(name, names.STAMP)
        timed = stamp or is_named(name, names.TIME)
        if name != given and ((given and not turn) or "." in name):
            continue
        written = column.may_hold_words and (column.starts_like(DATE) or column.starts_like(_CLOCK))
        if not (name == given or turn or timed or written):
            continue
        daily = column.starts_like(_CLOCK)
        try:
            times = _read(column, daily, dialogues, rows)
        except OptionError:
            if name == given or (timed and written):
                raise
            continue
        largest = np.nan_to_num(times).max()  # it tells an id from a turn, and a date from a wait
        certain = name == given or stamp or (turn and largest < _MOST_TURNS)
        certain |= timed and (written or largest > _YEAR_2001)
        found.append(((name != given, not certain, turn, daily), name, times, certain, daily))
    found.sort(key=lambda entry: entry[0])
    dated = False
    for _, name, times, certain, daily in found:
        if daily and not dated:
            times = _past_midnight(name, times, dialogues[rows])
        dated |= bool(_steps(times, dialogues[rows]).any())
        yield name, times, certain


def _read(column: Column, daily: bool, dialogues: Indices, rows: Indices) -> Floats:
    """For `rows`, NaN where blank. Times of day are in seconds."""
    filled = np.append(~column.match(f"(?i){NO_NUMBER}"), False)[column.codes]
    times, column = np.full(len(filled), np.nan), copy.copy(column)
    if not filled.any():
        return times
    if not filled.all():
        column.keep(filled)
    if daily:
        parts = column.text().str.extract(re.compile(f"^{_CLOCK[4:]}$", re.IGNORECASE))
        if parts[0].hasnans:
            raise _unsettled(column.name, "mixes times of day with other values")
        hour, minute, second = (parts[at].astype(float).fillna(0) for at in range(3))
        hour = hour.where(parts[3].isna(), hour % 12 + 12 * parts[3].isin(["p", "P"]))
        times[filled] = hour * _HOUR + minute * 60 + second
        return times[rows]
    try:
        readings = [column.times()]
    except OptionError as error:  # day or month first: within a chat, it seldom matters
        forms = [x.value for x in error.args if isinstance(x, Option) and x.name == "date_format"]
        if len(forms) != 2:
            raise
        readings = [column.times(form) for form in forms]
        by_day, by_month = (np.lexsort([x, dialogues[filled]]) for x in readings)
        if (by_day != by_month).any():
            raise
    times[filled] = readings[0]
    return times[rows]


def _past_midnight(name: str, times: Floats, owners: Indices) -> Floats:
    """With a day added each time that the clock starts again."""
    steps = _steps(times, owners)
    if not (abs(steps) > 12 * _HOUR).any():
        return times
    short = (steps + 12 * _HOUR) % (24 * _HOUR) - 12 * _HOUR
    if not (direction := _direction(short[abs(short) < 6 * _HOUR])):
        raise _unsettled(name, "has no dates, and may pass midnight")
    days = np.zeros(len(times))
    days[~np.isnan(times)] = direction * np.append(0, direction * steps < -12 * _HOUR).cumsum()
    return times + 24 * _HOUR * days


def _steps(times: Floats, owners: Indices) -> Floats:
    """From each time that is known to the next; 0 between dialogues."""
    known = ~np.isnan(times)
    return np.diff(times[known]) * (np.diff(owners[known]) == 0)


def _direction(steps: Floats) -> int:
    """1 if nearly all rise, -1 if nearly all fall, and otherwise 0. A few may be clock drift."""
    rises, falls = int((steps > 0).sum()), int((steps < 0).sum())
    return (rises > 4 * falls) - (falls > 4 * rises)


def _filled(times: Floats, owners: Indices, direction: int) -> Floats:
    """An utterance with no time stays beside the one before it."""
    if not np.isnan(times).any():
        return times
    way = direction or 1
    earlier = pd.Series(times[::way]).groupby(owners[::way]).ffill()
    return earlier.groupby(owners[::way]).bfill().fillna(0).to_numpy()[::way]


def _alternation(by_user: Flags, owners: Indices, tied: Flags) -> tuple[int, int]:
    """How often the parties take turns; then how often the system answers at once, as bots do."""
    changes = np.diff(by_user) & (np.diff(owners) == 0)
    return int(changes.sum()), int((changes & tied & by_user[:-1]).sum())


def _shuffled(name: str, order: Indices, tied: Flags, by_user: Flags, single: bool) -> Indices:
    """Rows in no order. Equal times are safe only as a user's utterance with its reply next."""
    sides = by_user[order]
    replies = sides[:-1] & ~sides[1:]
    if single and ((tied & ~replies).any() or (tied[1:] & tied[:-1]).any()):
        raise _unsettled(name, "has equal values, and the rows are not in its order")
    return order


def _refuse_reversed(clocks: list[tuple[str, Floats]], by_user: Flags, owners: Indices) -> None:
    """Each dialogue has one time. If they are newest first, its utterances may be so too."""
    ends = np.append(np.diff(owners) != 0, True)
    if by_user[ends].all() and not by_user[np.roll(ends, 1)].any():
        for name, times in clocks:
            if _direction(np.diff(times)) < 0:
                raise _unsettled(name, "runs backwards, and the order of equal values is unknown")


def _unsettled(name: str, doubt: str) -> OptionError:
    return OptionError(
        f"column {name!r} {doubt}. Put the utterances oldest first, or give a finer column as ",
        Option("order"),
        ". If they are oldest first already, give ",
        Option("order", False),
    )
