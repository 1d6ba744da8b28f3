"""Baum-Welch for the label-conditioned model, of which the plain one is the one-label case."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy.special import xlogy

from dialstat import kernels
from dialstat._core.arrays import Codes, Floats, Indices
from dialstat._core.checks import LARGEST
from dialstat._core.sequences import Sequences
from dialstat.hmm.emissions import Family, onward
from dialstat.kernels import Chain, Emissions, Expectations, distributions

LONGEST_PIECE = 250  # of a sequence, in a sample


@dataclass(slots=True)
class Observations:
    """Checked rows, one sequence after another, with a weight for each sequence if given.

    A fit reads `X` and `labels` only of a sample of bounded size. For the rest it uses the methods.
    """

    X: Floats
    lengths: Indices
    labels: Codes | None
    n_threads: int | None
    weights: Floats | None = None

    def __len__(self) -> int:
        return len(self.X)

    def options(self) -> dict[str, Any]:
        return {"lengths": self.lengths, "labels": self.labels, "n_threads": self.n_threads}

    def expectations(self, chain: Chain, emissions: Emissions) -> Expectations:
        return kernels.expectations(
            chain,
            self.X,
            mixtures=emissions,
            lengths=self.lengths,
            labels=self.labels,
            weights=self.weights,
            n_threads=self.n_threads,
        )

    def beliefs(self, chain: Chain, emissions: Emissions) -> Floats:
        """The states' probabilities at each row. The rows must be in memory."""
        return kernels.forward_backward(chain, self.X, mixtures=emissions, **self.options()).states

    def with_columns(self, order: list[int]) -> "Observations":
        return replace(self, X=self.X.take(order, axis=1))

    def by_content(self) -> "Observations":
        """The sequences sorted by what they hold, so that their names and order change no fit.

        A column's origin and unit leave this order alone. The rows must be in memory.
        """
        ranks = self.lengths
        for key in self._sort_keys():  # complex numbers sort by their real parts first
            ranks = np.unique(ranks + 1j * key, return_inverse=True)[1]
            if ranks.max() + 1 == len(ranks):
                break
        order = ranks.argsort(kind="stable")
        starts, lengths = Sequences(self.lengths).starts[order], self.lengths[order]
        rows = np.repeat(starts, lengths) + Sequences(lengths).turns
        return Observations(
            self.X[rows],
            lengths,
            None if self.labels is None else self.labels[rows],
            self.n_threads,
            None if self.weights is None else self.weights[order],
        )

    def _sort_keys(self) -> Iterator[Floats]:
        """Sums over each sequence, in which every turn has a weight of its own."""
        sequences = Sequences(self.lengths)
        starts, by_turn = sequences.starts, np.sqrt(sequences.turns + np.pi)
        for x in [*([] if self.labels is None else [self.labels]), *self.X.T]:
            yield np.add.reduceat(by_turn * np.isnan(x), starts)
            yield np.add.reduceat(by_turn * np.fmax(x - np.fmin.reduce(x), 0), starts)
        if self.weights is not None:
            yield self.weights

    def in_memory(self) -> "Observations":
        """All the rows, wherever they are kept."""
        return self

    def refuse_bad_values(self) -> None:
        """The kernels would too, but a search shows them only a sample of the rows."""
        low, high = np.fmin.reduce(self.X, axis=None), np.fmax.reduce(self.X, axis=None)
        if np.isnan(low):
            raise ValueError("X has nothing to learn from: its values are missing (NaN)")
        if max(-low, high) > LARGEST:
            row, column = np.argwhere(abs(self.X) > LARGEST)[0]
            raise ValueError(
                f"X holds {self.X[row, column]} in row {row}, column {column}: features must be "
                f"finite (under {LARGEST:g} in size), or NaN where missing"
            )

    def sample(self, n_rows: int, rng: np.random.Generator) -> "Observations":
        """Random pieces of the sequences, with about so many rows. It reads only `take`'s."""
        n_pieces = -(-self.lengths // LONGEST_PIECE)
        offsets = LONGEST_PIECE * Sequences(n_pieces).turns
        firsts = np.repeat(Sequences(self.lengths).starts, n_pieces) + offsets
        sizes = np.diff(firsts, append=len(self))
        shuffled = rng.permutation(len(sizes))
        kept = np.sort(shuffled[: sizes[shuffled].cumsum().searchsorted(n_rows) + 1])
        return self.take(np.repeat(firsts[kept], sizes[kept]) + Sequences(sizes[kept]).turns)

    def take(self, rows: Indices) -> "Observations":
        """These rows, which must be in order. Wherever some are left out, a new sequence begins."""
        owner = np.cumsum(self.lengths).searchsorted(rows, side="right")
        firsts = np.flatnonzero(np.diff(rows + owner, prepend=-2) > 1)
        return Observations(
            self.X[rows],
            np.diff(firsts, append=len(rows)),
            None if self.labels is None else self.labels[rows],
            self.n_threads,
            None if self.weights is None else self.weights[owner[firsts]],
        )

    def pieces(self, longest: int) -> Indices:
        """Each row's piece, if longer sequences are cut."""
        return np.cumsum(Sequences(self.lengths).turns % longest == 0) - 1


@dataclass(frozen=True)
class ChainPrior:
    """Pseudo-counts, fixed for a whole run so that every step raises one objective.

    A chain's label chain is learned only if `labels` is given.
    """

    start: Floats | None = None
    transitions: Floats | None = None
    labels: Floats | None = None

    def log_density(self, chain: Chain) -> float:
        """Less its largest value, so that runs with different priors can be compared."""
        density = 0.0
        for counts, chances in [
            (self.start, chain.start),
            (self.transitions, chain.transitions),
            (self.labels, chain.label_start),
            (self.labels, chain.label_transitions),
        ]:
            if counts is not None and chances is not None:
                counts = counts * (chances > 0)
                density += xlogy(counts, chances / distributions(counts)).sum()
        return float(density)

    def m_step(self, chain: Chain, counts: Expectations, learned: str) -> Chain:
        start, steps = chain.start, chain.transitions
        if "s" in learned:
            start = distributions(_plus(counts.starts, self.start), start)
        if "t" in learned:
            steps = distributions(_plus(counts.transitions, self.transitions), steps)
        if self.labels is None:
            return Chain(start, steps, chain.label_start, chain.label_transitions)
        label_start = distributions(counts.starts.sum(axis=1) + self.labels)
        return Chain(
            start, steps, label_start, distributions(counts.label_transitions + self.labels)
        )


@dataclass(slots=True)
class Run:
    """Baum-Welch from one start: the parameters so far, and the last counts that it saw."""

    chain: Chain
    emissions: Emissions
    prior: ChainPrior
    history: list[float] = field(default_factory=list)
    counts: Expectations | None = None
    before: tuple[Floats, Emissions] | None = None  # the parameters of a step ago
    n_leaps: int = 0

    def step(self, data: Observations, family: Family[Any]) -> None:
        self.counts = counts = data.expectations(self.chain, self.emissions)
        scores = counts.log_likelihood
        score = np.add.reduce(scores if data.weights is None else scores * data.weights)
        log_prior = self.prior.log_density(self.chain) + family.log_prior(self.emissions)
        self.history.append(float(score + log_prior))
        self.chain = self.prior.m_step(self.chain, counts, family.settings.params)
        self.emissions = family.m_step(self.emissions, counts.moments)

    def leap(self, data: Observations, family: Family[Any]) -> None:
        """A step with Nesterov's momentum. One that would lose is undone, and ends the momentum."""
        chain, emissions, counts = self.chain, self.emissions, self.counts
        share = (self.n_leaps - 1) / (self.n_leaps + 0.5)
        if share > 0 and self.before is not None:
            steps = distributions(
                onward(self.before[0], chain.transitions, share), chain.transitions
            )
            self.chain = Chain(chain.start, steps, chain.label_start, chain.label_transitions)
            self.emissions = family.extrapolated(self.before[1], emissions, share)
        self.step(data, family)
        self.before, self.n_leaps = (chain.transitions, emissions), self.n_leaps + 1
        if share > 0 and self.gain < 0:
            self.history.pop()
            self.chain, self.emissions, self.counts, self.n_leaps = chain, emissions, counts, 1

    def finish(
        self, data: Observations, family: Family[Any], n_iter: int, tol: float | None
    ) -> Self:
        while len(self.history) < n_iter and not self.converged(tol):
            self.step(data, family)
        return self

    @property
    def gain(self) -> float:
        """Of the last step."""
        return self.history[-1] - self.history[-2] if len(self.history) > 1 else np.inf

    def converged(self, tol: float | None) -> bool:
        return tol is not None and self.gain < tol


def _plus(counts: Floats, prior: Floats | None) -> Floats:
    return counts if prior is None else counts + prior
