"""Tables for people: ratings of turns, dialogues ranked, and the reasons."""

from typing import Any

import numpy as np
import pandas as pd

from dialstat._core.arrays import Floats
from dialstat._core.sequences import Sequences
from dialstat.kernels.text import History
from dialstat.quality.encoding._labels import dialogue_codes, dialogue_names, last_rows
from dialstat.quality.models.estimator._attribution import Attribution, largest_effects
from dialstat.quality.models.estimator._reasons import Reasons
from dialstat.quality.models.estimator._stages import POOLED, Head, checksums, members_of


class RatedTable:
    """A `QualityEstimator` applied to a table, each training dialogue by the member without it."""

    def __init__(self, model: Any, frame: pd.DataFrame, sequences: Sequences) -> None:
        self._model, self._index = model, frame.index
        self._sequences, self._names = sequences, dialogue_names(sequences)
        self._cells = model.columns_._read(frame, sequences)
        turns, self._dialogues = sequences.turns, dialogue_codes(sequences)
        self._design = model._design(self._cells, turns)
        members = members_of(checksums(self._design, self._cells.texts, sequences), model.held_out_)
        self._members, self._rows = members[self._dialogues], np.arange(len(frame))
        self._stacked = model.scorer_.stacked(self._design, self._members)
        self._history = History(self._stacked, turns, model.windows_)

    def turns(self, head: Head, *, balanced: bool) -> pd.DataFrame:
        found = head.probabilities(self._history, self._rows, self._members)
        columns = _ratings(head, self._sequences.scatter(found), balanced)
        held_out = self._sequences.scatter(self._members != POOLED)
        return pd.DataFrame(columns | {"held_out": held_out}, self._index)

    def dialogues(self, *, balanced: bool) -> pd.DataFrame:
        turn_head, head = self._model.turn_head_, self._model.dialogue_head_
        lengths, last = self._sequences.lengths, last_rows(self._sequences)
        turns = self._history.turns
        if turn_head is None:
            changes = self._attribution().own_effects(self._stacked)
        else:
            mean = turn_head.scale.expected
            expected = mean(turn_head.probabilities(self._history, self._rows, self._members))
            totals = pd.Series(expected).groupby(self._dialogues).cumsum().to_numpy()
            network = turn_head.network(POOLED)
            typical = mean(network.probabilities(np.zeros((1, len(network.weights)))))
            before = np.where(turns, (totals - expected) / np.maximum(turns, 1), typical)
            changes = expected - before
        if head is None:
            ratings = {"expected": totals[last] / lengths}
        else:
            found = head.probabilities(self._history, last, self._members)
            ratings = {"expected": head.scale.expected(found)} | _ratings(head, found, balanced)
        worst = pd.Series(changes).groupby(self._dialogues).idxmin().to_numpy()
        ratings |= {"turns": lengths, "worst_turn": turns[worst] + 1}
        table = pd.DataFrame(ratings | {"held_out": self._members[last] != POOLED}, self._names)
        return table.sort_values("expected", kind="stable")

    def reasons(self, top: int) -> pd.DataFrame:
        model = self._model
        reasons = Reasons(
            model.columns_, model.encoding_, model.embedding_, self._cells, self._design
        )
        rows, reason, effect = largest_effects(
            self._attribution(), model.scorer_, self._design, self._stacked, reasons, top
        )
        places = self._sequences.gather(self._rows)[rows]
        order = np.argsort(places, kind="stable")
        rows, reason, effect = rows[order], reason[order], effect[order]
        table = {
            "dialogue": self._names[self._dialogues[rows]],
            "turn": self._history.turns[rows] + 1,
            **reasons.describe(reason, rows),
            "effect": effect,
        }
        # pandas and Dask refuse to group or write by a name that is both a column and a level.
        names = [None if name in table else name for name in self._index.names]
        return pd.DataFrame(table).set_axis(self._index[places[order]].set_names(names))

    def _attribution(self) -> Attribution:
        if (head := self._model.turn_head_) is not None:
            return Attribution(head, self._history, self._rows, self._members, by_turn=True)
        ends = last_rows(self._sequences)[self._dialogues]
        head = self._model.dialogue_head_
        return Attribution(head, self._history, ends, self._members, by_turn=False)


def _ratings(head: Head, probabilities: Floats, balanced: bool) -> dict[str, Any]:
    columns = {"predicted": head.decide(probabilities, balanced=balanced)}
    if head.scale.values is not None:
        columns["expected"] = head.scale.expected(probabilities)
    if not head.scale.continuous:
        names, values = probability_names(head.scale.classes), head.scale.values
        rising = range(len(names)) if values is None else values.argsort()
        columns |= {names[at]: probabilities[:, at] for at in rising}
    return columns


def probability_names(classes: Any) -> list[str]:
    """p_3 for the rating 3, also where missing ratings have made it 3.0."""
    return [f"p_{x:.15g}" if isinstance(x, float) else f"p_{x}" for x in classes.tolist()]
