"""A tree's inputs as small codes, and the splits of those that the search may try."""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from math import ceil, floor, log10
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dialstat._core.arrays import Flags, Floats
from dialstat._core.categories import factorize
from dialstat._core.columns import FEW_VALUES, as_numbers
from dialstat._core.errors import Option, OptionError
from dialstat._core.kinds import kind_of
from dialstat.mdp.learning.trees._allowed import Allowed
from dialstat.mdp.log._states import Coding
from dialstat.mdp.log._table import Log
from dialstat.mdp.log._transitions import Transitions
from dialstat.mdp.policy._memory import LAST_ACTION, RUN, TURN, USES, Memory
from dialstat.mdp.policy._tree import Test

FEWEST_BINS, MOST_BINS = 16, 64
LEAST_ROWS = 5  # of a category that a test may name
SAMPLE = 20_000
MOST_NAMED = 8  # categories on one side of a test, so that it stays readable
MOST_COUNTED = 8  # actions
OTHER = 0  # the bin of missing numbers, and of categories too rare to name


@dataclass(frozen=True, eq=False)
class Binned:
    """Each row's bin. From 1 on, a bin holds the numbers up to its edge, or one of the `values`."""

    source: Hashable
    bins: NDArray[np.uint8]
    edges: Floats | None = None
    values: list[Any] | None = None
    numbers: Floats | None = None

    @classmethod
    def of_numbers(cls, source: Hashable, numbers: Floats, edges: Floats | None = None) -> Self:
        edges = quantile_edges(numbers) if edges is None else edges
        bins = (numbers == numbers).astype(np.uint8)
        for edge in edges:
            bins += numbers > edge
        return cls(source, bins, edges=edges, numbers=numbers)

    @classmethod
    def of_categories(cls, source: Hashable, column: pd.Series) -> Self:
        codes, distinct = factorize(column)
        values = [None, *distinct.tolist()]
        counts = np.bincount(codes + 1, minlength=len(values))
        named = np.sort(np.argsort(-counts, kind="stable")[:MOST_BINS])
        named = named[counts[named] >= LEAST_ROWS]
        bins = np.full(len(values), OTHER, np.uint8)
        bins[named] = 1 + np.arange(len(named))
        return cls(source, bins.take(codes + 1), values=[values[code] for code in named])

    @property
    def size(self) -> int:
        return 1 + len(self.values or ()) if self.edges is None else len(self.edges) + 2

    def ranges(self) -> list[tuple[int, int]]:
        """The first bin and the end of each split. Categories are taken to be in some order."""
        if self.edges is None:
            singles = [(k, k + 1) for k in range(self.size)]
            ends = range(2, self.size - 1)
            return singles + [(0, x) for x in ends if min(x, self.size - x) <= MOST_NAMED]
        found = [(1, end) for end in range(2, self.size)]
        return found + [(OTHER, end) for end in range(1, self.size) if not self.bins.all()]

    def test(self, inside: Flags) -> tuple[Test, bool]:
        """The test that tells these bins from the rest, and whether they pass it."""
        if self.edges is not None:
            threshold = np.append(-np.inf, self.edges)[np.count_nonzero(inside[1:])]
            return Test(self.source, float(threshold), [None] * bool(inside[OTHER])), True
        assert self.values is not None
        # It names the fewer values. If those are with the rare ones, it must name the others.
        passes = not inside[OTHER] if not self.bins.all() else 2 * inside[1:].sum() < self.size
        named = [x for x, own in zip(self.values, inside[1:], strict=True) if own == passes]
        return Test(self.source, None, named), bool(passes)


def binned_column(column: pd.Series, allowed: Allowed) -> list[Binned]:
    """A few whole numbers may be amounts or codes, so they are offered as both."""
    kind, name = kind_of(column), column.name
    if kind not in ("number", "category"):
        raise OptionError(
            f"features: column {name!r} is taken for {'an' if kind == 'id' else 'a'} {kind}, on "
            "which a tree cannot split. Leave it out, or ",
            Option("categorical", [name], python="make it categorical"),
        )
    if kind == "category" or column.dtype.kind == "b":
        return [Binned.of_categories(name, column)]
    numbers = as_numbers(column, "features")
    edges: Floats = quantile_edges(numbers)
    for barred, limit in allowed.limits(name, numbers):
        between = (min(barred, limit) <= edges) & (edges <= max(barred, limit))
        edges = np.array(sorted([*edges[~between], limit]), float)  # no other may cut into the bar
    found = Binned.of_numbers(name, numbers, edges)
    few = found.size - 1 <= FEW_VALUES and 3 <= pd.Series(numbers).nunique() <= FEW_VALUES
    if few and not np.nansum(numbers % 1):
        return [found, Binned.of_categories(name, pd.Series(numbers).astype("Int64"))]
    return [found]


def binned_memories(data: Transitions) -> list[Binned]:
    if data.longest == 1:
        return []
    common = np.argsort(-data.counts.sum(axis=0), kind="stable")[:MOST_COUNTED].tolist()
    counts = [Memory(TURN), Memory(RUN), *(Memory(USES, action) for action in common)]
    last, steps = Memory(LAST_ACTION), (data.steps.action, data.turns)
    return [
        Binned.of_categories(last, pd.Series(last.before_each(*steps))),
        *(Binned.of_numbers(x, x.before_each(*steps).astype(np.float64)) for x in counts),
    ]


def coarse_states(log: Log, inputs: list[Binned]) -> Coding:
    """A Markov model's states, from as many features of few values as the log can fill."""
    coding = Coding.single(len(log.frame))
    if log.assigned != "turn":
        return coding
    for binned in sorted(inputs, key=lambda binned: binned.size):
        if binned.size <= FEW_VALUES + 1:
            with suppress(OptionError):  # it is continuous after all
                finer = coding.joined(Coding.of(log, [binned.source], None))
                coding = finer if 4 * len(finer.states) ** 2 <= log.n_transitions else coding
    return coding


def quantile_edges(numbers: Floats) -> Floats:
    """Round numbers near the quantiles, as finely as so many rows can place a threshold."""
    sample = numbers
    if len(numbers) > SAMPLE:  # every k-th row would miss turns, where dialogues are of one length
        sample = numbers[np.random.default_rng(0).integers(len(numbers), size=SAMPLE)]
    sample = np.sort(sample[sample == sample])
    n_bins = int(np.clip(1.5 * len(numbers) ** (1 / 3), FEWEST_BINS, MOST_BINS))
    if len(distinct := np.unique(sample)) <= n_bins:
        return np.array([_roundest(low, high) for low, high in pairwise(distinct)])
    quarters = sample[np.arange(4 * n_bins) * len(sample) // (4 * n_bins)]
    lows, highs = quarters[3:-1:4], quarters[5::4]
    above = distinct[np.minimum(distinct.searchsorted(lows, "right"), len(distinct) - 1)]
    pairs = zip(lows, np.maximum(highs, above), strict=True)
    return np.unique([_roundest(low, high) for low, high in pairs if low < high])


def _roundest(low: float, high: float) -> float:
    """The number of fewest digits from `low` up to, but not at, `high`."""
    if low <= 0 < high:
        return 0.0
    coarsest = -floor(log10(max(abs(low), abs(high))))
    for digits in range(coarsest, min(coarsest + 15, 300)):
        found = round(ceil(low * 10.0**digits - 1e-9) / 10.0**digits, digits)
        if low <= found < high:
            return found
    return low
