"""What was known at each step besides its state: the log's other columns, and the history."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dialstat._core.arrays import Codes, Flags, Floats, Indices
from dialstat._core.errors import Option, OptionError
from dialstat._core.memo import memoised
from dialstat.kernels.mdp.trajectories import groups
from dialstat.mdp.log._design import as_times, is_time
from dialstat.mdp.log._states import States
from dialstat.mdp.log._table import Log
from dialstat.mdp.log._transitions import Transitions

N_LEVELS = 8
MOST_CATEGORIES = 32


@dataclass(frozen=True, eq=False)
class Covariate:
    """A number (NaN if missing) or a category's code at each step. It may come from a `column`."""

    name: str
    values: NDArray[Any]
    categorical: bool = False
    column: Hashable | None = None

    @classmethod
    def of_column(cls, values: pd.Series, name: Hashable, rows: Codes) -> "Covariate | None":
        """None for what says nothing of how a system acts: ids, and values that seldom repeat."""
        if values.dtype.kind in "biufm":
            numbers = pd.to_numeric(values).to_numpy(np.float64, na_value=np.nan)
            numbers = np.where(values.notna() & np.isfinite(numbers), numbers, np.nan)
            counts_rows = values.dtype.kind in "iu" and (np.diff(numbers) == 1).all()
            return None if counts_rows else cls(str(name), numbers[rows], column=name)
        if is_time(values):
            return cls(str(name), _times(values)[rows], column=name)
        try:
            codes = pd.factorize(values, use_na_sentinel=False)[0][rows]
        except TypeError:  # lists and the like
            return None
        return cls(str(name), commonest(codes), True, name)

    @cached_property
    def levels(self) -> NDArray[np.uint8]:
        """A category's code, or which eighth a number falls in, with a level for the missing."""
        if self.categorical:
            return self.values
        sample = self.values[:: 1 + len(self.values) // 10_000]
        ordered = np.sort(sample[sample == sample])
        distinct = np.unique(ordered)[:-1]
        few = len(distinct) < N_LEVELS
        edges = distinct if few else ordered[np.arange(1, N_LEVELS) * len(ordered) // N_LEVELS]
        levels = (self.values != self.values) * np.uint8(N_LEVELS)
        for edge in np.unique(edges):
            levels += self.values > edge
        return levels

    def at(self, steps: Flags | Indices) -> "Covariate":
        return replace(self, values=self.values[steps])

    def changes(self, turn: Codes) -> bool:
        """Whether it does within any dialogue."""
        return bool(((self.levels[1:] != self.levels[:-1]) & (turn[1:] > 0)).any())

    def before(self, turn: Codes) -> "Covariate":
        """Its value a turn earlier, which was known whatever it is."""
        values = np.roll(self.values, 1)
        values[turn == 0] = MOST_CATEGORIES if self.categorical else np.nan
        return Covariate(f"last turn's {self.name}", values, self.categorical)


def _times(values: pd.Series) -> Floats:
    try:
        return as_times(values)
    except ValueError:
        raise OptionError(
            f"context: column {values.name!r} holds dates that are not written year first. ",
            "Convert them, or give ",
            Option("date_format", "%d/%m/%Y", python="a column of datetimes"),
        ) from None


def known_before(log: Log, states: States, rows: Codes) -> list[Covariate]:
    """At these rows: the context, the values behind binned features, and any time of a drift."""
    whole = [feature.name for feature in states.features if feature.edges is None]
    names = [name for name in dict.fromkeys([*log._context, *states.names]) if name not in whole]
    found = _of_columns(log, names, rows)
    if (clock := log._drift) and clock.column not in [*log._context, *states.names]:
        found.append(Covariate(clock.name, clock.times[rows]))
    return found + _crossed(found)


def unnamed(log: Log, states: States, rows: Codes) -> list[Covariate]:
    """The columns that may have come before the action or after it. Times are no such columns."""
    known = [*states.names, *log._time_columns, *([log._drift.column] if log._drift else [])]
    return _of_columns(log, [name for name in log._unnamed if name not in known], rows)


def _of_columns(log: Log, names: Iterable[Hashable], rows: Codes) -> list[Covariate]:
    found = (Covariate.of_column(log._feature(name, "context"), name, rows) for name in names)
    return [covariate for covariate in found if covariate]


def _crossed(covariates: list[Covariate]) -> list[Covariate]:
    """The combination of three or more that have few values, which may matter only together."""
    joint: Indices = np.zeros(1, np.intp)
    names: list[str] = []
    for covariate in sorted(covariates, key=lambda covariate: covariate.levels.max()):
        finer = joint * (int(covariate.levels.max()) + 1) + covariate.levels
        if finer.max() >= MOST_CATEGORIES:
            break
        joint, names = finer, [*names, covariate.name]
    return [Covariate(" with ".join(names), commonest(joint), True)] if len(names) > 2 else []


def commonest(codes: Codes | Indices) -> NDArray[np.uint8]:
    """Codes for the commonest values, and one for all the others."""
    counts = groups.sums(codes, np.broadcast_to(1.0, len(codes)), codes.max() + 1)
    return groups.look_up(ranks(counts), codes)


def ranks(counts: NDArray[Any]) -> NDArray[np.uint8]:
    rank = np.argsort(np.argsort(-counts, kind="stable"))
    rank[counts < 5] = MOST_CATEGORIES
    return np.minimum(rank, MOST_CATEGORIES - 1).astype(np.uint8)


def history(data: Transitions, actions: pd.Index) -> Iterator[Covariate]:
    """Summaries of the dialogue before each step."""
    for name, summary in _summaries(data, actions).items():
        yield replace(summary(), name=name)


def history_levels(data: Transitions, actions: pd.Index) -> list[Covariate]:
    """The same with their `levels` for values, which take an eighth of the memory."""
    levels = zip(_summaries(data, actions), _history_levels(data), strict=True)
    return [Covariate(name, own, True) for name, own in levels]


@memoised
def _history_levels(data: Transitions) -> list[NDArray[np.uint8]]:
    return [x.levels for x in history(data, pd.RangeIndex(data.steps.n_actions))]


def _summaries(data: Transitions, actions: pd.Index) -> dict[str, Callable[[], Covariate]]:
    if data.longest == 1:
        return {}
    steps, turn = data.steps, data.turns

    def total(values: NDArray[Any]) -> Covariate:
        return Covariate("", groups.totals_before(values.astype(np.float64, copy=False), turn))

    def since(flags: Flags) -> Covariate:
        return Covariate("", groups.turns(np.roll(flags, 1) | (turn == 0)).astype(np.float64))

    def uses(code: int) -> Covariate:
        return total(steps.action == code)

    common = np.argsort(-data.counts.sum(axis=0), kind="stable")[:4]
    return {
        "turn": lambda: Covariate("", 1.0 * turn),
        "last turn's action": lambda: Covariate("", commonest(steps.action), True).before(turn),
        "last turn's state": lambda: Covariate("", commonest(steps.state), True).before(turn),
        "last turn's reward": lambda: Covariate("", steps.reward).before(turn),
        "reward so far": lambda: total(steps.reward),
        "turns since a reward": lambda: since(steps.reward != 0),
        "turns in this state": lambda: since(steps.next_state != steps.state),
    } | {f"earlier uses of {str(actions[code])!r}": partial(uses, code) for code in common}
