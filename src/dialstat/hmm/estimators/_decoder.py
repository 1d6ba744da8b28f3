"""Train a conditioned HMM's decoder for the labels' likelihood, given the rows so far.

Baum-Welch models the features, and takes rows to be independent given their states. Window
features break that, so Bayes' rule counts the same evidence again at every row. Here each state's
log-density is weighted and corrected, and the chain is retrained, so that the filter's own
probabilities fit the training labels.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from dialstat._core.arrays import Floats, Indices
from dialstat._core.sequences import Sequences
from dialstat.hmm._kmeans import one_hot, standard_units
from dialstat.hmm.data._observations import Observations
from dialstat.hmm.fitting._baum_welch import Run
from dialstat.kernels import Chain, Emissions, distributions

MOST_ROWS = 20_000
MOST_PAIRS = 48  # or one for each label
MOST_CATEGORIES = 50  # a column with more gets no correction
LONGEST_PIECE = 100
N_STEPS = 30
CORRECTION_PENALTY, CHAIN_PENALTY = 300.0, 1.0


@dataclass(frozen=True, eq=False)
class Decoder:
    """A chain over the (label, state) pairs that training used, and each state's evidence."""

    labels: Indices  # of each pair
    states: Indices
    start: Floats
    transitions: Floats
    weight: float  # of the log-densities
    lowest: float  # log-density, below the row's best
    origin: Floats
    scale: Floats
    reach: float  # standard units at which a feature is cut off
    sizes: Indices  # each column's number of categories; 0 for numbers, -1 if too many
    corrections: Floats  # (terms, K)

    @cached_property
    def chain(self) -> Chain:
        return Chain(self.start, self.transitions)

    @cached_property
    def owners(self) -> Floats:
        """(pairs, labels) flags."""
        return one_hot(self.labels, self.labels.max() + 1)

    def evidence(self, emissions: Emissions, X: Floats, n_threads: int | None) -> Floats:
        """(T, pairs) scores, which stand in for log-densities."""
        densities, terms = self.inputs(emissions, X, n_threads)
        return (self.weight * densities + terms @ self.corrections).take(self.states, axis=1)

    def inputs(
        self, emissions: Emissions, X: Floats, n_threads: int | None
    ) -> tuple[Floats, Floats]:
        """The log-densities; and a constant, the numbers and their squares, and the categories."""
        densities = np.maximum(emissions.log_density(X, n_threads=n_threads), -1e300)
        densities = np.maximum(densities - densities.max(axis=1, keepdims=True), self.lowest)
        z = ((X - self.origin) / self.scale).clip(-self.reach, self.reach)
        if self.sizes.any():
            z = z[:, self.sizes == 0]
        flags = [X[:, d, None] == np.arange(self.sizes[d]) for d in np.flatnonzero(self.sizes > 0)]
        terms = np.concatenate([np.ones((len(X), 1)), z, (z * z - 1) / 2, *flags], axis=1)
        terms[np.isnan(terms)] = 0
        return densities, terms

    @classmethod
    def fit(
        cls,
        chain: Chain,
        run: Run,
        data: Observations,
        sizes: list[int],
        rng: np.random.Generator,
    ) -> Self:
        """Start from `chain`, which has the label chain, and from the emissions of `run`."""
        assert chain.label_start is not None
        assert chain.label_transitions is not None
        visits = chain.start
        if run.counts is not None:
            visits = run.counts.starts + run.counts.transitions.sum(axis=1)
        labels, states = _commonest_pairs(visits)
        steps = chain.label_transitions[np.ix_(labels, labels)]
        steps = steps * chain.transitions[labels, states[:, None], states]
        first = chain.label_start[labels] * chain.start[labels, states]
        rows = _rated_rows(data, rng)
        origin, scale = standard_units(X := data.X[rows])
        decoder = cls(
            labels=labels,
            states=states,
            start=distributions(first + 1e-4),
            transitions=distributions(steps + 1e-4 / len(steps)),
            weight=0.3,
            lowest=-30.0,
            origin=origin,
            scale=scale,
            reach=5.0,
            sizes=np.array([-1 if n > MOST_CATEGORIES else n for n in sizes]),
            corrections=np.empty(0),
        )
        usual = distributions(visits[labels, states])
        loss = _FilterLoss(decoder, run.emissions, data, rows, X, usual)
        return replace(decoder, **loss.minimised())


class _FilterLoss:
    """The mean of -log p(label | rows so far), with penalties.

    Rows are laid out turn by turn, the longest sequence first, so that a step of the filter is one
    product for all sequences. Long ones are cut, and their later pieces start from `usual`.
    """

    def __init__(
        self,
        decoder: Decoder,
        emissions: Emissions,
        data: Observations,
        rows: Indices,
        X: Floats,
        usual: Floats,
    ) -> None:
        """`X` holds these `rows` of the data."""
        assert data.labels is not None
        self.decoder, self.usual = decoder, usual
        turns = Sequences(data.lengths).turns[rows]
        places = turns % LONGEST_PIECE
        pieces = np.cumsum(places == 0)
        order = np.lexsort((-np.bincount(pieces)[pieces], places))
        rows, self.ends = rows[order], np.bincount(places).cumsum().tolist()
        self.opens = turns[order[: self.ends[0]], None] == 0
        self.densities, self.terms = decoder.inputs(emissions, X[order], data.n_threads)
        self.right = 1.0 * (decoder.labels == data.labels[rows, None])
        self.weights = 1.0 * (data.labels[rows] >= 0)
        if data.weights is not None:
            self.weights *= np.repeat(data.weights, data.lengths)[rows]
        n = len(usual)
        self.shapes = [(), (self.terms.shape[1], emissions.n_states), (n,), (n, n)]
        sizes = [int(np.prod(shape)) for shape in self.shapes]
        self.cuts = np.cumsum(sizes)[:-1]
        self.penalties = np.repeat([0, CORRECTION_PENALTY, CHAIN_PENALTY, CHAIN_PENALTY], sizes)
        self.by_state = one_hot(decoder.states, emissions.n_states)

    def minimised(self) -> dict[str, Any]:
        initial = np.zeros(len(self.penalties))
        initial[0] = self.decoder.weight
        bounds = [(0, 1)] + [(None, None)] * (len(initial) - 1)
        options = {"maxiter": N_STEPS}
        found = minimize(self, initial, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
        return self.parameters(found.x)

    def parameters(self, vector: Floats) -> dict[str, Any]:
        weight, corrections, start, steps = map(
            np.reshape, np.split(vector, self.cuts), self.shapes
        )
        return {
            "weight": float(weight),
            "corrections": corrections,
            "start": softmax(np.log(self.decoder.start) + start),
            "transitions": softmax(np.log(self.decoder.transitions) + steps, axis=1),
        }

    def __call__(self, vector: Floats) -> tuple[float, Floats]:
        weight, corrections, start, steps = self.parameters(vector).values()
        scores = weight * self.densities + self.terms @ corrections
        evidence = np.exp(np.maximum(scores - scores.max(axis=1, keepdims=True), -100))
        predicted, beliefs = self.filtered(start, steps, evidence @ self.by_state.T)
        chances = np.einsum("tn,tn->t", beliefs, self.right) + 1e-12
        by_belief = self.right * (self.weights / chances)[:, None]
        by_score, by_step = self.backpropagated(by_belief, predicted, beliefs, steps)
        by_start = (by_score[: self.ends[0]] * self.opens).sum(axis=0)
        by_score = by_score @ self.by_state
        by_step -= by_step.sum(axis=1, keepdims=True) * steps
        parts = np.vdot(by_score, self.densities), self.terms.T @ by_score, by_start, by_step
        loss = self.penalties @ vector**2 / 2 - self.weights @ np.log(chances)
        gradient = self.penalties * vector - np.concatenate([np.ravel(part) for part in parts])
        return loss / self.weights.sum(), gradient / self.weights.sum()

    def filtered(self, start: Floats, steps: Floats, evidence: Floats) -> tuple[Floats, Floats]:
        """Beliefs before and after each row. The second take the place of `evidence`."""
        predicted, ones, before = np.empty_like(evidence), np.ones((len(start), 1)), 0
        predicted[: self.ends[0]] = np.where(self.opens, start, self.usual)
        for first, end in zip([0, *self.ends], self.ends, strict=False):
            if first:
                np.matmul(evidence[before : before + end - first], steps, out=predicted[first:end])
            belief, before = evidence[first:end], first
            belief *= predicted[first:end]
            belief /= belief @ ones
        return predicted, evidence

    def backpropagated(
        self, slopes: Floats, predicted: Floats, beliefs: Floats, steps: Floats
    ) -> tuple[Floats, Floats]:
        """From the slopes by each row's beliefs, to those by its scores and by log(steps)."""
        by_step, firsts = np.zeros_like(steps), [0, *self.ends]
        for turn in reversed(range(len(self.ends))):
            rows = slice(firsts[turn], firsts[turn + 1])
            slope, belief = slopes[rows], beliefs[rows]
            slope -= np.einsum("tn,tn->t", slope, belief)[:, None]
            slope *= belief
            if turn:
                before = slice(firsts[turn - 1], firsts[turn - 1] + len(slope))
                by_predicted = slope / predicted[rows]
                slopes[before] += by_predicted @ steps.T
                by_step += beliefs[before].T @ by_predicted
        return slopes, by_step * steps


def _rated_rows(data: Observations, rng: np.random.Generator) -> Indices:
    """Random pieces of the sequences, each with some label."""
    assert data.labels is not None
    pieces = data.pieces(LONGEST_PIECE)
    rated = rng.permutation(np.unique(pieces[data.labels >= 0]))
    return np.flatnonzero(np.isin(pieces, rated[np.bincount(pieces)[rated].cumsum() <= MOST_ROWS]))


def _commonest_pairs(visits: Floats) -> tuple[Indices, Indices]:
    """Each label's commonest state, and then the commonest pairs that had half a row or more."""
    ranks = np.where(visits >= 0.5, visits, 0)
    ranks[np.arange(len(visits)), visits.argmax(axis=1)] = np.inf
    kept = np.argsort(-ranks, axis=None, kind="stable")[: max(MOST_PAIRS, len(visits))]
    return np.divmod(np.sort(kept[ranks.flat[kept] > 0]), visits.shape[1])
