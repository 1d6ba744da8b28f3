"""A log as it falls in one set of states: its transitions, and how its actions were chosen."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from dialstat._core.arrays import Floats, Indices
from dialstat._core.checks import real
from dialstat._core.errors import Option, OptionError
from dialstat._core.memo import memoised
from dialstat.mdp.log._states import Bins, Coding, States
from dialstat.mdp.log._table import Log
from dialstat.mdp.log._transitions import Transitions
from dialstat.mdp.nuisances._covariates import Covariate, known_before
from dialstat.mdp.nuisances._outcome import prognostic_score
from dialstat.mdp.nuisances._propensity import Logging, logging_of


@dataclass(frozen=True, eq=False)
class Source:
    log: Log
    coding: Coding
    bins: Bins


@dataclass(frozen=True, eq=False)
class Experience:
    """Counts and loaded models have no `source`.

    The latter know instead what the log's other columns said: their `saved_logging`, and their
    `saved_prognosis` at the model's discount.
    """

    data: Transitions
    states: States
    actions: pd.Index
    source: Source | None = None
    saved_logging: Logging | None = None
    saved_prognosis: Floats | None = None

    @classmethod
    def of(cls, log: Log, coding: Coding, bins: Bins = None) -> Self:
        return cls(
            Transitions.of(log, coding), coding.states, log.actions, Source(log, coding, bins)
        )

    def checked_discount(self, discount: float) -> float:
        discount, source = real("discount", discount, 0, 1), self.source
        if discount < 1 and source and source.log._has_outcome and self.data.longest > 1:
            raise OptionError(
                "a discounted outcome would favour dialogues for being short: give ",
                Option("discount", 1),
                ". To charge for length, add a reward for each turn",
            )
        return discount

    def paying(self, reward: Floats) -> Self:
        """The same actions, chosen in the same way, with other rewards."""
        data = self.data.paying(reward)
        return replace(self, data=data, saved_logging=self.logging, saved_prognosis=None)

    @cached_property
    def listed(self) -> Indices:
        """Counts number their states, so all are listed; of a log's, those that were acted in."""
        if self.data.start_user is None:
            return np.arange(len(self.states))
        return np.flatnonzero(self.data.visits)

    @cached_property
    def logging(self) -> Logging:
        log = self.source.log if self.source else None
        return self.saved_logging or logging_of(self.data.decisions, self.states, self.actions, log)

    @cached_property
    def context(self) -> list[Covariate]:
        """What else was known at each decision."""
        if self.source is None:
            return []
        log = self.source.log
        return known_before(log, self.states, log._row[log._decisions])

    @memoised
    def prognosis(self, discount: float) -> Floats | None:
        """Each decision's prognostic score."""
        if self.saved_prognosis is not None:
            return self.saved_prognosis
        return prognostic_score(self.data.with_returns(discount), discount, self.context)
