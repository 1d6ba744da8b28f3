"""The results of `compare_groups`."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from html import escape
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from dialstat._core.categories import UNSEEN, Categories
from dialstat._core.checks import choice
from dialstat._core.columns import suggestion
from dialstat._core.formatting import bracket, printable
from dialstat._core.inference import simultaneous_level
from dialstat.quality.evaluation.groups._prediction_powered import Mean, gap_bounds, ratings_needed


@dataclass(frozen=True)
class GroupDifference:
    """One group's figure less another's.

    Attributes
    ----------
    first, second : hashable
        The groups.
    estimate, low, high : float
        The difference and its interval.
    more_ratings : int or None
        0 if the interval leaves out 0. Otherwise, how many more rated dialogues in each group
        would show a gap of the estimated size four times in five; None if the estimate is about 0.
    unrated : int
        The most dialogues that either group has left to rate. Ratings beyond those need new ones.
        With clusters, only those that have no rating yet count.
    """

    first: Hashable
    second: Hashable
    estimate: float
    low: float
    high: float
    more_ratings: int | None
    unrated: int

    @property
    def verdict(self) -> str:
        """What the interval says, in words."""
        if self.more_ratings == 0:
            return f"{self.first if self.estimate > 0 else self.second} is higher"
        if self.more_ratings is None:
            return "not settled: no gap is in sight"
        new = ", which takes new dialogues" * (self.more_ratings > self.unrated)
        about = int(float(f"{self.more_ratings:.2g}"))
        return f"not settled: rate about {about:,} more in each group{new}"

    def __repr__(self) -> str:
        return printable(f"{self.first} - {self.second}: {bracket(self)}; {self.verdict}")


@dataclass(frozen=True, eq=False)
class GroupComparison:
    """The result of `compare_groups`.

    Attributes
    ----------
    groups : Index
        Their names.
    bad_below : float
        A dialogue is bad if its rating is below this.
    level : float
        The coverage of each group's interval, and of all `differences` together.
    cluster : hashable or None
        The column of the customers or tasks that the intervals take for the unit.
    """

    groups: pd.Index
    bad_below: float
    level: float
    _means: dict[str, list[Mean]] = field(repr=False)
    cluster: Hashable | None = None

    def to_frame(self) -> pd.DataFrame:
        """A row for each group.

        Returns
        -------
        DataFrame
            The numbers of `dialogues` and of `rated` ones; the `mean` rating and the share that is
            `bad`, each with bounds such as `mean_low` and `mean_high`; and `worth`, the number of
            independent ratings that without scores would give as precise a mean. With a `cluster`,
            also the number of `clusters` that have a rating.
        """
        means = self._means["mean"]
        table: dict[str, Any] = {
            "dialogues": [mean.size for mean in means],
            "rated": [mean.rated for mean in means],
        }
        if self.cluster is not None:
            table["clusters"] = [np.count_nonzero(x.jackknife.counts) for x in means if x.jackknife]
        for name, found in self._means.items():
            low, high = zip(*(mean.bounds(self.level) for mean in found), strict=True)
            table |= {name: [x.estimate for x in found], f"{name}_low": low, f"{name}_high": high}
        return pd.DataFrame(table | {"worth": [mean.worth for mean in means]}, self.groups)

    def difference(self, first: Hashable, second: Hashable, *, of: str = "mean") -> GroupDifference:
        """One group's figure less another's, for a pair that was chosen before looking.

        Parameters
        ----------
        first, second : hashable
            Two groups.
        of : {"mean", "bad"}
            The mean rating, or the share of bad dialogues.

        Returns
        -------
        GroupDifference
            With its interval.
        """
        return self._difference(first, second, of, self.level)

    def _difference(
        self, first: Hashable, second: Hashable, of: str, level: float
    ) -> GroupDifference:
        means = self._means[choice("of", of, *self._means)]
        if (a := means[self._place(first)]) is (b := means[self._place(second)]):
            raise ValueError(f"first and second are both {first!r}")
        low, high = gap_bounds(a, b, level)
        more = ratings_needed(a, b, level) if low <= 0 <= high else 0
        unrated = max(x.jackknife.unrated if x.jackknife else x.size - x.rated for x in (a, b))
        return GroupDifference(first, second, a.estimate - b.estimate, low, high, more, unrated)

    def differences(self, *, of: str = "mean", against: Hashable = None) -> list[GroupDifference]:
        """The difference of each pair of groups, with intervals that all hold together.

        Parameters
        ----------
        of : {"mean", "bad"}
            The mean rating, or the share of bad dialogues.
        against : hashable, optional
            Only the pairs with this group, whose intervals are then narrower.

        Returns
        -------
        list of GroupDifference
            In each, the group with the higher mean rating is first.
        """
        ranked = self.to_frame().sort_values("mean", ascending=False, kind="stable").index.tolist()
        pairs = list(combinations(ranked, 2))
        if against is not None:
            control = self.groups.tolist()[self._place(against)]
            pairs = [pair for pair in pairs if control in pair]
        level = simultaneous_level(self.level, len(pairs))
        return [self._difference(*pair, of, level) for pair in pairs]

    def __repr__(self) -> str:
        table = self._shown().rename(index=printable).to_string()
        return "\n".join([self._heading(), table, *self._gaps()])

    def _repr_html_(self) -> str:
        gaps = "".join(f"<p>{escape(line)}</p>" for line in self._gaps())
        return f"<p>{escape(self._heading())}</p>{self._shown().to_html()}{gaps}"

    def _place(self, name: Hashable) -> int:
        """A group may also be named as it is printed, such as "2027-01" for a period."""
        printed = list(map(str, self.groups))
        if (place := Categories(self.groups).code(name)) != UNSEEN:
            return place
        if name not in printed:
            raise ValueError(f"there is no group {name!r}; {suggestion(name, printed)}")
        return printed.index(str(name))

    def _heading(self) -> str:
        unit = "" if self.cluster is None else printable(f", clustered by {self.cluster}")
        return f"{100 * self.level:g}% intervals{unit}; a dialogue is bad below {self.bad_below:g}"

    def _shown(self) -> pd.DataFrame:
        table = self.to_frame()
        for name, style in (("mean", "z.3f"), ("bad", ".0%")):
            parts = zip(*(table.pop(name + end) for end in ("", "_low", "_high")), strict=True)
            table[name] = [f"{x:{style}} [{a:{style}}, {b:{style}}]" for x, a, b in parts]
        return table.drop(columns="worth").rename_axis(index=None)

    def _gaps(self) -> list[str]:
        return list(map(repr, self.differences())) if len(self.groups) <= 4 else []
