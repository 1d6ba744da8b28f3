"""Any probabilistic classifier as the emission model under a chain of labels."""

from collections.abc import Hashable
from copy import copy
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, clone
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from dialstat import kernels
from dialstat._core.arrays import Codes, Floats
from dialstat._core.checks import real
from dialstat._core.classifier import ChainClassifierMixin
from dialstat._core.columns import is_missing
from dialstat._core.kinds import feature_kind
from dialstat._core.labels import count_label_chain, encode_labels, label_shares, refuse_coded_gaps
from dialstat._core.partitions import Partitions
from dialstat._core.ratings import one_rating
from dialstat._core.sequences import Sequences
from dialstat._core.tables import aligned, as_frame, is_table, select
from dialstat.quality.encoding._columns import as_mapping, named, note_columns
from dialstat.quality.encoding._leaks import leaks
from dialstat.quality.models._saved import from_shared_fields, shared_fields
from dialstat.quality.models._steps import fit_rated, sequence_parameters
from dialstat.quality.models.paper._linear import LinearClassifier, describe, rebuild

_FLOOR = 1e-9  # a classifier's 0, as a tree gives, must not rule a label out for good
_MAX_STEPS = 200
_DECODERS: dict[str, Any] = {
    "filter": kernels.forward,
    "smooth": kernels.forward_backward,
    "viterbi": kernels.viterbi,
}
_SAVED = "classes", "class_prior", "classifier_prior", "startprob", "transmat", "floor"


class HybridHMM(ChainClassifierMixin, BaseEstimator):
    """A Markov chain over the labels, with a classifier's evidence at each row.

    The classifier's probabilities, divided by their means in training, stand in for the
    emission densities. The chain assumes that rows are independent given their labels:
    features that already sum up the past count twice, which a `weight` under 1 offsets.

    Parameters
    ----------
    classifier : scikit-learn classifier with predict_proba, optional
        By default, logistic regression on standardised numbers, with the mean for a missing one.
    sequence : hashable or None
        The column or index level that names the dialogue. With None, pass ``lengths=``.
    order : hashable or False, optional
        As for `QualityEstimator`.
    weight : float
        The power to which each row's evidence is raised.
    decoder : {"filter", "smooth", "viterbi"}
        "filter" uses no later rows. The others use the whole dialogue.
    balance : float from 0 to 1
        `predict` divides each probability by its label's share to this power. Viterbi does not.

    Attributes
    ----------
    classifier_ : classifier
        The fitted copy of `classifier`.
    classes_, class_prior_ : (L,) ndarray
        The labels, and their shares in training.
    classifier_prior_ : (L,) ndarray
        The classifier's mean probabilities in training.
    startprob_, transmat_ : (L,) and (L, L) ndarray
        The chain.
    """

    def __init__(
        self,
        classifier: Any = None,
        *,
        sequence: Hashable | None = "dialogue",
        order: Hashable | None = None,
        weight: float = 1.0,
        decoder: str = "filter",
        balance: float = 0.5,
    ) -> None:
        self.classifier = classifier
        self.sequence = sequence
        self.order = order
        self.weight = weight
        self.decoder = decoder
        self.balance = balance

    def fit(self, X: Any, y: Any, *, lengths: ArrayLike | None = None) -> Self:
        """Fit the classifier to the rated rows, and the chain with unrated rows summed over.

        Parameters
        ----------
        X : table or array
            A row an exchange.
        y : array-like
            Each row's label; missing where it has none.
        lengths : array-like, optional
            The number of rows of each dialogue, in place of `sequence`.

        Returns
        -------
        HybridHMM
            Itself, fitted.
        """
        self._decoder()
        real("weight", self.weight)
        classifier = self._classifier()
        if not hasattr(classifier, "predict_proba"):
            raise ValueError(
                f"classifier must have predict_proba, but {classifier!r} does not; "
                "wrap it in sklearn.calibration.CalibratedClassifierCV"
            )
        y = one_rating(aligned(y, X, "y"))
        X, sequences = self._rows(X, lengths, reset=True)
        refuse_coded_gaps(y, sequences)
        labels, self.classes_ = encode_labels(y, len(X))
        if isinstance(X, pd.DataFrame) and self.classifier is None:  # another may pick its columns
            owners = sequences.owners
            unused = [name for name, x in X.items() if feature_kind(x, owners) in ("id", "time")]
            note_columns(self, X := X.drop(columns=unused + leaks(X, [labels >= 0], owners)))
        self.classifier_, self.floor_ = clone(classifier), _FLOOR
        fit_rated(self.classifier_, X, pd.Series(self.classes_[labels]).where(labels >= 0))
        self.classifier_prior_ = self._probabilities(X)[labels >= 0].mean(axis=0)
        self.class_prior_ = label_shares(labels, len(self.classes_))
        self.startprob_, self.transmat_ = _fit_chain(
            sequences.gather(labels), sequences.lengths, self.class_prior_
        )
        return self

    def stream(self, state: dict[str, Any] | None = None) -> "HybridStream":
        """Start one live dialogue, or carry on with one.

        Parameters
        ----------
        state : dict, optional
            The `state` of an earlier stream of this model, from which to go on.

        Returns
        -------
        HybridStream
            Its `update` costs about one call of the classifier.
        """
        check_is_fitted(self)
        if sequence_parameters(self._classifier()):
            raise ValueError(
                "classifier reads whole dialogues, so it cannot take one row at a time; put "
                "InteractionFeatures before HybridHMM, and pass its stream's rows to this one"
            )
        return HybridStream(self, state)

    def to_dict(self) -> dict[str, Any]:
        """The fields that `dialstat.save` writes. The classifier must be a linear one.

        Returns
        -------
        dict
            Plain values and arrays.
        """
        fields = shared_fields(self)
        fields["options"]["classifier"] = (
            None if self.classifier is None else describe(self.classifier)
        )
        linear = LinearClassifier.of(self.classifier_)
        fields |= {"coef": linear.coef, "intercept": linear.intercept, "missing": linear.missing}
        return fields | {name: getattr(self, f"{name}_") for name in _SAVED}

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        """Rebuild a model from its `to_dict`.

        Parameters
        ----------
        fields : dict
            What `to_dict` gave.

        Returns
        -------
        HybridHMM
            Fitted.
        """
        model = from_shared_fields(cls, fields)
        model.classifier = model.classifier and rebuild(model.classifier)
        linear = (fields[name] for name in ("classes", "coef", "intercept", "missing"))
        model.classifier_ = LinearClassifier(*linear)
        vars(model).update({f"{name}_": fields[name] for name in _SAVED})
        return model

    def _decode(self, decoder: str, X: Any, lengths: ArrayLike | None) -> NDArray[Any]:
        check_is_fitted(self)
        X, sequences = self._rows(X, lengths, reset=False)
        evidence = sequences.gather(self._evidence(X))
        chain = kernels.Chain(self.startprob_, self.transmat_)
        found = _DECODERS[decoder](chain, evidence, lengths=sequences.lengths)
        return sequences.scatter(found.states)

    def _partitions(self, X: Any, lengths: ArrayLike | None) -> Partitions:
        table = Partitions(X, self.sequence, lengths)
        self.predict_proba(table.sample)  # it stands for all, if a column is to be refused
        return table

    def _rows(self, X: Any, lengths: ArrayLike | None, *, reset: bool) -> tuple[Any, Sequences]:
        if not is_table(X):
            X = validate_data(self, X, reset=reset, dtype=None, ensure_all_finite=False)
            return X, Sequences.for_model(self, X, lengths, fitting=reset)
        X = as_frame(X, "X")
        sequences = Sequences.for_model(self, X, lengths, fitting=reset)
        if sequence_parameters(self._classifier()):
            return X, sequences
        if reset:
            note_columns(self, X.drop(columns=[self.sequence, *named(self.order)], errors="ignore"))
        return select(X, self._names, "X"), sequences

    @property
    def _names(self) -> list[Hashable]:
        return list(getattr(self, "feature_names_in_", range(self.n_features_in_)))

    def _classifier(self) -> Any:
        if self.classifier is not None:
            return self.classifier
        return make_pipeline(SimpleImputer(), StandardScaler(), LogisticRegression(max_iter=1000))

    def _probabilities(self, X: Any) -> Floats:
        columns = pd.Index(self.classifier_.classes_).get_indexer(self.classes_)
        return np.maximum(self.classifier_.predict_proba(X)[:, columns], self.floor_, dtype=float)

    def _evidence(self, X: Any) -> Floats:
        return real("weight", self.weight) * np.log(self._probabilities(X) / self.classifier_prior_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = (
            self.classifier is None or get_tags(self.classifier).input_tags.allow_nan
        )
        return tags


class HybridStream:
    """One live dialogue. Made by `HybridHMM.stream`.

    Parameters
    ----------
    model : HybridHMM
        Fitted.
    state : dict or None
        As for `HybridHMM.stream`.
    """

    def __init__(self, model: HybridHMM, state: dict[str, Any] | None) -> None:
        self._model = copy(model)  # unaffected by a later fit
        self._filter = kernels.Filter(kernels.Chain(model.startprob_, model.transmat_), state=state)

    def update(self, exchange: Any) -> Floats:
        """Rate the next exchange.

        Parameters
        ----------
        exchange : mapping or array-like
            Its features, by column or in order.

        Returns
        -------
        (classes,) ndarray
            The labels' probabilities, given the dialogue so far.
        """
        names, row = self._model._names, as_mapping(exchange, self._model.n_features_in_, ())
        if list(row) == list(range(len(names))) and set(row) != set(names):  # a plain vector
            row = dict(zip(names, row.values(), strict=True))
        row = as_mapping(row, len(names), names)
        table = pd.DataFrame(
            [[np.nan if is_missing(row[x]) else row[x] for x in names]], columns=names
        )
        return self._filter.update(self._model._evidence(table)[0])

    @property
    def state(self) -> dict[str, Any]:
        """Plain data, fit for JSON, from which `HybridHMM.stream` carries on."""
        return self._filter.state


def _fit_chain(labels: Codes, lengths: NDArray[np.intp], shares: Floats) -> tuple[Floats, Floats]:
    """Count the chain; where labels are missing, take the expected counts until they settle."""
    start, steps = count_label_chain(labels, lengths, len(shares))
    if labels.min() >= 0:
        return start, steps
    known = labels[:, None]
    possible = np.where((known < 0) | (known == np.arange(len(shares))), 0, -np.inf)
    steps = (steps + np.eye(len(shares))) / 2  # a chain with no memory is a fixed point
    for _ in range(_MAX_STEPS):
        found = kernels.forward_backward(kernels.Chain(start, steps), possible, lengths=lengths)
        counts = np.vstack([found.starts, found.transitions[0]]) + shares
        chances, before = counts / counts.sum(axis=1, keepdims=True), steps
        start, steps = chances[0], chances[1:]
        if abs(steps - before).max() < 1e-4:
            break
    return start, steps
