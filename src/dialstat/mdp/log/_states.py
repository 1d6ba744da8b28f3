"""Feature columns as codes, and their combinations as states."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import infer_dtype

from dialstat._core.arrays import Codes, Floats
from dialstat._core.categories import UNSEEN, Categories, factorize, factorize_integers, key
from dialstat._core.checks import count, finite
from dialstat._core.columns import FEW_VALUES, as_numbers, column
from dialstat._core.errors import Option, OptionError
from dialstat._core.kinds import kind_of
from dialstat._core.tables import as_record
from dialstat.kernels import UnboundedError
from dialstat.mdp.log._columns import column_names
from dialstat.mdp.log._table import Log

Bins: TypeAlias = int | Mapping[Hashable, int | Sequence[float]] | None
Features: TypeAlias = str | Iterable[Hashable]


@dataclass(frozen=True, eq=False)
class Feature:
    """A column's values, or with `edges` its bins. None, if present, is last and means missing."""

    name: Hashable
    values: list[Any]
    edges: Floats | None = None

    @cached_property
    def _categories(self) -> Categories:
        return Categories(self.values)

    @cached_property
    def column(self) -> Any:
        """The values as an array. Whole numbers with a gap among them must not become floats."""
        gapped = self.values[-1:] == [None] and all(type(v) is int for v in self.values[:-1])
        return pd.array(self.values) if gapped else pd.Series(self.values).array

    def code(self, value: Any) -> int:
        """UNSEEN for a value that the log does not hold."""
        if self.edges is not None and isinstance(number := key(value), int | float):
            return int(np.searchsorted(self.edges, number))
        if (
            isinstance(value, str)
            and self.edges is not None
            and value in (labels := list(map(str, self.values)))
        ):
            return labels.index(value)  # a bin, as a policy's table spells it in a file
        return self._categories.code(value)

    def codes(self, values: pd.Series) -> Codes:
        """`code` of each row."""
        if self.edges is not None and values.dtype.kind in "iuf":
            numbers = values.to_numpy(np.float64, na_value=np.nan)
            if values.dtype == np.float32:  # its 0.1 is not the 0.1 of a wider float
                numbers = values.to_numpy().astype(str).astype(float)
            codes = np.searchsorted(self.edges, numbers)
            return np.where(np.isnan(numbers), self.code(None), codes).astype(np.int32)
        codes, distinct = factorize(values)
        return np.array([*map(self.code, distinct.tolist()), self.code(None)], np.int32)[codes]


@dataclass(frozen=True, eq=False)
class States:
    """The combinations of feature values that occur; `table` has a row of codes for each."""

    features: tuple[Feature, ...]
    table: Codes

    def __len__(self) -> int:
        return len(self.table)

    @property
    def names(self) -> list[Hashable]:
        return [feature.name for feature in self.features]

    @cached_property
    def _state_of(self) -> dict[tuple[int, ...], int]:
        return {tuple(row): state for state, row in enumerate(self.table.tolist())}

    def find(self, state: Any) -> int:
        """The index of a state, in any form that `values_of` takes; UNSEEN if there is none."""
        codes = tuple(map(Feature.code, self.features, self.values_of(state)))
        return self._state_of.get(codes, UNSEEN)

    def find_all(self, frame: pd.DataFrame) -> Codes:
        """`find` for each row."""
        case, coded = np.zeros(len(frame), np.int32), []
        for feature in self.features if len(frame) else ():
            coded.append(feature.codes(column(frame, feature.name, "frame")))
            case = factorize_integers(case * np.int64(len(feature.values) + 2) + coded[-1] + 1)[0]
        example = np.unique(case, return_index=True)[1]
        keys = zip(*(codes[example].tolist() for codes in coded), strict=True) if coded else [()]
        return np.array([self._state_of.get(key, UNSEEN) for key in keys], np.int32)[case]

    def values_of(self, state: Any) -> tuple[Any, ...]:
        return named_values(state, self.names)

    def describe(self, state: int) -> dict[Hashable, Any]:
        return {
            f.name: f.values[code] for f, code in zip(self.features, self.table[state], strict=True)
        }

    @contextmanager
    def naming_loops(self) -> Iterator[None]:
        try:
            yield
        except UnboundedError as error:
            raise UnboundedError([self.describe(state) for state in error.states]) from None

    def to_frame(self, states: NDArray[np.intp], **results: Any) -> pd.DataFrame:
        """The features of some states, beside results for them."""
        columns = {
            f"{f.name} (state)" if f.name in results else f.name: f.column[codes]
            for f, codes in zip(self.features, self.table[states].T, strict=True)
        }
        return pd.DataFrame(columns | results)


@dataclass(frozen=True, eq=False)
class Coding:
    """States, and the state of each row of a log's frame."""

    states: States
    of_row: Codes

    @classmethod
    def single(cls, n_rows: int) -> Self:
        return cls(States((), np.empty((1, 0), dtype=np.int32)), np.zeros(n_rows, dtype=np.int32))

    @classmethod
    def of(cls, log: Log, features: Features, bins: Bins, argument: str = "features") -> "Coding":
        names = log_features(log, features, argument)
        for name in bins if isinstance(bins, Mapping) else ():
            log._feature(name, "bins")
        coding: Coding = cls.single(len(log.frame))
        for name in names:
            feature, codes = _feature(log._feature(name, argument), name, bins, argument)
            levels = np.arange(len(feature.values), dtype=np.int32)[:, None]
            coding = coding.joined(cls(States((feature,), levels), codes))
        return coding

    def projection(self, coarser: "Coding") -> NDArray[np.intp]:
        """The state of `coarser` that each of these states falls in."""
        found = np.zeros(len(self.states), dtype=np.intp)
        found[self.of_row] = coarser.of_row
        return found

    def joined(self, other: "Coding") -> "Coding":
        """The states that tell apart whatever either does."""
        known = [(f.name, f.values) for f in self.states.features]
        new = [i for i, f in enumerate(other.states.features) if (f.name, f.values) not in known]
        if not new:
            return self
        if not self.states.features:
            return other
        width = len(other.states)
        pairs = np.multiply(self.of_row, width, dtype=np.int64)
        of_row, found = factorize_integers(np.add(pairs, other.of_row, out=pairs))
        features = self.states.features + tuple(other.states.features[i] for i in new)
        table = np.hstack(
            [self.states.table[found // width], other.states.table[found % width][:, new]]
        )
        return Coding(States(features, table), of_row)


def named_values(state: Any, names: list[Hashable]) -> tuple[Any, ...]:
    """From a record by feature, a tuple, or a lone feature's value."""
    if (record := as_record(state, "state")) is not None:
        keys = [name if name in record else str(name) for name in names]
        if absent := [name for name in keys if name not in record]:
            raise ValueError(f"state has no value for the features {absent}")
        return tuple(record[name] for name in keys)
    values = state if isinstance(state, tuple) else (state,)
    if len(values) != len(names):
        raise ValueError(f"state must give the features {names}, got {state!r}")
    return values


def log_features(log: Log, features: Features, argument: str) -> list[Hashable]:
    if not isinstance(log, Log):
        raise TypeError(f"log must be an mdp.Log, got {type(log).__name__}")
    return column_names(features, argument)


def _feature(values: pd.Series, name: Hashable, bins: Bins, argument: str) -> tuple[Feature, Codes]:
    (codes, distinct), kind = factorize(values), None
    if values.dtype.kind == "O":
        # With few values, how often each occurs has no bearing on the kind.
        few = len(distinct) <= FEW_VALUES and not isinstance(values.dtype, pd.CategoricalDtype)
        kind = kind_of(pd.Series(distinct, name=name) if few else values)
    if kind == "number" and infer_dtype(values) not in ("boolean", "integer", "empty"):
        values = pd.Series(as_numbers(values, argument), name=name)
        codes, distinct = factorize(values)
    levels, edges, n = distinct.tolist(), None, len(distinct)
    numeric = values.dtype.kind in "iuf"
    fractional = values.dtype.kind == "f" and (np.modf(distinct.to_numpy(float))[0] != 0).any()
    repeats = 2 * n <= len(values)
    continuous = (fractional and (n > FEW_VALUES or (n > 3 and not repeats))) or (
        values.dtype.kind in "iufmM" and n > 100 and not repeats
    )
    if isinstance(bins, Mapping):
        wanted = bins.get(name)
    else:
        wanted = bins if numeric and (continuous or n > FEW_VALUES) else None
    if wanted is not None:
        if not numeric:
            raise ValueError(f"bins: column {name!r} does not hold numbers")
        points = distinct.to_numpy(np.float64)
        edges = _edges(points, np.bincount(codes[codes >= 0]), wanted)
        codes = np.append(np.searchsorted(edges, points), -1).astype(np.int32)[codes]
        levels = bin_labels(edges)
    elif kind in ("text", "id", "time") and n > 100 and not repeats:
        raise OptionError(
            f"{argument}: column {name!r} has {n} distinct values, which seldom repeat, so it "
            "cannot be a state. If it must be, ",
            Option("categorical", [name], python="make it categorical"),
        )
    elif continuous:
        raise OptionError(
            f"column {name!r} is continuous, with {n} distinct values. Give ",
            Option("bins", {name: 3}),
            " to cut it at its quantiles, or ",
            Option("categorical", [name], python="make it categorical"),
            " to keep them",
        )
    if (codes < 0).any():
        codes, levels = np.where(codes < 0, np.int32(len(levels)), codes), [*levels, None]
    return Feature(name, levels, edges), codes


def bin_labels(edges: Floats) -> list[Any]:
    return pd.IntervalIndex.from_breaks([-np.inf, *edges, np.inf]).tolist()


def _edges(points: Floats, counts: NDArray[np.intp], wanted: int | Sequence[float]) -> Floats:
    """Upper ends of all bins but the last. Tied values never straddle one, and none is empty."""
    if np.ndim(wanted):
        return np.unique(finite("bins", wanted, 1))
    n = count("bins", wanted, 2, 10_000)
    if len(points) < 2:
        return np.empty(0)
    at = np.searchsorted(counts.cumsum(), np.arange(1, n) * counts.sum() / n)
    edges = np.unique(points[np.minimum(at, len(points) - 2)])
    return edges[np.isfinite(edges)]
