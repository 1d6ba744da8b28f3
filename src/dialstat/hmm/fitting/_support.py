"""How few rows or sequences a state rests on. The parameters of one that has few give them away."""

from typing import Any

import numpy as np

from dialstat._core.sequences import Sequences
from dialstat.hmm.data._columns import sequences_needed
from dialstat.hmm.data._observations import Observations
from dialstat.hmm.emissions import Family
from dialstat.hmm.fitting._baum_welch import Run

BLOCK_CELLS = 2**17  # of rows × states, at a time


def least_support(data: Observations, run: Run, family: Family[Any], enough: int) -> int:
    """The fewest rows behind a state or a mixture's component, or sequences if those are too few.

    It counts no further than `enough`.
    """
    needed = sequences_needed(enough, len(data.lengths))
    if run.counts is not None:  # most fits need no further look at the rows
        visits = (run.counts.starts + run.counts.transitions.sum(axis=1)).sum(axis=0)
        fewest = (visits[:, None] * family.components(run.emissions)).min()
        fewest /= 1 if data.weights is None else data.weights.max()
        if fewest >= max(enough, (needed - 1) * data.lengths.max() + 1):
            return enough
    starts = Sequences(data.lengths).starts
    firsts = starts[np.unique(starts * run.chain.n_states // BLOCK_CELLS, return_index=True)[1]]
    rows = holders = np.zeros(())
    for first, end in zip(firsts, [*firsts[1:], len(data)], strict=True):
        block = data.take(np.arange(first, end))
        beliefs = block.beliefs(run.chain, run.emissions)[:, :, None]
        beliefs = beliefs * family.components(run.emissions, block.X)
        own = np.add.reduceat(beliefs, Sequences(block.lengths).starts)
        rows, holders = rows + own.sum(axis=0), holders + own.clip(max=1).sum(axis=0)
        if rows.min() >= enough and holders.min() >= needed:
            return enough
    n_rows, n_holders = round(rows.min()), round(holders.min())
    # A state that has lost all its rows keeps the parameters of its last.
    return max(min(n_rows, n_holders if n_holders < needed else enough), 1)
