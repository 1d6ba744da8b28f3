"""The recommended estimator of Interaction Quality."""

import zlib
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.metrics import r2_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, column_or_1d

from dialstat._core.arrays import Floats, Indices
from dialstat._core.checks import choice, count, generator
from dialstat._core.classifier import SequenceClassifierMixin
from dialstat._core.labels import refuse_coded_gaps
from dialstat._core.partitions import Partitions
from dialstat._core.ratings import mean_rating, one_rating
from dialstat._core.tables import aligned
from dialstat.kernels import History
from dialstat.quality._canonical import canonical_order, reordered
from dialstat.quality._columns import (
    Cells,
    Columns,
    exchanges,
    note_columns,
    people_of,
    text_columns,
)
from dialstat.quality._encoding import Encoding
from dialstat.quality._history import Past
from dialstat.quality._labels import Labels, rated_rows, take_labels
from dialstat.quality._leaks import leaks
from dialstat.quality._partitions import or_by_partition, ranked
from dialstat.quality._review import Review
from dialstat.quality._saved import from_shared_fields, shared_fields
from dialstat.quality._sharing import MIN_DIALOGUES
from dialstat.quality._stages import POOLED, Head, Scorer, checksums
from dialstat.quality._stream import QualityStream
from dialstat.quality._training import fit_head, fit_scorer, held_out_table, inner_folds

_WINDOWS = (1, 2, 4, 8)


class QualityEstimator(SequenceClassifierMixin, BaseEstimator):
    """Rate exchanges and whole dialogues from a raw table of numbers, categories and text.

    Ridge regressions score each exchange: one from its words, word pairs, categories and
    numbers together, and one from each text alone. A small network turns the means of those
    scores and numbers, over the last 1, 2, 4 and 8 exchanges and the whole dialogue so far,
    into probabilities. Later turns never change an earlier rating. Both stages set their own
    regularisation on held-out training dialogues.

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
    text : sequence of column names
        Free text, in any language. Every other column is taken for what its values show, and
        is used unless it is an id or a time, or only rated rows have it.
    decision : {"balanced", "likeliest"}
        "balanced" predicts the ratings that maximise the expected kappa + rho + UAR / 2.
        The likeliest rating gives the best accuracy, but is nearly always the commonest one.
    target : {"median", "rater"}
        With several raters, predict their median, or the rating of one drawn at random.
    min_dialogues : int
        A word or category is kept only if so many people use it in training, or all of them.
        Where the table names no people, each dialogue counts as one.
    random_state : int, Generator or None
        Seeds the inner folds and the network.

    Attributes
    ----------
    columns_ : Columns
        What each column is taken for.
    first_ : {"user", "system"} or None
        Who opened each exchange, if the table came from `dialstat.io.read_transcripts`. A table
        that it paired the other way is refused.

    Examples
    --------
    >>> said = ["the next bus", "no, wrong", "thank you", "thank you"] * 50
    >>> frame = pd.DataFrame({"dialogue": np.arange(200) // 2, "user": said})
    >>> model = QualityEstimator(text=["user"]).fit(frame, [3, 1, 5, 5] * 50)
    >>> model.predict(frame[:4]).tolist()
    [3, 1, 5, 5]
    """

    def __init__(
        self,
        sequence: Hashable | None = "dialogue",
        *,
        order: Hashable | None = None,
        cluster: Hashable | None = None,
        text: Sequence[Hashable] = (),
        decision: str = "balanced",
        target: str = "median",
        min_dialogues: int = MIN_DIALOGUES,
        random_state: Any = 0,
    ) -> None:
        self.sequence = sequence
        self.order = order
        self.cluster = cluster
        self.text = text
        self.decision = decision
        self.target = target
        self.min_dialogues = min_dialogues
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any = None,
        dialogue_ratings: Any = None,
        sample_weight: Any = None,
        *,
        judge: Any = None,
        lengths: ArrayLike | None = None,
    ) -> Self:
        """Learn from ratings of turns, of whole dialogues, or both.

        Each kind of label may be a column of `X` or its name. That column is then no feature.

        Parameters
        ----------
        X : pandas, Polars or PyArrow table, or array
            A row an exchange.
        y : array-like, optional
            Each row's rating or continuous score; for several raters, a column each or a list a
            row. Rows where it is missing serve as history. A Series is matched by its index.
        dialogue_ratings : Series, DataFrame or dict by dialogue, optional
            One rating or thumb for each rated dialogue, or a column for each rater. A table
            may name the dialogues in its column `sequence`.
        sample_weight : array-like, optional
            The relative weight of each row's labels. A dialogue's is the mean over its rows.
        judge : array-like, optional
            An automatic judge's label of each row, on any scale. The model learns from them what
            to look for, and from `y` and `dialogue_ratings` what it means.
        lengths : array-like, optional
            The number of rows of each dialogue, in place of `sequence`.

        Returns
        -------
        QualityEstimator
            Itself, fitted.
        """
        self._balanced()
        target = choice("target", self.target, "median", "rater")
        rng = generator(self.random_state, "random_state")
        frame, sequences = exchanges(self, X, lengths, fitting=True)
        if isinstance(y, np.ndarray) and y.shape[1:] == (1,):
            y = column_or_1d(y, warn=True)
        by_row = {"y": y, "judge": judge, "sample_weight": sample_weight}
        frame, given = take_labels(X, frame, sequences, by_row, dialogue_ratings)
        note_columns(self, frame)
        refuse_coded_gaps(y, sequences)
        people = people_of(self, frame, sequences)
        least = min(count("min_dialogues", self.min_dialogues), people.size)
        rated, own = rated_rows(given, sequences), getattr(y, "name", None)
        left = leaks(frame, rated, sequences.owners, text_columns(self), own)
        columns = Columns._fit(self, frame, sequences, people, least=least, leaks=left)

        order = canonical_order(frame, sequences, people, columns._kinds, given)
        sequences, owners, given = reordered(order, sequences, people, given)
        labels = Labels.of(given, sequences)
        encoding, design = Encoding.fit(columns._read(frame, sequences), sequences, owners, least)
        folds = inner_folds(labels, sequences, owners, rng)
        scorer = fit_scorer(design, labels, sequences, folds)
        # The networks must see scores no better than those of new dialogues.
        history = History(scorer.signals(design, folds), sequences.turns, _WINDOWS)
        n_scores = scorer.intercept.shape[1]
        self.turn_head_, self.dialogue_head_ = (
            None if ratings is None else fit_head(history, n_scores, ratings, folds, target, rng)
            for ratings in (labels.turns, labels.dialogues)
        )
        self.columns_, self.encoding_, self.scorer_ = columns, encoding, scorer
        self.windows_ = list(_WINDOWS)
        self.private_ = least == 1 < self.min_dialogues and bool(
            encoding.terms or columns.categories
        )
        self.held_out_ = held_out_table(checksums(design, sequences), folds, labels, sequences)
        return self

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
        return self._review(X, lengths).turns(self._turn_head, balanced=self._balanced())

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
        return self._review(X, lengths).dialogues(balanced=self._balanced())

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
        return self._review(X, lengths).reasons(count("top", top))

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

    def _run(self, cells: Cells, turns: Indices, past: Past) -> tuple[Floats, History]:
        signals = self.scorer_.signals(self.encoding_.encode(cells, turns))
        history = History(signals, turns, self.windows_, past.recent, past.total)
        return self._turn_head.network(POOLED).probabilities(history), history

    def _review(self, X: Any, lengths: ArrayLike | None) -> Review:
        return Review(self, *exchanges(self, X, lengths, fitting=False))

    def _signature(self) -> int:
        return zlib.crc32(self.scorer_.intercept.astype("<f8").tobytes())

    def to_dict(self) -> dict[str, Any]:
        """The fields that `dialstat.save` writes.

        Returns
        -------
        dict
            Plain values and arrays.
        """
        return shared_fields(self) | {
            "columns": self.columns_._to_dict(),
            "encoding": self.encoding_.to_dict(),
            "coef": self.scorer_.coef,
            "intercept": self.scorer_.intercept,
            "windows": self.windows_,
            "turn_head": self.turn_head_ and self.turn_head_.to_dict(),
            "dialogue_head": self.dialogue_head_ and self.dialogue_head_.to_dict(),
            "held_out": self.held_out_,
        }

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        """Rebuild a model from its `to_dict`.

        Parameters
        ----------
        fields : dict
            What `to_dict` gave.

        Returns
        -------
        QualityEstimator
            Fitted.
        """
        model = from_shared_fields(cls, fields)
        model.columns_ = Columns(**fields["columns"])
        model.encoding_ = Encoding(**fields["encoding"])
        model.scorer_ = Scorer(fields["coef"], fields["intercept"])
        model.windows_, model.held_out_ = fields["windows"], fields["held_out"]
        model.turn_head_, model.dialogue_head_ = (
            fields[name] and Head.from_dict(fields[name]) for name in ("turn_head", "dialogue_head")
        )
        return model

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "held_out_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
