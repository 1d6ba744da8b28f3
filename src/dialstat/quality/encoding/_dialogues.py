"""Ratings, scores and groups by dialogue, whether the user gave them by row or by dialogue."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from dialstat._core.arrays import Floats, Indices
from dialstat._core.categories import Categories, factorize
from dialstat._core.columns import as_numbers, column
from dialstat._core.people import People, find_people
from dialstat._core.ratings import Votes
from dialstat._core.sequences import Sequences
from dialstat._core.tables import FIRST, aligned, as_frame, by_id
from dialstat.quality.encoding._labels import dialogue_names
from dialstat.quality.encoding._sheets import RatedSample, is_sheet


@dataclass(frozen=True)
class Rated:
    """Mean ratings, NaN where there are none. A dialogue's own is repeated in its rows."""

    rows: Floats
    dialogues: Floats
    middle: float  # of the scale, as far as it was used
    words: dict[str, float]  # what ratings that are words count as
    weights: Floats | None = None  # of the dialogues, if they were drawn with known chances


@dataclass(frozen=True)
class Dialogues:
    """A table of exchanges, and the dialogue of each."""

    table: Any  # as the user gave it
    frame: pd.DataFrame
    sequence: Hashable | None
    sequences: Sequences
    codes: Indices  # each row's place in `names`
    names: pd.Index

    @classmethod
    def of(cls, table: Any, sequence: Hashable | None) -> Self:
        if not len(frame := as_frame(table)):
            raise ValueError("frame has no rows")
        sequences = Sequences.of(frame, sequence, [1] * len(frame) if sequence is None else None)
        return cls(table, frame, sequence, sequences, sequences.owners, dialogue_names(sequences))

    def values(self, given: Any, argument: str) -> tuple[Any, Indices]:
        """An argument by row or by dialogue, and the dialogue of each of its entries."""
        if isinstance(given, str):
            return column(self.frame, given, argument), self.codes
        if isinstance(given, dict) or self._names_dialogues(given):
            return by_id(given, self.names, argument), np.arange(len(self.names))
        given = aligned(given, self.table, argument)
        if (size := len(given) if hasattr(given, "__len__") else 1) != len(self.frame):
            raise ValueError(
                f"{argument} has {size} values, but the table has {len(self.frame)} rows. "
                "Give one for each row, or a Series indexed by dialogue"
            )
        return given, self.codes

    def _names_dialogues(self, given: Any) -> bool:
        """Labels that are not the rows' are the dialogues', so a mistyped one is an error."""
        if not isinstance(given, pd.Series | pd.DataFrame):
            return False
        own, rows = given.index, self.frame.index
        if own.name is not None and own.name == self.sequence:
            return own.is_unique
        if own.equals(rows):
            return False
        if len(own) != len(rows):  # numbered from 0, it may as well be a column that is too short
            return not own.equals(pd.RangeIndex(len(own))) or bool(own.isin(self.names).all())
        of_rows = own.isin(rows).mean() if own.nlevels == rows.nlevels else 0
        if own.equals(pd.RangeIndex(len(own))):
            return bool(of_rows < 1 and own.isin(self.names).all())
        return bool(
            of_rows < 1 and of_rows <= (Categories(self.names).codes(own.to_series()) >= 0).mean()
        )

    def people(self, cluster: Hashable | None, *roles: Any) -> People:
        """Or tasks. `roles` are the other arguments, whose columns cannot be the one."""
        names = [getattr(x, "name", None) if isinstance(x, pd.Series) else x for x in roles]
        taken = [self.sequence, *(name for name in names if isinstance(name, str | int))]
        taken += ["user"] * (FIRST in self.frame.attrs)  # a transcript's, even if all say "hi"
        return find_people(
            self.frame, self.codes, cluster, option="cluster", taken=taken, tasks=True
        )

    def means(self, values: Floats, owners: Indices) -> Floats:
        """By dialogue, of the values that are not missing."""
        return pd.Series(values).groupby(owners).mean().to_numpy()

    def ratings(self, given: Any, argument: str) -> Rated:
        if isinstance(given, Rated):
            return given
        if is_sheet(given):
            sample = RatedSample.of(given, self.frame, self.sequences, self.names)
            rated = self._rated(sample.ratings, np.arange(len(self.names)), argument)
            return replace(rated, middle=sum(sample.scale) / 2, weights=sample.weights())
        return self._rated(*self.values(given, argument), argument)

    def _rated(self, values: Any, owners: Indices, argument: str) -> Rated:
        votes = Votes.of(values, argument)
        means = votes.mean().to_numpy() if len(votes.rows) else np.full(len(owners), np.nan)
        scale = np.asarray(votes.values if len(votes.rows) else 0)
        rows = means if owners is self.codes else means[self.codes]
        places = zip(votes.labels.tolist(), np.atleast_1d(scale).tolist(), strict=False)
        words = {label: value for label, value in places if isinstance(label, str)}
        return Rated(rows, self.means(means, owners), float(scale.min() + scale.max()) / 2, words)

    def scores(self, given: Any) -> Floats:
        values, owners = self.values(given, "scores")
        return self.means(as_numbers(pd.Series(values, name="scores"), "scores"), owners)

    def groups(self, by: Any) -> tuple[Indices, pd.Index]:
        """Each dialogue's group, which may be written in only some of its rows."""
        if by is None:
            return np.zeros(len(self.names), np.intp), pd.Index(["all"], name="group")
        given, owners = self.values(str(by) if isinstance(by, int) else by, "by")
        codes, names = factorize(given := pd.Series(given))
        found = pd.Series(np.where(codes < 0, np.nan, codes)).groupby(owners).agg(["min", "max"])
        if (wrong := (found["min"] != found["max"]).to_numpy()).any():
            at = wrong.argmax()
            problem = "no group" if np.isnan(found["min"].iloc[at]) else "rows in several groups"
            raise ValueError(f"by: dialogue {self.names.tolist()[at]!r} has {problem}")
        present, groups = np.unique(found["min"].to_numpy(np.intp), return_inverse=True)
        return groups, names[present].rename(given.name or "group")
