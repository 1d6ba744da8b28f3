"""A log's further metrics as rewards, and its segments as logs."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from dialstat._core.arrays import Floats
from dialstat._core.categories import factorize
from dialstat._core.columns import as_numbers, refuse
from dialstat._core.errors import Option, OptionError
from dialstat.mdp.decisions._ab_results import ALL
from dialstat.mdp.log._table import Log


def segments_of(log: Log, by: Hashable | None) -> dict[Hashable, Log]:
    """The whole log, and its dialogues by what `by` holds at their first turn."""
    if by is None:
        return {ALL: log}
    codes, values = factorize(log._feature(by, "by").iloc[log._first_row])
    if 10 * len(values) > len(codes):
        raise ValueError(
            f"by: column {by!r} has {len(values):,} values in {len(codes):,} dialogues, which "
            "leaves too few in each. Group them into a few segments"
        )
    names = [*values.tolist(), None]
    if ALL in names:
        raise ValueError(
            f"by: column {by!r} holds {ALL!r}, which stands for all: rename that value"
        )
    parts = {names[code]: log._of_dialogues(codes == code) for code in np.unique(codes)}
    return {ALL: log} | {name: part for name, part in parts.items() if part.n_transitions}


def _values(log: Log, name: Hashable) -> pd.Series:
    values = log._result(name, "metrics")
    return pd.Series(as_numbers(values, "metrics"), values.index, name=name)


def counts_once(log: Log, name: Hashable, discount: float) -> bool:
    """Whether a metric is a dialogue's result, given in any or all of its rows."""
    values = _values(log, name)
    ends = values.groupby(log._dialogue).agg(["min", "max"])
    varies = values.isna().any() or values.min() < values.max()
    once = bool(log._turn.any() and varies and not (ends["min"] < ends["max"]).any())
    if once and discount != 1:
        raise OptionError(
            f"metrics: {name!r} has one value for each dialogue, which a discount would shrink in "
            "long ones: give ",
            Option("discount", 1),
        )
    return once


def paid(log: Log, name: Hashable, once: bool) -> Floats:
    """What each step would earn, were the metric the reward."""
    values = _values(log, name)
    if once:
        values = values.groupby(log._dialogue).transform("first").where(log._ends, 0)
    refuse(values.isna().to_numpy(), values, "metrics", "has no value")
    return values.to_numpy(copy=True)
