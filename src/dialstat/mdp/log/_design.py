"""How a log's actions were assigned: to what unit, and whether their shares drifted with time."""

from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import chdtrc

from dialstat._core.arrays import Codes, Flags, Floats
from dialstat._core.columns import column, order_keys
from dialstat._core.inference import dot
from dialstat._core.kinds import kind_of
from dialstat._core.names import CALENDAR, is_named
from dialstat.kernels.mdp.trajectories import groups
from dialstat.mdp.log._columns import ALL_ROWS, Rows, beginnings, first_steps, n_distinct

UNITS = ("turn", "dialogue", "user")
DRIFT_SIGNIFICANCE = 0.01
FEW_PERIODS, MANY_PERIODS = 8, 64
MOST_TESTED = 8  # actions
SORTED = 0.8  # neighbouring rows that correlate so much were sorted, not collected in that order


@dataclass(frozen=True, eq=False)
class Clock:
    """When each row of the frame happened, by a `column` or else by its place."""

    column: Hashable | None
    times: Floats

    @property
    def name(self) -> str:
        return "the order of the rows" if self.column is None else str(self.column)


def switches(action: Codes, turn: Codes, user: Codes) -> dict[str, Flags]:
    """For each unit, the steps whose action is not that of the unit's other steps."""
    usual = np.empty(user.max() + 1, action.dtype)
    usual[user] = action
    within_dialogue = (action != np.roll(action, 1)) & (turn > 0)
    return {"dialogue": within_dialogue, "user": action != usual.take(user)}


def unit_of_assignment(action: Codes, turn: Codes, user: Codes) -> str:
    """The largest unit that always keeps one action."""
    if turn.any() and (not np.ptp(action) or ((action[1:] != action[:-1]) & (turn[1:] > 0)).any()):
        return "turn"
    firsts = first_steps(turn)
    action, user = action[firsts], user[firsts]
    returning = n_distinct(user) < len(user)
    keeps = returning and not switches(action, 0 * action, user)["user"].any()
    return "user" if keeps else "dialogue"


def in_order_of_arrival(units: Codes) -> tuple[Codes, Rows]:
    """Each step's unit, numbered from 0 as they first appear; and the steps at which they do."""
    if (units[1:] > units[:-1]).all():
        return np.arange(len(units), dtype=np.int32), ALL_ROWS
    if (units[1:] >= units[:-1]).all():
        begins = beginnings(units)
        return np.cumsum(begins, dtype=np.int32) - 1, np.flatnonzero(begins)
    units = pd.factorize(units)[0].astype(np.int32)
    return units, np.flatnonzero(beginnings(np.maximum.accumulate(units)))


def is_time(values: pd.Series) -> bool:
    return kind_of(values.iloc[:1000]) == "time"


def as_times(values: pd.Series) -> Floats:
    """NaN where there is none."""
    times, given = np.full(len(values), np.nan), values.notna().to_numpy()
    times[given] = order_keys(values[given])
    return times


def clocks(
    frame: pd.DataFrame, times: list[Hashable], others: list[Hashable], first_rows: Codes
) -> list[Clock]:
    """The columns of `times`. With none, any that numbers the days or weeks, and then the rows."""

    def readable(names: Iterable[Hashable]) -> Iterator[Clock]:
        for name in names:
            with suppress(ValueError):  # dates that cannot be read leave the rows to tell
                found = as_times(column(frame, name, "order"))
                sample = found[first_rows[:: 1 + len(first_rows) // 1000]]
                if len(np.unique(sample)) > 1:  # not a turn number
                    yield Clock(name, found)

    numbered = (name for name in others if is_named(name, CALENDAR))
    places = np.arange(len(frame), dtype=np.float64)
    return [*readable(times)] or [*readable(numbered), Clock(None, places)]


def drifts(action: Codes, unit: Codes, times: Floats) -> bool:
    """Whether the actions' shares have a trend, or differ among long or short periods.

    Each step has its `unit`, numbered from 0, and each unit its time. Units are independent.
    """
    n_units, ones = len(times), np.broadcast_to(1.0, len(unit))
    counts, sizes = groups.sums(action, ones, action.max() + 1), groups.sums(unit, ones, n_units)
    times = np.fmax(times, -np.inf)  # what has no time comes first
    sample = np.sort(times[:: 1 + n_units // 10_000])
    n_periods = MANY_PERIODS if n_units >= 20 * MANY_PERIODS else FEW_PERIODS
    edges = sample[np.arange(1, n_periods) * len(sample) // n_periods]
    period = edges.searchsorted(times)
    exposure = groups.sums(period, sizes * sizes, n_periods)
    if np.count_nonzero(exposure) < 2:
        return False
    steps = groups.sums(period, sizes, n_periods)
    rising = np.arange(n_periods) - np.average(range(n_periods), weights=steps)
    p_values = []
    for code in np.argsort(-counts, kind="stable")[: min(len(counts) - 1, MOST_TESTED)]:
        excess = groups.sums(unit, (action == code) - counts[code] / len(action), n_units)
        variance = exposure * dot(excess, excess) / exposure.sum()
        totals = groups.sums(period, excess, n_periods)
        p_values.append(chdtrc(1, (totals @ rising) ** 2 / (variance @ rising**2 + 1e-300)))
        for n in {FEW_PERIODS, n_periods}:
            total, spread = (x.reshape(n, -1).sum(axis=1) for x in (totals, variance))
            freedom = max(np.count_nonzero(spread) - 1, 1)
            p_values.append(chdtrc(freedom, (total**2 / (spread + 1e-300)).sum()))
    return bool(p_values) and min(p_values) * len(p_values) < DRIFT_SIGNIFICANCE


def sorted_by_any(columns: Iterable[NDArray[Any]]) -> bool:
    """Whether rows stand in the order of one of these, wholly or within groups."""
    for values in columns:
        rank = pd.Series(values).rank().fillna(0).to_numpy()
        spread = 2 * rank.var()
        if spread and np.mean(np.diff(rank) ** 2) < (1 - SORTED) * spread:
            return True
    return False
