"""Grow a tree of each depth. Two levels are searched exactly, and a deeper tree keeps that root."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from dialstat import kernels
from dialstat._core.arrays import Codes, Flags, Floats, Indices
from dialstat._core.inference import norm
from dialstat.kernels.mdp.trajectories import groups
from dialstat.mdp.learning.trees._bins import MOST_NAMED, OTHER, Binned, quantile_edges

CLEAR = 2.0  # standard errors

Actions: TypeAlias = NDArray[np.uint8]


class Split(NamedTuple):
    """An input, and flags for its bins that lie inside."""

    input: Binned
    inside: Flags

    def holds(self, rows: Indices) -> Flags:
        bins = groups.look_up(self.input.bins, rows)
        return groups.look_up(self.inside.view(np.uint8), bins).view(bool)

    def sides(self, rows: Indices) -> tuple[Indices, Indices]:
        """The rows inside, and those outside."""
        inside = self.holds(rows)
        return rows.compress(inside), rows.compress(~inside)


class Fork(NamedTuple):
    split: Split
    inside: "Grown"
    outside: "Grown"


Grown: TypeAlias = Fork | int  # or a leaf's action


class Pruned(NamedTuple):
    """A tree, the actions' total scores on its rows, and for each leaf its action and scores."""

    tree: Grown
    totals: Floats
    leaves: list[tuple[int, Floats]]


@dataclass(frozen=True, eq=False)
class Search:
    """For the most that the actions' (rows, A) `scores` add up to, with none that is `barred`."""

    inputs: list[Binned]
    scores: Floats
    barred: Flags | None
    n_threads: int | None

    @cached_property
    def rows(self) -> Indices:
        return np.arange(len(self.scores))

    def cross_validated(self, fold: Codes, max_depth: int) -> tuple[Grown, Actions]:
        """The tree of the depth that scores most on held-out rows, and each row's held-out action.

        For those actions, a fold's depth is chosen on the other folds.
        """
        held_out = self.held_out(fold, max_depth)
        totals = np.array([np.bincount(fold, self.scores[self.rows, x]) for x in held_out])
        trees = self.trees(self.rows, max_depth)
        if self.barred is not None:
            strays = [self.barred[self.rows, self.actions(x, self.rows)].any() for x in trees]
            totals[strays] = -2 * abs(totals).sum() - 1
        depths = (totals.sum(axis=1, keepdims=True) - totals).argmax(axis=0)
        best = trees[totals.sum(axis=1).argmax()]
        best = self._sharpened(best, self.rows) if self.barred is None else best
        return best, held_out[depths[fold], self.rows]

    def held_out(self, fold: Codes, max_depth: int) -> Actions:
        """(depths, rows) actions by trees grown without each row's fold."""
        chosen = np.empty((max_depth + 1, len(fold)), np.uint8)
        for own in fold == np.arange(fold.max() + 1)[:, None]:
            trees, rows = self.trees(np.flatnonzero(~own), max_depth), np.flatnonzero(own)
            chosen[:, rows] = [self.actions(tree, rows) for tree in trees]
        return chosen

    def trees(self, rows: Indices, max_depth: int) -> list[Grown]:
        """One for each depth from 0."""
        return [self._pruned(tree, rows).tree for tree in self._shapes(rows, max_depth)]

    def actions(self, tree: Grown, rows: Indices) -> Actions:
        if isinstance(tree, int):
            return np.full(len(rows), tree, np.uint8)
        inside = tree.split.holds(rows)
        return inside * self.actions(tree.inside, rows) + ~inside * self.actions(tree.outside, rows)

    def _shapes(self, rows: Indices, max_depth: int) -> list[Grown]:
        """Trees whose leaves have no action yet."""
        if not (max_depth and len(self._splits) and len(rows)):
            return [0] * (max_depth + 1)
        scores, bins = self._objective.take(rows, axis=0), self._bins.take(rows, axis=1)
        orders = [_order(x, own, scores) for x, own in zip(self.inputs, bins, strict=True)]
        for place, order in enumerate(orders):
            if self.inputs[place].edges is None:
                bins[place] = groups.look_up(order, bins[place])

        def split(number: int) -> Split:
            place, first, end = self._splits[number].tolist()
            return Split(self.inputs[place], (first <= orders[place]) & (orders[place] < end))

        best = kernels.best_subtrees(bins, scores, self._splits, n_threads=self.n_threads)
        stump, root = (_first_best(x.sum(axis=1)) for x in (best.unsplit, best.values))
        below = (Fork(split(number), 0, 0) for number in best.splits[root])
        found: list[Grown] = [0, Fork(split(stump), 0, 0), Fork(split(root), *below)]
        if max_depth > 2:
            sides = (self._shapes(own, max_depth - 1)[2:] for own in split(root).sides(rows))
            found += [Fork(split(root), *pair) for pair in zip(*sides, strict=True)]
        return found[: max_depth + 1]

    def _pruned(self, tree: Grown, rows: Indices) -> Pruned:
        """With each leaf's best action, and without the forks that do not clearly pay."""
        if isinstance(tree, int):
            scores = self._objective.take(rows, axis=0)
            totals = np.einsum("ij->j", scores)
            return Pruned(action := int(totals.argmax()), totals, [(action, scores)])
        within, beyond = tree.split.sides(rows)
        inside, outside = self._pruned(tree.inside, within), self._pruned(tree.outside, beyond)
        if not (len(within) and len(beyond)):
            return inside if len(within) else outside
        totals, leaves = inside.totals + outside.totals, inside.leaves + outside.leaves
        action = int(totals.argmax())
        if others := [own[:, k] - own[:, action] for k, own in leaves if k != action]:
            gains = np.concatenate(others)
            barred = self.barred is not None and self.barred[rows, action].any()
            if barred or gains.sum() > CLEAR * norm(gains):
                return Pruned(Fork(tree.split, inside.tree, outside.tree), totals, leaves)
        return Pruned(action, totals, [(action, scores) for _, scores in leaves])

    def _sharpened(self, tree: Grown, rows: Indices) -> Grown:
        """With each threshold placed more finely, between the edges on either side of it."""
        if isinstance(tree, int):
            return tree
        binned, flags = split = tree.split
        if binned.edges is not None and binned.numbers is not None and flags[1]:
            place, numbers = np.count_nonzero(flags[1:]), binned.numbers[rows]
            low, now, high = np.r_[-np.inf, binned.edges, np.inf][place - 1 : place + 2]
            near = (low < numbers) & (numbers <= high)
            own, finer = rows[near], np.append(now, quantile_edges(numbers[near]))
            inside, outside = (self.scores[own, self.actions(x, own)] for x in tree[1:])
            best = finer[_first_best((numbers[near] <= finer[:, None]) @ (inside - outside))]
            moved = Binned.of_numbers(binned.source, binned.numbers, np.array([best]))
            split = Split(moved, np.array([flags[0], True, False]))
        return Fork(split, *map(self._sharpened, tree[1:], split.sides(rows)))

    @cached_property
    def _objective(self) -> Floats:
        """One barred action costs more than all the others can earn."""
        if self.barred is None:
            return self.scores
        return self.scores - self.barred * (1 + np.ptp(self.scores, axis=1).sum())

    @cached_property
    def _bins(self) -> NDArray[np.uint8]:
        return np.array([x.bins for x in self.inputs])

    @cached_property
    def _splits(self) -> Indices:
        return np.array([(k, *own) for k, x in enumerate(self.inputs) for own in x.ranges()])


def _order(binned: Binned, bins: NDArray[np.uint8], scores: Floats) -> NDArray[np.uint8]:
    """Each bin's rank. Categories are ranked along the line on which their scores differ most.

    With two actions, the best group of categories is then a range (Breiman and others, 1984).
    Among many, the rare ones go in the middle, where no test has to name them.
    """
    if binned.edges is not None:
        return np.arange(binned.size, dtype=np.uint8)
    ones = np.broadcast_to(1.0, len(bins))
    sums = np.column_stack([groups.sums(bins, x, binned.size) for x in (ones, *scores.T)])
    counts, totals = sums[:, :1], sums[:, 1:]
    means = (totals - totals.mean(axis=1, keepdims=True)) / np.maximum(counts, 1)
    line = np.linalg.svd(means * np.sqrt(counts), full_matrices=False)[2][0]
    along = means @ line * np.sign(line[abs(line).round(9).argmax()])
    along[OTHER] = np.median(along) if binned.size > 2 * MOST_NAMED else along[OTHER]
    return along.argsort(kind="stable").argsort().astype(np.uint8)


def _first_best(values: Floats) -> int:
    """Of splits that differ by rounding alone, the first, which is on a column if any is."""
    return int((values >= values.max() - 1e-12 * abs(values).max()).argmax())
