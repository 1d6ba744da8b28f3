"""Inference in hidden Markov models whose start and transitions depend on a label."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dialstat.kernels import _online, _recursions
from dialstat.kernels._beliefs import (
    Expectations,
    Filtered,
    LabelBeliefs,
    Messages,
    Path,
    Smoothed,
)
from dialstat.kernels._checks import (
    Floats,
    codes,
    limit_cells,
    numbers,
    probabilities,
    sequence_lengths,
    shaped,
)
from dialstat.kernels._mixtures import Mixtures, Moments, checked_frames
from dialstat.kernels._recursions import Task


class Chain:
    """The start and transition probabilities of K states, under each of L labels.

    Parameters
    ----------
    start : (L, K), or (K,) for one label
    transitions : (L, K, K), or (K, K). A step uses the matrix of the label that it arrives at
    label_start : (L,), optional
    label_transitions : (L, L), optional
        A Markov chain over the labels. With it likelihoods are p(X, labels), summed over unknown
        labels; without it they are p(X | labels).
    """

    def __init__(
        self,
        start: ArrayLike,
        transitions: ArrayLike,
        label_start: ArrayLike | None = None,
        label_transitions: ArrayLike | None = None,
    ) -> None:
        starts = probabilities("start", start, 1, 2)
        steps = probabilities("transitions", transitions, 2, 3)
        shaped("transitions", steps, starts.shape + starts.shape[-1:])
        self.start = starts.reshape(-1, starts.shape[-1])
        self.transitions = steps.reshape(*self.start.shape, -1)
        self.label_start = self.label_transitions = None
        if (label_start is None) != (label_transitions is None):
            raise ValueError("label_start and label_transitions must be given together")
        if label_start is not None and label_transitions is not None:
            self.label_start = probabilities("label_start", label_start, 1)
            self.label_transitions = probabilities("label_transitions", label_transitions, 2)
            shaped("label_start", self.label_start, (self.n_labels,))
            shaped("label_transitions", self.label_transitions, (self.n_labels,) * 2)

    @property
    def n_labels(self) -> int:
        return self.start.shape[0]

    @property
    def n_states(self) -> int:
        return self.start.shape[1]

    def __repr__(self) -> str:
        return f"Chain({self.n_labels} labels, {self.n_states} states)"


class _Call:
    """The checked arguments of one call."""

    def __init__(
        self,
        chain: Chain,
        X: ArrayLike,
        lengths: ArrayLike | None,
        labels: ArrayLike | None,
        mixtures: Mixtures | None,
        n_threads: int | None,
    ) -> None:
        self.chain, self.n_threads = chain, n_threads
        self.gaussians = _emissions(chain, mixtures)
        if mixtures is None:
            self.frames = numbers("X", X, 2)
            shaped("X, as log-densities,", self.frames, (len(self.frames), chain.n_states))
        else:
            self.frames = checked_frames(mixtures, X)
        self.lengths = sequence_lengths(lengths, len(self.frames))
        self.labels = None
        if labels is not None:
            lowest = 0 if chain.label_transitions is None else -1
            self.labels = codes("labels", labels, lowest, chain.n_labels, len(self.frames))
        elif chain.n_labels > 1:
            _require_label_chain(chain)

    def empty(self, n_columns: int) -> Floats:
        limit_cells("the result", len(self.frames) * n_columns)
        return np.empty((len(self.frames), n_columns))

    def run(self, task: Task, **outputs: Any) -> tuple[Any, ...]:
        return _recursions.recurse(
            task,
            self.chain,
            self.gaussians,
            self.frames,
            self.lengths,
            self.labels,
            self.n_threads,
            **outputs,
        )

    def label_beliefs(self, task: Task) -> LabelBeliefs:
        _require_label_chain(self.chain)
        beliefs = self.empty(self.chain.n_labels)
        return LabelBeliefs(self.run(task, by_label=beliefs)[0], beliefs)


def _emissions(chain: Chain, mixtures: Mixtures | None) -> Any:
    if not isinstance(chain, Chain):
        raise TypeError(f"chain must be a Chain, got {type(chain).__name__}")
    if mixtures is None:
        return None
    if not isinstance(mixtures, Mixtures) or mixtures._native.n_states != chain.n_states:
        raise ValueError(
            f"mixtures must be a Mixtures of {chain.n_states} states, got {mixtures!r}"
        )
    return mixtures._native


def _require_label_chain(chain: Chain) -> None:
    if chain.label_transitions is None:
        raise ValueError("chain needs label_start and label_transitions where labels are unknown")


def log_likelihood(
    chain: Chain,
    X: ArrayLike,
    *,
    lengths: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    mixtures: Mixtures | None = None,
    n_threads: int | None = None,
) -> Floats:
    """The log-likelihood of each sequence; -inf for an impossible one, which the others refuse.

    Examples
    --------
    >>> chain = Chain([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]])
    >>> np.exp(log_likelihood(chain, np.log([[0.2, 0.6], [1.0, 1.0]])))
    array([0.4])
    """
    return _Call(chain, X, lengths, labels, mixtures, n_threads).run(Task.SCORE)[0]


def forward(
    chain: Chain,
    X: ArrayLike,
    *,
    lengths: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    mixtures: Mixtures | None = None,
    n_threads: int | None = None,
) -> Filtered:
    """Filter the states: alpha, normalised at every step."""
    call = _Call(chain, X, lengths, labels, mixtures, n_threads)
    states = call.empty(chain.n_states)
    return Filtered(call.run(Task.FILTER, states=states)[0], states)


def forward_backward(
    chain: Chain,
    X: ArrayLike,
    *,
    lengths: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    mixtures: Mixtures | None = None,
    n_threads: int | None = None,
) -> Smoothed:
    """Smooth the states, and sum the beliefs in starts and transitions by label."""
    call = _Call(chain, X, lengths, labels, mixtures, n_threads)
    states = call.empty(chain.n_states)
    log_likelihoods, *counts = call.run(Task.SMOOTH, states=states, tally=True)
    return Smoothed(log_likelihoods, counts[0], counts[1], counts[2], states)


def log_messages(
    chain: Chain,
    X: ArrayLike,
    *,
    lengths: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    mixtures: Mixtures | None = None,
    n_threads: int | None = None,
) -> Messages:
    """Alpha and beta themselves, for a chain with no label chain."""
    call = _Call(chain, X, lengths, labels, mixtures, n_threads)
    if chain.label_transitions is not None:
        raise ValueError("chain must have no label chain: alpha and beta are given the labels")
    messages = Messages(call.empty(chain.n_states), call.empty(chain.n_states))
    call.run(Task.MESSAGES, states=messages.log_alpha, log_beta=messages.log_beta)
    return messages


def expectations(
    chain: Chain,
    X: ArrayLike,
    *,
    mixtures: Mixtures,
    lengths: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    n_threads: int | None = None,
) -> Expectations:
    """The E-step: `forward_backward` and `gmm_statistics` in one pass, keeping no (T, K) array."""
    call = _Call(chain, checked_frames(mixtures, X), lengths, labels, mixtures, n_threads)
    log_likelihoods, *counts = call.run(Task.SMOOTH, tally=True, moments=True)
    return Expectations(log_likelihoods, counts[0], counts[1], counts[2], Moments(*counts[3]))


def viterbi(
    chain: Chain,
    X: ArrayLike,
    *,
    lengths: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    mixtures: Mixtures | None = None,
    n_threads: int | None = None,
) -> Path:
    """The most probable path through the states, and through any labels that are unknown."""
    call = _Call(chain, X, lengths, labels, mixtures, n_threads)
    states, path_labels = np.empty((2, len(call.frames)), dtype=np.int32)
    return Path(call.run(Task.DECODE, paths=(path_labels, states))[0], states, path_labels)


def filter_labels(
    chain: Chain,
    X: ArrayLike,
    *,
    lengths: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    mixtures: Mixtures | None = None,
    n_threads: int | None = None,
) -> LabelBeliefs:
    """Beliefs in each step's label, given the steps so far."""
    return _Call(chain, X, lengths, labels, mixtures, n_threads).label_beliefs(Task.FILTER)


def smooth_labels(
    chain: Chain,
    X: ArrayLike,
    *,
    lengths: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    mixtures: Mixtures | None = None,
    n_threads: int | None = None,
) -> LabelBeliefs:
    """Beliefs in each step's label, given the whole sequence."""
    return _Call(chain, X, lengths, labels, mixtures, n_threads).label_beliefs(Task.SMOOTH)


def decode_labels(
    chain: Chain,
    X: ArrayLike,
    *,
    lengths: ArrayLike | None = None,
    mixtures: Mixtures | None = None,
    n_threads: int | None = None,
) -> Path:
    """The most probable path through (label, state): `viterbi` with every label unknown."""
    return viterbi(chain, X, lengths=lengths, mixtures=mixtures, n_threads=n_threads)


class Filter:
    """Filter one sequence as its frames arrive, at a constant cost for each.

    Examples
    --------
    >>> live = Filter(Chain([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]]))
    >>> live.update(np.log([0.2, 0.6]))
    array([0.25, 0.75])
    """

    def __init__(self, chain: Chain, mixtures: Mixtures | None = None) -> None:
        gaussians = _emissions(chain, mixtures)
        if chain.n_labels > 1:
            _require_label_chain(chain)
        self._online = _online.Online(chain, gaussians)

    def update(self, frame: ArrayLike) -> Floats:
        """Beliefs in the labels, or with no label chain in the states, after one more frame.

        A frame that is refused leaves the filter as it was.
        """
        return self._online.update(numbers("frame", frame, 1))

    @property
    def log_likelihood(self) -> float:
        """Of the frames so far."""
        return self._online.log_likelihood
