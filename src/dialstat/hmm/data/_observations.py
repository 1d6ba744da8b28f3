"""The encoded rows that a fit learns from."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dialstat import kernels
from dialstat._core.arrays import Codes, Floats, Indices
from dialstat._core.checks import LARGEST
from dialstat._core.sequences import Sequences
from dialstat.kernels import Chain, Emissions, Expectations
from dialstat.kernels.hmm import LogitChain

LONGEST_PIECE = 250  # of a sequence, in a sample


@dataclass(slots=True)
class Observations:
    """Checked rows, one sequence after another, with a weight for each sequence if given.

    A fit reads the rows only of a sample of bounded size. For the rest it uses the methods.
    """

    X: Floats
    lengths: Indices
    labels: Codes | None
    n_threads: int | None
    weights: Floats | None = None
    covariates: Floats | None = None

    def __len__(self) -> int:
        return len(self.X)

    def options(self) -> dict[str, Any]:
        return {"lengths": self.lengths, "labels": self.labels, "n_threads": self.n_threads}

    def expectations(self, chain: Chain, emissions: Emissions) -> Expectations:
        return kernels.expectations(
            given(chain, self.covariates),
            self.X,
            mixtures=emissions,
            lengths=self.lengths,
            labels=self.labels,
            weights=self.weights,
            n_threads=self.n_threads,
        )

    def beliefs(self, chain: Chain, emissions: Emissions) -> Floats:
        """The states' probabilities at each row. The rows must be in memory."""
        chain = given(chain, self.covariates)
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
            None if self.covariates is None else self.covariates[rows],
        )

    def _sort_keys(self) -> Iterator[Floats]:
        """Sums over each sequence, in which every turn has a weight of its own."""
        sequences = Sequences(self.lengths)
        starts, by_turn = sequences.starts, np.sqrt(sequences.turns + np.pi)
        labels = [] if self.labels is None else [self.labels]
        for x in [*labels, *self.X.T, *([] if self.covariates is None else self.covariates.T)]:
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
            None if self.covariates is None else self.covariates[rows],
        )

    def pieces(self, longest: int) -> Indices:
        """Each row's piece, if longer sequences are cut."""
        return np.cumsum(Sequences(self.lengths).turns % longest == 0) - 1


def given(chain: Chain, covariates: Floats | None) -> Chain:
    """The chain as the kernels take it for these rows. A plain one has no use for covariates."""
    if covariates is None or not isinstance(chain, LogitChain):
        return chain
    return chain.given(covariates)
