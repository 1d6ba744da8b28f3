"""Scores of held-out predictions, each a function of sums over rows.

So the pooled score, each fold's and each resample's all come from the same few sums.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import rel_entr

from dialstat._core.agreement import Agreement, indicator, ratio
from dialstat._core.arrays import Floats, Indices

ORDER = "uar", "kappa", "rho", "accuracy", "macro_f1", "auc", "log_loss", "jensen_shannon", "mae"
_RANKS = 500  # that a resample's AUC tells apart
_CELLS_AT_ONCE = 2**22


@dataclass(frozen=True)
class Statistics:
    """What each rated row adds to some sums, and scores of those sums, of shape (tables, sums)."""

    terms: sparse.csr_array
    scores: dict[str, Callable[[Floats], Floats]]

    def by_group(self, groups: Indices) -> sparse.csr_array:
        return indicator(groups, groups.max() + 1).T.tocsr() @ self.terms

    def score(self, sums: Floats) -> dict[str, Floats]:
        return {name: score(sums) for name, score in self.scores.items()}


@dataclass(frozen=True)
class HeldOut:
    """One model's results on the rated rows."""

    y: pd.Series
    predicted: pd.Series
    probabilities: pd.DataFrame | None
    votes: tuple[Floats, Floats] | None  # with several raters: their shares, and the estimate
    continuous: bool

    def statistics(self, ranks: int | None = None) -> Iterator[Statistics]:
        table = Agreement.of(self.y, self.predicted)
        names = ["kappa"] if table.values is None else ["kappa", "rho"]
        names += [] if self.continuous else ["uar", "accuracy", "macro_f1"]
        yield Statistics(
            indicator(table.cells, len(table.true)), {n: getattr(table, n) for n in names}
        )
        if self.continuous:
            yield _mean("mae", abs(self.y.to_numpy(float) - self.predicted.to_numpy(float)))
        if self.probabilities is None:
            return
        chances = self.probabilities.to_numpy()
        truth = self.probabilities.columns.get_indexer(self.y.to_numpy())
        yield _mean("log_loss", -np.log(chances[np.arange(len(truth)), truth].clip(2.0**-52)))
        yield _auc(chances, truth, ranks)
        if self.votes is not None:
            both = rel_entr(self.votes, np.mean(self.votes, axis=0)).sum(axis=0)
            yield _mean("jensen_shannon", both.sum(axis=1) / np.log(4))

    def score(self, groups: Indices) -> pd.DataFrame:
        """A row for each group of rows."""
        found: dict[str, Any] = {}
        for statistic in self.statistics():
            found |= statistic.score(statistic.by_group(groups).toarray())
        return pd.DataFrame(found)

    def resample(self, dialogues: Indices, draws: int, seed: int) -> pd.DataFrame:
        """A row for each resample of dialogues. The same `seed` gives the same resamples."""
        statistics = [
            (statistic, statistic.by_group(dialogues).T) for statistic in self.statistics(_RANKS)
        ]
        rng, size, found = np.random.default_rng(seed), dialogues.max() + 1, []
        step = 1 + _CELLS_AT_ONCE // max(size, *(sums.shape[0] for _, sums in statistics))
        for start in range(0, draws, step):
            n = min(step, draws - start)
            cells = rng.integers(size, size=(n, size)) * n + np.arange(n)[:, None]
            times = np.bincount(cells.ravel(), minlength=size * n).reshape(size, n).astype(float)
            parts = [
                pd.DataFrame(statistic.score((sums @ times).T)) for statistic, sums in statistics
            ]
            found.append(pd.concat(parts, axis=1))
        return pd.concat(found, ignore_index=True)


def _mean(name: str, losses: Floats) -> Statistics:
    terms = sparse.csr_array(np.column_stack([losses, np.ones(len(losses))]))
    return Statistics(terms, {name: lambda sums: sums[:, 0] / sums[:, 1]})


def _auc(chances: Floats, truth: Indices, most: int | None) -> Statistics:
    """Count the rows in and out of each class by the rank of its probability, `most` at most."""
    ranks = pd.DataFrame(chances).rank(method="min").to_numpy(np.intp) - 1
    bins = ranks * min(most or len(ranks), len(ranks)) // len(ranks)
    bins = [np.unique(each, return_inverse=True)[1] for each in bins.T]  # ties leave some empty
    size = 1 + max(each.max() for each in bins)
    parts = [indicator(each + size * (truth == k), 2 * size) for k, each in enumerate(bins)]
    return Statistics(sparse.hstack(parts, format="csr"), {"auc": partial(_mean_auc, size=size)})


def _mean_auc(counts: Floats, size: int) -> Floats:
    """Each class against the rest, averaged over those that occur; 0.5 if only one does."""
    others, own = counts.T.reshape(-1, 2, size, len(counts)).swapaxes(0, 1)
    up_to, dots = others.cumsum(axis=1), partial(np.einsum, "cbt,cbt->ct", own)
    wins, pairs = dots(up_to) - dots(others) / 2, own.sum(axis=1) * up_to[:, -1]
    return 0.5 + ratio(ratio(wins - pairs / 2, pairs).sum(axis=0), (pairs > 0).sum(axis=0))
