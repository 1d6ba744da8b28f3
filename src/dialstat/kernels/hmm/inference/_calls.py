"""Inference in hidden Markov models whose start and transitions depend on a label."""

from collections.abc import Callable
from inspect import cleandoc
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from dialstat._core.arrays import Codes, Floats, Seed
from dialstat._core.checks import count, generator, limit_cells
from dialstat.kernels.hmm._arrays import normalised
from dialstat.kernels.hmm._results import (
    Expectations,
    Filtered,
    LabelBeliefs,
    LogitExpectations,
    Messages,
    Path,
    Smoothed,
)
from dialstat.kernels.hmm.emissions._base import Emissions
from dialstat.kernels.hmm.inference._chain import Chain
from dialstat.kernels.hmm.inference._logits import LogitChain
from dialstat.kernels.hmm.inference._paths import sample_backward
from dialstat.kernels.hmm.inference._recursions import Inference

_Kernel = TypeVar("_Kernel", bound=Callable[..., Any])
_PARAMETERS = {
    "chain": ("Chain", "The start and transition probabilities."),
    "X": (
        "array_like of shape (T, D), or (T, K)",
        "The rows, one sequence after another; without `mixtures`, the states' log-densities.",
    ),
    "lengths": ("array_like of int, optional", "Of the sequences. By default X is one."),
    "labels": (
        "array_like of int, optional",
        "Each row's label. With a label chain, -1 is unknown, as all are by default.",
    ),
    "mixtures": ("Emissions, optional", "The distribution of a row under each state."),
    "n_threads": ("int, optional", "By default `thread_count()`. Results do not depend on it."),
}


def _described(kernel: _Kernel) -> _Kernel:
    """Fill in the parameters that the kernels' docstrings share."""
    entries = {name: f"{name} : {kind}\n    {text}" for name, (kind, text) in _PARAMETERS.items()}
    kernel.__doc__ = cleandoc(kernel.__doc__ or "").format_map(entries) + "\n"
    return kernel


@_described
def log_likelihood(
    chain: Chain,
    X: ArrayLike,
    *,
    lengths: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    mixtures: Emissions | None = None,
    n_threads: int | None = None,
) -> Floats:
    """Score each sequence.

    Parameters
    ----------
    {chain}
    {X}
    {lengths}
    {labels}
    {mixtures}
    {n_threads}

    Returns
    -------
    ndarray
        The log-likelihoods; -inf for an impossible sequence, which the other kernels refuse.

    Examples
    --------
    >>> from dialstat.kernels import Chain, log_likelihood
    >>> chain = Chain([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]])
    >>> np.exp(log_likelihood(chain, np.log([[0.2, 0.6], [1.0, 1.0]])))
    array([0.4])
    """
    return Inference(chain, X, lengths, labels, mixtures, n_threads).score()


@_described
def forward(
    chain: Chain,
    X: ArrayLike,
    *,
    lengths: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    mixtures: Emissions | None = None,
    n_threads: int | None = None,
) -> Filtered:
    """Filter the states: alpha, normalised at every step.

    Parameters
    ----------
    {chain}
    {X}
    {lengths}
    {labels}
    {mixtures}
    {n_threads}

    Returns
    -------
    Filtered
        The log-likelihoods, and the beliefs given the rows so far.
    """
    return Filtered(*Inference(chain, X, lengths, labels, mixtures, n_threads).filter_states())


@_described
def forward_backward(
    chain: Chain,
    X: ArrayLike,
    *,
    lengths: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    mixtures: Emissions | None = None,
    n_threads: int | None = None,
) -> Smoothed:
    """Smooth the states, and sum the beliefs in starts and transitions by label.

    Parameters
    ----------
    {chain}
    {X}
    {lengths}
    {labels}
    {mixtures}
    {n_threads}

    Returns
    -------
    Smoothed
        The log-likelihoods, the expected counts, and the beliefs given the whole sequence.

    Examples
    --------
    >>> from dialstat.kernels import Chain, forward_backward
    >>> chain = Chain([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]])
    >>> forward_backward(chain, np.log([[0.2, 0.6], [1.0, 1.0]])).states
    array([[0.25, 0.75],
           [0.3 , 0.7 ]])
    """
    return Smoothed(*Inference(chain, X, lengths, labels, mixtures, n_threads).smooth_states())


@_described
def log_messages(
    chain: Chain,
    X: ArrayLike,
    *,
    lengths: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    mixtures: Emissions | None = None,
    n_threads: int | None = None,
) -> Messages:
    """Find alpha and beta themselves, for a chain with no label chain.

    Parameters
    ----------
    {chain}
    {X}
    {lengths}
    {labels}
    {mixtures}
    {n_threads}

    Returns
    -------
    Messages
        Their logarithms, unscaled.
    """
    return Messages(*Inference(chain, X, lengths, labels, mixtures, n_threads).messages())


@_described
def expectations(
    chain: Chain,
    X: ArrayLike,
    *,
    mixtures: Emissions,
    lengths: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    n_threads: int | None = None,
) -> Expectations:
    """Take the E-step: `forward_backward` and the statistics in one pass, with no (T, K) result.

    Parameters
    ----------
    {chain}
    X : array_like of shape (T, D)
        The rows, one sequence after another. NaN marks a missing value.
    mixtures : Emissions
        The distribution of a row under each state.
    {lengths}
    {labels}
    weights : array_like, optional
        How often each sequence counts, except in its own log-likelihood.
    {n_threads}

    Returns
    -------
    Expectations
        The log-likelihoods, the expected counts and the emissions' statistics.
    """
    found = Inference(chain, X, lengths, labels, mixtures, n_threads).expectations(weights)
    return LogitExpectations(*found) if isinstance(chain, LogitChain) else Expectations(*found)


@_described
def viterbi(
    chain: Chain,
    X: ArrayLike,
    *,
    lengths: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    mixtures: Emissions | None = None,
    n_threads: int | None = None,
) -> Path:
    """Find the most probable path through the states, and through any unknown labels.

    Parameters
    ----------
    {chain}
    {X}
    {lengths}
    {labels}
    {mixtures}
    {n_threads}

    Returns
    -------
    Path
        The path, and its log-probability in each sequence.

    Examples
    --------
    >>> from dialstat.kernels import Chain, viterbi
    >>> chain = Chain([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]])
    >>> viterbi(chain, np.log([[0.9, 0.1], [0.4, 0.6], [0.9, 0.1]])).states.tolist()
    [0, 0, 0]
    """
    return Path(*Inference(chain, X, lengths, labels, mixtures, n_threads).decode())


@_described
def sample_paths(
    chain: Chain,
    X: ArrayLike,
    draws: int,
    *,
    lengths: ArrayLike | None = None,
    mixtures: Emissions | None = None,
    rng: Seed = None,
    n_threads: int | None = None,
) -> Codes:
    """Draw paths from the posterior of a chain with one label, from the end back.

    Parameters
    ----------
    {chain}
    {X}
    draws : int
        The number of paths.
    {lengths}
    {mixtures}
    rng : int or Generator, optional
        The seed.
    {n_threads}

    Returns
    -------
    ndarray of shape (draws, T)
        The states.
    """
    call = Inference(chain, X, lengths, None, mixtures, n_threads)
    plain = type(chain) is Chain and chain.label_transitions is None
    if plain and chain.transitions.min() > 1e-100:
        with np.errstate(divide="ignore"):  # a belief that underflows can then never matter
            log_alpha = np.log(call.filter_states()[1])
    else:
        log_alpha = call.messages()[0]
    limit_cells("the paths", count("draws", draws) * len(log_alpha))
    return sample_backward(
        chain, log_alpha, lengths, generator(rng).random((draws, len(log_alpha)))
    )


@_described
def filter_labels(
    chain: Chain,
    X: ArrayLike,
    *,
    lengths: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    mixtures: Emissions | None = None,
    n_threads: int | None = None,
) -> LabelBeliefs:
    """Find the beliefs in each step's label, given the steps so far.

    Parameters
    ----------
    {chain}
    {X}
    {lengths}
    {labels}
    {mixtures}
    {n_threads}

    Returns
    -------
    LabelBeliefs
        The log-likelihoods and the beliefs.
    """
    return LabelBeliefs(
        *Inference(chain, X, lengths, labels, mixtures, n_threads).label_beliefs(False)
    )


@_described
def smooth_labels(
    chain: Chain,
    X: ArrayLike,
    *,
    lengths: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    mixtures: Emissions | None = None,
    n_threads: int | None = None,
) -> LabelBeliefs:
    """Find the beliefs in each step's label, given the whole sequence.

    Parameters
    ----------
    {chain}
    {X}
    {lengths}
    {labels}
    {mixtures}
    {n_threads}

    Returns
    -------
    LabelBeliefs
        The log-likelihoods and the beliefs.
    """
    return LabelBeliefs(
        *Inference(chain, X, lengths, labels, mixtures, n_threads).label_beliefs(True)
    )


@_described
def decode_labels(
    chain: Chain,
    X: ArrayLike,
    *,
    lengths: ArrayLike | None = None,
    mixtures: Emissions | None = None,
    n_threads: int | None = None,
) -> Path:
    """Find the most probable path through (label, state): `viterbi` with every label unknown.

    Parameters
    ----------
    {chain}
    {X}
    {lengths}
    {mixtures}
    {n_threads}

    Returns
    -------
    Path
        The path, and its log-probability in each sequence.
    """
    return viterbi(chain, X, lengths=lengths, mixtures=mixtures, n_threads=n_threads)


def distributions(counts: ArrayLike, allowed: ArrayLike | None = None) -> Floats:
    """Normalise counts along the last axis: the M-step of any table of probabilities.

    Parameters
    ----------
    counts : array_like
        None is negative.
    allowed : array_like, optional
        The result is 0 exactly where this is. Elsewhere a count of 0 gives about 1e-30.

    Returns
    -------
    ndarray
        Probabilities, shaped as the counts.
    """
    return normalised(counts, allowed)
