"""The columns that move the start and the transitions, as the terms of a regression."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from dialstat._core.arrays import Flags, Floats, Indices
from dialstat._core.categories import Categories
from dialstat._core.columns import as_number, as_numbers, column, is_missing, refuse
from dialstat._core.kinds import kind_of
from dialstat._core.sequences import Sequences
from dialstat.hmm.data._column_families import spells_quantities
from dialstat.hmm.data._columns import Columns, Tally

FARTHEST = 1e9  # from its median, in units of its spread, that a covariate may lie
DECILES_APART = 2.563  # the first and the ninth, in a standard normal distribution
MISSING = "must be filled in (a category can be 'none'), but has no value"


@dataclass(frozen=True, eq=False)
class Covariates:
    """A number is one term. A column of categories has a flag for each but its first.

    The kernels get the terms in standard units, so that no unit or origin changes a fit.
    """

    names: list[Hashable]
    categories: list[list[Any] | None]
    has_rare: list[bool]  # whether training had categories that were too rare to keep
    rarest: int | None  # as in `Columns`
    origin: Floats  # of each term, as are the next two
    scale: Floats
    moves_start: Flags

    @classmethod
    def fit(
        cls,
        sample: pd.DataFrame,
        firsts: pd.DataFrame,
        tallies: dict[int, Tally],
        min_sequences: int,
    ) -> Self:
        """From some or all of the rows, each sequence's first row, and the categories' tallies."""
        names = sample.columns.tolist()
        kept = Columns.of(names, ["gaussian"] * len(names), tallies, len(firsts), min_sequences)
        origin: list[float] = []
        scale: list[float] = []
        for d, known in enumerate(kept.categories):
            if known is None:
                centre, spread = _standard_units(as_numbers(sample.iloc[:, d], "covariates"))
                origin, scale = [*origin, centre], [*scale, spread]
            else:
                rows = tallies[d].rows[tallies[d].values.get_indexer(known)]
                origin, scale = [*origin, *rows[1:] / rows.sum()], scale + [1.0] * len(known[1:])
        if not origin:
            raise ValueError(f"covariates: {names} hold one category each, which can move nothing")
        has_rare, nowhere = [share > 0 for share in kept.unseen], np.zeros(len(origin), bool)
        found = cls(
            names,
            kept.categories,
            has_rare,
            kept.rarest,
            np.array(origin),
            np.array(scale),
            nowhere,
        )
        # A term moves the start if the first rows can show how. One that is lagged has none there.
        terms = found._standardised(firsts)
        varies = np.fmin.reduce(terms) < np.fmax.reduce(terms)
        return replace(found, moves_start=varies & (len(firsts) > 1 + varies.sum()))

    @cached_property
    def terms(self) -> list[str]:
        return [
            term
            for name, known in zip(self.names, self.categories, strict=True)
            for term in ([str(name)] if known is None else [f"{name}={x}" for x in known[1:]])
        ]

    @cached_property
    def units(self) -> Floats:
        """Coefficients in the user's units, times this, are those in standard units."""
        units = np.diag([1, *self.scale])
        units[1:, 0] = self.origin
        return units

    def in_user_units(self, coefficients: Floats) -> Floats:
        slopes = coefficients[..., 1:] / self.scale
        return np.concatenate([coefficients[..., :1] - slopes @ self.origin[:, None], slopes], -1)

    def encode(self, table: pd.DataFrame, firsts: Indices | None = None) -> Floats:
        """`firsts` are the rows that open a sequence, which need only what moves the start."""
        terms = self._standardised(table)
        if firsts is not None:
            terms[np.ix_(firsts, ~self.moves_start)] = 0
        if not abs(terms).max() <= FARTHEST:
            term = (~(abs(terms) <= FARTHEST)).any(axis=0).argmax()
            values = column(table, self._owners[term], "covariates")
            refuse(np.isnan(terms[:, term]), values, "covariates", MISSING)
            refuse(abs(terms[:, term]) > FARTHEST, values, "covariates", "is far out of its range")
        return terms

    def encode_one(self, record: Any, first: bool) -> Floats:
        """As `encode`, for a mapping by column name."""
        values: list[float] = []
        for name, known, rare in zip(self.names, self._known, self.has_rare, strict=True):
            if is_missing(value := record.get(name)):
                values += [np.nan] * (1 if known is None else len(known) - 1)
            elif known is None:
                values.append(as_number(value, name))
            elif (code := known.code(value)) >= 0:
                values += [code == each for each in range(1, len(known))]
            elif rare:
                values += self.origin[len(values) :][: len(known) - 1].tolist()
            else:
                raise ValueError(f"x: the covariate {name!r} is {value!r}, {_unseen(known)}")
        terms = (values - self.origin) / self.scale
        if first:
            terms[~self.moves_start] = 0
        if not (usable := abs(terms) <= FARTHEST).all():
            name = self._owners[usable.argmin()]
            raise ValueError(f"x has no usable value for the covariate {name!r}")
        return terms

    def _standardised(self, table: pd.DataFrame) -> Floats:
        """NaN where a value is missing. A rare category is an average of the others."""
        terms, at = np.empty((len(table), len(self.origin))), 0
        for name, known, rare in zip(self.names, self._known, self.has_rare, strict=True):
            values = column(table, name, "covariates")
            if known is None:
                terms[:, at] = (as_numbers(values, "covariates") - self.origin[at]) / self.scale[at]
                at += 1
                continue
            codes, own = known.codes(values), slice(at, at := at + len(known) - 1)
            terms[:, own] = (codes[:, None] == np.arange(1, len(known))) - self.origin[own]
            if (lacking := codes < 0).any():
                missing = values.isna().to_numpy()
                known.check(values, codes)
                if not rare:
                    refuse(
                        lacking & ~missing,
                        values,
                        "covariates",
                        f"has a category {_unseen(known)},",
                    )
                terms[lacking, own], terms[missing, own] = 0, np.nan
        return terms

    @cached_property
    def _known(self) -> list[Categories | None]:
        return [None if known is None else Categories(known) for known in self.categories]

    @cached_property
    def _owners(self) -> list[Hashable]:
        """Each term's column."""
        pairs = zip(self.names, self.categories, strict=True)
        return [name for name, known in pairs for _ in ([0] if known is None else known[1:])]


def first_rows(sequences: Sequences) -> Indices:
    """The rows of the table that open a sequence."""
    return sequences.starts if sequences.order is None else sequences.order[sequences.starts]


def covariate_columns(table: pd.DataFrame, names: Iterable[Hashable]) -> pd.DataFrame:
    found = {name: column(table, name, "covariates").reset_index(drop=True) for name in names}
    return pd.DataFrame(found, copy=False).infer_objects()


def covariate_families(frame: pd.DataFrame, owners: Indices) -> list[str]:
    """As `tallies_of` takes them: "categorical", or for numbers and flags "gaussian"."""
    return ["gaussian" if _is_number(frame[name], owners) else "categorical" for name in frame]


def _is_number(values: pd.Series, owners: Indices) -> bool:
    if values.dtype.kind in "fiubm" or (kind := kind_of(values, owners)) == "number":
        return True
    if kind == "category" and not spells_quantities(values, owners):
        return False
    found = {"category": "numbers as text", "id": "ids", "nested": "nested data"}.get(kind, kind)
    raise ValueError(
        f"covariates: column {values.name!r} seems to hold {found}. Convert it to numbers, or "
        "with astype('category') to categories"
    )


def _standard_units(values: Floats) -> tuple[float, float]:
    """By deciles, so that an outlier does not squeeze the other values together."""
    if not len(seen := np.sort(values[abs(values) < 1e150])):
        return 0.0, 1.0
    low, middle, high = seen[[len(seen) // 10, len(seen) // 2, -1 - len(seen) // 10]]
    return middle, (high - low or seen[-1] - seen[0]) / DECILES_APART or 1.0


def _unseen(known: Categories) -> str:
    return f"which training never saw, unlike {known.values[:5]}"
