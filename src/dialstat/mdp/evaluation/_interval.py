"""The result of every interval method, and the checks of its level."""

from dataclasses import dataclass, field
from html import escape
from typing import Self

import numpy as np
import pandas as pd

from dialstat._core.arrays import Floats
from dialstat._core.checks import count, numbers, real
from dialstat._core.formatting import bracket, printable

MAX_DRAWS = 100_000_000
MARKOV_SIGNIFICANCE = 0.05


@dataclass(frozen=True, eq=False)
class Interval:
    """An estimate with its confidence interval.

    Attributes
    ----------
    estimate : float
        The best single value.
    low, high : float
        The bounds, between which lies the central `level` of the `samples`.
    level : float
        The confidence level, such as 0.95.
    method : str
        The method that gave it.
    samples : ndarray
        Draws that show its uncertainty.
    notes : tuple of str
        Whatever qualifies the result, in words.
    markov : Interval or None
        For the robust method, the interval that a Markov state and random actions would give.
    markov_p_value : float or None
        Small if the log contradicts the Markov assumption. None if no dialogue has a second turn.
    paired : bool
        Whether it is for the difference of two policies.
    exact : bool
        Whether it rests on no assumption about what the state hides.
    adjusted_for : tuple of str
        What the logged actions depended on besides the state, and it allows for.
    added_to_state : tuple of str
        If it was extrapolated, the parts of the history that were added to the state.
    assumed : float or None
        If it was extrapolated, the share of its width that is assumption: what would be left if
        more data took all the noise out of the same figures.
    """

    estimate: float
    low: float
    high: float
    level: float
    method: str
    samples: Floats = field(repr=False)
    notes: tuple[str, ...] = ()
    markov: "Interval | None" = None
    markov_p_value: float | None = None
    paired: bool = False
    exact: bool = False
    adjusted_for: tuple[str, ...] = ()
    added_to_state: tuple[str, ...] = ()
    assumed: float | None = None

    @classmethod
    def of(cls, samples: Floats, level: float, method: str, estimate: float | None = None) -> Self:
        """Make an interval from draws.

        Parameters
        ----------
        samples : ndarray
            The draws.
        level : float
            The share of them that lies between the bounds.
        method : str
            The name of the method that drew them.
        estimate : float, optional
            By default, their median. It is kept within the bounds.

        Returns
        -------
        Interval
            With no notes.
        """
        samples = numbers("samples", samples, 1)
        if not (len(samples) and np.isfinite(samples).all() and np.isfinite(estimate or 0)):
            raise ValueError("an interval needs at least one draw, and only finite numbers")
        low, median, high = bounds(samples, real("level", level, 0, 1)).tolist()
        return cls(
            median if estimate is None else min(max(float(estimate), low), high),
            low,
            high,
            level,
            method,
            samples,
        )

    @property
    def width(self) -> float:
        """The distance between the bounds."""
        return self.high - self.low

    def to_frame(self) -> pd.DataFrame:
        """The interval as a table.

        Returns
        -------
        DataFrame
            One row: estimate, low, high, level and method.
        """
        names = ["estimate", "low", "high", "level", "method"]
        return pd.DataFrame([{name: getattr(self, name) for name in names}])

    @property
    def undecided(self) -> bool:
        """Whether it is a difference that may have either sign."""
        return self.paired and self.low < 0 < self.high

    @property
    def remarks(self) -> list[str]:
        """What it rests on, what the Markov assumption would give if it is undecided, and notes."""
        return [*filter(None, [self.basis, self._if_markov()]), *self.notes]

    @property
    def basis(self) -> str:
        """Whether it is exact or extrapolated, in words; empty for the Markov methods."""
        adjusted = f" Adjusted for {_listed(self.adjusted_for)}." * bool(self.adjusted_for)
        if self.exact:
            return f"Exact: it assumes nothing about what the state hides.{adjusted}"
        if self.assumed is None:
            return ""
        added = f", with {_listed(self.added_to_state)} in the state" * bool(self.added_to_state)
        return f"Extrapolated{added}: {self.assumed:.0%} of the width is assumption.{adjusted}"

    def _if_markov(self) -> str:
        p = self.markov_p_value
        if (
            self.markov is None
            or p is None
            or self.exact
            or self.adjusted_for
            or not self.undecided
        ):
            return ""
        verdict = "contradicts" if p < MARKOV_SIGNIFICANCE else "does not contradict"
        return (
            f"Undecided. The Markov assumption would give {bracket(self.markov)}, "
            f"and the log {verdict} it ({p_value(p)})."
        )

    def __repr__(self) -> str:
        return (
            f"Interval(estimate={self.estimate:.5g}, low={self.low:.5g}, high={self.high:.5g}, "
            f"level={self.level:.4g}, method={self.method!r})"
        ) + "".join(f"\n  {remark}" for remark in self.remarks)

    def _repr_html_(self) -> str:
        remarks = "".join(f"<p>{escape(remark)}</p>" for remark in self.remarks)
        return self.to_frame().to_html(index=False) + remarks


def _listed(names: tuple[str, ...]) -> str:
    shown = [*map(printable, names[:3]), *[f"{len(names) - 3} more"] * (len(names) > 3)]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def p_value(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.2g}"


def bounds(samples: Floats, level: float) -> Floats:
    """The lower bound, median and upper bound along axis 0, as `np.quantile` but sooner."""
    ordered = np.sort(samples, axis=0).T
    at = (len(samples) - 1) * np.array([(1 - level) / 2, 0.5, (1 + level) / 2])
    below = at.astype(np.intp)
    under, over = ordered[..., below], ordered[..., np.minimum(below + 1, len(samples) - 1)]
    return (under + (at - below) * (over - under)).T


def check_level(level: float, draws: int) -> None:
    if not 0 < real("level", level, 0, 1) < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, got {level!r}")
    if count("draws", draws, 1, MAX_DRAWS) * (1 - level) < 2 - 1e-9:
        raise ValueError(
            f"draws={draws} cannot reach the tails of level={level}: use at least "
            f"{int(np.ceil(2 / (1 - level) - 1e-6))}"
        )
