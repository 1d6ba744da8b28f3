"""The hidden Markov model whose columns are all Gaussian."""

from collections.abc import Hashable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from dialstat._core.checks import numbers, shaped
from dialstat.hmm.data._columns import Columns
from dialstat.hmm.emissions import covariance_type
from dialstat.hmm.estimators._base import EVERYTHING
from dialstat.hmm.estimators._hmm import HMM


class GMMHMM(HMM):
    """`HMM` with Gaussian-mixture emissions for every column, under hmmlearn's names.

    Parameters
    ----------
    n_components, n_mix : int
        The number of hidden states, K, and of Gaussians in each state's mixture, M.
    covariance_type : {"diag", "spherical", "full", "tied", "shared"}
        "tied" is one matrix for each state's components, and "shared" one for the whole model.
    covariates, stationary : optional
        What moves the start and the transitions, as in `HMM`.
    min_covar, min_sequences, topology, start_prior, transition_prior, covariance_prior : optional
        The model's constraints and priors, as in `HMM`.
    params, init, n_iter, tol, n_init, algorithm, warm_start : optional
        The settings of the fit and of `predict`, as in `HMM`.
    sequence, order, random_state, n_threads : optional
        As in `HMM`.

    Attributes
    ----------
    weights_, means_ : (K, M) and (K, M, D) arrays
        Of each state's components.
    covars_ : array
        (K, M, D) diag, (K, M) spherical, (K, M, D, D) full, (K, D, D) tied or (D, D) shared.
    startprob_, transmat_, history_, converged_ : see `HMM`
        The chain, and the course of the fit.

    Examples
    --------
    >>> X = np.repeat([[0.0], [5.0]], 50, axis=0) + np.random.default_rng(0).normal(size=(100, 1))
    >>> states = GMMHMM(2, random_state=0).fit(X).predict(X)
    >>> np.flatnonzero(np.diff(states))
    array([49])
    """

    emissions, dof, discrete_prior = "gaussian", 4.0, 0.0

    def __init__(
        self,
        n_components: int = 1,
        n_mix: int = 1,
        covariance_type: str = "diag",
        *,
        covariates: Hashable | Sequence[Hashable] | None = None,
        stationary: bool = False,
        min_covar: float = 1e-6,
        min_sequences: int = 5,
        topology: str | ArrayLike | None = None,
        start_prior: ArrayLike = 0.0,
        transition_prior: ArrayLike = 0.0,
        covariance_prior: float = 0.0,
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
        self.covariates = covariates
        self.stationary = stationary
        self.n_mix = n_mix
        self.covariance_type = covariance_type
        self.min_covar = min_covar
        self.min_sequences = min_sequences
        self.topology = topology
        self.start_prior = start_prior
        self.transition_prior = transition_prior
        self.covariance_prior = covariance_prior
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

    @classmethod
    def from_parameters(
        cls,
        startprob: ArrayLike,
        transmat: ArrayLike,
        weights: ArrayLike,
        means: ArrayLike,
        covars: ArrayLike,
        **options: Any,
    ) -> Self:
        """Make a model with these parameters.

        Parameters
        ----------
        startprob, transmat : (K,) and (K, K) array_like
            The probabilities of the first state, and of each state after each.
        weights, means : (K, M) and (K, M, D) array_like
            Of each state's components.
        covars : array_like
            (K, M, D) or (K, M, D, D), or as `covars_` is for a `covariance_type` given.
        **options
            Further arguments of `GMMHMM`.

        Returns
        -------
        GMMHMM
            Its `fit` continues from these parameters, unless `warm_start=False`.
        """
        centres, spreads = numbers("means", means, 3).copy(), numbers("covars", covars).copy()
        defaults: dict[str, Any] = {
            "n_components": centres.shape[0],
            "n_mix": centres.shape[1],
            "covariance_type": "full" if spreads.ndim == 4 else "diag",
            "warm_start": True,
        }
        model = cls(**defaults | options)
        kind = covariance_type(model.covariance_type)
        if kind.tied_axes and spreads.shape == kind.shape(centres.shape):
            repeated = kind.expand(kind.compact(spreads), centres.shape)
            spreads = kind.compact(spreads) if np.array_equal(spreads, repeated) else spreads
        model.startprob_ = numbers("startprob", startprob, 1).copy()
        model.transmat_ = numbers("transmat", transmat, 2).copy()
        model.weights_ = numbers("weights", weights, 2).copy()
        model.means_, model.covars_ = centres, spreads
        model._set_columns(Columns.plain("gaussian", centres.shape[2]))
        shaped("startprob", model.startprob_, centres.shape[:1])
        model._model()  # refuse bad parameters now
        return model
