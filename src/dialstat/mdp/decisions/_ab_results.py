"""The result of `ab_test`."""

from collections.abc import Hashable
from dataclasses import dataclass
from html import escape
from math import inf, isfinite, nan
from typing import Any

import numpy as np
import pandas as pd

from dialstat._core.categories import Categories
from dialstat._core.columns import suggestion
from dialstat._core.formatting import bracket, printable
from dialstat.mdp.evaluation._interval import Interval

ALL = "(all)"  # the segment of all dialogues


@dataclass(frozen=True, eq=False)
class Contrast:
    """One arm against the control. With a `refusal`, the log says nothing of it."""

    metric: Hashable
    segment: Hashable
    arm: Hashable
    n_users: int
    difference: Interval
    control_mean: float = nan
    relative_bounds: tuple[float, float] = (-inf, inf)
    refusal: str = ""

    def record(self) -> dict[str, Any]:
        found, base = self.difference, self.control_mean
        verdict = "higher" if found.low > 0 else "lower" if found.high < 0 else "undecided"
        return {
            "metric": self.metric,
            "segment": self.segment,
            "arm": self.arm,
            "users": self.n_users,
            "control_mean": base,
            "mean": base + found.estimate,
            "difference": nan if self.refusal else found.estimate,
            "low": found.low,
            "high": found.high,
            "relative": np.clip(found.estimate / abs(base), *self.relative_bounds) if base else nan,
            "relative_low": self.relative_bounds[0],
            "relative_high": self.relative_bounds[1],
            "verdict": "unknown" if self.refusal else verdict,
        }


@dataclass(frozen=True, eq=False, repr=False)
class ABTest:
    """Every arm against the control, as `ab_test` returns them.

    Attributes
    ----------
    control : hashable
        The action with which the others are compared.
    level : float
        The chance that all the differences' intervals hold together.
    sequential : bool
        Whether they also hold together with those of all other looks.
    design : str
        How the arms were assigned, in words.
    n_users : int
        The size of the log.
    by : column name or None
        What makes the segments.
    discount : float
        With which the dialogues' rewards were summed.
    """

    control: Hashable
    level: float
    sequential: bool
    design: str
    n_users: int
    by: Hashable | None
    discount: float
    _contrasts: list[Contrast]

    def difference(
        self, arm: Hashable, *, metric: Hashable | None = None, segment: Hashable = ALL
    ) -> Interval:
        """An arm's mean less the control's.

        Parameters
        ----------
        arm : hashable
            An action other than the control.
        metric : column name, optional
            One of the `metrics`; by default the reward.
        segment : hashable, optional
            A value of the column `by`; by default all dialogues.

        Returns
        -------
        Interval
            Where the log cannot compare them, it has infinite bounds and a note that says why.
        """
        found = self._contrasts
        metric = found[0].metric if metric is None else metric
        for name, wanted in {"metric": metric, "segment": segment, "arm": arm}.items():
            known = list(dict.fromkeys(getattr(contrast, name) for contrast in found))
            if (code := Categories(known).code(wanted)) < 0:
                raise ValueError(f"no {name} {wanted!r} was compared; {suggestion(wanted, known)}")
            found = [contrast for contrast in found if getattr(contrast, name) == known[code]]
        return found[0].difference

    def to_frame(self) -> pd.DataFrame:
        """All the comparisons as a table.

        Returns
        -------
        DataFrame
            A row for each `metric`, `segment` and `arm`: the arm's `users`; the `control_mean` and
            the arm's `mean`; their `difference`, from `low` to `high`; that as a share of the
            control's mean, `relative`, from `relative_low` to `relative_high`, which are infinite
            if that mean may be 0; and the `verdict`, "higher", "lower" or "undecided". Where the
            verdict is "unknown", the estimates are missing and `notes` says why.
        """
        return pd.DataFrame([contrast.record() for contrast in self._contrasts])

    @property
    def notes(self) -> list[str]:
        """What the intervals rest on, and whatever qualifies any of them."""
        judged = [c.difference for c in self._contrasts if not c.refusal]
        notes = [judged[0].basis, *(note for found in judged for note in found.notes)]
        notes += [
            f"Unknown{f' for {c.segment!r}' * (c.segment != ALL)}: {c.refusal}."
            for c in self._contrasts
            if c.refusal
        ]
        return list(dict.fromkeys(notes))

    def __repr__(self) -> str:
        table = self._shown().map(printable).to_string(index=False)
        return "\n".join([*map(printable, self._heading()), table, *map(printable, self.notes)])

    def _repr_html_(self) -> str:
        above, below = (
            "".join(f"<p>{escape(x)}</p>" for x in part) for part in (self._heading(), self.notes)
        )
        return above + self._shown().to_html(index=False) + below

    def _heading(self) -> list[str]:
        level, together = (
            f"{100 * self.level:g}%",
            " that all hold together" * (len(self._contrasts) > 1),
        )
        looks = ", however often you look" * self.sequential
        return [
            f"{self.n_users:,} users, {self.design}",
            f"Each arm less {self.control!r}, with {level} intervals{together}{looks}",
        ]

    def _shown(self) -> pd.DataFrame:
        table = self.to_frame()
        shown = table[["metric", *["segment"] * (self.by is not None), "arm"]].assign(
            users=table["users"].map("{:,}".format),
            control=table["control_mean"].map("{:.4g}".format),
            difference=[bracket(contrast.difference) for contrast in self._contrasts],
            relative=[
                f"{x.relative:+.1%} [{x.relative_low:+.1%}, {x.relative_high:+.1%}]"
                if isfinite(x.relative_high)
                else "-"
                for x in table.itertuples()
            ],
            verdict=table["verdict"],
        )
        shown.loc[table["verdict"] == "unknown", ["control", "difference"]] = "-"
        return shown.fillna("(missing)")
