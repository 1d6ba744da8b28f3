"""Which family each of the user's columns has, and their values as the kernels take them."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dialstat._core.arrays import Floats
from dialstat._core.categories import Categories, factorize
from dialstat._core.checks import numbers
from dialstat._core.columns import as_number, as_numbers, is_missing, refuse
from dialstat._core.errors import Option
from dialstat._core.sequences import Sequences
from dialstat._core.tables import LEFTOVER_INDEX, as_record, select
from dialstat.hmm.data._column_families import families_of
from dialstat.hmm.emissions import FAMILIES, Family, Product, Settings

MOST_CODES = 10_000  # whole numbers below this are taken as codes, which reveal nothing
# A category that the model lacks is less likely than any that it has. The price is the same in all
# states, so it moves none of them, and in all models, so their scores can be compared.
LOG_UNSEEN = float(np.log(1e-9))
Table: TypeAlias = pd.DataFrame | NDArray[Any]


class Tally(NamedTuple):
    """A column's distinct values, and the numbers of rows and of sequences that hold each."""

    values: pd.Index
    rows: NDArray[Any]
    holders: NDArray[Any]


@dataclass(frozen=True)
class Columns:
    """Lists with an entry for each column, in the user's order."""

    names: list[Hashable] | None  # None if columns go by place
    families: list[str]  # during a fit, "auto" for whole numbers whose family is not yet chosen
    categories: list[list[Any] | None]
    unseen: list[float]  # the share of training rows whose category was too rare to keep
    rarest: int | None = None  # the fewest sequences that hold a kept category other than a code

    @classmethod
    def plain(cls, family: str, n: int, names: Any = None) -> Self:
        """Numbers, all of one family."""
        return cls(None if names is None else list(names), [family] * n, [None] * n, [0.0] * n)

    @classmethod
    def fit(cls, table: Table, emissions: Any, sequences: Sequences, min_sequences: int) -> Self:
        """`table` has only the features. Rare categories are left out, and so count as missing."""
        names = table.columns.tolist() if isinstance(table, pd.DataFrame) else None
        frame = pd.DataFrame(table, copy=False).infer_objects()
        owners = sequences.owners
        families = families_of(frame, emissions, owners)
        tallies = tallies_of(frame, families, owners)
        return cls.of(names, families, tallies, len(sequences.lengths), min_sequences)

    @classmethod
    def of(
        cls,
        names: list[Hashable] | None,
        families: list[str],
        tallies: dict[int, Tally],
        n_sequences: int,
        min_sequences: int,
    ) -> Self:
        """`tallies` has each categorical column's, by its place."""
        least, holders = sequences_needed(min_sequences, n_sequences), []
        categories: list[list[Any] | None] = [None] * len(families)
        unseen = [0.0] * len(families)
        for d, tally in tallies.items():
            label = d if names is None else names[d]
            categories[d], unseen[d], rarest = _common(tally, label, least, names is None)
            holders += rarest
        return cls(names, families, categories, unseen, min(holders, default=None))

    @cached_property
    def labels(self) -> list[Hashable]:
        return list(range(len(self.families))) if self.names is None else self.names

    @cached_property
    def groups(self) -> dict[str, list[int]]:
        """Each family's columns. Encoded rows have one family's after another's."""
        return {
            name: [d for d, own in enumerate(self._acting) if own == name]
            for name in dict.fromkeys(self._acting)
        }

    @cached_property
    def order(self) -> list[int]:
        return [d for group in self.groups.values() for d in group]

    def family(self, settings: Settings) -> Family[Any]:
        parts = [FAMILIES[name](settings, sizes) for name, sizes in self._sizes.items()]
        return parts[0] if len(parts) == 1 else Product(parts)

    def encode(self, table: Table) -> tuple[Floats, float]:
        """The rows, and the log-probability of the categories in them that training did not keep.

        Such a category is NaN in the rows, as a missing value is.
        """
        if isinstance(table, np.ndarray) and self._passes(table):
            return numbers("X", table), 0.0
        frame = pd.DataFrame(table, copy=False)
        if self.names is not None and isinstance(table, pd.DataFrame):
            frame = select(table, self.names, "X")
        if self._numeric and all(dtype.kind in "fiub" for dtype in frame.dtypes.tolist()):
            return numbers("X", frame.to_numpy(np.float64, na_value=np.nan)), 0.0
        found, n_unseen = zip(
            *(self._encoded(d, frame.iloc[:, d]) for d in self.order), strict=True
        )
        return np.column_stack(found), LOG_UNSEEN * sum(n_unseen)

    def encode_one(self, row: Any) -> tuple[Any, float]:
        """As `encode`, for a vector, or a mapping or Series by column name."""
        if type(row) is np.ndarray and self._numeric and row.dtype != object:
            return row, 0.0
        if (record := as_record(row, "x")) is not None:
            try:
                row = [record[name] for name in (record if self.names is None else self.names)]
            except KeyError as error:
                raise ValueError(f"x has no value for the feature {error}") from None
        if np.ndim(row := np.asanyarray(row, dtype=object)) != 1 or len(row) != len(self.families):
            raise ValueError(f"x must have {len(self.families)} values, got {row!r:.80}")
        values, encoded, n_unseen = row.tolist(), [], 0
        for d in self.order:
            if (known := self._known[d]) is None:
                encoded.append(as_number(values[d], self.labels[d]))
            else:
                encoded.append(np.nan if (code := known.code(values[d])) < 0 else code)
                n_unseen += code < 0 and not is_missing(values[d])
        return encoded, LOG_UNSEEN * n_unseen

    def decode(self, rows: Floats) -> pd.DataFrame:
        """Undo `encode`, for rows with nothing missing."""
        found = {}
        for d, values in sorted(zip(self.order, rows.T, strict=True), key=lambda pair: pair[0]):
            if FAMILIES[self.families[d]].values != "numbers":
                values = values.astype(np.int64)
            if (known := self.categories[d]) is not None:
                values = pd.Index(known, tupleize_cols=False)[values]
            found[self.labels[d]] = values
        return pd.DataFrame(found)

    def terms(self, d: int) -> list[str]:
        """A column's name, or a name for each of its categories."""
        known, label = self.categories[d], self.labels[d]
        return [str(label)] if known is None else [f"{label}={value}" for value in known]

    def expected(self, means: Floats) -> pd.DataFrame:
        """Name the columns of a family's `means`, and put them in the user's order."""
        places: list[int] = []
        names: list[Hashable] = []
        for d in self.order:
            names += [self.labels[d]] if self.categories[d] is None else self.terms(d)
            places += [d] * (len(names) - len(places))
        return pd.DataFrame(means, columns=names).iloc[:, np.argsort(places, kind="stable")]

    @cached_property
    def _acting(self) -> list[str]:
        return ["negative_binomial" if name == "auto" else name for name in self.families]

    @cached_property
    def _sizes(self) -> dict[str, list[int]]:
        sizes = [len(known or ()) for known in self.categories]
        return {name: [sizes[d] for d in group] for name, group in self.groups.items()}

    @cached_property
    def _known(self) -> list[Categories | None]:
        return [None if known is None else Categories(known) for known in self.categories]

    @cached_property
    def _numeric(self) -> bool:
        """Whether numbers go to the kernel as they are."""
        return len(self.groups) == 1 and self.categories[0] is None

    @cached_property
    def _n_codes(self) -> int:
        """Whole numbers below this are their own codes in every column."""
        own = [len(c) if c and c == list(range(len(c))) else 0 for c in self.categories]
        return min(own) if len(self.groups) == 1 else 0

    def _passes(self, array: NDArray[Any]) -> bool:
        if self._numeric:
            return array.dtype.kind in "fiub"
        return array.dtype.kind in "iu" and array.min() >= 0 and array.max() < self._n_codes

    def _encoded(self, d: int, values: pd.Series) -> tuple[Floats, int]:
        """With the number of unseen categories."""
        if (known := self._known[d]) is not None:
            codes = known.codes(values)
            known.check(values, codes, self.unseen[d])
            n_unseen = int(values[lacking].count()) if (lacking := codes < 0).any() else 0
            return np.where(lacking, np.nan, codes), n_unseen
        found = as_numbers(values, "X")
        if FAMILIES[self._acting[d]].values == "counts":
            remedy = Option("emissions", {self.labels[d]: "gaussian"})
            problem = f"must hold counts, unless it is fitted with {remedy}, but does not"
            refuse((found < 0) | (found % 1 > 0), values, "X", problem)
        return found, 0


def sequences_needed(min_sequences: int, n_sequences: int) -> int:
    """For a category or a state to be common. A quarter of them will do."""
    return min(min_sequences, -(-n_sequences // 4))


def covariate_names(model: Any) -> list[Hashable]:
    names = model.covariates
    if names is None:
        return []
    if isinstance(names, pd.Series | Mapping) or getattr(names, "ndim", 1) > 1:
        raise ValueError(
            f"covariates must name columns of X, as a list, but is a {type(names).__name__}"
        )
    return list(dict.fromkeys(names)) if pd.api.types.is_list_like(names) else [names]


def features_of(frame: pd.DataFrame, model: Any) -> pd.DataFrame:
    """Without the model's `sequence`, `order` and covariates, or an index that Parquet left."""
    roles = [name for name in (model.sequence, model.order) if name is not False]
    roles += covariate_names(model)
    names = frame.columns.tolist()
    others = [name for name in names if name in roles or LEFTOVER_INDEX.fullmatch(str(name))]
    return frame.drop(columns=others) if others else frame


def tallies_of(frame: pd.DataFrame, families: list[str], owners: NDArray[Any]) -> dict[int, Tally]:
    """Of each categorical column, by its place."""
    tallies = {}
    for d, family in enumerate(families):
        if family != "auto" and FAMILIES[family].values == "categories":
            codes, distinct = factorize(frame.iloc[:, d])
            seen, size = codes >= 0, len(distinct)
            pairs = pd.unique(owners[seen] * size + codes[seen])
            rows, holders = (np.bincount(x, minlength=size) for x in (codes[seen], pairs % size))
            tallies[d] = Tally(distinct, rows, holders)
    return tallies


def _common(
    tally: Tally, name: Hashable, least: int, unnamed: bool
) -> tuple[list[Any], float, list[int]]:
    """The values in `least` sequences, the share of rows left out, and the rarest's holders."""
    distinct, rows, holders = tally
    if len(distinct) and distinct.dtype.kind in "iufb":
        found = distinct.to_numpy(np.float64)
        if found.min() >= 0 and found.max() < MOST_CODES and not (found % 1).any():
            if distinct.dtype.kind == "b":
                return distinct.tolist(), 0.0, []
            return [*(range(int(found.max()) + 1) if unnamed else map(int, found))], 0.0, []
    if not (kept := holders >= least).any():
        raise ValueError(
            f"X: no value of column {name!r} occurs in {least} or more sequences. "
            "Drop it, or lower min_sequences"
        )
    return (
        distinct[kept].tolist(),
        float(rows[~kept].sum() / rows.sum()),
        [int(holders[kept].min())],
    )
