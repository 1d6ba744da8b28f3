"""Sequence boundaries, given as `lengths=` or as the name of a column or index level."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from dialstat._core.arrays import Floats
from dialstat._core.categories import factorize
from dialstat._core.checks import finite, sequence_lengths, shaped
from dialstat._core.columns import column
from dialstat._core.order import by_dialogue, time_order
from dialstat._core.tables import by_id


@dataclass(slots=True)
class Sequences:
    """How the rows of a table form sequences. Sequences go by their first rows."""

    lengths: NDArray[np.intp]
    order: NDArray[np.intp] | None = None  # None when the rows already stand so
    names: pd.Series | None = None  # the column that marked them

    @classmethod
    def of(cls, table: Any, sequence: Hashable | None, lengths: ArrayLike | None = None) -> Self:
        """Read the boundaries from `lengths` if given, else from the column `sequence`."""
        if lengths is not None or sequence is None:
            return cls(sequence_lengths(lengths, len(table)))
        if not isinstance(table, pd.DataFrame):
            raise ValueError(
                f"sequence={sequence!r} names a column or index level, but X is not a DataFrame. "
                "Pass a DataFrame (in a Pipeline, call set_output(transform='pandas')) or lengths="
            )
        names = column(table, sequence, "sequence")
        codes = factorize(names)[0] if names.dtype.kind == "O" else pd.factorize(names)[0]
        if (codes < 0).any():
            row = table.index[np.argmin(codes)]
            raise ValueError(f"sequence: column {sequence!r} has no value in row {row}")
        codes = pd.factorize(codes)[0] if names.dtype.kind == "O" else codes  # by first appearance
        return cls(np.bincount(codes), by_dialogue(codes), names)

    def in_time(self, table: Any, order: Hashable | None) -> Self:
        """With each sequence's rows oldest first, by `time_order`."""
        if not isinstance(table, pd.DataFrame):
            if order is None or order is False:
                return self
            raise ValueError(f"order={order!r} names a column, but X is not a DataFrame")
        taken = [] if self.names is None else [self.names.name]
        return replace(self, order=time_order(table, self.owners, order, taken=taken)[1])

    @classmethod
    def for_model(cls, model: Any, table: Any, lengths: ArrayLike | None, *, fitting: bool) -> Self:
        """By the model's `sequence` and `order`. One fitted with boundaries asks for them again."""
        bounded = lengths is not None or model.sequence is not None
        if fitting:
            model.needs_lengths_ = bounded
        elif not bounded and getattr(model, "needs_lengths_", False):
            raise ValueError(
                "lengths is missing: this model was fitted on separate sequences, and does not "
                "assume that X is a single one. If it is, pass lengths=[len(X)]"
            )
        return cls.of(table, model.sequence, lengths).in_time(table, getattr(model, "order", None))

    @property
    def starts(self) -> NDArray[np.intp]:
        """The first row of each sequence, among gathered rows."""
        return np.cumsum(self.lengths) - self.lengths

    @property
    def turns(self) -> NDArray[np.intp]:
        """Each gathered row's place in its sequence, from 0."""
        return np.arange(self.lengths.sum()) - np.repeat(self.starts, self.lengths)

    @property
    def owners(self) -> NDArray[np.intp]:
        """The sequence of each row of the table."""
        return self.scatter(np.repeat(np.arange(len(self.lengths)), self.lengths))

    @property
    def index(self) -> pd.Index:
        """Each sequence's name, or else its number."""
        if self.names is None:
            return pd.RangeIndex(len(self.lengths), name="sequence")
        return pd.Index(self.names.iloc[self.gather(np.arange(len(self.names)))[self.starts]])

    def weights(self, given: Any) -> Floats:
        """The user's weight for each sequence: in their order, or in a Series by their names."""
        if isinstance(given, pd.Series) and self.names is not None:
            given = by_id(given, self.index, "sequence_weight", spare=True)
            if given.hasnans:
                name = given.index[given.isna()].tolist()[0]
                raise ValueError(f"sequence_weight must name each sequence once, such as {name!r}")
        weights = finite("sequence_weight", given, 1, least=0, most=1e30)
        shaped("sequence_weight", weights, self.lengths.shape)
        if not weights.any():
            raise ValueError("sequence_weight is 0 for every sequence")
        return weights

    def gather(self, rows: NDArray[Any]) -> NDArray[Any]:
        """Put rows from the table's order into one sequence after another."""
        return rows if self.order is None else rows[self.order]

    def scatter(self, rows: NDArray[Any]) -> NDArray[Any]:
        """Undo `gather`."""
        if self.order is None:
            return rows
        restored = np.empty_like(rows)
        restored[self.order] = rows
        return restored
