"""What a fitted `HMM` says of sequences: scores, states, forecasts and samples."""

from copy import copy
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from dialstat import kernels
from dialstat._core.arrays import Floats, Indices
from dialstat._core.checks import choice, count, generator
from dialstat._core.sequences import Sequences
from dialstat._core.tables import is_dask
from dialstat.hmm._sampling import sample_path
from dialstat.hmm.estimators._training import Trainable
from dialstat.hmm.prediction._forecast import Forecast, states_ahead, stationary
from dialstat.hmm.prediction._scenarios import (
    by_step,
    for_steps,
    probabilities,
    sample_moved_path,
    scenario,
)

ALGORITHMS = "viterbi", "map"


class StateInference(Trainable):
    algorithm: str

    # With routing on, a Pipeline's score passes sample_weight even when that is None.
    __metadata_request__score: ClassVar[dict[str, Any]] = {"sample_weight": None}

    def score(self, X: Any, y: Any = None, *, lengths: ArrayLike | None = None) -> float:
        """Score the sequences.

        Parameters
        ----------
        X, y, lengths : table or array, and sequence of int
            As in `fit`.

        Returns
        -------
        float
            The sum of their log-likelihoods. A category that the model lacks has probability 1e-9.
        """
        lengths = y if lengths is None else lengths
        if is_dask(X):
            return sum(self._partitions(X, lengths).results(self.score))
        return self._log_likelihood(X, lengths)

    def score_samples(self, X: Any, lengths: ArrayLike | None = None) -> tuple[float, Floats]:
        """Score the sequences, and find the states' probabilities.

        Parameters
        ----------
        X, lengths : table or array, and sequence of int
            As in `fit`.

        Returns
        -------
        tuple
            The results of `score` and `predict_proba`.
        """
        if is_dask(X):
            return self.score(X, lengths), self.predict_proba(X, lengths)
        found, (_, sequences, log_unseen, _) = self._run(kernels.forward_backward, X, lengths)
        return float(found.log_likelihood.sum()) + log_unseen, sequences.scatter(found.states)

    def predict_proba(self, X: Any, lengths: ArrayLike | None = None) -> Floats:
        """Find each state's probability at each row, given the row's whole sequence.

        Parameters
        ----------
        X, lengths : table or array, and sequence of int
            As in `fit`.

        Returns
        -------
        (T, K) array
            In the order of the rows of X.
        """
        if is_dask(X):
            return self._partitions(X, lengths).array(copy(self).predict_proba)
        return self.score_samples(X, lengths)[1]

    def decode(
        self, X: Any, lengths: ArrayLike | None = None, algorithm: str | None = None
    ) -> tuple[float, Indices]:
        """Find the likeliest states, and how likely they are.

        Parameters
        ----------
        X, lengths : table or array, and sequence of int
            As in `fit`.
        algorithm : {"viterbi", "map"}, optional
            The likeliest path, or each row's likeliest state. By default the model's own.

        Returns
        -------
        score : float
            The path's log-probability; for "map", the sum of the states' probabilities.
        states : (T,) array
            In the order of the rows of X.
        """
        if is_dask(X):
            table = self._partitions(X, lengths)
            decode = partial(copy(self).decode, algorithm=algorithm)
            return sum(table.results(lambda x: decode(x)[0])), table.array(lambda x: decode(x)[1])
        if choice("algorithm", algorithm or self.algorithm, *ALGORITHMS) == "map":
            beliefs = self.predict_proba(X, lengths)
            return float(beliefs.max(axis=1).sum()), beliefs.argmax(axis=1)
        path, (_, sequences, log_unseen, _) = self._run(kernels.viterbi, X, lengths)
        states = sequences.scatter(path.states.astype(np.intp))
        return float(np.add.reduce(path.log_probability)) + log_unseen, states

    def predict(self, X: Any, lengths: ArrayLike | None = None) -> Indices:
        """Find the likeliest path through the states, or what `algorithm` asks for.

        Parameters
        ----------
        X, lengths : table or array, and sequence of int
            As in `fit`.

        Returns
        -------
        (T,) array
            Each row's state.
        """
        if is_dask(X):
            return self._partitions(X, lengths).array(copy(self).predict)
        return self.decode(X, lengths)[1]

    def forecast(
        self,
        X: Any,
        horizon: int | None = None,
        lengths: ArrayLike | None = None,
        *,
        covariates: Any = None,
    ) -> Forecast:
        """Forecast the steps that follow each sequence.

        Parameters
        ----------
        X : table or (T, D) array
            The sequences so far.
        horizon : int, optional
            The number of steps: by default 1, or as many as `covariates` has rows for.
        lengths : sequence of int, optional
            As in `fit`.
        covariates : table or dict, optional
            Their values at those steps, if the model has any: a row a step, or one row for all.
            With the column `sequence`, each sequence has rows of its own.

        Returns
        -------
        Forecast
            The states' probabilities and the columns' expected values.
        """
        beliefs, sequences = self._last_beliefs(X, lengths)
        terms = None
        if (table := scenario(self._covariates(), covariates)) is not None:
            terms = by_step(self._covariates_, table, self, sequences.index, horizon)
        steps = horizon if horizon is not None else 1 if terms is None else terms.shape[1]
        states = states_ahead(self._model().chain, beliefs, sequences.index, steps, terms)
        return Forecast(states, states @ self.state_means())

    def sample(
        self,
        n_samples: int | None = None,
        random_state: Any = None,
        *,
        history: Any = None,
        covariates: Any = None,
    ) -> tuple[Any, Indices]:
        """Draw one sequence.

        Parameters
        ----------
        n_samples : int, optional
            Its length: by default 1, or as many as `covariates` has rows.
        random_state : int or Generator, optional
            By default the model's own.
        history : table or array, optional
            The rows of one sequence, which the sample continues.
        covariates : table or dict, optional
            Their values, if the model has any: a row a step, or one row for all.

        Returns
        -------
        rows : DataFrame or array
            A DataFrame if the model was fitted on a table, unless `emissions` is "gaussian".
            With covariates, a DataFrame that has their columns too.
        states : (n_samples,) array
            Each row's state.
        """
        self._model()
        table, before = scenario(self._covariates(), covariates), None
        n_samples = (1 if table is None else len(table)) if n_samples is None else n_samples
        model, rng = self._sampler(n_samples, random_state)
        if history is not None:
            named = self.sequence is not None and self.sequence in getattr(history, "columns", ())
            beliefs, _ = self._last_beliefs(history, None if named else [len(history)])
            if len(beliefs) > 1:
                raise ValueError(f"history must be one sequence, but holds {len(beliefs)}")
            before = beliefs[0]
        if table is None:
            start, steps = model.chain.start, model.chain.transitions
            start = start if before is None else before @ steps
            states = sample_path(start, steps, None, np.array([n_samples]), rng)
            return self._sampled_rows(model, states, rng), states
        table = for_steps(table, n_samples)[self._covariates_.names]
        terms = self._covariates_.encode(table, np.arange(int(before is None)))
        states = sample_moved_path(model.chain, terms, before, rng)
        rows = model.columns.decode(model.family.sample(model.emissions, states, rng))
        return pd.concat([rows, table], axis=1), states

    def transition_probabilities(self, covariates: Any) -> Floats:
        """Find the transition matrices at given values of the covariates.

        Parameters
        ----------
        covariates : table or dict
            A row for each case, with a column for each covariate.

        Returns
        -------
        (cases, K, K) array
            The probability of moving from each state to each.
        """
        chain = self._model().chain
        if (table := scenario(self._covariates(), covariates)) is None:
            raise ValueError("this model has no covariates: its transitions are in transmat_")
        return probabilities(chain, self._covariates_.encode(table))[:, :-1]

    def sample_paths(
        self, X: Any, n_paths: int = 1, lengths: ArrayLike | None = None, random_state: Any = None
    ) -> Indices:
        """Draw whole paths of states from their posterior, given the rows.

        Parameters
        ----------
        X : table or (T, D) array
            As in `fit`.
        n_paths : int
            The number of draws.
        lengths : sequence of int, optional
            As in `fit`.
        random_state : int or Generator, optional
            By default the model's own.

        Returns
        -------
        (n_paths, T) array
            Each row's state in each draw.
        """
        rng = generator(self.random_state if random_state is None else random_state, "random_state")
        draws = count("n_paths", n_paths)
        paths, rows = self._run(kernels.sample_paths, X, lengths, draws=draws, rng=rng)
        return rows.sequences.scatter(paths.T).T.astype(np.intp)

    def get_stationary_distribution(self) -> Floats:
        """Find each state's share of a long sequence.

        Returns
        -------
        (K,) array
            Where the shares depend on the start, their mean. With covariates, those of the
            average transitions.
        """
        return stationary(self._model().chain)

    def _last_beliefs(self, X: Any, lengths: ArrayLike | None) -> tuple[Floats, Sequences]:
        found, (_, sequences, *_) = self._run(kernels.forward, X, lengths)
        return found.states[np.cumsum(sequences.lengths) - 1], sequences
