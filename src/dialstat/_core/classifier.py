"""What classifiers of sequences share: accuracy over the labelled rows, and the decoders."""

from collections.abc import Callable
from copy import copy
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin

from dialstat._core.arrays import Floats
from dialstat._core.categories import Categories
from dialstat._core.checks import choice, real
from dialstat._core.labels import decide, encode_labels
from dialstat._core.partitions import Partitions
from dialstat._core.tables import aligned, is_dask


class SequenceClassifierMixin(ClassifierMixin):
    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, lengths: ArrayLike | None = None
    ) -> float:
        """The share of the labelled rows that are predicted rightly.

        Parameters
        ----------
        X : table, Dask DataFrame or array
            A row a step, with the columns of training.
        y, sample_weight : array-like
            Each row's label, missing where it has none, and optionally its weight.
        lengths : array-like, optional
            The number of rows of each sequence, in place of `sequence`.

        Returns
        -------
        float
            From 0 to 1.
        """
        predicted = np.asarray(self.predict(X, lengths=lengths))
        y, sample_weight = aligned(y, X, "y"), aligned(sample_weight, X, "sample_weight")
        codes, classes = encode_labels(y, len(predicted))
        weights = (codes >= 0) * (1 if sample_weight is None else np.asarray(sample_weight))
        right = Categories(classes).codes(pd.Series(predicted)) == codes
        return float(np.average(right, weights=weights))


class ChainClassifierMixin(SequenceClassifierMixin):
    """A classifier whose labels follow a Markov chain. It supplies `_decode` and `_partitions`."""

    _partitions: Callable[..., Partitions]
    decoder: str
    balance: Any
    classes_: NDArray[Any]
    class_prior_: Floats

    def predict_proba(self, X: Any, lengths: ArrayLike | None = None) -> Floats:
        """The probability of each label at each row.

        Parameters
        ----------
        X : table, Dask DataFrame or array
            A row a step, with the columns of training.
        lengths : array-like, optional
            The number of rows of each sequence, in place of `sequence`.

        Returns
        -------
        (rows, classes) ndarray
            In the order of `classes_`. Lazy, for a Dask DataFrame.
        """
        if is_dask(X):
            return self._partitions(X, lengths).array(copy(self).predict_proba)
        return self._decode("filter" if self._decoder() == "filter" else "smooth", X, lengths)

    def predict(self, X: Any, lengths: ArrayLike | None = None) -> NDArray[Any]:
        """Label each row, by `decoder` and `balance`.

        Parameters
        ----------
        X : table, Dask DataFrame or array
            A row a step, with the columns of training.
        lengths : array-like, optional
            The number of rows of each sequence, in place of `sequence`.

        Returns
        -------
        (rows,) ndarray
            The labels. Lazy, for a Dask DataFrame.
        """
        if is_dask(X):
            return self._partitions(X, lengths).array(copy(self).predict)
        found = self._decode(self._decoder(), X, lengths)
        if self.decoder != "viterbi":
            found = decide(found, self.class_prior_, self._balance())
        return self.classes_[found]

    def _balance(self) -> float:
        return real("balance", self.balance, 0, 1)

    def _decoder(self) -> str:
        self._balance()
        return choice("decoder", self.decoder, "filter", "smooth", "viterbi")

    def _decode(self, decoder: str, X: Any, lengths: ArrayLike | None) -> NDArray[Any]:
        """In the order of X: the labels' probabilities, or for "viterbi" the path's codes."""
        raise NotImplementedError
