"""Learn which columns of a table are numbers, categories or text, and read them."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from enum import Enum
from functools import cached_property
from itertools import accumulate
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pandas.api.types import infer_dtype
from sklearn.utils.validation import check_is_fitted, validate_data

from dialstat._core.arrays import Codes, Flags, Floats, Indices
from dialstat._core.categories import Categories, factorize
from dialstat._core.columns import as_number, as_numbers, column, is_missing, suggestion
from dialstat._core.errors import Option, OptionError
from dialstat._core.kinds import feature_kind
from dialstat._core.people import People, find_people
from dialstat._core.sequences import Sequences
from dialstat._core.tables import FIRST, as_frame, as_record, is_table
from dialstat.quality.encoding._privacy import holders
from dialstat.quality.encoding._sparse import SparseRows
from dialstat.quality.encoding._text import FEW_TEXTS, Texts, as_text, as_texts

_MAX_CATEGORIES = 2000  # of one column
# A transcript has these columns only if it has such events.
TRANSCRIPT_EVENTS = {"tool_calls": "", "n_tool_calls": 0, "tool_errors": 0, "handover": False}


class Cells(NamedTuple):
    """The values of a table's columns, a row an exchange."""

    numbers: Floats
    places: Codes  # among all columns' categories; -1 if unknown
    owners: Indices  # the column of each of those categories
    texts: Texts

    def categories(self) -> SparseRows:
        (n_rows, width), known = self.places.shape, (self.places.ravel() >= 0).nonzero()[0]
        bounds = known.searchsorted(np.arange(0, (n_rows + 1) * width, width))
        return SparseRows(self.places.take(known), bounds, len(self.owners))

    def flags(self, chosen: Indices) -> Flags:
        """The chosen columns of `categories`, dense."""
        return self.places.take(self.owners[chosen], 1) == chosen


@dataclass(frozen=True)
class Columns:
    """What a model takes each column of its training table for.

    Attributes
    ----------
    numeric, categorical, text : list of column names
        Those of each kind.
    categories : list of list
        The values kept of each categorical column, commonest first. None stands for missing.
    left_out : dict
        Why each other column is not used: "id", "time", "constant", "rare values", or "rating"
        for one that only rated rows have.
    unseen_shares : list of float
        Of each categorical column: the share of training rows that had no kept category.
    width : int
        The number of all columns.
    overlaps : bool
        Whether the words that each two texts share are counted, as they are for up to 8 texts.
    """

    numeric: list[Hashable]
    categorical: list[Hashable]
    categories: list[list[Any]] = field(repr=False)
    text: list[Hashable]
    left_out: dict[Hashable, str]
    unseen_shares: list[float] = field(repr=False)
    width: int = field(repr=False)
    overlaps: bool = field(repr=False)

    @classmethod
    def _fit(
        cls,
        model: Any,
        frame: pd.DataFrame,
        sequences: Sequences,
        people: People,
        *,
        least: int,
        leaks: Collection[Hashable] = (),
        most: int = _MAX_CATEGORIES,
        sort: bool = True,
    ) -> Self:
        """Keep each column's `most` commonest categories, of those that `least` people hold.

        With `sort`, columns go by name, so that their order in the table changes nothing.
        """
        self = cls([], [], [], text_columns(model), {}, [], frame.shape[1], True)
        for name in self.text:
            column(frame, name, "text")
        dialogues = sequences.owners
        roles = dict.fromkeys(leaks, "rating") | dict.fromkeys(named(model.order), "time")
        roles |= dict.fromkeys(named(people.column), "id")
        names = [x for x in frame.columns.tolist() if x not in [model.sequence, *self.text]]
        for name in sorted(names, key=str) if sort else names:
            values = column(frame, name, "X")
            # In a few long recordings, a value that only one of them holds is no sign of an id.
            owners = dialogues if len(sequences.lengths) > 5 else None
            kind = roles.get(name) or feature_kind(values, owners)
            if kind == "nested":
                raise ValueError(
                    f"column {name!r} holds lists or mappings. Drop it, or, if they are messages, "
                    "read the file with dialstat.io.read_transcripts"
                )
            if kind == "text":
                self.text.append(name)
            elif kind == "category":
                self._add_categories(name, values, people.codes[dialogues], most, least)
            elif kind != "number":
                self.left_out[name] = kind
            elif np.isnan(x := as_numbers(values, "X")).all() or (x == x[0]).all():
                self.left_out[name] = "constant"
            else:
                self.numeric.append(name)
        if sort:
            self.text.sort(key=str)
        return replace(self, overlaps=len(self.text) <= FEW_TEXTS)

    def _add_categories(
        self, name: Hashable, values: pd.Series, people: Codes, most: int, least: int
    ) -> None:
        codes, found = factorize(_plain_values(values))
        distinct, counts = [None, *found.tolist()], np.bincount(codes + 1)
        shared = np.flatnonzero((holders(codes + 1, people) >= least) & (counts < len(codes)))
        kept = sorted(shared, key=lambda i: (-counts[i], str(distinct[i])))[:most]
        if not kept:
            self.left_out[name] = "constant" if counts.max() == len(codes) else "rare values"
            return
        self.categorical.append(name)
        self.categories.append([distinct[i] for i in kept])
        known = sum(counts[i] for i in kept if i)
        self.unseen_shares.append(float(1 - known / counts[1:].sum()))

    @property
    def category_names(self) -> list[str]:
        """Each kept category, as in "act=confirm"."""
        return [
            f"{name}={'missing' if value is None else value}"
            for name, values in zip(self.categorical, self.categories, strict=True)
            for value in values
        ]

    @property
    def _kinds(self) -> dict[Hashable, str]:
        kinds = dict.fromkeys(self.numeric, "number") | dict.fromkeys(self.categorical, "category")
        return kinds | dict.fromkeys(self.text, "text")

    def _read(self, frame: pd.DataFrame, sequences: Sequences) -> Cells:
        """The rows of one dialogue after another."""
        numbers = [as_numbers(column(frame, name, "X"), "X") for name in self.numeric]
        codes = []
        for (name, known), usual in zip(self._known.items(), self.unseen_shares, strict=True):
            values = _plain_values(column(frame, name, "X"))
            codes.append(known.codes(values))
            known.check(values, codes[-1], usual)
        texts: list[str] = []
        for name in self.text:
            texts += sequences.gather(as_texts(column(frame, name, "text"))).tolist()

        def rows(columns: list[Any], dtype: Any) -> Any:
            return sequences.gather(np.array(columns, dtype).reshape(-1, len(frame)).T)

        places = rows(codes, np.int32)
        places = np.where(places < 0, -1, places + np.array(self._starts, np.int32))
        return Cells(
            rows(numbers, float), places, self._owners, Texts(texts, len(frame), self.overlaps)
        )

    def _read_exchange(self, exchange: Any, earlier: Sequence[Sequence[str]]) -> Cells:
        row = as_mapping(exchange, self.width, [*self.numeric, *self.categorical, *self.text])
        numbers = np.array([[as_number(row[name], name) for name in self.numeric]], float)
        places = [
            -1 if (code := known.code(_plain(row[name]))) < 0 else start + code
            for (name, known), start in zip(self._known.items(), self._starts, strict=True)
        ]
        texts = Texts([as_text(row[name]) for name in self.text], 1, self.overlaps, earlier)
        return Cells(numbers, np.array([places], np.int32), self._owners, texts)

    @cached_property
    def _starts(self) -> list[int]:
        """The place of each column's first category."""
        return [0, *accumulate(map(len, self.categories))][:-1]

    @cached_property
    def _owners(self) -> Indices:
        return np.arange(len(self.categories)).repeat(list(map(len, self.categories)))

    @cached_property
    def _known(self) -> dict[Hashable, Categories]:
        return dict(zip(self.categorical, map(Categories, self.categories), strict=True))

    def _to_dict(self) -> dict[str, Any]:
        return {part.name: getattr(self, part.name) for part in fields(self)}


def exchanges(
    model: Any, X: Any, lengths: ArrayLike | None, *, fitting: bool
) -> tuple[pd.DataFrame, Sequences]:
    """Return `X` as a DataFrame, and its dialogues. An array's columns are matched by place."""
    if not fitting:
        check_is_fitted(model)
    if is_table(X):
        if not len(X := as_frame(X, "X")):
            raise ValueError("X has no rows: at least one is needed")
        if fitting:
            note_columns(model, X)
        _note_or_check_pairing(model, X.attrs.get(FIRST), fitting)
        if not fitting and FIRST in X.attrs:
            X = X.assign(
                **{name: none for name, none in TRANSCRIPT_EVENTS.items() if name not in X}
            )
    else:
        X = validate_data(model, X, reset=fitting, ensure_all_finite="allow-nan")
        _note_or_check_pairing(model, None, fitting)
    sequences = Sequences.for_model(model, X, lengths, fitting=fitting)
    if not isinstance(X, pd.DataFrame):
        X = pd.DataFrame(X, columns=getattr(model, "feature_names_in_", None), copy=False)
    return X, sequences


def text_columns(model: Any) -> list[Hashable]:
    text = [model.text] if isinstance(model.text, str | int) else model.text
    return [] if text is None else list(text)


def named(option: Hashable) -> list[Hashable]:
    """The column that an option such as `order` names, unless it is None or False."""
    return [] if option is None or option is False else [option]


def people_of(model: Any, frame: pd.DataFrame, sequences: Sequences) -> People:
    taken = [model.sequence, *text_columns(model), *named(model.order)]
    return find_people(frame, sequences.owners, model.cluster, option="cluster", taken=taken)


def _note_or_check_pairing(model: Any, first: str | None, fitting: bool) -> None:
    """Exchanges that are paired the other way look the same, and would get wrong ratings."""
    if fitting:
        model.first_ = first
    elif first and model.first_ and first != model.first_:
        raise OptionError(
            f"the {model.first_} opened each exchange in training, but here the {first} does. "
            "Read the transcripts with ",
            Option("first", model.first_),
        )


def note_columns(model: Any, frame: pd.DataFrame) -> None:
    """As scikit-learn does, but also for names that are not text."""
    model.n_features_in_ = frame.shape[1]
    vars(model).pop("feature_names_in_", None)
    if frame.columns.tolist() != list(range(frame.shape[1])):
        model.feature_names_in_ = np.fromiter(frame.columns, object)


def as_mapping(exchange: Any, width: int, needed: Any) -> Mapping[Any, Any]:
    """One row by column name. A plain vector's columns are numbered."""
    if (row := as_record(exchange, "exchange")) is None:
        if np.shape(exchange) != (width,):
            raise ValueError(
                f"exchange must be one row, as a dict or {width} values; got {exchange!r:.80}"
            )
        row = dict(enumerate(exchange))
    if absent := [name for name in needed if name not in row]:
        raise ValueError(
            f"exchange has no {absent[0]!r} (give None for a missing value); "
            + suggestion(absent[0], row)
        )
    return row


def _plain(value: Any) -> Any:
    """A category that a file can hold: anything unusual goes by its text."""
    usual = isinstance(value, (str, Real, np.bool_, Enum)) or is_missing(value)
    return value if usual else str(value)


def _plain_values(values: pd.Series) -> pd.Series:
    distinct = values.cat.categories if values.dtype == "category" else values
    usual = infer_dtype(distinct) in ("string", "integer", "floating", "boolean", "empty")
    return values if usual else values.astype(object).map(_plain)
