"""`summary`, which every HMM has."""

import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.exceptions import ConvergenceWarning

from dialstat._core.arrays import Floats
from dialstat._core.checks import real
from dialstat._core.labels import encode_labels
from dialstat._core.tables import aligned, is_dask
from dialstat.hmm._parameters import FIXED, Parameter
from dialstat.hmm.data._dask import observations
from dialstat.hmm.data._observations import Observations
from dialstat.hmm.estimators._base import BaseHMM
from dialstat.hmm.fitting._baum_welch import Run
from dialstat.hmm.summary._chain import label_parameters, table_gradient, table_parameters
from dialstat.hmm.summary._errors import Summary, error_table
from dialstat.kernels import Chain, Emissions, Expectations


class Training(NamedTuple):
    """A fit's rows, which may be the user's own array, and an E-step to tell if they change."""

    data: Observations
    parameters: tuple[Chain, Emissions] | None
    log_likelihood: Floats | None
    history: list[float]  # the very list that the model keeps if the fit succeeds


# Apart from the estimators, so that no copy, pickle or saved file of one holds its rows.
_TRAINING: WeakKeyDictionary[Any, Training] = WeakKeyDictionary()


class Summarising(BaseHMM):
    def _chain_parameters(self, chain: Chain, counts: Expectations) -> Iterator[Parameter]:
        raise NotImplementedError

    def _chain_gradient(self, chain: Chain, counts: Expectations) -> dict[str, Floats]:
        raise NotImplementedError

    def _keep_for_summary(self, data: Observations, run: Run) -> None:
        scores = None if run.counts is None else run.counts.log_likelihood
        _TRAINING[self] = Training(data, run.counted, scores, run.history)

    def _training_data(self) -> Observations:
        self._model()
        training = _TRAINING.get(self)
        if training is None or training.history is not getattr(self, "history_", None):
            raise ValueError(
                "this model was loaded, copied or given its parameters, and so holds no rows: "
                "pass summary those that it was fitted on"
            )
        data, parameters, scores, _ = training
        if parameters and np.any(data.expectations(*parameters).log_likelihood != scores):
            raise ValueError("the rows have changed since the fit: pass them to summary")
        return data

    def _summary(self, data: Observations, level: float) -> Summary:
        if not 0 < real("level", level) < 1:
            raise ValueError(f"level must lie between 0 and 1, got {level}")
        if not getattr(self, "converged_", True):
            message = "the fit had not converged, so its standard errors are only rough"
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        chain, emissions, _, columns, covariates = self._model()
        family = columns.family(self._settings())
        family.prepare(self._held(data, chain.n_states).X, chain.n_states, False)
        counts = data.expectations(chain, emissions)
        terms = [columns.terms(d) for d in columns.order]
        parameters = [
            each if each.letter in self.params else each._replace(note=FIXED)
            for each in (
                *self._chain_parameters(chain, counts),
                *family.parameters(emissions, counts.moments, terms),
            )
        ]

        def gradient(moved: dict[str, Floats]) -> dict[str, Floats]:
            attributes = vars(self) | moved
            chain, emissions = self._chain(attributes), family.from_attributes(attributes)
            counts = data.expectations(chain, emissions)
            return self._chain_gradient(chain, counts) | family.gradient(emissions, counts.moments)

        scores = counts.log_likelihood * (1 if data.weights is None else data.weights)
        table = error_table(parameters, vars(self), gradient, level)
        return Summary(table, level, float(scores.sum()), covariates is not None)


class SummarisingLabels(Summarising):
    classes_: NDArray[Any]
    label_chain: str

    def summary(
        self,
        X: Any = None,
        y: Any = None,
        lengths: ArrayLike | None = None,
        *,
        sequence_weight: Any = None,
        level: float = 0.95,
    ) -> Summary:
        """List the parameters, with standard errors from the likelihood of the rows and labels.

        They hold at that likelihood's maximum. The default's free states stop short of it, so give
        `n_components`. The decoder is not listed.

        Parameters
        ----------
        X, y, lengths, sequence_weight : optional
            As they were given to `fit`. Only a model that was loaded or copied needs them.
        level : float
            Of the intervals.

        Returns
        -------
        Summary
            A row a parameter. One that lies on a boundary has a note in place of an interval.
        """
        if X is None:
            return self._summary(self._training_data(), level)
        self._model()
        if is_dask(X):
            table = self._partitions(X, lengths)
            codes = encode_labels(aligned(y, X, "y"), sum(table.sizes), self.classes_)[0]
            return self._summary(observations(self, table, codes, sequence_weight), level)
        rows = self._rows(X, lengths)
        codes = encode_labels(aligned(y, X, "y"), len(rows.X), self.classes_)[0]
        return self._summary(self._observations(rows, codes, sequence_weight), level)

    def _chain_parameters(self, chain: Chain, counts: Expectations) -> Iterator[Parameter]:
        yield from table_parameters(chain, counts, self.classes_.tolist())
        if self.label_chain != "uniform":
            yield from label_parameters(chain, counts, self.classes_.tolist())

    def _chain_gradient(self, chain: Chain, counts: Expectations) -> dict[str, Floats]:
        return table_gradient(chain, counts, stationary=False)
