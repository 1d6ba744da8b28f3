"""The dialogues that the report quotes."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from dialstat._core.arrays import Floats, Indices
from dialstat._core.columns import is_missing
from dialstat.quality.report._log import ReportLog
from dialstat.quality.report._model import Modelled
from dialstat.quality.trouble._signals import SIGNALS

_MOST_TURNS = 40  # shown of one dialogue
_REASONS = 3  # shown of one turn


@dataclass(frozen=True, eq=False)
class Quoter:
    log: ReportLog
    columns: list[Hashable]  # to show of each exchange
    modelled: Modelled | None
    turn_ratings: Floats | None

    def example(self, row: int) -> dict[str, Any]:
        """An exchange, after the one before it."""
        dialogue = self.log.owners[row]
        turns = self._turns(range(max(row - 1, self.log.rows(dialogue).start), row + 1))
        return self._about(dialogue) | {"shown": turns, "worst_turn": turns[-1]["number"]}

    def whole(self, dialogues: Indices) -> list[dict[str, Any]]:
        log, found = self.log, []
        rated = self._rated([row for dialogue in dialogues for row in log.rows(dialogue)])
        for dialogue in dialogues:
            rows = log.rows(dialogue)
            if self.modelled:
                summary = self.modelled.ranked.iloc[dialogue].to_dict()
            else:
                signs = log.signals.iloc[rows].any(axis=1).to_numpy()
                summary = {
                    "turns": len(rows),
                    "worst_turn": signs.argmax() + 1 if signs.any() else 0,
                }
            start = max(0, min(summary["worst_turn"] - _MOST_TURNS // 2, len(rows) - _MOST_TURNS))
            shown = rows[start : start + _MOST_TURNS]
            turns = [
                x | rated.get(row, {}) for row, x in zip(shown, self._turns(shown), strict=True)
            ]
            curve = [rated[row]["expected"] for row in rows if row in rated]
            found.append(summary | self._about(dialogue) | {"shown": turns, "curve": curve})
        return found

    def _about(self, dialogue: int) -> dict[str, Any]:
        log = self.log
        measured = log.measured[dialogue] and log.basis != "signals"
        return {
            "name": log.names[dialogue],
            "group": log.group_names[log.groups[dialogue]],
            "rating": log.measure.dialogues[dialogue] if measured else None,
        }

    def _turns(self, rows: range) -> list[dict[str, Any]]:
        log, ratings = self.log, self.turn_ratings
        first = log.rows(log.owners[rows.start]).start
        cells = log.frame.iloc[rows.start : rows.stop][self.columns].to_dict("records")
        signs = log.signals.iloc[rows.start : rows.stop]
        return [
            {
                "number": row - first + 1,
                "texts": {name: str(x) for name, x in texts.items() if not is_missing(x)},
                "signals": [SIGNALS[name].theme for name in signs.columns[counts > 0]],
                "rating": None if ratings is None or np.isnan(ratings[row]) else ratings[row],
                "reasons": [],
            }
            for row, texts, counts in zip(rows, cells, signs.to_numpy(), strict=True)
        ]

    def _rated(self, rows: Iterable[int]) -> dict[int, dict[str, Any]]:
        """What the model expects of each row, and what lowers that."""
        if not (self.modelled and (rows := list(rows))):
            return {}
        model, chosen = self.modelled.model, self.modelled.table.iloc[rows]
        expected = model.rate_turns(chosen)["expected"] if model.rates_turns_ else {}
        reasons = model.explain(chosen, top=2 * _REASONS)
        least = np.ptp(np.asarray(model.values_)) / 200  # a smaller effect would show as 0
        harms = reasons[(reasons["effect"] < -least) & ~reasons["feature"].isin(list(SIGNALS))]
        if "unanswered" in self.log.signals:  # the user's words are not what went wrong there
            harms = harms[self.log.signals["unanswered"].to_numpy()[harms.index] == 0]
        harms, by_row = harms.groupby(level=0).head(_REASONS), defaultdict(list)
        for at, reason in zip(harms.index, harms.to_dict("records"), strict=True):
            by_row[at].append(reason)
        return {row: {"expected": expected.get(row), "reasons": by_row[row]} for row in rows}
