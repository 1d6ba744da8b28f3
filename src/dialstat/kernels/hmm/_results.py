"""What the sequence kernels return."""

from dataclasses import dataclass
from typing import Any

from dialstat._core.arrays import Codes, Floats


@dataclass(frozen=True, eq=False)
class Moments:
    """Weighted sums for each component, about its present mean so that nothing cancels.

    Attributes
    ----------
    count : ndarray of shape (K, M)
        The sum of the weights.
    first : ndarray of shape (K, M, D)
        The weighted sum of x - mean.
    second : ndarray
        The weighted sum of its squares or outer products, shaped as the covariances.
    """

    count: Floats
    first: Floats
    second: Floats


@dataclass(frozen=True, eq=False)
class StudentMoments(Moments):
    """Moments in which a far row counts for less.

    Attributes
    ----------
    count, first, second : ndarray
        As in `Moments`.
    rows : ndarray of shape (K, 1)
        The plain sum of the beliefs.
    """

    rows: Floats


@dataclass(frozen=True, eq=False)
class CountSums:
    """The sufficient statistics of counts.

    Attributes
    ----------
    seen, zeros : ndarray of shape (K, D)
        The sums of the beliefs over the values that are not missing, and over the zeros.
    total : ndarray of shape (K, D)
        The sum of belief × count.
    """

    seen: Floats
    zeros: Floats
    total: Floats


@dataclass(frozen=True, eq=False)
class NegativeBinomialSums:
    """What a step of EM needs of negative-binomial counts, under their present sizes.

    Attributes
    ----------
    seen, total : ndarray of shape (K, D)
        As in `CountSums`.
    digammas, trigammas : ndarray of shape (K, D)
        The sums of belief × (digamma(count + size) − digamma(size)), and of
        belief × (trigamma(size) − trigamma(count + size)).
    """

    seen: Floats
    total: Floats
    digammas: Floats
    trigammas: Floats


@dataclass(frozen=True, eq=False)
class Filtered:
    """The result of the forward pass.

    Attributes
    ----------
    log_likelihood : ndarray
        Of each sequence.
    states : ndarray of shape (T, K)
        The beliefs in the states, given the steps so far.
    """

    log_likelihood: Floats
    states: Floats


@dataclass(frozen=True, eq=False)
class Counts:
    """Expected counts, summed over the sequences.

    Attributes
    ----------
    log_likelihood : ndarray
        Of each sequence.
    starts : ndarray of shape (L, K)
        The expected first states, by label.
    transitions : ndarray of shape (L, K, K)
        The expected transitions, by the label that they arrive at.
    label_transitions : ndarray of shape (L, L)
        Those between labels; zero for a chain with no label chain.
    """

    log_likelihood: Floats
    starts: Floats
    transitions: Floats
    label_transitions: Floats


@dataclass(frozen=True, eq=False)
class Smoothed(Counts):
    """The counts, and the beliefs behind them.

    Attributes
    ----------
    log_likelihood, starts, transitions, label_transitions : ndarray
        As in `Counts`.
    states : ndarray of shape (T, K)
        The beliefs in the states, given the whole sequence.
    """

    states: Floats


@dataclass(frozen=True, eq=False)
class Expectations(Counts):
    """All that an M-step needs.

    Attributes
    ----------
    log_likelihood, starts, transitions, label_transitions : ndarray
        As in `Counts`.
    moments : object
        The emissions' statistics, which for mixtures are `Moments`.
    """

    moments: Any


@dataclass(frozen=True, eq=False)
class LogitExpectations(Expectations):
    """Of a `LogitChain`, with what a Newton step in its coefficients needs."""

    gradient: Floats  # of the log-likelihood, shaped as the coefficients
    information: Floats  # of the complete data: a matrix for each state to move from, and the start


@dataclass(frozen=True, eq=False)
class Messages:
    """The forward and backward variables, unscaled.

    Attributes
    ----------
    log_alpha, log_beta : ndarray of shape (T, K)
        Their logarithms.
    """

    log_alpha: Floats
    log_beta: Floats


@dataclass(frozen=True, eq=False)
class LabelBeliefs:
    """Beliefs in the labels.

    Attributes
    ----------
    log_likelihood : ndarray
        Of each sequence.
    labels : ndarray of shape (T, L)
        The probability of each label at each step.
    """

    log_likelihood: Floats
    labels: Floats


@dataclass(frozen=True, eq=False)
class Path:
    """The most probable path.

    Attributes
    ----------
    log_probability : ndarray
        Of the path and the rows, in each sequence.
    states, labels : ndarray of shape (T,)
        Where it is at each step.
    """

    log_probability: Floats
    states: Codes
    labels: Codes
