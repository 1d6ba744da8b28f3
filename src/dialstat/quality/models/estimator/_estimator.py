"""The recommended estimator of Interaction Quality: its options, its fit and its saved fields."""

from collections.abc import Hashable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import column_or_1d

from dialstat._core.checks import choice, count, generator
from dialstat._core.labels import refuse_coded_gaps
from dialstat.kernels.text import History
from dialstat.quality.encoding._canonical_order import canonical_order, reordered
from dialstat.quality.encoding._columns import (
    Columns,
    exchanges,
    note_columns,
    people_of,
    text_columns,
)
from dialstat.quality.encoding._design import Encoding
from dialstat.quality.encoding._embedding import Embedding
from dialstat.quality.encoding._labels import Labels, rated_rows, take_labels
from dialstat.quality.encoding._leaks import leaks
from dialstat.quality.encoding._privacy import MIN_DIALOGUES
from dialstat.quality.models._saved import from_shared_fields, shared_fields
from dialstat.quality.models.estimator._rating import RatingMixin
from dialstat.quality.models.estimator._stages import Head, Scorer, checksums
from dialstat.quality.models.estimator._training import (
    fit_head,
    fit_scorer,
    held_out_table,
    inner_folds,
)
from dialstat.quality.trouble._features import SignalFeatures

_WINDOWS = (1, 2, 4, 8)


class QualityEstimator(RatingMixin, BaseEstimator):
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
    embedding : str, path or callable, optional
        A pretrained sentence encoder, with which few ratings go further: the name of an ONNX model
        on the Hugging Face Hub, such as "Xenova/all-MiniLM-L6-v2"; its folder; or a function from
        a list of texts to an array with a row for each. The first two need the `embeddings` extra.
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
        embedding: Any = None,
        decision: str = "balanced",
        target: str = "median",
        min_dialogues: int = MIN_DIALOGUES,
        random_state: Any = 0,
    ) -> None:
        self.sequence = sequence
        self.order = order
        self.cluster = cluster
        self.text = text
        self.embedding = embedding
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
            may name the dialogues in its column `sequence`, or be a `rating_sheet`, filled in.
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
        cells, signals = columns._read(frame, sequences), SignalFeatures.of(columns.text)
        encoding, design = Encoding.fit(cells, sequences, owners, least, signals)
        labelled, embedding = labels.rows_of_dialogues(sequences), None
        if self.embedding is not None:
            embedding, vectors = Embedding.fit(self.embedding, cells.texts, labelled)
            design = design._replace(vectors=vectors)
        folds = inner_folds(labels, sequences, owners, rng)
        scorer = fit_scorer(design, labels, sequences, folds)
        # The networks must see scores no better than those of new dialogues.
        history = History(scorer.stacked(design, folds), sequences.turns, _WINDOWS)
        n_scores = scorer.intercept.shape[1]
        self.turn_head_, self.dialogue_head_ = (
            None if ratings is None else fit_head(history, n_scores, ratings, folds, target, rng)
            for ratings in (labels.turns, labels.dialogues)
        )
        self.columns_, self.encoding_, self.scorer_ = columns, encoding, scorer
        self.embedding_, self.windows_ = embedding, list(_WINDOWS)
        self.private_ = least == 1 < self.min_dialogues and bool(
            encoding.terms or columns.categories
        )
        if embedding:  # its weights are made of the rated texts' vectors
            raters = np.unique(owners.repeat(sequences.lengths)[labelled])
            self.private_ |= len(raters) < self.min_dialogues
        self.held_out_ = held_out_table(
            checksums(design, cells.texts, sequences), folds, labels, sequences
        )
        return self

    def set_params(self, **params: Any) -> Self:
        """Set options. On a fitted model, `embedding` says where its encoder is now.

        Parameters
        ----------
        **params : dict
            By name.

        Returns
        -------
        QualityEstimator
            Itself.
        """
        if "embedding" in params and (fitted := getattr(self, "embedding_", None)):
            fitted.encoder.download = True  # the user names it now, and not only a saved file
        return super().set_params(**params)

    def to_dict(self) -> dict[str, Any]:
        """The fields that `dialstat.save` writes.

        Returns
        -------
        dict
            Plain values and arrays.
        """
        fields, embedding = shared_fields(self), self._embedding
        fields["options"]["embedding"] = embedding and embedding.encoder.name
        return fields | {
            "embedding": embedding and embedding.to_dict(),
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
        model.encoding_ = Encoding.from_dict(fields["encoding"])
        model.embedding_ = fields["embedding"] and Embedding.from_dict(fields["embedding"])
        model.scorer_ = Scorer(fields["coef"], fields["intercept"])
        model.windows_, model.held_out_ = fields["windows"], fields["held_out"]
        model.turn_head_, model.dialogue_head_ = (
            fields[name] and Head.from_dict(fields[name]) for name in ("turn_head", "dialogue_head")
        )
        return model

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
