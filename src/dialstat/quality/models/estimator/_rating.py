"""What a fitted `QualityEstimator` does: rate, explain and stream."""

import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted

from dialstat._core.arrays import Floats, Indices
from dialstat._core.checks import choice, count
from dialstat._core.classifier import SequenceClassifierMixin
from dialstat._core.partitions import Partitions
from dialstat._core.ratings import mean_rating, one_rating
from dialstat._core.tables import aligned
from dialstat.kernels.text import History
from dialstat.quality.encoding._columns import (
    Cells,
    Columns,
    exchanges,
)
from dialstat.quality.encoding._design import Design, Encoding
from dialstat.quality.encoding._embedding import Embedding
from dialstat.quality.encoding._history import Past
from dialstat.quality.models._stream import QualityStream
from dialstat.quality.models.estimator._dask import or_by_partition, ranked
from dialstat.quality.models.estimator._rated_table import RatedTable
from dialstat.quality.models.estimator._stages import POOLED, Head, Scorer


class RatingMixin(SequenceClassifierMixin):
    """The methods that only read what `QualityEstimator.fit` has learned."""

    decision: str
    embedding: Any
    embedding_: Embedding | None
    columns_: Columns
    encoding_: Encoding
    scorer_: Scorer
    windows_: list[int]
    turn_head_: Head | None
    dialogue_head_: Head | None

    @or_by_partition(Partitions.array)
    def predict_proba(self, X: Any, *, lengths: ArrayLike | None = None) -> Floats:
        """Calibrated probabilities of each rating, given the dialogue up to each row.

        Parameters
        ----------
        X : table, Dask DataFrame or array
            A row an exchange, with the columns of training.
        lengths : array-like, optional
            The number of rows of each dialogue, in place of `sequence`.

        Returns
        -------
        (rows, classes) ndarray
            In the order of `classes_`. Lazy, for a Dask DataFrame.
        """
        frame, sequences = exchanges(self, X, lengths, fitting=False)
        cells = self.columns_._read(frame, sequences)
        return sequences.scatter(self._run(cells, sequences.turns, Past())[0])

    @or_by_partition(Partitions.array)
    def predict(self, X: Any, *, lengths: ArrayLike | None = None) -> NDArray[Any]:
        """Rate each row, by `decision`. For a continuous score, give the expected one.

        Parameters
        ----------
        X : table, Dask DataFrame or array
            A row an exchange, with the columns of training.
        lengths : array-like, optional
            The number of rows of each dialogue, in place of `sequence`.

        Returns
        -------
        (rows,) ndarray
            The ratings. Lazy, for a Dask DataFrame.
        """
        return self.decide(self.predict_proba(X, lengths=lengths))

    def decide(self, probabilities: Floats) -> Any:
        """Turn probabilities into the ratings that `predict` gives.

        Parameters
        ----------
        probabilities : (rows, classes) or (classes,) ndarray
            Results of `predict_proba`, or of a stream.

        Returns
        -------
        ndarray or rating
            One for each row.
        """
        return self._turn_head.decide(probabilities, balanced=self._balanced())

    @or_by_partition(Partitions.array)
    def expected_rating(self, X: Any, *, lengths: ArrayLike | None = None) -> Floats:
        """The mean rating under `predict_proba`: the figure to use as a reward, or to add up.

        Parameters
        ----------
        X : table, Dask DataFrame or array
            A row an exchange, with the columns of training.
        lengths : array-like, optional
            The number of rows of each dialogue, in place of `sequence`.

        Returns
        -------
        (rows,) ndarray
            In points of the rating scale. Lazy, for a Dask DataFrame.
        """
        probabilities = self.predict_proba(X, lengths=lengths)
        return self._turn_head.scale.expected(probabilities)

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, lengths: ArrayLike | None = None
    ) -> float:
        """The share of rated rows that are predicted rightly. For a continuous score, R².

        Parameters
        ----------
        X : table, Dask DataFrame or array
            A row an exchange, with the columns of training.
        y, sample_weight : array-like
            Each row's rating, missing where it has none, and optionally its weight.
        lengths : array-like, optional
            The number of rows of each dialogue, in place of `sequence`.

        Returns
        -------
        float
            At most 1.
        """
        y, weights = one_rating(aligned(y, X, "y")), aligned(sample_weight, X, "sample_weight")
        if not self._turn_head.scale.continuous:
            return super().score(X, y, weights, lengths=lengths)
        truth = mean_rating(y).to_numpy()
        weights = ~np.isnan(truth) * (1 if weights is None else np.asarray(weights))
        predicted = np.asarray(self.predict(X, lengths=lengths))
        return float(r2_score(np.nan_to_num(truth), predicted, sample_weight=weights))

    @or_by_partition(Partitions.frame)
    def rate_turns(self, X: Any, *, lengths: ArrayLike | None = None) -> pd.DataFrame:
        """Rate each exchange. Dialogues that trained the model get held-out ratings.

        Parameters
        ----------
        X : table, Dask DataFrame or array
            A row an exchange, with the columns of training.
        lengths : array-like, optional
            The number of rows of each dialogue, in place of `sequence`.

        Returns
        -------
        DataFrame
            With the index of `X`: the rating `predicted`; `expected`, if ratings have an order;
            the probability ``p_<rating>`` of each; and whether the row was `held_out`.
        """
        return self._rated(X, lengths).turns(self._turn_head, balanced=self._balanced())

    @or_by_partition(ranked)
    def rate_dialogues(self, X: Any, *, lengths: ArrayLike | None = None) -> pd.DataFrame:
        """Rank dialogues, worst first. Those that trained the model get held-out ratings.

        Parameters
        ----------
        X : table, Dask DataFrame or array
            A row an exchange, with the columns of training.
        lengths : array-like, optional
            The number of rows of each dialogue, in place of `sequence`.

        Returns
        -------
        DataFrame
            By dialogue. `expected` is its rating if the model learned from `dialogue_ratings`,
            and otherwise the mean over its turns. `turns` counts its rows. `worst_turn`, from 1,
            is where it went wrong: the turn that falls furthest below the mean of those before
            it. With `dialogue_ratings`, `predicted` and ``p_<rating>`` are as in `rate_turns`.
        """
        return self._rated(X, lengths).dialogues(balanced=self._balanced())

    @or_by_partition(Partitions.frame)
    def explain(self, X: Any, *, top: int = 5, lengths: ArrayLike | None = None) -> pd.DataFrame:
        """The words and values that move each exchange's expected rating the most.

        A model that saw only `dialogue_ratings` explains what each exchange does to its dialogue's
        rating. An effect is what the model makes of a feature, and need not be a cause.

        Parameters
        ----------
        X : table, Dask DataFrame or array
            Whole dialogues, as a rating depends on the turns before.
        top : int
            The most reasons to give for one exchange.
        lengths : array-like, optional
            The number of rows of each dialogue, in place of `sequence`.

        Returns
        -------
        DataFrame
            A row a reason, under its exchange's index label, largest first: `dialogue`, `turn`
            (from 1), `column`, `feature`, and its `effect` in points of the rating scale.
        """
        return self._rated(X, lengths).reasons(count("top", top))

    def stream(self, state: Mapping[str, Any] | None = None) -> QualityStream:
        """Start one live dialogue, or carry on with one.

        Streams share nothing, so threads may each run their own.

        Parameters
        ----------
        state : dict, optional
            The `state` of an earlier stream of this model, from which to go on.

        Returns
        -------
        QualityStream
            Its `update` takes each exchange.
        """
        _ = self._turn_head  # fails now, rather than at the first exchange
        return QualityStream(self, state)

    @property
    def classes_(self) -> NDArray[Any]:
        """The ratings, in the order of `predict_proba`: sorted, words too. For a score, a grid."""
        return self._main_head.scale.classes

    @property
    def values_(self) -> Floats | None:
        """The places of `classes_` on a line; None for labels with no order."""
        return self._main_head.scale.values

    @property
    def gains_(self) -> Floats:
        """The balanced decision is the largest entry of ``predict_proba(X) @ gains_``."""
        return self._main_head.gains

    @property
    def rates_turns_(self) -> bool:
        """False for a model that saw only ratings of whole dialogues."""
        return self._main_head is self.turn_head_

    @property
    def _main_head(self) -> Any:
        if not self.__sklearn_is_fitted__():  # the full check takes a tenth of a live update
            check_is_fitted(self)
        return self.turn_head_ or self.dialogue_head_

    @property
    def _turn_head(self) -> Head:
        if not self.rates_turns_:
            raise ValueError(
                "this model saw only ratings of whole dialogues, which do not tell how good a turn "
                "is. Use rate_dialogues and explain, or fit it with some ratings of turns too"
            )
        return self._main_head

    def _balanced(self) -> bool:
        return choice("decision", self.decision, "balanced", "likeliest") == "balanced"

    @property
    def _embedding(self) -> Embedding | None:
        """An `embedding` that is set after the fit says where the same encoder is now."""
        given, fitted = self.embedding, self.embedding_
        if fitted and given is not None and given != fitted.encoder.source:
            self.embedding_ = fitted.with_source(given)
        return self.embedding_

    def _texts_kept(self, earlier: Sequence[Sequence[str]]) -> list[Sequence[str]]:
        """Of the exchanges before a stream's last, it reads only what a party can repeat."""
        if not (earlier and (signals := self.encoding_.signals)):
            return []
        said = [text if at in signals.parties else "" for at, text in enumerate(earlier[-1])]
        return [*earlier[:-1], said][max(len(earlier) + 1 - signals.rules.window, 0) :]

    def _design(self, cells: Cells, turns: Indices) -> Design:
        design, embedding = self.encoding_.encode(cells, turns), self._embedding
        return design._replace(vectors=embedding.encode(cells.texts)) if embedding else design

    def _run(self, cells: Cells, turns: Indices, past: Past) -> tuple[Floats, History]:
        stacked = self.scorer_.stacked(self._design(cells, turns))
        history = History(stacked, turns, self.windows_, past.recent, past.total)
        return self._turn_head.network(POOLED).of_history(history, np.arange(len(turns))), history

    def _rated(self, X: Any, lengths: ArrayLike | None) -> RatedTable:
        return RatedTable(self, *exchanges(self, X, lengths, fitting=False))

    def _signature(self) -> int:
        return zlib.crc32(self.scorer_.intercept.astype("<f8").tobytes())

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "held_out_")
