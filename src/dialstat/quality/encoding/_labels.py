"""What a model learns from: ratings of turns and of dialogues, a judge's labels, and weights."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dialstat._core.arrays import Flags, Floats, Indices
from dialstat._core.checks import finite
from dialstat._core.columns import column
from dialstat._core.labels import as_sorted
from dialstat._core.ratings import COUNTED, MAX_CLASSES, Votes, no_order
from dialstat._core.sequences import Sequences
from dialstat._core.tables import aligned, by_id
from dialstat.quality.encoding._sheets import RatedSample, is_sheet

_GRID = 9  # quantiles that stand for a continuous score


@dataclass(frozen=True, eq=False)
class Scale:
    """The ratings that a model gives probabilities to. A continuous score gets a grid of them."""

    classes: NDArray[Any]
    values: Floats | None  # their places on a line
    continuous: bool

    @classmethod
    def of(cls, votes: Votes, name: str) -> Self:
        size, values = len(votes.labels), votes.values
        if size < 2 or (values is None and size > MAX_CLASSES):
            raise ValueError(
                f"{name} must hold numbers or up to {MAX_CLASSES} labels, and at least 2 "
                f"different ratings, but holds {size} class(es)"
            )
        if values is None or not votes.continuous:
            return cls(votes.labels, values, False)
        levels = np.linspace(0, 1, _GRID)
        grid = np.unique(np.quantile(values[votes.codes], levels, method="nearest"))
        return cls(grid, grid, True)

    @property
    def line(self) -> Floats:
        """`values`, for what needs an order."""
        if self.values is None:
            raise no_order(self.classes)
        return self.values

    def expected(self, probabilities: Floats) -> Floats:
        """Not by BLAS, whose threads would go on spinning while those of the kernels work."""
        return np.einsum("...c,c", probabilities, self.line)

    @property
    def steps(self) -> Floats:
        """A row for each step up the scale, so that a rare rating borrows from its neighbour."""
        if self.values is None:
            return np.eye(len(self.classes))
        return (self.values > np.sort(self.values)[:-1, None]).astype(np.float64)

    def shares(self, votes: Votes) -> Floats:
        """Each row's votes as a distribution. A score is split so as to keep its value."""
        size, place = len(self.classes), votes.codes.astype(np.float64)
        if self.continuous and votes.values is not None:
            place = np.interp(votes.values[votes.codes], self.line, np.arange(size))
        below = np.minimum(place.astype(np.intp), size - 2)
        cells, above = votes.rows * size + below, place - below
        tally = np.bincount(
            np.r_[cells, cells + 1], np.r_[1 - above, above], len(votes.index) * size
        )
        return tally.reshape(-1, size) / np.maximum(votes.counts, 1)[:, None]


@dataclass(frozen=True, eq=False)
class Ratings:
    """The rated rows, among those of one dialogue after another. A dialogue's is its last."""

    unit: str  # "turns" or "dialogues"
    scale: Scale
    rows: Indices
    shares: Floats  # of all votes
    medians: Floats  # shares of the middle votes
    weights: Floats  # with a mean of 1
    raters: float  # the mean number of votes

    @classmethod
    def of(cls, y: Any, name: str, rows: Indices, weights: Floats) -> Self:
        """`rows` has the place of each row of `y`, and `weights` the weight of each place."""
        votes = alphabetical(Votes.of(y, name))
        kept = np.flatnonzero(votes.counts * weights[rows])
        if len(kept) < 2:
            raise ValueError(
                f"{name} rates {len(kept)} sample(s) whose weight is not zero; 2 are the least"
            )
        scale, kept = Scale.of(votes, name), kept[np.argsort(rows[kept])]
        shares, medians = scale.shares(votes)[kept], scale.shares(votes.middle())[kept]
        weights = weights[rows[kept]]
        unit = "dialogues" if name == "dialogue_ratings" else "turns"
        return cls(
            unit,
            scale,
            rows[kept],
            shares,
            medians,
            weights / weights.mean(),
            votes.counts[kept].mean(),
        )


@dataclass(frozen=True, eq=False)
class Labels:
    turns: Ratings | None
    dialogues: Ratings | None
    judge: Ratings | None

    @classmethod
    def of(cls, given: dict[str, Any], sequences: Sequences) -> Self:
        """From the labels that `take_labels` returns."""
        places = sequences.scatter(np.arange(sequences.lengths.sum()))
        weights = np.ones(len(places))
        if given["sample_weight"] is not None:
            weights = sequences.gather(finite("sample_weight", given["sample_weight"], 1, least=0))
        means = np.add.reduceat(weights, sequences.starts) / sequences.lengths

        def ratings(name: str, rows: Indices, weights: Floats) -> Ratings | None:
            return None if given[name] is None else Ratings.of(given[name], name, rows, weights)

        return cls(
            ratings("y", places, weights),
            ratings("dialogue_ratings", last_rows(sequences), means.repeat(sequences.lengths)),
            ratings("judge", places, weights),
        )

    def rows_of_dialogues(self, sequences: Sequences) -> Indices:
        """All rows of the dialogues that have any label."""
        dialogues, kinds = dialogue_codes(sequences), (self.turns, self.dialogues, self.judge)
        rated = np.concatenate([kind.rows for kind in kinds if kind is not None])
        return np.flatnonzero(np.isin(dialogues, dialogues[rated]))


def take_labels(
    table: Any,
    frame: pd.DataFrame,
    sequences: Sequences,
    by_row: dict[str, Any],
    dialogue_ratings: Any,
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Return `frame` without the columns that hold labels, and the labels in its order.

    `table` is the user's own form of `frame`.
    """
    if by_row["y"] is None and dialogue_ratings is None:
        raise ValueError(
            "fit requires y to be passed, but the target y is None, and so is dialogue_ratings"
        )
    labels: dict[str, Any] = {}
    for argument, given in by_row.items():
        values = column(frame, given, argument) if isinstance(given, str) else given
        if is_sheet(values):
            raise ValueError(
                f"{argument} is a sheet of whole dialogues: pass it as dialogue_ratings"
            )
        if values is not None:
            values = aligned(values, frame if isinstance(given, str) else table, argument)
            values = values if hasattr(values, "__len__") else np.asarray(values)
            if (size := len(values) if getattr(values, "ndim", 1) else 1) != len(frame):
                raise ValueError(f"{argument} has {size} rows, but the table has {len(frame)}")
        labels[argument] = values
    names = dialogue_names(sequences)
    if isinstance(ratings := dialogue_ratings, str):
        ratings = _once_a_dialogue(column(frame, ratings, "dialogue_ratings"), sequences, names)
    elif is_sheet(ratings):
        ratings = RatedSample.of(ratings, frame, sequences, names).ratings
    elif ratings is not None:
        ratings = by_id(ratings, names, "dialogue_ratings")
    named = [given for given in [*by_row.values(), dialogue_ratings] if isinstance(given, str)]
    named += getattr(by_row["y"], "attrs", {}).get(COUNTED, [])
    for name, values in [pair for argument in by_row for pair in _named(labels[argument])]:
        if name in frame and _same(values, frame[name]):
            named.append(name)
    for name, values in _named(ratings):
        if name in frame and name != names.name:
            lasts = frame[name].groupby(sequences.owners).last()
            named += [name] * _same(values, lasts)
    return frame.drop(columns=named, errors="ignore"), labels | {"dialogue_ratings": ratings}


def on_rows(values: Any, index: pd.Index) -> Any:
    """Labels as a Series or DataFrame, whose rows a fold can take."""
    if values is None:
        return None
    if getattr(values, "ndim", 1) == 2:
        table = pd.DataFrame(values).set_axis(index)
        return table if table.shape[1] > 1 else table.iloc[:, 0]
    return pd.Series(values).infer_objects().set_axis(index)


def alphabetical(votes: Votes) -> Votes:
    """With the labels in the order of a classifier's `classes_`."""
    places, labels = as_sorted(np.arange(len(votes.labels), dtype=np.int32), votes.labels)
    values = None if votes.values is None else votes.values[places.argsort()]
    return replace(votes, codes=places[votes.codes], labels=labels, values=values)


def rated_rows(given: dict[str, Any], sequences: Sequences) -> list[Flags]:
    """For each kind of people's ratings in `take_labels`' result, the rows that it covers."""
    kinds: Any = [("y", slice(None)), ("dialogue_ratings", sequences.owners)]
    return [(Votes.of(given[x], x).counts > 0)[at] for x, at in kinds if given[x] is not None]


def _named(labels: Any) -> list[tuple[Any, pd.Series]]:
    if isinstance(labels, pd.DataFrame):
        return list(labels.items())
    return [(labels.name, labels)] if isinstance(labels, pd.Series) else []


def _same(labels: pd.Series, values: pd.Series) -> bool:
    """Whether the table's column of the labels' name is where they came from."""
    if (
        values.ndim > 1
        or not (given := labels.notna().to_numpy() & values.notna().to_numpy()).any()
    ):
        return False
    pairs = zip(labels[given].tolist(), values[given].tolist(), strict=True)
    return all(x is y or (x == y) is True for x, y in pairs)


def last_rows(sequences: Sequences) -> Indices:
    return np.cumsum(sequences.lengths) - 1


def dialogue_codes(sequences: Sequences) -> Indices:
    """The dialogue of each gathered row."""
    return np.repeat(np.arange(len(sequences.lengths)), sequences.lengths)


def dialogue_names(sequences: Sequences) -> pd.Index:
    """The values of the column that marked them, or else the numbers from 0."""
    return sequences.index.rename("dialogue") if sequences.names is None else sequences.index


def _once_a_dialogue(values: pd.Series, sequences: Sequences, names: pd.Index) -> pd.Series:
    codes = sequences.owners
    given = values.set_axis(codes).dropna()
    if (distinct := given.astype(str).groupby(level=0).nunique()).max() > 1:
        raise ValueError(
            f"dialogue_ratings: column {values.name!r} has several values in dialogue "
            f"{names[distinct.idxmax()]!r}. If it rates turns, pass it as y"
        )
    return given[~given.index.duplicated()].reindex(range(len(names))).set_axis(names)
