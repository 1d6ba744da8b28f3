"""Groups that are periods: their order in time, and where the level really changed."""

import calendar
import re
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from dialstat._core import names as usual
from dialstat._core.arrays import Codes, Flags, Floats, Indices
from dialstat._core.checks import choice
from dialstat._core.errors import Option, OptionError
from dialstat._core.inference import simultaneous_level
from dialstat.quality.evaluation.groups._compare import MIN_CLUSTERS, MIN_RATED, two_values
from dialstat.quality.evaluation.groups._prediction_powered import Mean, gap_bounds

_FREQUENCIES = {"day": "D", "week": "W", "month": "M"}
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_YEAR_FIRST = r"(?:19|20)\d\d(?:[-/. ]?[WQ]?\d+)+(?:[T ].*)?"
_COUNTED = r"(?:w|wk|cw|kw|week|day|month)[-_ ]?\d+"
_VERSIONS = re.compile("(.* )?(bot|model|version|release|variant|prompt)")  # though named by dates
_CYCLES = {"week|wk|cw|kw|w": 53, "month": 12}
_FORMATS = [f"%{a}{s}%{b}{s}%{y}" for a, b in ("dm", "md") for s in "/-." for y in "Yy"]
_FORMATS += ["%b %Y", "%B %Y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%m/%Y"]


def periods_of(times: pd.Series, dialogues: Indices, period: str) -> pd.Series:
    """The period in which each row's dialogue began, by its first day."""
    frequency = _FREQUENCIES[choice("period", period, *_FREQUENCIES)]
    if times.dtype.kind in "iuf":  # since 1970, in the unit that puts them in this century
        units = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
        fits = [unit for unit, size in units.items() if 9e8 < times.min() / size < 4e9]
        found = pd.to_datetime(times, unit=fits[0]) if fits else times.where(times.isna())
    else:
        found = times
    if found.dtype.kind != "M":
        found = pd.to_datetime(found, format="ISO8601", utc=True, errors="coerce")
    if (wrong := (found.isna() & times.notna()).to_numpy()).any():
        example = f"{times[wrong].tolist()[0]!r:.40}"
        problem = f" needs dates such as 2027-01-31, but {times.name!r} holds {example}"
        raise OptionError(Option("period"), problem)
    began = found.dt.tz_localize(None).groupby(dialogues).transform("min").dt.to_period(frequency)
    codes, distinct = pd.factorize(began)
    labels = distinct.start_time.strftime("%Y-%m" if period == "month" else "%Y-%m-%d")
    return pd.Series(pd.Categorical.from_codes(codes, labels), times.index, name=period)


def time_order(groups: pd.Index) -> Indices | None:
    """The groups' places from first to last; None if they are no periods, or leave doubt."""
    if isinstance(groups, pd.DatetimeIndex | pd.PeriodIndex):
        return groups.argsort()
    texts = pd.Series([str(name).strip().removesuffix(".0") for name in groups])
    numbers = [list(map(int, re.findall(r"\d+", text))) for text in texts]
    named = usual.is_named(groups.name, usual.CALENDAR, usual.PERIOD)
    lower = texts.str.lower()
    if lower.isin(_MONTHS + [name.lower() for name in calendar.month_name[1:]]).all():
        return _around([_MONTHS.index(text[:3]) + 1 for text in lower], 12)
    if lower.str.fullmatch(_COUNTED).all() or (named and texts.str.fullmatch(r"\d+").all()):
        counts, unit = [x[0] for x in numbers], f"{usual.words(groups.name)} {lower[0]}"
        sizes = [n for word, n in _CYCLES.items() if re.search(rf"\b({word})(\b|\d|_)", unit)]
        return _around(counts, sizes[0]) if sizes else np.argsort(counts)
    if texts.str.fullmatch(_YEAR_FIRST).all() and not usual.is_named(groups.name, _VERSIONS):
        return np.array(sorted(range(len(texts)), key=numbers.__getitem__))
    read = (pd.to_datetime(texts, format=form, errors="coerce") for form in _FORMATS)
    orders = {tuple(dates.argsort()) for dates in read if not dates.hasnans}
    return np.array(orders.pop()) if len(orders) == 1 else None


def _around(counts: list[int], cycle: int) -> Indices:
    """Weeks 51, 52, 1 and 2 are in that order: a gap of over half the year is outside the log."""
    order = np.argsort(counts)
    gaps = np.diff(np.sort(counts), prepend=min(counts))
    wraps = max(counts) <= cycle and gaps.max() > max(cycle / 2, cycle + min(counts) - max(counts))
    return np.roll(order, -gaps.argmax()) if wraps else order


@dataclass(frozen=True)
class Timeline:
    """Each dialogue's period, counted from 0, its rating or NaN, and how it counts."""

    periods: Indices
    ratings: Floats
    clusters: Codes | None  # None if dialogues are independent and drawn evenly
    weights: Floats | None

    def stretches(self, level: float) -> list[tuple[int, int, Mean]]:
        """The first period, the end and the mean of each run of periods that are alike.

        This is circular binary segmentation (Olshen et al., 2004). The run that stands out most is
        tested against the periods around it, at a level that allows for every run that might have.
        """
        size = int(self.periods.max()) + 1
        cuts = self._cuts(0, size, simultaneous_level(level, size * (size - 1) // 2))
        cuts = self._pruned([0, *cuts, size], simultaneous_level(level, size - 1))
        return [(a, b, self._mean(self._during(a, b))) for a, b in pairwise(cuts)]

    def _cuts(self, start: int, end: int, level: float) -> list[int]:
        rated = ~np.isnan(self.ratings) & (whole := self._during(start, end))
        if rated.sum() < 2 * MIN_RATED:
            return []
        places, y = self.periods[rated] - start, self.ratings[rated] - self.ratings[rated].mean()
        sums, counts = (np.r_[0, np.bincount(places, x, end - start).cumsum()] for x in (y, None))
        first, last = np.triu_indices(end - start + 1, 1)
        inside, outside = (n := counts[last] - counts[first]), len(y) - n
        enough = (np.minimum(inside, outside) >= MIN_RATED) & (first > 0)
        merits = enough * (sums[last] - sums[first]) ** 2 / np.maximum(inside * outside, 1)
        a, b = start + int(first[merits.argmax()]), start + int(last[merits.argmax()])
        run = self._during(a, b)
        if not merits.any() or self._clearance(run, whole & ~run, level) <= 0:
            return []
        cuts = sorted({start, a, b, end})
        inner = [cut for piece in pairwise(cuts) for cut in self._cuts(*piece, level)]
        return sorted(cuts[1:-1] + inner)

    def _pruned(self, cuts: list[int], level: float) -> list[int]:
        """A run has two ends, but the level may have changed at only one of them."""
        while len(cuts) > 2:
            runs = [self._during(a, b) for a, b in pairwise(cuts)]
            clearances = [self._clearance(*pair, level) for pair in pairwise(runs)]
            if min(clearances) > 0:
                break
            del cuts[1 + int(np.argmin(clearances))]
        return cuts

    def _clearance(self, first: Flags, second: Flags, level: float) -> float:
        """How far the interval of their difference stays from 0, in its own widths."""
        for rated in (own & ~np.isnan(self.ratings) for own in (first, second)):
            units = rated.sum() if self.clusters is None else len(np.unique(self.clusters[rated]))
            if rated.sum() < MIN_RATED or units < MIN_CLUSTERS:
                return -np.inf
        low, high = gap_bounds(self._mean(first), self._mean(second), level)
        return max(low, -high) / (high - low)

    def _during(self, start: int, end: int) -> Flags:
        return (start <= self.periods) & (self.periods < end)

    def _mean(self, own: Flags) -> Mean:
        span, ends = np.nanmax(self.ratings) - np.nanmin(self.ratings), two_values(self.ratings)
        clusters = None if self.clusters is None else self.clusters[own]
        weights = None if self.weights is None else self.weights[own]
        return Mean.of(self.ratings[own], np.zeros(own.sum()), span, ends, clusters, weights)
