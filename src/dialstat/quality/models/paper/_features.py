"""The paper's three levels of features."""

import zlib
from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from dialstat._core.arrays import Floats, Indices
from dialstat._core.checks import choice, count
from dialstat._core.ratings import Votes
from dialstat._core.tables import aligned, is_table
from dialstat.kernels.text import History
from dialstat.quality.encoding._columns import Cells, Columns, exchanges, people_of, text_columns
from dialstat.quality.encoding._history import BLOCK, Past
from dialstat.quality.encoding._leaks import leaks
from dialstat.quality.encoding._privacy import MIN_DIALOGUES
from dialstat.quality.encoding._text import measure_names
from dialstat.quality.models._saved import from_shared_fields, shared_fields
from dialstat.quality.models._stream import ExchangeStream

_FEW_PEOPLE = 20


class InteractionFeatures(TransformerMixin, BaseEstimator):
    """Describe each exchange, its last few exchanges, and its dialogue so far.

    Every level includes the current exchange and nothing later. Numbers and booleans are
    used as they are, and each category becomes a 0/1 column, so that its sums are counts
    and its means are rates. Ids, times and constant columns are left out. A missing
    number stays NaN; sums and means skip it, and a mean of nothing is NaN.

    A DataFrame gives a DataFrame, with `sequence` added to its index: later steps of a
    Pipeline find the dialogues there, and no model takes the name for a feature.

    Parameters
    ----------
    sequence : hashable or None
        The column or index level that names the dialogue. With None, pass ``lengths=``, or all
        rows are one dialogue.
    order : hashable or False, optional
        The column of turn numbers or times, which is then no feature. By default rows are sorted
        only if a column such as `turn` or `timestamp` falls. False keeps them as they are.
    cluster : hashable or False, optional
        The column that names the people, if they have several dialogues. By default one such as
        `user_id` or `customer` is found. False says that there is none.
    window : int
        Exchanges in the window.
    statistics : sequence of {"mean", "sum"}
        What to take over the window and over the dialogue.
    text : sequence of column names
        Free text. Each gives its number of words, its word overlap with the same column
        one exchange earlier, and its overlap with the other texts of the exchange.
    max_categories : int
        The commonest so many values of a column get a feature. A missing value counts as one.
    min_dialogues : int
        A value gets a feature only if so many people hold it, or dialogues if the table names no
        people. With under 20, rarer values get one too, but the transformer cannot be saved.

    Examples
    --------
    >>> frame = pd.DataFrame({"dialogue": [1, 1, 1, 2], "error": [True, False, True, True]})
    >>> InteractionFeatures().fit_transform(frame)["error_dialogue_sum"].tolist()
    [1.0, 1.0, 2.0, 1.0]
    """

    def __init__(
        self,
        sequence: Hashable | None = "dialogue",
        *,
        order: Hashable | None = None,
        cluster: Hashable | None = None,
        window: int = 3,
        statistics: Sequence[str] = ("mean", "sum"),
        text: Sequence[Hashable] = (),
        max_categories: int = 20,
        min_dialogues: int = MIN_DIALOGUES,
    ) -> None:
        self.sequence = sequence
        self.order = order
        self.cluster = cluster
        self.window = window
        self.statistics = statistics
        self.text = text
        self.max_categories = max_categories
        self.min_dialogues = min_dialogues

    def fit(self, X: Any, y: Any = None, *, lengths: ArrayLike | None = None) -> Self:
        """Learn the kind of each column, and its categories.

        Parameters
        ----------
        X : table or array
            A row an exchange.
        y : array-like, optional
            The ratings. Columns that only rated rows have are left out.
        lengths : array-like, optional
            The number of rows of each dialogue, in place of `sequence`.

        Returns
        -------
        InteractionFeatures
            Itself, fitted.
        """
        count("window", self.window, most=1_000_000)
        most = count("max_categories", self.max_categories)
        for statistic in self._statistics:
            choice("statistics", statistic, "mean", "sum")
        least = count("min_dialogues", self.min_dialogues)
        frame, sequences = exchanges(self, X, lengths, fitting=True)
        people, left = people_of(self, frame, sequences), []
        if y is not None and is_table(X):
            rated = Votes.of(aligned(y, X, "y")).counts > 0
            check_consistent_length(frame, rated)
            left = leaks(frame, [rated], sequences.owners, text_columns(self))
        options: dict[str, Any] = {"leaks": left, "most": most, "sort": False}
        columns = partial(Columns._fit, self, frame, sequences, people, **options)
        shared = columns(least=least)
        self.columns_ = columns(least=1) if people.size < _FEW_PEOPLE else shared
        self.private_ = self.columns_.categories != shared.categories
        return self

    def transform(self, X: Any, *, lengths: ArrayLike | None = None) -> Any:
        """Describe each exchange.

        Parameters
        ----------
        X : table or array
            A row an exchange.
        lengths : array-like, optional
            The number of rows of each dialogue, in place of `sequence`.

        Returns
        -------
        DataFrame or ndarray
            The features of each row, in the order of `X`. A table gives a DataFrame.
        """
        frame, sequences = exchanges(self, X, lengths, fitting=False)
        cells = self.columns_._read(frame, sequences)
        features = sequences.scatter(self._run(cells, sequences.turns, Past())[0])
        if not is_table(X):
            return features
        index = frame.index
        if self.sequence in frame.columns and self.sequence not in index.names:
            index = frame[[self.sequence]].set_index(self.sequence, append=True).index
        return pd.DataFrame(features, index, self.get_feature_names_out(), copy=False)

    def fit_transform(self, X: Any, y: Any = None, *, lengths: ArrayLike | None = None) -> Any:
        """Fit to a table, and then transform it.

        Parameters
        ----------
        X : table or array
            A row an exchange.
        y : array-like, optional
            The ratings. Columns that only rated rows have are left out.
        lengths : array-like, optional
            The number of rows of each dialogue, in place of `sequence`.

        Returns
        -------
        DataFrame or ndarray
            The features of each row, in the order of `X`. A table gives a DataFrame.
        """
        return self.fit(X, y, lengths=lengths).transform(X, lengths=lengths)

    def stream(self, state: Mapping[str, Any] | None = None) -> "FeatureStream":
        """Start one live dialogue, or carry on with one.

        Parameters
        ----------
        state : dict, optional
            The `state` of an earlier stream of this model, from which to go on.

        Returns
        -------
        FeatureStream
            Its `update` takes each exchange.
        """
        check_is_fitted(self)
        return FeatureStream(self, state)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """Name the features: turn (from 1), the exchange's, then the window's and dialogue's.

        Parameters
        ----------
        input_features : None
            Ignored.

        Returns
        -------
        ndarray of str
            A name that is already taken gets an underscore after it.
        """
        check_is_fitted(self)
        summaries = [
            f"{name}_{level}_{statistic}"
            for statistic in self._statistics
            for level in ("window", "dialogue")
            for name in self._names
        ]
        names: dict[str, None] = {}
        for name in ["turn", *self._names, *summaries]:
            while name in names:
                name += "_"
            names[name] = None
        return np.array(list(names), dtype=object)

    @property
    def _statistics(self) -> Sequence[str]:
        return [self.statistics] if isinstance(self.statistics, str) else self.statistics

    @property
    def _names(self) -> list[str]:
        columns = self.columns_
        return [
            *map(str, columns.numeric),
            *measure_names(columns.text, columns.overlaps),
            *columns.category_names,
        ]

    def _run(self, cells: Cells, turns: Indices, past: Past) -> tuple[Floats, History]:
        flags = cells.flags(np.arange(len(cells.owners)))
        values = np.concatenate([cells.numbers, cells.texts.measures(turns), flags], axis=1)
        (n_rows, width), present = values.shape, ~np.isnan(values)
        counted = np.concatenate([np.where(present, values, 0), present], axis=1)
        history = History(counted, turns, [self.window], past.recent, past.total)
        features = np.empty((n_rows, 1 + width * (1 + 2 * len(self._statistics))))
        features[:, 0], features[:, 1 : 1 + width] = turns + 1, values
        summaries = features[:, 1 + width :].reshape(n_rows, len(self._statistics), 2, width)
        for start in range(0, n_rows, BLOCK):
            levels = history.sums(np.arange(start, min(start + BLOCK, n_rows)))
            sums, counts = levels[..., :width], levels[..., width:]
            for i, name in enumerate(self._statistics):
                found = sums if name == "sum" else sums / np.where(counts, counts, np.nan)
                summaries[start : start + BLOCK, i] = found
        return features, history

    def _texts_kept(self, earlier: Any) -> list[Any]:
        """A stream needs none before its last exchange's."""
        return []

    def _signature(self) -> int:
        return zlib.crc32(repr([int(self.window), self._names]).encode())

    def to_dict(self) -> dict[str, Any]:
        """The fields that `dialstat.save` writes.

        Returns
        -------
        dict
            Plain values and arrays.
        """
        return shared_fields(self) | {"columns": self.columns_._to_dict()}

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        """Rebuild a model from its `to_dict`.

        Parameters
        ----------
        fields : dict
            What `to_dict` gave.

        Returns
        -------
        InteractionFeatures
            Fitted.
        """
        model = from_shared_fields(cls, fields)
        model.columns_ = Columns(**fields["columns"])
        return model

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class FeatureStream(ExchangeStream):
    """The features of one live dialogue. Made by `InteractionFeatures.stream`.

    Parameters
    ----------
    model : InteractionFeatures
        Fitted.
    state : dict or None
        As for `InteractionFeatures.stream`.
    """
