"""The words and values behind a rating, by integrated gradients (Sundararajan et al., 2017)."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from dialstat._core.arrays import Floats, Indices
from dialstat.kernels.text import History
from dialstat.quality.encoding._design import Design
from dialstat.quality.encoding._history import blocks, levels
from dialstat.quality.models.estimator._reasons import Reasons
from dialstat.quality.models.estimator._stages import Head, Scorer, by_member


@dataclass(frozen=True, eq=False)
class Attribution:
    """How the expected rating at the row `ends` depends on the stacked features of each row."""

    head: Head
    history: History
    ends: Indices  # for each row: itself, or the last of its dialogue
    members: Indices
    by_turn: bool

    def slopes(self, member: int, rows: Indices) -> tuple[Floats, Floats]:
        """The slope in each row's own stacked features, and the effect of all rows together."""
        ends, places = np.unique(self.ends[rows], return_inverse=True)
        inputs, network = levels(self.history, ends), self.head.network(member)
        slopes = network.mean_slopes(inputs, self.head.scale.line)
        spans = np.minimum([*self.history.windows, np.inf], self.history.turns[ends, None] + 1)
        share = ((self.ends[rows] - rows)[:, None] < spans[places]) / spans[places]
        by_level = slopes.reshape(len(ends), spans.shape[1], -1)[places]
        return np.einsum("rl,rls->rs", share, by_level), (slopes * inputs).sum(axis=1)[places]

    def batches(self) -> list[tuple[int, Indices]]:
        return [(member, rows) for member, own in by_member(self.members) for rows in blocks(own)]

    def own_effects(self, stacked: Floats) -> Floats:
        """What each row as a whole adds to the rating."""
        effects = np.empty(len(stacked))
        for member, rows in self.batches():
            effects[rows] = (self.slopes(member, rows)[0] * stacked[rows]).sum(axis=1)
        return effects


def largest_effects(
    attribution: Attribution,
    scorer: Scorer,
    design: Design,
    stacked: Floats,
    reasons: Reasons,
    top: int,
) -> tuple[Indices, Indices, Floats]:
    """The row, reason and effect of each row's `top` reasons. A row's largest comes first."""
    found, n_scores = [], scorer.intercept.shape[1]
    whole = sparse.hstack(design.blocks(), format="csr")
    for member, rows in attribution.batches():
        slopes, total = attribution.slopes(member, rows)
        inputs = whole[rows].tocoo()
        row, place = inputs.coords
        coef = scorer.weights(member)[0].take(place, axis=0)
        slope = np.einsum("es,es->e", coef, slopes[:, :n_scores].take(row, axis=0))
        direct = place < design.measures.shape[1]  # the network reads the measures themselves too
        slope[direct] += slopes[row[direct], n_scores + place[direct]]
        earlier = total - (slopes * stacked[rows]).sum(axis=1)
        earlier *= (attribution.history.turns[rows] > 0) & attribution.by_turn
        whole_rows = {reasons.earlier: earlier}  # the reasons that every row has
        if design.vectors is not None:
            vectors, weights = design.vectors[rows], scorer.weights(member)[0][whole.shape[1] :]
            for number, own in reasons.meanings:
                whole_rows[number] = (vectors[:, own] @ weights[own] * slopes[:, :n_scores]).sum(1)
        sizes = np.concatenate([inputs.data * slope * reasons.novelty[place], *whole_rows.values()])
        reason = np.r_[reasons.of(rows[row], place), np.repeat(list(whole_rows), len(rows))]
        row = np.r_[row, np.tile(np.arange(len(rows)), len(whole_rows))]
        # By way of columns, the entries are sorted and summed with no comparisons.
        effects = sparse.coo_array((sizes, (row, reason))).tocsc().tocsr()
        row, kept = _largest(effects, top)
        found.append((rows[row], effects.indices[kept], effects.data[kept]))
    rows, reason, sizes = map(np.concatenate, zip(*found, strict=True))
    return rows, reason, sizes


def _largest(effects: sparse.csr_array, top: int) -> tuple[Indices, Indices]:
    """The row and the place of each row's `top` entries other than 0, by row and then by size."""
    sizes, starts, counts = abs(effects.data), effects.indptr[:-1], np.diff(effects.indptr)
    # Sorting takes most of the time, so first set aside what `top` others are sure to exceed.
    cuts = starts[:, None] + counts[:, None] * np.arange(n := min(top, counts.max())) // n
    least = np.maximum.reduceat(sizes, cuts.ravel()).reshape(-1, n).min(axis=1)
    places = np.flatnonzero((sizes >= least.repeat(counts)) & (sizes > 0))
    rows = np.arange(len(counts)).repeat(counts)[places]
    order = np.lexsort([-sizes[places], rows])
    kept = np.arange(len(rows)) - rows.searchsorted(rows) < top
    return rows[kept], places[order[kept]]
