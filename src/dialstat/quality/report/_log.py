"""The log as each part of the report reads it: its rows in order, and what is known of them."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from dialstat._core.arrays import Flags, Indices
from dialstat._core.people import People
from dialstat._core.sequences import Sequences
from dialstat.quality.encoding._dialogues import Rated
from dialstat.quality.trouble._exchanges import Exchanges
from dialstat.quality.trouble._table import count_signals


@dataclass(frozen=True, eq=False)
class ReportLog:
    frame: pd.DataFrame  # one dialogue after another, each in order of time, numbered from 0
    sequence: Hashable
    sequences: Sequences
    names: pd.Index  # of the dialogues
    people: People
    groups: Indices  # each dialogue's place in `group_names`
    group_names: pd.Index
    basis: str  # what `measure` holds: "ratings", a "judge"'s scores, or a flag for any "signals"
    measure: Rated
    parties: dict[str, Hashable]  # the columns of "user" and "system", if the table has both
    exchanges: Exchanges | None  # likewise

    @cached_property
    def owners(self) -> Indices:
        return self.sequences.owners

    @cached_property
    def measured(self) -> Flags:
        return ~np.isnan(self.measure.dialogues)

    @cached_property
    def signals(self) -> pd.DataFrame:
        """A row an exchange."""
        return count_signals(self.exchanges) if self.exchanges else self.frame.iloc[:, :0]

    @cached_property
    def trouble(self) -> pd.DataFrame:
        """The same, by dialogue."""
        return pd.DataFrame(self.totals(self.signals.to_numpy(int)), columns=self.signals.columns)

    @cached_property
    def never_answered(self) -> Flags:
        if self.exchanges is None:
            return np.zeros(len(self.names), bool)
        answers = self.exchanges.system.spoke | (self.exchanges.count("handover") > 0)
        return (self.totals(answers) == 0) & (self.trouble["unanswered"].to_numpy() > 0)

    def totals(self, values: Any) -> Any:
        return np.add.reduceat(values, self.sequences.starts, dtype=np.int64)

    def rows(self, dialogue: int) -> range:
        return range(start := self._starts[dialogue], start + self.sequences.lengths[dialogue])

    @cached_property
    def _starts(self) -> Indices:
        return self.sequences.starts
