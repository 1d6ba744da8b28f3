"""The ordinary hidden Markov model, with a family of emissions for each column."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from dialstat._core.arrays import Floats
from dialstat._core.checks import choice, count, finite, shaped
from dialstat._core.tables import is_dask
from dialstat.hmm._parameters import Parameter
from dialstat.hmm.chains._logits import CovariateChain, log_odds
from dialstat.hmm.chains._plain import PlainChain
from dialstat.hmm.chains._stationary import StationaryChain, from_stationary
from dialstat.hmm.data._dask import observations
from dialstat.hmm.data._observations import Observations
from dialstat.hmm.estimators._base import EVERYTHING, MAX_STATES
from dialstat.hmm.estimators._inference import ALGORITHMS, StateInference
from dialstat.hmm.fitting._baum_welch import ChainPrior, Run
from dialstat.hmm.summary._chain import (
    logit_gradient,
    logit_parameters,
    table_gradient,
    table_parameters,
)
from dialstat.hmm.summary._errors import Summary
from dialstat.kernels import Chain, Emissions, Expectations
from dialstat.kernels.hmm import LogitChain


class HMM(StateInference):
    """A hidden Markov model for columns of numbers, counts, flags and categories.

    Given the state, the columns of different families are independent. A missing value is
    marginalised out. The states are numbered by their mean in the first column, lowest first.

    Parameters
    ----------
    n_components : int
        The number of hidden states, K.
    emissions : str or {column: str}
        "gaussian", "student", "categorical", "poisson", "negative_binomial" or
        "zero_inflated_poisson". "auto", which also serves for any column that a mapping leaves
        out, goes by the values. Words, categories and flags are categorical. Other whole numbers
        from 0 up are Poisson, negative binomial or Gaussian, whichever fits best within the
        states. The rest are Gaussian.
    covariates : column name or list of them, optional
        Numbers or categories that move the start and the transitions, by multinomial logits. A
        row's covariates act on the step into that row. They are no emissions. For an array, give
        the columns' places.
    stationary : bool
        Whether sequences start in the stationary distribution of the transitions.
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
        missing. To be saved, a state needs as many, and so many rows. So a saved model holds no
        one person's details.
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
        mixture weights (w), categories' probabilities (e) and the counts' parameters (l). The
        rest stay fixed.
    init : {"auto", "kmeans", "windows", "slices", "quantiles", "dynamics", "classes", "random"}
        "auto" races the others, and then repairs the winner by merging and splitting states.
    n_iter : int
        The most Baum-Welch steps from one start.
    tol : float or None
        Stop when a step gains less log-likelihood. None runs exactly `n_iter` steps.
    n_init : int
        Multiplies the search's effort; with a named `init`, the number of such starts.
    algorithm : {"viterbi", "map"}
        What `predict` finds: the likeliest path, or each row's likeliest state.
    warm_start : bool
        Continue from the present parameters, in one plain run. Their zeros stay zero.
    sequence : hashable, optional
        The column or index level of a table that marks the sequences.
    order : hashable or False, optional
        The column that orders a sequence's rows, which is then no feature. By default they keep
        their order unless a column of turns or times falls. False keeps it regardless.
    random_state : int or Generator, optional
        Seeds the search, and the samples.
    n_threads : int, optional
        By default OMP_NUM_THREADS, or every core. Results do not depend on it.

    Attributes
    ----------
    startprob_, transmat_ : (K,) and (K, K) arrays
        The probabilities of the first state, and of each state after each. With covariates, their
        averages over the training rows.
    start_coef_, transition_coef_ : (K, terms) and (K, K, terms) arrays
        With covariates, the log odds of each first state against state 0, and of each move
        against staying.
    terms_ : list of str
        What those coefficients belong to: the intercept, numbers, and categories but the first.
    weights_, means_, covars_ : arrays
        Of the Gaussian columns, as in `GMMHMM`.
    locations_, scales_ : (K, D) arrays
        The centres and the squared scales, or scale matrices, of Student's t.
    emissionprob_ : (K, categories) array
        One categorical column's probabilities after another's.
    lambdas_, inflated_lambdas_, zero_inflation_ : (K, D) arrays
        Poisson rates; and with zero inflation, the rates and the chances of an extra zero.
    count_means_, count_sizes_ : (K, D) arrays
        Of the negative binomials, whose variance is mean + mean² / size.
    history_ : list of float
        The log-likelihood plus any log prior, at the start of each of the winner's steps.
    converged_ : bool
        Whether the last step gained less than `tol`.

    Examples
    --------
    >>> frame = pd.DataFrame({"retries": [0, 1, 0, 0, 6, 8, 7, 9], "act": list("aaaabbbb")})
    >>> model = HMM(2, random_state=0).fit(frame)
    >>> model.emissions_
    {'retries': 'poisson', 'act': 'categorical'}
    >>> np.flatnonzero(np.diff(model.predict(frame)))
    array([3])
    """

    def __init__(
        self,
        n_components: int = 1,
        emissions: str | Mapping[Any, str] = "auto",
        *,
        covariates: Hashable | Sequence[Hashable] | None = None,
        stationary: bool = False,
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
        algorithm: str = "viterbi",
        warm_start: bool = False,
        sequence: Hashable | None = None,
        order: Hashable | None = None,
        random_state: Any = None,
        n_threads: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.emissions = emissions
        self.covariates = covariates
        self.stationary = stationary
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
        self.algorithm = algorithm
        self.warm_start = warm_start
        self.sequence = sequence
        self.order = order
        self.random_state = random_state
        self.n_threads = n_threads

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        lengths: ArrayLike | None = None,
        sequence_weight: Any = None,
    ) -> Self:
        """Fit by Baum-Welch.

        Parameters
        ----------
        X : table or (T, D) array
            A row a step. A table may be a Dask DataFrame, here and in scoring and predicting.
        y : sequence of int, optional
            There are no labels. As in hmmlearn, a second argument is `lengths`, unless that is
            given by name, as a Pipeline gives it.
        lengths : sequence of int, optional
            Of the sequences, laid end to end, unless `sequence` names a column.
        sequence_weight : array_like, optional
            How many times each sequence counts: in order of first appearance, or as a Series
            indexed by the values of the column `sequence`.

        Returns
        -------
        self
            The fitted model.
        """
        return self._all_or_nothing(
            self._fit, X, y if lengths is None else lengths, sequence_weight
        )

    def _fit(self, X: Any, lengths: ArrayLike | None, weights: Any) -> None:
        choice("algorithm", self.algorithm, *ALGORITHMS)
        if is_dask(X):
            data = observations(self, self._training_partitions(X, lengths), None, weights)
        else:
            data = self._observations(self._training_rows(X, lengths), None, weights)
        self._fit_rows(data)

    def _fit_rows(self, data: Observations) -> None:
        n = count("n_components", self.n_components, 1, MAX_STATES)
        prior = ChainPrior(
            _pseudo_counts("start_prior", self.start_prior, (n,)),
            _pseudo_counts("transition_prior", self.transition_prior, (n, n)),
        )
        structure, covariates = PlainChain(n, self.topology, prior), self._covariates()
        if self.stationary not in (True, False):
            raise ValueError(f"stationary must be True or False, got {self.stationary!r}")
        if covariates is not None and self.stationary:
            raise ValueError("with covariates the transitions vary, so stationary must be False")
        if covariates is not None:
            structure = CovariateChain(structure, covariates.moves_start)
        elif self.stationary:
            structure = StationaryChain(structure)

        def resumed(emissions: Emissions) -> Run:
            return Run(structure.converted(self._chain()), emissions, structure.prior)

        run, _ = self._train(data, structure, resumed, self.init, self.n_iter, self.tol)
        self.startprob_, self.transmat_ = run.chain.start[0], run.chain.transitions[0]
        if covariates is not None and isinstance(run.chain, LogitChain):
            odds = covariates.in_user_units(log_odds(run.chain))
            self.start_coef_, self.transition_coef_ = odds[-1], odds[:-1]

    @property
    def covariates_(self) -> dict[Hashable, list[Any] | None]:
        """Each covariate's categories, or None for a number."""
        fitted = self._model().covariates
        return {} if fitted is None else dict(zip(fitted.names, fitted.categories, strict=True))

    @property
    def terms_(self) -> list[str]:
        """What the last axis of the coefficients stands for."""
        return ["intercept", *self._covariates_.terms]

    def summary(
        self,
        X: Any = None,
        lengths: ArrayLike | None = None,
        *,
        sequence_weight: Any = None,
        level: float = 0.95,
    ) -> Summary:
        """List the parameters, with standard errors from the observed information.

        Parameters
        ----------
        X, lengths, sequence_weight : optional
            As they were given to `fit`. Only a model that was loaded or copied needs them.
        level : float
            Of the intervals.

        Returns
        -------
        Summary
            A row a parameter. One that lies on a boundary has a note in place of an interval.

        Examples
        --------
        >>> counts = np.random.default_rng(0).poisson(np.repeat([2, 20, 2, 20], 50))[:, None]
        >>> table = HMM(2, "poisson", random_state=0).fit(counts).summary().to_frame()
        >>> table.loc["rate", "standard_error"].round(2).tolist()
        [0.15, 0.45]
        """
        if X is None:
            return self._summary(self._training_data(), level)
        self._model()
        if is_dask(X):
            data = observations(self, self._partitions(X, lengths), None, sequence_weight)
        else:
            data = self._observations(self._rows(X, lengths), None, sequence_weight)
        return self._summary(data, level)

    def _chain(self, attributes: Mapping[str, Any] | None = None) -> Chain:
        chain = super()._chain(attributes)
        return from_stationary(chain.transitions[0]) if self.stationary and attributes else chain

    def _chain_parameters(self, chain: Chain, counts: Expectations) -> Iterator[Parameter]:
        if (covariates := self._covariates()) is not None:
            return logit_parameters(chain, counts, covariates)
        return (
            x for x in table_parameters(chain, counts) if not self.stationary or x.letter != "s"
        )

    def _chain_gradient(self, chain: Chain, counts: Expectations) -> dict[str, Floats]:
        if (covariates := self._covariates()) is not None:
            return logit_gradient(counts, covariates)
        return table_gradient(chain, counts, self.stationary)

    def aic(self, X: Any, lengths: ArrayLike | None = None) -> float:
        """Compute Akaike's information criterion. What is fixed, or zero, is no parameter.

        Parameters
        ----------
        X, lengths : table or array, and sequence of int
            As in `fit`.

        Returns
        -------
        float
            Lower is better.
        """
        return 2 * self._n_parameters() - 2 * self.score(X, lengths)

    def bic(self, X: Any, lengths: ArrayLike | None = None) -> float:
        """Compute the Bayesian information criterion, with rows as the sample size.

        Parameters
        ----------
        X, lengths : table or array, and sequence of int
            As in `fit`.

        Returns
        -------
        float
            Lower is better.
        """
        n_rows = len(X if is_dask(X) else self._rows(X, lengths).X)
        return float(np.log(n_rows) * self._n_parameters() - 2 * self.score(X, lengths))

    def _n_parameters(self) -> int:
        chain, emissions, family, _, covariates = self._model()
        start = (np.count_nonzero(chain.start) - 1) * ("s" in self.params)
        steps = (np.count_nonzero(chain.transitions) - chain.n_states) * ("t" in self.params)
        if covariates is not None:
            start, steps = start * (1 + covariates.moves_start.sum()), steps * len(self.terms_)
        return int(start * (not self.stationary) + steps) + family.n_parameters(emissions)


def _pseudo_counts(name: str, value: Any, shape: tuple[int, ...]) -> Floats | None:
    if type(value) is float and value == 0:
        return None
    counts = finite(name, value, least=0, most=1e30)
    if counts.ndim:
        shaped(name, counts, shape)
    return counts
