"""Ratings as teams have them: from one rater or several, in classes or on a continuous scale."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from pandas.api.types import is_list_like

from dialstat._core.agreement import positions
from dialstat._core.arrays import Codes, Floats, Indices
from dialstat._core.checks import finite
from dialstat._core.errors import Option, OptionError
from dialstat._core.labels import label_codes
from dialstat._core.tables import as_frame, as_series, is_table

MAX_CLASSES = 50
COUNTED = "counted_from"  # the key in the `attrs` of the result of `votes`


@dataclass(frozen=True, eq=False)
class Votes:
    """Every rating that was given, by row and then from low to high."""

    index: pd.Index  # of all rows, rated or not
    rows: Indices
    codes: Codes  # into `labels`
    labels: NDArray[Any]
    values: Floats | None  # the labels' places on a line
    dtype: Any

    @classmethod
    def of(cls, y: Any, name: str = "y") -> Self:
        """From a rating a row, a list of ratings a row, or a column for each rater."""
        index, rows, given = _flatten(y, name)
        codes, labels = label_codes(given)
        if labels.dtype == object and len({isinstance(label, str) for label in labels}) > 1:
            raise ValueError(f"{name} mixes numbers and text: {labels[[0, -1]].tolist()}")
        values = positions(labels, given)
        rows, codes = rows[codes >= 0], codes[codes >= 0]
        order = np.lexsort([codes if values is None else values[codes], rows])
        return cls(index, rows[order], codes[order], labels, values, given.dtype)

    @cached_property
    def counts(self) -> Indices:
        """The number of votes of each row."""
        return np.bincount(self.rows, minlength=len(self.index))

    @property
    def continuous(self) -> bool:
        """Whether the labels are scores, not classes: many, or finer than halves."""
        values = self.values
        return values is not None and bool(len(values) > MAX_CLASSES or (2 * values % 1).any())

    def middle(self) -> Self:
        """Each row's one or two middle votes; for labels with no order, its commonest."""
        if self.values is None:
            cells = self.rows * len(self.labels) + self.codes
            _, first, tally = np.unique(cells, return_index=True, return_counts=True)
            kept = first[tally == pd.Series(tally).groupby(self.rows[first]).transform("max")]
        else:
            centre = np.cumsum(self.counts) - (self.counts + 1) / 2
            kept = np.flatnonzero(abs(np.arange(len(self.rows)) - centre[self.rows]) < 1)
        parts = self.labels, self.values, self.dtype
        return type(self)(self.index, self.rows[kept], self.codes[kept], *parts)

    def median(self) -> pd.Series:
        """Rows with the same two middle votes take them in turn, so that ties pull neither way."""
        middle = self.middle()
        if self.continuous:
            return middle.mean()
        tie = pd.Series(middle.codes).groupby(middle.rows).agg(["first", "last", "size"])
        return middle.chosen((tie.groupby(["first", "last"]).cumcount() % tie["size"]).to_numpy())

    def mean(self) -> pd.Series:
        if self.values is None:
            raise no_order(self.labels)
        totals = np.bincount(self.rows, self.values[self.codes], len(self.index))
        return pd.Series(totals / np.where(self.counts, self.counts, np.nan), self.index)

    def chosen(self, offsets: Any) -> pd.Series:
        """The label of the vote at each rated row's offset; missing in the other rows."""
        rated = np.flatnonzero(self.counts)
        codes = self.codes[np.searchsorted(self.rows, rated) + offsets]
        ordered = isinstance(self.dtype, pd.CategoricalDtype)
        labels = pd.Series(self.labels[codes], rated, self.dtype if ordered else None, "rating")
        return labels.reindex(range(len(self.index))).set_axis(self.index)


def no_order(labels: NDArray[Any]) -> ValueError:
    remedy = "pandas.Categorical(y, [worst, ..., best], ordered=True)"
    return OptionError(
        f"the ratings {labels[:6].tolist()} have no order, so there is no mean. Give numbers, or ",
        Option("labels", ["WORST", "...", "BEST"], python=remedy),
    )


def median_rating(ratings: ArrayLike) -> pd.Series:
    """Each row's lower median, so that the result is a rating that someone gave.

    That is the convention of published corpora. Of two raters it is the minimum, so give
    estimators and `evaluate` the raters' own columns instead.

    Parameters
    ----------
    ratings : array-like of shape (exchanges, raters)
        Numbers, missing where a rater gave none. Lists may differ in length.

    Returns
    -------
    Series
        Missing where nobody rated.

    Examples
    --------
    >>> median_rating([[3, 4, 4], [2, 5]]).tolist()
    [4, 2]
    """
    if isinstance(ratings, pd.DataFrame) and ratings.size:
        table = ratings.to_numpy()
        if table.dtype == np.int64:  # with no gaps, a sort is ten times as fast
            lower = np.sort(table)[:, (table.shape[1] - 1) // 2]
            return pd.Series(lower, ratings.index, name="rating")
    given = Votes.of(ratings, "ratings")
    if given.values is None:
        raise ValueError(f"ratings must be numbers, but include {given.labels[-1]!r}")
    median = given.middle().chosen(0).map(dict(zip(given.labels, given.values, strict=True)))
    return median.astype(np.int64 if (median % 1 == 0).all() else float)


def votes(counts: Any, values: ArrayLike) -> pd.DataFrame:
    """Turn the number of raters who gave each rating into a column for each rater.

    Parameters
    ----------
    counts : DataFrame or array of shape (exchanges, ratings)
        Missing or 0 where nobody gave that rating.
    values : array-like of numbers
        The rating that each column counts.

    Returns
    -------
    DataFrame
        A `y` for `QualityEstimator.fit` and `evaluate`, which then take no column of `counts`
        for a feature.

    Examples
    --------
    >>> votes([[2, 1], [0, 1]], values=[1, 5]).to_numpy().tolist()
    [[1.0, 1.0, 5.0], [5.0, nan, nan]]
    """
    table = as_frame(counts, "counts") if is_table(counts) else pd.DataFrame(counts)
    values = finite("values", values, 1)
    tallies = finite("counts", table.fillna(0), least=0, most=10_000)
    if tallies.shape[1] != len(values) or (tallies % 1).any():
        raise ValueError(f"counts must be whole numbers, in {len(values)} columns as in values")
    ends = tallies.cumsum(axis=1)
    places = (np.arange(ends.max(initial=1))[:, None] >= ends[:, None]).sum(axis=2)
    raters = pd.DataFrame(np.append(values, np.nan)[places], table.index)
    raters.attrs[COUNTED] = table.columns.tolist() if is_table(counts) else []
    return raters


def mean_rating(y: Any) -> pd.Series:
    """Each row's mean rating as a number; missing where nobody rated."""
    return Votes.of(y).mean()


def one_rating(y: Any) -> Any:
    """`y` as it is, or its median if it has several raters."""
    return Votes.of(y).median() if y is not None and _several(y) else y


def _several(y: Any) -> bool:
    if getattr(y, "ndim", 1) == 2:
        return y.shape[1] > 1
    return np.iterable(y) and getattr(y, "dtype", object) == object and any(map(_is_list, y))  # noqa: E721


def _is_list(value: Any) -> bool:
    return not isinstance(value, str | int | float) and is_list_like(value)


def _flatten(y: Any, name: str) -> tuple[pd.Index, Indices, pd.Series]:
    """The rows' index, and the row and label of each vote or gap."""
    y = as_frame(y, name) if is_table(y) else as_series(y)
    if not is_list_like(y) and hasattr(y, "__array__"):
        y = np.asarray(y)
    if not is_list_like(y) or getattr(y, "ndim", 1) > 2:
        raise ValueError(f"{name} must hold a rating, or several, for each row; got {y!r:.80}")
    if getattr(y, "ndim", 1) == 2:
        table = pd.DataFrame(y)
        # A rater who rated nothing has no type to agree with the others'.
        raters = [rater for _, rater in table.items() if rater.notna().any()]
        given = pd.concat(raters or [pd.Series([np.nan] * len(table))], ignore_index=True)
        return table.index, np.arange(len(given)) % max(len(table), 1), given
    series = pd.Series(y, dtype=None if hasattr(y, "dtype") else object)
    given = series.reset_index(drop=True)
    given = given.explode() if _several(given) else given
    return series.index, given.index.to_numpy(), given
