"""The words and values behind a rating, by integrated gradients (Sundararajan et al., 2017)."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from dialstat._core.arrays import Floats, Indices
from dialstat.kernels import History
from dialstat.quality._columns import Cells, Columns
from dialstat.quality._encoding import Design, Encoding
from dialstat.quality._history import blocks, levels
from dialstat.quality._stages import Head, Scorer
from dialstat.quality._text import measure_names

EARLIER = "earlier exchanges"
_APOSTROPHES = "'\u2019"


@dataclass(frozen=True, eq=False)
class Attribution:
    """How the expected rating at the row `ends` depends on the signals of each row."""

    head: Head
    history: History
    ends: Indices  # for each row: itself, or the last of its dialogue
    members: Indices
    by_turn: bool

    def slopes(self, member: int, rows: Indices) -> tuple[Floats, Floats]:
        """The slope in each row's own signals, and the effect of all rows together."""
        ends, places = np.unique(self.ends[rows], return_inverse=True)
        inputs, network = levels(self.history, ends), self.head.network(member)
        slopes = network.mean_slopes(inputs, self.head.scale.line)
        spans = np.minimum([*self.history.windows, np.inf], self.history.turns[ends, None] + 1)
        share = ((self.ends[rows] - rows)[:, None] < spans[places]) / spans[places]
        by_level = slopes.reshape(len(ends), spans.shape[1], -1)[places]
        return np.einsum("rl,rls->rs", share, by_level), (slopes * inputs).sum(axis=1)[places]

    def batches(self) -> list[tuple[int, Indices]]:
        return [
            (member, rows)
            for member in np.unique(self.members).tolist()
            for rows in blocks(np.flatnonzero(self.members == member))
        ]

    def own_effects(self, signals: Floats) -> Floats:
        """What each row as a whole adds to the rating."""
        effects = np.empty(len(signals))
        for member, rows in self.batches():
            effects[rows] = (self.slopes(member, rows)[0] * signals[rows]).sum(axis=1)
        return effects


class Reasons:
    """What users call the inputs. A column's inputs are one reason, and so is each term."""

    def __init__(self, columns: Columns, encoding: Encoding) -> None:
        self._columns = columns
        numeric = [(name, str(name)) for name in columns.numeric]
        owners = [
            (name, None)
            for name, kept in zip(columns.categorical, columns.categories, strict=True)
            for _ in kept
        ]
        inputs = [
            *numeric,
            *(numeric[i] for i in encoding.missing_flags),
            *((None, name) for name in [*measure_names(columns.text), "turn", "turn"]),
            *(owners[i] for i in encoding.tracked_categories),
            *owners,
            *((name, _spelled(term)) for name in columns.text for term in encoding.terms),
            (None, EARLIER),
        ]
        numbers: dict[Any, int] = {}
        self.of_input = np.array([numbers.setdefault(key, len(numbers)) for key in inputs])
        self._names = np.array(list(numbers), dtype=object)
        # A term counts against its usual presence, so one that every text holds explains nothing.
        self.novelty = np.ones(len(inputs) - 1)
        self.novelty[len(self.novelty) - encoding.term_shares.size :] -= (
            encoding.term_shares.ravel()
        )

    def describe(self, reasons: Indices, rows: Indices, cells: Cells) -> dict[str, Any]:
        """The column and the feature of each reason, with the value that its row has."""
        columns, (names, features) = self._columns, self._names[reasons].T
        for i, name in enumerate(columns.numeric):
            values = cells.numbers[rows[chosen := names == name], i]
            features[chosen] = [f"{name}={x:g}" if x == x else f"{name}=missing" for x in values]
        for i, name in enumerate(columns.categorical):
            known = np.array([*columns.category_names, f"{name}=other"], dtype=object)
            chosen = names == name
            features[chosen] = known[cells.places[rows[chosen], i]]
        for i, name in enumerate(columns.text):
            for at in np.flatnonzero(names == name):
                features[at] = _whole_words(features[at], cells.texts.text(i, rows[at]))
        return {"column": names, "feature": features}


def _spelled(term: str) -> str:
    return re.sub(f" ?([{_APOSTROPHES}]) ?", r"\1", term.strip()) or "(empty)"


def _whole_words(term: str, text: str) -> str:
    """Words are split at apostrophes, but people know "t" and "'t" as "don't"."""
    if any(mark in text for mark in _APOSTROPHES):
        before, after = (r"\b" * bool(re.match(r"\w", x)) for x in (term[0], term[-1]))
        joined = f"[\\w{_APOSTROPHES}]{{0,20}}"
        if found := re.search(f"{joined}{before}{re.escape(term)}{after}{joined}", text.lower()):
            return found[0]
    return term


def largest_effects(
    attribution: Attribution,
    scorer: Scorer,
    design: Design,
    signals: Floats,
    reasons: Reasons,
    top: int,
) -> pd.DataFrame:
    """The `top` reasons of each row: row, reason and effect, by row and then by size."""
    found, n_scores = [], scorer.intercept.shape[1]
    whole = sparse.hstack(design.blocks(), format="csr")
    for member, rows in attribution.batches():
        slopes, total = attribution.slopes(member, rows)
        inputs = whole[rows].tocoo()
        row, place = inputs.coords
        slope = (scorer.weights(member)[0][place] * slopes[row, :n_scores]).sum(axis=1)
        direct = place < design.measures.shape[1]  # the network reads the measures themselves too
        slope[direct] += slopes[row[direct], n_scores + place[direct]]
        earlier = total - (slopes * signals[rows]).sum(axis=1)
        earlier *= (attribution.history.turns[rows] > 0) & attribution.by_turn
        effects = (
            sparse.coo_array(
                (
                    np.r_[inputs.data * slope * reasons.novelty[place], earlier],
                    (np.r_[row, : len(rows)], reasons.of_input[np.r_[place, [-1] * len(rows)]]),
                )
            )
            .tocsr()
            .tocoo()
        )
        order = np.lexsort([-abs(effects.data), effects.row])
        ranks = np.arange(effects.nnz) - np.searchsorted(effects.row, effects.row)
        kept = order[(ranks < top) & (effects.data[order] != 0)]
        table = {"row": rows[effects.row[kept]], "reason": effects.col[kept]}
        found.append(pd.DataFrame(table | {"effect": effects.data[kept]}))
    return pd.concat(found).sort_values("row", kind="stable")
