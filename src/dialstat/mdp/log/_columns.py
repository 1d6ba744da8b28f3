"""The columns that have a role in a log, checked and coded."""

from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dialstat._core.arrays import Codes, Flags, Floats
from dialstat._core.categories import factorize
from dialstat._core.checks import LARGEST
from dialstat._core.columns import column, refuse
from dialstat._core.errors import Option, OptionError

_YES, _NO = ("true", "t", "yes", "y", "1", "1.0"), ("false", "f", "no", "n", "0", "0.0")
Rows: TypeAlias = NDArray[Any] | slice
ALL_ROWS = slice(None)  # which, unlike an array of all rows, takes no copy


class Roles(NamedTuple):
    """The arguments of a `Log` that say which action came before which."""

    dialogue: Hashable | None
    action: Hashable
    order: Hashable | None
    prior_action: bool


def first_steps(turn: Codes) -> Rows:
    """Of the dialogues."""
    return np.flatnonzero(turn == 0) if turn.any() else ALL_ROWS


def n_distinct(codes: Codes) -> int:
    if (codes[1:] >= codes[:-1]).all():
        return int(np.count_nonzero(beginnings(codes)[: len(codes)]))
    return int(np.count_nonzero(np.bincount(codes)))


def repeats_an_outcome(reward: Floats, turn: Codes) -> bool:
    """Whether rewards vary between dialogues of unlike lengths, but never within any."""
    later = turn[1:] > 0
    if np.count_nonzero(turn == 1) < 10 or ((reward[1:] != reward[:-1]) & later).any():
        return False
    if not np.ptp(turn[np.append(~later, True)]):
        return False
    return bool(np.ptp(reward[1:][later]) > 0)


def column_names(names: str | Iterable[Hashable], argument: str) -> list[Hashable]:
    if isinstance(names, str):
        return [names]
    if not isinstance(names, Iterable) or isinstance(names, pd.DataFrame):
        raise TypeError(f"{argument} must list column names, got {type(names).__name__}")
    return sorted(names, key=str) if isinstance(names, set) else list(dict.fromkeys(names))


def dialogue_codes(frame: pd.DataFrame, name: Hashable | None) -> tuple[Codes, pd.Index]:
    if name is None:
        return np.arange(len(frame), dtype=np.int32), frame.index
    try:
        values = column(frame, name, "dialogue")
    except ValueError as error:
        alone = Option("one_step", python="dialogue=None")
        raise OptionError(f"{error}. If each row is a dialogue, give ", alone) from None
    if values.dtype == object:  # whose cells may not compare
        return filled_codes(values, "dialogue")
    # Ids come in runs, so only the first of each is looked up.
    changes: Any = values.array[1:] != values.array[:-1]
    changes = changes if type(changes) is np.ndarray else changes.to_numpy(bool, na_value=True)
    bounds = np.flatnonzero(np.r_[True, changes, True])
    codes, ids = filled_codes(values.take(bounds[:-1]), "dialogue")
    return np.repeat(codes, np.diff(bounds)), ids


def beginnings(dialogues: Codes) -> Flags:
    return np.append(True, dialogues[1:] != dialogues[:-1])


def filled_codes(values: pd.Series, argument: str, rows: Rows = ALL_ROWS) -> tuple[Codes, pd.Index]:
    if isinstance(rows, np.ndarray) and len(rows) < len(values):
        values, rows = values.iloc[rows], ALL_ROWS  # what the other rows hold does not count
    codes, distinct = factorize(values)
    refuse(codes < 0, values, argument, "has no value")
    return codes[rows], distinct


def ended_flags(values: pd.Series) -> Flags:
    codes, distinct = filled_codes(values, "ended")
    words = distinct.astype(str).str.strip().str.lower()
    refuse(~words.isin(_YES + _NO)[codes], values, "ended", "is neither true nor false")
    return words.isin(_YES)[codes]


def bounded_numbers(
    values: pd.Series,
    rows: Rows,
    argument: str,
    problem: str,
    least: float = -LARGEST,
    most: float = LARGEST,
) -> Floats:
    if values.dtype.kind in "cmM":
        raise ValueError(
            f"{argument}: column {values.name!r} must hold real numbers, not {values.dtype}"
        )
    numbers = values if values.dtype.kind in "biuf" else pd.to_numeric(values, errors="coerce")
    found = numbers.to_numpy(np.float64, copy=rows is ALL_ROWS, na_value=np.nan)[rows]
    if len(found) and not least <= found.min() <= found.max() <= most:
        refuse(~((found >= least) & (found <= most)), values.iloc[rows], argument, problem)
    return found
