"""The ordinary hidden Markov model, with a family of emissions for each column."""

from collections.abc import Hashable, Mapping
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from dialstat import kernels
from dialstat._core.arrays import Floats, Indices
from dialstat._core.checks import choice, count, finite, generator, limit_cells, shaped
from dialstat._core.sequences import Sequences
from dialstat._core.tables import is_dask
from dialstat.hmm._base import EVERYTHING, MAX_STATES, BaseHMM
from dialstat.hmm._em import ChainPrior, Observations, Run
from dialstat.hmm._partitions import observations
from dialstat.hmm._sampling import sample_path
from dialstat.hmm._topology import Topology


@dataclass(frozen=True, eq=False)
class Forecast:
    """What is expected after the end of each sequence. Rows are (sequence, step), from step 1.

    Attributes
    ----------
    states : DataFrame
        Each state's probability.
    values : DataFrame
        Each column's expected value, and each category's probability.
    """

    states: pd.DataFrame
    values: pd.DataFrame

    def to_frame(self) -> pd.DataFrame:
        return pd.concat([self.states.add_prefix("state "), self.values], axis=1)

    def __repr__(self) -> str:
        return repr(self.to_frame())

    def _repr_html_(self) -> str:
        return self.to_frame()._repr_html_()


class HMM(BaseHMM):
    """A hidden Markov model for columns of numbers, counts, flags and categories.

    Given the state, the columns of different families are independent. A missing value is
    marginalised out.

    Parameters
    ----------
    n_components : int
        The number of hidden states, K.
    emissions : str or {column: str}
        "gaussian", "student", "categorical", "poisson" or "zero_inflated_poisson". "auto", which
        also serves for any column that a mapping leaves out, goes by dtype: text, categories,
        booleans and integers that are all 0 or 1 are categorical, other integers from 0 up are
        Poisson, and the rest are Gaussian.
    n_mix : int
        Gaussians in each state's mixture, M.
    covariance_type : {"diag", "spherical", "full", "tied", "shared"}
        "tied" is one matrix for each state's components, and "shared" one for the whole model.
    min_covar : float
        The least variance, as a share of each column's own squared spread.
    dof : float
        The degrees of freedom of Student's t.
    min_sequences : int
        A category must occur in so many sequences, or in a quarter of them, or it counts as
        missing. So a saved model holds no one person's details.
    topology : "left-to-right" or (K, K) flags, optional
        The transitions that may occur. Left to right, a sequence starts in state 0 and each
        state either stays or moves to the next.
    start_prior, transition_prior : float, or (K,) and (K, K)
        Pseudo-counts for each entry.
    covariance_prior, discrete_prior : float
        Pseudo-rows in each state, which draw it toward the pooled covariance, and toward the
        overall shares of the categories and means of the counts.
    params : str
        What a warm start learns: the start (s), transitions (t), means (m), covariances (c),
        mixture weights (w), categories' probabilities (e) and rates (l). The rest stay fixed.
    init : {"auto", "kmeans", "windows", "slices", "quantiles", "dynamics", "random"}
        "auto" races the others, and then repairs the winner by merging and splitting states.
    n_iter : int
        The most Baum-Welch steps from one start.
    tol : float or None
        Stop when a step gains less log-likelihood. None runs exactly `n_iter` steps.
    n_init : int
        Multiplies the search's effort; with a named `init`, the number of such starts.
    warm_start : bool
        Continue from the present parameters, in one plain run. Their zeros stay zero.
    sequence : hashable, optional
        The column or index level of a table that marks the sequences.
    random_state : int or Generator, optional
    n_threads : int, optional
        By default OMP_NUM_THREADS, or every core. Results do not depend on it.

    Attributes
    ----------
    startprob_, transmat_ : (K,) and (K, K)
    emissions_, categories_ : each column's family, and each categorical column's values
    weights_, means_, covars_ : of the Gaussian columns, as in `GMMHMM`
    locations_, scales_ : (K, D) centres and squared scales, or scale matrices, of Student's t
    emissionprob_ : (K, categories), one categorical column's after another's
    lambdas_ : (K, D) Poisson rates
    inflated_lambdas_, zero_inflation_ : (K, D) rates, and probabilities of an extra zero
    history_ : the log-likelihood plus any log prior, at the start of each of the winner's steps
    converged_ : bool

    Examples
    --------
    >>> frame = pd.DataFrame({"retries": [0, 1, 0, 0, 6, 8, 7, 9], "act": list("aaaabbbb")})
    >>> model = HMM(2, random_state=0).fit(frame)
    >>> model.emissions_
    {'retries': 'poisson', 'act': 'categorical'}
    >>> np.flatnonzero(np.diff(model.predict(frame)))
    array([3])
    """

    # With routing on, a Pipeline's score passes sample_weight even when that is None.
    __metadata_request__score: ClassVar[dict[str, Any]] = {"sample_weight": None}

    def __init__(
        self,
        n_components: int = 1,
        emissions: str | Mapping[Any, str] = "auto",
        *,
        n_mix: int = 1,
        covariance_type: str = "diag",
        min_covar: float = 1e-6,
        dof: float = 4.0,
        min_sequences: int = 5,
        topology: str | ArrayLike | None = None,
        start_prior: ArrayLike = 0.0,
        transition_prior: ArrayLike = 0.0,
        covariance_prior: float = 0.0,
        discrete_prior: float = 0.0,
        params: str = EVERYTHING,
        init: str = "auto",
        n_iter: int = 100,
        tol: float | None = 1e-2,
        n_init: int = 1,
        warm_start: bool = False,
        sequence: Hashable | None = None,
        random_state: Any = None,
        n_threads: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.emissions = emissions
        self.n_mix = n_mix
        self.covariance_type = covariance_type
        self.min_covar = min_covar
        self.dof = dof
        self.min_sequences = min_sequences
        self.topology = topology
        self.start_prior = start_prior
        self.transition_prior = transition_prior
        self.covariance_prior = covariance_prior
        self.discrete_prior = discrete_prior
        self.params = params
        self.init = init
        self.n_iter = n_iter
        self.tol = tol
        self.n_init = n_init
        self.warm_start = warm_start
        self.sequence = sequence
        self.random_state = random_state
        self.n_threads = n_threads

    def fit(self, X: Any, lengths: ArrayLike | None = None, *, sequence_weight: Any = None) -> Self:
        """Fit by Baum-Welch. The second argument is `lengths`, as in hmmlearn: there is no y.

        Parameters
        ----------
        X : table or (T, D) array
        lengths : sequence of int, optional
            Of the sequences, laid end to end, unless `sequence` names a column.
        sequence_weight : array_like, optional
            How many times each sequence counts: in order of first appearance, or as a Series
            indexed by the values of the column `sequence`.

        Returns
        -------
        self
        """
        return self._all_or_nothing(self._fit, X, lengths, sequence_weight)

    def _fit(self, X: Any, lengths: ArrayLike | None, weights: Any) -> None:
        if is_dask(X):
            data = observations(self, self._training_partitions(X, lengths), None, weights)
        else:
            data = self._observations(*self._rows(X, lengths, fitting=True), None, weights)
        self._fit_rows(data)

    def _fit_rows(self, data: Observations) -> None:
        n = count("n_components", self.n_components, 1, MAX_STATES)
        prior = ChainPrior(
            _pseudo_counts("start_prior", self.start_prior, (n,)),
            _pseudo_counts("transition_prior", self.transition_prior, (n, n)),
        )
        structure = Topology(n, self.topology, prior)
        run = self._train(
            data,
            structure,
            lambda given: Run(self._chain(), given, prior),
            self.init,
            self.n_iter,
            self.tol,
        )
        self.startprob_, self.transmat_ = run.chain.start[0], run.chain.transitions[0]

    def score(self, X: Any, lengths: ArrayLike | None = None) -> float:
        """The log-likelihood of all the sequences."""
        if is_dask(X):
            return sum(self._partitions(X, lengths).results(self.score))
        return float(self._run(kernels.log_likelihood, X, lengths)[0].sum())

    def score_samples(self, X: Any, lengths: ArrayLike | None = None) -> tuple[float, Floats]:
        """The log-likelihood, and `predict_proba`."""
        if is_dask(X):
            return self.score(X, lengths), self.predict_proba(X, lengths)
        found, sequences = self._run(kernels.forward_backward, X, lengths)
        return float(found.log_likelihood.sum()), sequences.scatter(found.states)

    def predict_proba(self, X: Any, lengths: ArrayLike | None = None) -> Floats:
        """The probability of each state at each row, given the row's whole sequence."""
        if is_dask(X):
            return self._partitions(X, lengths).array(copy(self).predict_proba)
        return self.score_samples(X, lengths)[1]

    def decode(
        self, X: Any, lengths: ArrayLike | None = None, algorithm: str = "viterbi"
    ) -> tuple[float, Indices]:
        """The likeliest path's log-probability, and its states.

        With `algorithm="map"`, each row's likeliest state and the sum of their probabilities.
        """
        if is_dask(X):
            table = self._partitions(X, lengths)
            decode = partial(copy(self).decode, algorithm=algorithm)
            return sum(table.results(lambda x: decode(x)[0])), table.array(lambda x: decode(x)[1])
        if choice("algorithm", algorithm, "viterbi", "map") == "map":
            beliefs = self.predict_proba(X, lengths)
            return float(beliefs.max(axis=1).sum()), beliefs.argmax(axis=1)
        path, sequences = self._run(kernels.viterbi, X, lengths)
        return float(path.log_probability.sum()), sequences.scatter(path.states.astype(np.intp))

    def predict(self, X: Any, lengths: ArrayLike | None = None) -> Indices:
        """The states of the likeliest path."""
        if is_dask(X):
            return self._partitions(X, lengths).array(copy(self).predict)
        return self.decode(X, lengths)[1]

    def forecast(self, X: Any, horizon: int = 1, lengths: ArrayLike | None = None) -> Forecast:
        """Forecast the steps that follow each sequence.

        Parameters
        ----------
        X, lengths : the sequences so far, as in `fit`
        horizon : int
            The number of steps.

        Returns
        -------
        Forecast
        """
        beliefs, sequences = self._last_beliefs(X, lengths)
        limit_cells("the forecast", count("horizon", horizon) * beliefs.size)
        ahead, steps = np.empty((len(beliefs), horizon, beliefs.shape[1])), self._model().chain
        for step in range(horizon):
            ahead[:, step] = beliefs = beliefs @ steps.transitions[0]
        index = pd.MultiIndex.from_product(
            [sequences.index, range(1, horizon + 1)], names=[sequences.index.name, "step"]
        )
        states = pd.DataFrame(ahead.reshape(len(index), -1), index)
        return Forecast(states, states @ self.state_means())

    def sample(
        self, n_samples: int = 1, random_state: Any = None, *, history: Any = None
    ) -> tuple[Any, Indices]:
        """Draw one sequence.

        Parameters
        ----------
        n_samples : int
        random_state : int or Generator, optional
        history : table or array, optional
            The rows of one sequence, which the sample continues.

        Returns
        -------
        rows : DataFrame if the model was fitted on a table, unless `emissions` is "gaussian"
        states : (n_samples,)
        """
        model, rng = self._sampler(n_samples, random_state)
        start, steps = model.chain.start, model.chain.transitions
        if history is not None:
            named = self.sequence is not None and self.sequence in getattr(history, "columns", ())
            beliefs, _ = self._last_beliefs(history, None if named else [len(history)])
            if len(beliefs) > 1:
                raise ValueError(f"history must be one sequence, but holds {len(beliefs)}")
            start = beliefs @ steps[0]
        states = sample_path(start, steps, None, np.array([n_samples]), rng)
        return self._sampled_rows(model, states, rng), states

    def sample_paths(
        self, X: Any, n_paths: int = 1, lengths: ArrayLike | None = None, random_state: Any = None
    ) -> Indices:
        """Draw whole paths of states from their posterior, given the rows.

        Parameters
        ----------
        X, lengths : as in `fit`
        n_paths : int
        random_state : int or Generator, optional

        Returns
        -------
        (n_paths, T) states
        """
        rng = generator(self.random_state if random_state is None else random_state, "random_state")
        draws = count("n_paths", n_paths)
        paths, sequences = self._run(kernels.sample_paths, X, lengths, draws=draws, rng=rng)
        return sequences.scatter(paths.T).T.astype(np.intp)

    def get_stationary_distribution(self) -> Floats:
        """Each state's share of a long sequence. Where that depends on the start, its mean."""
        chain = self._model().chain
        power = (chain.transitions[0] + np.eye(chain.n_states)) / 2  # staying removes any period
        for _ in range(50):
            power = power @ power
            power /= power.sum(axis=1, keepdims=True)
        return chain.start[0] @ power

    def aic(self, X: Any, lengths: ArrayLike | None = None) -> float:
        """Akaike's information criterion. What is fixed, or zero, is no parameter."""
        return 2 * self._n_parameters() - 2 * self.score(X, lengths)

    def bic(self, X: Any, lengths: ArrayLike | None = None) -> float:
        """The Bayesian information criterion, with rows as the sample size."""
        n_rows = len(X if is_dask(X) else self._rows(X, lengths)[0])
        return float(np.log(n_rows) * self._n_parameters() - 2 * self.score(X, lengths))

    def _n_parameters(self) -> int:
        chain, emissions, family, _ = self._model()
        start = (np.count_nonzero(chain.start) - 1) * ("s" in self.params)
        steps = (np.count_nonzero(chain.transitions) - chain.n_states) * ("t" in self.params)
        return int(start + steps) + family.n_parameters(emissions)

    def _last_beliefs(self, X: Any, lengths: ArrayLike | None) -> tuple[Floats, Sequences]:
        found, sequences = self._run(kernels.forward, X, lengths)
        return found.states[np.cumsum(sequences.lengths) - 1], sequences


def _pseudo_counts(name: str, value: Any, shape: tuple[int, ...]) -> Floats | None:
    if type(value) is float and value == 0:
        return None
    counts = finite(name, value, least=0, most=1e30)
    if counts.ndim:
        shaped(name, counts, shape)
    return counts
